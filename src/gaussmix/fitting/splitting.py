"""Proposals to cut a component in two, where its rows look least like one Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, xlogy

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.learner import Fit
from gaussmix.model.statistics import Array, Moments

_BINS, _REACH = 24, 4.0  # a histogram over ±4 sds, whose end bins take the tails
CHANCE_GAIN = 25.0  # Gaussian rows seldom show more: 2 × gain is about χ² with 21 degrees.
_EDGES = np.linspace(-_REACH, _REACH, _BINS + 1)
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_EXPECTED = np.diff(ndtr(np.concatenate([[-np.inf], _EDGES[1:-1], [np.inf]])))
_POWERS = _MIDDLES ** np.arange(3)[:, None]


class Split(NamedTuple):
    component: int
    gain: float  # in nats, estimated
    halves: Moments


def with_splits(moments: Moments, splits: list[Split]) -> tuple[Moments, Array]:
    """The moments with these splits made, and the component that each part came from."""
    parents = [split.component for split in splits]
    others = np.delete(np.arange(len(moments.counts)), parents)
    parts = Moments.joined(moments.take(others), *(split.halves for split in splits))
    return parts, np.concatenate([others, np.repeat(parents, 2)])


class Splitter:
    """Finds the best cut of each component of fits to one sample."""

    def __init__(
        self, sample: Engine, values: Array, weights: Array, floors: Array, rng: np.random.Generator
    ) -> None:
        self._sample, self._values, self._weights, self._floors = sample, values, weights, floors
        self._rng = rng
        self._seen: dict[bytes, Split | None] = {}

    def splits(self, fit: Fit) -> list[Split]:
        """The most promising first."""
        labels = np.asarray(self._sample.evaluate(fit.mixture, Output.LABELS))
        values = self._values
        if self._sample.extent.any_blank:
            values = np.asarray(self._sample.evaluate(fit.mixture, Output.COMPLETED))
        moments = fit.moments
        pooled = moments.pooled_variances()
        scale, diagonal = np.sqrt(np.maximum(pooled, self._floors)), moments.scatters.shape[1] == 1
        found = []
        for k in range(fit.n_components):
            rows = np.flatnonzero(labels == k)
            key = bytes([diagonal]) + rows.tobytes()  # Most components outlast a repair unchanged.
            if key not in self._seen:
                self._seen[key] = self._split(values[rows], self._weights[rows], scale, diagonal)
            if split := self._seen[key]:
                found.append(split._replace(component=k))
        return sorted(found, key=lambda split: -split.gain)

    def _split(self, values: Array, weights: Array, scale: Array, diagonal: bool) -> Split | None:
        if len(values) < 4:
            return None
        total = weights.sum()
        points = (values - weights @ values / total) / scale
        # Rounded values would look like clusters, so they are blurred as the model blurs them.
        blur = np.sqrt(self._floors) / scale
        if (coarse := blur > 0.03).any():
            points[:, coarse] += blur[coarse] * self._rng.standard_normal(
                (len(points), coarse.sum())
            )
        lines = (_columns_and_longest if diagonal else _projections)(points, weights / total)
        sds = np.sqrt((lines * lines) @ weights / total)
        widths = np.maximum(sds, 1e-9)[:, None] * (2 * _REACH / _BINS)
        bins = (lines / widths + _BINS / 2).clip(0, _BINS - 1).astype(np.intp)
        slots = (bins + _BINS * np.arange(len(lines))[:, None]).ravel()
        counts = np.bincount(slots, np.tile(weights, len(lines)), len(lines) * _BINS)
        counts = counts.reshape(-1, _BINS)
        # What a perfect density along the line would gain.
        gains = xlogy(counts, counts / (total * _EXPECTED)).sum(axis=1)
        cuts = _cut_scores(counts)
        usable = (sds > 1e-6) & (cuts.max(axis=1) > -np.inf)
        if not usable.any():
            return None
        line = np.argmax(np.where(usable, gains, -np.inf))
        left = bins[line] <= cuts[line].argmax()
        halves = Moments.joined(
            *(_moments(values[side], weights[side], diagonal) for side in (left, ~left))
        )
        return Split(0, float(gains[line]), halves)


def _columns_and_longest(points: Array, shares: Array) -> Array:
    """The columns, and the rows along their longest axis, found without a d × d matrix."""
    direction = points[np.einsum("ni,ni->n", points, points).argmax()]
    for _ in range(6):
        direction = (points @ direction * shares) @ points
        direction /= np.sqrt(direction @ direction) or 1.0
    return np.vstack([points.T, points @ direction])


def _projections(points: Array, shares: Array) -> Array:
    """The rows along the directions likeliest to part two clusters: (directions, rows)."""
    variances, axes = np.linalg.eigh((points.T * shares) @ points)
    real = variances > 1e-10 * variances[-1]
    whitened = points @ (axes[:, real] / np.sqrt(variances[real]))
    if real.sum() < 2:
        return (points @ axes[:, -1])[None]
    leverage = whitened.T * (shares * np.einsum("ni,ni->n", whitened, whitened))
    skewed = leverage.sum(axis=1)
    flattest = np.linalg.eigh(leverage @ whitened)[1][:, 0]
    directions = np.stack([skewed / (np.abs(skewed).max() + 1e-300), flattest])
    return np.concatenate([whitened.T[-2:], directions @ whitened.T])


def _cut_scores(counts: Array) -> Array:
    """The likelihood of a Gaussian on each side of each edge between bins."""
    below = np.cumsum(counts[:, None] * _POWERS, axis=2)
    sides = np.stack([below, below[..., -1:] - below])[..., :-1]
    weight = np.maximum(sides[:, :, 0], 1e-300)
    variance = sides[:, :, 2] / weight - (sides[:, :, 1] / weight) ** 2
    variance = np.abs(variance) + (_EDGES[1] - _EDGES[0]) ** 2 / 12
    scores = (weight * np.log(weight / np.sqrt(variance))).sum(axis=0)
    return np.where((weight > 1e-9 * below[:, 0, -1:]).all(axis=0), scores, -np.inf)


def _moments(values: Array, weights: Array, diagonal: bool) -> Moments:
    count = weights.sum(keepdims=True)
    mean = weights @ values / count
    gaps = values - mean
    scatter = (weights @ (gaps * gaps))[None] if diagonal else (gaps.T * weights) @ gaps
    return Moments(count, mean[None], (scatter if diagonal else (scatter + scatter.T) / 2)[None])
