"""The search over numbers of components and covariance families."""

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix.engines.base import Engine
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.model_files import Saveable
from gaussmix.estimators.progress import progress_bar
from gaussmix.estimators.summary import Summary, describe_ranking
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import (
    AcceptsBlanks,
    check_fittable,
    unchanged_on_failure,
    warn_about_data,
)
from gaussmix.estimators.validation.columns import share_columns
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.grid import Cell
from gaussmix.fitting.selection.search import DEFAULT_SIZES, OK, Selection, Verdict
from gaussmix.model.components.gaussian.families import NAMES, Family
from gaussmix.model.criteria import CRITERIA

_COLUMNS = [
    "n_components",
    "covariance_type",
    "log_likelihood",
    "n_parameters",
    "aic",
    "bic",
    "icl",
]


class SearchLimitWarning(UserWarning):
    """The best model has the most components tried, so more might be better still."""


def limit_note(size: int) -> str:
    return f"The best model has the most components tried, {size}: try more."


class NoSoundModel(ValueError):
    """Every cell of a search is degenerate or has too few rows."""


def _of_the_best(name: str) -> Callable[..., Any]:
    def method(self: "GaussianMixtureSearch", *arguments: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*arguments, **keywords)

    return functools.wraps(getattr(GaussianMixture, name))(method)


