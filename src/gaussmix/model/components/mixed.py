"""Components for numbers and categories together, as in latent class analysis.

A row holds its numbers first, and then the code of its level in each category. Within a component
the numbers follow another kind, and each category is independent of everything else. So a blank
category is simply left out of the row's likelihood and of the sums.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix._numba.jit import apply
from gaussmix.model.components.protocol import Constraints, Kind, MStep
from gaussmix.model.statistics import Array, Statistics

_LEAST_SHARE = 1e-9  # of a level that no row with weight has


class MixedStatistics(NamedTuple):
    numeric: Statistics
    tallies: Array  # (K, levels)

    @property
    def log_likelihood(self) -> Array:
        return self.numeric.log_likelihood

    def absorb(self, other: "MixedStatistics") -> Self:
        self.numeric.absorb(other.numeric)
        self.tallies[:] += other.tallies
        return self


class MixedMoments(NamedTuple):
    counts: Array
    numeric: Any
    tallies: Array

    def assign(self, other: "MixedMoments") -> None:
        self.counts[:], self.tallies[:] = other.counts, other.tallies
        self.numeric.assign(other.numeric)


class MixedMixture(NamedTuple):
    """The levels of all the categories stand side by side."""

    chances: Array  # (K, levels)
    bounds: Array  # category j has the levels bounds[j] to bounds[j + 1]
    numeric: Any  # It holds the weights, even if it has no columns.

    @property
    def weights(self) -> Array:
        return self.numeric.weights

    @property
    def means(self) -> Array:
        return self.numeric.means

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numeric.shape

    @property
    def spans(self) -> list[slice]:
        return list(itertools.starmap(slice, itertools.pairwise(self.bounds.tolist())))

    def take(self, components: Any) -> "MixedMixture":
        own = np.array(self.chances[components], order="C")
        return MixedMixture(own, self.bounds, self.numeric.take(components))

    def copy(self) -> "MixedMixture":
        return self.take(slice(None))

    def moments(self, total_weight: float) -> MixedMoments:
        counts = self.weights * total_weight
        numeric = self.numeric.moments(total_weight)
        return MixedMoments(counts, numeric, self.chances * counts[:, None])

    def new_statistics(self) -> MixedStatistics:
        return MixedStatistics(self.numeric.new_statistics(), np.zeros(self.chances.shape))

    def centre(self, statistics: MixedStatistics, moments: MixedMoments) -> None:
        self.numeric.centre(statistics.numeric, moments.numeric)
        moments.counts[:], moments.tallies[:] = statistics.numeric.counts, statistics.tallies

    def chart(self) -> None:
        """The best chances are often 0, and extrapolation would keep stepping past that."""

    def conditioner(self, xp: Any, device: Any) -> Callable[[Any, int], "Conditioned"]:
        numeric, d = self.numeric.conditioner(xp, device), self.means.shape[1]
        with_blank = np.column_stack([np.log(self.chances), np.zeros(len(self.chances))])
        logs, bounds = (xp.asarray(a.copy(), device=device) for a in (with_blank, self.bounds))
        return lambda rows, m: Conditioned(xp, numeric(rows[:, :d], m), rows[:, d:], logs, bounds)

    def cells_per_row(self, n_missing: int) -> int:
        return self.numeric.cells_per_row(n_missing) + self.chances.size

    def statistics(self, tallies: Array, *sums: Array) -> MixedStatistics:
        return MixedStatistics(self.numeric.statistics(*sums), np.ascontiguousarray(tallies))


class Conditioned:
    """For the plain pass. A blank category stays blank in the completions."""

    def __init__(self, xp: Any, numeric: Any, codes: Any, logs: Any, bounds: Any) -> None:
        self._xp, self._numeric, self._codes = xp, numeric, codes
        slots = xp.asarray(xp.where(xp.isnan(codes), -1, codes + bounds[:-1]), dtype=xp.int64)
        self._marks = xp.zeros((len(codes), logs.shape[1]), dtype=xp.float64, device=logs.device)
        self._marks[xp.arange(len(codes), device=logs.device)[:, None], slots] = 1.0
        self.distances = numeric.distances
        self.log_densities = numeric.log_densities + logs @ self._marks.mT

    def completions(self) -> Any:
        numbers = self._numeric.completions()
        codes = self._xp.broadcast_to(self._codes, (len(numbers), *self._codes.shape))
        return self._xp.concatenate([numbers, codes], axis=2)

    def weighted_sums(self, responsibilities: Any) -> list[Any]:
        tallies = responsibilities @ self._marks[:, :-1]
        return [tallies, *self._numeric.weighted_sums(responsibilities)]


@dataclass(frozen=True)
class Mixed:
    """The part of `Kind` that EM asks for. Runs start from groups of rows."""

    numeric: Kind
    n_levels: tuple[int, ...]
    pseudo_count: float  # rows like the whole table, added to each component's categories

    @property
    def bounds(self) -> Array:
        return np.cumsum([0, *self.n_levels])

    def of(self, mixture: MixedMixture) -> "Mixed":
        return replace(self, numeric=self.numeric.of(mixture.numeric))

    def shape(self, n_components: int, d: int) -> tuple[int, int, int]:
        return n_components, self.numeric.shape(n_components, d - len(self.n_levels))[1], d

    def n_parameters(self, n_components: int, d: int, noisy: bool, fixed: Array | None) -> int:
        """`d` is the width of the means, so it counts the numbers alone."""
        others = self.numeric.n_parameters(n_components, d, noisy, fixed)
        return others + n_components * (sum(self.n_levels) - len(self.n_levels))

    def rows_needed(self, d: int) -> tuple[int, int]:
        return self.numeric.rows_needed(d - len(self.n_levels))

    def m_step(self, constraints: Constraints) -> "MixedMStep":
        """The regulariser is that of the numbers."""
        return MixedMStep(self, self.numeric.m_step(constraints))

    def moments_of(self, values: Array, weights: Array, labels: Array, count: int) -> MixedMoments:
        d, size = values.shape[1] - len(self.n_levels), sum(self.n_levels) + 1
        slots = np.nan_to_num(values[:, d:] + self.bounds[:-1], nan=size - 1).astype(np.intp)
        slots += size * labels[:, None]
        tallies = np.bincount(slots.ravel(), weights.repeat(slots.shape[1]), count * size)
        numeric = self.numeric.moments_of(values[:, :d], weights, labels, count)
        return MixedMoments(numeric.counts, numeric, tallies.reshape(count, size)[:, :-1])


class Settings(NamedTuple):
    numeric_step: Any
    numeric: Any
    pseudo_counts: Array  # (levels,)
    shares: Array  # of each level within its category, in the whole table


class MixedMStep:
    def __init__(self, kind: Mixed, numeric: MStep) -> None:
        self._kind, self._numeric = kind, numeric

    def from_moments(self, moments: MixedMoments) -> tuple[Any, ...]:
        *step, numeric, own = self._numeric.from_moments(moments.numeric)
        mixture = MixedMixture(np.ones(moments.tallies.shape), self._kind.bounds, numeric)
        return m_step, self._settings(step, moments), mixture, moments._replace(numeric=own)

    def from_mixture(self, mixture: MixedMixture, total: float, mode: int) -> tuple[Any, ...]:
        *step, _, own, cost = self._numeric.from_mixture(mixture.numeric, total, mode)
        moments = mixture.moments(total)._replace(numeric=own)
        settings = self._settings(step, moments)
        return m_step, settings, mixture, moments, cost + _penalty(settings, mixture)

    def pseudo_counts(self, settings: Settings) -> Array:
        return self._numeric.pseudo_counts(settings.numeric)

    def _settings(self, step: list[Any], moments: MixedMoments) -> Settings:
        totals = moments.tallies.sum(axis=0, keepdims=True) + _LEAST_SHARE
        (shares,) = proportions(totals, self._kind.bounds)
        return Settings(step[0], step[1], self._kind.pseudo_count * shares, shares)


def m_step(settings: Settings, moments: MixedMoments, mixture: MixedMixture) -> float:
    mixture.chances[:] = proportions(moments.tallies + settings.pseudo_counts, mixture.bounds)
    cost = apply(settings.numeric_step, settings.numeric, moments.numeric, mixture.numeric)
    return cost + _penalty(settings, mixture)


def proportions(tallies: Array, bounds: Array) -> Array:
    """Each level's share of its category."""
    totals = np.add.reduceat(tallies, bounds[:-1], axis=-1)
    return tallies / totals.repeat(bounds[1:] - bounds[:-1], axis=-1)


def _penalty(settings: Settings, mixture: MixedMixture) -> float:
    """Minus the pseudo-count times KL(table ‖ component)."""
    return float((np.log(mixture.chances / settings.shares) @ settings.pseudo_counts).sum())
