"""Scaling and principal axes as one affine map, which carries densities back to the original units.

What the axes leave out is modelled as in probabilistic PCA (Tipping and Bishop, 1999): Gaussian,
with one variance in every direction. So a mixture on the axes is a mixture of the original columns.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import scipy

from gaussmix.model.statistics import Array

SCALINGS = ("standard", "minmax")
_ROUNDS_OF_FILLING = 10
_LEAST_RESIDUAL = 1e-12  # of the largest variance, so that rows on the axes have a density
_SDS_PER_MAD = 1.4826
_BLOCK_CELLS, _CACHED_CELLS = 2**22, 2**15


class Axes(NamedTuple):
    """The leading principal axes of some rows."""

    centre: Array  # (d,)
    directions: Array  # (q, d), orthonormal
    variances: Array  # (q,)
    residual_variance: float
    # Of the logs of the rows' distances from the axes. Real residuals are far from chi-squared.
    residual_median: float = 0.0
    residual_spread: float = 0.0

    @classmethod
    def of(cls, rows: Array, weights: Array, count: int) -> Self:
        """Blanks are filled from the axes and the axes found again, several times over."""
        blank = np.isnan(rows)
        axes = cls._of_complete(np.where(blank, _means(rows, weights), rows), weights, count)
        for _ in range(_ROUNDS_OF_FILLING if blank.any() else 0):
            axes = cls._of_complete(axes.completed(rows), weights, count)
        logs = axes.log_distances(rows)
        median = _median(logs, weights)
        spread = _SDS_PER_MAD * _median(np.abs(logs - median), weights)
        return axes._replace(residual_median=median, residual_spread=spread)

    @classmethod
    def _of_complete(cls, rows: Array, weights: Array, count: int) -> Self:
        centre, d = np.average(rows, axis=0, weights=weights), rows.shape[1]
        spread = (rows - centre) * np.sqrt(weights / weights.sum())[:, None]
        smaller = np.linalg.qr(spread, mode="r") if len(rows) > d else spread
        _, sds, directions = np.linalg.svd(smaller, full_matrices=False)
        directions = directions[:count]
        signs = np.sign(directions[np.arange(count), np.abs(directions).argmax(axis=1)])
        residual = (sds[count:] ** 2).sum() / max(d - count, 1)
        least = _LEAST_RESIDUAL * (sds[0] ** 2 or 1.0)
        return cls(centre, directions * signs[:, None], sds[:count] ** 2, max(residual, least))

    @property
    def n_left_out(self) -> int:
        return self.directions.shape[1] - len(self.directions)

    def completed(self, rows: Array) -> Array:
        """The rows, with each blank replaced by its mean given the row's other cells."""
        if not (blank := np.isnan(rows)).any():
            return rows
        incomplete = np.flatnonzero(blank.any(axis=1))
        loadings = self.directions.T * np.sqrt((self.variances - self.residual_variance).clip(0))
        prior, result = self.residual_variance * np.eye(len(self.variances)), rows.copy()
        for block in np.array_split(
            incomplete, len(incomplete) * loadings.size // _BLOCK_CELLS + 1
        ):
            seen = ~blank[block]
            evidence = np.where(seen, rows[block] - self.centre, 0) @ loadings
            precisions = (seen[:, None] * loadings.T) @ loadings + prior
            factors = np.linalg.solve(precisions, evidence[..., None])[..., 0]
            result[block] = np.where(seen, rows[block], self.centre + factors @ loadings.T)
        return result

    def coordinates(self, rows: Array) -> Array:
        """A row without any value stays blank."""
        coordinates = (self.completed(rows) - self.centre) @ self.directions.T
        coordinates[np.isnan(rows).all(axis=1)] = np.nan
        return coordinates

    def residuals(self, offsets: Array) -> Array:
        return offsets - offsets @ self.directions.T @ self.directions

    def squared_distances(self, rows: Array) -> Array:
        blocks = np.array_split(self.completed(rows), rows.size // _CACHED_CELLS + 1)
        residuals = (self.residuals(block - self.centre) for block in blocks)
        return np.concatenate([np.einsum("ij,ij->i", block, block) for block in residuals])

    def log_distances(self, rows: Array) -> Array:
        """In residual sds. One is added, so that a row on the axes has a log too."""
        return np.log1p(self.squared_distances(rows) / self.residual_variance) / 2

    def residual_log_density(self, rows: Array) -> Array:
        directions = (self.n_left_out - np.isnan(rows).sum(axis=1)).clip(0)
        squares = self.squared_distances(rows) / self.residual_variance
        return -(squares + directions * math.log(2 * math.pi * self.residual_variance)) / 2

    def is_remote(self, rows: Array, rate: float) -> Array:
        """Which rows are too far from the axes, both for the model and for the rows seen so far."""
        modelled = math.log1p(scipy.special.chdtri(self.n_left_out, rate)) / 2
        observed = self.residual_median - scipy.special.ndtri(rate) * self.residual_spread
        return self.log_distances(rows) > max(modelled, observed)


class Projection(NamedTuple):
    """Rows become (rows − offsets) / scales, and then coordinates on the axes, if there are any."""

    offsets: Array
    scales: Array
    axes: Axes | None

    @classmethod
    def of(cls, rows: Array, weights: Array, scaling: str | None, n_axes: int | None) -> Self:
        """Every weight is positive, and every column has a value."""
        lowest, highest = np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
        offsets, scales = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        if scaling == "standard":
            offsets = _means(rows, weights)
            scales = np.sqrt(_means((rows - offsets) ** 2, weights))
        elif scaling == "minmax":
            offsets, scales = lowest, highest - lowest
        scales = np.where(highest > lowest, scales, 1.0)
        axes = Axes.of((rows - offsets) / scales, weights, n_axes) if n_axes else None
        return cls(offsets, scales, axes)

    def forward(self, rows: Array) -> Array:
        scaled = self._scaled(rows)
        return self.axes.coordinates(scaled) if self.axes else scaled

    def back(self, points: Array) -> Array:
        """Points, along the last axis, in the original units."""
        scaled = self.axes.centre + points @ self.axes.directions if self.axes else points
        return self.offsets + self.scales * scaled

    def back_with_residuals(self, points: Array, rng: np.random.Generator) -> Array:
        """`back` for random draws, which need the spread that the axes leave out."""
        rows = self.back(points)
        if self.axes:
            noise = rng.normal(0, math.sqrt(self.axes.residual_variance), rows.shape)
            rows += self.scales * self.axes.residuals(noise)
        return rows

    def covariances_back(self, covariances: Array) -> Array:
        """Full matrices, along the last two axes, in the original units."""
        if self.axes:
            directions = self.axes.directions
            left_out = self.axes.residual_variance * self.axes.residuals(np.eye(len(self.scales)))
            covariances = directions.T @ covariances @ directions + left_out
            covariances = (covariances + covariances.swapaxes(-1, -2)) / 2
        return covariances * np.outer(self.scales, self.scales)

    def variances_back(self, covariances: Array) -> Array:
        """The diagonals of `covariances_back`, without its d × d matrices."""
        if not self.axes:
            return covariances.diagonal(axis1=-2, axis2=-1) * self.scales**2
        directions = self.axes.directions
        left_out = self.axes.residual_variance * (1 - (directions**2).sum(axis=0))
        return ((covariances @ directions * directions).sum(axis=-2) + left_out) * self.scales**2

    def log_density_shift(self, rows: Array) -> Array:
        """What turns the log-density of each `forward` row into that of the row itself."""
        shift = -(~np.isnan(rows) @ np.log(self.scales))
        return shift + self.axes.residual_log_density(self._scaled(rows)) if self.axes else shift

    def is_remote(self, rows: Array, rate: float) -> Array:
        """Which rows are outliers in the directions that `forward` drops."""
        if self.axes and self.axes.n_left_out:
            return self.axes.is_remote(self._scaled(rows), rate)
        return np.zeros(len(rows), bool)

    def _scaled(self, rows: Array) -> Array:
        return (rows - self.offsets) / self.scales


def _means(rows: Array, weights: Array) -> Array:
    seen = ~np.isnan(rows)
    return weights @ np.where(seen, rows, 0) / (weights @ seen)


def _median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])
