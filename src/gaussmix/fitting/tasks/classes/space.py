"""The coordinates in which the classes are compared, and the way back from them."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.fitting.tasks.classes.sample import Sample
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.components.low_rank.sketch import probes
from gaussmix.model.statistics import Array, Moments, Statistics

_MOST_COLUMNS, _MOST_AXES = 100, 48
_FILLINGS = 10
_WORTH_A_TRIAL = 1.05  # times the explained variance. A second space adds half to the time.
_CELLS_EACH = 8  # of a row, for each axis that fills it. With fewer, no residual would be left.
_SPARSE = 20  # sds that a column spans, like a pixel that is seldom lit


class Shrinkage(NamedTuple):
    """Friedman's (1989) two ways to steady a covariance."""

    pooling: float  # pseudo-counts with the pooled covariance, for each dimension
    ridge: float  # the weight of a diagonal matrix, against 1 for the covariance


MILD = Shrinkage(1.6, 0.04)  # while EM places the components, and where the search sets out


class Space(NamedTuple):
    """Scaled columns; or, of a wide table, its principal axes and those between the classes."""

    centre: Array
    scale: Array
    floors: Array  # of the scaled columns' variances
    is_round: bool  # whether the ridge is the same in every direction
    axes: Array | None = None  # (r, d), orthonormal
    residual: float = 0.0  # the variance in each of the other directions

    @classmethod
    def candidates(
        cls, profile: DataProfile, sample: Sample, rng: np.random.Generator
    ) -> list[Self]:
        """A wide table's axes follow its loudest columns. If those say little, scaling may pay."""
        starts, (centre, sds, *_) = Initialiser(profile, rng), profile.columns
        own, has_one_unit = starts.standardised.whitener, starts.natural is starts.unscaled
        # A column that spans less than the others' sd has a unit of its own, unless it is sparse.
        spans, common = profile.extent.highest - profile.extent.lowest, starts.natural.whitener
        whiteners = [np.where((spans * common < 1) & (spans < _SPARSE * sds), own, common)]
        if has_one_unit and len(sds) > _MOST_COLUMNS and _quiet_say_more(sample, centre, sds):
            whiteners.append(own)
        scales = (1 / np.where(each > 0, each, each.max() or 1.0) for each in whiteners)
        return [cls(centre, scale, profile.floors / scale**2, has_one_unit) for scale in scales]

    def scaled(self, values: Array) -> Array:
        """Axes need whole rows, so a wide table's blanks are filled from its principal ones."""
        points = (values - self.centre) / self.scale
        if len(self.scale) > _MOST_COLUMNS and (blank := np.isnan(points)).any():
            points[blank], rank = 0.0, int((~blank).sum(axis=1).mean() / _CELLS_EACH)
            for _ in range(_FILLINGS):
                axes = _principal_axes(points, np.ones(len(points)), min(rank, _MOST_AXES))
                np.copyto(points, points @ axes.T @ axes, where=blank)
        return points

    def narrowed(self, scaled: Array, weights: Array, codes: Array) -> Self:
        """With axes, if it is wide. Rows without weight play no part."""
        if (d := len(self.scale)) <= _MOST_COLUMNS:
            return self
        sums = _class_sums(scaled, weights, codes)
        between = np.linalg.svd(sums, full_matrices=False)[2][:_MOST_AXES]
        axes = np.linalg.qr(np.vstack([_principal_axes(scaled, weights), between]).T)[0].T
        residual = np.average(_project(scaled, axes)[1], weights=weights) / (d - len(axes))
        return self._replace(is_round=True, axes=axes, residual=residual)

    def points(self, scaled: Array) -> tuple[Array, Array]:
        """The rows' coordinates, and their squared distances from the axes."""
        return (scaled, np.zeros(len(scaled))) if self.axes is None else _project(scaled, self.axes)

    def estimate(self, moments: Moments, shrinkage: Shrinkage) -> tuple[Mixture, float]:
        """The M-step. Also the least variance of any direction, which those off the axes have."""
        (counts, means, scatters), (pooling, ridge) = moments, shrinkage
        counts, d = counts + 1e-12, means.shape[1]
        pooled = scatters.sum(axis=0) / counts.sum()
        if pooling < np.inf:
            covariances = (scatters + pooling * d * pooled) / (counts + pooling * d)[:, None, None]
        else:
            covariances = np.tile(pooled, (len(counts), 1, 1))
        if self.is_round:
            targets = np.maximum(pooled.trace() / d, self.floors.min())
        else:
            targets = np.maximum(pooled.diagonal(), self.floors)
        covariances[:, np.arange(d), np.arange(d)] += (added := self.residual + ridge * targets)
        covariances /= 1 + ridge
        return Mixture.of(counts / counts.sum(), means, covariances), np.min(added) / (1 + ridge)

    def lifted(self, mixture: Mixture, least: float, reg_covar: float = 0.0) -> Any:
        """What `estimate` gave, as a mixture of the columns."""
        (weights, means, covariances), (centre, scale), axes = mixture[:3], self[:2], self.axes
        if axes is None:
            covariances = covariances * np.outer(scale, scale) + reg_covar * np.eye(len(scale))
            return Mixture.of(weights, centre + means * scale, covariances)
        # Every axis keeps a trace of a loading, so that a pass measures the scatter along it.
        least *= 0.999
        roots = np.linalg.cholesky(covariances - least * np.eye(len(axes)))
        residuals = least * scale**2 + reg_covar
        axes = axes * scale
        return LowRankMixture.of(weights, centre + means @ axes, roots.mT @ axes, residuals)

    def moments(self, statistics: Statistics, lifted: Any) -> Moments:
        """Of a pass over the columns."""
        (counts, sums, squares, total), scale, axes = statistics, self.scale, self.axes
        origins = self.points(self.scaled(lifted.means))[0]
        if axes is None:
            sums, squares = sums / scale, squares / np.outer(scale, scale)
        else:  # The pass gave PS, for projections P that span the axes.
            duals = (axes / scale).T
            squares = np.linalg.solve(lifted.projections @ (axes * scale).T, squares[:, 1:] @ duals)
            sums, squares = sums @ duals, (squares + squares.mT) / 2
        return Statistics(counts, sums, squares, total).moments(origins)


