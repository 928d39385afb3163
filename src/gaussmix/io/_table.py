"""A table's cells, and the choice of features among its columns."""

import math
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from gaussmix.io._errors import TableError
from gaussmix.io._identifiers import is_identifier
from gaussmix.io._numbers import blank_mask, doubtful_thousands, to_floats
from gaussmix.io._totals import LAST_ROWS, find_total


class Features(NamedTuple):
    """Float columns with NaN for blanks, and the reason for each column that was left out."""

    frame: pd.DataFrame
    left_out: dict[str, str]


class _Reading(NamedTuple):
    """A column read as numbers: its values, and the rows that are neither numbers nor blanks."""

    values: pl.Series
    strays: pl.Series

    @property
    def is_numeric(self) -> bool:
        return self.values.count() >= max(len(self.strays), 1)


@dataclass(frozen=True, eq=False)
class Table:
    """What `read_table` found in a file. Rows count from 0.

    Attributes
    ----------
    name : str
        The file, for messages.
    path : Path or None
        None for standard input.
    has_header : bool
        If false, the columns are called x1, x2 and so on.
    notes : list of str
        What was skipped or chosen, to tell the user.
    """

    parsed: pl.DataFrame = field(repr=False)
    name: str = "table"
    path: Path | None = None
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    lines: pl.Series | None = field(default=None, repr=False)
    decimal: str | None = "."
    decimal_is_given: bool = False
    check_totals: bool = True
    warn_of_totals: bool = False
    spell: Callable[[], pl.DataFrame] | None = field(default=None, repr=False)
    first_row: int = field(default=0, repr=False)  # in the file, if this is only a part of it

    def __len__(self) -> int:
        return len(self.parsed)

    @cached_property
    def columns(self) -> list[str]:
        return self.parsed.columns

    @cached_property
    def _column_set(self) -> frozenset[str]:
        return frozenset(self.columns)

    @cached_property
    def cells(self) -> pl.DataFrame:
        """Every cell: strings as spelled for text and workbooks, else in the file's own types."""
        return self.parsed if self.spell is None else self.spell().head(len(self))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All columns in order: numbers where nothing is lost by that, else as spelled."""
        return pd.DataFrame({cells.name: cells.to_numpy() for cells in self.typed_cells()})

    def line(self, row: int) -> int:
        """The line of the file, or row of the sheet, on which a row starts."""
        return self.first_row + int(row) + 1 if self.lines is None else self.lines[int(row)]

    def locate(self, row: int, column: str | None = None) -> str:
        """A place in the file, to begin a message with."""
        place = f"{self.name}, {'row' if self.lines is None else 'line'} {self.line(row)}"
        return place if column is None else f"{place}, column {column!r}"

    def find(self, column: str) -> str:
        """The name of a column given in any letter case, or as "first" or "last"."""
        return self.find_all([column])[0]

    def find_all(self, columns: Iterable[str], by_place: bool = True) -> list[str]:
        """`find` for several columns, with all that are missing in one error.

        Without `by_place`, "first" and "last" are names like any other.
        """
        matches = {column: self._matches(column, by_place) for column in columns}
        if missing := [repr(column) for column, names in matches.items() if not names]:
            known = ", ".join(map(repr, self.columns[:20])) + ", ..." * (len(self.columns) > 20)
            raise TableError(f"{self.name} has no column {', '.join(missing)}; it has {known}")
        for column, names in matches.items():
            if len(names) > 1:
                raise TableError(f"{self.name}: {column!r} could be any of {names}; match its case")
        return list(dict.fromkeys(names[0] for names in matches.values()))

    def spelled(self, column: str) -> NDArray[np.object_]:
        """A column's cells as strings, less outer spaces. Only an empty cell gives ``""``."""
        cells = self.cells[self.find(column)]
        return cells.cast(pl.String).str.strip_chars().fill_null("").to_numpy()

    def features(
        self, columns: Iterable[str] | None = None, exclude: Iterable[str] = ()
    ) -> Features:
        """The given columns, or else all that hold measurements, less those in `exclude`.

        Raises
        ------
        TableError
            For a stray cell in one of them, for a totals row, or if no column remains.
        """
        excluded = self.find_all(exclude)
        names = self.columns if columns is None else self.find_all(columns)
        readings = {name: self._read(name) for name in names if name not in excluded}
        left_out = {
            name: reason
            for name, reading in readings.items()
            if columns is None and (reason := self._reason_to_leave_out(name, reading))
        }
        chosen = {name: reading for name, reading in readings.items() if name not in left_out}
        if not chosen:
            reasons = [f"{name!r} is {reason}" for name, reason in left_out.items()]
            detail = "; ".join(reasons[:5]) or "all are excluded"
            raise TableError(f"{self.name} has no numeric columns to use ({detail})")
        values = pl.DataFrame([reading.values for reading in chosen.values()])
        self._reject_totals(values, [name for name in chosen if not len(chosen[name].strays)])
        for name, reading in chosen.items():
            self._reject_strays(name, reading.strays, optional=columns is None)
        frame = pd.DataFrame(values.to_numpy(writable=True), columns=values.columns, copy=False)
        return Features(frame, left_out)

    def typed_cells(self) -> pl.DataFrame:
        """`cells`, with each column of text turned into numbers if that loses nothing."""
        return pl.DataFrame([self._typed(cells) for cells in self.cells])

    def _typed(self, cells: pl.Series) -> pl.Series:
        # Codes such as 007, and those too long for a float, would not survive as numbers.
        if cells.dtype != pl.String or cells.str.contains(r"^\s*(0\d|-?\d{16,}\s*$)").any():
            return cells
        try:
            values, strays = self._read(cells.name)
        except TableError:
            return cells
        if len(strays) or not values.count():
            return cells
        whole = cells.cast(pl.Int64, strict=False)
        return whole if (whole.cast(pl.Float64).eq_missing(values)).all() else values

    def _matches(self, column: str, by_place: bool) -> list[str]:
        if column in self._column_set:
            return [column]
        wanted = folded(column)
        ends = {"first": self.columns[:1], "last": self.columns[-1:]} if by_place else {}
        return [name for name in self.columns if folded(name) == wanted] or ends.get(wanted, [])

    def _read(self, name: str) -> _Reading:
        cells = self.parsed[name]
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64)
            if math.isfinite(values.sum()):
                return _Reading(values, pl.Series(dtype=pl.UInt32))
            return _Reading(values.fill_nan(None), values.is_infinite().arg_true())
        if cells.dtype not in (pl.String, pl.Null):
            nothing = pl.Series(name, dtype=pl.Float64).extend_constant(None, len(cells))
            return _Reading(nothing, cells.is_not_null().arg_true())
        cells = cells.cast(pl.String)
        mark, other_mark = (",", ".") if self.decimal == "," else (".", ",")
        reading = _read_text(cells, mark)
        if not self.decimal or len(reading.strays):
            # The file's decimal mark is unknown, or does not suit this column.
            other = _read_text(cells, other_mark)
            if not (len(reading.strays) or len(other.strays)):
                self._reject_ambiguity(name, (reading.values != other.values).arg_true())
            if len(other.strays) < len(reading.strays):
                reading, mark = other, other_mark
        if not (self.decimal_is_given or len(reading.strays)):
            self._reject_ambiguity(name, doubtful_thousands(cells, reading.values, mark))
        return reading

    def _reason_to_leave_out(self, name: str, reading: _Reading) -> str | None:
        if not (reading.is_numeric or len(reading.strays)):
            return "empty"
        if not reading.is_numeric:
            return f"text, such as {_quote(self.parsed[reading.strays[0], name])}"
        leads = not self.has_header and name == self.columns[0] and len(self.columns) > 1
        if is_identifier(name, reading.values, leads_headless_table=leads):
            return "a row identifier"
        return None

    def _cell(self, row: int, column: str) -> str:
        return _quote(self.cells[row, column])

    def _reject_ambiguity(self, name: str, rows: pl.Series) -> None:
        if len(rows):
            row = rows[0]
            by_point, by_comma = (to_floats(self.parsed[name][row : row + 1], m)[0] for m in ".,")
            raise TableError(
                f"{self.locate(row, name)}: {self._cell(row, name)} could be {by_point:.15g} "
                f"or {by_comma:.15g}; correct the cell, or give the decimal mark, '.' or ','",
                ("decimal",),
            )

    def _reject_strays(self, name: str, rows: pl.Series, optional: bool) -> None:
        if len(rows):
            more = f" (the first of {len(rows)} such cells)" if len(rows) > 1 else ""
            raise TableError(
                f"{self.locate(rows[0], name)}: {self._cell(rows[0], name)} is not a finite "
                f"number{more}; correct or empty the cell{', or exclude the column' * optional}",
                ("exclude",) * optional,
            )

    def _reject_totals(self, values: pl.DataFrame, clean: list[str]) -> None:
        if not (self.check_totals or self.warn_of_totals):
            return
        text = self.parsed.drop(clean).select(pl.col(pl.String))
        if total := find_total(text, values):
            found = f"{self.locate(*total)}: {self._cell(*total)} looks like part of a totals row"
            if not self.check_totals:
                warnings.warn(f"{found}, but is read as data", stacklevel=3)
                return
            fix = "give the number of footer rows to drop (0 keeps them all)"
            if total[0] < len(self) - LAST_ROWS:
                fix = "give a footer of 0 if it is data"
            raise TableError(f"{found}; delete the row, or {fix}", ("footer",))


def folded(text: str) -> str:
    """Text without the differences that people overlook: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _quote(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _read_text(cells: pl.Series, mark: str) -> _Reading:
    values = to_floats(cells, mark)
    unread = (values.is_null() & cells.is_not_null()).arg_true()
    return _Reading(values, unread.filter(~blank_mask(cells.gather(unread))))
