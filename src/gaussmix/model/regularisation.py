"""What keeps a covariance sound where the rows alone cannot. docs/defaults.md gives the reasons.

All of it acts on the scatters, before the family does, so that the family's constraint holds.
"""

from typing import NamedTuple, Self

import numpy as np

from gaussmix._numba.jit import compiled_trifle, helper, leaf
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import add_multiple, dot
from gaussmix.model.statistics import Array, row_of


class Regulariser(NamedTuple):
    """The part of regularisation that depends on the data alone."""

    ridge: Array  # (d, d) or (1, d), added to every covariance
    relative_ridge: float  # times its own variances, added to every covariance
    floors: Array  # (d,): the least variance of a column, given the columns before it in `order`
    order: Array  # of the columns, from the most finely recorded to the coarsest
    row_weight: float  # the weight that amounts to one complete row; 0 turns shrinkage off

    @classmethod
    def textbook(cls, shape: tuple[int, int], reg_covar: float) -> Self:
        height, d = shape
        ridge = reg_covar * (np.ones(shape) if height == 1 else np.eye(d))
        return cls(ridge, 0.0, np.zeros(d), np.arange(d), 0.0)


class Shrinkage(NamedTuple):
    """Imaginary rows, with the pooled variances, that top up components with too few real ones."""

    least_count: float
    least_total: float  # for what the components share
    extra: Array  # (K,): imaginary rows given whatever the count
    held: bool  # Held strengths and targets make the objective fixed, and so the climb monotone.
    strengths: Array  # (K,)
    targets: Array  # (d,)


@compiled_trifle
def aim(
    shrinkage: Shrinkage, floors: Array, counts: Array, scatters: Array, components: Array
) -> None:
    """Choose the strengths and targets for these components' counts and scatters."""
    _, height, d = scatters.shape
    total = 0.0
    for f in range(len(components)):
        total += counts[f]
    for f in range(len(components)):
        shortfall = max(
            shrinkage.least_count - counts[f], (shrinkage.least_total - total) / len(components)
        )
        shrinkage.strengths[components[f]] = max(shortfall, shrinkage.extra[components[f]])
    for j in range(d):
        pooled = 0.0
        for f in range(len(components)):
            pooled += scatters[f, row_of(j, height), j] / total
        shrinkage.targets[j] = max(pooled, floors[j])


@leaf
def regularise(
    regulariser: Regulariser, strength: float, targets: Array, count: float, scatter: Array
) -> None:
    height, d = scatter.shape
    for j in range(d):
        row = row_of(j, height)
        scatter[row, j] += regulariser.relative_ridge * scatter[row, j] + strength * targets[j]
    for i in range(height):
        add_multiple(scatter[i], count, regulariser.ridge[i], d)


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
def raise_to_floors(regulariser: Regulariser, count: float, scatter: Array) -> bool:
    """Raise each column's variance given the earlier ones, and keep its regression on them.

    That is the most likely covariance which meets the floors. False if the scatter is indefinite.
    """
    (height, d), order = scatter.shape, regulariser.order
    slopes, scaled, pivots = np.empty((height, d)), np.empty(d), np.empty(d)
    for i in range(d):
        row, column = row_of(i, height), order[i]
        for j in range(row):
            scaled[j] = scatter[column, order[j]] - dot(scaled, slopes[j], j)
            slopes[i, j] = scaled[j] / pivots[j]
        variance, sliver = (
            scatter[row_of(column, height), column],
            1e-6 * count * regulariser.floors[column],
        )
        pivot = variance - dot(scaled, slopes[row], row)
        if not pivot > -1e-4 * variance - sliver:
            return False
        # The sliver stops a regression on a column that holds only rounding noise.
        pivots[i], slopes[row, i] = max(pivot, sliver, regulariser.relative_ridge * variance), 1.0
    for i in range(d):
        row, column = row_of(i, height), order[i]
        pivots[i] = max(pivots[i], count * regulariser.floors[column])
        for j in range(row):
            scaled[j] = slopes[i, j] * pivots[j]
            scatter[column, order[j]] = scatter[order[j], column] = dot(scaled, slopes[j], j + 1)
        scatter[row_of(column, height), column] = pivots[i] + dot(scaled, slopes[row], row)
    return True


@leaf
def shrinkage_penalty(shrinkage: Shrinkage, mixture: Mixture) -> float:
    """What the imaginary rows add to the objective: minus strength × KL(target ‖ component)."""
    n_components, height, d = mixture.whiteners.shape
    total = 0.0
    for k in range(n_components):
        for j in range(d if shrinkage.strengths[k] > 0 else 0):
            target, precision = shrinkage.targets[j], _precision(mixture.whiteners[k], j)
            log_ratio = np.log(target * mixture.whiteners[k, row_of(j, height), j] ** 2)
            total -= shrinkage.strengths[k] * (target * precision - log_ratio - 1) / 2
    return total


def spurious_spikes(
    mixture: Mixture, regulariser: Regulariser, repeated: Array | None
) -> list[int]:
    """Which components have collapsed, on repeated values, inside wider ones with many more rows.

    `repeated` is the part of each weight that comes from rows with many copies. An isolated point
    mass is not spurious, nor is one that holds a large share of the rows.
    """
    collapsed = np.empty(mixture.means.shape, bool)
    floors, ridge = regulariser.floors, regulariser.relative_ridge
    found = _mark_collapsed(mixture.covariances, mixture.whiteners, floors, ridge, collapsed)
    if repeated is not None:
        collapsed |= (2 * repeated > mixture.weights)[:, None]
    elif not found:
        return []
    sharpness, spurious = mixture.sharpness(), []
    d = mixture.shape[2]
    for k in np.flatnonzero(collapsed.any(axis=1)):
        inside = mixture.distances_from(mixture.means[k]) < d + 6 * np.sqrt(2 * d) + 4
        wider = (10 * sharpness < sharpness[k])[:, collapsed[k]].any(axis=1)
        if mixture.weights[inside & wider].sum() > 4 * mixture.weights[k]:
            spurious.append(int(k))
    return spurious


@compiled_trifle
def _mark_collapsed(
    covariances: Array, whiteners: Array, floors: Array, relative_ridge: float, collapsed: Array
) -> bool:
    """Which columns of each component only a guard keeps from vanishing, and whether any."""
    n_components, height, d = whiteners.shape
    found = False
    for k in range(n_components):
        for j in range(d):
            least = max(
                1.01 * floors[j], 100 * relative_ridge * covariances[k, row_of(j, height), j]
            )
            collapsed[k, j] = _precision(whiteners[k], j) * least > 1
            found |= collapsed[k, j]
    return found
