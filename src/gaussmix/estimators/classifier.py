"""One mixture per class, joined by Bayes' rule."""

import copy
import functools
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from gaussmix.engines import queries
from gaussmix.engines.base import Engine
from gaussmix.engines.cuda import on_host
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.adapter import Scorer, warn_if_unconverged
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.validation import parameters, tables
from gaussmix.estimators.validation.checks import (
    check_fittable,
    check_target_given,
    unchanged_on_failure,
)
from gaussmix.estimators.validation.host import host_array, is_labelled, row_weights
from gaussmix.estimators.validation.inputs import lazy, open_engine, row_labels
from gaussmix.fitting.tasks.classes.columns import encoding_for
from gaussmix.fitting.tasks.classes.fit import fit_classifier
from gaussmix.fitting.tasks.classes.rows import ClassPlan, naming_class
from gaussmix.model.arguments import (
    AUTO,
    COVARIANCE_TYPE,
    Allowed,
    check,
    integer,
    listed,
    one_of,
    one_or_several,
    proportions,
)
from gaussmix.model.fitted import FittedClassifier
from gaussmix.model.statistics import Array
from gaussmix.model.tables import FittedTableClassifier, TableModel, indicator_names

_label_vector = functools.partial(column_or_1d, warn=True)


def _or_by_class(allowed: Allowed) -> Allowed:
    return allowed | Allowed(
        "a dict of them by class",
        lambda value: isinstance(value, Mapping) and all(map(allowed.accepts, value.values())),
    )


class _WithColumnModels(Scorer):
    _table: dict[str, Any] | None = None  # the fields of a `TableModel`; no parameter


