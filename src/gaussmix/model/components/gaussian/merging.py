"""Merging components, cheapest pair first, from their moments alone."""

import numpy as np

from gaussmix._numba.jit import compiled, leaf, reduction, variable
from gaussmix.model.linalg import cholesky
from gaussmix.model.statistics import Array, Moments, row_of

_NEIGHBOURS = 4  # Only this many nearby partners are worth a determinant each.


def merged(
    moments: Moments, n_components: int, floors: Array, groups: list[int] | None = None
) -> tuple[Moments, float]:
    """Merge down to `n_components`, never within a group. Also the likelihood lost, estimated."""
    work = Moments(*(field.copy() for field in moments))
    count, height, _ = work.scatters.shape
    if count <= n_components:
        return work, 0.0
    # A few pseudo-counts keep the determinant of a small cell meaningful.
    row = min(1.0, work.counts.sum() / count / 8) or 1.0
    pooled = np.maximum(work.pooled_variances(), floors)
    labels = np.arange(count) if groups is None else np.array(groups)
    alive = np.ones(count, bool)
    loss = _merge(work, count - n_components, labels, alive, pooled, floors, row * (height + 1))
    return work.take(alive), loss


@compiled
def _merge(
    moments: Moments,
    n_merges: int,
    groups: Array,
    alive: Array,
    pooled: Array,
    floors: Array,
    strength: float,
) -> float:
    counts, means, scatters = moments
    count, height, d = scatters.shape
    work = np.empty((height, d))
    sizes, costs, gaps = np.empty(count), np.empty(count), np.empty(count)
    partners = np.empty(count, np.int64)
    for i in range(count):
        sizes[i] = _log_size(moments, i, i, pooled, floors, strength, work)
        partners[i] = -1
    total = 0.0
    for _ in range(n_merges):
        cheapest = variable(-1)
        for i in range(count):
            if alive[i] and partners[i] < 0:
                for j in range(count):
                    eligible = alive[j] and groups[j] != groups[i]
                    gaps[j] = _gap(moments, i, j, pooled, strength) if eligible else np.inf
                costs[i] = np.inf
                for _ in range(_NEIGHBOURS):
                    j = variable(0)
                    for other in range(count):
                        j = other if gaps[other] < gaps[j] else j
                    if gaps[j] == np.inf:
                        break
                    gaps[j] = np.inf
                    size = _log_size(moments, i, j, pooled, floors, strength, work)
                    cost = _loss(counts[i], counts[j], size - sizes[i], size - sizes[j])
                    if cost < costs[i] or partners[i] < 0:
                        costs[i], partners[i] = cost, j
            if alive[i] and partners[i] >= 0 and (cheapest < 0 or costs[i] < costs[cheapest]):
                cheapest = i
        if cheapest < 0:  # All that are left belong to one group.
            return np.inf
        i, j = min(cheapest, partners[cheapest]), max(cheapest, partners[cheapest])
        total += costs[cheapest]
        _pool(moments, i, j, scatters[i])
        share = counts[j] / (counts[i] + counts[j]) if counts[j] > 0 else 0.0
        for column in range(d):
            means[i, column] += share * (means[j, column] - means[i, column])
        counts[i] += counts[j]
        alive[j], groups[i], partners[i] = False, -1 - i, -1
        sizes[i] = _log_size(moments, i, i, pooled, floors, strength, work)
        for other in range(count):
            if partners[other] == i or partners[other] == j:
                partners[other] = -1
    return total


@reduction
def _gap(moments: Moments, i: int, j: int, pooled: Array, strength: float) -> float:
    """A cheap stand-in for the loss, which ignores correlations."""
    counts, means, scatters = moments
    _, height, d = scatters.shape
    distance = 0.0
    for column in range(d):
        row = row_of(column, height)
        scatter = scatters[i, row, column] + scatters[j, row, column] + strength * pooled[column]
        distance += (means[i, column] - means[j, column]) ** 2 / scatter
    return distance * (counts[i] + counts[j] + strength)


@leaf
def _pool(moments: Moments, i: int, j: int, out: Array) -> None:
    counts, means, scatters = moments
    height, d = out.shape
    between = counts[i] * counts[j] / (counts[i] + counts[j]) if counts[j] > 0 else 0.0
    for row in range(height):
        for column in range(d):
            other = column if height == 1 else row
            offset = (means[i, other] - means[j, other]) * (means[i, column] - means[j, column])
            out[row, column] = (
                scatters[i, row, column] + scatters[j, row, column] + between * offset
            )


@leaf
def _log_size(
    moments: Moments, i: int, j: int, pooled: Array, floors: Array, strength: float, work: Array
) -> float:
    """Half the log-determinant of the covariance of i and j together, or of i if they are one."""
    height, d = work.shape
    _pool(moments, i, j, work)
    count = moments.counts[i] + moments.counts[j]
    strength *= 2 if i == j else 1  # A component pooled with itself has twice its rows.
    for column in range(d):
        row = row_of(column, height)
        work[row, column] *= 1 + 1e-9
        work[row, column] += strength * pooled[column] + count * floors[column]
    return cholesky(work, work) - 0.5 * d * np.log(count + strength)


@leaf
def _loss(first: float, second: float, first_growth: float, second_growth: float) -> float:
    """The likelihood lost when two components become one that is so much larger than each.

    Far apart, it is their growth less the entropy of telling them apart. As they overlap it falls
    to zero. The 4-norm joins the two limits, within a quarter of the exact integral for twins.
    """
    if not (first > 0 and second > 0):
        return 0.0
    growth = max(0.0, first * first_growth + second * second_growth)
    entropy = first * np.log1p(second / first) + second * np.log1p(first / second)
    return entropy * (np.sqrt(np.sqrt(1 + (growth / entropy) ** 4)) - 1) if entropy > 0 else 0.0
