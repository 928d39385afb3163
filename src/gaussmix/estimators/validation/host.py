"""Checks of data in host memory, be it the whole input or one partition of it."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, validate_data

from gaussmix.engines.cpu.mapped import View
from gaussmix.engines.cuda import on_host
from gaussmix.model.arguments import frequencies
from gaussmix.model.statistics import Array


class Labels(NamedTuple):
    """Every row's label, or for lazy labels just the distinct ones."""

    values: Array
    rows: Any  # where each value stands, or first stands
    spread: Callable[[Array], Any]  # from a code for each value to a code for each row


def row_weights(sample_weight: Any, n_rows: int) -> Array | None:
    return frequencies(host_array(sample_weight), n_rows)


def float_targets(y: Any) -> Array:
    options = {"ensure_2d": False, "ensure_min_samples": 0, "input_name": "y"}
    return check_array(host_array(y), dtype=np.float64, **options)


def is_labelled(labels: Array, marker: Any) -> Array:
    """False where a label is the marker of an unlabelled row, if there is one."""
    if marker is None:
        return np.ones(len(labels), bool)
    marked = pd.Series(labels).isin([marker, str(marker)]).to_numpy()  # NumPy makes "-1" of -1.
    return ~(marked | (pd.isna(labels) & pd.isna(marker)))


def host_values(estimator: Any, X: Any, *, reset: bool, min_rows: int = 1) -> Array:
    """X as a numeric array in host memory, copied only if it has to be."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32), copy=False), np.nan)
    values, names = _plain_frame(X := host_array(X)) or (X, None)
    # Numeric arrays stay as they are, memory maps above all: the engine converts block by block.
    is_array = type(values) in (np.ndarray, np.memmap, View)
    ready = is_array and values.ndim == 2 and values.dtype.kind in "biuf"
    if not (ready and len(X) >= min_rows and X.shape[1]):
        _refuse_dates(X)
        try:
            values = check_array(
                X,
                dtype=[np.float64, np.float32],
                ensure_all_finite=False,
                ensure_min_samples=min_rows,
                estimator=estimator,
                input_name="X",
            )
        except (ValueError, TypeError) as error:
            if place := _first_text_cell(X):
                raise type(error)(f"{error}. {place}") from None
            raise
    # scikit-learn's checks of a frame take as long as a small fit.
    own = vars(estimator)
    known = list(own["feature_names_in_"]) if "feature_names_in_" in own else None
    if ready and reset and (names or not known):
        estimator.n_features_in_ = X.shape[1]
        if names:
            estimator.feature_names_in_ = np.array(names, object)
    elif not (ready and names == known and own.get("n_features_in_") == X.shape[1]):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return values


def _plain_frame(X: Any) -> tuple[Array, list[str]] | None:
    """The cells and the names of a pandas frame of numbers, if its names are distinct strings."""
    if not isinstance(X, pd.DataFrame) or not X.columns.is_unique:
        return None
    names, cells = X.columns.tolist(), X.to_numpy()
    if cells.dtype.kind not in "biuf" or set(map(type, names)) != {str}:
        return None
    return cells if cells.dtype == np.float32 else np.asarray(cells, float), names


def host_array(data: Any) -> Any:
    """A memory map for a path, a host copy for a GPU array, and anything else as it is."""
    if not isinstance(data, str | os.PathLike):
        return on_host(data)
    path = os.fspath(data)
    if not path.lower().endswith(".npy"):
        raise ValueError(
            f"Expected an array or the path of a .npy file, not {path!r}. "
            "gaussmix.io.read_table reads other files."
        )
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers: {error}") from None


def _refuse_dates(X: Any) -> None:
    """NumPy would turn them into numbers in some unit, and a blank one into -9e18."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError("X holds dates or durations. Convert them to numbers, such as seconds.")
    if not (hasattr(X, "columns") and hasattr(X, "dtypes")):
        return
    for name, dtype in zip(X.columns, X.dtypes, strict=True):
        if getattr(dtype, "kind", "f") in "mM" or getattr(dtype, "is_temporal", bool)():
            raise ValueError(
                f"Column {name!r} holds dates or durations. Convert it to numbers, such as seconds."
            )


def _first_text_cell(X: Any) -> str | None:
    cells = np.asarray(X, dtype=object)
    if cells.ndim != 2:
        return None
    for j, name in enumerate(getattr(X, "columns", range(cells.shape[1]))):
        try:
            cells[:, j].astype(float)
        except (ValueError, TypeError):
            for row, cell in enumerate(cells[:, j]):
                if isinstance(cell, str) and not _spells_a_number(cell):
                    return f"Column {name!r} is not numeric: row {row} holds {cell!r}."
    return None


def _spells_a_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
