"""One mixture per class, joined by Bayes' rule."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from gaussmix.engines import queries
from gaussmix.engines.base import Engine
from gaussmix.engines.cuda import on_host
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.adapter import Scorer
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.validation import tables
from gaussmix.estimators.validation.checks import check_target_given, unchanged_on_failure
from gaussmix.estimators.validation.columns import names_of
from gaussmix.estimators.validation.host import host_array, is_labelled, row_weights
from gaussmix.estimators.validation.inputs import lazy, open_engine, row_labels
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.specs.classifier import ClassifierSpec
from gaussmix.model.composite import FittedClassifier
from gaussmix.model.statistics import Array
from gaussmix.model.tables import FittedTableClassifier, indicator_names

_label_vector = functools.partial(column_or_1d, warn=True)


@dataclass(eq=False, repr=False)
class GaussianMixtureClassifier(ClassifierMixin, Scorer, ClassifierSpec):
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

    _table = None  # or the fields of a `TableModel`

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X, of shape (n, d), and their labels y. Weights are frequencies."""
        self.check_parameters()
        is_plain = self.column_kinds is None and not tables.has_text(X)
        X, variables = (X, None) if is_plain else tables.code_training(X, self.column_kinds)
        with unchanged_on_failure(self):
            engine = open_engine(self, X, sample_weight, reset=True)
            found = self.fit_engine(engine, names_of(self), variables, *self._encode(y, engine))
            self._adopt(found.model)
        found.warn(ConvergenceWarning)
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
        self._table, columns = None, names_of(self)
        if isinstance(model, FittedTableClassifier):
            self._table = {name: getattr(model, name) for name in ("encoding", "words", "left_out")}
            columns, model = indicator_names(model), model.inner
        self.classes_, self.priors_ = model.classes.copy(), model.priors.copy()
        self.calibration_, options = model.calibration, parameters.inherited(self)
        mixtures = (replace(mixture, columns=columns) for mixture in model.mixtures)
        self.estimators_ = [GaussianMixture.from_model(each, **options) for each in mixtures]

    def _encode(self, y: Any, engine: Engine) -> tuple[Array, Any]:
        """The classes, and each row's position among them, or -1 if it is unlabelled."""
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
        classes = np.array(names.tolist()) if known.sum() < len(y) else names
        if classes.dtype.kind == "f":
            check_classification_targets(classes)
        return classes, spread(codes)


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
