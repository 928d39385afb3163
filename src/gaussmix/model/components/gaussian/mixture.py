"""The parameters of a mixture, in the one form that every engine reads."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix._numba.jit import compiled, method, unless_brief
from gaussmix.model.components.gaussian.arrays import Gaussians
from gaussmix.model.components.gaussian.chart import Chart
from gaussmix.model.linalg import assign, cholesky, invert_lower, same, serial_lapack
from gaussmix.model.statistics import (
    Array,
    Moments,
    Statistics,
    centre,
    dense,
    diagonals,
    standard,
    taken,
)

LOG_2PI = math.log(2 * math.pi)


class Mixture(NamedTuple):
    """Component k gives a row x the log-density constants[k] − ½ |whiteners[k] (x − means[k])|².

    Matrices are (K, d, d), or (K, 1, d) for diagonal ones. A whitener is the inverse of the
    covariance's lower Cholesky factor. Only a run of EM writes to the arrays.
    """

    weights: Array
    means: Array
    covariances: Array
    whiteners: Array
    constants: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> Self:
        return cls(*Moments.zeros(shape), np.zeros(shape), np.zeros(shape[0]))

    @classmethod
    def of(cls, weights: Array, means: Array, covariances: Array) -> Self:
        """Raises LinAlgError unless every covariance is positive definite."""
        mixture = cls.zeros(covariances.shape)
        mixture.weights[:], mixture.means[:], mixture.covariances[:] = weights, means, covariances
        with serial_lapack(covariances.shape[1]):
            if not unless_brief(factorise, covariances.size * (covariances.shape[1] + 20))(mixture):
                raise np.linalg.LinAlgError("A covariance is not positive definite.")
        return mixture

    @classmethod
    def of_whiteners(
        cls, weights: Array, means: Array, covariances: Array, whiteners: Array
    ) -> Self:
        """A mixture whose factorisation is already known."""
        fields = list(map(standard, (weights, means, covariances, whiteners)))
        with np.errstate(divide="ignore"):
            constants = np.log(fields[0]) + np.log(diagonals(fields[3])).sum(axis=1)
        return cls._make([*fields, constants - 0.5 * fields[1].shape[1] * LOG_2PI])

    @classmethod
    def joined(cls, *parts: "Mixture") -> Self:
        """Diagonal if they all are."""
        if len({(type(part), part.shape[1]) for part in parts}) > 1:
            parts = tuple(part.dense() for part in parts)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whiteners.shape

    @property
    def variances(self) -> Array:
        return diagonals(self.covariances)

    def take(self, components: Any) -> "Mixture":
        """A copy of some components, with their weights as they are."""
        return taken(self, components)

    def copy(self) -> "Mixture":
        return Mixture(*(field.copy() for field in self))

    def reweighted(self, weights: Array) -> "Mixture":
        return self.of_whiteners(weights, self.means, self.covariances, self.whiteners)

    def dense(self) -> "Mixture":
        return self._replace(covariances=dense(self.covariances), whiteners=dense(self.whiteners))

    def diagonal(self) -> "Mixture":
        """The compact form of a mixture whose covariances are diagonal."""
        covariances, whiteners = (diagonals(field)[:, None].copy() for field in self[2:4])
        return self._replace(covariances=covariances, whiteners=whiteners)

    def with_component(self, diagonal: "Mixture") -> "Mixture":
        """This mixture and one diagonal component, which keeps its weight."""
        rest = self.reweighted(self.weights * (1 - diagonal.weights))
        return self.joined(rest, diagonal)

    def marginal(self, columns: Array) -> "Mixture":
        rows = columns if self.shape[1] > 1 and len(columns) else [0]
        return self.of(
            self.weights, self.means[:, columns], self.covariances[:, rows][:, :, columns]
        )

    def sharpness(self) -> Array:
        """(K, d): the reciprocal of each column's variance given all the other columns."""
        return np.einsum("kij,kij->kj", self.whiteners, self.whiteners)

    def distances_from(self, point: Array) -> Array:
        """The squared Mahalanobis distance of one point under each component."""
        whitened = self.whiteners * (point - self.means)[:, None]
        return (whitened.sum(axis=2 if self.shape[1] > 1 else 1) ** 2).sum(axis=1)

    def spreads_of(self, covariances: Array) -> Array:
        """(..., K, others): the trace of each component's precision times each other covariance."""
        whiteners = self.whiteners
        precisions = whiteners**2 if self.shape[1] == 1 else whiteners.mT @ whiteners
        return np.einsum("aij,...bij->...ab", precisions, covariances)

    def moments(self, total_weight: float) -> Moments:
        """The moments of rows that follow this mixture exactly."""
        counts = self.weights * total_weight
        return Moments(counts, self.means.copy(), self.covariances * counts[:, None, None])

    def new_statistics(self) -> Statistics:
        return Statistics.zeros(self.whiteners.shape)

    @method
    def centre(self, statistics: Statistics, moments: Moments) -> None:
        centre(statistics, self.means, moments)

    def centred(self, statistics: Statistics) -> Moments:
        return statistics.moments(self.means)

    def share_of(self, statistics: Statistics, joined: Any) -> Statistics:
        """These components' sums in their own form, from those that they had when `joined`."""
        squares = (
            statistics.squares if self.shape[1] > 1 else diagonals(statistics.squares)[:, None]
        )
        return statistics._replace(squares=squares)

    def chart(self) -> Chart:
        return Chart.of(*self.whiteners.shape)

    def conditioner(self, xp: Any, device: Any) -> Gaussians:
        """For the plain pass: a function of some rows, and of how many blanks each of them has."""
        return Gaussians(xp, device, self.means, self.whiteners, self.constants)

    def cells_per_row(self, n_missing: int) -> int:
        """Of the largest array that the plain pass makes for rows with so many blanks."""
        return self.means.size * (1 if self.shape[1] == 1 else max(1, n_missing))

    def statistics(self, *sums: Array) -> Statistics:
        """The plain pass's totals: the components' sums, and then the log-likelihood."""
        return Statistics(*(np.ascontiguousarray(field) for field in sums))


@compiled
def factorise(mixture: Mixture) -> bool:
    """Derive the whiteners and constants in place; False if a covariance is not definite."""
    covariances, whiteners = mixture.covariances, mixture.whiteners
    n_components, height, d = covariances.shape
    lower = np.empty((height, d))
    half_log_determinant = 0.0
    for k in range(n_components):
        if k > 0 and same(covariances[k], covariances[k - 1]):
            assign(whiteners[k], 1.0, whiteners[k - 1])
        else:
            half_log_determinant = cholesky(covariances[k], lower)
            if math.isnan(half_log_determinant):
                return False
            invert_lower(lower, whiteners[k])
        log_weight = np.log(mixture.weights[k])
        mixture.constants[k] = log_weight - half_log_determinant - 0.5 * d * LOG_2PI
    return True
