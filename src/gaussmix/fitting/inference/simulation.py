"""Tables drawn from a fitted mixture, and recorded as the real rows were."""

from functools import cached_property

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting import rounding
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.distribution import sampler
from gaussmix.model.statistics import Array


class Simulator:
    def __init__(self, profile: DataProfile, density: Mixture, weights: Array) -> None:
        """`weights` are those of a simulated table's rows."""
        self.profile, self.density, self.weights = profile, density, weights

    def tables(self, count: int, rng: np.random.Generator) -> list[DataProfile]:
        profile, density, n = self.profile, self.density, len(self.weights)
        rows, labels = np.empty((count * n, density.shape[2])), np.empty(count * n, np.intp)
        sampler(density)(rows, labels, rng)
        rounding.round_alike(rows, labels, density, profile)
        if (yes_no := rounding.two_valued(profile)).any():
            rows[:, yes_no] = self._real_rows_like(labels, rng)[:, yes_no]
        tables = rows.reshape(count, n, -1)
        if profile.extent.any_blank:
            tables[:, self._blanks] = np.nan
        engines = (profile.engine.holding(values, self.weights) for values in tables)
        return [DataProfile(engine, density.shape, rng, profile) for engine in engines]

    def _real_rows_like(self, labels: Array, rng: np.random.Generator) -> Array:
        """Rounded draws would break the rules among yes/no columns, such as a one-hot block's."""
        rows, chances = self._real_rows
        chosen = np.empty(len(labels), np.intp)
        for k, own in enumerate(chances):
            chosen[labels == k] = rng.choice(len(own), (labels == k).sum(), p=own / own.sum())
        return rows[chosen]

    @cached_property
    def _real_rows(self) -> tuple[Array, Array]:
        """The sample with its blanks filled, and each row's weight in each component: (K, rows)."""
        sample, weights = self.profile.sample, self.profile.rows[1]
        chances = sample.evaluate(self.density, Output.RESPONSIBILITIES).T * weights + 1e-300
        return sample.evaluate(self.density, Output.COMPLETED), chances

    @cached_property
    def _blanks(self) -> Array:
        """Each real pattern of blanks covers its share of the weight."""
        values, real = self.profile.rows
        middles = (self.weights.cumsum() - self.weights / 2) / self.weights.sum()
        return np.isnan(values)[np.searchsorted(real.cumsum() / real.sum(), middles)]
