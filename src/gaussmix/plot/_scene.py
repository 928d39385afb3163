"""A model and its rows, in the terms that every plot needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from gaussmix.estimators.kinds import is_classifier, is_regressor
from gaussmix.estimators.matching import match_labels
from gaussmix.estimators.validation.columns import feature_names, find_columns, named_like
from gaussmix.model.statistics import Array
from gaussmix.plot import _style as style
from gaussmix.plot._components import Components

Columns = Sequence[int | str] | int | str | None
Pair = tuple[Any, Any]
Names = Sequence[str] | None

MOST_DRAWN = 20_000
_FEWEST_PER_GROUP = 200
NO_LABEL = -1


@dataclass
class Rows:
    """Training or test rows. Clusters and classes alike are numbered groups."""

    name: str
    values: Array
    predicted: Array
    outlying: Array
    truth: Array | None = None

    @property
    def groups(self) -> Array:
        return self.predicted if self.truth is None else self.truth

    @property
    def n_outliers(self) -> int:
        return int(self.outlying.sum())

    @property
    def accuracy(self) -> float | None:
        if self.truth is None or not (labelled := self.truth != NO_LABEL).any():
            return None
        return float(np.mean(self.truth[labelled] == self.predicted[labelled]))

    @cached_property
    def drawn(self) -> Array:
        """The positions of a fixed sample that keeps rare groups, and outliers, in sight."""
        strata = np.where(self.outlying, 0, self.groups + 2)
        rare = _FEWEST_PER_GROUP / np.bincount(strata)[strata]
        chances = np.maximum(rare, MOST_DRAWN / max(len(strata), 1))
        return np.flatnonzero(np.random.default_rng(0).random(len(strata)) < chances)

    def sample(self, columns: Sequence[int], outlying: bool = False) -> tuple[Array, Array]:
        """The cells and the groups of the drawn rows: the ordinary ones, or the outliers."""
        chosen = self.drawn[self.outlying[self.drawn] == outlying]
        return self.values[chosen[:, None], list(columns)], self.groups[chosen]


class Scene:
    """A regressor appears as its joint mixture, with the targets as further columns."""

    def __init__(
        self, model: Any, X: Any, y: Any = None, test: Pair | None = None, names: Names = None
    ) -> None:
        check_fitted(model)
        self.names = column_names(model, X, names)
        tables = [(X, y)] if test is None else [(X, y), test]
        if is_regressor(model):
            tables = [(_with_targets(model, *table), None) for table in tables]
            model = model.mixture_
        self.model, self.components = model, Components.of(model)
        self.label_name = getattr(y, "name", None)
        self.labels: dict[int, Any] = {}  # by group
        if is_classifier(model):
            self.labels = dict(enumerate(model.classes_))
        named = zip(("train", "test"), tables, strict=False)
        self.parts = [self._rows(name, *table) for name, table in named]

    def group_name(self, group: int) -> str:
        if group not in self.labels:
            return "no label" if group == NO_LABEL else f"cluster {group}"
        name = str(label := self.labels[group])
        if isinstance(label, Number | np.bool_) or name.isdigit():
            name = f"{self.label_name or 'class'} {name}"
        matched = not is_classifier(self.model) and group in self.components.groups
        return f"{name} (cluster {group})" if matched else name

    def colour(self, group: int) -> str:
        return style.colour(self._looks.get(group, NO_LABEL))

    def marker(self, group: int) -> str:
        return style.marker(self._looks.get(group, NO_LABEL))

    def columns(self, chosen: Columns, count: int, exactly: bool = True) -> list[int]:
        """The positions of the chosen columns, or else of the `count` most telling ones."""
        if chosen is None:
            positions = self.components.most_telling(count)
        else:
            positions = find_columns(chosen, self.names, len(self.names))
        if exactly and len(set(positions)) != count:
            raise ValueError(
                f"This plot needs {count} different column{'s' * (count > 1)}, "
                f"but got {[self.names[j] for j in positions]}."
            )
        return positions

    def limits(self, column: int, reach: float = 2.5) -> tuple[float, float]:
        """Room for the rows and for `reach` sds of each component, but not for far outliers."""
        means, sds = self.components.means[:, column], self.components.sds[:, column]
        cells = np.concatenate([part.values[:, column] for part in self.parts])
        outlying = np.concatenate([part.outlying for part in self.parts])
        bulk = np.concatenate([cells[~outlying], means - reach * sds, means + reach * sds])
        low, high = np.nanmin(bulk), np.nanmax(bulk)
        strays = cells[outlying]
        near = strays[np.abs(strays - (low + high) / 2) < high - low]
        low, high = near.min(initial=low), near.max(initial=high)
        margin = 0.04 * (high - low) or 0.5
        return low - margin, high + margin

    @cached_property
    def _looks(self) -> dict[int, int]:
        """Labels go first, in their own order, so that each looks the same under any model."""
        clusters = range(self.components.groups.max() + 1)
        return {group: i for i, group in enumerate(dict.fromkeys([*self.labels, *clusters]))}

    def _rows(self, name: str, X: Any, y: Any) -> Rows:
        if X is None:
            return Rows(name, np.empty((0, len(self.names))), np.empty(0, int), np.empty(0, bool))
        predicted = np.asarray(self.model.predict(X))
        if is_classifier(self.model):
            predicted = self._groups_of(predicted)
        rows = Rows(name, as_floats(X), predicted, np.asarray(self.model.is_outlier(X)))
        if y is not None:
            if np.shape(y) != predicted.shape:
                raise ValueError(f"X has {len(predicted)} rows, but y has the shape {np.shape(y)}.")
            if not self.labels:
                self._match_clusters(pd.Series(y), predicted)
            rows.truth = self._groups_of(y)
        return rows

    def _groups_of(self, labels: Any) -> Array:
        positions = pd.Index(list(self.labels.values())).get_indexer(pd.Index(labels))
        return np.array([*self.labels, NO_LABEL])[positions]

    def _match_clusters(self, y: pd.Series, predicted: Array) -> None:
        """Give each label its cluster's number, or a new one if it is left without a cluster."""
        codes, labels = pd.factorize(y, sort=True)
        if not len(labels):
            return
        codes, predicted = codes[codes >= 0], predicted[codes >= 0]
        clusters, firsts = np.unique(predicted, return_index=True)
        partners = dict(zip(match_labels(codes, predicted)[firsts], clusters, strict=True))
        spare = iter(len(self.model.weights_) + np.arange(len(labels)))
        for code, label in enumerate(labels):
            self.labels[int(partners[code] if code in partners else next(spare))] = label


def check_fitted(model: Any) -> None:
    if not (is_classifier(model) or is_regressor(model) or hasattr(model, "means_")):
        raise NotFittedError(f"Plots need a fitted mixture, not this {type(model).__name__}.")


def as_floats(table: Any) -> Array:
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.to_numpy(float, na_value=np.nan)
    if isinstance(table, np.ma.MaskedArray):
        return np.ma.filled(table.astype(float), np.nan)
    return np.asarray(table, float)


def column_names(model: Any, X: Any, names: Names) -> list[str]:
    """A regressor's are those of X and then those of y."""
    known = list(X.columns) if hasattr(X, "columns") else feature_names(model)
    known += getattr(model, "target_names_", [])
    if names is not None and len(names) != len(known):
        raise ValueError(f"There are {len(known)} columns, but {len(names)} names.")
    return [str(name) for name in (known if names is None else names)]


def _with_targets(regressor: Any, X: Any, y: Any) -> Any:
    if X is None:
        return None
    if y is None:
        raise ValueError(f"To plot the rows of a {type(regressor).__name__}, pass y as well.")
    return named_like(regressor.mixture_, np.column_stack([as_floats(X), as_floats(y)]))