class GaussianMixtureSearch(Saveable, AcceptsBlanks, DensityMixin, BaseEstimator):
    """Fit a grid of sizes and covariance families, and then act as the best model.

    Parameters
    ----------
    n_components : int or list of int
    covariance_types : "all", str or list of str
        "all" is the 14 three-letter families.
    criterion : {"bic", "aic", "icl"}
    tol, reg_covar, max_iter, noise, random_state, n_jobs, device
        As in `GaussianMixture`. Noise is decided once, for all the cells.
    verbose : int
        1 shows a progress bar on standard error.

    Attributes
    ----------
    best_estimator_ : GaussianMixture
        Its methods and fitted attributes are the search's too.
    results_ : DataFrame
        One row per cell, best first: n_components, covariance_type, log_likelihood, n_parameters,
        aic, bic, icl, and status, which is "ok", "degenerate" or "too few rows".
    """

    def __init__(
        self,
        n_components: int | Iterable[int] = DEFAULT_SIZES,
        covariance_types: str | Iterable[str] = "all",
        criterion: str = "bic",
        *,
        tol: float | None = None,
        reg_covar: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        noise: bool | Literal["auto"] = "auto",
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_types = covariance_types
        self.criterion = criterion
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.noise = noise
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Search on the rows of X, of shape (n, d). y is ignored; weights are frequencies."""
        parameters.check_parameters(
            self,
            n_components=parameters.one_or_several(parameters.integer(1)),
            covariance_types=parameters.one_of("all")
            | parameters.one_or_several(parameters.COVARIANCE_TYPE),
            criterion=parameters.one_of(*CRITERIA),
            max_iter=parameters.integer(1),
        )
        with unchanged_on_failure(self):
            engine = open_engine(self, X, sample_weight, reset=True, min_rows=2)
            check_fittable(self, engine, self._sizes[0], Family.named("diag"))
            rng = parameters.generator(self.random_state)
            profile = DataProfile(engine, self._largest_shape(engine), rng)
            best = self._fit_profile(profile, rng).best_estimator_
        share_columns(self, best)
        if self.reg_covar == "auto":
            warn_about_data(self, profile, 1, best._family.is_diagonal)
        if self._is_at_limit:
            warnings.warn(self._limit_note, SearchLimitWarning, stacklevel=2)
        best._warn_if_unconverged()
        return self

    def fit_predict(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Any:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def summary(self) -> Summary:
        """The runners-up with their distance from the best, and then the best model's summary."""
        check_is_fitted(self)
        parts = [describe_ranking(self.results_, self.criterion), self.best_estimator_.summary()]
        return Summary("\n\n".join(parts + [self._limit_note] * self._is_at_limit))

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

    def __getattr__(self, name: str) -> Any:
        best = vars(self).get("best_estimator_")
        fitted = name.endswith("_") and not name.startswith("_")
        if best is None or not (fitted or name == "covariance_type"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(best, name)

    @property
    def _sizes(self) -> list[int]:
        return sorted({int(size) for size in parameters.listed(self.n_components)})

    @property
    def _names(self) -> list[str]:
        names = parameters.listed(self.covariance_types)
        return list(NAMES if names == ["all"] else dict.fromkeys(map(str, names)))

    @property
    def _is_at_limit(self) -> bool:
        return len(self._sizes) > 1 and self.best_estimator_.n_components == self._sizes[-1]

    @property
    def _limit_note(self) -> str:
        return limit_note(self._sizes[-1])

    def _largest_shape(self, engine: Engine) -> tuple[int, int, int]:
        n_rows, d = engine.extent.n_rows, engine.n_columns
        families = [
            f for f in map(Family.named, self._names) if f.total_rows_needed(d) <= 2 * n_rows
        ]
        count = min(self._sizes[-1], n_rows)
        shape = max((f.matrix_shape(count, d) for f in families), default=(count, 1, d))
        parameters.check_model_size(shape)
        return shape

    def _fit_profile(self, profile: DataProfile, rng: np.random.Generator) -> Self:
        d = profile.engine.n_columns
        grid = {
            (size, name): Cell(size, Family.named(name).simplest_equal(size, d))
            for size in self._sizes
            for name in self._names
        }
        shared = {"tol", "reg_covar", "max_iter", "noise", "random_state", "n_jobs", "device"}
        best = GaussianMixture(**{name: getattr(self, name) for name in shared})
        with progress_bar("Searching", bool(self.verbose)) as report:
            selection = Selection(profile, grid.values(), best._settings(), self.criterion, rng)
            winner = selection.run(report)
        if winner is None:
            raise NoSoundModel(
                "No model in the grid can be fitted: each is degenerate or has too few rows. "
                "Include fewer components or simpler covariance types."
            )
        self.results_ = _ranking(
            {key: selection.verdicts[cell] for key, cell in grid.items()}, self.criterion
        )
        size, name = next(key for key, cell in grid.items() if cell == winner)
        best.set_params(n_components=size, covariance_type=name)
        self.best_estimator_ = best._adopt_fit(
            selection.fits[winner], profile.extent.total_weight, profile.row_weight
        )
        return self


def fit_or_search(
    owner: Any,
    sizes: Sequence[int],
    covariance_type: str,
    engine: Engine,
    profile_for: Callable[[tuple[int, int, int]], DataProfile],
    rng: np.random.Generator,
    verbose: int = 0,
) -> GaussianMixture:
    """The mixture inside another estimator, with that one's options. Any choice is searched."""
    shared = ("reg_covar", "noise", "random_state", "n_jobs", "device")
    options: dict[str, Any] = {name: getattr(owner, name) for name in shared} | {"verbose": verbose}
    if len(sizes) == 1 and covariance_type != "auto":
        model = GaussianMixture(int(sizes[0]), covariance_type=covariance_type, **options)
        shape = model._family.matrix_shape(model.n_components, engine.n_columns)
        parameters.check_model_size(shape)
        return model._fit_profile(profile_for(shape), rng)
    search = GaussianMixtureSearch(sizes, **options)
    if covariance_type != "auto":
        search.set_params(covariance_types=covariance_type)
    try:
        return search._fit_profile(profile_for(search._largest_shape(engine)), rng).best_estimator_
    except NoSoundModel:  # Few rows: what was asked for stands, and the guards make it fit.
        size = min(search._sizes[0], engine.extent.n_rows)
        kind = "diag" if covariance_type == "auto" else covariance_type
        return fit_or_search(owner, [size], kind, engine, profile_for, rng)


def _ranking(verdicts: dict[tuple[int, str], Verdict], criterion: str) -> pd.DataFrame:
    rows = [
        (*key, *(getattr(found, column, np.nan) for column in _COLUMNS[2:]), status)
        for key, (status, found, _) in verdicts.items()
    ]
    score = _COLUMNS.index(criterion)
    rows.sort(key=lambda row: (row[-1] != OK, row[score] if row[-1] == OK else 0))
    return pd.DataFrame(rows, columns=[*_COLUMNS, "status"])
