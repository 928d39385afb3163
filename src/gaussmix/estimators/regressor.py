"""Regression by conditioning one joint mixture of the inputs and the targets."""

import functools
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix.engines.base import Engine, Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.cpu.mapped import host_engine, side_by_side
from gaussmix.engines.dask import is_lazy
from gaussmix.engines.threads import map_in_threads
from gaussmix.estimators import parameters
from gaussmix.estimators.checks import AcceptsBlanks, check_fittable, unchanged_on_failure
from gaussmix.estimators.inputs import (
    engine_for_host,
    float_targets,
    host_array,
    host_values,
    lazy,
    naming_cells,
    open_engine,
)
from gaussmix.estimators.model_files import Saveable
from gaussmix.estimators.search import fit_or_search
from gaussmix.estimators.summary import Summary, describe_mixture, feature_names
from gaussmix.fitting.survey import Survey
from gaussmix.model import distribution
from gaussmix.model.families import Family
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array

_BLOCK_CELLS = 2**19


class GaussianMixtureRegressor(
    Saveable, AcceptsBlanks, MultiOutputMixin, RegressorMixin, BaseEstimator
):
    """Predict targets as their mean given the inputs, under a mixture fitted to both.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" chooses among 1..9 by BIC.
    covariance_type : str or "auto"
        "auto" chooses among the 14 families by BIC.
    reg_covar, noise, random_state, verbose, n_jobs, device
        As in `GaussianMixture`. Predictions come from the clusters, never from the noise.

    Attributes
    ----------
    mixture_ : GaussianMixture
        Over the columns of X followed by the targets.
    n_outputs_ : int
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        covariance_type: str = "full",
        reg_covar: float | Literal["auto"] = "auto",
        noise: bool | Literal["auto"] = "auto",
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.reg_covar = reg_covar
        self.noise = noise
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X, of shape (n, d), and targets y, of shape (n,) or (n, t)."""
        auto = parameters.one_of("auto")
        parameters.check_parameters(
            self,
            n_components=parameters.integer(1) | auto,
            covariance_type=parameters.COVARIANCE_TYPE | auto,
        )
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = y if is_lazy(y) else float_targets(y)
        with unchanged_on_failure(self):
            engine = self._open_joint(X, y, sample_weight)
            least = 1 if self.n_components == "auto" else self.n_components
            check_fittable(self, engine, least, Family.named("diag"))
            rng = parameters.generator(self.random_state)
            self.mixture_ = fit_or_search(
                self,
                self.n_components,
                self.covariance_type,
                engine,
                lambda shape: Survey(engine, shape, rng).without_blur(),
                rng,
                self.verbose,
            )
        self._flat_target = y.ndim == 1
        self.n_outputs_ = engine.n_columns - self.n_features_in_
        self.mixture_._warn_if_unconverged()
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The targets' conditional means, and on request their conditional sds, shaped like y."""
        check_is_fitted(self)
        if is_lazy(X):
            engine = open_engine(self, X, reset=False)
        else:
            engine = host_engine(host_values(self, X, reset=False), None, self.n_jobs)
        with naming_cells(self):
            results = engine.by_blocks(
                functools.partial(_predictions, self.mixture_._clusters(), return_std)
            )
        shaped = results[..., 0] if self._flat_target else results
        return (shaped[:, 0], shaped[:, 1]) if return_std else shaped[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the targets' variance that the predictions explain."""
        if is_lazy(X):
            return lazy().explained_share(self, X, y, sample_weight)
        return super().score(X, host_array(y), host_array(sample_weight))

    def summary(self) -> Summary:
        """The joint mixture of the inputs and the targets."""
        check_is_fitted(self)
        targets = ["y"] if self._flat_target else [f"y{t}" for t in range(self.n_outputs_)]
        return describe_mixture(
            self.mixture_, self.mixture_._clusters(), feature_names(self) + targets
        )

    def _open_joint(self, X: Any, y: Any, sample_weight: Any) -> Engine:
        """The columns of X followed by the targets."""
        if is_lazy(X):
            inputs = open_engine(self, X, sample_weight, reset=True, min_rows=2)
            return lazy().with_targets(inputs, y)
        values, targets = host_values(self, X, reset=True, min_rows=2), float_targets(y)
        if len(targets) != len(values):
            raise ValueError(f"X has {len(values)} rows, but y has {len(targets)}.")
        return engine_for_host(self, side_by_side(values, targets), sample_weight)


def _predictions(joint: Mixture, with_sd: bool, engine: CpuEngine) -> Array:
    """(n, 1 or 2, targets): the means, and perhaps the sds, given each row's observed cells."""
    values, targets = engine.values, np.arange(engine.n_columns, joint.shape[2])
    results = np.empty((1 + with_sd, len(values), len(targets)))
    conditional = functools.partial(_conditional, joint, targets, with_sd, engine.n_jobs)
    if not engine.extent.any_blank:
        return conditional(values, np.arange(engine.n_columns)).swapaxes(0, 1)
    seen = ~np.isnan(values)
    patterns, groups, counts = np.unique(seen, axis=0, return_inverse=True, return_counts=True)
    members = np.split(np.argsort(groups.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    for pattern, rows in zip(patterns, members, strict=True):
        results[:, rows] = conditional(values[np.ix_(rows, pattern)], np.flatnonzero(pattern))
    return results.swapaxes(0, 1)


def _conditional(
    joint: Mixture, targets: Array, with_sd: bool, n_jobs: int | None, values: Array, given: Array
) -> Array:
    regression = distribution.Regression.of(joint, given, targets)
    step = max(1, _BLOCK_CELLS // (joint.shape[0] * len(targets) + len(given)))

    def block(start: int) -> Array:
        rows = np.asarray(values[start : start + step], np.float64)
        shares = np.tile(joint.weights, (len(rows), 1))
        if len(given):
            shares = CpuEngine(rows, n_jobs=n_jobs).evaluate(
                regression.inputs, Output.RESPONSIBILITIES
            )
        return regression.mean_and_sd(rows, shares, with_sd)

    return np.concatenate(map_in_threads(block, range(0, len(values), step), n_jobs), axis=1)
