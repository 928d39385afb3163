"""A whole fit of K components: a start, a look at the far rows, and EM to the end."""

import functools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from gaussmix.fitting.em.em import EM, Fit, Start
from gaussmix.fitting.em.loop import Watch
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.far_rows import FarRows
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.soundness import idle_components
from gaussmix.fitting.starts.given import Given, begin, in_canonical_order
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.model.regularisation import PROXIMAL

MOVED = 0.5  # nats per row: rows that score so much worse than the last ones have moved


@dataclass
class Fitter:
    profile: DataProfile
    settings: Settings
    rng: np.random.Generator
    watch: Watch | None = None

    def __post_init__(self) -> None:
        self.em, self.stop = self.settings.em(self.profile), self.settings.stop(self.profile)

    def fit(self, given: Given) -> Fit:
        """The best of `n_init` attempts."""
        n_attempts = 1 if given.is_complete else self.settings.n_init
        best = functools.reduce(self._better, (self._attempt(given) for _ in range(n_attempts)))
        return in_canonical_order(best) if given.is_empty else best

    def _attempt(self, given: Given) -> Fit:
        """A start, allowing for far rows; EM on all the rows; a job for any idle component."""
        em, start = self.choose_start(given)
        fit = em.finish(self.profile.engine, start, self.stop, self.watch)
        return self._without_idle(em, fit, self._is_textbook(given))

    def choose_start(self, given: Given) -> tuple[EM, Start]:
        """Where the final run begins, and whether it has a noise component."""
        settings, em = self.settings, self.em
        if settings.is_plain and (mixture := given.mixture) is not None:
            return em, mixture  # without so much as a sample
        start_on = functools.partial(begin, em=em, settings=settings, given=given)
        if self._is_textbook(given) or not settings.max_iter:
            return em, start_on(self._initialiser)
        own = start_on(self._initialiser) if given.is_complete else None
        is_ours = given.is_empty and settings.init_params == "auto" and not settings.is_stepping
        return FarRows(
            self._initialiser,
            em,
            begin=lambda rows: own or start_on(rows),
            count=settings.n_components,
            may_add_noise=settings.noise is not False,
            may_rearrange=is_ours,
        ).best_start()

    def resume(self, earlier: Fit) -> Fit:
        """Carry on from an earlier fit. Given time, start afresh if the rows have moved away."""
        em, profile, settings = self.em, self.profile, self.settings
        previous = earlier.objective * profile.total
        if earlier.is_noisy and settings.noise is not False:
            own = earlier.mixture.take([-1]).diagonal()
            em = replace(em, noise=own if settings.is_stepping else profile.noise(own.weights[0]))
        if settings.is_stepping:
            return self._step(em, earlier, previous)
        fit = em.finish(profile.engine, earlier.components, self.stop, self.watch, previous)
        if settings.is_plain or settings.fixed is not None or not fit.trace:
            return fit
        if fit.trace[0] > previous - MOVED * profile.total and not idle_components(fit.moments):
            return fit
        if (fresh := self._better(fit, self.fit(Given()))) is fit:
            return fit
        before, after = (one.components.means / profile.columns.scale for one in (earlier, fresh))
        overlaps = (before - before.mean(axis=0)) @ (after - after.mean(axis=0)).T
        return fresh.reordered(scipy.optimize.linear_sum_assignment(overlaps, maximize=True)[1])

    def _step(self, em: EM, earlier: Fit, previous: float) -> Fit:
        engine, plain = self.profile.engine, self.stop._replace(accelerate=False)
        fit = em.finish(engine, earlier, plain, self.watch, previous, PROXIMAL)
        if fit.is_singular or len(fit.trace) != 1 or fit.is_noisy != earlier.is_noisy:
            return fit
        # Where components share a variance, a floor can push it past the maximum.
        may_have_lost = em.regulariser.may_bind(fit.components) and not em.weight_prior
        if may_have_lost and engine.log_likelihood(fit.mixture)[0] < fit.objective:
            moved = earlier.mixture._replace(means=fit.mixture.means)
            return fit._replace(mixture=moved.reweighted(fit.mixture.weights))
        return fit

    def _without_idle(self, em: EM, fit: Fit, is_textbook: bool) -> Fit:
        """Give each component that is empty, or the twin of another, half of a busy one."""
        for _ in range(0 if self.settings.is_stepping else fit.n_components):
            if fit.status != Status.CONVERGED or not (idle := idle_components(fit.moments)):
                break
            if is_textbook or self.settings.fixed is not None:
                stuck = self.settings.tol is None and fit.moments.counts[idle].min() >= 0.5
                return fit._replace(status=Status.OUT_OF_PASSES) if stuck else fit
            if (start := self._initialiser.splitter.refilled(em.kind, fit, idle)) is None:
                break
            rival = em.finish(self.profile.engine, start, self.stop, self.watch)
            if rival.is_singular or len(idle_components(rival.moments)) >= len(idle):
                break
            fit = rival
        return fit

    def _is_textbook(self, given: Given) -> bool:
        return self.settings.is_plain and given.is_complete

    def _better(self, first: Fit, second: Fit) -> Fit:
        return second if second.objective > first.objective + self.stop.gap else first

    @cached_property
    def _initialiser(self) -> Initialiser:
        return Initialiser(self.profile, self.rng)
