"""A model and its rows, in the terms that every plot needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.engines import queries
from gaussmix.model.arguments import find_columns
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.composite import FittedRegressor
from gaussmix.model.fitted import HoldsModel, Model, value_of
from gaussmix.model.matching import match_labels
from gaussmix.model.statistics import Array
from gaussmix.model.tables import TableModel
from gaussmix.plot import _style as style
from gaussmix.plot._components import Components

Columns = Sequence[int | str] | int | str | None
Pair = tuple[Any, Any]
Names = Sequence[str] | None

MOST_DRAWN = 20_000
_FEWEST_PER_GROUP = 200
MOST_LABELS = 30  # The rest are drawn as one group.
NO_LABEL = -1


@dataclass
class Rows:
    """Training or test rows. Clusters and classes alike are numbered groups."""

    name: str
    values: Array
    predicted: Array
    outlying: Array
    truth: Array | None = None
    accuracy: float | None = None

    @property
    def groups(self) -> Array:
        return self.predicted if self.truth is None else self.truth

    @property
    def n_outliers(self) -> int:
        return int(self.outlying.sum())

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
        model, X, test = as_values(model, X, test)
        self.clustering = model if isinstance(model, FittedClustering) else None
        self.noun = noun_of(model)
        self.names = column_names(model, X, names)
        given = [(X, y)] if test is None else [(X, y), test]
        tables = [_table(model, *pair) for pair in given]
        if isinstance(model, FittedRegressor):
            model = model.joint
        self.model, self.components = model, Components.of(model)
        self.label_name = getattr(y, "name", None)
        self.labels: dict[int, Any] = dict(enumerate(model.classes))  # by group
        self.rare = np.empty(0, int)  # The first of these groups stands for them all.
        self._find_rare([mixture.n_rows for mixture in model.mixtures])
        self.components = self.components._replace(groups=self.lumped(self.components.groups))
        named = zip(("train", "test"), tables, strict=False)
        self.parts = [self._rows(name, *table) for name, table in named]

    def lumped(self, groups: Array) -> Array:
        return (
            np.where(np.isin(groups, self.rare), self.rare[0], groups) if len(self.rare) else groups
        )

    def group_name(self, group: int) -> str:
        if group in self.rare:
            return f"{len(self.rare):,} rarer labels"
        if group not in self.labels:
            return "no label" if group == NO_LABEL else f"{self.noun} {group}"
        name = str(label := self.labels[group])
        if isinstance(label, Number | np.bool_) or name.isdigit():
            name = f"{self.label_name or 'class'} {name}"
        matched = not self.model.is_classifier and group in self.components.groups
        return f"{name} ({self.noun} {group})" if matched else name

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

    def principal_axes(self, columns: Sequence[int]) -> Iterator[tuple[int, Any, Array, Array]]:
        """In some columns, each drawn component's group, centre, sds along its axes, and axes."""
        variances, directions = np.linalg.eigh(self.components.blocks(columns))
        centres, sds = self.components.means[:, list(columns)], np.sqrt(variances.clip(0))
        found = zip(self.components.groups, centres, sds, directions, strict=True)
        return (each for each in found if not (self.clustering or each[0] in self.rare))

    def levels(self, column: int) -> dict[float, str]:
        """The names of a category's values."""
        if not isinstance(self.model, TableModel):
            return {}
        levels = self.model.encoding.columns[column].levels
        return dict(zip(levels, self.model.level_names(column), strict=True))

    def limits(self, column: int, reach: float = 2.5) -> tuple[float, float]:
        """Room for the rows and for `reach` sds of each component, but not for far outliers."""
        means, sds = self.components.means[:, column], self.components.sds[:, column]
        cells = np.concatenate([part.values[:, column] for part in self.parts])
        outlying = np.concatenate([part.outlying for part in self.parts])
        if self.clustering and len(cells):
            cells, reach = self.clustering.encoding.columns[column].without_codes(cells), 0.0
        bulk = np.concatenate([cells[~outlying], means - reach * sds, means + reach * sds])
        low, high = np.nanmin(bulk), np.nanmax(bulk)
        strays = cells[outlying]
        near = strays[np.abs(strays - (low + high) / 2) < high - low]
        low, high = near.min(initial=low), near.max(initial=high)
        if len(cells) and not (cells < 0).any():  # An amount is never negative, as a Gaussian is.
            low = max(low, 0.0)
        margin = 0.5 if self.levels(column) else 0.04 * (high - low) or 0.5
        return low - margin, high + margin

    @cached_property
    def _looks(self) -> dict[int, int]:
        """Labels go first, in their own order, so that each looks the same under any model."""
        clusters = range(self.components.groups.max() + 1)
        groups = [group for group in [*self.labels, *clusters] if group not in self.rare]
        return {group: i for i, group in enumerate(dict.fromkeys(groups))}

    def _rows(self, name: str, X: Array | None, y: Any) -> Rows:
        if X is None:
            return Rows(name, np.empty((0, len(self.names))), np.empty(0, int), np.empty(0, bool))
        predicted = queries.ask(queries.predict, self.model, X)
        if self.model.is_classifier:
            predicted = self._groups_of(predicted)
        rows = Rows(name, X, self.lumped(predicted), queries.ask(queries.is_outlier, self.model, X))
        if y is not None:
            if np.shape(y) != predicted.shape:
                raise ValueError(f"X has {len(predicted)} rows, but y has the shape {np.shape(y)}.")
            if not self.labels:
                self._match_clusters(pd.Series(y), predicted)
            truth = self._groups_of(y)
            rows.truth = self.lumped(truth)
            if (labelled := truth != NO_LABEL).any():
                rows.accuracy = float(np.mean(truth[labelled] == predicted[labelled]))
        return rows

    def _find_rare(self, sizes: Any, clusters: Any = ()) -> None:
        """From the size of each of `labels`. One that is matched to a cluster is never rare."""
        if len(sizes) > MOST_LABELS + 1:
            by_size = np.array(list(self.labels))[np.argsort(np.negative(sizes), kind="stable")]
            self.rare = np.setdiff1d(by_size[MOST_LABELS:], clusters)[::-1]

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
        spare = iter(self.model.n_groups + np.arange(len(labels)))
        for code, label in enumerate(labels):
            self.labels[int(partners[code] if code in partners else next(spare))] = label
        self._find_rare(np.bincount(codes), np.arange(self.model.n_groups))


