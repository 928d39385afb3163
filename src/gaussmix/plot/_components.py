"""Any model's Gaussians as one flat list, in the original units."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gaussmix.engines import queries
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.low_rank.sketch import padded
from gaussmix.model.fitted import FittedMixture, Model
from gaussmix.model.statistics import Array, dense, diagonals
from gaussmix.model.tables import TableModel

_DRAWS, _DRAWN_CELLS = 20_000, 2**20


class Components(NamedTuple):
    """Covariances need only be semi-definite, as they are after a projection."""

    weights: Array  # (K,)
    means: Array  # (K, d)
    covariances: Array  # (K, d, d), or (K, 1, d) if diagonal
    groups: Array  # (K,): the cluster or the class that each stands for
    loadings: Array  # (K, q, d): they add LᵀL to the covariances

    @classmethod
    def of(cls, model: Model) -> Self:
        if isinstance(model, TableModel):
            return cls._of_draws(model)
        parts = []
        for code, (prior, mixture) in enumerate(zip(model.priors, model.mixtures, strict=True)):
            kept = np.flatnonzero(mixture.in_use)
            groups = np.full(len(kept), code) if model.is_classifier else kept
            weights, (matrices, loadings) = (
                prior * mixture.components.weights,
                model.factored(mixture),
            )
            fields = weights[kept], model.means_of(mixture)[kept], matrices[kept]
            parts.append(cls(*fields, groups, loadings[kept]))
        rank = max(part.loadings.shape[1] for part in parts)
        parts = [part._replace(loadings=padded(part.loadings, rank)) for part in parts]
        if any(part.covariances.shape[1] > 1 for part in parts):
            parts = [part._replace(covariances=dense(part.covariances)) for part in parts]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def _of_draws(cls, model: TableModel) -> Self:
        """One for each group, with the moments of its rows: in their units it is no Gaussian."""
        count, parts = min(_DRAWS, _DRAWN_CELLS // model.n_columns), []
        for group in range(model.n_groups):
            rows = queries.sample(model.only(group), count, np.random.default_rng(0))[0]
            cells = np.ma.masked_invalid(model.encoding.without_codes(rows))
            offsets = (cells - (means := cells.mean(axis=0).filled(0))).filled(0)
            parts.append((means, offsets.T @ offsets / count))
        means, covariances = map(np.array, zip(*parts, strict=True))
        return cls(model.weights, means, covariances, np.arange(len(means)), covariances[:, :0])

    @property
    def sds(self) -> Array:
        return np.sqrt(np.maximum(diagonals(self.covariances) + (self.loadings**2).sum(axis=1), 0))

    def blocks(self, columns: Sequence[int]) -> Array:
        """The covariances of some columns, as whole matrices."""
        rows = columns if self.covariances.shape[1] > 1 else [0]
        loadings = self.loadings[:, :, list(columns)]
        return dense(self.covariances[:, :, list(columns)][:, list(rows)]) + loadings.mT @ loadings

    def marginal(self, columns: Sequence[int]) -> FittedMixture:
        weights = self.weights / self.weights.sum()
        blocks = _definite(self.blocks(columns))
        return FittedMixture(Mixture.of(weights, self.means[:, list(columns)], blocks), "full")

    def pooled(self) -> Self:
        """One Gaussian for each group, with its mean and its variances."""
        groups = np.unique(self.groups)
        members = self.groups == groups[:, None]
        weights = members @ self.weights
        shares = members * self.weights / np.maximum(weights, 1e-300)[:, None]
        means = shares @ self.means
        offsets = self.means - members.T @ means
        variances = (shares @ (self.sds**2 + offsets**2))[:, None]
        return type(self)(weights, means, variances, groups, variances[:, :0])

    def most_telling(self, count: int) -> list[int]:
        """The columns that best separate the groups, chosen in turn by Wilks' lambda."""
        pooled = self.pooled()
        centres = pooled.means[np.searchsorted(pooled.groups, self.groups)]

        def scatter(offsets: Array) -> Array:
            return (self.weights * offsets.T) @ offsets

        inner, outer = self.means - centres, centres - self.weights @ centres

        def separation(columns: list[int]) -> float:
            own = np.tensordot(self.weights, self.blocks(columns), 1)
            within = _definite(own + scatter(inner[:, columns]))
            total = within + scatter(outer[:, columns])
            gain = np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]
            return round(gain, 6)  # so that ties go to the earlier column

        chosen: list[int] = []
        others = list(range(self.means.shape[1]))
        while others and len(chosen) < count:
            chosen.append(max(others, key=lambda column: separation([*chosen, column])))
            others.remove(chosen[-1])
        return sorted(chosen)


def _definite(matrices: Array) -> Array:
    variances = matrices.diagonal(axis1=-2, axis2=-1)
    extra = np.where(variances > 0, 1e-6 * variances, 1e-12)
    return matrices + extra[..., None] * np.eye(matrices.shape[-1])
