"""EM for one family on one survey: it turns starts into climbs, and climbs into fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import climb as loop
from gaussmix.fitting.climb import Climb, Status, Stop
from gaussmix.fitting.survey import Survey
from gaussmix.model import regularisation
from gaussmix.model.families import EQUAL, Family
from gaussmix.model.mixture import Mixture
from gaussmix.model.regularisation import Guards, Shrinkage
from gaussmix.model.statistics import Array, Moments, dense
from gaussmix.model.update import COVARIANCE, MEAN, Rule, estimator_for, maximise, penalty

Watch = Callable[[Climb], None]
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
class Learner:
    family: Family
    guards: Guards
    noise: Mixture | None = None
    weight_prior: float = 0.0
    fixed: Array | None = None  # (K, 3), as in `Rule`; needs a start that is not `Moments`
    repeats: Engine | None = None  # as in `Survey`

    @classmethod
    def on(cls, survey: Survey, family: Family, reg_covar: float | None, **options: Any) -> Self:
        repeats = survey.repeats if reg_covar is None else None
        return cls(family, survey.guards(reg_covar, family), repeats=repeats, **options)

    def fit_each(self, engine: Engine, starts: Sequence[Start], stop: Stop) -> list[Fit]:
        return fit_together(engine, [(self, start) for start in starts], stop)

    def fit(self, engine: Engine, start: Start, stop: Stop) -> Fit:
        return self.fit_each(engine, [start], stop)[0]

    def update(self, moments: Moments, mixture: Mixture) -> Fit:
        """One M-step from `mixture`. Both arguments include the noise, if there is any."""
        rule = self._rule(mixture.covariances, False)
        climb = Climb(maximise, rule, mixture.copy(), Stop(0, accelerate=False), start=moments)
        return self.outcome(climb, 1.0)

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
            climb = self.climb(start, stop, total, held=True, previous=previous)
            loop.run(engine, [climb], watch)
            fit, held = self.outcome(climb, total), climb.rule.shrinkage
            if fit.status != Status.CONVERGED or not self.guards.row_weight:
                break
            wanted = self._aimed_rule(fit.mixture, fit.spikes, total, True).shrinkage
            drift = np.abs(wanted.strengths - held.strengths).max()
            marked = self.with_spikes_marked(fit)
            if not marked and drift <= 0.25 * max(held.least_count, held.least_total):
                break
            start, previous = self.fit(engine, marked or fit, stop), -np.inf
        return fit

    def climb(
        self, start: Start, stop: Stop, total: float, held: bool = False, previous: float = -np.inf
    ) -> Climb:
        """A climb on rows of this total weight."""
        if isinstance(start, Fit) and start.is_singular:
            start = start.moments  # which fail again, in the ordinary way
        if isinstance(start, Moments):
            if not held:
                return self._climb_from_moments(start, stop)
            first = self._climb_from_moments(start, stop._replace(max_passes=0))
            if first.status == Status.SINGULAR:
                return first
            start = self.outcome(first, total)
        if isinstance(start, Fit) and start.is_noisy != (self.noise is not None):
            start = start.clusters
        mixture = start.mixture.copy() if isinstance(start, Fit) else self._with_noise(start)
        rule = self._aimed_rule(mixture, start.spikes if isinstance(start, Fit) else 0, total, held)
        cost = penalty(rule.shrinkage, rule.weight_prior, rule.fixed, rule.noisy, mixture)
        return Climb(maximise, rule, mixture, stop, penalty=cost, previous=previous)

    def outcome(self, climb: Climb, total: float) -> Fit:
        moments = climb.moments if self.noise is None else climb.moments.take(slice(-1))
        spikes = climb.rule.shrinkage.extra / total
        return Fit(climb.mixture, moments, climb.objective, climb.status, climb.trace, spikes)

    def with_spikes_marked(self, fit: Fit) -> Fit | None:
        """The fit as a new start in which its spurious spikes are outweighed, if it has any."""
        if fit.is_singular or not self.guards.row_weight:
            return None
        clusters = fit.clusters
        repeated = 0.0 if self.repeats is None else self.repeats.statistics(clusters).counts
        found = np.flatnonzero(regularisation.spurious_spikes(clusters, self.guards, repeated))
        found = found[fit.spikes[found] == 0]
        if not len(found):
            return None
        spikes = fit.spikes.copy()
        spikes[found] = 4 * clusters.weights[found]
        return fit._replace(spikes=spikes)

    def n_parameters(self, n_components: int, d: int) -> int:
        return n_parameters(self.family, n_components, d, self.noise is not None, self.fixed)

    def _climb_from_moments(self, moments: Moments, stop: Stop) -> Climb:
        if self.family.is_diagonal != (moments.scatters.shape[1] == 1):
            full = moments._replace(scatters=dense(moments.scatters))
            moments = moments.diagonal() if self.family.is_diagonal else full
        mixture = Mixture.zeros(moments.scatters.shape)
        if self.noise is not None:
            noise = self.noise if self.family.is_diagonal else self.noise.dense()
            moments = Moments.joined(moments, noise.moments(moments.counts.sum()))
            mixture = Mixture.joined(mixture, noise)
        return Climb(maximise, self._rule(moments.scatters, False), mixture, stop, start=moments)

    def _with_noise(self, clusters: Mixture) -> Mixture:
        return clusters.copy() if self.noise is None else clusters.with_component(self.noise)

    def _aimed_rule(self, mixture: Mixture, spikes: Array | int, total: float, held: bool) -> Rule:
        """The rule for a start at this mixture, with the shrinkage that its weights call for."""
        rule = self._rule(mixture.covariances, held)
        if self.guards.row_weight:
            rule.shrinkage.extra[:] = spikes * total
            free = np.flatnonzero(~rule.fixed[:, COVARIANCE])
            counts, _, scatters = mixture.moments(total).take(free)
            regularisation.aim(rule.shrinkage, self.guards.floors, counts, scatters, free)
        return rule

    def _rule(self, matrices: Array, held: bool) -> Rule:
        """`matrices` are the start's scatters or covariances, from which the axes set out."""
        family = self.family
        count, _, d = matrices.shape
        noisy = self.noise is not None
        n_clusters = count - noisy
        fixed = np.zeros((count, 3), bool)
        fixed[:n_clusters] = False if self.fixed is None else self.fixed
        fixed[n_clusters:, MEAN] = fixed[n_clusters:, COVARIANCE] = True
        axes = np.empty((0, d, d))
        if family.turns_axes and family.orientation == EQUAL:
            # Matrices with common axes share them with their sum.
            axes = np.linalg.eigh(matrices[:n_clusters].sum(axis=0))[1].T[None].copy()
        elif family.turns_axes:
            axes = np.tile(np.eye(d), (count, 1, 1))
        each, overall = family.rows_needed(d), family.total_rows_needed(d)
        row, zeros = self.guards.row_weight, np.zeros
        shrinkage = Shrinkage(each * row, overall * row, zeros(count), held, zeros(count), zeros(d))
        estimate = estimator_for(family.turns_axes)
        return Rule(family, estimate, axes, self.guards, shrinkage, self.weight_prior, fixed, noisy)


