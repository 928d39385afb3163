"""The variational fit: default priors, and the moves that settle the number of clusters."""

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import outliers
from gaussmix.fitting.em import loop
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.loop import RunResult, RunStart, Watch
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.starts.given import Given, begin
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.fitting.starts.splits import with_splits
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.m_step import estimator_for
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.gaussian.splitting import CHANCE_GAIN
from gaussmix.model.components.gaussian.variational import (
    PosteriorSettings,
    Priors,
    update_posterior,
)
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array, Moments, diagonals

_objective = operator.attrgetter("objective")


class ChosenPriors(NamedTuple):
    """`Priors`, with None where the user left the choice to us."""

    stick_breaking: bool
    concentration: float | None
    mean: Array | None
    mean_precision: float | None
    degrees_of_freedom: float | None
    scatter: Array | None


@dataclass(frozen=True)
class VariationalEM:
    family: Family
    regulariser: Regulariser
    priors: Priors

    def run_start(self, start: Moments, n_slots: int) -> RunStart:
        """Slots that the start does not fill are empty components, last in the order of sticks."""
        if len(start.counts) < n_slots:
            spare = Moments.zeros((n_slots - len(start.counts), *start.scatters.shape[1:]))
            spare.means[:] = self.priors.mean
            start = Moments.joined(start, spare)
        outputs = np.empty((2, n_slots)), np.empty(n_slots), np.empty(n_slots)
        settings = PosteriorSettings(
            self.family, estimator_for(False), self.regulariser, self.priors, *outputs
        )
        return RunStart(update_posterior, settings, Mixture.zeros(start.scatters.shape), start)

    def run_each(self, engine: Engine, options: Sequence[Moments], stop: Stop) -> list[RunResult]:
        """Rivals, whose bounds compare only with each other: slots that none fills are left out."""
        total, n_slots = engine.extent.total_weight, max(len(each.counts) for each in options)
        # Stick-breaking favours falling weights.
        ordered = (start.take((-start.counts).argsort(kind="stable")) for start in options)
        starts = [self.run_start(start.scaled_to(total), n_slots) for start in ordered]
        return loop.run([engine] * len(starts), starts, stop)


