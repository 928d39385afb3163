"""The variational fit: default priors, and the moves that settle the number of clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import loop, outliers, starts
from gaussmix.fitting.climb import Status, Stop
from gaussmix.fitting.cuts import GAUSSIAN_GAIN
from gaussmix.fitting.explorer import Explorer
from gaussmix.fitting.learner import Fit, Learner
from gaussmix.fitting.loop import Climb, Outset, Watch
from gaussmix.fitting.procedure import Settings
from gaussmix.fitting.splitting import with_splits
from gaussmix.fitting.starts import Given
from gaussmix.fitting.survey import Survey
from gaussmix.model.families import Family
from gaussmix.model.merging import merged
from gaussmix.model.mixture import Mixture
from gaussmix.model.regularisation import Guards
from gaussmix.model.statistics import Array, Moments, diagonals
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

    def outset(self, start: Moments) -> Outset:
        """Slots that the start does not fill are empty components, last in the order of sticks."""
        spare = Moments.zeros((self.n_slots - len(start.counts), *start.scatters.shape[1:]))
        spare.means[:] = self.priors.mean
        start = Moments.joined(start, spare)
        outputs = np.empty((2, self.n_slots)), np.empty(self.n_slots), np.empty(self.n_slots)
        rule = VariationalRule(
            self.family, estimator_for(False), self.guards, self.priors, *outputs
        )
        return Outset(update_posterior, rule, Mixture.zeros(start.scatters.shape), start)

    def best_of(self, engine: Engine, options: Sequence[Moments], stop: Stop) -> Climb:
        """Stick-breaking favours falling weights, so each start is sorted that way."""
        ordered = (start.take(np.argsort(-start.counts, kind="stable")) for start in options)
        outsets = [self.outset(start.scaled_to(engine.extent.total_weight)) for start in ordered]
        return max(
            loop.run([engine] * len(outsets), outsets, stop), key=lambda climb: climb.objective
        )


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
            if learner is None:
                learner = self._learner(self._complete(chosen, plain, start))
                if moving:  # What a typical cluster is like is clearer once they have been found.
                    start = self._rearrange(
                        learner, explorer, explorer.sample, [start], explorer.short
                    ).moments
                    learner = self._learner(self._complete(chosen, plain, start))
            climbs.append(self._finish(learner, self._settle(learner, start) if moving else start))
        return max(climbs, key=lambda climb: climb.objective)

    def resume(self, priors: Priors, moments: Moments, previous: float) -> Climb:
        outset = self._learner(priors).outset(moments)._replace(previous=previous)
        return loop.run([self.survey.engine], [outset], self.stop, self.watch)[0]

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
        survey, d, count = self.survey, self.survey.engine.n_columns, self.settings.n_components
        centre, scale = survey.centre_and_scale
        # With one component there is nothing to choose, and scikit-learn's vague prior serves.
        freedom = chosen.degrees_of_freedom or (d if count == 1 else 2 * (d + 1))
        scatter, mean_precision = chosen.scatter, chosen.mean_precision
        if scatter is None or mean_precision is None:
            typical = _typical_covariance(plain.fit(self.explorer.sample, start, Stop(3)).mixture)
            rows = survey.counted_rows
            if scatter is None:
                scatter = typical * (rows / max(rows - 1, 1) if count == 1 else freedom)
            # Means are expected to spread as widely as the table does.
            ratios = scale**2 / diagonals(typical[None])[0]
            mean_precision = mean_precision or d / max(ratios[~survey.constant_columns].sum(), d)
        return Priors(
            chosen.stick_breaking,
            float(chosen.concentration or 1 / count),
            centre.copy() if chosen.mean is None else chosen.mean,
            float(mean_precision),
            float(freedom),
            np.array(scatter, order="C"),
        )

    def _settle(self, learner: VariationalLearner, start: Moments) -> Moments:
        """On the sample; then, if there are more rows, on one that shows rare clusters, and all."""
        survey, explorer, family = self.survey, self.explorer, self.settings.family
        fit = self._rearrange(learner, explorer, explorer.sample, [start], explorer.short)
        if not survey.is_sampled or fit.is_singular:
            return fit.moments
        options = [fit.moments]
        if enriched := outliers.enriched(survey, outliers.remote_rows(survey, family, fit)):
            other = Explorer(enriched, explorer.rng)
            start = other.start(family, learner.n_slots, 0)
            options.append(
                self._rearrange(learner, other, other.sample, [start], other.short).moments
            )
        brief = Stop(8, gap=10 * max(explorer.short.gap, self.stop.gap))
        return self._rearrange(learner, explorer, survey.engine, options, brief).moments

    def _rearrange(
        self,
        learner: VariationalLearner,
        explorer: Explorer,
        rows: Engine,
        options: list[Moments],
        stop: Stop,
    ) -> Fit:
        """From the best of these starts, merge, delete and split while the bound rises."""
        fit = self._alive(learner.best_of(rows, options, stop))
        for _ in range(0 if fit.is_singular else 4 * learner.n_slots):
            if not (moves := list(self._moves(fit, explorer, cheap=rows is explorer.sample))):
                break
            if fit.status != Status.CONVERGED:  # Rivals get more passes, so it does too.
                moves.append(fit.moments)
            rival = self._alive(learner.best_of(rows, moves, stop))
            margin = stop.gap if rival.n_components == fit.n_components else 0.0
            if rival.objective <= fit.objective + margin:
                break
            fit = rival
        return fit

    def _alive(self, climb: Climb) -> Fit:
        counts = climb.moments.counts
        alive = counts >= min(0.5 * self.survey.row_weight, counts.max())
        mixture, moments = climb.mixture.take(alive), climb.moments.take(alive)
        return Fit(mixture, moments, climb.objective, climb.status, [], np.zeros(alive.sum()))

    def _moves(self, fit: Fit, explorer: Explorer, cheap: bool) -> Iterator[Moments]:
        moments, count = fit.moments, fit.n_components
        # About what the prior charges for a component; no dearer merge can raise the bound.
        price = moments.chance_gain * np.log(2 + moments.counts.sum())
        for fewer in sorted({count - 1, count - 2, (count + 1) // 2} - {count, 0, -1}):
            start, loss = merged(moments, fewer, self.survey.floors)
            if loss < 2 * price * (count - fewer):
                yield start
        if count > 1 and moments.counts.min() < 10 * price * self.survey.row_weight:
            yield moments.take(np.arange(count) != moments.counts.argmin())
        if count == self.settings.n_components:
            yield from explorer.moves(fit) if cheap else ()
            return
        on_sample = moments.scaled_to(explorer.sample.extent.total_weight)
        for split in explorer.splitter.splits(fit)[: 2 if cheap else 1]:
            if split.gain > GAUSSIAN_GAIN / 2:
                yield with_splits(on_sample, [split])[0]


def _typical_covariance(mixture: Mixture) -> Array:
    """The pooled correlations, with variances that do not swamp even the tightest component's."""
    weights, _, covariances = mixture[:3]
    pooled, variances = np.tensordot(weights, covariances, 1), diagonals(covariances)
    tightest = variances[weights >= weights.max() / 10].min(axis=0)
    typical = np.minimum(np.exp(weights @ np.log(variances)), 4 * tightest)
    shrink = typical / diagonals(pooled[None])[0]
    return pooled * (shrink if len(pooled) == 1 else np.sqrt(np.outer(shrink, shrink)))
