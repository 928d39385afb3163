"""What a command prints, as text for people and as fields for --json."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from gaussmix import match_labels
from gaussmix.cli import terminal
from gaussmix.cli.data import NO_LABEL, Rows
from gaussmix.cli.terminal import counted, listed
from gaussmix.estimators.summary import aligned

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


def data_used(train: Rows, held_out: Rows | None) -> Section:
    return describe_data(
        train.table.name,
        list(train.X.columns),
        len(train.X),
        len(held_out.X) if held_out else 0,
        None if train.weights is None else train.weights.sum(),
        int(train.X.isna().to_numpy().sum()),
    )


def describe_data(
    name: str, columns: list[str], n_rows: int, n_held: int, weight: float | None, blanks: int
) -> Section:
    text = f"{name}: {counted(n_rows, 'row')}"
    if n_held:
        text += f" (and {n_held:,} held out)"
    text += f", {counted(len(columns), 'column')}: {listed(columns, 20)}"
    if weight is not None:
        text += f"\nThe weights add up to {weight:,.10g}."
    if blanks:
        text += f"\nThe fit allows for {counted(blanks, 'blank cell')}."
    return Section(text, {"n_rows": n_rows, "columns": columns})


def outliers(model: Any, rows: Rows) -> Section:
    flagged = rows.take(model.is_outlier(rows.X))
    count = len(flagged.X)
    return Section(f"{counted(count, 'outlier')}: {flagged.where()}" if count else "", {})


def cluster_names(labels: Any, clusters: Any) -> dict[int, str]:
    """The class that each cluster stands for. A cluster without one is left out."""
    known = np.asarray(labels != NO_LABEL)
    if not known.any():
        return {}
    classes, codes = _coded(labels.to_numpy()[known])
    matched = pd.Series(match_labels(codes, clusters[known])).groupby(clusters[known]).first()
    return {cluster: classes[code] for cluster, code in matched.items() if code < len(classes)}


def agreement(title: str, labels: Any, found: Any, names: dict[int, str] | None = None) -> Section:
    """How `found` agrees with the labels. It holds classes, or else clusters with these `names`."""
    known = np.asarray(labels != NO_LABEL)
    if not known.any():
        return Section(f"{title}: no row has a label", {})
    (classes, truth), (groups, guess) = _coded(labels.to_numpy()[known]), _coded(found[known])
    counts = np.bincount(truth * len(groups) + guess, minlength=len(classes) * len(groups))
    counts = counts.reshape(len(classes), len(groups))
    meanings = groups if names is None else [names.get(group) for group in groups]
    right = int(counts[np.equal.outer(np.array(classes, object), np.array(meanings, object))].sum())

    text = f"{title}: accuracy {right / len(truth):.1%} ({right:,} of {len(truth):,})"
    confusion = {"labels": classes, "predicted": groups, "counts": counts}
    fields: dict[str, Any] = {"accuracy": right / len(truth), "confusion": confusion}
    if names is not None:
        fields["ari"] = adjusted_rand_score(truth, guess)
        text += f", ARI {fields['ari']:z.3f}"
    if len(classes) <= _MOST_CLASSES_SHOWN:
        text += "\n\n" + _confusion_table(labels.name or "label", names, **confusion)
    return Section(text, fields)


def _confusion_table(
    column: str, names: dict[int, str] | None, labels: Any, predicted: Any, counts: Any
) -> str:
    word = "predicted" if names is None else "cluster"
    rows = [[column, *(f"{word} {group}" for group in predicted)]]
    rows += [[label, *(f"{n:,}" for n in row)] for label, row in zip(labels, counts, strict=True)]
    if names is not None:
        partners = {label: f"cluster {cluster}" for cluster, label in names.items()}
        last = ["matched to", *(partners.get(label, "none") for label in labels)]
        rows = [[*row, cell] for row, cell in zip(rows, last, strict=True)]
    return aligned(rows)


def _coded(values: Any) -> tuple[list[Any], Any]:
    """The distinct values, with "2" before "10", and each value's position among them."""
    codes, distinct = pd.factorize(values)
    order = np.lexsort([distinct.astype(str), pd.to_numeric(distinct, errors="coerce")])
    return distinct[order].tolist(), np.argsort(order)[codes]
