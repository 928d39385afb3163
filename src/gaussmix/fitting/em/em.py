"""EM for one kind of component: it turns starts into runs, and runs into fits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.em import loop
from gaussmix.fitting.em.loop import RunResult, RunStart, Watch
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.protocol import Constraints, Kind, MStep, is_moments
from gaussmix.model.regularisation import FREE, HELD, PROXIMAL, Regulariser
from gaussmix.model.statistics import Array, Moments

_MOST_CELLS_AT_ONCE = 2**21  # of covariances; a run holds about 25 times as many numbers


class Fit(NamedTuple):
    """The end of a run. A noise component comes last in the mixture, and not in the moments."""

    mixture: Mixture
    moments: Moments
    objective: float
    status: Status
    trace: list[float]

    @property
    def n_components(self) -> int:
        return len(self.moments.counts)

    @property
    def components(self) -> Mixture:
        """The mixture without its noise."""
        if not self.is_noisy:
            return self.mixture
        components = self.mixture.take(slice(-1))
        return components.reweighted(components.weights / components.weights.sum())

    @property
    def is_singular(self) -> bool:
        return self.status == Status.SINGULAR

    @property
    def is_noisy(self) -> bool:
        return len(self.mixture.weights) > self.n_components

    def reordered(self, order: Array) -> "Fit":
        every = np.append(order, len(order)) if self.is_noisy else order
        return self._replace(mixture=self.mixture.take(every), moments=self.moments.take(order))


# Moments and mixtures leave out the noise. An earlier fit may come from other rows.
Start = Moments | Mixture | Fit


@dataclass(frozen=True)
class EM:
    kind: Kind
    regulariser: Regulariser
    noise: Mixture | None = None
    weight_prior: float = 0.0
    fixed: Array | None = None  # as in `Constraints`; it needs a start that is not `Moments`

    def fit(self, engine: Engine, start: Start, stop: Stop) -> Fit:
        return fit_together(engine, [(self, start)], stop)[0]

    def fit_each(self, engine: Engine, starts: Sequence[Start], stop: Stop) -> list[Fit]:
        return fit_together(engine, [(self, start) for start in starts], stop)

    def fit_to_each(
        self, engines: Sequence[Engine], starts: Sequence[RunStart], stop: Stop
    ) -> list[Fit]:
        """Like `fit_each`, with each run on a table of its own."""
        return list(map(self.fit_of, loop.run(engines, starts, stop)))

    def finish(
        self,
        engine: Engine,
        start: Start,
        stop: Stop,
        watch: Watch | None = None,
        previous: float = -np.inf,
        mode: int = HELD,
    ) -> Fit:
        """Like `fit`, with an objective that never falls.

        If the pseudo-counts that were held turn out far from those that the fit calls for, it
        runs freely, and then holds them once more if that is stable.
        """
        total, counts_of = engine.extent.total_weight, self._m_step.pseudo_counts
        for _ in range(2):
            begun = self.run_start(start, total, mode)._replace(previous=previous)
            fit = self.fit_of(loop.run([engine], [begun], stop, watch)[0])
            if mode != HELD or fit.status != Status.CONVERGED or self.regulariser.is_textbook:
                return fit
            if self._is_ample(fit, counts_of(begun.settings), engine.n_columns):
                return fit
            drift = counts_of(self.run_start(fit, total).settings) - counts_of(begun.settings)
            if np.abs(drift).max() <= max(1, *self.kind.rows_needed(engine.n_columns)) / 4:
                return fit
            start, previous = (fit := self.fit(engine, fit, stop)), -np.inf
        return fit

    def _is_ample(self, fit: Fit, held: Array, d: int) -> bool:
        """Whether no pseudo-count was held, and plainly none is called for."""
        needed = self.regulariser.top_up * max(self.kind.rows_needed(d))
        is_pasted = len(self.regulariser.pasted_rows)
        return not (is_pasted or held.any()) and min(fit.moments.counts.tolist()) >= needed

    def update(self, moments: Moments, mixture: Mixture, mode: int = PROXIMAL) -> Fit:
        """One M-step from `mixture`. Both arguments include the noise, if there is any."""
        begun = RunStart(*self._m_step.from_mixture(mixture, moments.counts.sum(), mode))
        return self.fit_of(loop.updated(begun._replace(moments=moments, penalty=math.nan)))

    def estimate(self, moments: Moments) -> Fit:
        """The M-step alone."""
        return self.fit_of(loop.updated(RunStart(*self._m_step.from_moments(moments))))

    def run_start(self, start: Start, total: float, mode: int = FREE) -> RunStart:
        """For a run on so many rows."""
        if isinstance(start, Fit) and start.is_singular:
            start = start.moments  # which fail again, in the ordinary way
        if is_moments(start):
            if mode == FREE or (fit := self.estimate(start)).is_singular:
                return RunStart(*self._m_step.from_moments(start))
            start = fit
        if isinstance(start, Fit) and start.is_noisy == (self.noise is not None):
            return RunStart(*self._m_step.from_mixture(start.mixture, total, mode))
        components: Any = start.components if isinstance(start, Fit) else start
        mixture = components if self.noise is None else components.with_component(self.noise)
        return RunStart(*self._m_step.from_mixture(mixture, total, mode))

    def fit_of(self, run: RunResult) -> Fit:
        moments = run.moments if self.noise is None else run.moments.take(slice(-1))
        return Fit(run.mixture, moments, run.objective, run.status, run.trace)

    def n_parameters(self, n_components: int, d: int) -> int:
        return self.kind.n_parameters(n_components, d, self.noise is not None, self.fixed)

    def n_parameters_of(self, fit: Fit) -> int:
        """Exact, even if the kind left some of its size to the fit."""
        size = fit.n_components, fit.mixture.means.shape[1]
        return self.kind.of(fit.mixture).n_parameters(*size, self.noise is not None, self.fixed)

    @cached_property
    def _m_step(self) -> MStep:
        own = self.regulariser, self.noise, self.weight_prior, self.fixed
        return self.kind.m_step(Constraints(*own))


def fit_together(engine: Engine, tasks: Sequence[tuple[EM, Start]], stop: Stop) -> list[Fit]:
    """Run from every start side by side, as many at once as memory allows."""
    total, d = engine.extent.total_weight, engine.n_columns
    at_once = max(2, _MOST_CELLS_AT_ONCE // max((_cells(*task, d) for task in tasks), default=1))
    fits = []
    for first in range(0, len(tasks), at_once):
        batch = tasks[first : first + at_once]
        starts = [em.run_start(start, total) for em, start in batch]
        runs = loop.run([engine] * len(batch), starts, stop)
        fits += [em.fit_of(run) for (em, _), run in zip(batch, runs, strict=True)]
    return fits


def _cells(em: EM, start: Start, d: int) -> int:
    count = start.n_components if isinstance(start, Fit) else len(start[0])
    return math.prod(em.kind.shape(count, d))
