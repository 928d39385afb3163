"""From a table with text to floats, by the rules for a file, and back."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.validation.host import host_array
from gaussmix.io import Table
from gaussmix.io._variables import coded, distinct_words, find_variables
from gaussmix.model.arguments import find_columns
from gaussmix.model.encoding import CATEGORY, IGNORED
from gaussmix.model.fitted import Words
from gaussmix.model.statistics import Array
from gaussmix.model.tables import Variables

_HEAD = 10_000  # rows of a lazy table, which settle what its columns hold


class Coded(NamedTuple):
    """Rows that `open_engine` takes, and what their columns hold."""

    X: Any
    variables: Variables


def has_text(X: Any) -> bool:
    """Whether it is a DataFrame with words, categories or dates."""
    if isinstance(X, pl.DataFrame):
        return not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in X.dtypes)
    is_frame = isinstance(X, pd.DataFrame) or (is_lazy(X) and hasattr(X, "columns"))
    return is_frame and any(dtype.kind in "OUmM" for dtype in X.dtypes)


def code_training(X: Any, column_kinds: Any) -> Coded:
    """Columns with names are dropped if they are left out; any others keep their places, blank."""
    given = column_kinds if isinstance(column_kinds, Mapping) else {}
    if (frame := _frame(X)) is None:
        d = np.shape(host_array(X))[-1] if column_kinds else 0
        kinds = dict(zip(find_columns(list(given), (), d), given.values(), strict=True))
        return Coded(
            X, Variables(kinds if given else dict.fromkeys(range(d), column_kinds), {}, {})
        )
    names = _names(frame)
    places = find_columns(list(given), list(frame.columns), len(names))
    asked = {names[j]: kind for j, kind in zip(places, given.values(), strict=True)}
    ignored = [name for name, kind in asked.items() if kind == IGNORED]
    head = frame.head(_HEAD, npartitions=-1) if is_lazy(frame) else frame
    used, words, left_out = find_variables(_table(head), None, ignored, asked)
    if is_lazy(frame) and words:
        words = dict(zip(words, _all_words(frame, [used[j] for j in words]), strict=True))
    kept = used if _has_names(frame) else names
    words = {kept.index(used[j]): own for j, own in words.items()}
    typed = (
        n for n, t in zip(names, frame.dtypes, strict=True) if isinstance(t, pd.CategoricalDtype)
    )
    by_name = dict.fromkeys(used if isinstance(column_kinds, str) else (), column_kinds)
    by_name |= dict.fromkeys(typed, CATEGORY) | asked
    kinds = {j: by_name[name] for j, name in enumerate(kept) if name in by_name}
    left_out |= dict.fromkeys(ignored, "as asked")
    return Coded(_floats(frame, kept, used, words)[0], Variables(kinds, words, left_out))


def code_like(X: Any, model: Any) -> Any:
    """Columns are found by name, if both have names. Warns of levels that the model lacks."""
    words, names = model.words, model.names
    if (frame := _frame(X)) is not None:
        if not (model.columns and _has_names(frame)):
            if frame.shape[1] != len(names):
                raise ValueError(
                    f"X has {frame.shape[1]} columns, but the model takes {len(names)}."
                )
            frame = frame.rename(columns=dict(zip(frame.columns, names, strict=True)))
        used = [name for name in names if name not in model.left_out]
        X, words = _floats(frame, names, used, words)
        if not model.columns:
            X = X.values
    if isinstance(X, pd.DataFrame) or type(X) is np.ndarray:
        values = np.asarray(X)
        if values.shape[1:] == (len(names),) and values.dtype.kind in "biuf":
            for note in model.unseen(values, words):
                warnings.warn(f"In X, {note}.", stacklevel=4)
    return X


def decoded(values: Array, model: Any) -> Any:
    """In the original levels: a DataFrame, unless the model has neither names nor text."""
    if not (model.columns or model.words):
        return values
    columns: list[Any] = list(values.T)
    for j, words in model.words.items():
        levels = [word == "true" for word in words] if {*words} <= {"true", "false"} else words
        columns[j] = pd.Series(levels).reindex(columns[j]).to_numpy()
    return pd.DataFrame(dict(zip(model.columns or range(len(columns)), columns, strict=True)))


def filled(cells: pd.Series, blanks: Array, values: pd.Series) -> pd.Series:
    """In the column's own type if that holds the values, as integers do not hold a mean."""
    try:
        return cells.mask(blanks, values.to_numpy())
    except (TypeError, ValueError):
        wider = "Float64" if cells.dtype.kind in "iuf" else object
        return cells.astype(wider).mask(blanks, values.to_numpy())