def _class_sums(points: Array, weights: Array, codes: Array) -> Array:
    return scipy.sparse.csr_array((weights, (codes, np.arange(len(codes))))) @ points


def _quiet_say_more(sample: Sample, centre: Array, sds: Array) -> bool:
    """Whether the classes would explain more of the variance if the columns were standardised."""
    values, weights, codes, _ = sample
    sums = _class_sums(np.nan_to_num(values - centre, copy=False), weights, codes)
    between = (sums**2 / np.bincount(codes, weights).clip(1e-300)[:, None]).sum(axis=0)
    shares, variances = (between / sds**2)[between > 0], sds[between > 0] ** 2
    return bool(shares.sum() * variances.sum() > _WORTH_A_TRIAL * len(shares) * shares @ variances)


def _principal_axes(points: Array, weights: Array, most: int = _MOST_AXES) -> Array:
    """Half of the rows are left over, to show the residual."""
    rank = max(1, min(most, int(np.count_nonzero(weights)) // 2))
    narrow, axes = points.astype(np.float32), probes(rank, points.shape[1])
    for _ in range(2):  # of subspace iteration
        along = (axes.astype(np.float32) @ narrow.T * weights).astype(np.float32)
        axes = np.linalg.qr((along @ narrow).T.astype(float))[0].T
    return axes


def _project(points: Array, axes: Array) -> tuple[Array, Array]:
    along = points @ axes.T
    lengths, explained = (np.einsum("nd,nd->n", rows, rows) for rows in (points, along))
    return along, (lengths - explained).clip(0)
