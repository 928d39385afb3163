"""From what users pass as data to an engine, with errors that name the row and the column."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.engines.base import Engine
from gaussmix.engines.choice import engine_on
from gaussmix.engines.cuda import is_on_gpu
from gaussmix.engines.dask import is_lazy
from gaussmix.engines.weights import counted
from gaussmix.estimators.validation.host import Labels, host_array, host_values, row_weights
from gaussmix.model.statistics import Array


def open_engine(
    estimator: Any, X: Any, sample_weight: Any = None, *, reset: bool, min_rows: int = 1
) -> Engine:
    """Check X against the estimator's columns, or with `reset` record them."""
    if is_lazy(X):
        engine = lazy().open_lazy(estimator, X, sample_weight, reset=reset, min_rows=min_rows)
        return counted(engine, sample_weight, estimator.weights_are)
    if is_on_gpu(X) and estimator.device != "cpu":
        # A stand-in that takes no memory gets the same checks of shape as host data.
        host_values(estimator, np.broadcast_to(0.0, X.shape), reset=reset, min_rows=min_rows)
        weights = row_weights(sample_weight, len(X))
        return engine_on("cuda", X, weights, estimator.weights_are, estimator.n_jobs)
    values = host_values(estimator, X, reset=reset, min_rows=min_rows)
    return engine_for_host(estimator, values, sample_weight)


def engine_for_host(estimator: Any, values: Array, sample_weight: Any) -> Engine:
    weights = row_weights(sample_weight, len(values))
    return engine_on(estimator.device, values, weights, estimator.weights_are, estimator.n_jobs)


def lazy() -> ModuleType:
    """The module for Dask collections, imported only once one turns up."""
    from gaussmix.estimators.validation import lazy

    return lazy


def row_labels(engine: Engine, y: Any, name: str, read: Callable[[Any], Array]) -> Labels:
    """Lazy labels of lazy rows stay where they are. `read` makes an array of any others."""
    if is_lazy(y) and is_lazy(getattr(engine, "values", None)):
        return lazy().distinct_labels(engine, y, name)
    return Labels(read(host_array(y)), range(engine.n_rows), lambda codes: codes)


def start_labels(init_labels: Any, engine: Engine, n_components: int) -> Any:
    """Labels of any type as 0..K − 1 in sorted order, and -1 where a label is -1 or blank."""
    if init_labels is None:
        return None
    labels, rows, spread = row_labels(engine, init_labels, "init_labels", np.asarray)
    if labels.shape != (len(rows),):
        raise ValueError(
            f"init_labels should have the shape {(len(rows),)}, but got {labels.shape}"
        )
    known = ~pd.isna(labels)
    known[known] = labels[known] != -1
    codes = np.full(len(labels), -1)
    names, codes[known] = np.unique(labels[known], return_inverse=True)
    if len(names) != n_components:
        raise ValueError(f"init_labels holds {len(names)} groups, but n_components={n_components}.")
    return spread(codes)
