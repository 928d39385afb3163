"""Which rows an engine hands over as a sample or as the remotest, wherever their cells lie."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from gaussmix.engines.base import Extent
from gaussmix.model.statistics import Array

_DRAWS_AT_ONCE = 2**20


def weights_at(weights: Array | None, positions: Array) -> Array:
    return np.ones(len(positions)) if weights is None else weights[positions]


class Lottery(NamedTuple):
    """A draw in proportion to weight. A row's luck depends on its position alone, so any run of
    rows can be drawn from without the others."""

    seed: int
    spacing: float  # the weight for which a drawn row stands; 0 takes every row with weight

    @classmethod
    def of(cls, extent: Extent, size: int, rng: np.random.Generator) -> Self:
        if extent.n_rows <= size:
            return cls(0, 0.0)
        return cls(int(rng.integers(2**63)), extent.total_weight / size)

    def draw(self, weights: Array, first_row: int = 0) -> tuple[Array, Array]:
        """The positions within `weights` of the rows drawn, and their new weights."""
        luck = np.random.Generator(np.random.PCG64(self.seed).advance(first_row))
        drawn = [
            start + np.flatnonzero(luck.random(len(part)) * self.spacing < part)
            for start in range(0, len(weights), _DRAWS_AT_ONCE)
            for part in [weights[start : start + _DRAWS_AT_ONCE]]
        ]
        positions = np.concatenate(drawn)
        return positions, np.maximum(weights[positions], self.spacing)


def sample(
    extent: Extent, weights: Array | None, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The positions and the weights of the rows that `Engine.sample` describes."""
    if extent.n_rows <= size:
        positions = np.arange(extent.n_rows) if weights is None else weights.nonzero()[0]
        return positions, weights_at(weights, positions)
    if weights is not None:
        return Lottery.of(extent, size, rng).draw(weights)
    positions = np.sort(rng.choice(extent.n_rows, size, replace=False))
    return positions, np.full(size, extent.total_weight / size)


def remotest(candidates: Iterable[tuple[Array, Array]], most: int) -> tuple[Array, Array]:
    """Merge pairs of positions and remoteness: at most `most`, the remotest first."""
    positions, remoteness = np.empty(0, np.intp), np.empty(0)
    for more_positions, more_remoteness in candidates:
        remoteness = np.append(remoteness, more_remoteness)
        order = np.argsort(-remoteness, kind="stable")[:most]
        positions, remoteness = np.append(positions, more_positions)[order], remoteness[order]
    return positions, remoteness
