"""Which cells are numbers, and which are blanks."""

import re
from collections.abc import Iterable

import polars as pl

BLANKS = frozenset(
    {"", "?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}
    | {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", r"\n"}
)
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


def blank_mask(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(BLANKS).fill_null(True)


def to_floats(cells: pl.Series, mark: str) -> pl.Series:
    """Parse text under one decimal mark; whatever is not a finite number becomes null."""
    if mark == ".":
        values = _finite(cells)
        if values.null_count() == cells.null_count():
            return values
    cells = cells.str.strip_chars()
    plain = (
        cells.str.replace_all(_THOUSANDS[mark], "")
        .str.replace(",", ".", literal=True)
        .str.replace_all("−", "-", literal=True)
    )
    return _finite(plain).set(~cells.str.contains(_NUMBER[mark].pattern).fill_null(False), None)


def doubtful_thousands(cells: pl.Series, values: pl.Series, mark: str) -> pl.Series:
    """The rows of cells like 20,125 among 20.13, whose thousands mark may be a decimal one."""
    other = "," if mark == "." else "."
    marked = cells.str.contains(other, literal=True).fill_null(False)
    if not marked.any():
        return marked.arg_true()
    either = marked & cells.str.contains(rf"^\s*[-+−]?\d{{1,3}}[{other}]\d{{3}}\s*$")
    either &= values.is_not_null()
    rest = values.filter(~either).drop_nulls().abs()
    # A cell like 1,200.5 shows that the column does group its digits.
    if (marked & ~either & values.is_not_null()).any() or not len(rest):
        return either.clear().arg_true()
    if (rest != rest.floor()).any():
        return either.arg_true()
    return (either & (values.abs() / 100 > rest.max()) & (either.sum() < len(rest))).arg_true()


def _finite(cells: pl.Series) -> pl.Series:
    values = cells.cast(pl.Float64, strict=False)
    return values.set(~values.is_finite().fill_null(True), None)
