"""A table in host memory, with the cluster and the weight of each row."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from gaussmix.engines import queries
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.cuda import is_on_gpu
from gaussmix.engines.dask import is_lazy
from gaussmix.engines.weights import counted
from gaussmix.model.arguments import frequencies
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.fitted import HoldsModel, Model, value_of
from gaussmix.model.statistics import Array


class Assignment:
    """The table holds the model's columns, and any others. Weights are read as in the fit."""

    def __init__(self, estimator: Any, table: Any, sample_weight: Any = None) -> None:
        model = value_of(estimator)
        if model.targets:
            raise ValueError(f"A {model.kind} has no clusters.")
        self.model, self.frame = model, _as_frame(table, model)
        self.fitted = _fitted_columns(self.frame, model)
        own = self.frame[self.fitted]
        self.values = _as_floats(
            estimator.rows_of(own) if isinstance(estimator, HoldsModel) else own
        )
        if isinstance(model, FittedClustering):
            self._read_as(model)
        given = frequencies(sample_weight, len(self.values))
        rows = CpuEngine(self.values, given, model.unmapped.options.get("n_jobs"))
        self.rows = counted(rows, given, model.mixtures[0].weights_are or "auto")
        self.weights = np.ones(len(self.values)) if given is None else self.rows.weights
        self.groups = model.classes if model.is_classifier else np.arange(model.n_groups)

    def _read_as(self, model: FittedClustering) -> None:
        """Each column is what the model takes it for: "12%" a number, and a code a category."""
        self.frame, columns = self.frame.copy(deep=False), model.encoding.columns
        for j, name in enumerate(list(self.fitted)):
            cells = self.values[:, j]
            if columns[j].levels:
                codes = np.nan_to_num(columns[j].codes(cells), nan=-1).astype(int)
                self.frame[name] = pd.Categorical.from_codes(codes, model.level_names(j))
            elif model.names[j] in model.left_out or j in model.words:
                self.fitted.remove(name)
            else:
                self.frame[name] = columns[j].without_codes(cells)

    @cached_property
    def labels(self) -> Array:
        """Positions in `groups`."""
        found = queries.ask(queries.predict, self.model, self.values)
        return pd.Index(self.groups).get_indexer(found) if self.model.is_classifier else found

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels, self.weights, len(self.groups))

    @cached_property
    def probabilities(self) -> Array:
        return queries.ask(queries.predict_proba, self.model, self.values)


def confusion(labels: Array, probabilities: Array, weights: Array) -> Array:
    """(K, K): of the rows assigned to each cluster, how many are expected to belong to each."""
    n, count = probabilities.shape
    return csc_array((weights, labels, np.arange(n + 1)), (count, n)) @ probabilities


def _as_frame(table: Any, model: Model) -> pd.DataFrame:
    if is_lazy(table) or is_on_gpu(table):
        raise ValueError("The table must be in host memory: pass a sample of its rows.")
    if hasattr(table, "to_frame"):
        table = table.to_frame()
    if not hasattr(table, "columns"):
        if np.shape(table)[1:] != (model.n_columns,):
            raise ValueError(
                f"The table should have rows of {model.n_columns} features, "
                f"but has the shape {np.shape(table)}."
            )
        table = pd.DataFrame(table, columns=model.names, copy=False)
    elif not isinstance(table, pd.DataFrame):
        table = pd.DataFrame({name: np.asarray(table[name]) for name in table.columns})
    if not len(table):
        raise ValueError("The table has no rows.")
    if len(twice := table.columns[table.columns.duplicated()]):
        raise ValueError(f"The table has more than one column called {twice[0]!r}.")
    return table


def _fitted_columns(frame: pd.DataFrame, model: Model) -> list[Any]:
    if model.columns is None and frame.shape[1] == model.n_columns:
        return list(frame.columns)
    if missing := [repr(name) for name in model.names if name not in frame.columns]:
        hint = " Fit a DataFrame, so that the model knows its columns." * (model.columns is None)
        raise ValueError(f"The table lacks the model's column {', '.join(missing)}.{hint}")
    return model.names


def _as_floats(rows: Any) -> Array:
    frame = pd.DataFrame(rows, copy=False)
    for name, cells in frame.select_dtypes(exclude=["number", "bool"]).items():
        if len(strays := cells[pd.to_numeric(cells, errors="coerce").isna() & cells.notna()]):
            place = f"Row {strays.index[0]}, column {name!r}"
            raise ValueError(f"{place} holds {strays.iloc[0]!r}, which is not a number.")
    return frame.to_numpy(float, na_value=np.nan)
