"""k-means, as EM's own pass with hard assignments and everything but the means held fixed."""

from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import compiled
from gaussmix.engines.base import Engine
from gaussmix.fitting.em import loop
from gaussmix.fitting.em.em import EM
from gaussmix.fitting.em.step import Stop
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.m_step import MEAN
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import dot, unsigned
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array, Moments, dense


class Space(NamedTuple):
    """A sample's rows in coordinates where k-means measures plain distances."""

    engine: Engine  # of `points`
    points: Array  # blanks are at the centre
    weights: Array
    metric: Mixture  # one component, whose mean and whitener map rows to points

    @classmethod
    def of(cls, sample: Engine, values: Array, weights: Array, metric: Mixture) -> "Space":
        whitener, gaps = metric.whiteners[0], values - metric.means[0]
        if sample.extent.any_blank:
            gaps[np.isnan(gaps)] = 0.0
        columns = gaps.T * whitener.T if len(whitener) == 1 else whitener @ gaps.T
        points = np.asfortranarray(columns.T)
        return cls(sample.holding(points, weights), points, weights, metric)

    def seeds(self, count: int, rng: np.random.Generator, trials: int) -> Array:
        """The rows that greedy k-means++ picks, each the best of so many trials."""
        stride = max(1, len(self.points) // max(2048, min(16 * count, 8192), 4 * count))
        rows = np.arange(len(self.points))
        if stride > 1:  # Seeding costs count × trials passes of its own, on one core.
            rows = rng.choice(rows, len(rows) // stride, replace=False)
        columns = np.ascontiguousarray(self.points.T[:, rows])
        chosen = np.empty(count, np.int64)
        _spread_seeds(columns, self.weights[rows], rng.random((count, trials)), chosen)
        return rows[chosen]

    def centres(self, seeds: Array, max_passes: int) -> Array:
        """Lloyd's iterations from these rows. The result is in the units of the data."""
        count, d = len(seeds), self.points.shape[1]
        start = Mixture.of(np.full(count, 1 / count), self.points[seeds], np.ones((count, 1, d)))
        means_only = np.tile(np.arange(3) != MEAN, (count, 1))
        em = EM(Family.named("EII"), Regulariser.textbook((1, d), 0.0), fixed=means_only)
        total = self.engine.extent.total_weight
        stop = Stop(max_passes, change=1e-4 * total, accelerate=False)
        (climb,) = loop.run([self.engine], [em.outset(start, total)], stop, hard=True)
        return self.in_data_units(climb.mixture.means)

    def in_data_units(self, centres: Array) -> Array:
        whitener = self.metric.whiteners[0]
        if len(whitener) == 1:
            return self.metric.means + centres / whitener
        return self.metric.means + centres @ np.linalg.inv(whitener).T


def cells(engine: Engine, centres: Array, metric: Mixture, diagonal: bool) -> Moments:
    """The moments of the rows nearest to each centre."""
    mixture = metric.take(np.zeros(len(centres), int))
    mixture.means[:] = centres
    if not diagonal:
        mixture = mixture._replace(whiteners=dense(mixture.whiteners))
    statistics = engine.e_step(mixture, hard=True)
    moments = statistics.moments(mixture.means)
    if engine.extent.any_blank:
        # The metric's variances, which stood in for the blanks', are far wider than a cell's.
        moments = _refined(engine, moments, metric)
    return moments


def _refined(engine: Engine, moments: Moments, metric: Mixture) -> Moments:
    count, height, _ = moments.scatters.shape
    widths = metric.covariances if height == 1 else dense(metric.covariances)
    for _ in range(3):
        pooled = moments.scatters.sum(axis=0) / moments.counts.sum() + 1e-6 * widths[0]
        mixture = Mixture.of(
            np.full(count, 1 / count), moments.means, np.tile(pooled, (count, 1, 1))
        )
        moments = engine.e_step(mixture, hard=True).moments(mixture.means)
    return moments


@compiled
def _spread_seeds(columns: Array, weights: Array, uniforms: Array, chosen: Array) -> None:
    n = unsigned(columns.shape[1])
    nearest, trial, kept = np.empty(len(weights)), np.empty(len(weights)), np.empty(len(weights))
    total = 0.0
    for i in range(n):
        nearest[i] = 1.0
        total += weights[i]
    for seed in range(len(chosen)):
        least = np.inf
        for uniform in uniforms[seed, : 1 if seed == 0 else uniforms.shape[1]]:
            row, remaining = 0, uniform * total - weights[0] * nearest[0]
            while remaining >= 0 and row + 1 < len(weights):
                row += 1
                remaining -= weights[row] * nearest[row]
            for i in range(n):
                trial[i] = 0.0
            for j in range(len(columns)):
                origin = columns[j, row]
                for i in range(n):
                    trial[i] += (columns[j, i] - origin) * (columns[j, i] - origin)
            for i in range(n):
                trial[i] = nearest[i] if seed > 0 and nearest[i] < trial[i] else trial[i]
            potential = dot(weights, trial, len(weights))
            if not potential >= least:
                least, chosen[seed], kept, trial = potential, row, trial, kept
        total, nearest, kept = least, kept, nearest
