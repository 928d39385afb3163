"""Where to cut a group of rows in two: along the line on which it looks least like a Gaussian.

Small groups are padded to one length and cut together, so the first axis here is over groups.
"""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import scipy

from gaussmix._numba.stacks import members
from gaussmix.model.statistics import Array, Moments

CHANCE_GAIN = 12.5  # typical of Gaussian rows, for which 2 × gain is about χ² with 21 degrees
_BINS, _REACH = 24, 4.0  # a histogram over ±4 sds, whose end bins take the tails
_MIDDLE_EDGE = _BINS // 2 - 1
_EDGES = np.linspace(-_REACH, _REACH, _BINS + 1)
_EXPECTED = np.diff([0, *map(NormalDist().cdf, _EDGES[1:-1]), 1])
_BELOW = np.arange(_BINS)[:, None] < np.arange(1, _BINS)
_POWERS = ((_EDGES[1:] + _EDGES[:-1]) / 2) ** np.arange(3)[:, None]
# (side, power, bin, edge): from a histogram to the moments on each side of each inner edge.
_SIDES = np.stack([_BELOW, ~_BELOW])[:, None] * _POWERS[:, :, None]
_FEWEST_ROWS, _MOST_PADDED_CELLS = 4, 2**15


class Group(NamedTuple):
    values: Array
    weights: Array
    scale: Array  # of each column


class Cut(NamedTuple):
    gain: float  # in nats, estimated
    halves: Any  # their moments


def best_cuts(
    groups: Sequence[Group], floors: Array, diagonal: bool, rng: np.random.Generator, most: int = 1
) -> list[list[Cut]]:
    """Each group's best cut; then, up to `most` in all, cuts through its mean along each line.

    The best cut of two clusters that overlap a lot takes off only a tail.
    """
    found: list[list[Cut]] = [[] for _ in groups]
    for batch in _batches(groups):
        values, weights, scales = _padded([groups[i] for i in batch])
        points = _standardised(values, weights, scales, floors, rng)
        shares = weights / weights.sum(axis=1, keepdims=True)
        find_lines = _columns_and_longest if diagonal else _projections
        lines = points if points.shape[1] == 1 else find_lines(points, shares[:, None])
        gains, left = _cuts_along(lines, weights, most)
        sides = np.stack([left, ~left], axis=2) * weights[:, None, None]
        for i, own_gains, halves in zip(
            batch, gains.tolist(), members(_moments(values, sides, diagonal)), strict=True
        ):
            found[i] = [cut for cut in map(Cut, own_gains, members(halves)) if cut.gain > -np.inf]
    return found


