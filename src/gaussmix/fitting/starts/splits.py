"""Proposals to split a fit's components."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.em.em import Fit
from gaussmix.model.components.gaussian.splitting import Cut, Group, best_cuts
from gaussmix.model.statistics import Array, Moments


class Split(NamedTuple):
    component: int
    gain: float  # in nats, estimated
    halves: Moments


def with_splits(moments: Moments, splits: list[Split]) -> tuple[Moments, list[int]]:
    """The moments with these splits made, and the component that each part came from."""
    parents = [split.component for split in splits]
    others = [k for k in range(len(moments.counts)) if k not in parents]
    parts = Moments.joined(moments.take(np.array(others, int)), *(split.halves for split in splits))
    return parts, others + [parent for parent in parents for _ in range(2)]


def ranked_splits(cuts: Sequence[list[Cut]]) -> list[Split]:
    """From each component's cuts: first the best of each, by gain, then the second best, ..."""
    found = [(rank, Split(k, *cut)) for k, own in enumerate(cuts) for rank, cut in enumerate(own)]
    return [split for _, split in sorted(found, key=lambda one: (one[0], -one[1].gain))]


class Splitter:
    """Finds the best cut of each component of fits to one sample."""

    def __init__(
        self, sample: Engine, values: Array, weights: Array, floors: Array, rng: np.random.Generator
    ) -> None:
        self._sample, self._values, self._weights, self._floors = sample, values, weights, floors
        self._rng, self._any_blank = rng, np.isnan(values).any()
        self._seen: dict[bytes, list[Cut]] = {}

    def splits(self, fit: Fit) -> list[Split]:
        """The most promising first."""
        diagonal = fit.moments.scatters.shape[1] == 1
        keys, unseen = [], {}
        for rows, group in self.groups(fit):
            keys.append(key := bytes([diagonal]) + rows.tobytes())
            if key not in self._seen:  # Most components outlast a repair unchanged.
                unseen[key] = group
        cuts = best_cuts(list(unseen.values()), self._floors, diagonal, self._rng)
        self._seen.update(zip(unseen, cuts, strict=True))
        return ranked_splits([self._seen[key] for key in keys])

    def groups(self, fit: Fit) -> Iterator[tuple[Array, Group]]:
        """The positions and the cells of each component's rows, with their blanks filled."""
        labels, values = self._sample.evaluate(fit.mixture, Output.LABELS), self._values
        if self._any_blank:
            values = self._sample.evaluate(fit.mixture, Output.COMPLETED)
        scale = np.sqrt(np.maximum(fit.moments.pooled_variances(), self._floors))
        for k in range(fit.n_components):
            (rows,) = (labels == k).nonzero()
            yield rows, Group(values.take(rows, axis=0), self._weights[rows], scale)
