"""From what users pass as data to an engine, with errors that name the row and the column."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from gaussmix.engines.base import LARGEST_VALUE, Engine, UnusableCell
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.cuda import cuda_engine, is_on_gpu, on_host
from gaussmix.model.statistics import Array


def open_engine(
    estimator: Any, X: Any, sample_weight: Any = None, *, reset: bool, min_rows: int = 1
) -> Engine:
    """Check X against the estimator's columns, or with `reset` record them."""
    if is_on_gpu(X) and estimator.device != "cpu":
        # A stand-in that takes no memory gets the same checks of shape as host data.
        host_values(estimator, np.broadcast_to(0.0, X.shape), reset=reset, min_rows=min_rows)
        values, engine = X, cuda_engine
    else:
        values = host_values(estimator, X, reset=reset, min_rows=min_rows)
        engine = cuda_engine if estimator.device == "cuda" else CpuEngine
    return engine(values, row_weights(sample_weight, len(values)), estimator.n_jobs)


def row_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(on_host(sample_weight), np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    if not (weights.min() >= 0 and weights.max() < np.inf):
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has {weights[row]}."
        )
    if not weights.any():
        raise ValueError(
            "Sample weights must contain at least one non-zero number: sample_weight is all zero."
        )
    return weights


def start_labels(labels: Any, n_rows: int, n_components: int) -> Array | None:
    """Labels of any type as 0..K − 1 in sorted order, keeping -1 for a row without one."""
    if labels is None:
        return None
    labels = np.asarray(on_host(labels))
    if labels.shape != (n_rows,):
        raise ValueError(f"init_labels should have the shape {(n_rows,)}, but got {labels.shape}")
    names, codes = np.unique(labels, return_inverse=True)
    unlabelled = int(labels.dtype.kind in "if" and names[0] == -1)
    if len(names) - unlabelled != n_components:
        raise ValueError(
            f"init_labels holds {len(names) - unlabelled} groups, but n_components={n_components}."
        )
    return codes - unlabelled


def share_columns(owner: Any, part: Any) -> None:
    """Make an estimator inside another expect the same columns."""
    for name in ("n_features_in_", "feature_names_in_"):
        if name in vars(owner):
            setattr(part, name, getattr(owner, name))


def column_positions(estimator: Any, columns: Any) -> Array:
    """Columns given by name or by position."""
    names, d = list(getattr(estimator, "feature_names_in_", ())), estimator.n_features_in_
    positions = []
    for column in [columns] if isinstance(columns, str | Integral) else columns:
        if isinstance(column, Integral) and -d <= int(column) < d:
            positions.append(int(column) % d)
        elif column in names:
            positions.append(names.index(column))
        else:
            raise ValueError(
                f"The model has no column {column!r}. It has {names or f'0..{d - 1}'}."
            )
    if not positions or len(set(positions)) < len(positions):
        raise ValueError("Name at least one column, and none of them twice.")
    return np.array(positions)


def column_names(estimator: Any, columns: Any) -> str:
    """Such as "column 3" or "columns 'a', 'b'"."""
    names = getattr(estimator, "feature_names_in_", None)
    listed = [str(j) if names is None else repr(names[j]) for j in columns]
    return f"column{'s' * (len(listed) > 1)} {', '.join(listed)}"


@contextmanager
def naming_cells(estimator: Any) -> Iterator[None]:
    """Turn an engine's complaint about a cell into the user's terms."""
    try:
        yield
    except UnusableCell as cell:
        raise ValueError(
            "Input X contains infinity or a value too large for dtype('float64'): "
            f"row {cell.row}, {column_names(estimator, [cell.column])} is {cell.value:g}. "
            f"Values must lie within ±{LARGEST_VALUE:g}; use NaN for a blank."
        ) from None


def host_values(estimator: Any, X: Any, *, reset: bool, min_rows: int = 1) -> Array:
    """X as a numeric array in host memory, copied only if it has to be."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32), copy=False), np.nan)
    values = X = on_host(X)
    # Numeric arrays stay as they are, memory maps above all: the engine converts block by block.
    ready = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "biuf"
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
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return values


def _refuse_dates(X: Any) -> None:
    """NumPy would turn them into numbers in some unit, and a blank one into -9e18."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError("X holds dates or durations. Convert them to numbers, such as seconds.")
    for name, dtype in zip(getattr(X, "columns", ()), getattr(X, "dtypes", ()), strict=False):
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
                try:
                    float(cell) if isinstance(cell, str) else None
                except ValueError:
                    return f"Column {name!r} is not numeric: row {row} holds {cell!r}."
    return None
