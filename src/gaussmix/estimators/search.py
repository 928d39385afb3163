"""The search over numbers of components and covariance families."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gaussmix.estimators.adapter import Clusterer
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.validation.checks import unchanged_on_failure
from gaussmix.estimators.validation.columns import names_of
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.specs.search import SearchSpec
from gaussmix.model.composite import FittedSearch
from gaussmix.model.ranking import Ranking


def _of_the_best(name: str) -> Callable[..., Any]:
    def method(self: "GaussianMixtureSearch", *arguments: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*arguments, **keywords)

    return functools.wraps(getattr(GaussianMixture, name))(method)


@dataclass(eq=False, repr=False)
class GaussianMixtureSearch(DensityMixin, Clusterer, SearchSpec):
    """Fit a grid of sizes and covariance families, and then act as the best model.

    Parameters
    ----------
    n_components : int, list of int or "auto"
        "auto" is 1..9, and then more for as long as the criterion improves, up to 128.
    covariance_types : "all", str or list of str
        "all" is the 14 three-letter families, and "lowrank" from 32 columns up. Above 80 columns it
        keeps only EEE, VVV and the diagonal families, and above 200 only the diagonal ones.
    criterion : {"bic", "aic", "icl"}
    rank, tol, reg_covar, max_iter, noise, random_state, weights_are, n_jobs, device
        As in `GaussianMixture`. Noise is decided once, for all the cells.
    verbose : int
        1 shows a progress bar on standard error.

    Attributes
    ----------
    best_estimator_ : GaussianMixture
        Its methods and fitted attributes are the search's too.
    results_ : DataFrame
        One row per cell, best first: n_components, covariance_type, log_likelihood, n_parameters,
        aic, bic, icl, status, which is "ok", "degenerate" or "too few rows"; and sabic, caic,
        entropy, smallest_share and least_posterior, as in `gaussmix.fit_table`.
    model_ : FittedSearch
        Both as one plain value.
    """

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Search on the rows of X, of shape (n, d). y is ignored."""
        self.check_parameters()
        with unchanged_on_failure(self):
            engine = open_engine(self, X, sample_weight, reset=True, min_rows=2)
            found = self.fit_engine(engine, names_of(self))
            self._adopt(found.model)
        found.warn(ConvergenceWarning)
        return self

    @property
    def model_(self) -> FittedSearch:
        shared = self._provenance()
        table = {name: column.to_numpy(copy=True) for name, column in self.results_.items()}
        return FittedSearch(self.best_estimator_.model_, Ranking(self.criterion, table), **shared)

    predict = _of_the_best("predict")
    predict_proba = _of_the_best("predict_proba")
    score = _of_the_best("score")
    score_samples = _of_the_best("score_samples")
    sample = _of_the_best("sample")
    aic = _of_the_best("aic")
    bic = _of_the_best("bic")
    icl = _of_the_best("icl")
    is_outlier = _of_the_best("is_outlier")
    impute = _of_the_best("impute")
    marginal = _of_the_best("marginal")
    conditional = _of_the_best("conditional")
    cdf = _of_the_best("cdf")
    ppf = _of_the_best("ppf")
    to_sklearn = _of_the_best("to_sklearn")

    def __getattr__(self, name: str) -> Any:
        best = vars(self).get("best_estimator_")
        fitted = name.endswith("_") and not name.startswith("_") and name != "model_"
        if best is None or not (fitted or name == "covariance_type"):
            return object.__getattribute__(self, name)  # for its error, which may be "not fitted"
        return getattr(best, name)

    def _adopt(self, model: FittedSearch) -> None:
        best = replace(model.best, columns=names_of(self))
        self.best_estimator_ = GaussianMixture.from_model(best, **parameters.inherited(self))
        self.results_ = pd.DataFrame(model.ranking.table)
