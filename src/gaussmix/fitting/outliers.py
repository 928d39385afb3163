"""Finding the rows that a fit on the sample has overlooked or been bent by."""

import functools
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting.em.em import Fit
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.protocol import Kind
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER, THICKEST_HAZE, few_share, solid_clusters

# Distances are in units of the tail: what one row in a thousand such tables would reach by chance.
FAR = 2.0
_WIDE_GAP = 3.0


class Remote(NamedTuple):
    """The rows that no well-sampled component accounts for, the remotest first."""

    values: Array
    weights: Array
    distances: Array

    @property
    def far_rows(self) -> tuple[Array, Array]:
        return self.values[self.distances > FAR], self.weights[self.distances > FAR]

    @property
    def far_weight(self) -> float:
        return float(self.far_rows[1].sum())

    @property
    def has_gap(self) -> bool:
        """Whether far rows stand apart from the rest, as the end of a heavy tail does not."""
        inner = np.append(self.distances[1:], 0.8)
        return bool((self.distances > np.maximum(FAR, _WIDE_GAP * inner)).any())

    @property
    def is_a_tail(self) -> bool:
        """Whether the far rows are only the last of many that thin out with the distance."""
        return 2 * self.far_weight < self.weights.sum()

    def group(self, others: Fit, floors: Array) -> Array:
        """Which far rows lie together, if most do: much nearer each other than any cluster."""
        sds = np.sqrt(np.maximum(others.moments.pooled_variances(), floors))
        far = self.far_rows[0] / sds
        if len(far) < 2:
            return np.zeros(len(far), bool)
        best, means = np.zeros(len(far), bool), others.components.means / sds
        for centre in far[:: 1 + len(far) // 16]:
            gaps = np.where(centre == centre, centre - means, 0.0)
            gap = gaps[(gaps**2).sum(axis=1).argmin()]
            near = _WIDE_GAP**2 * np.fmax((far - centre) ** 2, 0).sum(axis=1) < gap @ gap
            varies = (far[near] != centre).any(axis=0)
            is_a_code = varies.any() and not varies[np.abs(gap).argmax()]  # such as 9999
            best = near if near.sum() > max(1, best.sum()) and not is_a_code else best
        return best & (2 * best.sum() >= len(far))


def suspects(profile: DataProfile, kind: Kind, fit: Fit) -> tuple[Array, bool]:
    """Which sampled rows lie beyond this fit's solid components, and whether it has others."""
    solid, rows = solid_clusters(fit.components, fit.moments.counts.sum())
    limits = tails_of(profile, kind, rows, expected=0.05)
    remote = np.asarray(profile.sample.evaluate(solid, Output.REMOTENESS, limits)) > 1
    return remote, len(rows) < fit.n_components


def lone_rows(profile: DataProfile, fit: Fit) -> Array:
    """The sampled rows whose component is a handful or a haze, whatever their weights."""
    if fit.is_singular:
        return np.zeros(profile.sample.n_rows, bool)
    labels = profile.sample.evaluate(fit.components, Output.LABELS)
    shares = np.bincount(labels, minlength=fit.n_components) / len(labels)
    solid, _ = solid_clusters(fit.components._replace(weights=shares), len(labels), THICKEST_HAZE)
    return ~np.isin(shares, solid.weights)[labels]


def remote_rows(profile: DataProfile, kind: Kind, fit: Fit) -> Remote:
    """One pass over all the rows."""
    engine, n_rows = profile.engine, profile.extent.n_rows
    solid, rows = solid_clusters(fit.components, fit.moments.counts.sum())
    # A component that the sample hardly saw may be straddling several rare clusters.
    known = rows >= min(max(30, 4 * solid.shape[1]), rows.mean() / 3) * profile.is_sampled
    most = min(int(few_share(n_rows) * n_rows) + 1, 2**21 // engine.n_columns)
    limits = tails_of(profile, kind, rows, expected=1.0)[:, known]
    _, values, weights = engine.remote_rows(solid.take(known), limits, most)
    if not len(values):
        return Remote(values, weights, weights)
    tails = tails_of(profile, kind, rows)
    remoteness = engine.holding(values, weights).evaluate(solid, Output.REMOTENESS, tails)
    order = np.argsort(-remoteness, kind="stable")
    return Remote(values[order], weights[order], np.sqrt(remoteness[order]))


def enriched(profile: DataProfile, remote: Remote, share: float = 0.0) -> DataProfile | None:
    """The sample with the remote rows added, if they could hold a cluster that it has missed.

    They count as much as sampled rows do, or as this `share` of the sample if that is more.
    """
    if not profile.is_sampled or len(remote.weights) <= SMALLEST_CLUSTER:
        return None
    values, weights = profile.rows
    stride = 1 + 2 * len(remote.weights) // len(weights)
    values = np.concatenate([values, remote.values[::stride]])
    added = remote.weights[::stride].clip(max=weights.max())
    weights = np.concatenate([weights, added * max(1, share * weights.sum() / added.sum())])
    return profile.of_table(values, weights)


def tails_of(profile: DataProfile, kind: Kind, rows: Array, expected: float = 1e-3) -> Array:
    """The limits that this many of the table's rows exceed by chance."""
    rate = expected / profile.extent.n_rows
    return kind.tail_limits(rows, profile.engine.n_columns, rate, profile.extent.any_blank)


def isolated_rows(profile: DataProfile, times: float = 1.0) -> Array:
    """Sampled rows that some column parts from the rest by a gap so many times all their span."""
    found = (_isolated_by(profile, *block, times) for block in profile.sorted_columns())
    return if_few(profile, functools.reduce(np.logical_or, found))


def _isolated_by(profile: DataProfile, span: slice, columns: Array, times: float) -> Array:
    values, isolated = profile.rows[0][:, span], np.zeros(columns.shape[1], bool)
    counts, share = np.full(len(columns), len(values)), few_share(profile.extent.n_rows)
    cut = int(share * len(values))
    low, high, highest = columns[:, cut], columns[:, -1 - cut], columns[:, -1]
    if profile.extent.any_blank:
        counts, every = (columns == columns).sum(axis=1), np.arange(len(columns))
        cuts = (share * counts).astype(int)
        low, high, highest = (columns[every, i] for i in (cuts, counts - 1 - cuts, counts - 1))
    is_long = np.maximum(highest - high, low - columns[:, 0]) > high - low
    if not is_long.any():
        return isolated
    is_long &= (high > low) & ~profile.dead_columns[span]
    if not profile.extent.any_blank:  # A parting gap is at least as wide as the bulk.
        ends = columns[is_long, : cut + 1], columns[is_long, -1 - cut :]
        widest = np.maximum(*((e[:, 1:] - e[:, :-1]).max(axis=1, initial=0) for e in ends))
        is_long[is_long] = widest > times * (high - low)[is_long]
    for j in is_long.nonzero()[0]:
        few = int(share * counts[j])
        for sign in (1, -1):
            ordered = sign * columns[j, : counts[j]][::sign]
            tail = ordered[-few - 1 :]
            (gaps,) = (tail[1:] - tail[:-1] > times * (tail[:-1] - ordered[few])).nonzero()
            if len(gaps):
                isolated |= sign * values[:, j] > tail[gaps[0]]
    return isolated


def if_few(profile: DataProfile, mask: Array) -> Array:
    weights = profile.rows[1]
    return mask & (weights[mask].sum() <= few_share(profile.extent.n_rows) * weights.sum())
