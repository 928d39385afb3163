"""The names and positions of an estimator's columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gaussmix.model.statistics import Array


def names_of(estimator: Any) -> tuple[str, ...] | None:
    names = vars(estimator).get("feature_names_in_")
    return None if names is None else tuple(names)


def target_names(y: Any, count: int, taken: Sequence[str]) -> list[str]:
    """Those of a Series or a DataFrame, if they are text; else y, or y0, y1, ... None is taken."""
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    is_table = hasattr(y, "to_frame") or hasattr(y, "columns")  # A Dask array has a name too.
    if not (is_table and all(isinstance(name, str) and name for name in names)):
        names = ["y"] if count == 1 else [f"y{t}" for t in range(count)]
    while set(names) & set(taken):
        names = [f"target {name}" for name in names]
    return names


def share_columns(owner: Any, part: Any) -> None:
    """Make an estimator inside another expect the same columns."""
    for name in ("n_features_in_", "feature_names_in_"):
        if name in vars(owner):
            setattr(part, name, getattr(owner, name))


def named_like(estimator: Any, rows: Array) -> Any:
    """An array under the column names that the estimator expects, if it has any."""
    names = getattr(estimator, "feature_names_in_", None)
    return rows if names is None else pd.DataFrame(rows, columns=names, copy=False)
