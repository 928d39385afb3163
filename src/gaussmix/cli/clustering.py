"""`gaussmix cluster` and `gaussmix fit`."""

from typing import Any

import numpy as np

import gaussmix
from gaussmix.cli import models, outputs, results
from gaussmix.cli.analysis import Findings
from gaussmix.cli.dataset import Dataset, read_training
from gaussmix.cli.options import (
    STANDARD,
    Analysis,
    Grouping,
    Kinds,
    Modelling,
    Outputs,
    Reading,
    Selection,
)
from gaussmix.cli.results import Confusion, Section
from gaussmix.cli.source import open_source
from gaussmix.cli.stores import Block
from gaussmix.cli.terminal import verbosity
from gaussmix.cli.workers import connected
from gaussmix.engines import queries
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.components.kinds import LOW_RANK, layouts_of
from gaussmix.model.criteria import Criteria
from gaussmix.model.fitted import Model
from gaussmix.model.summary import summarise

_POINTER = "One group of rows may take several components. To find groups, use gaussmix cluster."


def analyse(
    spec: Any,
    data: str,
    reading: Reading,
    selection: Selection,
    label: str | None,
    kinds: Kinds | None,
    modelling: Modelling,
    wanted: Outputs,
    analysis: Analysis,
    grouping: Grouping,
    n_replicates: int | None,
) -> None:
    """Only `cluster` has `kinds`."""
    outputs.check(wanted.paths | analysis.paths, [data])
    if grouping.is_wanted:
        from gaussmix.cli.groups import fit_groups

        others = wanted._asdict() | analysis._asdict() | {"label": label, "bootstrap": n_replicates}
        fit_groups(spec, data, reading, selection, kinds, modelling, grouping, others)
        return
    with connected(modelling.scheduler, [data]) as client:
        source, is_fit = open_source(data, reading, client), kinds is None
        train = read_training(source, selection, label, kinds=kinds, keep_codes=True)
        if n_replicates and not (is_fit or analysis.fit_table) and len(train.columns) > 1:
            raise ValueError("--bootstrap needs --fit-table, or the cut-offs of one column")
        if label is not None:
            train.check_labels()
        train, test = train.split(selection.holdout, modelling.seed)
        model = models.fitted(spec, modelling, train, selection.holdout)

        groups = _components(model, train, wanted.json) if is_fit else _clusters(model)
        sections = [results.data_used(train, test), groups, *_scores(model, train, test)]
        sections.append(results.outliers(model, train, test))
        if label is not None:
            sections += _against_labels(model, train, test)
        if uncertainty := _resample(model, train, n_replicates) if is_fit and n_replicates else {}:
            sections.append(_uncertainty(**uncertainty))
        if is_fit and model.ranking and model.n_groups > 1:
            sections.append(Section(_POINTER, {}))
        found = Findings(model, train, analysis, n_replicates, modelling.seed)
        results.emit(sections + found.sections(), wanted.json, err=wanted.assign == STANDARD)
        found.write()
        outputs.write_all(wanted, model, train, test, modelling.seed, **uncertainty, **found.tables)


def _clusters(model: FittedClustering) -> Section:
    fields = {
        "n_clusters": model.n_clusters,
        "weights": model.weights,
        "column_kinds": model.column_kinds,
        "n_components": model.numbers.n_components,
        "covariance_type": model.numbers.covariance_type,
        "cluster_of_component": model.cluster_of,
    }
    return Section(summarise(model), fields)


