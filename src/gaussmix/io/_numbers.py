"""Which cells are numbers, and which are blanks."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", r"\n"})
BLANKS = MISSING | {"?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "none"}
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_THOUSANDS = {".": f"[,{_SPACERS}]", ",": f"[.{_SPACERS}]"}
_NUMBER = {
    mark: re.compile(
        rf"^[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+−]?[0-9]+)?$"
    )
    for mark, group in _THOUSANDS.items()
}
NUMBER_PATTERN = "|".join(number.pattern for number in _NUMBER.values())
_match_number = re.compile(NUMBER_PATTERN).match


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return _match_number(cell.strip()) is not None


def is_text(cell: str) -> bool:
    return cell.strip().lower() not in BLANKS and not is_number(cell)


def decimal_mark(cells: Iterable[str], separator: str | None) -> str | None:
    """The decimal mark that the cells call for, or None if they leave it open."""
    numbers = list(filter(_match_number, map(str.strip, cells)))
    points, commas = (sum(map(bool, map(_NUMBER[mark].match, numbers))) for mark in ".,")
    if points != commas:
        return "." if points > commas else ","
    # Semicolons are what spreadsheets write where 1.234 means a thousand and more.
    return None if separator == ";" or any("," in cell for cell in numbers) else "."


def blank_mask(cells: pl.Series, blanks: frozenset[str] = BLANKS) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(blanks).fill_null(True)


def to_floats(cells: pl.Series, mark: str) -> pl.Series:
    """Parse text under one decimal mark; whatever is not a number becomes null."""
    cells = cells.str.strip_chars()
    plain = cells.str.replace_all(_THOUSANDS[mark], "").str.replace(",", ".", literal=True)
    values = plain.str.replace_all("−", "-", literal=True).cast(pl.Float64, strict=False)
    return values.set(~cells.str.contains(_NUMBER[mark].pattern).fill_null(False), None)


class Reading(NamedTuple):
    """A column read as numbers: its values, and the rows that are neither numbers nor blanks."""

    values: pl.Series
    strays: pl.Series

    @classmethod
    def of(cls, cells: pl.Series, mark: str) -> "Reading":
        if cells.dtype != pl.String and not cells.dtype.is_numeric():
            nothing = pl.Series(cells.name, dtype=pl.Float64).clear(len(cells))
            return cls(nothing, cells.is_not_null().arg_true())
        has_commas = mark == "," and cells.dtype == pl.String
        values = to_floats(cells, mark) if has_commas else cells.cast(pl.Float64, strict=False)
        if values.count() == cells.count() and math.isfinite(values.sum()):
            return cls(values, pl.Series(dtype=pl.UInt32))
        rows = (~values.is_finite().fill_null(False) & cells.is_not_null()).arg_true()
        odd = cells.gather(rows).cast(pl.String)  # few as a rule, so they can take the slow way
        found = to_floats(odd, mark)
        found = found.set(~found.is_finite().fill_null(True), None)
        return cls(
            values.clone().scatter(rows, found), rows.filter(found.is_null() & ~blank_mask(odd))
        )


def doubtful_thousands(
    cells: pl.Series, values: pl.Series, mark: str, separator: str | None
) -> Iterable[int]:
    """The rows of cells like 20,125 among 20.13, whose thousands mark may be a decimal one.

    A whole column of them is doubtful too, unless they are quoted between commas.
    """
    other = "," if mark == "." else "."
    if not (marked := cells.str.contains(other, literal=True)).any():
        return ()
    marked &= values.is_not_null()
    either = marked & cells.str.contains(rf"^\s*[-+−]?\d{{1,3}}[{other}]\d{{3}}\s*$")
    if (marked & ~either).any():  # A cell like 1,200.5 shows that the column does group digits.
        return ()
    rest = values.filter(~either).drop_nulls().abs()
    if (rest != rest.floor()).any():
        return either.arg_true()
    far = values.abs() / 100 > (rest.max() or 0)
    return (either & far).arg_true() if either.sum() < len(rest) or separator != "," else ()


def exact_numbers(cells: pl.Series, mark: str | None) -> pl.Series:
    """Text as numbers, if nothing is lost by that: +49, 007, 2E3 and 1.10 beside 1.1 are codes."""
    point, whole = mark or ".", r"0|[1-9][0-9]{0,14}"
    grouped = rf"[1-9][0-9]{{0,2}}({_THOUSANDS[point]}[0-9]{{3}}){{1,4}}"
    fraction = rf"|({whole}|{grouped})?[{point}][0-9]+([eE][-+]?[0-9]+)?" * bool(mark)
    plain = cells.str.contains(rf"^ *-?(({whole})([eE][-+][0-9]+)?{fraction}) *$")
    filled = cells.filter(plain)
    if filled.is_empty() or not blank_mask(cells.filter(~plain), MISSING).all():
        return cells
    decimals = filled.str.len_bytes() - filled.str.find(point, literal=True)
    padded = r"|[.,][0-9]+0$" * (decimals.n_unique() > 1)
    if filled.str.contains(rf"[1-9][0-9.,]{{18}}${padded}").any():  # A float has 17 digits.
        return cells
    integers = cells.cast(pl.Int64, strict=False)
    return integers if integers.count() == len(filled) else Reading.of(cells, point).values


def settled(values: pl.Series, cells: pl.Series) -> pl.Series:
    """A column in one type: its values, unless a cell that has none says more than "missing"."""
    if values.count() in (0, cells.count()):
        return values if values.count() else cells
    return values if blank_mask(cells.filter(values.is_null()), MISSING).all() else cells