def noun_of(model: Model) -> str:
    """For the groups that it sorts rows into."""
    if model.is_classifier:
        return "class"
    return "cluster" if isinstance(model, FittedClustering) else "component"


def as_values(model: Any, X: Any, test: Pair | None) -> tuple[Model, Any, Pair | None]:
    """An estimator's value, and the rows as that takes them."""
    if isinstance(model, HoldsModel) and X is not None:
        X, test = model.rows_of(X), test and (model.rows_of(test[0]), test[1])
    return value_of(model), X, test


def as_floats(table: Any) -> Array:
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.to_numpy(float, na_value=np.nan)
    if isinstance(table, np.ma.MaskedArray):
        return np.ma.filled(table.astype(float), np.nan)
    return np.asarray(table, float)


def own_columns(model: Model, X: Any) -> Any:
    """Of a table that has others too."""
    has_more = model.columns and set(getattr(X, "columns", ())) > set(model.columns)
    return X[model.names] if has_more else X


def column_names(model: Model, X: Any, names: Names) -> list[str]:
    """A regressor's are those of X and then those of y."""
    known = [*getattr(own_columns(model, X), "columns", model.names), *model.targets]
    if names is not None and len(names) != len(known):
        raise ValueError(f"There are {len(known)} columns, but {len(names)} names.")
    return [str(name) for name in (known if names is None else names)]


def _table(model: Model, X: Any, y: Any) -> tuple[Array | None, Any]:
    """The cells and the labels. A regressor's y is more cells."""
    if X is None:
        return None, None
    X = own_columns(model, X)
    values, names = as_floats(X), tuple(getattr(X, "columns", ()))
    if values.shape[1:] != (model.n_columns,) or not len(values):
        raise ValueError(
            f"X should have rows of {model.n_columns} features, but has the shape {values.shape}."
        )
    if model.columns and any(isinstance(name, str) for name in names) and names != model.columns:
        raise ValueError(f"X has the columns {list(names)}, but the model has {model.names}.")
    if not model.targets:
        return values, y
    if y is None:
        raise ValueError(f"To plot the rows of a {model.kind}, pass y as well.")
    targets = as_floats(y).reshape(len(y), -1)
    if targets.shape != (shape := (len(values), len(model.targets))):
        raise ValueError(f"y should have the shape {shape}, but has {targets.shape}.")
    return np.hstack([values, targets]), None