def _components(model: Model, train: Dataset, as_json: bool) -> Section:
    (mixture,) = model.mixtures
    fields: dict[str, Any] = {
        "n_components": mixture.n_components,
        "covariance_type": mixture.covariance_type,
        "weights": mixture.components.weights,
        "means": model.means_of(mixture),
    }
    if as_json and mixture.covariance_type == LOW_RANK and model.unmapped is model:
        fields |= layouts_of(LOW_RANK).attributes(mixture.components, LOW_RANK)
    elif as_json:  # After PCA on a wide table they are large.
        layout = mixture.covariance_type if model.unmapped is model else "full"
        fields["covariances"] = layouts.to_public(model.covariances_of(mixture), layout)
    if mixture.noise_weight:
        fields["noise_weight"] = mixture.noise_weight
    if model.ranking:
        fields["ranking"] = model.ranking.sound()
    if as_json and mixture.posterior:  # It costs a pass, and the summary tells as much.
        fields["n_clusters"] = len(set().union(*train.each(_clusters_in_use, model)))
    return Section(summarise(model), fields)


def _clusters_in_use(model: Model, block: Block) -> list[int]:
    return np.flatnonzero(np.bincount(queries.ask(queries.predict, model, block.X))).tolist()


def _scores(model: Model, train: Dataset, test: Dataset | None) -> list[Section]:
    (mixture,) = model.mixtures
    seen = models.score(model, train)
    log_likelihood = seen * mixture.n_rows
    text = f"Log-likelihood {log_likelihood:,.2f}"
    fields = {"log_likelihood": log_likelihood, "aic": None, "bic": None}
    if not mixture.posterior:  # A variational fit has no count of parameters.
        criteria = Criteria(log_likelihood, mixture.n_rows, model.n_parameters)
        fields |= {"aic": criteria.aic, "bic": criteria.bic}
        text += f"   AIC {criteria.aic:,.2f}   BIC {criteria.bic:,.2f}"
    if test is None:
        return [Section(text, fields)]
    unseen = models.score(model, test)
    held_out = Section(
        f"Log-density per row: train {seen:,.3f}, test {unseen:,.3f}",
        {"n_rows": test.n_rows, "train_log_density": seen, "test_log_density": unseen},
    )
    return [Section(text, fields), held_out.under("holdout")]


def _against_labels(model: Model, train: Dataset, test: Dataset | None) -> list[Section]:
    """Clusters are named on the training rows alone, so that the test figure is honest."""
    seen, title = Confusion.of(model, train), f"Against {train.label}"
    names, word = seen.matching(), "cluster" if isinstance(model, FittedClustering) else "component"
    if test is None:
        return [results.agreement(title, train, seen, names, word).under("train")]
    return [
        results.agreement(f"{title}, train", train, seen, names, word).under("train"),
        results.agreement(f"{title}, test", test, Confusion.of(model, test), names, word).under(
            "test"
        ),
    ]


def _resample(value: Model, rows: Dataset, n_replicates: int) -> dict[str, Any]:
    from gaussmix.estimators.uncertainty import TooFewRows

    if value.mixtures[0].covariance_type == LOW_RANK:
        raise ValueError("--bootstrap does not work with lowrank; choose another --covariance")
    model, X = models.estimator_of(value), rows.store.frame(rows.columns)
    mapped = value.unmapped is not value
    inner, X = (model.estimator_, model.project(X)) if mapped else (model, X)
    arguments = inner, X, n_replicates
    keywords: dict[str, Any] = {"sample_weight": rows.store.weights, "verbose": verbosity()}
    intervals = gaussmix.bootstrap(*arguments, **keywords)
    if mapped and model.pca:
        rows.source.remark("the intervals are for the principal components, not the columns")
        intervals.model.feature_names_in_ = np.array(
            [f"PC{j + 1}" for j in range(model.pca)], object
        )
    elif mapped:
        intervals = model.in_original_units(intervals)
    try:
        size_test = gaussmix.likelihood_ratio_test(*arguments, **keywords)
    except TooFewRows as reason:
        rows.source.remark(str(reason))
        size_test = None
    return {"bootstrap": intervals, "size_test": size_test}


def _uncertainty(bootstrap: Any, size_test: Any) -> Section:
    return Section(
        "\n\n".join(result.summary() for result in (bootstrap, size_test) if result),
        {
            "bootstrap": bootstrap.table().to_dict("records"),
            "size_test": size_test
            and {"statistic": size_test.statistic, "p_value": size_test.p_value},
        },
    )