class VariationalFitter:
    def __init__(
        self,
        profile: DataProfile,
        settings: Settings,
        rng: np.random.Generator,
        watch: Watch | None,
    ) -> None:
        self.profile, self.settings, self.rng, self.watch = profile, settings, rng, watch
        self.regulariser = profile.regulariser(settings.reg_covar, settings.kind)
        # scikit-learn's variational class applies `tol` to the total, not to the mean.
        self.stop = settings.stop(profile)._replace(change=settings.tol or 0.0)

    def fit(self, chosen: ChosenPriors, labels: Array | None) -> RunResult:
        """The best of `n_init` attempts, all under the same priors."""
        profile, settings = self.profile, self.settings
        moving = labels is None and not settings.is_stepping
        rows = profile.binned(settings.n_components) if moving else profile
        initialiser = Initialiser(rows, self.rng)
        plain = EM(settings.kind, profile.regulariser(None, settings.kind))
        complete = functools.partial(self._complete, chosen, plain, rows.sample)
        em, runs = None, []
        for _ in range(settings.n_init if labels is None else 1):
            start = begin(initialiser, plain, replace(settings, max_iter=0), Given(labels=labels))
            assert isinstance(start, Moments)
            if em is None:
                em = self._em(complete(start))
                if moving:  # What a typical cluster is like is clearer once they have been found.
                    start = self._rearrange(em, initialiser, [start]).moments
                    em = self._em(complete(start))
            runs.append(self._finish(em, self._settle(em, initialiser, start) if moving else start))
        return max(runs, key=_objective)

    def resume(self, priors: Priors, moments: Moments, previous: float) -> RunResult:
        run_start = self._em(priors).run_start(moments, self.settings.n_components)
        starts = [run_start._replace(previous=previous)]
        return loop.run([self.profile.engine], starts, self.stop, self.watch)[0]

    def _em(self, priors: Priors) -> VariationalEM:
        family = self.settings.kind.family  # type: ignore[attr-defined]
        return VariationalEM(family, self.regulariser, priors)

    def _finish(self, em: VariationalEM, start: Moments) -> RunResult:
        return self.resume(em.priors, start.scaled_to(self.profile.extent.total_weight), -np.inf)

    def _complete(self, chosen: ChosenPriors, plain: EM, sample: Engine, start: Moments) -> Priors:
        """Default priors describe a typical cluster, not the whole table, which is far wider."""
        profile, d, count = self.profile, self.profile.engine.n_columns, self.settings.n_components
        centre, scale, *_ = profile.columns
        # With one component there is nothing to choose, and scikit-learn's vague prior serves.
        freedom = chosen.degrees_of_freedom or (d if count == 1 else 2 * (d + 1))
        scatter, mean_precision = chosen.scatter, chosen.mean_precision
        if scatter is None or mean_precision is None:
            typical = _typical_covariance(plain.fit(sample, start, Stop(3)).mixture)
            rows = profile.total
            if scatter is None:
                scatter = typical * (rows / max(rows - 1, 1) if count == 1 else freedom)
            # Means are expected to spread as widely as the table does.
            ratios = scale**2 / diagonals(typical[None])[0]
            mean_precision = mean_precision or d / max(ratios[~profile.dead_columns].sum(), d)
        return Priors(
            chosen.stick_breaking,
            float(chosen.concentration or 1 / count),
            centre.copy() if chosen.mean is None else chosen.mean,
            float(mean_precision),
            float(freedom),
            np.array(scatter, order="C"),
        )

    def _settle(self, em: VariationalEM, initialiser: Initialiser, start: Moments) -> Moments:
        """On the sample; then, if there are more rows, on one that shows rare clusters, and all."""
        profile, kind, count = self.profile, self.settings.kind, self.settings.n_components
        fit = self._rearrange(em, initialiser, [start])
        if not profile.is_sampled or fit.is_singular:
            return fit.moments
        options = [fit.moments]
        if enriched := outliers.enriched(profile, outliers.remote_rows(profile, kind, fit)):
            other = Initialiser(enriched.binned(count), self.rng)
            start = other.start(kind, count)
            options.append(self._rearrange(em, other, [start]).moments)
        return self._rearrange(em, initialiser, options, on_sample=False).moments

    def _rearrange(
        self,
        em: VariationalEM,
        initialiser: Initialiser,
        options: list[Moments],
        on_sample: bool = True,
    ) -> Fit:
        """From the best of these starts, merge, delete and split while the bound rises."""
        like = EM(self.settings.kind, self.regulariser)
        rows, stop = initialiser.sample, initialiser.short(like, self.settings.n_components)
        if not on_sample:
            rows, stop = self.profile.engine, Stop(8, 10 * max(1, self.stop.gap), stop.change)
        fit = _alive(max(em.run_each(rows, options, stop), key=_objective))
        splits = functools.partial(self._splits, initialiser, on_sample)
        records: dict[int, float] = {}  # by the slots used. At a point mass, runs go in circles.
        for _ in range(0 if fit.is_singular else 4 * self.settings.n_components):
            for propose in (self._merges, splits):  # Splits are dearer to find, and seldom needed.
                if not (moves := list(propose(fit))):
                    continue
                n_slots = max(fit.n_components, *(len(move.counts) for move in moves))
                own, *rivals = em.run_each(rows, [fit.moments, *moves], stop)
                fit, rival = _alive(own), _alive(max(rivals, key=_objective))
                margin = stop.gap + stop.change if rival.n_components == fit.n_components else 0.0
                if rival.objective > max(fit.objective, records.get(n_slots, -np.inf)) + margin:
                    fit, records[n_slots] = rival, rival.objective
                    break
            else:
                break
        return fit

    def _merges(self, fit: Fit) -> Iterator[Moments]:
        moments, count = fit.moments, fit.n_components
        # About what the prior charges for a component; no dearer merge can raise the bound.
        price = moments.chance_gain * np.log(2 + moments.counts.sum())
        for fewer in sorted({count - 1, count - 2, (count + 1) // 2} - {count, 0, -1}):
            start, loss = self.settings.kind.merged(moments, fewer, self.profile.floors)
            if loss < 2 * price * (count - fewer):
                yield start
        if count > 1 and moments.counts.min() < 10 * price:
            yield moments.take(np.arange(count) != moments.counts.argmin())

    def _splits(self, initialiser: Initialiser, cheap: bool, fit: Fit) -> Iterator[Moments]:
        kind = self.settings.kind
        if fit.n_components == self.settings.n_components:
            yield from initialiser.moves(kind, fit) if cheap else ()
            return
        on_sample = fit.moments.scaled_to(initialiser.sample.extent.total_weight)
        for split in initialiser.splitter.splits(kind, fit)[: 2 if cheap else 1]:
            if split.gain > CHANCE_GAIN:
                yield with_splits(on_sample, [split])[0]


def _alive(run: RunResult) -> Fit:
    mixture, moments, counts = run.mixture, run.moments, run.moments.counts
    if counts.min() < 0.5:
        alive = counts >= min(0.5, counts.max())
        mixture, moments = mixture.take(alive), moments.take(alive)
    return Fit(mixture, moments, run.objective, run.status, [])


def _typical_covariance(mixture: Mixture) -> Array:
    """The pooled correlations, with variances that do not swamp even the tightest component's."""
    weights, _, covariances = mixture[:3]
    pooled, variances = np.tensordot(weights, covariances, 1), diagonals(covariances)
    tightest = variances[weights >= weights.max() / 10].min(axis=0)
    typical = np.minimum(np.exp(weights @ np.log(variances)), 4 * tightest)
    shrink = typical / diagonals(pooled[None])[0]
    return pooled * (shrink if len(pooled) == 1 else np.sqrt(np.outer(shrink, shrink)))
