"""The columns of one part: which a model takes, and their values."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussmix.cli.terminal import counted, listed, note
from gaussmix.engines.base import LARGEST_VALUE
from gaussmix.io import Table, TableError
from gaussmix.io._table import folded
from gaussmix.io._variables import coded, find_variables
from gaussmix.model.fitted import Words
from gaussmix.model.statistics import Array


class Cells(NamedTuple):
    values: Array  # NaN for blanks
    names: list[str]
    left_out: dict[str, str]


def cells(table: Table, columns: Iterable[str] | None, exclude: Sequence[str] = ()) -> Cells:
    """As `Table.features`."""
    numbers, left_out = table.numbers(columns, exclude)
    values = numbers.to_numpy(writable=True)
    return Cells(_moderate(values, table, numbers.columns), numbers.columns, left_out)


def cells_for(table: Table, names: list[str], words: Words | None) -> tuple[Array, Words]:
    """Those of a model's columns, and its words followed by any new ones."""
    if words is None:
        return cells(table, names).values, {}
    values, longer = coded(table, names, words)
    return _moderate(values, table, names), longer


def _moderate(values: Array, table: Table, names: list[str]) -> Array:
    # The library would refuse such a cell too, but cannot say on which line it is.
    if (huge := np.abs(values) > LARGEST_VALUE).any():
        row, column = np.argwhere(huge)[0]
        name = names[column]
        raise TableError(
            f"{table.locate(row, name)}: {table.spelled(name)[row]!r} is too large; "
            f"values must lie within ±{LARGEST_VALUE:g}"
        )
    return values


def is_empty(values: Array) -> Any:
    return np.isnan(values).all(axis=1)


def matching(
    table: Table,
    names: Sequence[str] | None,
    count: int,
    chosen: list[str] | None = None,
    takes_text: bool = False,
) -> list[str]:
    """The columns here for a model's `count`: by name if both have names, and else by position."""
    if chosen:
        found = table.find_all(split_names(table, chosen))
    elif names is not None and (table.has_header or set(names) <= set(table.columns)):
        found = table.find_all(names, by_place=False)
        if not table.has_header and len(table.columns) > count:
            note(f"{table.name} has no header: taking {listed(found)} of {listed(table.columns)}.")
    else:
        found = find_variables(table).names if takes_text else table.numbers()[0].columns
        if names is not None and len(found) == count:
            note(f"{table.name} has no header: taking its columns as {listed(names)}.")
    if len(found) != count:
        raise TableError(
            f"the model takes {counted(count, 'column')}, but {table.name} gives {len(found)}: "
            + listed(found)
        )
    return found


def weights(table: Table, column: str) -> Any:
    values = table.numbers([column])[0].to_series().to_numpy()
    if len(faulty := np.flatnonzero(~(values >= 0))):
        raise TableError(
            f"{table.locate(faulty[0], table.find(column))}: a weight must be 0 or more, "
            f"not {table.spelled(column)[faulty[0]]!r}"
        )
    return values


def split_names(table: Table, given: list[str] | None) -> list[str]:
    """An option may be repeated or hold a list, and a name may itself hold a comma."""
    whole = set(map(folded, table.columns))
    return [
        name
        for text in given or ()
        for name in ([text] if folded(text) in whole else text.split(","))
        if name.strip()
    ]
