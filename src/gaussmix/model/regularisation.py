"""What keeps a covariance sound where the rows alone cannot. docs/defaults.md gives the reasons.

All of it acts on the scatters, before the family does, so that the family's constraint holds.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix._numba.jit import compiled_trifle, helper, leaf
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import add_multiple, dot
from gaussmix.model.statistics import Array, Moments, row_of

# How a run treats its pseudo-counts. FREE ones are chosen afresh in each M-step. HELD ones make
# the objective fixed, and so the run monotone. PROXIMAL ones pull a component towards its last
# covariance, and no floor exceeds that, so the likelihood itself never falls.
FREE, HELD, PROXIMAL = range(3)

SHARPENING = 1e-4  # what is left of a floor in a fit's unfloored covariances
_ROWS_PER_COPY = 5  # A component is topped up until pasted rows are at most a fifth of it.


class Regulariser(NamedTuple):
    """The part of regularisation that depends on the data alone."""

    ridge: Array  # (d, d) or (1, d), added to every covariance
    relative_ridge: float  # times its own variances, added to every covariance
    floors: Array  # (d,): the least variance of a column, given the columns before it in `order`
    order: Array  # of the columns, from the most finely recorded to the coarsest
    top_up: float  # the rows that a component should have, per complete row that it needs
    point_masses: Array  # (2, m, d): values that a column repeats, and the floor at each
    pasted_rows: Array  # (p, d + 1): rows with many copies, each followed by its share

    @classmethod
    def textbook(cls, shape: tuple[int, int], reg_covar: float) -> Self:
        """scikit-learn's: a constant added to every variance, and nothing else."""
        height, d = shape
        ridge = reg_covar * (np.ones(shape) if height == 1 else np.eye(d))
        no_repeats = np.empty((2, 0, d)), np.empty((0, d + 1))
        return cls(ridge, 0.0, np.zeros(d), np.arange(d), 0.0, *no_repeats)

    @property
    def is_textbook(self) -> bool:
        return self.relative_ridge == 0

    def may_bind(self, mixture: Any) -> bool:
        """Whether some variance is near enough to a floor to have been raised by it."""
        floors = np.maximum(self.floors, self.point_masses[1].max(axis=0, initial=0.0))
        return bool((mixture.sharpness() * floors).max() > 0.1)

    def sharpened(self, dead: Array) -> "Regulariser":
        """With floors too low to blur anything, in these dead columns too."""
        return self._replace(
            ridge=self.ridge * np.where(dead, SHARPENING, 1),
            floors=SHARPENING * self.floors,
            point_masses=self.point_masses[:, :0].copy(),
        )


class Shrinkage(NamedTuple):
    """Pseudo-counts, with the pooled variances, that top up components with too few rows."""

    least_count: float
    least_total: float  # for what the components share
    mode: int
    strengths: Array  # (K,)
    targets: Array  # (d,)


@compiled_trifle
def aim(shrinkage: Shrinkage, regulariser: Regulariser, moments: Moments, free: Array) -> None:
    """Choose the strengths and the targets for the components at the positions `free`."""
    counts, means, scatters = moments
    _, height, d = scatters.shape
    strengths, targets, total = shrinkage.strengths, shrinkage.targets, 1e-300
    for k in free:
        total += counts[k]
    for k in free:
        shared = (shrinkage.least_total - total) / len(free)
        strengths[k] = max(shrinkage.least_count - counts[k], shared, 0.0)
    for j in range(d):
        pooled = regulariser.ridge[row_of(j, height), j]
        for k in free:
            pooled += scatters[k, row_of(j, height), j] / total
        targets[j] = max(pooled, regulariser.floors[j])
    for i in range(len(regulariser.pasted_rows) if len(free) else 0):
        row, nearest, least = regulariser.pasted_rows[i], free[0], np.inf
        for k in free:
            distance = 0.0
            for j in range(d):
                distance += (row[j] - means[k, j]) ** 2 / targets[j]
            if distance < least:
                nearest, least = k, distance
        shortfall = _ROWS_PER_COPY * row[d] * total - counts[nearest]
        strengths[nearest] = max(strengths[nearest], shortfall)


