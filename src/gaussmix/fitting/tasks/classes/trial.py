"""Cross-validation of one set of components, under any shrinkage."""

from collections.abc import Iterator, Sequence

import numpy as np

from gaussmix.fitting.tasks.classes.folds import Estimate
from gaussmix.fitting.tasks.classes.space import Shrinkage
from gaussmix.model.calibration import (
    USUAL_POWER,
    Calibration,
    fit_odds,
    halvings,
    log_odds,
    yardsticks,
)
from gaussmix.model.statistics import Array

_POOLINGS = (1e-3, 0.1, 0.4, 1.6, 6.4, np.inf)
_RIDGES = (1e-4, 0.01, 0.04, 0.16, 0.64, 2.56)
_SLOPES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_PRICE = 2.0  # in nats, of twice the components
_DENSITY = 0.02  # the weight of a cell's log-density, which decides where the classes lie far apart


class Trial:
    """Judges by the rows that the folds hold out."""

    def __init__(self, estimates: Sequence[Estimate]) -> None:
        """The first is from the whole sample, and each of the others from a fold."""
        self.whole, *self.folds = self.estimates = estimates
        self._order = np.hstack([np.flatnonzero(each.fold.held) for each in estimates])
        _, weights, codes, _ = self.whole.fold.sample
        self._codes, self._weights = codes[self._order], weights[self._order]
        self._costs: dict[Shrinkage, float] = {}

    def descend(self, at: Shrinkage) -> Shrinkage:
        """To a shrinkage that none of its neighbours beats."""
        while (best := min([at, *_neighbours(at)], key=self.cost)) != at:
            at = best
        return at

    def cost(self, shrinkage: Shrinkage) -> float:
        """Mainly the log loss of the held-out rows, with their odds roughly calibrated."""
        if shrinkage not in self._costs:
            scores, own = self._scores(shrinkage), (self._codes, np.arange(len(self._codes)))
            loss = self._loss(scores)
            density = self._weights @ scores[own] / self.whole.moments.means.shape[1]
            price = _PRICE * np.log2(len(self.whole.owners))
            self._costs[shrinkage] = loss - _DENSITY * density + price
        return self._costs[shrinkage]

    def loss(self, shrinkage: Shrinkage) -> float:
        """The log loss alone, which compares across spaces as densities do not."""
        return self._loss(self._scores(shrinkage))

    def calibration(self, shrinkage: Shrinkage, observed: Array, d: int) -> Calibration | None:
        """`observed` has the number of cells in each row of the sample, of its d."""
        if not self.folds:
            return None
        residual = self.whole.fold.space.estimate(self.whole.moments, shrinkage)[1]
        distances = np.hstack([each.distances(shrinkage, residual) for each in self.folds])
        remoteness = distances / yardsticks(d)[observed[self._order]]
        odds = fit_odds(self._scores(shrinkage), self._codes, self._weights)
        return Calibration(*odds, halvings(remoteness, self._weights))

    def _loss(self, scores: Array) -> float:
        narrow, own = scores.astype(np.float32), (self._codes, np.arange(len(self._codes)))
        odds = (log_odds(np, narrow, slope, USUAL_POWER) for slope in _SLOPES)
        return min(self._weights @ (np.log(np.exp(o).sum(axis=0)) - o[own]) for o in odds)

    def _scores(self, shrinkage: Shrinkage) -> Array:
        none = np.empty((len(self.whole.fold.classes), 0))
        return np.hstack([none, *(each.scores(shrinkage) for each in self.folds)]).clip(-1e30)


def _neighbours(at: Shrinkage) -> Iterator[Shrinkage]:
    for name, grid in zip(at._fields, (_POOLINGS, _RIDGES), strict=True):
        place = grid.index(getattr(at, name))
        for value in grid[max(0, place - 1) : place + 2]:
            yield at._replace(**{name: value})
