"""A whole fit of K components: survey, start, a look at the remote rows, and the final climb."""

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.fitting.em.em import EM, Fit, Start
from gaussmix.fitting.em.loop import Watch
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.starts import given as starts
from gaussmix.fitting.starts.given import Given
from gaussmix.fitting.starts.initialiser import SHORT_PASSES, Initialiser
from gaussmix.fitting.strays import start_allowing_for_strays
from gaussmix.model.components.gaussian.families import Family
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

    def stop(self, profile: DataProfile) -> Stop:
        total = profile.extent.total_weight
        if self.tol is not None:
            return Stop(self.max_iter, change=self.tol * total, accelerate=self.accelerate)
        return Stop(self.max_iter, gap=profile.tolerable_gap, accelerate=self.accelerate)


class Procedure:
    def __init__(
        self,
        profile: DataProfile,
        settings: Settings,
        rng: np.random.Generator,
        watch: Watch | None = None,
    ) -> None:
        self.profile, self.settings, self.rng, self.watch = profile, settings, rng, watch
        self.engine = profile.engine
        self.stop = settings.stop(self.profile)
        self.em = EM.on(
            profile,
            settings.family,
            settings.reg_covar,
            noise=profile.noise(_FIRST_NOISE_SHARE) if settings.noise is True else None,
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
        em, start = self.em, earlier.clusters
        if earlier.is_noisy and self.settings.noise is not False:
            em = replace(em, noise=self.profile.noise(earlier.mixture.weights[-1]))
        total = self.profile.extent.total_weight
        fit = em.finish(self.engine, start, self.stop, self.watch, earlier.objective * total)
        if self.settings.is_plain or self.settings.fixed is not None or not fit.trace:
            return fit
        starved = fit.moments.counts.min() < self.profile.row_weight / 2
        if not (starved or fit.trace[0] / total < earlier.objective - 0.5):
            return fit
        fresh = self.fit(Given())
        if not fresh.objective > fit.objective + self.stop.gap:
            return fit
        before, after = (
            one.clusters.means / self.profile.centre_and_scale[1] for one in (earlier, fresh)
        )
        overlaps = (before - before.mean(axis=0)) @ (after - after.mean(axis=0)).T
        return fresh.reordered(linear_sum_assignment(overlaps, maximize=True)[1])

    def choose_start(self, given: Given) -> tuple[EM, Start]:
        """Where the final climb begins, and whether it has a noise component."""
        settings, searching = self.settings, self._searches(given)
        begin = functools.partial(self._begin, given)
        may_add_noise = settings.noise is not False
        wary = may_add_noise or (searching and self.profile.is_sampled)
        if not (wary and settings.max_iter) or self._is_textbook(given):
            return self.em, begin(self.profile, None)
        liberties = {"may_add_noise": may_add_noise, "may_rearrange": searching}
        return start_allowing_for_strays(self.profile, self.em, begin, **liberties)

    def _attempt(self, given: Given) -> Fit:
        em, start = self.choose_start(given)
        fit = em.finish(self.engine, start, self.stop, self.watch)
        by_our_stop = fit.status == Status.CONVERGED and self.settings.tol is None
        if self._searches(given) or not (by_our_stop and starts.has_twins(fit.clusters)):
            return fit
        if self._is_textbook(given) or self.settings.fixed is not None:
            return fit._replace(status=Status.OUT_OF_PASSES)
        initialiser = Initialiser(self.profile, self.rng)
        repaired = initialiser.repair(em, em.fit(initialiser.sample, fit, initialiser.short))
        rival = em.finish(self.engine, repaired, self.stop, self.watch)
        return rival if rival.objective > fit.objective else fit

    def _begin(self, given: Given, profile: DataProfile, keep: Array | None) -> Start:
        if (mixture := given.mixture) is not None:
            return mixture
        initialiser, settings = Initialiser(profile, self.rng, keep), self.settings
        free = replace(self.em, fixed=None)
        start = starts.begin(initialiser, free, settings.n_components, settings.start_method, given)
        if settings.fixed is not None and isinstance(start, Moments):
            return free.fit(initialiser.sample, start, Stop(0))  # Values to hold must exist first.
        return start

    def _searches(self, given: Given) -> bool:
        return given.is_empty and self.settings.start_method == "auto"

    def _is_textbook(self, given: Given) -> bool:
        return self.settings.is_plain and given.is_complete
