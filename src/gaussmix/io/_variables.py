"""A table of numbers and text as one of floats, in which a word is its position in a list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gaussmix.io._errors import TableError
from gaussmix.io._identifiers import is_named_as_identifier
from gaussmix.io._numbers import MISSING, blank_mask
from gaussmix.io._table import Table, as_text
from gaussmix.model.encoding import CATEGORY, FEW_VALUES

MOST_WORDS = 100  # of a column that is taken for a category unasked
_UNKNOWN = MISSING | {"?"}  # "None" and "-" are often levels.
_SIGN = r"\p{Sc}|%"
_DATE = (
    r"^(\d{4}[-/.]\d\d?([-/.]\d\d?|$)|\d\d?:\d\d"
    r"|\d\d?[-/. ](\d\d?|\p{L}{3,9})[-/. ]\d\d|\p{L}{3,9} \d\d?, \d{4})"
)


class Variables(NamedTuple):
    """Which columns of a table a model takes."""

    names: list[str]
    words: dict[int, list[str]]  # of those that hold text
    left_out: dict[str, str]


def find_variables(
    table: Table,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    kinds: Mapping[str, str] = {},
    keep_codes: bool = False,
) -> Variables:
    """The given columns, or else all but identifiers, dates and free text.

    A column in `kinds` is not left out unasked. A category may hold any text, and no other may.
    With `keep_codes`, a category of numbers such as 01 and 02 keeps their spelling.
    """
    excluded, table = set(table.find_all(exclude)), _without_signs(table, table.columns)
    found = Variables([], {}, {})
    for name in table.columns if columns is None else table.find_all(columns):
        if name in excluded:
            continue
        reading = table.reading(name)
        reason, words = table.reason_to_leave_out(name, reading), None
        most_strays = {None: reading.values.count(), CATEGORY: 0}.get(kinds.get(name), len(table))
        if len(reading.strays) > most_strays:
            words = words_in(table, name)
            reason = "a partition key" if name in table.partitions else _no_category(table, words)
        elif keep_codes and _is_padded(table, reading.values, kinds.get(name)):
            words = words_in(table, name)
        if reason and columns is None and name not in kinds:
            found.left_out[name] = reason
            continue
        if words is not None:
            found.words[len(found.names)] = words.drop_nulls().unique().sort().to_list()
        found.names.append(name)
    if not found.names:
        reasons = [f"{name!r} is {reason}" for name, reason in found.left_out.items()]
        detail = "; ".join(reasons[:5]) or "all are excluded"
        raise TableError(f"{table.name} has no columns to use ({detail})")
    return found


def coded(
    table: Table, names: Sequence[str], words: Mapping[int, Sequence[str]]
) -> tuple[NDArray[np.float64], dict[int, list[str]]]:
    """The cells, with NaN for blanks; and the lists of words, with any new ones at their ends."""
    numeric = [j for j in range(len(names)) if j not in words]
    values, longer = np.empty((len(table), len(names)), order="F"), {}
    if chosen := [names[j] for j in numeric]:
        for j, cells in zip(numeric, _without_signs(table, chosen).numbers(chosen)[0], strict=True):
            values[:, j] = cells.to_numpy()
    for j, known in words.items():
        cells = _spelled_as(known, words_in(table, names[j]))
        longer[j] = [*known, *sorted(set(cells.drop_nulls().unique()).difference(known))]
        values[:, j] = cells.cast(pl.Enum(longer[j])).to_physical().cast(pl.Float64).to_numpy()
    return values, longer


def variable(table: Table, name: str) -> NDArray[Any] | None:
    """One column as floats or as words; None if a model would leave it out or refuse it."""
    alone = replace(table, parsed=table.parsed[[name]], footer=0, spell=lambda: table.cells)
    try:
        is_text = bool(find_variables(alone).words)
        return words_in(alone, name).to_numpy() if is_text else coded(alone, [name], {})[0][:, 0]
    except TableError:
        return None


def distinct_words(table: Table, names: list[str]) -> list[set[str]]:
    """Of one part of a larger table."""
    found = table.find_all(names, by_place=False) if len(table) else names
    return [set(words_in(table, n).drop_nulls().unique()) if len(table) else set() for n in found]


def words_in(table: Table, name: str) -> pl.Series:
    """Null for a blank. Programs spell true and false in their own ways, so those get one."""
    cells = table.parsed[name]
    cells = as_text(table.cells[name] if cells.dtype.is_float() else cells)
    spelled = cells.unique().drop_nulls()
    words = spelled.str.strip_chars().str.replace("(?i)^true$", "true")
    words = words.str.replace("(?i)^false$", "false").set(blank_mask(spelled, _UNKNOWN), None)
    return cells.replace_strict(spelled, words, default=None, return_dtype=pl.String)


def _is_padded(table: Table, values: pl.Series, kind: str | None) -> bool:
    if not (kind == CATEGORY or (kind is None and values.drop_nulls().n_unique() <= FEW_VALUES)):
        return False
    return bool(as_text(table.cells[values.name]).str.contains(r"^\s*0\d+\s*$").any())


def _spelled_as(known: Sequence[str], cells: pl.Series) -> pl.Series:
    """Spreadsheets and pandas turn the code 01 into 1 or 1.0."""
    codes = (word for word in known if word.isdecimal())
    spellings = {f"{int(code)}{end}": code for code in codes for end in ("", ".0")}
    return cells.replace({new: code for new, code in spellings.items() if new not in known})


def _no_category(table: Table, words: pl.Series) -> str | None:
    filled = words.drop_nulls()
    distinct = filled.unique()
    is_temporal = table.parsed[words.name].dtype.is_temporal()
    if is_temporal or 2 * distinct.str.contains(_DATE).sum() > len(distinct):
        return "dates or times"
    is_varied = len(distinct) > min(MOST_WORDS, max(2, len(filled) / 2))
    if is_varied and 2 * distinct.str.contains(r"\s\S+\s").sum() > len(distinct):
        return "free text"
    if is_named_as_identifier(words.name) or (is_varied and len(distinct) > 0.9 * len(filled)):
        return "a row identifier"
    return f"text with {len(distinct):,} different values" if is_varied else None


def _without_signs(table: Table, names: Iterable[str]) -> Table:
    """12% and $5 as numbers, in columns that have one such sign."""
    plain = []
    for cells in (table.parsed[name] for name in names):
        if cells.dtype == pl.String and cells.str.contains(_SIGN).any():
            pattern = rf"^\s*([-+−]?)\s*(?:{_SIGN})?\s*([-+−]?[\d.,][\d.,' ]*?)\s*(?:{_SIGN})?\s*$"
            if cells.str.extract(f"({_SIGN})").drop_nulls().n_unique() == 1:
                plain.append(cells.str.replace(pattern, "${1}${2}"))
    if not plain:
        return table
    return replace(table, parsed=table.parsed.with_columns(plain), spell=lambda: table.cells)
