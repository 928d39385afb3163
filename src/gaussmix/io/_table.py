"""A table's cells, and the choice of features among its columns."""

import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gaussmix.io._errors import TableError
from gaussmix.io._identifiers import is_identifier
from gaussmix.io._numbers import Reading, doubtful_thousands, exact_numbers, settled, to_floats
from gaussmix.io._totals import LAST_ROWS, find_total

if TYPE_CHECKING:  # It is slow to import, and `gaussmix predict` does without it.
    import pandas as pd


class Features(NamedTuple):
    """Float columns with NaN for blanks, and the reason for each column that was left out."""

    frame: "pd.DataFrame"
    left_out: dict[str, str]


@dataclass(frozen=True, eq=False, repr=False)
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

    parsed: pl.DataFrame
    name: str = "table"
    path: Path | None = None
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    lines: pl.Series | None = None  # None for a format with types
    first_row: int = 0  # in such a file, if this is only a part of it
    separator: str | None = None
    decimal: str | None = "."
    decimal_is_given: bool = False
    footer: int | None = None
    spell: Callable[[], pl.DataFrame] | None = None
    stored: Mapping[str, pl.Series] = field(default_factory=dict)  # a worksheet's own values
    partitions: tuple[str, ...] = ()  # columns that come from the names of folders

    def __len__(self) -> int:
        return len(self.parsed)

    @cached_property
    def columns(self) -> list[str]:
        return self.parsed.columns

    @cached_property
    def _by_name(self) -> dict[str, pl.Series]:
        return self.parsed.to_dict()

    @cached_property
    def cells(self) -> pl.DataFrame:
        """Every cell: strings as spelled for text and workbooks, else in the file's own types."""
        return self.parsed if self.spell is None else self.spell().head(len(self))

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """All columns in order: numbers where nothing is lost by that, else as spelled."""
        import pandas as pd

        typed = [settled(self.values_of(cells), cells) for cells in self.cells]
        return pd.DataFrame(
            {c.name: list(c) if c.dtype.is_nested() else c.to_numpy() for c in typed}
        )

    def values_of(self, cells: pl.Series) -> pl.Series:
        """What a column of `cells` stands for, where that is certain; null for its other cells."""
        if cells.name in self.stored:
            return self.stored[cells.name].head(len(self))
        is_untyped = self.lines is not None or cells.name in self.partitions
        return (
            exact_numbers(cells, self.decimal) if is_untyped and cells.dtype == pl.String else cells
        )

    def less_footer(self, footer: int | None, is_last: bool = True) -> "Table":
        """Only a file's last part loses rows, but `footer` sets how all of them treat totals."""
        parsed = self.parsed.head(max(0, len(self) - (footer or 0) * is_last))
        return replace(self, parsed=parsed, footer=footer)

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
        return self.text(column).to_numpy()

    def text(self, column: str) -> pl.Series:
        """`spelled` as a polars Series."""
        cells = self._by_name[self.find(column)]
        cells = self.cells[cells.name] if cells.dtype.is_float() else cells
        return as_text(cells).str.strip_chars().fill_null("")

    def features(
        self, columns: Iterable[str] | None = None, exclude: Iterable[str] = ()
    ) -> Features:
        """The given columns, or else all that hold measurements, less those in `exclude`.

        Raises
        ------
        TableError
            For a stray cell in one of them, for a totals row, or if no column remains.
        """
        import pandas as pd

        values, left_out = self.numbers(columns, exclude)
        frame = pd.DataFrame(values.to_numpy(writable=True), columns=values.columns, copy=False)
        return Features(frame, left_out)

    def numbers(
        self, columns: Iterable[str] | None = None, exclude: Iterable[str] = ()
    ) -> tuple[pl.DataFrame, dict[str, str]]:
        """`features` as a polars frame, with null for blanks."""
        excluded = set(self.find_all(exclude))
        names = self.columns if columns is None else self.find_all(columns)
        readings = {name: self.reading(name) for name in names if name not in excluded}
        left_out = {
            name: reason
            for name, reading in readings.items()
            if columns is None and (reason := self.reason_to_leave_out(name, reading))
        }
        chosen = {name: reading for name, reading in readings.items() if name not in left_out}
        if not chosen:
            reasons = [f"{name!r} is {reason}" for name, reason in left_out.items()]
            detail = "; ".join(reasons[:5]) or "all are excluded"
            raise TableError(f"{self.name} has no numeric columns to use ({detail})")
        values = pl.DataFrame([reading.values for reading in chosen.values()])
        self._reject_totals(values, {name for name in chosen if not len(chosen[name].strays)})
        for name, (_, strays) in chosen.items():
            if len(strays):
                more = f" (the first of {len(strays)} such cells)" * (len(strays) > 1)
                raise TableError(
                    f"{self._cell(strays[0], name)} is not a finite number{more}; correct or "
                    f"empty the cell{', or exclude the column' * (columns is None)}",
                    ("exclude",) * (columns is None),
                )
        return values, left_out

    def _matches(self, column: str, by_place: bool) -> list[str]:
        if column in self._by_name:
            return [column]
        wanted = folded(column)
        ends = {"first": self.columns[:1], "last": self.columns[-1:]} if by_place else {}
        return [name for name in self.columns if folded(name) == wanted] or ends.get(wanted, [])

    def reading(self, name: str) -> Reading:
        cells = self._by_name[name]
        mark, other_mark = (",", ".") if self.decimal == "," else (".", ",")
        reading = Reading.of(cells, mark)
        if cells.dtype != pl.String:
            return reading
        doubtful: Iterable[int] = ()
        if not self.decimal or len(reading.strays):  # The mark is unknown, or does not suit.
            other = Reading.of(cells, other_mark)
            if len(other.strays) < len(reading.strays):
                reading, mark = other, other_mark
            elif not (len(reading.strays) or len(other.strays)):
                doubtful = (reading.values != other.values).arg_true()
        if not (self.decimal_is_given or len(reading.strays)):
            doubtful = [*doubtful, *doubtful_thousands(cells, reading.values, mark, self.separator)]
        for row in doubtful:
            by_point, by_comma = (to_floats(cells[row : row + 1], mark)[0] for mark in ".,")
            raise TableError(
                f"{self._cell(row, name)} could be {by_point:.15g} or {by_comma:.15g}; "
                "correct the cell, or give the decimal mark, '.' or ','",
                ("decimal",),
            )
        return reading

    def reason_to_leave_out(self, name: str, reading: Reading) -> str | None:
        values, strays = reading
        if values.count() < max(len(strays), 1):
            return (
                f"text, such as {_quote(self._by_name[name][strays[0]])}"
                if len(strays)
                else "empty"
            )
        if name in self.partitions:
            return "a partition key"
        leads = not self.has_header and name == self.columns[0] and len(self.columns) > 1
        return "a row identifier" if is_identifier(name, values, leads) else None

    def _cell(self, row: int, column: str) -> str:
        return f"{self.locate(row, column)}: {_quote(self.cells[row, column])}"

    def _reject_totals(self, values: pl.DataFrame, clean: set[str]) -> None:
        text = [c for c in self.parsed if c.dtype == pl.String and c.name not in clean]
        if self.footer == 0 or not (total := find_total(text, values)):
            return
        found = f"{self._cell(*total)} looks like part of a totals row"
        if self.footer:
            warnings.warn(f"{found}, but is read as data", stacklevel=3)
            return
        fix = "give the number of footer rows to drop (0 keeps them all)"
        if total[0] < len(self) - LAST_ROWS:
            fix = "give a footer of 0 if it is data"
        raise TableError(f"{found}; delete the row, or {fix}", ("footer",))


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        kind = cells.dtype.base_type()
        raise TableError(f"the column {cells.name!r} is of type {kind}, which only .parquet holds")
    return cells.dt.to_string("iso") if cells.dtype == pl.Duration else cells.cast(pl.String)


def folded(text: str) -> str:
    """Text without the differences that people overlook: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _quote(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")
