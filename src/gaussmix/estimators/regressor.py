"""Regression by conditioning one joint mixture of the inputs and the targets."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from gaussmix.engines import queries
from gaussmix.engines.base import Engine
from gaussmix.engines.cpu.mapped import host_engine, side_by_side
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.adapter import Adapter
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.validation.checks import check_target_given, unchanged_on_failure
from gaussmix.estimators.validation.columns import names_of, target_names
from gaussmix.estimators.validation.host import float_targets, host_array, host_values
from gaussmix.estimators.validation.inputs import engine_for_host, lazy, open_engine
from gaussmix.fitting.checks import Estimate, SearchLimitWarning, check_fittable, naming_cells
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.tasks.regression import fit_joint
from gaussmix.model.arguments import AUTO, FAMILY, integer, listed, one_or_several
from gaussmix.model.composite import FittedRegressor
from gaussmix.model.summary import limit_note


@dataclass(eq=False, repr=False)
class GaussianMixtureRegressor(MultiOutputMixin, RegressorMixin, Adapter):
    """Predict targets as their mean given the inputs, under a mixture fitted to both.

    Parameters
    ----------
    n_components : int, list of int or "auto"
        A list is searched by BIC. "auto" is 1..9, and then more for as long as BIC improves.
    covariance_type : str or "auto"
        "auto" chooses among the 14 families by BIC.
    reg_covar, noise, random_state, verbose, weights_are, n_jobs, device
        As in `GaussianMixture`. Predictions come from the clusters, never from the noise, so
        "auto" adds noise only where learning from the far rows would harm the others' predictions.

    Attributes
    ----------
    mixture_ : GaussianMixture
        Over the columns of X followed by the targets.
    target_names_ : list of str
        Those of y's columns; "y", or "y0", "y1" and so on, if it has none.
    n_outputs_ : int
    model_ : FittedRegressor
        All three as one plain value.
    """

    n_components: int | Iterable[int] | Literal["auto"] = "auto"
    _: KW_ONLY
    covariance_type: str = "full"
    reg_covar: float | Literal["auto"] = "auto"
    noise: bool | Literal["auto"] = "auto"
    random_state: Any = None
    verbose: int = 0
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X, of shape (n, d), and targets y, of shape (n,) or (n, t)."""
        parameters.check_parameters(
            self,
            n_components=one_or_several(integer(1)) | AUTO,
            covariance_type=FAMILY | AUTO,
        )
        check_target_given(self, y)
        targets = y if is_lazy(y) else float_targets(y)
        sizes = None if AUTO.accepts(self.n_components) else listed(self.n_components)
        with unchanged_on_failure(self):
            engine = self._open_joint(X, targets, sample_weight)
            d, kind, columns = self.n_features_in_, self.covariance_type, names_of(self)
            check_fittable(engine, columns or range(d), min(sizes or [1]))
            rng, settings = parameters.generator(self.random_state), parameters.settings_of(self)
            joint, is_at_limit = fit_joint(engine, d, sizes, kind, settings, rng, self.verbose)
            names = target_names(y, engine.n_columns - d, columns or joint.names[:d])
            self._adopt(FittedRegressor(joint, names, targets.ndim == 1))
        remarks = [SearchLimitWarning(limit_note(joint.n_components))] * is_at_limit
        Estimate(joint, remarks).warn(ConvergenceWarning)
        return self

    @property
    def model_(self) -> FittedRegressor:
        shared = self._provenance()
        return FittedRegressor(
            self.mixture_.model_, tuple(self.target_names_), self._flat, **shared
        )

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The targets' conditional means, and on request their conditional sds, shaped like y."""
        model = self.model_
        if is_lazy(X):
            engine = open_engine(self, X, reset=False)
        else:
            engine = host_engine(host_values(self, X, reset=False), None, self.n_jobs)
        with naming_cells(model.columns):
            results = queries.regress(model, engine, return_std)
        shaped = results[..., 0] if model.flat else results
        return (shaped[:, 0], shaped[:, 1]) if return_std else shaped[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the targets' variance that the predictions explain."""
        if is_lazy(X):
            return lazy().explained_share(self, X, y, sample_weight)
        return super().score(X, host_array(y), host_array(sample_weight))

    def _adopt(self, model: FittedRegressor) -> None:
        columns = names_of(self)
        joint = replace(model.joint, columns=columns and (*columns, *model.targets))
        self.mixture_ = GaussianMixture.from_model(joint, **parameters.inherited(self))
        self.target_names_, self.n_outputs_ = list(model.targets), len(model.targets)
        self._flat = model.flat

    def _open_joint(self, X: Any, y: Any, sample_weight: Any) -> Engine:
        """The columns of X followed by the targets."""
        if is_lazy(X):
            inputs = open_engine(self, X, sample_weight, reset=True, min_rows=2)
            return lazy().with_targets(inputs, y)
        values = host_values(self, X, reset=True, min_rows=2)
        if len(y) != len(values):
            raise ValueError(f"X has {len(values)} rows, but y has {len(y)}.")
        return engine_for_host(self, side_by_side(values, y), sample_weight)
