"""A whole fit of K components: survey, start, a look at the remote rows, and the final climb."""

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.fitting import starts
from gaussmix.fitting.climb import Status, Stop
from gaussmix.fitting.explorer import SHORT_PASSES, Explorer
from gaussmix.fitting.learner import Fit, Learner, Start
from gaussmix.fitting.loop import Watch
from gaussmix.fitting.starts import Given
from gaussmix.fitting.strays import start_allowing_for_strays
from gaussmix.fitting.survey import Survey
from gaussmix.model.families import Family
from gaussmix.model.statistics import Array, Moments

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

    @property
    def allows_a_search(self) -> bool:
        """An iteration limit below the length of one short climb leaves no room for one."""
        return self.max_iter >= SHORT_PASSES

    @property
    def start_method(self) -> str:
        unsearched = self.init_params == "auto" and not self.allows_a_search
        return starts.UNSEARCHED if unsearched else self.init_params

    def stop(self, survey: Survey) -> Stop:
        total = survey.extent.total_weight
        if self.tol is not None:
            return Stop(self.max_iter, change=self.tol * total, accelerate=self.accelerate)
        return Stop(self.max_iter, gap=survey.tolerable_gap, accelerate=self.accelerate)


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

    def choose_start(self, given: Given) -> tuple[Learner, Start]:
        """Where the final climb begins, and whether it has a noise component."""
        settings, searching = self.settings, self._searches(given)
        begin = functools.partial(self._begin, given)
        may_add_noise = settings.noise is not False
        wary = may_add_noise or (searching and self.survey.is_sampled)
        if not (wary and settings.max_iter) or self._is_textbook(given):
            return self.learner, begin(self.survey, None)
        liberties = {"may_add_noise": may_add_noise, "may_rearrange": searching}
        return start_allowing_for_strays(self.survey, self.learner, begin, **liberties)

    def _attempt(self, given: Given) -> Fit:
        learner, start = self.choose_start(given)
        fit = learner.finish(self.engine, start, self.stop, self.watch)
        by_our_stop = fit.status == Status.CONVERGED and self.settings.tol is None
        if self._searches(given) or not (by_our_stop and starts.has_twins(fit.clusters)):
            return fit
        if self._is_textbook(given) or self.settings.fixed is not None:
            return fit._replace(status=Status.OUT_OF_PASSES)
        explorer = Explorer(self.survey, self.rng)
        repaired = explorer.repair(learner, learner.fit(explorer.sample, fit, explorer.short))
        rival = learner.finish(self.engine, repaired, self.stop, self.watch)
        return rival if rival.objective > fit.objective else fit

    def _begin(self, given: Given, survey: Survey, keep: Array | None) -> Start:
        if (mixture := given.mixture) is not None:
            return mixture
        explorer, settings = Explorer(survey, self.rng, keep), self.settings
        free = replace(self.learner, fixed=None)
        start = starts.begin(explorer, free, settings.n_components, settings.start_method, given)
        if settings.fixed is not None and isinstance(start, Moments):
            return free.fit(explorer.sample, start, Stop(0))  # Values to hold must exist first.
        return start

    def _searches(self, given: Given) -> bool:
        return given.is_empty and self.settings.start_method == "auto"

    def _is_textbook(self, given: Given) -> bool:
        return self.settings.is_plain and given.is_complete
