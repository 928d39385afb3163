"""The variational fit: default priors, and the moves that settle the number of clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import climb as loop
from gaussmix.fitting import outliers, starts
from gaussmix.fitting.climb import Climb, Status, Stop
from gaussmix.fitting.explorer import Explorer
from gaussmix.fitting.learner import Fit, Learner, Watch
from gaussmix.fitting.procedure import Settings
from gaussmix.fitting.splitting import CHANCE_GAIN, with_splits
from gaussmix.fitting.starts import Given
from gaussmix.fitting.survey import Survey
from gaussmix.model.families import Family
from gaussmix.model.merging import merged
from gaussmix.model.mixture import Mixture
from gaussmix.model.regularisation import Guards
from gaussmix.model.statistics import Array, Moments, diagonals
from gaussmix.model.tails import SMALLEST_CLUSTER
from gaussmix.model.update import estimator_for
from gaussmix.model.variational import Priors, VariationalRule, update_posterior


class ChosenPriors(NamedTuple):
    """`Priors`, with None where the user left the choice to us."""

    stick_breaking: bool
    concentration: float | None
    mean: Array | None
    mean_precision: float | None
    degrees_of_freedom: float | None
    scatter: Array | None


@dataclass(frozen=True)
class VariationalLearner:
    n_slots: int
    family: Family
    guards: Guards
    priors: Priors

    def climb(self, start: Moments, stop: Stop, previous: float = -np.inf) -> Climb:
        """Slots that the start does not fill are empty components, last in the order of sticks."""
        spare = Moments.zeros((self.n_slots - len(start.counts), *start.scatters.shape[1:]))
        spare.means[:] = self.priors.mean
        start = Moments.joined(start, spare)
        outputs = np.empty((2, self.n_slots)), np.empty(self.n_slots), np.empty(self.n_slots)
        rule = VariationalRule(
            self.family, estimator_for(False), self.guards, self.priors, *outputs
        )
        mixture = Mixture.zeros(start.scatters.shape)
        return Climb(update_posterior, rule, mixture, stop, start=start, previous=previous)

    def best_of(self, engine: Engine, options: Sequence[Moments], stop: Stop) -> Climb:
        """Stick-breaking favours falling weights, so each start is sorted that way."""
        climbs = [self.climb(s.take(np.argsort(-s.counts, kind="stable")), stop) for s in options]
        loop.run(engine, climbs)
        return max(climbs, key=lambda climb: climb.objective)


class VariationalProcedure:
    def __init__(
        self, survey: Survey, settings: Settings, rng: np.random.Generator, watch: Watch | None
    ) -> None:
        self.survey, self.settings, self.watch = survey, settings, watch
        self.explorer = Explorer(survey, rng)
        self.guards = survey.guards(settings.reg_covar, settings.family)
        stop = settings.stop(survey)
        # scikit-learn's variational class applies `tol` to the total, not to the mean.
        self.stop = stop if settings.tol is None else stop._replace(change=settings.tol)

    def fit(self, chosen: ChosenPriors, labels: Array | None) -> Climb:
        """The best of `n_init` attempts, all under the same priors."""
        settings, explorer = self.settings, self.explorer
        method = starts.UNSEARCHED if settings.init_params == "auto" else settings.init_params
        moving = labels is None and settings.allows_a_search
        plain = Learner(settings.family, self.survey.guards(None, settings.family))
        learner, climbs = None, []
        for _ in range(settings.n_init if labels is None else 1):
            start = starts.begin(
                explorer, plain, settings.n_components, method, Given(labels=labels)
            )
            assert isinstance(start, Moments)
            learner = learner or self._learner(self._complete(chosen, plain, start))
            climbs.append(self._finish(learner, self._settle(learner, start) if moving else start))
        return max(climbs, key=lambda climb: climb.objective)

    def resume(self, priors: Priors, moments: Moments, previous: float) -> Climb:
        climb = self._learner(priors).climb(moments, self.stop, previous)
        loop.run(self.survey.engine, [climb], self.watch)
        return climb

    def _learner(self, priors: Priors) -> VariationalLearner:
        return VariationalLearner(
            self.settings.n_components, self.settings.family, self.guards, priors
        )

    def _finish(self, learner: VariationalLearner, start: Moments) -> Climb:
        return self.resume(
            learner.priors, start.scaled_to(self.survey.extent.total_weight), -np.inf
        )

    def _complete(self, chosen: ChosenPriors, plain: Learner, start: Moments) -> Priors:
        """Default priors describe a typical cluster, not the whole table, which is far wider."""
        d, explorer = self.survey.engine.n_columns, self.explorer
        centre, scale = self.survey.centre_and_scale
        scatter, mean_precision = chosen.scatter, chosen.mean_precision
        if scatter is None or mean_precision is None:
            weights, _, covariances = plain.fit(explorer.sample, start, Stop(3)).mixture[:3]
            pooled = np.tensordot(weights, covariances, 1)
            typical = np.exp(weights @ np.log(diagonals(covariances)))
            shrink = typical / diagonals(pooled[None])[0]
            pooled *= shrink if len(pooled) == 1 else np.sqrt(np.outer(shrink, shrink))
            rows = self.survey.extent.total_weight / self.survey.row_weight
            scatter = pooled * rows / max(rows - 1, 1) if scatter is None else scatter
            # Means are expected to spread as widely as the table does.
            varying = ~self.survey.constant_columns
            spread = np.sum(scale[varying] ** 2 / typical[varying]) / d
            mean_precision = mean_precision or 1 / max(spread, 1.0)
        return Priors(
            chosen.stick_breaking,
            float(chosen.concentration or 1 / self.settings.n_components),
            centre.copy() if chosen.mean is None else chosen.mean,
            float(mean_precision),
            float(chosen.degrees_of_freedom or d),
            np.array(scatter, order="C"),
        )

    def _settle(self, learner: VariationalLearner, start: Moments) -> Moments:
        """Merge, delete and split while the bound rises: on the sample, then on all the rows."""
        survey, short = self.survey, self.explorer.short
        stages = [(self.explorer.sample, short)]
        if survey.is_sampled:
            stages.append((survey.engine, Stop(8, gap=10 * max(short.gap, self.stop.gap))))
        for rows, stop in stages:
            total = rows.extent.total_weight
            climb = learner.best_of(rows, [start.scaled_to(total)], stop)
            for _ in range(4 * learner.n_slots):
                if climb.status == Status.SINGULAR:
                    return start
                start = self._alive(climb).moments
                if not (moves := list(self._moves(climb, on_sample=rows is stages[0][0]))):
                    break
                if climb.status != Status.CONVERGED:  # Rivals get more passes, so it does too.
                    moves.append(start)
                rival = learner.best_of(rows, [move.scaled_to(total) for move in moves], stop)
                changed = len(self._alive(rival).moments.counts) != len(start.counts)
                if rival.objective <= climb.objective + (0 if changed else stop.gap):
                    break
                climb = rival
        return start

    def _alive(self, climb: Climb) -> Fit:
        counts = climb.moments.counts
        alive = counts >= min(0.5 * self.survey.row_weight, counts.max())
        mixture, moments = climb.mixture.take(alive), climb.moments.take(alive)
        return Fit(mixture, moments, climb.objective, climb.status, [], np.zeros(alive.sum()))

    def _moves(self, climb: Climb, on_sample: bool) -> Iterator[Moments]:
        fit, explorer = self._alive(climb), self.explorer
        moments, count = fit.moments, fit.n_components
        # About what the prior charges for a component; no dearer merge can raise the bound.
        price = moments.chance_gain * np.log(2 + moments.counts.sum())
        for fewer in sorted({count - 1, count - 2, (count + 1) // 2} - {count, 0, -1}):
            start, loss = merged(moments, fewer, self.survey.floors)
            if loss < 2 * price * (count - fewer):
                yield start
        if count > 1 and moments.counts.min() < 10 * price * self.survey.row_weight:
            yield moments.take(np.arange(count) != moments.counts.argmin())
        splits = [s for s in explorer.splitter.splits(fit) if s.gain > CHANCE_GAIN / 2]
        if count == self.settings.n_components:
            yield from explorer.moves(fit) if on_sample else ()
            return
        on_scale = moments.scaled_to(explorer.sample.extent.total_weight)
        for split in splits[: 2 if on_sample else 1]:
            yield with_splits(on_scale, [split])[0]
        if not on_sample:
            remote = outliers.remote_rows(self.survey, self.settings.family, fit)
            if len(remote.weights) >= SMALLEST_CLUSTER:
                yield explorer.with_rare_clusters(fit, remote, count + 1)
