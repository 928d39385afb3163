"""Regression by conditioning one joint mixture of the inputs and the targets."""

import functools
import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix.engines.base import Engine
from gaussmix.engines.cpu.mapped import host_engine, side_by_side
from gaussmix.engines.cpu.regression import predictions
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.model_files import Saveable
from gaussmix.estimators.search import SearchLimitWarning, fit_or_search, limit_note
from gaussmix.estimators.summary import Summary, describe_mixture
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import (
    AcceptsBlanks,
    check_fittable,
    unchanged_on_failure,
)
from gaussmix.estimators.validation.columns import feature_names, target_names
from gaussmix.estimators.validation.host import float_targets, host_array, host_values, naming_cells
from gaussmix.estimators.validation.inputs import engine_for_host, lazy, open_engine
from gaussmix.fitting.selection.search import DEFAULT_SIZES
from gaussmix.fitting.tasks.regression import RegressionProfile, without_needless_noise
from gaussmix.model.components.gaussian.families import Family

_FURTHER_SIZES = [9, 12, 16, 20, 25, 32]


class GaussianMixtureRegressor(
    Saveable, AcceptsBlanks, MultiOutputMixin, RegressorMixin, BaseEstimator
):
    """Predict targets as their mean given the inputs, under a mixture fitted to both.

    Parameters
    ----------
    n_components : int, list of int or "auto"
        A list is searched by BIC. "auto" is 1..9, and then some sizes up to 32 if 9 wins.
    covariance_type : str or "auto"
        "auto" chooses among the 14 families by BIC.
    reg_covar, noise, random_state, verbose, n_jobs, device
        As in `GaussianMixture`. Predictions come from the clusters, never from the noise, so
        "auto" adds noise only where learning from the far rows would harm the others' predictions.

    Attributes
    ----------
    mixture_ : GaussianMixture
        Over the columns of X followed by the targets.
    target_names_ : list of str
        Those of y's columns; "y", or "y0", "y1" and so on, if it has none.
    n_outputs_ : int
    """

    def __init__(
        self,
        n_components: int | Iterable[int] | Literal["auto"] = "auto",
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
            n_components=parameters.one_or_several(parameters.integer(1)) | auto,
            covariance_type=parameters.COVARIANCE_TYPE | auto,
        )
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        targets = y if is_lazy(y) else float_targets(y)
        with unchanged_on_failure(self):
            engine = self._open_joint(X, targets, sample_weight)
            is_auto = auto.accepts(self.n_components)
            sizes = sorted(DEFAULT_SIZES if is_auto else parameters.listed(self.n_components))
            check_fittable(self, engine, sizes[0], Family.named("diag"))
            rng = parameters.generator(self.random_state)
            joint = self._fit_joint(engine, sizes, self.covariance_type, rng)
            if is_auto and joint.n_components == sizes[-1]:
                sizes = _FURTHER_SIZES
                joint = self._fit_joint(engine, sizes, joint.covariance_type, rng)
        names = target_names(y, engine.n_columns - self.n_features_in_, feature_names(self))
        self._adopt(joint, names, targets.ndim == 1)
        if len(sizes) > 1 and joint.n_components == sizes[-1]:
            warnings.warn(limit_note(sizes[-1]), SearchLimitWarning, stacklevel=2)
        joint._warn_if_unconverged()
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
                functools.partial(predictions, self.mixture_._clusters(), return_std)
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
        names = feature_names(self) + self.target_names_
        return describe_mixture(self.mixture_, self.mixture_._clusters(), names)

    def _fit_joint(
        self, engine: Engine, sizes: list[int], kind: str, rng: np.random.Generator
    ) -> GaussianMixture:
        look = functools.partial(RegressionProfile, engine, rng=rng, n_inputs=self.n_features_in_)
        joint = fit_or_search(self, sizes, kind, engine, look, rng, self.verbose)
        if self.noise == "auto" and joint.noise_weight_:
            clusters, settings = joint._clusters(), joint._settings()
            profile = look(clusters.shape)
            em = joint._em(profile.regulariser(settings.reg_covar, settings.family))
            stop = settings.stop(profile)
            if fit := without_needless_noise(profile, em, joint._density(), clusters, stop):
                joint._adopt_fit(fit, profile.extent.total_weight, profile.row_weight)
        return joint

    def _adopt(self, joint: GaussianMixture, names: list[str], is_flat: bool) -> None:
        self.mixture_, self.target_names_, self._flat_target = joint, names, is_flat
        self.n_outputs_ = len(names)
        if hasattr(self, "feature_names_in_"):
            joint.feature_names_in_ = np.array(feature_names(self) + names, object)

    def _open_joint(self, X: Any, y: Any, sample_weight: Any) -> Engine:
        """The columns of X followed by the targets."""
        if is_lazy(X):
            inputs = open_engine(self, X, sample_weight, reset=True, min_rows=2)
            return lazy().with_targets(inputs, y)
        values = host_values(self, X, reset=True, min_rows=2)
        if len(y) != len(values):
            raise ValueError(f"X has {len(values)} rows, but y has {len(y)}.")
        return engine_for_host(self, side_by_side(values, y), sample_weight)