def fit_together(engine: Engine, tasks: Sequence[tuple[Learner, Start]], stop: Stop) -> list[Fit]:
    """Climb from every start side by side; then again from any that ended on a spurious spike."""
    total, d = engine.extent.total_weight, engine.n_columns
    at_once = max(2, _MOST_CELLS_AT_ONCE // max((_cells(task, d) for task in tasks), default=1))
    if len(tasks) > at_once:
        batches = (tasks[first : first + at_once] for first in range(0, len(tasks), at_once))
        return [fit for batch in batches for fit in fit_together(engine, batch, stop)]
    climbs = [learner.climb(start, stop, total) for learner, start in tasks]
    loop.run(engine, climbs)
    fits = [
        learner.outcome(climb, total) for (learner, _), climb in zip(tasks, climbs, strict=True)
    ]
    again = {
        index: (learner, marked)
        for index, ((learner, _), fit) in enumerate(zip(tasks, fits, strict=True))
        if (marked := learner.with_spikes_marked(fit))
    }
    if again:
        for index, fit in zip(again, fit_together(engine, list(again.values()), stop), strict=True):
            fits[index] = fit
    return fits


def _cells(task: tuple[Learner, Start], d: int) -> int:
    learner, start = task
    count = start.n_components if isinstance(start, Fit) else len(start.means)
    return math.prod(learner.family.matrix_shape(count, d))


def n_parameters(
    family: Family, n_components: int, d: int, noisy: bool, fixed: Array | None
) -> int:
    n_weights, n_means, n_covariances = (
        (n_components,) * 3 if fixed is None else (~fixed).sum(axis=0).tolist()
    )
    in_covariances = family.n_parameters(n_covariances, d) if n_covariances else 0
    return max(0, n_weights + noisy - 1) + n_means * d + in_covariances
