"""A model for each column of a table, and the rows that components are then fitted to.

A table arrives as floats, with text replaced by its position among the column's words. Encoded,
it has the numbers first and then the categories, as in components/mixed.py.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.model.statistics import Array

NUMBER, SKEWED, INFLATED, CATEGORY, IGNORED = KINDS = (
    "number",
    "skewed",
    "inflated",
    "category",
    "ignored",
)
FEW_VALUES = 7  # A column of numbers with no more is a code, a flag or a rating.


class Power(NamedTuple):
    """Box and Cox's transform of 1 + u, where u = (x − edge) / unit; and u itself where u < 0.

    So it maps the whole line onto itself, whatever the column's origin, unit and direction.
    """

    edge: float = 0.0  # where the column's short tail ends
    unit: float = 1.0  # negative if the long tail is the lower one
    exponent: float = 1.0  # from 0, the logarithm, to 1, no change of shape

    def forward(self, values: Array) -> Array:
        u, exponent = (values - self.edge) / self.unit, self.exponent
        if exponent != 1:
            logs = np.log1p(np.maximum(u, 0))
            u = (np.expm1(exponent * logs) / exponent if exponent else logs) + np.minimum(u, 0)
        return u * math.copysign(1, self.unit)

    def back(self, values: Array) -> Array:
        u, exponent = values * math.copysign(1, self.unit), self.exponent
        if exponent != 1:
            tail = np.maximum(u, 0)
            u = np.expm1(np.log1p(exponent * tail) / exponent if exponent else tail) + (u - tail)
        return self.edge + self.unit * u

    def log_slopes(self, values: Array) -> Array:
        """The Jacobian. NaN stays so."""
        logs = np.log1p(np.maximum((values - self.edge) / self.unit, 0))
        return (self.exponent - 1) * logs - math.log(abs(self.unit))


AS_IT_IS = Power()  # for the columns of a wide table that share a unit


class Column(NamedTuple):
    """An inflated column is a category, off or on each spike, and a number that is blank on one."""

    power: Power | None = None  # None unless it has a number
    spikes: tuple[float, ...] = ()  # values with a probability of their own, in order
    levels: tuple[float, ...] = ()  # in order
    leader: int | None = None  # a column that this one repeats, so that it is not encoded
    lookup: tuple[int, ...] = ()  # its own level at each of the leader's, or in each band
    bands: tuple[tuple[float, float], ...] = ()  # of a leading number: the least and greatest seen

    @property
    def kind(self) -> str:
        if self.power is None:
            return CATEGORY if self.levels else IGNORED
        return INFLATED if self.spikes else NUMBER if self.power[2] == 1 else SKEWED

    @property
    def n_levels(self) -> int:
        return 1 + len(self.spikes) if self.spikes else len(self.levels)

    @property
    def cuts(self) -> Array:
        """Halfway between the bands."""
        return np.ravel(self.bands)[1:-1].reshape(-1, 2).mean(axis=1)

    def amounts(self, cells: Array) -> Array:
        return np.where(self.codes(cells) > 0, np.nan, cells) if self.spikes else cells

    def without_codes(self, cells: Array) -> Array:
        """Blanks for any codes for "missing": spikes further from the amounts than their range."""
        if not self.spikes or np.isnan(amounts := self.amounts(cells)).all():
            return cells
        low, high = np.nanmin(amounts), np.nanmax(amounts)
        is_far = np.maximum(low - cells, cells - high) > high - low
        return np.where(is_far & (cells != 0), np.nan, cells)

    def codes(self, cells: Array) -> Array:
        """A value that is no level is a blank."""
        known = np.array(self.spikes or self.levels)
        nearest = np.searchsorted((known[1:] + known[:-1]) / 2, cells)
        is_known = _is_same(cells, known[nearest])
        if self.spikes:
            return np.where(np.isnan(cells), np.nan, is_known * (1 + nearest))
        return np.where(is_known, nearest, np.nan)


class Encoding:
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = tuple(columns)
        self.powers = {j: c.power for j, c in enumerate(columns) if c.power is not None}
        self.leaders = {j: c.leader for j, c in enumerate(columns) if c.leader is not None}
        self.n_levels = {
            j: c.n_levels for j, c in enumerate(columns) if c.n_levels and c.leader is None
        }

    @property
    def n_parameters(self) -> int:
        return sum(power.exponent != 1 for power in self.powers.values())

    def forward(self, rows: Array) -> Array:
        encoded = np.empty((len(self.powers) + len(self.n_levels), len(rows)))
        for i, (j, power) in enumerate(self.powers.items()):
            encoded[i] = power.forward(self.columns[j].amounts(rows[:, j]))
        for i, j in enumerate(self.n_levels, len(self.powers)):
            encoded[i] = self._codes(j, rows)
        return encoded.T

    def _codes(self, j: int, rows: Array) -> Array:
        """A blank takes its level from the columns that follow it, if only one fits."""
        codes = self.columns[j].codes(rows[:, j])
        if j in self.leaders.values():
            blanks = np.flatnonzero(np.isnan(codes))
            left = self.possible(j, rows[blanks])
            codes[blanks] = np.where(left.sum(axis=1) == 1, left.argmax(axis=1), np.nan)
        return codes

    def possible(self, j: int, rows: Array) -> Array:
        """(rows, levels): those of a category that agree with the columns that follow it."""
        agrees = np.ones((len(rows), self.columns[j].n_levels), bool)
        for follower, column in enumerate(self.columns):
            if column.leader == j and not column.bands:
                codes = column.codes(rows[:, [follower]])
                agrees &= np.isnan(codes) | (codes == column.lookup)
        return agrees

    def without_codes(self, rows: Array) -> Array:
        return np.column_stack([*map(Column.without_codes, self.columns, rows.T)])

    def back(self, encoded: Array, known: Array | None = None) -> Array:
        """From complete rows. An ignored column is blank. Numbers keep to any `known` bands."""
        rows = np.full((len(encoded), len(self.columns)), np.nan)
        for i, (j, power) in enumerate(self.powers.items()):
            rows[:, j] = power.back(encoded[:, i])
        amounts = rows.copy()  # before the spikes
        for i, j in enumerate(self.n_levels, len(self.powers)):
            column, codes = self.columns[j], encoded[:, i].astype(np.intp)
            values = np.take(column.levels or (np.nan, *column.spikes), codes)
            rows[:, j] = np.where(np.isnan(values), rows[:, j], values)
        for j, leader in self.leaders.items():
            own, cells = self.columns[j], rows[:, leader]
            if own.bands and known is not None:
                codes = np.where(np.isnan(known[:, leader]), self._codes(j, known), np.nan)
                for level, band in zip(own.lookup, own.bands, strict=True):
                    is_off = (codes == level) & (cells != cells.clip(*band))
                    cells[is_off] = amounts[is_off, leader].clip(*band)
        for j in sorted(self.leaders, key=lambda j: not self.columns[j].bands):  # Bands may lead.
            own, cells = self.columns[j], rows[:, (leader := self.leaders[j])]
            codes = own.cuts.searchsorted(cells) if own.bands else self.columns[leader].codes(cells)
            rows[:, j] = np.take(own.levels, own.lookup)[codes.astype(np.intp)]
        return rows

    def with_indicators(self, rows: Array) -> Array:
        """All numbers: a category becomes a yes/no column for each level but the first."""
        encoded, d = self.forward(rows), len(self.powers)
        marks = (
            np.where(np.isnan(codes), np.nan, codes == level)
            for codes, count in zip(encoded.T[d:], self.n_levels.values(), strict=True)
            for level in range(1, count)
        )
        return np.column_stack([encoded[:, :d], *marks])

    def from_indicators(self, numbers: Array) -> Array:
        """Each category takes its nearest level."""
        starts = np.cumsum([len(self.powers), *(count - 1 for count in self.n_levels.values())])
        own, *marks, _ = np.split(numbers, starts, axis=1)
        codes = (np.column_stack([1 - each.sum(axis=1), each]).argmax(axis=1) for each in marks)
        return self.back(np.column_stack([own, *codes]))

    def log_jacobians(self, rows: Array) -> Array:
        """What turns each row's encoded log-density into that in the original units."""
        total = np.zeros(len(rows))
        for j, power in self.powers.items():
            total += np.nan_to_num(power.log_slopes(self.columns[j].amounts(rows[:, j])))
        return total


def _is_same(cells: Array, values: Array) -> Array:
    """A value that has been through float32 is still itself."""
    return (cells == values) | (cells == np.float32(values)) | (np.float32(cells) == values)