@leaf
def add_ridges(regulariser: Regulariser, count: float, scatter: Array) -> None:
    height, d = scatter.shape
    for j in range(d):
        scatter[row_of(j, height), j] *= 1 + regulariser.relative_ridge
    for i in range(height):
        add_multiple(scatter[i], count, regulariser.ridge[i], d)


@leaf
def add_pseudo_counts(shrinkage: Shrinkage, k: int, covariance: Array, scatter: Array) -> None:
    (height, d), strength = scatter.shape, shrinkage.strengths[k]
    if shrinkage.mode == PROXIMAL:
        for i in range(height):
            add_multiple(scatter[i], strength, covariance[i], d)
    else:
        for j in range(d):
            scatter[row_of(j, height), j] += strength * shrinkage.targets[j]


@leaf
def floors_at(regulariser: Regulariser, mean: Array, floors: Array) -> None:
    """Write a component's floors. A point mass bounds the mean square about its own value."""
    values, least = regulariser.point_masses[0], regulariser.point_masses[1]
    for j in range(len(mean)):
        floors[j] = regulariser.floors[j]
        for i in range(len(values)):
            floors[j] = max(floors[j], least[i, j] - (mean[j] - values[i, j]) ** 2)


@leaf
def lower_floors_to(whitener: Array, floors: Array) -> None:
    for j in range(len(floors)):
        floors[j] = min(floors[j], 1 / _precision(whitener, j))


@leaf
def above_floors(whitener: Array, floors: Array) -> bool:
    """Whether each column meets its floor even given all the others."""
    for j in range(len(floors)):  # noqa: SIM110 (Numba has no generator expressions)
        if not _precision(whitener, j) * floors[j] <= 1:
            return False
    return True


@leaf
def _precision(whitener: Array, j: int) -> float:
    precision = 0.0
    for i in range(row_of(j, len(whitener)), len(whitener)):
        precision += whitener[i, j] * whitener[i, j]
    return precision


@helper
def raise_to_floors(regulariser: Regulariser, floors: Array, count: float, scatter: Array) -> bool:
    """Raise each column's variance given the earlier ones, and keep its regression on them.

    That is the most likely covariance which meets the floors. False if the scatter is indefinite.
    """
    (height, d), order = scatter.shape, regulariser.order
    slopes, scaled, pivots = np.empty((height, d)), np.empty(d), np.empty(d)
    for j in range(d):  # Nothing may regress on the few rows that lie off a point mass.
        if floors[j] > regulariser.floors[j]:
            scatter[row_of(j, height), j] = max(scatter[row_of(j, height), j], count * floors[j])
    for i in range(d):
        row, column = row_of(i, height), order[i]
        for j in range(row):
            scaled[j] = scatter[column, order[j]] - dot(scaled, slopes[j], j)
            slopes[i, j] = scaled[j] / pivots[j]
        variance = scatter[row_of(column, height), column]
        sliver = 1e-6 * count * floors[column]
        pivot = variance - dot(scaled, slopes[row], row)
        if not pivot > -1e-4 * variance - sliver:
            return False
        # The sliver stops a regression on a column that holds only rounding noise.
        pivots[i], slopes[row, i] = max(pivot, sliver, regulariser.relative_ridge * variance), 1.0
    for i in range(d):
        row, column = row_of(i, height), order[i]
        pivots[i] = max(pivots[i], count * floors[column])
        for j in range(row):
            scaled[j] = slopes[i, j] * pivots[j]
            scatter[column, order[j]] = scatter[order[j], column] = dot(scaled, slopes[j], j + 1)
        scatter[row_of(column, height), column] = pivots[i] + dot(scaled, slopes[row], row)
    return True


@leaf
def shrinkage_penalty(shrinkage: Shrinkage, mixture: Mixture) -> float:
    """What the pseudo-counts add to the objective: minus strength × KL(target ‖ component)."""
    n_components, height, d = mixture.whiteners.shape
    total = 0.0
    for k in range(0 if shrinkage.mode == PROXIMAL else n_components):
        for j in range(d if shrinkage.strengths[k] > 0 else 0):
            target, precision = shrinkage.targets[j], _precision(mixture.whiteners[k], j)
            log_ratio = np.log(target * mixture.whiteners[k, row_of(j, height), j] ** 2)
            total -= shrinkage.strengths[k] * (target * precision - log_ratio - 1) / 2
    return total
