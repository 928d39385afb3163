"""Opening the data: from a file to the rows, labels and weights that a model takes."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gaussmix.cli.options import Reading, Roles
from gaussmix.cli.terminal import counted, listed, note
from gaussmix.engines.base import LARGEST_VALUE
from gaussmix.io import Table, TableError, read_table
from gaussmix.io._table import folded

NO_LABEL = ""
NO_VALUES, NO_WEIGHT = "no values", "a weight of 0"  # why a row is left out


class Rows(NamedTuple):
    """Some rows of a table. The index of X holds their positions in it."""

    table: Table
    X: pd.DataFrame
    labels: pd.Series | None = None
    weights: NDArray[Any] | None = None

    def take(self, mask: Any) -> "Rows":
        if mask.all():
            return self
        return Rows(self.table, *(None if part is None else part[mask] for part in self[1:]))

    @property
    def unit(self) -> str:
        return "row" if self.table.lines is None else "line"

    def lines(self) -> NDArray[Any]:
        """Where each row is in the file, counting from 1."""
        rows = self.X.index.to_numpy()
        lines = self.table.lines
        return self.table.first_row + rows + 1 if lines is None else lines.to_numpy()[rows]

    def where(self) -> str:
        """Such as "lines 3, 17", for a message."""
        return f"{self.unit}{'s' * (len(self.X) > 1)} {listed(self.lines().tolist())}"

    def without(self, mask: Any, lack: str) -> "Rows":
        """Drop some rows, and say which."""
        if mask.all():
            raise TableError(f"{self.table.name}: every row has {lack}")
        if mask.any():
            found = self.take(mask)
            count = counted(len(found.X), "row")
            remark_on(self.table, f"left out {count} with {lack} ({found.where()})")
        return self.take(~mask)


def reading_options(reading: Reading) -> dict[str, Any]:
    if reading.separator in ("tab", r"\t"):  # A tab is hard to type in a shell.
        reading = reading._replace(separator="\t")
    return reading._asdict()


def open_table(source: str, reading: Reading) -> Table:
    table = read_table(source, **reading_options(reading))
    for remark in table.notes:
        note(f"{table.name}: {remark}")
    return table


def open_training(source: str, reading: Reading, roles: Roles) -> Rows:
    """All the rows, with the columns in the roles that were asked for."""
    return training_rows(open_table(source, reading), roles)


def training_rows(table: Table, roles: Roles, labelled: bool = True) -> Rows:
    special = [name for name in (roles.label, roles.weights) if name is not None]
    excluded = _names(table, roles.exclude) or []
    X, left_out = table.features(_names(table, roles.columns), special + excluded)
    if left_out:
        reasons = [f"{name} ({why})" for name, why in left_out.items()]
        remark_on(table, f"left out {listed(reasons)}")
    _check_range(table, X)
    labels = labels_of(table, roles.label) if labelled and roles.label is not None else None
    weights = None if roles.weights is None else _weights_of(table, roles.weights)
    return Rows(table, X, labels, weights)


def empty_rows(X: pd.DataFrame) -> NDArray[np.bool_]:
    return X.isna().to_numpy().all(axis=1)


def informative(rows: Rows) -> Rows:
    """The rows that have something to teach a model."""
    rows = rows.without(empty_rows(rows.X), NO_VALUES)
    if rows.weights is not None:
        rows = rows.without(rows.weights == 0, NO_WEIGHT)
    return rows


def check_holdout(share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise ValueError(f"--holdout takes a share between 0 and 1, such as 0.4; not {share:g}")


def split(rows: Rows, share: float | None, seed: int, by_class: bool) -> tuple[Rows, Rows | None]:
    """Training rows, and a random share for testing. By class, each keeps a row to train on."""
    if share is None:
        return rows, None
    check_holdout(share)
    rng, held = np.random.default_rng(seed), np.zeros(len(rows.X), bool)
    groups = np.asarray(rows.labels) if by_class else np.zeros(len(held))
    for group, members in pd.Series(held).groupby(groups).indices.items():
        if group != NO_LABEL:
            count = min(round(share * len(members)), len(members) - 1)
            held[rng.choice(members, count, replace=False)] = True
    if not held.any():
        raise ValueError(f"--holdout {share:g} of {counted(len(held), 'row')} leaves none to test")
    return rows.take(~held), rows.take(held)


def matching_columns(
    table: Table, names: list[str] | None, count: int, chosen: list[str] | None = None
) -> pd.DataFrame:
    """`model_columns`, under the model's names."""
    X = model_columns(table, names, count, chosen)
    return X.set_axis(range(count) if names is None else names, axis=1)


def model_columns(
    table: Table, names: list[str] | None, count: int, chosen: list[str] | None
) -> pd.DataFrame:
    """A model's `count` columns: by name if both sides have names, and else by position."""
    if chosen:
        X = table.features(_names(table, chosen)).frame
    elif names is not None and (table.has_header or set(names) <= set(table.columns)):
        X = table.features(table.find_all(names, by_place=False)).frame
    else:
        X = table.features().frame
        if names is not None and X.shape[1] == count:
            note(f"{table.name} has no header: taking its columns as {listed(names)}.")
    if X.shape[1] != count:
        raise TableError(
            f"the model takes {counted(count, 'column')}, but {table.name} gives {X.shape[1]}: "
            f"{listed(list(X.columns))}"
        )
    _check_range(table, X)
    return X


def labels_of(table: Table, column: str) -> pd.Series:
    name = table.find(column)
    labels = pd.Series(table.spelled(name), dtype=object, name=name if table.has_header else None)
    if (labels == NO_LABEL).all():
        raise TableError(f"{table.name}: the column {name!r} holds no labels")
    spellings: dict[str, str] = {}
    for label in labels.value_counts().index:  # The rarer spelling is the likelier slip.
        if (first := spellings.setdefault(folded(label).rstrip("."), label)) != label:
            place = table.locate((labels == label).argmax(), name)
            message = f"{place}: {label!r} counts as a class apart from {first!r}"
            warnings.warn(message, stacklevel=1)
            break
    return labels


def remark_on(table: Table, remark: str) -> None:
    """Say it now, and keep it for the report."""
    table.notes.append(remark)
    note(f"{table.name}: {remark}")


def _check_range(table: Table, X: pd.DataFrame) -> None:
    """The library would refuse such a cell too, but cannot say on which line it is."""
    for name, cells in X.items():
        if len(rows := np.flatnonzero(np.abs(cells.to_numpy()) > LARGEST_VALUE)):
            raise TableError(
                f"{table.locate(rows[0], name)}: {table.spelled(name)[rows[0]]!r} is too large; "
                f"values must lie within ±{LARGEST_VALUE:g}"
            )


def _weights_of(table: Table, column: str) -> NDArray[Any]:
    weights = table.features([column]).frame.iloc[:, 0].to_numpy()
    if len(faulty := np.flatnonzero(~(weights >= 0))):
        raise TableError(
            f"{table.locate(faulty[0], table.find(column))}: a weight must be 0 or more, "
            f"not {table.spelled(column)[faulty[0]]!r}"
        )
    return weights


def _names(table: Table, given: list[str] | None) -> list[str] | None:
    """An option may be repeated or hold a list, and a name may itself hold a comma."""
    if not given:
        return None
    whole = set(map(folded, table.columns))
    return [
        name
        for text in given
        for name in ([text] if folded(text) in whole else text.split(","))
        if name.strip()
    ]
