"""A whole fit of K components: survey, start, a look at the remote rows, and the final climb."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.engines.base import Engine
from gaussmix.fitting import outliers, starts
from gaussmix.fitting.climb import Status, Stop
from gaussmix.fitting.explorer import Explorer
from gaussmix.fitting.learner import Fit, Learner, Start, Watch, fit_together
from gaussmix.fitting.starts import Given
from gaussmix.fitting.survey import Survey
from gaussmix.model.criteria import Evidence
from gaussmix.model.families import Family
from gaussmix.model.statistics import Array, Moments
from gaussmix.model.tails import FEW, SMALLEST_CLUSTER

_FIRST_NOISE_SHARE = 0.01


@dataclass(frozen=True)
class Settings:
    n_components: int
    family: Family
    tol: float | None = None
    reg_covar: float | None = None  # None for ours
    max_iter: int = 1000
    n_init: int = 1
    init_params: str = "auto"
    accelerate: bool = True
    noise: bool | Literal["auto"] = "auto"
    weight_prior: float = 0.0
    fixed: Array | None = None

    @property
    def is_plain(self) -> bool:
        """With a complete start, this is textbook EM and nothing else."""
        return self.reg_covar is not None and not self.accelerate

    def stop(self, survey: Survey) -> Stop:
        total = survey.extent.total_weight
        if self.tol is not None:
            return Stop(self.max_iter, change=self.tol * total, accelerate=self.accelerate)
        gap = max(0.1 * survey.row_weight, total / 1e6)
        return Stop(self.max_iter, gap=gap, accelerate=self.accelerate)


class Procedure:
    def __init__(
        self,
        survey: Survey,
        settings: Settings,
        rng: np.random.Generator,
        watch: Watch | None = None,
    ) -> None:
        self.survey, self.settings, self.rng, self.watch = survey, settings, rng, watch
        self.engine = survey.engine
        self.stop = settings.stop(self.survey)
        self.learner = Learner.on(
            survey,
            settings.family,
            settings.reg_covar,
            noise=survey.noise(_FIRST_NOISE_SHARE) if settings.noise is True else None,
            weight_prior=settings.weight_prior,
            fixed=settings.fixed,
        )

    def fit(self, given: Given) -> Fit:
        """The best of `n_init` attempts."""
        best = self._attempt(given)
        for _ in range(0 if given.is_complete else self.settings.n_init - 1):
            rival = self._attempt(given)
            best = rival if rival.objective > best.objective + self.stop.gap else best
        return starts.in_canonical_order(best) if given.is_empty else best

    def resume(self, earlier: Fit) -> Fit:
        """Carry on from an earlier fit, or start afresh if the data have moved away from it."""
        learner, start = self.learner, earlier.clusters
        if earlier.is_noisy and self.settings.noise is not False:
            learner = replace(learner, noise=self.survey.noise(earlier.mixture.weights[-1]))
        total = self.survey.extent.total_weight
        fit = learner.finish(self.engine, start, self.stop, self.watch, earlier.objective * total)
        if self.settings.is_plain or self.settings.fixed is not None or not fit.trace:
            return fit
        starved = fit.moments.counts.min() < self.survey.row_weight / 2
        if not (starved or fit.trace[0] / total < earlier.objective - 0.5):
            return fit
        fresh = self.fit(Given())
        if not fresh.objective > fit.objective + self.stop.gap:
            return fit
        before, after = (
            one.clusters.means / self.survey.centre_and_scale[1] for one in (earlier, fresh)
        )
        overlaps = (before - before.mean(axis=0)) @ (after - after.mean(axis=0)).T
        return fresh.reordered(linear_sum_assignment(overlaps, maximize=True)[1])

    def _attempt(self, given: Given) -> Fit:
        settings = self.settings
        learner, start = self.choose_start(given)
        textbook = settings.is_plain and given.is_complete
        fit = learner.finish(self.engine, start, self.stop, self.watch)
        stalled = (
            fit.status == Status.CONVERGED and settings.tol is None and not self._searches(given)
        )
        if stalled and starts.has_twins(fit.clusters):
            if textbook or settings.fixed is not None:
                return fit._replace(status=Status.OUT_OF_PASSES)
            explorer = Explorer(self.survey, self.rng)
            repaired = explorer.repair(learner, learner.fit(explorer.sample, fit, explorer.short))
            rival = learner.finish(self.engine, repaired, self.stop, self.watch)
            return rival if rival.objective > fit.objective else fit
        return fit

    def choose_start(self, given: Given) -> tuple[Learner, Start]:
        """Where the final climb begins, and whether it has a noise component."""
        settings, mixture, searching = self.settings, given.mixture, self._searches(given)
        method = starts.affordable(settings.init_params, settings.max_iter)

        def begin(keep: Array | None) -> Start:
            if mixture is not None:
                return mixture
            explorer, free = (
                Explorer(self.survey, self.rng, keep),
                replace(self.learner, fixed=None),
            )
            start = starts.begin(explorer, free, settings.n_components, method, given)
            if settings.fixed is not None and isinstance(start, Moments):
                return free.fit(explorer.sample, start, Stop(0))
            return start

        wary = settings.noise is not False or (searching and self.survey.is_sampled)
        if wary and settings.max_iter and not (settings.is_plain and given.is_complete):
            return self._allow_for_remote_rows(begin(None), begin, searching)
        return self.learner, begin(None)

    def _searches(self, given: Given) -> bool:
        settings = self.settings
        return (
            given.is_empty and starts.affordable(settings.init_params, settings.max_iter) == "auto"
        )

    def _allow_for_remote_rows(
        self, start: Start, begin: Callable[[Array], Start], searching: bool
    ) -> tuple[Learner, Start]:
        """Give rows far from every cluster a component, the noise, or nothing: whichever is best.

        `begin` makes the start again from some of the sampled rows.
        """
        survey, learner, family = self.survey, self.learner, self.settings.family
        short = Stop(12, gap=30 * max(self.stop.gap, 0.1 * survey.row_weight))

        def settled(rows: Engine, begun: Start) -> Fit:
            return begun if isinstance(begun, Fit) else learner.fit(rows, begun, short)

        rough = clean = settled(survey.sample, start)
        clean_start, may_add_noise = start, self.settings.noise is not False
        if rough.status == Status.SINGULAR:
            return learner, start
        if may_add_noise and (suspects := outliers.suspects(survey, family, rough)).any():
            if (~suspects).sum() >= self.settings.n_components:
                clean_start = begin(~suspects)
                clean = settled(survey.sample.reweighted(~suspects), clean_start)
        elif not survey.is_sampled:
            return learner, start
        if clean.status == Status.SINGULAR:
            return learner, start

        remote = outliers.remote_rows(survey, family, clean)
        options = [(learner, start)]
        if searching and survey.is_sampled and len(remote.weights) >= SMALLEST_CLUSTER:
            explorer = Explorer(survey, self.rng)
            options.append(
                (learner, explorer.with_rare_clusters(clean, remote, clean.n_components))
            )
        total, far = survey.extent.total_weight, remote.far_weight
        if may_add_noise and 0 < far <= FEW * total:
            noisy = replace(learner, noise=survey.noise(far / total))
            if remote.has_gap and far < SMALLEST_CLUSTER * survey.row_weight:
                return noisy, clean_start
            options.append((noisy, clean_start))
        if len(options) == 1:
            return options[0]

        def bic(option: tuple[Learner, Start], fit: Fit) -> float:
            # Noise that takes much more than the far rows is eating a heavy tail.
            absorbed = total - fit.moments.counts.sum()
            if option[0].noise is not learner.noise and not remote.has_gap and absorbed > 2 * far:
                return np.inf
            n_parameters = option[0].n_parameters(fit.n_components, self.engine.n_columns)
            return Evidence(fit.objective, total, n_parameters).bic

        trials = fit_together(self.engine, options, short)
        best = int(np.argmin(list(map(bic, options, trials))))
        return options[best][0], trials[best] if searching else options[best][1]
