"""Columns that only repeat another: the code of a name, the region of a city, the band of an age.

A component takes categories for independent, so such a pair would split every group by its levels.
"""

from collections.abc import Mapping

import numpy as np

from gaussmix.fitting.tasks.clusters.columns import WIDE
from gaussmix.model.encoding import AS_IT_IS, IGNORED, Column, Encoding
from gaussmix.model.statistics import Array

# What a leader may leave of the mistakes that a guess makes: typos, or two towns of one name. More
# would discard real evidence, as of "lays eggs" beside "gives milk".
STRAY = 0.05
_STRAY_OF_BANDS = 0.2  # A number may leave more, since an edge must be sharp as well.
_VALLEY = 0.5  # the density at an edge, over that in the middle of the thinner band
_BLUR = 0.05  # the share of the rows near an edge that are on its wrong side
_MOST_BANDS = 20  # of numeric codes
_QUARTERS = np.array([0.25, 0.5, 0.75])


def with_followers(
    encoding: Encoding, values: Array, weights: Array, kinds: Mapping[int, str], stray: float
) -> Encoding:
    """A column that a category of as many levels or more predicts follows it; so do bands."""
    columns = list(encoding.columns)
    most = max(_MOST_BANDS, *(len(column.levels) for column in columns))
    own = {j: column for j, column in enumerate(columns) if column.levels}
    may_be_codes = encoding.powers.keys() - kinds.keys() if len(encoding.powers) <= WIDE else ()
    for j in may_be_codes:
        if len(levels := np.unique(values[~np.isnan(values[:, j]), j])) <= most:
            own[j] = Column(levels=tuple(levels.tolist()))
    if not own:
        return encoding
    blanks = np.isnan(values).sum(axis=0)
    order = sorted(own, key=lambda j: (-own[j].n_levels, j in encoding.powers, blanks[j], j))
    sizes = np.array([own[j].n_levels for j in order])
    marks = np.hstack([own[j].codes(values[:, [j]]) == np.arange(own[j].n_levels) for j in order])
    table, starts = (marks.T * weights) @ marks, sizes.cumsum() - sizes
    left = _mistakes_left(table, starts, sizes)

    is_free = np.ones(len(order), bool)
    for a, leader in enumerate(order):
        if not is_free[a] or leader in encoding.powers:
            continue
        follows = is_free & (np.arange(len(order)) > a) & (left[a] <= stray + 1e-9)
        # Three that nearly agree, each with mistakes of its own, are witnesses to a real group.
        witnesses = follows & (left[a] > 1e-9) & (sizes == sizes[a])
        for b in np.flatnonzero(follows & ~witnesses if witnesses.sum() > 1 else follows):
            pairs = table[starts[a] :, starts[b] :][: sizes[a], : sizes[b]]
            lookup = (pairs + 1e-9 * pairs.sum(axis=0)).argmax(axis=1)
            columns[order[b]] = own[order[b]]._replace(leader=leader, lookup=tuple(lookup.tolist()))
            is_free[b] = False
    for b in np.compress(is_free, order).tolist():
        codes, least = own[b].codes(values[:, b]), _STRAY_OF_BANDS
        for a in (a for a in encoding.powers if columns[a].leader is None):
            if found := _as_bands(codes, own[b].n_levels, columns[a], values[:, a], weights, least):
                least, lookup, bands = found[0], tuple(found[1].tolist()), found[2].tolist()
                columns[b] = own[b]._replace(leader=a, lookup=lookup, bands=(*map(tuple, bands),))
    n_left = sum(column.kind != IGNORED and column.leader is None for column in columns)
    return Encoding(columns) if n_left > 1 or encoding.powers else encoding


def _as_bands(
    codes: Array, count: int, number: Column, cells: Array, weights: Array, stray: float
) -> tuple[float, Array, Array] | None:
    """The share of a guess's mistakes that bands of a number leave, their levels and their ends."""
    there = ~np.isnan(cells + codes)
    values, positions = np.unique(cells[there], return_inverse=True)
    if len(values) <= count or 2 * there.sum() <= np.sum(~np.isnan(codes)):
        return None
    slots = positions * count + codes[there].astype(np.intp)
    table = np.bincount(slots, weights[there], len(values) * count).reshape(-1, count)
    best, counts, x = _runs(table), table.sum(axis=1), (number.power or AS_IT_IS).forward(values)
    wrong = counts - table[np.arange(len(best)), best]
    # An edge can always be placed to suit one row, so each counts as a mistake.
    left = (wrong.sum() + count - 1) / max(counts.sum() - table.sum(axis=0).max(), 1)
    if left >= stray:
        return None
    runs = np.split(np.arange(len(best)), np.flatnonzero(np.diff(best)) + 1)

    def is_cut(low: Array, high: Array) -> bool:
        """Whether an edge is crowded and sharp. Real groups leave a valley, or overlap."""
        own = [r[counts[r].cumsum().searchsorted(counts[r].sum() * _QUARTERS)] for r in (low, high)]
        (first, medians, third), sides = x[np.transpose(own)], [low[-1], high[0]]
        width = max(min(third - first) / 3, np.median(np.diff(x[low[0] : high[-1] + 1])))
        kernels = np.exp(-(((np.append(x[sides].mean(), medians)[:, None] - x) / width) ** 2) / 2)
        edge, *middles = kernels @ counts
        kernels[0, sides] /= 2  # The number may have been rounded after it was banded.
        is_spike = any(set(values[r]) <= set(number.spikes) for r in (low, high))
        return is_spike or (edge > _VALLEY * min(middles) and kernels[0] @ wrong < _BLUR * edge)

    ends = np.array([r[[0, -1]] for r in runs])
    found = left, best[ends[:, 0]], values[ends]
    return found if any(map(is_cut, runs, runs[1:])) else None


def _runs(table: Array) -> Array:
    """The best level at each value, if a level gets at most one run, in the order of medians."""
    below = np.pad(table.cumsum(axis=0), ((1, 0), (0, 0))).T
    order = np.argsort((2 * below < below[:, -1:]).sum(axis=1), kind="stable")
    right, gains = np.zeros(len(table) + 1), {}
    for level in order:
        gains[level] = right - below[level]  # of starting its run at each value
        right = below[level] + np.maximum.accumulate(gains[level])
    best, end = np.empty(len(table), np.intp), len(table)
    for level in order[::-1]:
        best[:end], end = level, gains[level][: end + 1].argmax()
    return best


def _mistakes_left(table: Array, starts: Array, sizes: Array) -> Array:
    """At [a, b], 1 − Goodman and Kruskal's λ for b given a, from the table of all pairs of levels.

    It is infinite if a is blank in most of b's rows.
    """
    by_column = np.add.reduceat(table, starts)
    both = np.add.reduceat(by_column, starts, axis=1)
    guessed = np.maximum.reduceat(by_column, starts, axis=1)
    predicted = np.add.reduceat(np.maximum.reduceat(table, starts, axis=1), starts)
    # The first row of each level is predicted by itself.
    at_stake = (both - guessed) * (1 - sizes[:, None] / both.clip(1))
    is_shown = (at_stake > 1) & (2 * both > both.diagonal())
    return np.where(is_shown, (both - predicted) / at_stake.clip(1), np.inf)
