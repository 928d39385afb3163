"""Proposals to split a fit's components."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting.em.em import Fit
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.splitting import Cut, Group
from gaussmix.model.components.protocol import Kind
from gaussmix.model.statistics import Array, Moments


class Split(NamedTuple):
    component: int
    gain: float  # in nats, estimated
    halves: Moments


def with_splits(moments: Moments, splits: list[Split]) -> tuple[Moments, list[int]]:
    """The moments with these splits made, and the component that each part came from."""
    parents = [split.component for split in splits]
    others = [k for k in range(len(moments.counts)) if k not in parents]
    parts = moments.joined(moments.take(np.array(others, int)), *(split.halves for split in splits))
    return parts, others + [parent for parent in parents for _ in range(2)]


def ranked_splits(cuts: Sequence[list[Cut]]) -> list[Split]:
    """From each component's cuts: first the best of each, by gain, then the second best, ..."""
    found = [(rank, Split(k, *cut)) for k, own in enumerate(cuts) for rank, cut in enumerate(own)]
    return [split for _, split in sorted(found, key=lambda one: (one[0], -one[1].gain))]


class Splitter:
    """Finds the best cut of each component of fits to one sample."""

    def __init__(self, profile: DataProfile, rng: np.random.Generator) -> None:
        self._profile, self._rng = profile, rng
        self._seen: dict[tuple[Any, ...], list[Cut]] = {}

    def splits(self, kind: Kind, fit: Fit) -> list[Split]:
        """The most promising first."""
        keys, unseen, shape = [], {}, kind.shape(1, self._profile.engine.n_columns)
        for rows, group in self.groups(fit):
            keys.append(key := (shape, rows.tobytes()))
            if key not in self._seen:  # Most components outlast a repair unchanged.
                unseen[key] = group
        cuts = kind.cuts(list(unseen.values()), self._profile.floors, self._rng)
        self._seen.update(zip(unseen, cuts, strict=True))
        return ranked_splits([self._seen[key] for key in keys])

    def groups(self, fit: Fit) -> Iterator[tuple[Array, Group]]:
        """The positions and the cells of each component's rows, with their blanks filled."""
        labels = self._profile.sample.evaluate(fit.mixture, Output.LABELS)
        values, weights = self._profile.completed(fit.mixture)
        scale = np.sqrt(np.maximum(fit.moments.pooled_variances(), self._profile.floors))
        for k in range(fit.n_components):
            (rows,) = (labels == k).nonzero()
            yield rows, Group(values.take(rows, axis=0), weights[rows], scale)

    def refilled(self, kind: Kind, fit: Fit, idle: list[int]) -> Moments | None:
        """The fit with a half of another component in each idle one's place, if any can be cut."""
        busy = np.setdiff1d(np.arange(fit.n_components), idle)
        moments = fit.moments.take(busy).scaled_to(self._profile.sample.extent.total_weight)
        splits = self.splits(kind, fit._replace(mixture=fit.mixture.take(busy), moments=moments))
        if not splits:
            return None
        parts, places = [fit.moments.scaled_to(moments.counts.sum())], np.arange(fit.n_components)
        for i, (place, split) in enumerate(zip(idle, splits, strict=False)):
            parts.append(split.halves)
            places[[busy[split.component], place]] = fit.n_components + 2 * i + np.arange(2)
        return moments.joined(*parts).take(places)
