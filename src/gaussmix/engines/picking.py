"""Which rows an engine hands over as a sample or as the remotest, wherever their cells lie."""

from collections.abc import Iterable

import numpy as np

from gaussmix.engines.base import Extent
from gaussmix.model.statistics import Array

_DRAWS_AT_ONCE = 2**20


def weights_at(weights: Array | None, positions: Array) -> Array:
    return np.ones(len(positions)) if weights is None else weights[positions]


def sample(
    extent: Extent, weights: Array | None, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The positions and the weights of the rows that `Engine.sample` describes."""
    if extent.n_rows <= size:
        positions = np.arange(extent.n_rows) if weights is None else np.flatnonzero(weights)
        return positions, weights_at(weights, positions)
    spacing = extent.total_weight / size
    if weights is None:
        return np.sort(rng.choice(extent.n_rows, size, replace=False)), np.full(size, spacing)
    drawn = [
        start + np.flatnonzero(rng.random(len(part)) * spacing < part)
        for start in range(0, len(weights), _DRAWS_AT_ONCE)
        for part in [weights[start : start + _DRAWS_AT_ONCE]]
    ]
    positions = np.concatenate(drawn)
    return positions, np.maximum(weights[positions], spacing)


def remotest(candidates: Iterable[tuple[Array, Array]], most: int) -> tuple[Array, Array]:
    """Merge pairs of positions and remoteness: at most `most`, the remotest first."""
    positions, remoteness = np.empty(0, np.intp), np.empty(0)
    for more_positions, more_remoteness in candidates:
        remoteness = np.append(remoteness, more_remoteness)
        order = np.argsort(-remoteness, kind="stable")[:most]
        positions, remoteness = np.append(positions, more_positions)[order], remoteness[order]
    return positions, remoteness
