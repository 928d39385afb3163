"""The parameters of a mixture of factor analysers, and its E-step in whole-array operations.

With loadings L and residual variances Ψ, the covariance is LᵀL + Ψ. By Woodbury's identity the
precision is Ψ⁻¹ − PᵀP, for projections P with as few rows as L. So nothing d × d is needed.
"""

import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.model.components.gaussian.mixture import LOG_2PI, Mixture
from gaussmix.model.components.low_rank.sketch import Sketch, padded
from gaussmix.model.statistics import Array, Statistics, diagonals, taken


class LowRankMixture(NamedTuple):
    weights: Array
    means: Array
    residuals: Array  # (K, d): the noise has its own, and so has each class of a classifier
    loadings: Array  # (K, q, d)
    projections: Array  # (K, q, d)
    half_log_determinants: Array  # (K,), of 2π times the covariance

    @classmethod
    def of(cls, weights: Array, means: Array, loadings: Array, residuals: Array) -> Self:
        given = weights, means, np.broadcast_to(residuals, means.shape), loadings
        weights, means, residuals, loadings = (np.array(f, float, order="C") for f in given)
        scaled = loadings / residuals[:, None]
        lower = np.linalg.cholesky(np.eye(loadings.shape[1]) + scaled @ loadings.mT)
        halves = np.log(lower.diagonal(0, 1, 2)).sum(1) + (np.log(residuals) + LOG_2PI).sum(1) / 2
        return cls(weights, means, residuals, loadings, np.linalg.inv(lower) @ scaled, halves)

    @classmethod
    def joined(cls, *parts: Any) -> Any:
        """Dense, if some parts are of another kind."""
        if not all(isinstance(part, cls) for part in parts):
            return Mixture.joined(*parts)
        rank = max(part.rank for part in parts)
        fields = ((*p[:3], padded(p[3], rank), padded(p[4], rank), p[5]) for p in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the second moments: the squares, and then the products with each projection."""
        return len(self.weights), self.rank + 1, self.means.shape[1]

    @property
    def constants(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.weights) - self.half_log_determinants

    @property
    def variances(self) -> Array:
        return self.residuals + np.einsum("kqd,kqd->kd", self.loadings, self.loadings)

    @property
    def covariances(self) -> Array:
        """(K, d, d), for whoever asks."""
        return self.loadings.mT @ self.loadings + self.residuals[:, None] * np.eye(self.shape[2])

    def take(self, components: Any) -> "LowRankMixture":
        return taken(self, components)

    def copy(self) -> "LowRankMixture":
        return self.take(slice(None))

    def reweighted(self, weights: Array) -> "LowRankMixture":
        return self._replace(weights=np.array(weights, float))

    def dense(self) -> Mixture:
        return Mixture.of(self.weights, self.means, self.covariances)

    def diagonal(self) -> Mixture:
        return Mixture.of(self.weights, self.means, self.variances[:, None])

    def with_component(self, diagonal: Mixture) -> "LowRankMixture":
        """This mixture and one diagonal component, which keeps its weight."""
        weights, means, variances = diagonal[:3]
        other = self.of(weights, means, variances[:, :0], variances[:, 0])
        return self.joined(self.reweighted(self.weights * (1 - weights)), other)

    def sharpness(self) -> Array:
        """(K, d): the reciprocal of each column's variance given all the other columns."""
        return 1 / self.residuals - np.einsum("kqd,kqd->kd", self.projections, self.projections)

    def marginal(self, columns: Array) -> "LowRankMixture":
        means, loadings, residuals = (f[..., columns] for f in (self[1], self[3], self[2]))
        return self.of(self.weights, means, loadings, residuals)

    def distances_from(self, point: Array) -> Array:
        return self.conditioner(np, "cpu")(point[None], 0).distances[:, 0]

    def conditional(self, given: Array, point: Array, targets: Array) -> "LowRankMixture":
        """The given values only narrow down the factors."""
        inputs, outputs = self.marginal(given), self.marginal(targets)
        scores = inputs.constants - inputs.distances_from(point) / 2
        scaled, weights = inputs.loadings / inputs.residuals[:, None], np.exp(scores - scores.max())
        lower = np.linalg.cholesky(np.eye(self.rank) + scaled @ inputs.loadings.mT)
        loadings = np.linalg.solve(lower, outputs.loadings)
        shifts = (inputs.projections @ (point - inputs.means)[..., None]).mT @ loadings
        means = outputs.means + shifts[:, 0]
        return self.of(weights / weights.sum(), means, loadings, outputs.residuals)

    def fill(self, rows: Array, labels: Array, rng: np.random.Generator) -> None:
        """Write independent rows, and the component of each."""
        labels[:] = rng.choice(len(self.weights), len(rows), p=self.weights / self.weights.sum())
        rng.standard_normal(out=rows)
        for k in np.unique(labels):
            own = rows[labels == k] * np.sqrt(self.residuals[k]) + self.means[k]
            rows[labels == k] = own + rng.standard_normal((len(own), self.rank)) @ self.loadings[k]

    def moments(self, total_weight: float) -> Sketch:
        """The moments of rows that follow this mixture exactly."""
        counts, out = self.weights * total_weight, self.new_statistics()
        products = self.projections @ self.loadings.mT @ self.loadings
        out.squares[:, 0] = self.variances
        out.squares[:, 1:] = products + self.projections * self.residuals[:, None]
        out.squares[:] *= counts[:, None, None]
        return self.centred(out._replace(counts=counts))

    def new_statistics(self) -> Statistics:
        return Statistics.zeros(self.shape)

    def centre(self, statistics: Statistics, moments: Sketch) -> None:
        moments.assign(self.centred(statistics))

    def centred(self, statistics: Statistics) -> Sketch:
        return Sketch.of(statistics, self.means, self.projections)

    def share_of(self, statistics: Statistics, joined: Any) -> Statistics:
        squares = statistics.squares
        if isinstance(joined, Mixture):
            squares = np.hstack([diagonals(squares)[:, None], self.projections @ squares])
        return statistics._replace(squares=squares[:, : self.rank + 1])

    def chart(self) -> None:
        """The sums turn with the projections, so those of two passes cannot be extrapolated."""

    def conditioner(self, xp: Any, device: Any) -> Any:
        fields = self.means, self.residuals, self.projections, self.constants
        placed = _Placed(xp, *(xp.asarray(field.copy(), device=device) for field in fields))
        return functools.partial(Conditioned, placed)

    def cells_per_row(self, n_missing: int) -> int:
        return self.means.size + len(self.weights) * self.rank**2

    def statistics(self, *sums: Array) -> Statistics:
        return Statistics(*(np.ascontiguousarray(field) for field in sums))


class _Placed:
    def __init__(self, xp: Any, *fields: Any) -> None:
        self.xp, (self.means, self.residuals, self.projections, self.constants) = xp, fields

    @functools.cached_property
    def outers(self) -> Any:
        """(K, d, q²): each column's term of PΨPᵀ."""
        columns, (count, rank, d) = self.projections.mT, self.projections.shape
        outers = (columns * self.residuals[..., None])[..., None] * columns[..., None, :]
        return outers.reshape(count, d, rank**2)


class Conditioned:
    """The components given the observed cells of n rows.

    For blank cells m, let N = I − P[:, m] Ψ[m] P[:, m]ᵀ. The completed row projects to N⁻¹ times
    what the observed cells project to, and the blanks' covariance is Ψ + ΨPᵀN⁻¹PΨ within m.
    """

    def __init__(self, own: _Placed, rows: Any, m: int) -> None:
        self._own, self._m, xp, missing = own, m, own.xp, own.xp.isnan(rows)
        self._gaps = gaps = xp.where(missing, 0.0, rows - own.means[:, None])  # (K, n, d)
        self._projected = observed = gaps @ own.projections.mT
        self.distances, terms = ((gaps * gaps) @ (1 / own.residuals[..., None]))[..., 0], 0.0
        if m:
            (count, n, rank), like = observed.shape, {"dtype": xp.float64, "device": gaps.device}
            self._missing = xp.asarray(missing, **like)
            kept = xp.eye(rank, **like) - (self._missing @ own.outers).reshape(count, n, rank, rank)
            terms = xp.linalg.slogdet(kept)[1] - xp.log(math.tau * own.residuals) @ self._missing.mT
            self._inverses = xp.linalg.inv(kept)
            self._projected = (self._inverses @ observed[..., None])[..., 0]
            gaps += self._missing * (self._projected @ own.projections) * own.residuals[:, None]
        self.distances -= (observed * self._projected).sum(axis=2)
        self.log_densities = own.constants[:, None] - (self.distances + terms) / 2

    def completions(self) -> Any:
        return self._own.means[:, None] + self._gaps

    def weighted_sums(self, responsibilities: Any) -> list[Any]:
        own, weighted = self._own, responsibilities[:, :, None] * self._gaps
        squares, products = (weighted * self._gaps).sum(axis=1), self._projected.mT @ weighted
        if self._m:
            (count, rank, d), n = products.shape, len(self._missing)
            inverses = responsibilities[..., None] * self._inverses.reshape(count, n, rank**2)
            totals = (self._missing.mT @ inverses).reshape(count, d, rank, rank)
            spreads = (totals @ own.projections.mT[..., None])[..., 0].mT * own.residuals[:, None]
            shared = (spreads * own.projections).sum(axis=1)
            squares += own.residuals * (responsibilities @ self._missing + shared)
            products += spreads
        both = own.xp.concatenate([squares[:, None], products], axis=1)
        return [responsibilities.sum(axis=1), weighted.sum(axis=1), both]
