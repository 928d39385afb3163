"""`gaussmix classify`."""

import warnings

from gaussmix.cli import dataset, models, outputs, results
from gaussmix.cli.dataset import NO_LABEL, Dataset
from gaussmix.cli.options import STANDARD, Kinds, Modelling, Outputs, Reading, Selection
from gaussmix.cli.results import Confusion, Section
from gaussmix.cli.source import Source, open_source
from gaussmix.cli.terminal import listed
from gaussmix.cli.workers import connected
from gaussmix.model.fitted import Model
from gaussmix.model.summary import aligned, column_models

_FEW_CLASSES = 20


def classify(
    data: str,
    reading: Reading,
    selection: Selection,
    kinds: Kinds,
    label: str,
    modelling: Modelling,
    wanted: Outputs,
    use_unlabelled: bool,
    validate: str | None,
    predict: str | None,
    out: str | None,
) -> None:
    if (predict is None) != (out is None):
        raise ValueError("--predict and --out go together: the rows to label, and where to")
    if validate and selection.holdout is not None:
        raise ValueError("--validate and --holdout both give rows to test on; choose one")
    if (is_mapped := modelling.scale or modelling.pca) and any(kinds):
        raise ValueError("--scale and --pca take plain numbers, without models for the columns")
    outputs.check(wanted.paths | {"out": out}, [data, validate, predict])
    spec = models.classifier(modelling, NO_LABEL if use_unlabelled else None)
    with connected(modelling.scheduler, [data, validate, predict]) as client:
        lacks = dataset.UNINFORMATIVE + dataset.UNLABELLED * (not use_unlabelled)
        source = open_source(data, reading, client)
        train = dataset.read_training(source, selection, label, lacks, None if is_mapped else kinds)
        if train.variables and not (any(kinds) or train.variables.words or _has_signs(train)):
            train.variables = None  # Plain numbers get no column models.
        _check_classes(train)
        train, held_out = train.split(selection.holdout, modelling.seed, by_class=True)
        test = _validation(open_source(validate, reading, client), train) if validate else held_out
        new = predict and dataset.read_like(open_source(predict, reading, client), train, None)
        model = models.fitted(spec, modelling, train, selection.holdout)

        scores = [results.agreement("Train", train, Confusion.of(model, train)).under("train")]
        if test:
            title = f"Validation on {test.source.name}" if validate else "Test"
            scores.insert(
                0, results.agreement(title, test, Confusion.of(model, test)).under("test")
            )
        accuracies, _, tables = zip(*(each.text.partition("\n\n") for each in scores), strict=True)
        sections = [
            Section("\n".join(accuracies), {}),
            results.data_used(train, held_out),
            Section(column_models(model) if train.variables else "", {}),
            _classes(model),
            results.outliers(model, train, held_out),
            *(each._replace(text="") for each in scores),
            Section(tables[0], {}),
        ]
        results.emit(sections, wanted.json, err=STANDARD in (wanted.assign, out))
        outputs.write_all(wanted, model, train, test, modelling.seed)
        if new and out:
            outputs.write_labels(out, model, new, str(train.label))


def _has_signs(rows: Dataset) -> bool:
    """As in 12% and $5."""
    return any(len(rows.source.first.reading(name).strays) for name in rows.columns)


def _check_classes(rows: Dataset) -> None:
    sizes = rows.classes.values()
    if len(sizes) > _FEW_CLASSES and sum(size for size in sizes if size <= 2) > sum(sizes) / 4:
        raise rows.too_many_labels()
    rows.check_labels()
    if len(sizes) < 2:
        place = f"{rows.source.name}, column {rows.label!r}"
        raise ValueError(f"{place}: classify needs two classes or more, and there is 1")


def _validation(source: Source, train: Dataset) -> Dataset:
    rows = dataset.read_like(source, train, train.label)
    rows.check_labels()
    if unknown := sorted(rows.classes.keys() - train.classes.keys()):
        warnings.warn(
            f"{source.name} has labels that {train.source.name} lacks, which count as wrong: "
            + listed([repr(name) for name in unknown]),
            stacklevel=1,
        )
    return rows


def _classes(model: Model) -> Section:
    rows = [
        (label, prior, mixture.n_components, mixture.covariance_type)
        for label, prior, mixture in zip(model.classes, model.priors, model.mixtures, strict=True)
    ]
    table = [[str(label), f"{prior:.3f}", str(size), kind] for label, prior, size, kind in rows]
    keys = "label", "prior", "n_components", "covariance_type"
    return Section(
        aligned([["class", "prior", "components", "covariance"], *table]),
        {"classes": [dict(zip(keys, row, strict=True)) for row in rows]},
    )
