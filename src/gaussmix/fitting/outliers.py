"""Finding the rows that a fit on the sample has overlooked or been bent by."""

from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting.em.em import Fit
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER, few_share, solid_clusters, tail_limits

# Distances are in units of the tail: what one row in a thousand such tables would reach by chance.
_FAR = 2.0
_WIDE_GAP = 3.0


class Remote(NamedTuple):
    """The rows that no well-sampled cluster accounts for, the remotest first."""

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

    @property
    def share_a_value(self) -> bool:
        """Whether most far rows repeat, in some column, the value of another."""
        far = np.sort(self.values[self.distances > _FAR], axis=0)
        return bool((far[1:] == far[:-1]).any(axis=1).sum() >= len(far) / 2)


def suspects(profile: DataProfile, family: Family, fit: Fit) -> tuple[Array, Array]:
    """Which sampled rows may have taken or stretched a component of this fit.

    The second mask leaves out those that have a solid component of their own.
    """
    solid, rows = _solid_clusters(profile, fit)
    tails = _tails(profile, family, rows)
    # A few rows that stretch a component hide behind it: they cannot lie further out than √rows.
    limits = np.clip(rows / 6, tails, _FAR**2 * tails)
    remote = np.asarray(profile.sample.evaluate(solid, Output.REMOTENESS, limits)) > 1
    weights, isolated = profile.rows[1], _isolated(profile)
    few = few_share(profile.extent.n_rows) * weights.sum()
    masks = remote | isolated, isolated, np.zeros_like(remote)
    found = next(mask for mask in masks if weights[mask].sum() <= few)
    return found, found & remote


def remote_rows(profile: DataProfile, family: Family, fit: Fit) -> Remote:
    """One pass over all the rows."""
    engine, n_rows = profile.engine, profile.extent.n_rows
    solid, rows = _solid_clusters(profile, fit)
    # A component that the sample hardly saw may be straddling several rare clusters.
    known = rows >= min(max(30, 4 * solid.shape[1]), rows.mean() / 3) * profile.is_sampled
    most = min(int(few_share(n_rows) * n_rows) + 1, 2**21 // engine.n_columns)
    limits = _tails(profile, family, rows, expected=1.0)[:, known]
    _, values, weights = engine.remote_rows(solid.take(known), limits, most)
    if not len(values):
        return Remote(values, weights, weights)
    tails = _tails(profile, family, rows)
    remoteness = engine.holding(values, weights).evaluate(solid, Output.REMOTENESS, tails)
    order = np.argsort(-remoteness, kind="stable")
    return Remote(values[order], weights[order], np.sqrt(remoteness[order]))


def enriched(profile: DataProfile, remote: Remote) -> DataProfile | None:
    """The sample with the remote rows added, if they could hold a cluster that it has missed.

    They count as much as sampled rows do, so a search there sees a rare cluster at full strength.
    """
    if not profile.is_sampled or len(remote.weights) <= SMALLEST_CLUSTER:
        return None
    values, weights = profile.rows
    stride = 1 + 2 * len(remote.weights) // len(weights)
    values = np.concatenate([values, remote.values[::stride]])
    weights = np.concatenate([weights, remote.weights[::stride].clip(max=weights.max())])
    return profile.of_table(values, weights)


def _tails(profile: DataProfile, family: Family, rows: Array, expected: float = 1e-3) -> Array:
    """The limits that this many of the table's rows exceed by chance."""
    rate = expected / profile.extent.n_rows
    return tail_limits(family, rows, profile.engine.n_columns, rate, profile.extent.any_blank)


def _solid_clusters(profile: DataProfile, fit: Fit) -> tuple[Mixture, Array]:
    return solid_clusters(fit.clusters, fit.moments.counts.sum() / profile.row_weight)


def _isolated(profile: DataProfile) -> Array:
    """Sampled rows that some column parts from the rest by a gap wider than all the rest span."""
    columns, values = profile.sorted_columns, profile.rows[0]
    isolated = np.zeros(len(values), bool)
    counts = (columns == columns).sum(axis=1)
    few, every = (few_share(profile.extent.n_rows) * counts).astype(int), np.arange(len(columns))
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
