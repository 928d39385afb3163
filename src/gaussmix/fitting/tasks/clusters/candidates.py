"""Mixtures of many sizes and a few families, fitted to one encoding of a sample."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.fitting.em.em import EM, Fit, fit_together
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.tasks.clusters.neighbours import Neighbours, leaks
from gaussmix.fitting.tasks.clusters.valleys import Valleys, numbers_of, valleys
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.components.mixed import Mixed
from gaussmix.model.criteria import Criteria
from gaussmix.model.encoding import Encoding
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array

SHORT = Stop(30, 1.0, 0.02)
_PATIENCE = 3  # sizes past a family's best


@dataclass(eq=False)
class Candidate:
    table: "Table"
    covariance_type: str
    fit: Fit

    @property
    def size(self) -> int:
        return self.fit.n_components

    @cached_property
    def bic(self) -> float:
        n_parameters = self.table.em(self.covariance_type).n_parameters_of(self.fit)
        return Criteria(self.fit.objective, self.table.total, n_parameters).bic

    @cached_property
    def labels(self) -> Array:
        return self.table.rows.evaluate(self.fit.mixture, Output.LABELS)

    @cached_property
    def valleys(self) -> Valleys:
        return self.valleys_in([self])

    def valleys_in(self, others: "Sequence[Candidate]") -> Valleys:
        """Between this one's components, in the mean density of these."""
        log_density = partial(_log_density, [numbers_of(other.fit.mixture) for other in others])
        return valleys(self.fit.mixture, self.table.total, log_density)

    def clusters(self, n_clusters: int) -> Array:
        """Of the sample's rows."""
        return self._cut(n_clusters)[self.labels]

    def leaks(self, n_clusters: int) -> Array:
        return leaks(self._links, self._cut(n_clusters))

    @cached_property
    def _cut(self) -> Callable[[int], Array]:
        return cache(self.valleys.tree.cut)

    @cached_property
    def _links(self) -> Array:
        return self.table.neighbours.links(self.labels, self.size)


class Table:
    """A sample under one encoding."""

    def __init__(
        self, encoding: Encoding, sample: CpuEngine, neighbours: Neighbours, pseudo_count: float
    ) -> None:
        self.encoding, self.neighbours, self._pseudo_count = encoding, neighbours, pseudo_count
        encoded, d = np.ascontiguousarray(encoding.forward(sample.values)), len(encoding.powers)
        self.rows, self.total = sample.holding(encoded, sample.weights), sample.extent.total_weight
        self._ems: dict[str, EM] = {}
        numbers = sample.holding(np.ascontiguousarray(encoded[:, :d]), sample.weights)
        self.numbers = DataProfile(numbers, None, np.random.default_rng(0)) if d else None

    def em(self, covariance_type: str) -> EM:
        if covariance_type not in self._ems:
            kind: Any = kind_named(covariance_type)
            regulariser = Regulariser.textbook((1, 0), 0.0)
            if self.numbers:
                regulariser = self.numbers.regulariser(None, kind := self.numbers.suited(kind))
            if n_levels := tuple(self.encoding.n_levels.values()):
                kind = Mixed(kind, n_levels, self._pseudo_count)
            self._ems[covariance_type] = EM(kind, regulariser)
        return self._ems[covariance_type]

    def forward_search(
        self,
        sizes: Iterable[int],
        types: Sequence[str],
        fit: Callable[[int, list[str]], list[Candidate]],
        least: float = 0,
    ) -> list[Candidate]:
        """Up the sizes. Beyond the `least`, a family drops out once its BIC has stopped falling."""
        found: list[Candidate] = []
        for size in sizes:
            scores = {t: [c.bic for c in found if c.covariance_type == t] for t in types}
            lively = [
                name
                for name, own in scores.items()
                if self.has_rows_for(size, name)
                and (size <= least or not own or len(own) - np.argmin(own) <= _PATIENCE)
            ]
            found += fit(size, lively) if lively else []
        return found

    def fit(self, size: int, types: Sequence[str]) -> list[Candidate]:
        """A short run for each family, from one start."""
        labels = self.neighbours.groups(size)
        found = self.run(size, [(name, labels) for name in types])
        return [candidate for candidate in found if not candidate.fit.is_singular]

    def run(self, size: int, starts: Sequence[tuple[str, Array]]) -> list[Candidate]:
        """From a label for each of the neighbours' points."""
        points = self.rows.values[self.neighbours.rows]
        weights = np.full(len(points), self.total / len(points))
        tasks = [
            (self.em(name), self.em(name).kind.moments_of(points, weights, labels, size))
            for name, labels in starts
        ]
        fits = fit_together(self.rows, tasks, SHORT)
        return [Candidate(self, name, fit) for (name, _), fit in zip(starts, fits, strict=True)]

    def best(
        self,
        size: int,
        name: str,
        n_starts: int,
        stop: Stop,
        rng: np.random.Generator,
        margin: float = 0.0,
    ) -> Candidate:
        """The better half of many runs, and any near the lead, go on for twice as long."""
        count, em, passes = len(self.neighbours.rows), self.em(name), SHORT.max_passes
        if self.numbers and self.numbers.extent.any_blank:
            stop = stop.without_creep()
        starts = [  # Stirred, since EM is slow to leave a chance of 0.
            np.where(rng.random(count) < share, rng.integers(size, size=count), labels)
            for share in np.linspace(0, 1, n_starts if size > 1 else 1)
            for labels in [self.neighbours.groups(size)]
        ]
        running, ended = [c.fit for c in self.run(size, [(name, s) for s in starts])], list[Fit]()
        while running and passes < stop.max_passes:
            passes = min(2 * passes, stop.max_passes)
            running.sort(key=lambda fit: -fit.objective)
            near = max(fit.objective for fit in running + ended) - margin
            kept = [f for i, f in enumerate(running) if 2 * i < len(running) or f.objective > near]
            fits = em.fit_each(self.rows, kept, stop._replace(max_passes=passes))
            running = [fit for fit in fits if fit.status == Status.OUT_OF_PASSES]
            ended += [fit for fit in fits if fit.status != Status.OUT_OF_PASSES]
        return Candidate(self, name, max(running + ended, key=lambda fit: fit.objective))

    def has_rows_for(self, size: int, covariance_type: str) -> bool:
        each, overall = self.em(covariance_type).kind.rows_needed(self.rows.n_columns)
        return self.rows.n_rows >= size and self.total >= max(size * each, overall, 4 * size)


def by_bic(candidate: Candidate) -> float:
    return candidate.bic


def _log_density(mixtures: Sequence[Any], points: Array) -> Array:
    rows = CpuEngine(points, None, 1)
    return np.logaddexp.reduce([rows.evaluate(each, Output.LOG_DENSITY) for each in mixtures])
