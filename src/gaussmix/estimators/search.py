"""The search over numbers of components and covariance families."""

import functools
import warnings
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import pandas as pd
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix.estimators.adapter import Clusterer, warn_if_unconverged
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import (
    SearchLimitWarning,
    check_fittable,
    unchanged_on_failure,
    warn_about_data,
)
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.choice import largest_shape, search
from gaussmix.model.arguments import AUTO, COVARIANCE_TYPE, integer, listed, one_of, one_or_several
from gaussmix.model.components.kinds import LOW_RANK, types_to_search
from gaussmix.model.criteria import CRITERIA
from gaussmix.model.fitted import FittedSearch, Ranking
from gaussmix.model.summary import limit_note


def _of_the_best(name: str) -> Callable[..., Any]:
    def method(self: "GaussianMixtureSearch", *arguments: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*arguments, **keywords)

    return functools.wraps(getattr(GaussianMixture, name))(method)


@dataclass(eq=False, repr=False)
class GaussianMixtureSearch(DensityMixin, Clusterer):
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

    n_components: int | Iterable[int] | Literal["auto"] = "auto"
    covariance_types: str | Iterable[str] = "all"
    criterion: str = "bic"
    _: KW_ONLY
    rank: int | Literal["auto"] = "auto"
    tol: float | None = None
    reg_covar: float | Literal["auto"] = "auto"
    max_iter: int = 1000
    noise: bool | Literal["auto"] = "auto"
    random_state: Any = None
    verbose: int = 0
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Search on the rows of X, of shape (n, d). y is ignored."""
        parameters.check_parameters(
            self,
            n_components=one_or_several(integer(1)) | AUTO,
            covariance_types=one_of("all") | one_or_several(COVARIANCE_TYPE),
            criterion=one_of(*CRITERIA),
            max_iter=integer(1),
        )
        is_open, types = AUTO.accepts(self.n_components), listed(self.covariance_types)
        sizes = None if is_open else sorted(set(map(int, listed(self.n_components))))
        with unchanged_on_failure(self):
            engine = open_engine(self, X, sample_weight, reset=True, min_rows=2)
            types = types_to_search(engine.n_columns) if types == ["all"] else types
            types = list(dict.fromkeys(map(str, types)))
            check_fittable(
                self, engine, sizes[0] if sizes else 1, LOW_RANK if LOW_RANK in types else "diag"
            )
            rng, settings = parameters.generator(self.random_state), parameters.settings_of(self)
            profile = DataProfile(engine, largest_shape(engine, sizes, types), rng)
            job = profile, sizes, types, self.criterion, settings, rng, self.verbose
            # Named sizes of one family are a table of fits, whose losers will be read too.
            is_table = not is_open and len(types) == 1
            model = search(*job, reported=True, thorough=is_table and not profile.is_sampled)
            self._adopt(model)
        if self.reg_covar == "auto":
            warn_about_data(self, profile, 1, not model.best.component_kind.has_correlations)
        if model.is_at_limit:
            warnings.warn(limit_note(model.best.n_components), SearchLimitWarning, stacklevel=2)
        warn_if_unconverged(model.best)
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
        best = replace(model.best, columns=self._columns)
        self.best_estimator_ = GaussianMixture.from_model(best, **self._inherited())
        self.results_ = pd.DataFrame(model.ranking.table)
