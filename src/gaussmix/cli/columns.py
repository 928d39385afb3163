"""The columns of one part: which a model takes, and their values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.cli.terminal import counted, listed, note
from gaussmix.engines.base import LARGEST_VALUE
from gaussmix.io import Features, Table, TableError
from gaussmix.io._table import folded


def features(table: Table, columns: list[str] | None, exclude: Sequence[str] = ()) -> Features:
    """As `Table.features`, with each row's line in the file as the index."""
    X, left_out = table.features(columns, exclude)
    # The library would refuse such a cell too, but cannot say on which line it is.
    if (huge := np.abs(X.to_numpy()) > LARGEST_VALUE).any():
        row, column = np.argwhere(huge)[0]
        name = X.columns[column]
        raise TableError(
            f"{table.locate(row, name)}: {table.spelled(name)[row]!r} is too large; "
            f"values must lie within ±{LARGEST_VALUE:g}"
        )
    lines = pd.RangeIndex(table.line(0), table.line(len(X) - 1) + 1)  # which takes no room
    if table.lines is not None and len(lines) > len(X):
        lines = table.lines[: len(X)].to_numpy()
    return Features(X.set_axis(lines), left_out)


def is_empty(X: pd.DataFrame) -> Any:
    return np.isnan(X.to_numpy()).all(axis=1)


def matching(
    table: Table, names: Sequence[str] | None, count: int, chosen: list[str] | None = None
) -> dict[str, Any]:
    """From `count` columns here to a model's: by name if both have names, and else by position."""
    if chosen:
        found = table.find_all(split_names(table, chosen))
    elif names is not None and (table.has_header or set(names) <= set(table.columns)):
        found = table.find_all(names, by_place=False)
    else:
        found = list(table.features().frame.columns)
        if names is not None and len(found) == count:
            note(f"{table.name} has no header: taking its columns as {listed(names)}.")
    if len(found) != count:
        raise TableError(
            f"the model takes {counted(count, 'column')}, but {table.name} gives {len(found)}: "
            + listed(found)
        )
    return dict(zip(found, range(count) if names is None else names, strict=True))


def renamed(table: Table, columns: dict[str, Any]) -> pd.DataFrame:
    """The values of the columns that `matching` found, under the model's names."""
    return features(table, list(columns)).frame.set_axis(list(columns.values()), axis=1)


def weights(table: Table, column: str) -> Any:
    values = table.features([column]).frame.iloc[:, 0].to_numpy()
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
