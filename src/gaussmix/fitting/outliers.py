"""Finding the rows that a fit on the sample has overlooked or been bent by."""

from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting.learner import Fit
from gaussmix.fitting.survey import Survey
from gaussmix.model.families import Family
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array
from gaussmix.model.tails import FEW, solid_clusters, tail_limits

# Distances are in units of the tail: what one row in a thousand such tables would reach by chance.
_FAR = 2.0
_WIDE_GAP = 3.0


class Remote(NamedTuple):
    """The rows beyond the tail of every cluster, the remotest first."""

    values: Array
    weights: Array
    distances: Array

    @property
    def far_weight(self) -> float:
        return float(self.weights[self.distances > _FAR].sum())

    @property
    def has_gap(self) -> bool:
        """Whether far rows stand apart from the rest, as the end of a heavy tail does not."""
        inner = np.append(self.distances[1:], 0.8)
        return bool((self.distances > np.maximum(_FAR, _WIDE_GAP * inner)).any())


def suspects(survey: Survey, family: Family, fit: Fit) -> Array:
    """Which sampled rows may have taken or stretched a component of this fit."""
    solid, rows = _solid_clusters(survey, fit)
    tails = _tails(survey, family, rows)
    # A few rows that stretch a component hide behind it: they cannot lie further out than √rows.
    limits = np.clip(rows / 6, tails, _FAR**2 * tails)
    remote = np.asarray(survey.sample.evaluate(solid, Output.REMOTENESS, limits)) > 1
    weights, isolated = survey.rows[1], _isolated(survey)
    for found in (remote | isolated, isolated):
        if weights[found].sum() <= FEW * weights.sum():
            return found
    return np.zeros_like(remote)


def remote_rows(survey: Survey, family: Family, fit: Fit) -> Remote:
    """One pass over all the rows."""
    engine = survey.engine
    solid, rows = _solid_clusters(survey, fit)
    limits = _tails(survey, family, rows)
    most = min(int(FEW * survey.extent.n_rows) + 1, 2**21 // engine.n_columns)
    _, values, weights = engine.remote_rows(solid, limits, most)
    if not len(values):
        return Remote(values, weights, weights)
    remoteness = engine.holding(values, weights).evaluate(solid, Output.REMOTENESS, limits)
    return Remote(values, weights, np.sqrt(np.asarray(remoteness)))


def _tails(survey: Survey, family: Family, rows: Array) -> Array:
    rate = 1e-3 / survey.extent.n_rows
    return tail_limits(family, rows, survey.engine.n_columns, rate, survey.extent.any_blank)


def _solid_clusters(survey: Survey, fit: Fit) -> tuple[Mixture, Array]:
    return solid_clusters(fit.clusters, fit.moments.counts.sum() / survey.row_weight)


def _isolated(survey: Survey) -> Array:
    """Sampled rows that some column parts from the rest by a gap wider than all the rest span."""
    columns, values = survey.sorted_columns, survey.rows[0]
    isolated = np.zeros(len(values), bool)
    counts = (columns == columns).sum(axis=1)
    few, every = (FEW * counts).astype(int), np.arange(len(columns))
    low, high = columns[every, few], columns[every, counts - 1 - few]
    reach = np.maximum(columns[every, counts - 1] - high, low - columns[:, 0])
    for j in np.flatnonzero((reach > high - low) & (high > low)):
        for sign in (1, -1):
            ordered = sign * columns[j, : counts[j]][::sign]
            tail = ordered[-few[j] - 1 :]
            gaps = np.flatnonzero(np.diff(tail) > tail[:-1] - ordered[few[j]])
            if len(gaps):
                isolated |= sign * values[:, j] > tail[gaps[0]]
    return isolated
