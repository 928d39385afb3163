"""The valleys of density between components, and the tree that joins the shallowest first."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from gaussmix.model.clusters import Tree
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.mixed import MixedMixture
from gaussmix.model.statistics import Array

DEEPEST = 5.0  # nats; beyond that a valley is as good as empty, and only the rows count
_SHALLOWEST = 0.02  # so that where there is no valley, the smallest groups join first
_NEAREST = 8  # the components to which each one's paths are followed
_ALONG_A_LINE = np.linspace(0, 1, 19)[:, None]
_ALONG_A_RIDGE = scipy.special.expit(np.linspace(-9, 9, 19))[:, None, None]


class Valleys(NamedTuple):
    """One for each join of a tree."""

    pairs: Array
    depths: Array  # in nats, below the lower of the two groups' peaks
    sizes: Array  # the rows of the smaller group

    @property
    def costs(self) -> Array:
        return _cost(self.depths, self.sizes)

    @property
    def tree(self) -> Tree:
        return Tree(self.pairs, self.costs)


def valleys(mixture: Any, n_rows: float, log_density: Callable[[Array], Array]) -> Valleys:
    """`log_density` is of the numbers: this mixture's own, or an estimate that is smoother."""
    numeric, count = numbers_of(mixture), len(mixture.weights)
    peaks, saddles = np.zeros(count), np.zeros((count, count))
    if numeric.means.size and count > 1:
        peaks, saddles = log_density(numeric.means), _saddles(numeric, log_density)
    if isinstance(mixture, MixedMixture):
        # Between equal Gaussians the depth is their Bhattacharyya distance, less log 2.
        roots = np.sqrt(mixture.chances)
        saddles += sum(np.log(roots[:, span] @ roots[:, span].T) for span in mixture.spans)
    return _joined(peaks, saddles, n_rows * mixture.weights)


def numbers_of(mixture: Any) -> Any:
    return mixture.numeric if isinstance(mixture, MixedMixture) else mixture


def _saddles(mixture: Any, log_density: Callable[[Array], Array]) -> Array:
    """(K, K): the lowest point on the better of two paths from one mean to another."""
    means, count = mixture.means, len(mixture.means)
    distances = mixture.conditioner(np, "cpu")(means, 0).distances
    distances = np.maximum(distances, distances.T)
    is_near = np.zeros((count, count), bool)
    for nearness in distances, (((means[:, None] - means) / means.std(0).clip(1e-9)) ** 2).sum(2):
        np.put_along_axis(is_near, np.argsort(nearness)[:, : _NEAREST + 1], True, axis=1)
    first, second = np.nonzero(np.triu(is_near | is_near.T, 1))
    paths = [means[first, None] * (1 - _ALONG_A_LINE) + means[second, None] * _ALONG_A_LINE]
    if isinstance(mixture, Mixture):
        paths.append(_ridgelines(mixture, first, second))
    lows = [log_density(np.vstack(path)).reshape(len(first), -1).min(axis=1) for path in paths]
    saddles = np.min(lows) - DEEPEST - distances
    saddles[first, second] = saddles[second, first] = np.max(lows, axis=0)
    return saddles


def _ridgelines(mixture: Mixture, first: Array, second: Array) -> Array:
    """(pairs, points, d). Two Gaussians have their saddle on this curve (Ray and Lindsay 2005)."""
    whiteners, means, shares = mixture.whiteners, mixture.means[:, None], _ALONG_A_RIDGE
    is_diagonal = mixture.shape[1] == 1
    precisions = whiteners**2 if is_diagonal else whiteners.mT @ whiteners
    pulls = means * precisions if is_diagonal else means @ precisions
    matrices, sides = (
        each[first, None] * (1 - shares) + each[second, None] * shares
        for each in (precisions, pulls)
    )
    inner = (sides / matrices if is_diagonal else np.linalg.solve(matrices, sides.mT).mT)[:, :, 0]
    points = np.concatenate([means[first], inner, means[second]], axis=1)
    return np.concatenate([points, (points[:, 1:] + points[:, :-1]) / 2], axis=1)


def _joined(peaks: Array, saddles: Array, sizes: Array) -> Valleys:
    count, found = len(peaks), []
    is_open = ~np.eye(count, dtype=bool)
    for _ in range(count - 1):
        depths = np.maximum(np.minimum.outer(peaks, peaks) - saddles, 0)
        smaller = np.minimum.outer(sizes, sizes)
        # Of several empty valleys, a group crosses the highest.
        costs = _cost(depths, smaller) + 1e-9 * np.log1p(saddles.max() - saddles)
        a, b = divmod(int(np.where(is_open, costs, np.inf).argmin()), count)
        found.append((a, b, depths[a, b], smaller[a, b]))
        saddles[a] = saddles[:, a] = np.maximum(saddles[a], saddles[b])
        peaks[a], sizes[a] = max(peaks[a], peaks[b]), sizes[a] + sizes[b]
        is_open[b] = is_open[:, b] = False
    table = np.reshape(found, (-1, 4))
    return Valleys(table[:, :2].astype(np.intp), table[:, 2], table[:, 3])


def _cost(depths: Array, sizes: Array) -> Array:
    """Like a z-score: the error of a log-density falls with the root of the rows."""
    return (np.minimum(depths, DEEPEST) + _SHALLOWEST) * np.sqrt(sizes)
