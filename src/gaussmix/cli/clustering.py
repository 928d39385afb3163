"""`gaussmix fit`."""

from collections.abc import Callable
from typing import Any

import numpy as np

import gaussmix
from gaussmix.cli import data, large, models, outputs, results
from gaussmix.cli.data import Rows
from gaussmix.cli.options import Modelling, Outputs, Reading, Roles
from gaussmix.cli.results import Section
from gaussmix.cli.terminal import note, verbosity
from gaussmix.estimators.kinds import core, covariance_type, is_search, is_variational
from gaussmix.estimators.uncertainty import TooFewRows
from gaussmix.model.criteria import Criteria


def fit(
    source: str,
    reading: Reading,
    roles: Roles,
    modelling: Modelling,
    paths: Outputs,
    *,
    method: str,
    criterion: str,
    holdout: float | None,
    n_replicates: int | None,
    as_json: bool,
    scheduler: str | None,
) -> None:
    if n_replicates and method == "dp":
        raise ValueError("--bootstrap works with --method em only")
    outputs.check(paths._asdict(), [source], as_json)
    estimator = models.clusterer(modelling, method, criterion)
    if parts := large.source_of(source, reading, scheduler):
        outputs.check(paths._asdict(), parts.files)
        with large.open_training(parts, roles, holdout, modelling.seed) as training:
            model = models.fitted(estimator, modelling, training.train.rows, holdout)
            _report_on_parts(model, training, roles, modelling.seed, paths, n_replicates, as_json)
        if paths.assign:
            large.write_results(paths.assign, model, parts, list(model.feature_names_in_))
        return
    everything = data.open_training(source, reading, roles)
    usable = data.informative(everything)
    train, test = data.split(usable, holdout, modelling.seed, by_class=False)
    model = models.fitted(estimator, modelling, train, holdout)

    clusters = _clusters(model, lambda: len(np.unique(model.predict(train.X))), as_json)
    sections = [results.data_used(train, test), clusters, *_scores(model, train, test)]
    sections.append(results.outliers(model, usable))
    closing, uncertainty = _closing(model, train, (train, test), roles, n_replicates)
    results.emit(sections + closing, as_json, err=paths.assign == outputs.STANDARD)
    outputs.write_all(paths, model, everything, train, test, **uncertainty)


def _report_on_parts(
    model: Any,
    training: large.Training,
    roles: Roles,
    seed: int,
    paths: Outputs,
    n_replicates: int | None,
    as_json: bool,
) -> None:
    """As for a small table, except that labels, the figure and the report get a sample of rows."""
    train, test = training.train, training.test
    clusters = _clusters(model, lambda: train.clusters_in_use(model), as_json)
    scores = _scores(model, train.rows, test.rows if test else None)
    sections = [training.data_used, clusters, *scores, training.outliers(model)]
    shown, shown_test = train.rows, None
    if roles.label is not None or paths.plot or paths.report:
        shown, shown_test = train.sample(seed), test.sample(seed) if test else None
    closing, uncertainty = _closing(model, train.rows, (shown, shown_test), roles, n_replicates)
    results.emit(sections + closing, as_json, err=paths.assign == outputs.STANDARD)
    outputs.write_all(paths._replace(assign=None), model, shown, shown, shown_test, **uncertainty)


def _scores(model: Any, train: Rows, test: Rows | None) -> list[Section]:
    sections = [_likelihood(model, train)]
    return sections if test is None else [*sections, _held_out(model, train, test)]


def _closing(
    model: Any, train: Rows, shown: tuple[Rows, Rows | None], roles: Roles, n_replicates: int | None
) -> tuple[list[Section], dict[str, Any]]:
    """The sections on labels and uncertainty, if asked for, and the bootstrap's results."""
    sections: list[Section] = []
    if roles.label is not None:
        sections += _against_labels(model, *shown, shown[0].table.find(roles.label))
    uncertainty = _resample(model, train, n_replicates) if n_replicates else {}
    if uncertainty:
        sections.append(_uncertainty(**uncertainty))
    return sections, uncertainty


def _clusters(model: Any, count_in_use: Callable[[], int], as_json: bool) -> Section:
    fields = {
        "n_components": len(model.weights_),
        "covariance_type": covariance_type(model),
        "weights": model.weights_,
        "means": model.means_,
    }
    if as_json:  # After PCA on a wide table they are large, and made only on demand.
        fields["covariances"] = model.covariances_
    if model.noise_weight_:
        fields["noise_weight"] = model.noise_weight_
    if is_search(model):
        fields["ranking"] = model.results_.query("status == 'ok'").to_dict("records")
    if as_json and is_variational(model):  # It costs a pass, and the summary tells as much.
        fields["n_clusters"] = count_in_use()
    return Section(model.summary(), fields)


def _likelihood(model: Any, rows: Rows) -> Section:
    total_weight = len(rows.X) if rows.weights is None else float(rows.weights.sum())
    log_likelihood = model.score(rows.X, sample_weight=rows.weights) * total_weight
    text, fields = f"Log-likelihood {log_likelihood:,.2f}", {"log_likelihood": log_likelihood}
    for name in ("aic", "bic"):
        fields[name] = None
        if hasattr(model, name):  # A variational fit has no count of parameters.
            evidence = Criteria(log_likelihood, total_weight, model.n_parameters_)
            fields[name] = getattr(evidence, name)  # with no further pass over the rows
            text += f"   {name.upper()} {fields[name]:,.2f}"
    return Section(text, fields)


def _held_out(model: Any, train: Rows, test: Rows) -> Section:
    seen, unseen = (model.score(rows.X, sample_weight=rows.weights) for rows in (train, test))
    return Section(
        f"Log-density per row: train {seen:,.3f}, test {unseen:,.3f}",
        {"n_rows": len(test.X), "train_log_density": seen, "test_log_density": unseen},
    ).under("holdout")


def _against_labels(model: Any, train: Rows, test: Rows | None, column: str) -> list[Section]:
    """Clusters are named on the training rows alone, so that the test figure is honest."""
    found, title = model.predict(train.X), f"Against {column}"
    names = results.cluster_names(train.labels, found)
    if test is None:
        return [results.agreement(title, train.labels, found, names).under("train")]
    seen = results.agreement(f"{title}, train", train.labels, found, names)
    unseen = results.agreement(f"{title}, test", test.labels, model.predict(test.X), names)
    return [seen.under("train"), unseen.under("test")]


def _resample(model: Any, rows: Rows, n_replicates: int) -> dict[str, Any]:
    mapped = isinstance(model, gaussmix.TransformedMixture)
    arguments = core(model), model.project(rows.X) if mapped else rows.X, n_replicates
    keywords: dict[str, Any] = {"sample_weight": rows.weights, "verbose": verbosity()}
    intervals = gaussmix.bootstrap(*arguments, **keywords)
    if mapped and model.pca:
        note("The intervals are for the principal components, in place of the columns.")
        intervals.model.feature_names_in_ = np.array(
            [f"PC{j + 1}" for j in range(model.pca)], object
        )
    elif mapped:
        intervals = model.in_original_units(intervals)
    try:
        size_test = gaussmix.likelihood_ratio_test(*arguments, **keywords)
    except TooFewRows as reason:
        note(str(reason))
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
