"""Choosing each column's model from a sample. docs/clusters.md gives the measurements."""

import itertools
from collections.abc import Mapping

import numpy as np

from gaussmix.model.encoding import (
    AS_IT_IS,
    CATEGORY,
    FEW_VALUES,
    IGNORED,
    INFLATED,
    NUMBER,
    SKEWED,
    Column,
    Encoding,
    Power,
)
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER

WIDE, _ALIKE = 50, 4  # columns of numbers; the ratio of their widest range to the median
_SPIKE_SHARE, _STANDS_OUT = 0.05, 8
_EXPONENTS = 0.75, 0.5, 0.25, 0.0
_UNSETTLED = Power(exponent=0.0)
_SKEWED = 0.05  # nats a row that a power gains on the whole column, as at a skewness of 0.7
_MOST_CODES, _FEWEST_OTHERS = 5, 5  # codes for "missing" at each end of a column; values between
_UNIT_SHARE = 0.1  # of the rows lie within one unit of the edge


def first_encoding(
    values: Array, weights: Array, kinds: Mapping[int, str], n_words: Mapping[int, int]
) -> Encoding:
    """A column that is skewed as a whole gets the power that suits a single component."""
    unnamed = [j for j in range(values.shape[1]) if kinds.get(j, NUMBER) == NUMBER]
    alike = _on_one_scale(values, [j for j in unnamed if j not in n_words])
    columns = []
    for j, cells in enumerate(values.T):
        if n_words.get(j, 0) > 1 and kinds.get(j) != IGNORED:
            columns.append(Column(levels=tuple(map(float, range(n_words[j])))))
        else:
            columns.append(
                Column(AS_IT_IS) if j in alike else _column(cells, weights, kinds.get(j))
            )
    if all(column.kind == IGNORED for column in columns):
        raise ValueError("No column has two different values, so there is nothing to go by.")
    one_group, least = np.zeros(len(values), np.intp), _SKEWED * weights.sum()
    return with_powers(Encoding(columns), values, weights, one_group, kinds, least)


def with_powers(
    encoding: Encoding,
    values: Array,
    weights: Array,
    labels: Array,
    kinds: Mapping[int, str],
    least_gain: float = 0.0,
) -> Encoding:
    """Choose the powers again, so that these groups of rows are most nearly Gaussian."""
    columns, price = list(encoding.columns), max(np.log(weights.sum()) / 2, least_gain)
    for j in (j for j, power in encoding.powers.items() if power.exponent != 1):
        there = ~np.isnan(cells := columns[j].amounts(values[:, j]))
        own = {NUMBER: np.inf, SKEWED: -np.inf}.get(kinds.get(j, ""), price)
        power = _best_power(cells[there], weights[there], labels[there], own)
        columns[j] = columns[j]._replace(power=power)
    return Encoding(columns)


def _on_one_scale(values: Array, numeric: list[int]) -> set[int]:
    """Pixels or an embedding. Scaling would amplify the quiet columns, which are noise."""
    ranges = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
    live = [j for j in numeric if ranges[j] > 0]
    if len(live) <= WIDE or ranges[live].max() > _ALIKE * np.median(ranges[live]):
        return set()
    return set(live)


def _column(cells: Array, weights: Array, kind: str | None) -> Column:
    there = ~np.isnan(cells)
    levels, codes = np.unique(cells[there], return_inverse=True)
    if kind == IGNORED or len(levels) < 2:
        return Column()
    copies = np.bincount(codes, weights[there])
    is_code = _missing_codes(levels, copies, np.bincount(codes))
    is_few = np.sum(~is_code) <= min(FEW_VALUES, copies.sum() / SMALLEST_CLUSTER)
    if kind == CATEGORY or (kind is None and is_few) or (kind == INFLATED and len(levels) < 3):
        return Column(levels=tuple(levels.tolist()))
    if kind in (NUMBER, SKEWED):
        return Column(_UNSETTLED)
    spikes, levels, copies = levels[is_code].tolist(), levels[~is_code], copies[~is_code]
    most = int(copies.argmax())
    beside = np.delete(copies, [0, most, -1]).max(initial=1)  # Both ends may be limits.
    least = max(_SPIKE_SHARE * copies.sum(), _STANDS_OUT * beside)
    if (kind == INFLATED and not spikes) or (copies[most] >= least and len(levels) > 2):
        spikes.append(float(levels[most]))
    return Column(_UNSETTLED, tuple(sorted(spikes)))


def _missing_codes(levels: Array, copies: Array, n_rows: Array) -> Array:
    """A mask of values such as -99, 998 and 999: further from the others than their whole range.

    One must repeat, or they are just a long tail. Several at one end could be a tight group, so
    the more rows they hold, the further out they must lie.
    """
    count, repeats = len(levels), (n_rows > 1) | (copies > copies.min())

    def remote(gaps: Array, shares: Array) -> list[tuple[int, float]]:
        """For so many values at one end, the widest range of the others that makes them codes."""
        needed = np.maximum(shares.cumsum() / _SPIKE_SHARE * (np.arange(len(gaps)) > 0), 1)
        return list(enumerate([np.inf, *(np.abs(gaps) / needed).tolist()]))

    ends = (
        remote(np.diff(levels[end]), copies[end][:-1] / copies.sum())
        for end in (slice(_MOST_CODES + 1), slice(None, -_MOST_CODES - 2, -1))
    )
    is_code = np.zeros(count, bool)
    for (low, below), (n_high, above) in itertools.product(*ends):
        high = count - n_high
        if high - low >= _FEWEST_OTHERS and levels[high - 1] - levels[low] < min(below, above):
            is_outer = (levels < levels[low]) | (levels > levels[high - 1])
            is_code |= is_outer & repeats[is_outer].any()
    return is_code


def _best_power(cells: Array, weights: Array, labels: Array, price: float) -> Power:
    """With a mean and a variance for each group. A change of shape has a price, in nats."""
    total, sizes = weights.sum(), np.bincount(labels, weights) + 1e-300

    def log_likelihood(power: Power) -> float:
        own = power.forward(cells)
        own -= (np.bincount(labels, weights * own) / sizes)[labels]
        squares = np.bincount(labels, weights * own * own)
        # A few pseudo-counts, or a group of equal values would decide.
        variances = (squares + 3 * squares.sum() / total) / (sizes + 3) + 1e-300
        return float(weights @ power.log_slopes(cells) - sizes @ np.log(variances) / 2)

    order = np.argsort(cells)
    ends = [_edge_and_unit(cells[o], weights[o]) for o in (order, order[::-1])]
    powers = [Power(*end, exponent) for end in ends for exponent in _EXPONENTS]
    scores = list(map(log_likelihood, powers))
    plain = Power(ends[0][0], abs(ends[0][1]))
    gain = max(scores) - log_likelihood(plain)
    return powers[int(np.argmax(scores))] if gain > price else plain


def _edge_and_unit(ordered: Array, weights: Array) -> tuple[float, float]:
    shares = np.cumsum(weights * (ordered != ordered[0]))
    inside = np.searchsorted(shares, _UNIT_SHARE * shares[-1] * (1 + 1e-9))
    return float(ordered[0]), float(ordered[inside] - ordered[0])
