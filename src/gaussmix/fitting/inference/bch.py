"""Class means of a column that was not fitted, corrected for misclassification.

The rows assigned to a class are a known blend of all the classes, so their mean is that blend of
the true means, and a linear system undoes it. This is the estimator of Bolck, Croon and Hagenaars
(2004), in Vermunt's (2010) form with modal assignment.
"""

from functools import cached_property

import numpy as np

from gaussmix.engines import queries
from gaussmix.fitting.inference.assignment import Assignment, confusion
from gaussmix.fitting.inference.refits import Refits, TooFewRefits
from gaussmix.model.fitted import Model
from gaussmix.model.statistics import Array

_MOST_ROWS, _WORK, _REPLICATES = 5_000, 1e7, (10, 100)


class Correction:
    def __init__(self, rows: Assignment) -> None:
        self._rows, self._count = rows, len(rows.groups)
        # A count is so many independent rows; a relative weight magnifies a single one.
        self._squares = rows.weights ** (2 if rows.rows.weights_are == "relative" else 1)
        self._blend = confusion(rows.labels, rows.probabilities, rows.weights)

    def means(self, cells: Array) -> tuple[Array, Array]:
        """Each class's, with its standard error. NaN if no row of it has a value."""
        rows, count = self._rows, self._count
        labels, probabilities, weights = rows.labels, rows.probabilities, rows.weights
        blend, squares, cells = self._blend, self._squares, np.array(cells)
        if (blank := np.isnan(cells)).any():
            weights, squares, cells[blank] = weights * ~blank, squares * ~blank, 0
            blend = confusion(labels, probabilities, weights)
        sizes, sums = blend.sum(axis=1), np.bincount(labels, weights * cells, count)
        known = np.where(sizes > 0, 1.0, np.nan)
        centre = sums.sum() / (sizes.sum() or 1)  # It stands in for a class without rows.
        inverse = np.linalg.pinv(blend * (sizes > 0))
        means = inverse @ (sums - centre * sizes)
        cells -= centre
        cells -= probabilities @ means
        cells *= cells
        cells *= squares
        sandwich = inverse**2 @ np.bincount(labels, cells, count)
        shifts = (self._other_blends @ means * sizes) @ inverse.T
        return known * (centre + means), known * np.sqrt(sandwich + (shifts**2).sum(axis=0))

    @cached_property
    def _other_blends(self) -> Array:
        """(replicates, K, K): how refits move the blend's shares, scaled to sum to a variance.

        The blend is itself an estimate. Where classes overlap, that is much of the error.
        """
        rows, count = self._rows, self._count
        if rows.model.is_classifier or count == 1:
            return np.zeros((1, count, count))
        refits = Refits.of(rows, _MOST_ROWS, np.random.default_rng(0))
        labels, weights = rows.labels[refits.positions], refits.weights
        sizes = np.maximum(np.bincount(labels, weights, count), 1e-300)[:, None]

        def shares(refit: Model, _: Array) -> Array:
            probabilities = np.zeros((len(labels), count))
            probabilities[:, refits.used] = queries.ask(queries.predict_proba, refit, refits.values)
            return confusion(labels, probabilities, weights) / sizes

        try:
            found = np.array(refits.nearby(int(np.clip(_WORK / refits.work, *_REPLICATES)), shares))
        except TooFewRefits:
            return np.full((1, count, count), np.nan)
        return (found - found.mean(axis=0)) * np.sqrt(refits.share / (len(found) - 1))
