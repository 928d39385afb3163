"""Bootstrap replicates, in batches. Each has its own random stream, so threads change nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from gaussmix._numba.stacks import stacked
from gaussmix.engines import threads
from gaussmix.engines.base import Engine
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import Settings, tolerable_gap
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array

_LARGEST_BATCH, _MOST_BATCH_CELLS = 64, 2**16


class Resampler(ABC):
    """Refits `components`, which were fitted to the profile's rows, to many tables like them.

    A count stands for that many draws. A row with a relative weight is one draw, and keeps it.
    """

    def __init__(
        self, profile: DataProfile, em: EM, components: Mixture, weights: Array | None
    ) -> None:
        self.profile, self.em, self.components = profile, em, components
        self.weights = np.ones(profile.engine.n_rows) if weights is None else weights
        self.total = profile.extent.total_weight
        self.are_frequencies = profile.engine.weights_are != "relative"
        self.n_rows = round(self.total) if self.are_frequencies else profile.extent.n_rows
        # Not the model's own stop: a loose one would leave the refits too close to their start.
        self.stop = Stop(Settings.max_iter, tolerable_gap(profile))
        self.start = em.run_start(components, self.total)

    @abstractmethod
    def batch(self, count: int, rng: np.random.Generator) -> Sequence[Any]:
        """The results of so many replicates."""

    def run(
        self,
        count: int,
        rng: np.random.Generator,
        n_jobs: int | None,
        report: Callable[[int, int, str], None],
    ) -> list[Any]:
        """Small tables go many at a time."""
        engine, results = self.profile.engine, list[Any]()
        cells = (
            max(self.n_rows, engine.n_rows) * engine.n_columns + 8 * self.components.whiteners.size
        )
        most = min(max(1, _MOST_BATCH_CELLS // cells), _LARGEST_BATCH)
        sizes = [min(most, count - first) for first in range(0, count, most)]

        def collect(found: Sequence[Any]) -> None:
            results.extend(found)
            report(len(results), count, f"replicate {len(results)} of {count}")

        tasks = list(zip(sizes, threads.random_streams(rng, len(sizes)), strict=True))
        threads.for_each(lambda task: self.batch(*task), tasks, n_jobs, collect)
        return results

    def refits(self, tables: Sequence[Engine]) -> list[Fit]:
        return self.em.fit_to_each(tables, [self.start] * len(tables), self.stop)


class Reweighter(Resampler):
    """Each result is the components of a resample, in the original order; or None, if singular."""

    def batch(self, count: int, rng: np.random.Generator) -> list[Mixture | None]:
        factors = resampling_factors(self.weights, self.are_frequencies, count, rng)
        fits = self.refits(list(map(self.profile.engine.reweighted, factors)))
        found = [fit.components for fit in fits if not fit.is_singular]
        matched = map(Mixture.take, found, _matchings(self.components, found, self.em.fixed))
        return [None if fit.is_singular else next(matched) for fit in fits]


def resampling_factors(
    weights: Array, are_counts: bool, count: int, rng: np.random.Generator
) -> Array:
    """(count, rows): what each resample multiplies the weights by."""
    if are_counts:
        drawn = rng.multinomial(round(weights.sum()), weights / weights.sum(), count)
        return drawn / np.where(weights > 0, weights, 1.0)
    drawn = rng.choice(rows := np.flatnonzero(weights), (count, len(rows)))
    return np.array([np.bincount(own, minlength=len(weights)) for own in drawn], float)


def _matchings(original: Mixture, others: list[Mixture], fixed: Array | None) -> list[Array]:
    """Pair each mixture's components with the original's, so that they are as likely as can be."""
    if not others:
        return []
    found, whiteners = stacked(others), original.whiteners
    gaps = found.means[:, None] - original.means[:, None]
    whitened = gaps * whiteners if original.shape[1] == 1 else gaps @ whiteners.mT
    costs = (whitened**2).sum(axis=3) + original.spreads_of(found.covariances)
    for k in () if fixed is None else np.flatnonzero(fixed.any(axis=1)):
        costs[:, k], costs[:, k, k] = np.inf, 0.0  # A fixed value names its component.
    return [scipy.optimize.linear_sum_assignment(cost)[1] for cost in costs]