@dataclass(eq=False, repr=False)
class GaussianMixtureClassifier(ClassifierMixin, _WithColumnModels):
    """A classifier that models each class's density as a Gaussian mixture.

    Parameters
    ----------
    n_components : int, list of int, "auto", or a dict of them by class
        Of each class, which never gets more than it has rows. A list is searched.
    covariance_type : str, "auto", or a dict of them by class
        "auto" chooses the sizes on held-out rows, and how far the covariances shrink towards a
        common one. It calibrates the probabilities and `is_outlier` there too. With a name, each
        class gets its likeliest mixture, sized by BIC, and the probabilities are Bayes' rule.
        "tied" is one covariance for all the classes; with `n_components=1`, that is LDA.
    priors : "uniform", array of shape (C,) or dict by class, optional
        The classes' frequencies by default.
    unlabelled : label, optional
        The value of y, such as -1, that marks a row of unknown class. Those rows are learned from
        too, by semi-supervised EM.
    column_kinds : dict or str, optional
        As in `MixtureClustering`. With it, or if a DataFrame has columns that are not numbers, each
        column gets a model first: a category becomes yes/no columns, and a skewed amount is
        transformed. `estimators_` then describe those columns.
    rank, reg_covar, noise, random_state, verbose, weights_are, n_jobs, device
        As in `GaussianMixture`.

    Attributes
    ----------
    classes_ : array of shape (C,)
    priors_ : array of shape (C,)
    estimators_ : list of GaussianMixture
        One for each class, in the order of `classes_`.
    calibration_ : Calibration or None
        What held-out rows showed. Set it to None for Bayes' rule and Gaussian tails.
    model_ : FittedClassifier
        All four as one plain value.
    """

    n_components: int | Iterable[int] | Literal["auto"] | Mapping[Any, Any] = "auto"
    _: KW_ONLY
    covariance_type: str | Mapping[Any, str] = "auto"
    rank: int | Literal["auto"] = "auto"
    priors: Any = None
    unlabelled: Any = None
    column_kinds: Mapping[Any, str] | str | None = None
    reg_covar: float | Literal["auto"] = "auto"
    noise: bool | Literal["auto"] = "auto"
    random_state: Any = None
    verbose: int = 0
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X, of shape (n, d), and their labels y. Weights are frequencies."""
        check(type(self).__name__, "column_kinds", self.column_kinds, tables.COLUMN_KINDS)
        if self.column_kinds is None and not tables.has_text(X):
            return self.fit_coded(tables.Coded(X, {}, None, {}), y, sample_weight)
        return self.fit_coded(tables.code_training(X, self.column_kinds), y, sample_weight)

    def fit_coded(self, rows: tables.Coded, y: Any, sample_weight: Any) -> Self:
        """For a table whose words have been replaced by their positions."""
        parameters.check_parameters(
            self,
            n_components=_or_by_class(one_or_several(integer(1)) | AUTO),
            covariance_type=_or_by_class(COVARIANCE_TYPE | AUTO),
        )
        with unchanged_on_failure(self):
            engine = open_engine(self, rows.X, sample_weight, reset=True)
            codes = self._encode(y, engine)
            check_fittable(self, engine, may_be_blank=rows.words is not None)
            rng, settings = parameters.generator(self.random_state), parameters.settings_of(self)
            table: dict[str, Any] = {}
            like = self
            if rows.words is not None:
                encoding = encoding_for(engine, rows.kinds, rows.n_words, rng)
                table = {"encoding": encoding, "words": rows.words, "left_out": rows.left_out}
                engine, like = engine.through(encoding.with_indicators), copy.copy(self)
                like.feature_names_in_ = indicator_names(TableModel(columns=self._columns, **table))
                like.n_features_in_ = engine.n_columns
            plans, unknown = self._plans(engine, codes, like), None
            if self.unlabelled is not None and (unlabelled := codes < 0).any():
                unknown = engine.subset(unlabelled)
            model = fit_classifier(
                engine, self.classes_, plans, unknown, self._priors(), settings, rng, self.verbose
            )
            self._adopt(
                FittedTableClassifier(inner=model, columns=self._columns, **table)
                if table
                else model
            )
        warn_if_unconverged(*model.mixtures)
        return self

    @property
    def model_(self) -> FittedClassifier | FittedTableClassifier:
        shared = self._provenance()
        mixtures = [each.model_ for each in self.estimators_]
        classes, priors = np.array(self.classes_), np.array(self.priors_)
        model = FittedClassifier(classes, priors, mixtures, self.calibration_, **shared)
        if self._table is None:
            return model
        inner = replace(model, columns=mixtures[0].columns)
        return FittedTableClassifier(inner=inner, **self._table, **shared)

    def rows_of(self, X: Any) -> Any:
        """X as `model_` takes it: in its columns, with a position in place of each word."""
        return X if self._table is None else tables.code_like(X, self.model_)

    def predict_log_proba(self, X: Any) -> Any:
        """The log of each class's posterior probability, of shape (n, C)."""
        return self._ask(queries.predict_log_proba, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows whose class is predicted rightly."""
        return accuracy(self, X, y, sample_weight, self.unlabelled)

    def _adopt(self, model: FittedClassifier | FittedTableClassifier) -> None:
        self._table, columns = None, self._columns
        if isinstance(model, FittedTableClassifier):
            self._table = {name: getattr(model, name) for name in ("encoding", "words", "left_out")}
            columns, model = indicator_names(model), model.inner
        self.classes_, self.priors_ = model.classes.copy(), model.priors.copy()
        self.calibration_ = model.calibration
        self.estimators_ = [
            GaussianMixture.from_model(replace(mixture, columns=columns), **self._inherited())
            for mixture in model.mixtures
        ]

    def _encode(self, y: Any, engine: Engine) -> Any:
        """Set `classes_`, and return each row's position in it, or -1 if it is unlabelled."""
        check_target_given(self, y)
        y, rows, spread = row_labels(engine, y, "y", _label_vector)
        if len(y) != len(rows):
            raise ValueError(f"X has {engine.n_rows} rows, but y has {len(y)} labels.")
        known = is_labelled(y, self.unlabelled)
        if (blank := pd.isna(y) & known).any():
            raise ValueError(
                f"Input y contains NaN: row {rows[blank.argmax()]} has no label. "
                "To learn from such rows, pass unlabelled=np.nan."
            )
        codes = np.full(len(y), -1, np.int32)
        codes[known], names = pd.factorize(y[known], sort=True)
        if not len(names):
            raise ValueError("Every row of y is unlabelled.")
        self.classes_ = np.array(names.tolist()) if known.sum() < len(y) else names
        if self.classes_.dtype.kind == "f":
            check_classification_targets(self.classes_)
        return spread(codes)

    def _plans(self, engine: Engine, codes: Any, like: Any) -> list[ClassPlan]:
        """A class whose rows have no weight leaves `classes_`. `like` names the columns."""
        parts = [engine.subset(codes == code) for code in range(len(self.classes_))]
        self.classes_ = self.classes_[[part.extent.n_rows > 0 for part in parts]]
        if not (parts := [part for part in parts if part.extent.n_rows]):
            raise ValueError("Every labelled row has a sample_weight of zero.")
        sizes = [None if AUTO.accepts(k) else listed(k) for k in self._by_class("n_components")]
        plans = list(
            map(ClassPlan, self.classes_.tolist(), parts, sizes, self._by_class("covariance_type"))
        )
        for plan in plans:
            with naming_class(plan):
                check_fittable(like, plan.rows)
        return plans

    def _by_class(self, name: str) -> list[Any]:
        value, names = getattr(self, name), self.classes_.tolist()
        if not isinstance(value, Mapping):
            return [value] * len(names)
        if missing := [label for label in names if label not in value]:
            raise ValueError(f"{name} has no entry for class {missing[0]!r}.")
        return [value[label] for label in names]

    def _priors(self) -> Array | None:
        count = len(self.classes_)
        if isinstance(self.priors, str):
            check(type(self).__name__, "priors", self.priors, one_of("uniform"))
            return np.full(count, 1 / count)
        given = self._by_class("priors") if isinstance(self.priors, Mapping) else self.priors
        return None if given is None else proportions(given, count, "priors")


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any, marker: Any) -> float:
    """Over the rows whose label is not the marker of an unlabelled one."""
    if is_lazy(X):
        return lazy().accuracy(estimator, X, y, sample_weight, marker)
    predicted, truth = on_host(estimator.predict(X)), _label_vector(host_array(y))
    weights = row_weights(sample_weight, len(predicted))
    check_consistent_length(predicted, truth)
    known = is_labelled(truth, marker)
    truth = truth if known.all() else np.array(truth[known].tolist())
    weights = None if weights is None else weights[known]
    return accuracy_score(truth, predicted[known], sample_weight=weights)
