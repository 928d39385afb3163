"""Models of a table as it comes, with a model for each column."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.model.composite import FittedClassifier, Mapped
from gaussmix.model.encoding import IGNORED, Encoding
from gaussmix.model.fitted import Model, Words
from gaussmix.model.statistics import Array


class Variables(NamedTuple):
    """What the columns hold, for a model that takes more than plain numbers."""

    kinds: Mapping[int, str]  # those that were asked for
    words: Words
    left_out: Mapping[str, str]

    @property
    def n_words(self) -> dict[int, int]:
        return {j: len(words) for j, words in self.words.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class TableModel(Model):
    encoding: Encoding
    words: Words = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, each with the reason

    @property
    def n_columns(self) -> int:
        return len(self.encoding.columns)

    @property
    def column_kinds(self) -> dict[str, str]:
        kinds = (column.kind for column in self.encoding.columns)
        return dict(zip(self.names, kinds, strict=True)) | dict.fromkeys(self.left_out, IGNORED)

    @property
    def weights(self) -> Array:
        """Of the clusters or classes."""
        return self.priors

    def only(self, group: int) -> Self:
        """A model that draws from this cluster or class alone."""
        raise NotImplementedError

    def level_names(self, column: int) -> list[str]:
        levels, words = self.encoding.columns[column].levels, self.words.get(column)
        return [words[int(level)] if words else f"{level:.15g}" for level in levels]

    def unseen(self, values: Array, words: Words) -> list[str]:
        notes = []
        for j, column in enumerate(self.encoding.columns):
            if column.levels and len(new := _strangers(values[:, j], column.codes(values[:, j]))):
                first = repr(words[j][int(new[0])]) if j in words else f"{new[0]:.15g}"
                others = f" and {len(new) - 1} more" * (len(new) > 1)
                notes.append(
                    f"column {self.names[j]!r}: the fit did not see the level {first}{others}, "
                    "so such cells count as blanks"
                )
        return notes


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedTableClassifier(TableModel, Mapped):
    """A classifier of the rows that `Encoding.with_indicators` makes."""

    inner: FittedClassifier

    kind = "GaussianMixtureClassifier"

    def only(self, group: int) -> Self:
        return replace(self, inner=replace(self.inner, priors=np.eye(self.n_groups)[group]))

    def with_options(self, **options: Any) -> Self:
        return replace(super().with_options(**options), options={**self.options, **options})


def indicator_names(model: TableModel) -> tuple[str, ...]:
    """Of the columns that `Encoding.with_indicators` makes."""
    names, encoding = model.names, model.encoding
    levels = (
        f"{names[j]} = {word}" for j in encoding.n_levels for word in model.level_names(j)[1:]
    )
    return *(f"{names[j]}, encoded" for j in encoding.powers), *levels


def _strangers(cells: Array, codes: Array) -> Array:
    return np.unique(cells[np.isnan(codes) & ~np.isnan(cells)])
