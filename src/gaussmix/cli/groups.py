"""`--by`: a fit to each group of a long table, and one row about each."""

import json
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gaussmix import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureSearch,
    MixtureClustering,
    TransformedMixture,
)
from gaussmix.cli import outputs
from gaussmix.cli.dataset import NO_LABEL, UNINFORMATIVE, UNLABELLED, read_training
from gaussmix.cli.options import STANDARD, Grouping, Kinds, Modelling, Reading, Selection
from gaussmix.cli.source import open_source
from gaussmix.cli.terminal import counted
from gaussmix.cli.workers import connected
from gaussmix.engines import queries
from gaussmix.estimators import bulk
from gaussmix.estimators.validation.tables import Coded
from gaussmix.io._layout import unused_name
from gaussmix.io._write import with_added, write_pieces
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.criteria import Criteria
from gaussmix.model.margin import Margin, has_cutoffs
from gaussmix.model.statistics import Array


def fit_groups(
    spec: Any,
    data: str,
    reading: Reading,
    selection: Selection,
    kinds: Kinds | None,
    modelling: Modelling,
    grouping: Grouping,
    others: Mapping[str, Any],
) -> None:
    """`others` are the remaining options. All but --json concern a single model."""
    given = {**others, "holdout": selection.holdout}
    if unusable := [name for name, value in given.items() if value and name != "json"]:
        raise ValueError(f"--{unusable[0].replace('_', '-')} does not work with --by")
    out = grouping.out or (None if others["json"] else STANDARD)
    outputs.check({"out": out, "json": STANDARD if others["json"] else None}, [data])
    with connected(modelling.scheduler, [data]) as client:
        source = open_source(data, reading, client)
        rows = read_training(source, selection, grouping.by, UNINFORMATIVE + UNLABELLED, kinds)
        X, labels, weights = rows.drawable(modelling.seed, everything=True)
    places = labels.groupby(labels.to_numpy(), sort=False).indices
    places |= {name: [] for name in sorted(rows.total.labels_left_out - {NO_LABEL, *places})}
    jobs = [(X.iloc[own], None if weights is None else weights[own]) for own in places.values()]
    needed = modelling.rows_needed
    ample = [(X, w) for X, w in jobs if len(X) >= needed]
    tables = [(Coded(X, rows.variables) if rows.variables else X, w) for X, w in ample]
    fits = iter(bulk.outcomes(_estimator(spec, modelling), tables))
    short = bulk.Outcome(None, [(UserWarning, f"not fitted. Fewer than {needed} usable rows.")])
    found = [next(fits) if len(X) >= needed else short for X, _ in jobs]
    remarks = bulk.remarks(places, found, "group")
    if not any(outcome.fitted for outcome in found):
        raise ValueError(f"no group of {source.name} can be fitted; {remarks[0][1]}")
    for _, text in remarks:
        warnings.warn(text, stacklevel=1)

    records = [_record(outcome, *job) for outcome, job in zip(found, jobs, strict=True)]
    names = [*dict.fromkeys(name for each in sorted(records, key=len)[::-1] for name in each)]
    names.sort(key="note".__eq__)
    title = unused_name(str(rows.label), names)
    columns: dict[str, Any] = {title: list(places)} | {
        name: [each.get(name) for each in records] for name in names
    }
    if others["json"]:
        groups = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        print(json.dumps({"groups": groups}, allow_nan=False))
    if out:
        write_pieces(out, [with_added(out, columns, None)[0]], source.first.decimal == ",")
        outputs.wrote(out, counted(len(records), "group"))


def _estimator(spec: Any, modelling: Modelling) -> Any:
    kinds = GaussianMixture, BayesianGaussianMixture, GaussianMixtureSearch, MixtureClustering
    (kind,) = (kind for kind in kinds if issubclass(kind, type(spec)))
    inner, scale, pca = kind(**vars(spec) | {"verbose": 0}), modelling.scale, modelling.pca
    return TransformedMixture(inner, scale=scale, pca=pca) if scale or pca else inner


def _record(outcome: bulk.Outcome, X: pd.DataFrame, weights: Array | None) -> dict[str, Any]:
    record: dict[str, Any] = {"n_rows": len(X), "note": " ".join(t for _, t in outcome.remarks)}
    if outcome.fitted is None:
        return record
    model, values = outcome.fitted.model_, X.to_numpy()
    (mixture,) = model.mixtures
    scores = queries.ask(queries.score_samples, model, values)
    total = float(np.average(scores, weights=weights) * mixture.n_rows)
    if isinstance(model, FittedClustering):
        parts = _clusters(model, X, weights)
        record["n_clusters"] = len(parts)
    else:
        own = mixture.components.weights, model.means_of(mixture), model.spreads_of(mixture)
        parts = {k: [each[k] for each in own] for k in np.flatnonzero(mixture.in_use).tolist()}
        record |= {"n_components": len(parts), "covariance_type": mixture.covariance_type}
    record["log_likelihood"] = total
    if not mixture.posterior:
        record["bic"] = Criteria(total, mixture.n_rows, model.n_parameters).bic
    record["n_outliers"] = int(queries.ask(queries.is_outlier, model, values).sum())

    figures = {}
    if has_cutoffs(model):
        for i, cut in enumerate(Margin.with_cutoffs(model).cutoffs()):
            figures[f"cutoff_{i}"] = cut.cutoff
    for k, (weight, means, sds) in parts.items():
        figures[f"weight_{k}"] = weight
        for j, name in enumerate(X.columns):
            if j not in (model.words or ()):
                end = f"_{name}" * (len(X.columns) > 1)
                figures |= {f"mean_{k}{end}": means[j], f"sd_{k}{end}": sds[j]}
    return record | {name: float(x) if np.isfinite(x) else None for name, x in figures.items()}


def _clusters(model: FittedClustering, X: pd.DataFrame, weights: Array | None) -> dict[int, Any]:
    """Each one's weight, and the means and sds of its rows."""
    shares = queries.ask(queries.predict_proba, model, X.to_numpy()).T
    cells, parts = np.ma.masked_invalid(model.encoding.without_codes(X.to_numpy())), {}
    for k, own in enumerate(shares if weights is None else shares * weights):
        means = np.ma.average(cells, 0, own)
        sds = np.ma.average((cells - means) ** 2, 0, own) ** 0.5
        parts[k] = model.weights[k], np.ma.filled(means, np.nan), np.ma.filled(sds, np.nan)
    return parts
