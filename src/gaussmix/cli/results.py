"""What a command prints, as text for people and as fields for --json."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy

from gaussmix.cli import terminal
from gaussmix.cli.dataset import NO_LABEL, Dataset
from gaussmix.cli.source import Places
from gaussmix.cli.stores import Block
from gaussmix.cli.terminal import counted, listed
from gaussmix.engines import queries
from gaussmix.model.fitted import Model
from gaussmix.model.matching import adjusted_rand_index
from gaussmix.model.summary import aligned

_MOST_CLASSES_SHOWN = 30


class Section(NamedTuple):
    text: str
    fields: dict[str, Any]

    def under(self, key: str) -> "Section":
        return self._replace(fields={key: self.fields})


def emit(sections: Iterable[Section], as_json: bool, *, err: bool) -> None:
    if as_json:
        fields = {key: value for section in sections for key, value in section.fields.items()}
        print(json.dumps(fields, allow_nan=False, default=lambda array: array.tolist()))
    else:
        terminal.show((section.text for section in sections if section.text), err=err)


def data_used(train: Dataset, held_out: Dataset | None) -> Section:
    columns, text = train.columns, f"{train.source.name}: {counted(train.n_rows, 'row')}"
    if held_out:
        text += f" (and {held_out.n_rows:,} held out)"
    text += f", {counted(len(columns), 'column')}: {listed(columns, 20)}"
    if train.total.blanks:
        text += f"\nThe fit allows for {counted(train.total.blanks, 'blank cell')}."
    return Section(text, {"n_rows": train.n_rows, "columns": columns})


def outliers(model: Model, train: Dataset, held_out: Dataset | None) -> Section:
    found = sum((rows.find(_is_outlier, model) for rows in (train, held_out) if rows), Places())
    text = f"{counted(found.count, 'outlier')}: {train.source.where(found)}"
    return Section(text if found.count else "", {})


class Confusion(NamedTuple):
    """How many rows of each label a model puts in each class or cluster."""

    labels: list[str]
    predicted: list[Any]
    counts: Any

    @classmethod
    def of(cls, model: Model, rows: Dataset) -> "Confusion":
        pairs = Counter[tuple[str, Any]]()
        for found in rows.each(_count_pairs, model):
            pairs.update(found)
        labels, predicted = (_in_order({pair[side] for pair in pairs}) for side in (0, 1))
        counts = [[pairs[label, group] for group in predicted] for label in labels]
        return cls(labels, predicted, np.array(counts, int).reshape(len(labels), len(predicted)))

    def matching(self) -> dict[int, str]:
        """The class that each cluster stands for. A cluster without one is left out."""
        pairs = zip(
            *scipy.optimize.linear_sum_assignment(self.counts.T, maximize=True), strict=True
        )
        return {self.predicted[cluster]: self.labels[label] for cluster, label in pairs}


def agreement(
    title: str,
    rows: Dataset,
    confusion: Confusion,
    names: dict[int, str] | None = None,
    word: str = "predicted",
) -> Section:
    """Of classes with the labels, or else of groups with these `names`. `word` heads each."""
    labels, predicted, counts = confusion
    if not labels:
        return Section(f"{title}: no row has a label", {})
    meanings = predicted if names is None else [names.get(group) for group in predicted]
    right = int(counts[np.equal.outer(np.array(labels, object), np.array(meanings, object))].sum())
    total = int(counts.sum())

    text = f"{title}: accuracy {right / total:.1%} ({right:,} of {total:,})"
    fields: dict[str, Any] = {"accuracy": right / total, "confusion": confusion._asdict()}
    if names is not None:
        fields["ari"] = adjusted_rand_index(counts)
        text += f", ARI {fields['ari']:z.3f}"
    if len(labels) <= _MOST_CLASSES_SHOWN:
        column = rows.label if rows.source.first.has_header else None
        text += "\n\n" + _confusion_table(column or "label", word, names, *confusion)
    return Section(text, fields)


def _confusion_table(
    column: str, word: str, names: dict[int, str] | None, labels: Any, predicted: Any, counts: Any
) -> str:
    rows = [[column, *(f"{word} {group}" for group in predicted)]]
    rows += [[label, *(f"{n:,}" for n in row)] for label, row in zip(labels, counts, strict=True)]
    if names is not None:
        partners = {label: f"{word} {group}" for group, label in names.items()}
        last = ["matched to", *(partners.get(label, "none") for label in labels)]
        rows = [[*row, cell] for row, cell in zip(rows, last, strict=True)]
    return aligned(rows)


def _is_outlier(model: Model, block: Block) -> Any:
    return queries.ask(queries.is_outlier, model, block.X)


def _count_pairs(model: Model, block: Block) -> dict[tuple[str, Any], int]:
    found = queries.ask(queries.predict, model, block.X)
    pairs = pl.DataFrame({"label": block.labels, "found": found}).group_by("label", "found").len()
    return {(label, group): n for label, group, n in pairs.rows() if label != NO_LABEL}


def _in_order(values: Iterable[Any]) -> list[Any]:
    """With "2" before "10"."""
    texts = (array := np.array(list(values), object)).astype(str)
    numbers = pl.Series(texts).cast(pl.Float64, strict=False).to_numpy()
    return array[np.lexsort([texts, numbers])].tolist()
