"""The moments of groups of rows, from which a run can start."""

import numpy as np

from gaussmix._numba.jit import compiled
from gaussmix.model.linalg import add_multiple
from gaussmix.model.statistics import Array, Moments, row_of, standard


def moments_of(values: Array, weights: Array, labels: Array, shape: tuple[int, ...]) -> Moments:
    """A blank lies at its group's mean, and has its column's variance within the groups."""
    moments = Moments.zeros(shape)
    values, weights = standard(values), standard(weights)
    # One group at a time keeps a large scatter in the cache.
    order = labels.argsort(kind="stable") if shape[1] > 16 else np.arange(len(labels))
    _add_up(values, weights, order, labels, moments)
    return moments


@compiled
def _add_up(values: Array, weights: Array, order: Array, labels: Array, moments: Moments) -> None:
    counts, means, scatters = moments
    count, height, d = scatters.shape
    observed, gaps = np.zeros((count + 1, d)), np.empty(d)
    sums = np.zeros((count + 1, d))  # The last row is of all the groups.
    for n in range(len(values)):
        k, weight = labels[n], weights[n]
        counts[k] += weight
        for j in range(d):
            is_there = values[n, j] == values[n, j]
            observed[k, j] += weight if is_there else 0.0
            sums[k, j] += weight * values[n, j] if is_there else 0.0
    for k in range(count):
        add_multiple(observed[count], 1.0, observed[k], d)
        add_multiple(sums[count], 1.0, sums[k], d)
    for k in range(count):
        for j in range(d):
            source = k if observed[k, j] > 0 else count
            means[k, j] = sums[source, j] / max(observed[source, j], 1e-300)
    for n in order:
        k = labels[n]
        for j in range(d):
            gaps[j] = values[n, j] - means[k, j] if values[n, j] == values[n, j] else 0.0
        for j in range(d if height == 1 else 0):
            scatters[k, 0, j] += weights[n] * gaps[j] * gaps[j]
        for i in range(height if height > 1 else 0):
            add_multiple(scatters[k, i], weights[n] * gaps[i], gaps, i + 1)
    for j in range(d):
        row, within = row_of(j, height), 0.0
        for k in range(count):
            within += scatters[k, row, j] / max(observed[count, j], 1e-300)
        for k in range(count):
            scatters[k, row, j] += max(0.0, counts[k] - observed[k, j]) * within
            for i in range(row):
                scatters[k, i, j] = scatters[k, j, i]
