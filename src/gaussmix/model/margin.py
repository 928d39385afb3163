"""One column of a model: how its clusters compare there, and the cut-offs between them."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy

from gaussmix.model.clusters import FittedClustering
from gaussmix.model.fitted import Model
from gaussmix.model.statistics import Array

_STEPS = np.linspace(-8, 8, 65)  # sds, about each mean
_ZOOMS = 7  # each narrows the bracket 16-fold


class Cutoff(NamedTuple):
    """Every cluster from `above` up counts as positive, and so does a reading over the cut-off."""

    below: int
    above: int
    cutoff: float  # infinite if no threshold does better than calling every reading the same
    sensitivity: float
    specificity: float


class Margin(NamedTuple):
    """Gaussians on one axis, which `back` takes to the original units, keeping their order."""

    weights: Array
    means: Array
    sds: Array
    clusters: Array
    back: Callable[[Array], Array] = np.asarray

    @classmethod
    def of(cls, model: Model) -> dict[int, Self]:
        """One for each column of numbers."""
        if isinstance(model, FittedClustering):
            return {j: cls._of_clusters(model, j) for j in model.encoding.powers}
        (mixture,) = model.mixtures
        used = np.flatnonzero(mixture.in_use)
        columns = zip(model.means_of(mixture).T, model.variances_of(mixture).T ** 0.5, strict=True)
        weights = mixture.components.weights[used]
        return {j: cls(weights, m[used], sds[used], used) for j, (m, sds) in enumerate(columns)}

    @classmethod
    def with_cutoffs(cls, model: Model) -> Self:
        if not has_cutoffs(model):
            raise ValueError(
                "Cut-offs need the clusters of one column of numbers: fit that column alone."
            )
        return cls.of(model)[0]

    @classmethod
    def _of_clusters(cls, model: FittedClustering, column: int) -> Self:
        power, spikes = model.encoding.powers[column], model.encoding.columns[column].spikes
        weights, means, sds = model.numbers_in(column)
        parts = np.array([weights, means, sds, model.cluster_of])
        for level, spike in enumerate(spikes, 1):  # It stands in as Gaussians of next to no width.
            on_it = model.numbers.components.weights * model.chances_in(column)[:, level]
            point = np.full(len(means), power.forward(np.array(spike)))
            parts = np.hstack([parts, [on_it, point, 1e-6 * sds, model.cluster_of]])
        return cls(parts[0], parts[1], parts[2], parts[3].astype(int), power.back)

    def contrasts(self) -> Array:
        """For each cluster in order, Cliff's delta against all the others."""
        inside = self.clusters == np.unique(self.clusters)[:, None]
        own, others = (
            w / w.sum(axis=1, keepdims=True)
            for w in (inside * self.weights, ~inside * self.weights)
        )
        gaps = (self.means[:, None] - self.means) / (np.hypot(self.sds[:, None], self.sds) + 1e-150)
        return (own @ (2 * scipy.special.ndtr(gaps) - 1) * others).sum(axis=1)

    @property
    def ladder(self) -> Array:
        """The clusters, from the lowest mean to the highest."""
        present, codes = np.unique(self.clusters, return_inverse=True)
        means = np.bincount(codes, self.weights * self.means) / np.bincount(codes, self.weights)
        return present[np.argsort(means, kind="stable")]

    def cutoffs(self) -> list[Cutoff]:
        """Each puts the fewest rows on the wrong side. That alone keeps them in order."""
        ladder, found = self.ladder.tolist(), []
        for step in range(1, len(ladder)):
            positive = np.isin(self.clusters, ladder[step:])
            point = self._best_threshold(signs := np.where(positive, 1, -1))
            right = scipy.special.ndtr(signs * (self.means - point) / self.sds)
            rates = (np.average(right, weights=self.weights * s) for s in (positive, ~positive))
            cutoff = float(self.back(np.array(point)) if np.isfinite(point) else point)
            found.append(Cutoff(ladder[step - 1], ladder[step], cutoff, *map(float, rates)))
        return found

    def labels(self, readings: Array) -> Array:
        """The cluster between whose cut-offs each reading lies, or -1 for a blank."""
        steps = np.searchsorted([each.cutoff for each in self.cutoffs()], readings)
        return np.where(np.isnan(readings), -1, self.ladder[steps])

    def _best_threshold(self, signs: Array) -> float:
        points = np.unique(self.means + _STEPS[:, None] * self.sds)
        log_weights = np.log(np.maximum(self.weights, 1e-300))
        for _ in range(_ZOOMS):
            # In logarithms, or the errors between clusters that lie far apart would all be 0.
            wrong = scipy.special.log_ndtr(signs * (points[:, None] - self.means) / self.sds)
            errors = np.logaddexp.reduce(wrong + log_weights, axis=1)
            best = int(errors.argmin())
            point, ends = points[best], points.take([best - 1, best + 1], mode="clip")
            points = np.linspace(ends[0], ends[1], 33)
        negatives, positives = np.bincount(signs > 0, self.weights)
        if errors[best] > np.log(min(negatives, positives)) - 1e-9:
            return np.inf if positives < negatives else -np.inf
        return point


def has_cutoffs(model: Model) -> bool:
    is_category = isinstance(model, FittedClustering) and not model.encoding.powers
    return model.n_columns == 1 and not (model.is_classifier or model.targets or is_category)
