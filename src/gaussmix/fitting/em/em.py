"""EM for one family on one survey: it turns starts into climbs, and climbs into fits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.em import loop
from gaussmix.fitting.em.loop import RunResult, RunStart, Watch
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.model import regularisation
from gaussmix.model.components.gaussian.families import EQUAL, Family
from gaussmix.model.components.gaussian.m_step import (
    COVARIANCE,
    MEAN,
    MStepSettings,
    estimator_for,
    m_step,
    n_parameters,
    penalty,
)
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.regularisation import Regulariser, Shrinkage
from gaussmix.model.statistics import Array, Moments, dense

_MOST_RESTARTS = 4
_MOST_CELLS_AT_ONCE = 2**21  # of covariances; a climb holds about 25 times as many numbers


class Fit(NamedTuple):
    """The end of a climb. A noise component comes last in the mixture, and not in the moments."""

    mixture: Mixture
    moments: Moments
    objective: float
    status: Status
    trace: list[float]
    spikes: Array  # per component, the extra imaginary rows it needed, as a share of the rows

    @property
    def n_components(self) -> int:
        return len(self.moments.counts)

    @property
    def clusters(self) -> Mixture:
        """The mixture without its noise."""
        if not self.is_noisy:
            return self.mixture
        clusters = self.mixture.take(slice(-1))
        return clusters.reweighted(clusters.weights / clusters.weights.sum())

    @property
    def is_singular(self) -> bool:
        return self.status == Status.SINGULAR

    @property
    def is_noisy(self) -> bool:
        return len(self.mixture.weights) > self.n_components

    def reordered(self, order: Array) -> "Fit":
        every = np.append(order, np.arange(len(order), len(self.spikes)))
        return self._replace(
            mixture=self.mixture.take(every),
            moments=self.moments.take(order),
            spikes=self.spikes[every],
        )


# Moments and mixtures describe the clusters alone. An earlier fit may come from other rows.
Start = Moments | Mixture | Fit


@dataclass(frozen=True)
class EM:
    family: Family
    regulariser: Regulariser
    noise: Mixture | None = None
    weight_prior: float = 0.0
    fixed: Array | None = None  # (K, 3), as in `MStepSettings`; needs a start that is not `Moments`
    repeats: Engine | None = None  # as in `DataProfile`

    @classmethod
    def on(
        cls, profile: DataProfile, family: Family, reg_covar: float | None, **options: Any
    ) -> Self:
        repeats = profile.repeats if reg_covar is None else None
        return cls(family, profile.regulariser(reg_covar, family), repeats=repeats, **options)

    def fit_each(self, engine: Engine, starts: Sequence[Start], stop: Stop) -> list[Fit]:
        return fit_together(engine, [(self, start) for start in starts], stop)

    def fit(self, engine: Engine, start: Start, stop: Stop) -> Fit:
        return self.fit_each(engine, [start], stop)[0]

    def fit_to_each(
        self, engines: Sequence[Engine], outsets: Sequence[RunStart], stop: Stop, total: float
    ) -> list[Fit]:
        """Like `fit_each`, with each climb on a table of its own. All have this total weight."""
        return _fits(engines, [self] * len(outsets), outsets, stop, total)

    def update(self, moments: Moments, mixture: Mixture) -> Fit:
        """One M-step from `mixture`. Both arguments include the noise, if there is any."""
        outset = RunStart(m_step, self._rule(mixture.covariances), mixture, moments)
        return self.outcome(loop.updated(outset), 1.0)

    def finish(
        self,
        engine: Engine,
        start: Start,
        stop: Stop,
        watch: Watch | None = None,
        previous: float = -np.inf,
    ) -> Fit:
        """Like `fit`, with the shrinkage held still, so that the objective never falls."""
        total = engine.extent.total_weight
        for _ in range(_MOST_RESTARTS):
            outset = self.outset(start, total, held=True)._replace(previous=previous)
            fit = self.outcome(loop.run([engine], [outset], stop, watch)[0], total)
            if fit.status != Status.CONVERGED or not self.regulariser.row_weight:
                break
            held, wanted = outset.settings.shrinkage, self.outset(fit, total).settings.shrinkage
            drift = np.abs(wanted.strengths - held.strengths).max()
            marked = self.with_spikes_marked(fit)
            if not marked and drift <= 0.25 * max(held.least_count, held.least_total):
                break
            start, previous = self.fit(engine, marked or fit, stop), -np.inf
        return fit

    def outset(self, start: Start, total: float, held: bool = False) -> RunStart:
        """For a climb on rows of this total weight."""
        if isinstance(start, Fit) and start.is_singular:
            start = start.moments  # which fail again, in the ordinary way
        if isinstance(start, Moments):
            outset = self._outset_from_moments(start)
            if not held or (start := self.outcome(loop.updated(outset), total)).is_singular:
                return outset
        if isinstance(start, Fit) and start.is_noisy != (self.noise is not None):
            start = start.clusters
        mixture = start.mixture if isinstance(start, Fit) else self._with_noise(start)
        moments, rule = mixture.moments(total), self._rule(mixture.covariances)
        if self.regulariser.row_weight:
            extra = start.spikes * total if isinstance(start, Fit) else rule.shrinkage.extra
            rule = rule._replace(shrinkage=_aimed(rule, moments, extra, held))
        cost = penalty(rule.shrinkage, rule.weight_prior, rule.fixed, rule.noisy, mixture)
        return RunStart(m_step, rule, mixture, moments, cost)

    def outcome(self, climb: RunResult, total: float) -> Fit:
        moments = climb.moments if self.noise is None else climb.moments.take(slice(-1))
        spikes = climb.settings.shrinkage.extra / total
        return Fit(climb.mixture, moments, climb.objective, climb.status, climb.trace, spikes)

    def with_spikes_marked(self, fit: Fit) -> Fit | None:
        """The fit as a new start in which its spurious spikes are outweighed, if it has any."""
        if fit.is_singular or not self.regulariser.row_weight:
            return None
        clusters = fit.clusters
        repeated = None if self.repeats is None else self.repeats.e_step(clusters).counts
        found = regularisation.spurious_spikes(clusters, self.regulariser, repeated)
        if not (found := [k for k in found if not fit.spikes[k]]):
            return None
        spikes = fit.spikes.copy()
        spikes[found] = 4 * clusters.weights[found]
        return fit._replace(spikes=spikes)

    def n_parameters(self, n_components: int, d: int) -> int:
        return n_parameters(self.family, n_components, d, self.noise is not None, self.fixed)

    def _outset_from_moments(self, moments: Moments) -> RunStart:
        if self.family.is_diagonal != (moments.scatters.shape[1] == 1):
            full = moments._replace(scatters=dense(moments.scatters))
            moments = moments.diagonal() if self.family.is_diagonal else full
        mixture = _blank_mixture(moments.scatters.shape)
        if self.noise is not None:
            noise = self.noise if self.family.is_diagonal else self.noise.dense()
            moments = Moments.joined(moments, noise.moments(moments.counts.sum()))
            mixture = Mixture.joined(mixture, noise)
        return RunStart(m_step, self._rule(moments.scatters), mixture, moments)

    def _with_noise(self, clusters: Mixture) -> Mixture:
        return clusters if self.noise is None else clusters.with_component(self.noise)

    def _rule(self, matrices: Array) -> MStepSettings:
        """`matrices` are the start's scatters or covariances, from which the axes set out."""
        count, _, d = matrices.shape
        if (rule := self._rules.get(count)) is None:
            rule = self._rules[count] = self._new_rule(count, d)
        if not (len(rule.axes) and self.family.orientation == EQUAL):
            return rule
        # Matrices with common axes share them with their sum.
        axes = np.linalg.eigh(matrices[: count - rule.noisy].sum(axis=0))[1].T
        return rule._replace(axes=np.broadcast_to(axes, matrices.shape))

    @cached_property
    def _rules(self) -> dict[int, MStepSettings]:
        return {}

    def _new_rule(self, count: int, d: int) -> MStepSettings:
        family, noisy = self.family, self.noise is not None
        n_clusters = count - noisy
        fixed = np.zeros((count, 3), bool)
        fixed[:n_clusters] = False if self.fixed is None else self.fixed
        fixed[n_clusters:, MEAN] = fixed[n_clusters:, COVARIANCE] = True
        turns = family.turns_axes
        axes = np.broadcast_to(np.eye(d), (count, d, d)) if turns else np.empty((0, d, d))
        each, overall = family.rows_needed(d), family.total_rows_needed(d)
        row, zeros = self.regulariser.row_weight, np.zeros
        shrinkage = Shrinkage(
            each * row, overall * row, zeros(count), False, zeros(count), zeros(d)
        )
        estimate = estimator_for(turns)
        return MStepSettings(
            family, estimate, axes, self.regulariser, shrinkage, self.weight_prior, fixed, noisy
        )


