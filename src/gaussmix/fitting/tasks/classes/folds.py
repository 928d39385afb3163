"""A sample less the rows that one fold holds out, and mixtures fitted to what is left."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine, Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.fitting.starts import kmeans
from gaussmix.fitting.tasks.classes.rows import LabelledRows
from gaussmix.fitting.tasks.classes.sample import Sample
from gaussmix.fitting.tasks.classes.space import MILD, Shrinkage, Space
from gaussmix.model.components.gaussian.groups import moments_of
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Moments

_PASSES, _PASSES_WITH_BLANKS = 2, 10
_CELLS_EACH, _LLOYD_PASSES = 3, 6


class Partition(NamedTuple):
    labels: Array  # each row's component; -1 leaves it out
    owners: Array  # each component's class, in order


class Estimate(NamedTuple):
    """Components that lack only a shrinkage."""

    fold: "Fold"
    moments: Moments
    owners: Array
    has_unlabelled: bool

    def mixture(self, shrinkage: Shrinkage) -> Mixture:
        return self.fold.space.estimate(self.moments, shrinkage)[0]

    def scores(self, shrinkage: Shrinkage) -> Array:
        """(C, held-out rows): their log joint densities."""
        mixture, ends = self.mixture(shrinkage), np.cumsum(np.bincount(self.owners)).tolist()
        spans = map(slice, [0, *ends], ends)
        classes = (Mixture(*(field[span] for field in mixture)) for span in spans)
        return np.array([self.fold.held_rows.evaluate(c, Output.LOG_DENSITY) for c in classes])

    def distances(self, shrinkage: Shrinkage, residual: float) -> Array:
        """Of each held-out row from the nearest component, squared."""
        fold, units = self.fold, np.ones((self.fold.points.shape[1] + 1, len(self.owners)))
        within = fold.held_rows.evaluate(self.mixture(shrinkage), Output.REMOTENESS, units)
        return within + fold.residuals[fold.held] / residual


class Fold:
    """Axes or clusters that had seen the held-out rows would flatter the larger models."""

    def __init__(
        self, sample: Sample, space: Space, held: Array, n_classes: int, n_jobs: int | None
    ) -> None:
        """The sample's values are scaled."""
        self.sample, self.held, self._n_jobs = sample, held, n_jobs
        self.space = space.narrowed(sample.values, sample.weights * ~held, sample.codes)
        self.points, self.residuals = self.space.points(sample.values)
        self._masks = [~held & (sample.codes == code) for code in range(n_classes + 1)]
        self.classes = list(map(self.rows, self._masks[:-1]))
        self.unknown = self.rows(self._masks[-1]) if self._masks[-1].any() else None
        self.held_rows = self.rows(held)

    def rows(self, mask: Array) -> Engine:
        return CpuEngine(self.points[mask], self.sample.weights[mask], self._n_jobs)

    def k_means(self, sizes: Sequence[int], rng: np.random.Generator) -> Partition:
        """Of each class: small cells, joined by Ward's method."""
        labels, owners = np.full(len(self.points), -1), list[int]()
        for code, size in enumerate(sizes):
            own, cells = self._masks[code], np.zeros(1, np.intp)
            if size > 1:
                points = np.nan_to_num(self.points[own])
                space = kmeans.Space(points, self.sample.weights[own], np.zeros(1), np.ones(1))
                centres = points[space.seeds(min(_CELLS_EACH * size, len(points)), rng, trials=2)]
                cells = space.joined(centres, space.cells(centres, _LLOYD_PASSES), size)
            labels[own] = len(owners) + cells
            owners += [code] * (cells.max() + 1)
        return Partition(labels, np.array(owners))

    def partition(self, mixture: Mixture, owners: Array) -> Partition:
        """Each row goes to the likeliest component of its class, or of all if it has none."""
        labels = np.full(len(self.points), -1)
        for code, mask in enumerate(self._masks):
            (own,) = np.nonzero((owners == code) | (code == len(self.classes)))
            labels[mask] = own[self.rows(mask).evaluate(mixture.take(own), Output.LABELS)]
        return Partition(labels, owners)

    def refit(self, mixture: Mixture, owners: Array) -> Estimate:
        """One pass over the labelled rows."""
        sums = LabelledRows([*self.classes, None], owners).e_step(mixture)
        return Estimate(self, sums.moments(mixture.means), owners, False)

    def fit(self, start: Partition) -> Estimate:
        """A few passes of EM within the classes."""
        (labels, owners), d = start, self.points.shape[1]
        used = ~self.held & (labels >= 0)
        own = self.points[used], self.sample.weights[used], labels[used]
        moments = moments_of(*own, (len(owners), d, d))
        unknown = self.unknown if used[self._masks[-1]].any() else None
        rows = LabelledRows([*self.classes, unknown], owners)
        n_passes = _PASSES if len(owners) > len(self.classes) or unknown else 0
        for _ in range(_PASSES_WITH_BLANKS if np.isnan(own[0]).any() else n_passes):
            mixture = self.space.estimate(moments, MILD)[0]
            moments = rows.e_step(mixture).moments(mixture.means)
        return Estimate(self, moments, owners, unknown is not None)
