"""What keeps a covariance sound where the rows alone cannot. docs/defaults.md gives the reasons.

All of it acts on the scatters, before the family does, so that the family's constraint holds.
"""

from typing import NamedTuple, Self

import numpy as np

from gaussmix._jit import compiled, helper, leaf
from gaussmix.model.linalg import dot
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array, diagonals

# Enough to keep a Cholesky factorisation meaningful, and too little to move a healthy fit.
RELATIVE_RIDGE = 1e-10


class Guards(NamedTuple):
    """The part of regularisation that depends on the data alone."""

    ridge: Array  # (d, d), added to every covariance
    relative_ridge: float  # times its own variances, added to every covariance
    floors: Array  # (d,): the least variance of a column, given the columns before it
    row_weight: float  # what one row weighs, for counting rows; 0 turns shrinkage off

    @classmethod
    def textbook(cls, d: int, reg_covar: float) -> Self:
        return cls(reg_covar * np.eye(d), 0.0, np.zeros(d), 0.0)


class Shrinkage(NamedTuple):
    """Imaginary rows, with the pooled variances, that top up components with too few real ones."""

    least_count: float
    extra: Array  # (K,): imaginary rows given whatever the count
    held: bool  # Held strengths and targets make the objective fixed, and so the climb monotone.
    strengths: Array  # (K,)
    targets: Array  # (d,)


@compiled
def aim(
    shrinkage: Shrinkage, floors: Array, counts: Array, scatters: Array, components: Array
) -> None:
    """Choose the strengths and targets for these components' counts and scatters."""
    _, height, d = scatters.shape
    total = 0.0
    for f in range(len(components)):
        k = components[f]
        shrinkage.strengths[k] = max(shrinkage.least_count - counts[f], shrinkage.extra[k])
        total += counts[f]
    for j in range(d):
        pooled = 0.0
        for f in range(len(components)):
            pooled += scatters[f, j % height, j] / total
        shrinkage.targets[j] = max(pooled, floors[j])


@leaf
def regularise(guards: Guards, strength: float, targets: Array, count: float, scatter: Array) -> None:
    height, d = scatter.shape
    for i in range(height if height > 1 else 0):
        for j in range(d):
            scatter[i, j] += count * guards.ridge[i, j]
    for j in range(d):
        variance = scatter[j % height, j] * (1 + guards.relative_ridge)
        if height == 1:
            variance += count * guards.ridge[j, j]
        scatter[j % height, j] = variance + strength * targets[j]


@leaf
def above_floors(whitener: Array, floors: Array) -> bool:
    for j in range(len(floors)):
        if not whitener[j % len(whitener), j] ** 2 * floors[j] <= 1:
            return False
    return True


@helper
def raise_to_floors(floors: Array, count: float, scatter: Array) -> bool:
    """Raise each column's variance given the earlier ones, and keep its regression on them.

    That is the most likely covariance which meets the floors. False if the scatter is indefinite.
    """
    height, d = scatter.shape
    slopes, scaled, pivots = np.empty((height, d)), np.empty(d), np.empty(d)
    for i in range(d):
        row = i % height
        for j in range(row):
            scaled[j] = scatter[i, j] - dot(scaled, slopes[j], j)
            slopes[i, j] = scaled[j] / pivots[j]
        # The small addition stops a regression on a column that holds only rounding noise.
        pivots[i] = scatter[row, i] - dot(scaled, slopes[row], row) + 1e-6 * count * floors[i]
        if not pivots[i] > -1e-4 * scatter[row, i]:
            return False
        pivots[i] = max(pivots[i], 1e-6 * count * floors[i], RELATIVE_RIDGE * scatter[row, i])
        slopes[row, i] = 1.0
    for i in range(d):
        row, pivots[i] = i % height, max(pivots[i], count * floors[i])
        for j in range(row):
            scaled[j] = slopes[i, j] * pivots[j]
            scatter[i, j] = scatter[j, i] = dot(scaled, slopes[j], j + 1)
        scatter[row, i] = pivots[i] + dot(scaled, slopes[row], row)
    return True


@compiled
def penalty(shrinkage: Shrinkage, mixture: Mixture) -> float:
    """What the imaginary rows add to the objective: minus strength × KL(target ‖ component)."""
    n_components, height, d = mixture.whiteners.shape
    total = 0.0
    for k in range(n_components):
        for j in range(d if shrinkage.strengths[k] > 0 else 0):
            target, precision = shrinkage.targets[j], 0.0
            for i in range(j % height, height):
                precision += mixture.whiteners[k, i, j] ** 2
            log_ratio = np.log(target * mixture.whiteners[k, j % height, j] ** 2)
            total -= shrinkage.strengths[k] * (target * precision - log_ratio - 1) / 2
    return total


def spurious_spikes(mixture: Mixture, floors: Array) -> Array:
    """Which components have collapsed, on repeated values, inside a much larger component.

    An isolated point mass is not spurious, nor is one that holds a large share of the rows.
    """
    sharpness = diagonals(mixture.whiteners) ** 2
    own_limits = 100 * RELATIVE_RIDGE * diagonals(mixture.covariances)
    collapsed = sharpness * np.maximum(1.01 * floors, own_limits) > 1
    spurious = collapsed.any(axis=1)
    d = len(floors)
    for k in np.flatnonzero(spurious):
        inside = mixture.distances_from(mixture.means[k]) < d + 6 * np.sqrt(2 * d) + 4
        wider = (10 * sharpness < sharpness[k])[:, collapsed[k]].any(axis=1)
        spurious[k] = (inside & wider & (mixture.weights > 4 * mixture.weights[k])).any()
    return spurious
