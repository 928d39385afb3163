"""The M-step of the mixing weights, which is the same for every kind of component."""

import numpy as np

from gaussmix._numba.jit import compiled_trifle
from gaussmix.model.statistics import Array

# The columns of `fixed`, which says of each component what keeps its value.
WEIGHT, MEAN, COVARIANCE = range(3)

EMPTY_COUNT = 10 * np.finfo(float).eps  # keeps a component without rows finite


@compiled_trifle
def update_weights(prior: float, fixed: Array, noisy: bool, counts: Array, weights: Array) -> None:
    """The noise takes its share of the rows. The clusters share the rest, as their weights say."""
    n_clusters, prior = len(weights) - noisy, prior + EMPTY_COUNT
    held = before = free = clustered = 0.0
    for k in range(n_clusters):
        before += weights[k]
        clustered += counts[k] + EMPTY_COUNT
        if fixed[k, WEIGHT]:
            held += weights[k]
        else:
            free += counts[k] + prior
    rest = 1.0
    if noisy:
        noise = counts[-1] + EMPTY_COUNT
        weights[-1], rest = noise / (clustered + noise), clustered / (clustered + noise)
    spare = 1 - held / before if held else 1.0
    for k in range(n_clusters):
        share = weights[k] / before if fixed[k, WEIGHT] else spare * (counts[k] + prior) / free
        weights[k] = rest * share


@compiled_trifle
def weights_penalty(prior: float, fixed: Array, noisy: bool, weights: Array) -> float:
    """What their prior adds to the log-likelihood."""
    n_clusters, rest, total = len(weights) - noisy, 1 - weights[-1] if noisy else 1.0, 0.0
    for k in range(n_clusters if prior else 0):
        if not fixed[k, WEIGHT]:
            total += prior * np.log(n_clusters * weights[k] / rest)
    return total