_blank_mixture = lru_cache(4)(Mixture.zeros)


def _aimed(rule: MStepSettings, moments: Moments, extra: Array, held: bool) -> Shrinkage:
    """The shrinkage that these moments call for."""
    blank = rule.shrinkage
    shrinkage = blank._replace(
        extra=extra, held=held, strengths=blank.strengths.copy(), targets=blank.targets.copy()
    )
    free = np.flatnonzero(~rule.fixed[:, COVARIANCE])
    counts, scatters = moments.counts[free], moments.scatters[free]
    regularisation.aim(shrinkage, rule.regulariser.floors, counts, scatters, free)
    return shrinkage


def fit_together(engine: Engine, tasks: Sequence[tuple[EM, Start]], stop: Stop) -> list[Fit]:
    """Climb from every start side by side, as many at once as memory allows."""
    total, d = engine.extent.total_weight, engine.n_columns
    at_once = max(2, _MOST_CELLS_AT_ONCE // max((_cells(task, d) for task in tasks), default=1))
    if len(tasks) > at_once:
        batches = (tasks[first : first + at_once] for first in range(0, len(tasks), at_once))
        return [fit for batch in batches for fit in fit_together(engine, batch, stop)]
    outsets = [em.outset(start, total) for em, start in tasks]
    return _fits([engine] * len(tasks), [em for em, _ in tasks], outsets, stop, total)


def _fits(
    engines: Sequence[Engine],
    learners: Sequence[EM],
    outsets: Sequence[RunStart],
    stop: Stop,
    total: float,
) -> list[Fit]:
    """Any climb that ends on a spurious spike begins again, with the spike outweighed."""
    climbs = loop.run(engines, outsets, stop)
    fits = [em.outcome(climb, total) for em, climb in zip(learners, climbs, strict=True)]
    again = [
        (i, engines[i], em, em.outset(marked, total))
        for i, em in enumerate(learners)
        if (marked := em.with_spikes_marked(fits[i]))
    ]
    if again:
        positions, engines, learners, outsets = zip(*again, strict=True)
        for i, fit in zip(positions, _fits(engines, learners, outsets, stop, total), strict=True):
            fits[i] = fit
    return fits


def _cells(task: tuple[EM, Start], d: int) -> int:
    em, start = task
    count = start.n_components if isinstance(start, Fit) else len(start.means)
    return math.prod(em.family.matrix_shape(count, d))
