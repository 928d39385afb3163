"""Columns that only repeat a category: its code, or the region of a city.

A component takes categories for independent, so such a pair would split every group by its levels.
"""

from collections.abc import Mapping

import numpy as np

from gaussmix.fitting.tasks.clusters.columns import WIDE
from gaussmix.model.encoding import IGNORED, Column, Encoding
from gaussmix.model.statistics import Array

# What a leader may leave of the mistakes that a guess makes: typos, or two towns of one name. More
# would discard real evidence, as of "lays eggs" beside "gives milk".
STRAY = 0.05


def with_followers(
    encoding: Encoding, values: Array, weights: Array, kinds: Mapping[int, str], stray: float
) -> Encoding:
    """A column that a category of as many levels or more predicts is taken to follow it."""
    columns = list(encoding.columns)
    if not (most := max(len(column.levels) for column in columns)):
        return encoding
    own = {j: column for j, column in enumerate(columns) if column.levels}
    may_be_codes = encoding.powers.keys() - kinds.keys() if len(encoding.powers) <= WIDE else ()
    for j in may_be_codes:
        if len(levels := np.unique(values[~np.isnan(values[:, j]), j])) <= most:
            own[j] = Column(levels=tuple(levels.tolist()))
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
    n_left = sum(column.kind != IGNORED and column.leader is None for column in columns)
    return Encoding(columns) if n_left > 1 or encoding.powers else encoding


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
