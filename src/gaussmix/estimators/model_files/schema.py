"""The fields that all estimators share, and those of the estimators that hold others."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from gaussmix.estimators.bayesian import BayesianGaussianMixture
from gaussmix.estimators.classifier import GaussianMixtureClassifier
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.model_files import arguments, mixtures
from gaussmix.estimators.model_files.mixtures import Fields
from gaussmix.estimators.model_files.records import Record
from gaussmix.estimators.regressor import GaussianMixtureRegressor
from gaussmix.estimators.search import GaussianMixtureSearch
from gaussmix.estimators.transformed import INNER_KINDS, TransformedMixture
from gaussmix.model.projection import Axes, Projection

# The first three belong to one run, not to the model. An inner estimator has a record of its own.
_NOT_SAVED = ("n_jobs", "device", "verbose", "estimator")
_FIGURES = ("log_likelihood", "n_parameters", "aic", "bic", "icl")


def describe(model: Any) -> Fields:
    name = next(name for name, kind in _KINDS.items() if isinstance(model, kind.cls))
    given = model.get_params(deep=False).items()
    return {
        "estimator": name,
        "n_columns": model.n_features_in_,
        "columns": getattr(model, "feature_names_in_", None),
        "parameters": {key: arguments.encode(v) for key, v in given if key not in _NOT_SAVED},
        **_KINDS[name].describe(model),
    }


def restore(record: Record) -> Any:
    if (kind := _KINDS.get(record.get("estimator", str))) is None:
        raise record.fault("estimator", f"none of {', '.join(_KINDS)}")
    given = record.get("parameters", dict).items()
    model = kind.cls(**{key: arguments.decode(value) for key, value in given})
    model.n_features_in_ = record.count("n_columns")
    if record.has("columns"):
        names = record.get("columns", list)
        if [type(name) for name in names] != [str] * model.n_features_in_:
            raise record.fault("columns", "not one name for each column")
        model.feature_names_in_ = np.array(names, object)
    kind.restore(model, record)
    return model


def _restore_part(record: Record, n_columns: int, cls: Any = GaussianMixture) -> Any:
    part = restore(record)
    if not isinstance(part, cls) or part.n_features_in_ != n_columns:
        raise record.fault("estimator", "not one that fits the rest of the file")
    return part


def _describe_search(model: GaussianMixtureSearch) -> Fields:
    cells = model.results_.astype(object).where(model.results_.notna(), None)
    return {"best": describe(model.best_estimator_), "results": cells.to_dict("list")}


def _restore_search(model: GaussianMixtureSearch, record: Record) -> None:
    model.best_estimator_ = _restore_part(record.record("best"), model.n_features_in_)
    results = record.record("results")
    columns = {name: results.get(name, list) for name in ("n_components", "covariance_type")}
    columns |= {name: pd.to_numeric(results.get(name, list)) for name in _FIGURES}
    model.results_ = pd.DataFrame(columns | {"status": results.get("status", list)})


def _describe_classifier(model: GaussianMixtureClassifier) -> Fields:
    classes = model.classes_
    return {
        "classes": classes.astype(str) if classes.dtype.kind in "SmM" else classes,
        "class_dtype": str(classes.dtype),
        "priors": model.priors_,
        "mixtures": [describe(estimator) for estimator in model.estimators_],
    }


def _restore_classifier(model: GaussianMixtureClassifier, record: Record) -> None:
    model.classes_ = np.array(record.get("classes", list), record.get("class_dtype", str))
    model.priors_ = record.proportions("priors")
    model.estimators_ = [
        _restore_part(each, model.n_features_in_) for each in record.records("mixtures")
    ]
    if not model.classes_.shape == model.priors_.shape == (len(model.estimators_),):
        raise record.fault("classes", "not as long as 'priors' and 'mixtures'")


def _describe_regressor(model: GaussianMixtureRegressor) -> Fields:
    joint = describe(model.mixture_)
    return {"targets": model.target_names_, "flat": model._flat_target, "joint": joint}


def _restore_regressor(model: GaussianMixtureRegressor, record: Record) -> None:
    names = list(map(str, record.get("targets", list)))
    joint = _restore_part(record.record("joint"), model.n_features_in_ + len(names))
    model._adopt(joint, names, record.get("flat", bool))


def _describe_transformed(model: TransformedMixture) -> Fields:
    offsets, scales, axes = model._projection
    return {
        "offsets": offsets,
        "scales": scales,
        "log_likelihood_shift": model._total_shift,
        "pca": axes and _describe_axes(axes),
        "inner": describe(model.estimator_),
    }


def _restore_transformed(model: TransformedMixture, record: Record) -> None:
    d = model.n_features_in_
    axes = _restore_axes(record.record("pca"), d) if record.has("pca") else None
    offsets, scales = record.array("offsets", (d,)), record.positive("scales", (d,))
    model._projection = Projection(offsets, scales, axes)
    model._total_shift = record.number("log_likelihood_shift")
    width = len(axes.variances) if axes else d
    model.estimator_ = _restore_part(record.record("inner"), width, INNER_KINDS)
    model.estimator = clone(model.estimator_)


def _describe_axes(axes: Axes) -> Fields:
    return {
        "centre": axes.centre,
        "directions": axes.directions,
        "variances": axes.variances,
        "residual_variance": axes.residual_variance,
        "residual_median": axes.residual_median,
        "residual_spread": axes.residual_spread,
    }


def _restore_axes(record: Record, d: int) -> Axes:
    variances = record.array("variances", None, 0)
    return Axes(
        record.array("centre", (d,)),
        record.array("directions", (len(variances), d)),
        variances,
        float(record.positive("residual_variance", ())),
        record.number("residual_median", 0),
        record.number("residual_spread", 0),
    )


class _Kind(NamedTuple):
    cls: type
    describe: Callable[[Any], Fields]
    restore: Callable[[Any, Record], None]


_KINDS = {
    kind.cls.__name__: kind
    for kind in (
        _Kind(GaussianMixture, mixtures.describe_gaussian, mixtures.restore_gaussian),
        _Kind(BayesianGaussianMixture, mixtures.describe_bayesian, mixtures.restore_bayesian),
        _Kind(GaussianMixtureSearch, _describe_search, _restore_search),
        _Kind(GaussianMixtureClassifier, _describe_classifier, _restore_classifier),
        _Kind(GaussianMixtureRegressor, _describe_regressor, _restore_regressor),
        _Kind(TransformedMixture, _describe_transformed, _restore_transformed),
    )
}
