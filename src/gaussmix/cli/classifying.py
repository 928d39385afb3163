"""`gaussmix classify`."""

import warnings
from typing import Any

import pandas as pd

from gaussmix.cli import data, models, outputs, results
from gaussmix.cli.data import NO_LABEL, Rows
from gaussmix.cli.options import Modelling, Outputs, Reading, Roles
from gaussmix.cli.results import Section
from gaussmix.cli.terminal import counted, listed
from gaussmix.estimators.kinds import covariance_type
from gaussmix.io import write_table


def classify(
    source: str,
    reading: Reading,
    roles: Roles,
    modelling: Modelling,
    paths: Outputs,
    *,
    holdout: float | None,
    validate: str | None,
    predict: str | None,
    out: str | None,
    use_unlabelled: bool,
    as_json: bool,
) -> None:
    if (predict is None) != (out is None):
        raise ValueError("--predict and --out go together: the rows to label, and where to")
    if validate and holdout is not None:
        raise ValueError("--validate and --holdout both give rows to test on; choose one")
    outputs.check(paths._asdict() | {"out": out}, [source, validate, predict], as_json)
    estimator = models.classifier(modelling, NO_LABEL if use_unlabelled else None)
    everything = data.open_training(source, reading, roles)
    assert roles.label is not None
    label, usable = everything.table.find(roles.label), data.informative(everything)
    _check_classes(usable, label)
    if not use_unlabelled:
        usable = usable.without(usable.labels == NO_LABEL, "no label")
    train, held_out = data.split(usable, holdout, modelling.seed, by_class=True)
    test = _open_validation(validate, reading, train, label) if validate else held_out
    new = _open_like(predict, reading, train) if predict else None
    model = models.fitted(estimator, modelling, train, holdout)

    sections = [
        results.data_used(train, held_out),
        Section(model.summary(), {"classes": _classes(model)}),
        results.outliers(model, usable),
        results.agreement("Train", train.labels, model.predict(train.X)).under("train"),
    ]
    if test:
        title = f"Validation on {test.table.name}" if validate else "Test"
        sections.append(results.agreement(title, test.labels, model.predict(test.X)).under("test"))

    results.emit(sections, as_json, err=outputs.STANDARD in (paths.assign, out))
    outputs.write_all(paths, model, everything, train, test)
    if new and out:
        write_table(out, {label: model.predict(new.X)}, header=new.table.has_header)
        outputs.wrote(out, counted(len(new.X), "label"))


def _check_classes(rows: Rows, label: str) -> None:
    labels = pd.Series(rows.labels).loc[lambda labels: labels != NO_LABEL]
    count, place = labels.nunique(), f"{rows.table.name}, column {label!r}"
    if count < 2:
        raise ValueError(f"{place}: classify needs two classes or more, and there is {count}")
    if count > max(20, len(labels) / 2):
        raise ValueError(
            f"{place}: {count:,} different labels on {len(labels):,} rows look like measurements "
            "or identifiers, not classes"
        )


def _open_like(source: str, reading: Reading, train: Rows) -> Rows:
    table = data.open_table(source, reading)
    return Rows(table, data.matching_columns(table, list(train.X.columns), train.X.shape[1]))


def _open_validation(source: str, reading: Reading, train: Rows, label: str) -> Rows:
    rows = _open_like(source, reading, train)
    labels = data.labels_of(rows.table, label)
    if unknown := sorted(set(labels) - set(pd.unique(train.labels)) - {NO_LABEL}):
        warnings.warn(
            f"{rows.table.name} has labels that {train.table.name} lacks, which count as wrong: "
            + listed([repr(name) for name in unknown]),
            stacklevel=1,
        )
    return rows._replace(labels=labels)


def _classes(model: Any) -> list[dict[str, Any]]:
    classes = zip(model.classes_, model.priors_, model.estimators_, strict=True)
    return [
        {
            "label": label,
            "prior": prior,
            "n_components": len(mixture.weights_),
            "covariance_type": covariance_type(mixture),
        }
        for label, prior, mixture in classes
    ]