def _frame(X: Any) -> Any:
    """As a pandas or Dask DataFrame; None for what can only hold numbers."""
    if isinstance(X, pl.DataFrame):
        return pd.DataFrame({cells.name: cells.to_numpy() for cells in X})
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        return X if len(X.columns) and (is_lazy(X) or len(X)) else None
    if isinstance(X, list | tuple | np.ndarray) and np.asarray(X).dtype.kind in "OU":
        return pd.DataFrame(X).infer_objects() if np.ndim(X) == 2 and np.size(X) else None
    return None


def _has_names(frame: Any) -> bool:
    return all(isinstance(name, str) for name in frame.columns)


def _names(frame: Any) -> list[str]:
    if not _has_names(frame):
        return [f"x{j}" for j in range(len(frame.columns))]
    if frame.columns.has_duplicates:
        raise ValueError(
            f"X has two columns called {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    return list(frame.columns)


def _table(frame: pd.DataFrame, wanted: set[str] | None = None) -> Table:
    columns = [
        _series(name, frame.iloc[:, j])
        for j, name in enumerate(_names(frame))
        if wanted is None or name in wanted
    ]
    return Table(pl.DataFrame(columns), "X", first_row=-1, footer=0, decimal_is_given=True)


def _series(name: str, cells: pd.Series) -> pl.Series:
    dtype = cells.dtype
    kind = (dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind
    if kind in "iuf":
        return pl.Series(name, cells.astype(float).to_numpy(), nan_to_null=True)
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} holds some.")
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r}: each argument must be a string or a number ({error})."
        ) from None
    words = pl.Series(name, [*map(str, distinct), None], pl.String)
    return (
        words.gather(codes % len(words))
        if kind not in "mM"
        else pl.Series(name, codes, pl.Int64).cast(pl.Date)
    )


def _floats(frame: Any, names: list[str], used: list[str], words: Words) -> tuple[Any, Words]:
    """A frame of these columns, of which only the `used` are read."""
    labels = names if _has_names(frame) else list(range(len(names)))
    if is_lazy(frame):
        like = pd.DataFrame(np.empty((0, len(names))), frame._meta.index, labels)
        lazily = frame.map_partitions(lambda part: _floats(part, names, used, words)[0], meta=like)
        return lazily, words
    table, place_of = _table(frame, set(used)), {name: j for j, name in enumerate(names)}
    if missing := [name for name in used if name not in table.columns]:
        raise ValueError(f"X lacks the model's columns {missing}.")
    places = [place_of[name] for name in used]
    values, longer = coded(table, used, {places.index(j): own for j, own in words.items()})
    floats = pd.DataFrame(values, frame.index, [labels[j] for j in places], copy=False)
    return floats.reindex(columns=labels), {places[j]: own for j, own in longer.items()}


def _all_words(frame: Any, names: list[str]) -> list[list[str]]:
    import dask

    in_partition = dask.delayed(lambda part: distinct_words(_table(part, set(names)), names))
    found = dask.compute(*map(in_partition, frame.to_delayed()))
    return [sorted(set().union(*each)) for each in zip(*found, strict=True)]