def _batches(groups: Sequence[Group]) -> Iterator[list[int]]:
    order = [i for i, group in enumerate(groups) if len(group.weights) >= _FEWEST_ROWS]
    order.sort(key=lambda i: -len(groups[i].weights))
    while order:
        count = max(1, _MOST_PADDED_CELLS // groups[order[0]].values.size)
        yield order[:count]
        del order[:count]


def _padded(groups: list[Group]) -> tuple[Array, Array, Array]:
    """Values as (groups, d, rows). The padding repeats a group's first row, without weight."""
    length, d = groups[0].values.shape
    values, weights = np.empty((len(groups), d, length)), np.zeros((len(groups), length))
    for i, (own, own_weights, _) in enumerate(groups):
        values[i, :, : len(own)], values[i, :, len(own) :] = own.T, own[:1].T
        weights[i, : len(own)] = own_weights
    return values, weights, np.array([group.scale for group in groups])[..., None]


def _standardised(
    values: Array, weights: Array, scales: Array, floors: Array, rng: np.random.Generator
) -> Array:
    points = values - values @ weights[..., None] / weights.sum(axis=1)[:, None, None]
    points /= scales
    # Rounded values would look like clusters, so they are blurred as the model blurs them.
    blur = np.sqrt(floors)[:, None] / scales
    if (coarse := blur[..., 0] > 0.03).any():
        points[coarse] += blur[coarse] * rng.standard_normal((coarse.sum(), points.shape[2]))
    return points


def _columns_and_longest(points: Array, shares: Array) -> Array:
    """The columns, and the rows along their longest axis, found without a d × d matrix."""
    furthest = np.einsum("gjn,gjn->gn", points, points).argmax(axis=1)
    direction = points[np.arange(len(points)), None, :, furthest]
    for _ in range(6):
        direction = (direction @ points * shares) @ points.mT
        direction /= np.sqrt(direction @ direction.mT) + 1e-300
    return np.concatenate([points, direction @ points], axis=1)


def _projections(points: Array, shares: Array) -> Array:
    """The rows along the two longest axes, and the most skewed and the flattest directions."""
    variances, axes = np.linalg.eigh((points * shares) @ points.mT)
    real = variances > np.maximum(1e-10 * variances[:, -1:], 1e-12)
    whitened = (axes / np.sqrt(np.where(real, variances, np.inf))[:, None]).mT @ points
    leverage = whitened * (shares * np.einsum("gjn,gjn->gn", whitened, whitened)[:, None])
    skewed, kurtosis = leverage.sum(axis=2), leverage @ whitened.mT
    skewed /= np.abs(skewed).max(axis=1, keepdims=True) + 1e-300
    # A direction in which the rows do not vary must not pass for the flattest.
    null = np.eye(real.shape[1]) * (~real * np.einsum("gjj->g", kurtosis)[:, None])[:, None]
    flattest = np.linalg.eigh(kurtosis + 2 * null)[1][..., 0]
    directions = np.stack([skewed, flattest], axis=1)
    return np.concatenate([whitened[:, -2:], directions @ whitened], axis=1)


def _cuts_along(lines: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """For each group's best lines: the gain, or -inf, and which rows lie left of the cut."""
    n_groups, n_lines, _ = lines.shape
    totals = weights.sum(axis=1)[:, None, None]
    sds = np.sqrt((lines * lines) @ weights[..., None] / totals)
    places = lines / (np.maximum(sds, 1e-9) * (2 * _REACH / _BINS)) + _BINS / 2
    bins = places.clip(0, _BINS - 1, out=places).astype(np.intp)
    slots = bins + _BINS * np.arange(n_groups * n_lines).reshape(sds.shape)
    repeated = weights.repeat(n_lines, axis=0).ravel()
    counts = np.bincount(slots.ravel(), repeated, sds.size * _BINS).reshape(n_groups, n_lines, -1)
    # What a perfect density along the line would gain.
    gains = scipy.special.xlogy(counts, counts / (totals * _EXPECTED)).sum(axis=2)
    scores = _edge_scores(counts.reshape(-1, _BINS)).reshape(n_groups, n_lines, -1)
    gains[(sds[..., 0] <= 1e-6) | (scores.max(axis=2) == -np.inf)] = -np.inf
    order = np.argsort(-gains, axis=1, kind="stable")
    best_line_twice = np.column_stack([order[:, 0], order])
    best = np.arange(n_groups)[:, None], best_line_twice[:, :most]
    edges = scores[best].argmax(axis=2)
    edges[:, 1:] = _MIDDLE_EDGE
    return gains[best], bins[best] <= edges[..., None]


def _edge_scores(counts: Array) -> Array:
    """The likelihood of a Gaussian on each side of each edge between bins."""
    weight, first, second = (counts @ _SIDES).swapaxes(0, 1)
    both_sides = weight.min(axis=0) > 1e-9 * weight.sum(axis=0)
    weight = np.maximum(weight, 1e-300)
    variance = np.abs(second / weight - (first / weight) ** 2) + (_EDGES[1] - _EDGES[0]) ** 2 / 12
    scores = (weight * np.log(weight / np.sqrt(variance))).sum(axis=0)
    return np.where(both_sides, scores, -np.inf)


def _moments(values: Array, sides: Array, diagonal: bool) -> Moments:
    """Of the rows under each set of weights in `sides`, which is (groups, cuts, 2, rows)."""
    counts = sides.sum(axis=3)
    means = sides @ values.mT[:, None] / np.maximum(counts, 1e-300)[..., None]
    gaps = values[:, None, None] - means[..., None]
    if diagonal:
        return Moments(counts, means, sides[..., None, :] @ np.square(gaps, out=gaps).mT)
    scatters = (gaps * sides[..., None, :]) @ gaps.mT
    return Moments(counts, means, (scatters + scatters.mT) / 2)
