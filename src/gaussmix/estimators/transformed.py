"""A mixture fitted after scaling or PCA, which takes and reports the original columns."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators import layouts
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.classifier import GaussianMixtureClassifier
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.kinds import core
from gaussmix.estimators.model_files import Saveable
from gaussmix.estimators.search import GaussianMixtureSearch
from gaussmix.estimators.summary import Summary, describe_mixture
from gaussmix.estimators.uncertainty import Bootstrap, Parameters
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import check_fittable, unchanged_on_failure
from gaussmix.estimators.validation.columns import feature_names, named_like
from gaussmix.estimators.validation.host import naming_cells
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.criteria import CRITERIA
from gaussmix.model.projection import SCALINGS, Projection
from gaussmix.model.statistics import Array, dense

_MAP_CELLS = 2**22  # of rows that are not in memory, the sample from which the map is learned
INNER_KINDS = (BaseMixture, GaussianMixtureSearch, GaussianMixtureClassifier)
_INNER = parameters.Allowed(
    "a gaussmix mixture, search or classifier", lambda value: isinstance(value, INNER_KINDS)
)
# What the inner estimator knows that no change of units alters.
_UNITLESS = {"classes_", "priors_", "weights_", "noise_weight_", "n_components", "n_parameters_"}
_UNITLESS |= {"converged_", "n_iter_", "criterion"}


def _if_inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self._template, method))


class TransformedMixture(Saveable, BaseEstimator):
    """Fit an estimator after scaling, PCA or both, and use it in the original units.

    Unlike a `Pipeline`, it keeps blanks, can be saved, and gives the density of the original rows.
    After PCA that has one more variance, for all the directions that are left out.

    Parameters
    ----------
    estimator : GaussianMixture, BayesianGaussianMixture, GaussianMixtureSearch or the classifier
    scale : {"standard", "minmax"}, optional
    pca : int, optional
        How many principal axes to keep.

    Attributes
    ----------
    estimator_ : estimator
        Fitted to `project(X)`.
    means_ : array of shape (K, d)
    covariances_ : array of shape (K, d, d)
        Full whatever the family, which holds only for the transformed columns.
    best_estimator_, results_, estimators_, weights_, classes_, priors_, n_parameters_
        Those that `estimator_` has, in the original units.
    """

    covariance_type = "full"
    device = "cpu"  # for the map, wherever the estimator works

    def __init__(
        self, estimator: Any = None, *, scale: str | None = None, pca: int | None = None
    ) -> None:
        self.estimator = estimator
        self.scale = scale
        self.pca = pca

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn the map from the rows of X, and then fit the estimator to the mapped rows."""
        inner = self._template
        parameters.check_parameters(
            self,
            scale=parameters.one_of(*SCALINGS) | parameters.NONE,
            pca=parameters.integer(1) | parameters.NONE,
        )
        parameters.check(type(self).__name__, "estimator", inner, _INNER)
        with unchanged_on_failure(self):
            engine = self._open(X, sample_weight, reset=True)
            check_fittable(self, engine, 1, Family.named("diag"))
            size = engine.n_rows if type(engine) is CpuEngine else _MAP_CELLS // engine.n_columns
            _, counted, weights = engine.sample(size, np.random.default_rng(0))
            if self.pca and self.pca > (most := min(engine.n_columns, len(counted) - 1)):
                raise ValueError(
                    f"pca={self.pca} is too many: {len(counted)} rows of {engine.n_columns} "
                    f"columns have at most {most} principal axes."
                )
            self._projection = Projection.of(counted, weights, self.scale, self.pca)
            self._total_shift = self._sum(engine, self._projection.log_density_shift)
            rows = engine.converted(self._projection.forward)
            if type(engine) is CpuEngine and not self.pca:
                rows = named_like(self, rows)  # so that messages can use the names
            self.estimator_ = clone(inner).fit(rows, y, sample_weight=sample_weight)
        return self

    def project(self, X: Any) -> Any:
        """The rows as `estimator_` sees them. Scaling keeps blanks; PCA fills them in."""
        rows = self._per_row(X, lambda model, rows: model._projection.forward(rows))
        return rows if is_lazy(rows) else named_like(self.estimator_, rows)

    def predict(self, X: Any) -> Any:
        """Each row's most probable component or class."""
        return self._per_row(X, lambda model, rows: model._inner("predict", rows))

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each component or class."""
        return self._per_row(X, lambda model, rows: model._inner("predict_proba", rows))

    def score_samples(self, X: Any) -> Any:
        """The log-density of each row, in the original units."""
        return self._per_row(X, type(self)._log_densities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows, or a classifier's accuracy."""
        if is_classifier(self):
            return GaussianMixtureClassifier.score(self, X, y, sample_weight)
        engine = self._open(X, sample_weight)
        return self._sum(engine, self._log_densities) / engine.extent.total_weight

    def is_outlier(self, X: Any, rate: float = 0.001) -> Any:
        """Which rows lie beyond every component's tail, or far from the principal axes."""

        def flags(model: Self, rows: Array) -> Array:
            return model._inner("is_outlier", rows, rate) | model._projection.is_remote(rows, rate)

        return self._per_row(X, flags)

    @_if_inner_has("aic")
    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """As `GaussianMixture.aic`. The map's own parameters are not counted."""
        return self._criterion("aic", X, sample_weight)

    @_if_inner_has("bic")
    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """As `GaussianMixture.bic`. The map's own parameters are not counted."""
        return self._criterion("bic", X, sample_weight)

    @_if_inner_has("icl")
    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """As `GaussianMixture.icl`. The map's own parameters are not counted."""
        return self._criterion("icl", X, sample_weight)

    @_if_inner_has("sample")
    def sample(self, n_samples: int = 1, component: int | None = None) -> tuple[Array, Array]:
        """As `GaussianMixture.sample`."""
        check_is_fitted(self)
        points, labels = self.estimator_.sample(n_samples, component)
        # Seeded by the draw itself, so it is new and reproducible exactly when the draw is.
        rng = np.random.default_rng(np.frombuffer(points[0].tobytes(), np.uint32))
        return self._projection.back_with_residuals(points, rng), labels

    def in_original_units(self, result: Bootstrap) -> Bootstrap:
        """Convert `bootstrap(self.estimator_, self.project(X))`. For scaling alone."""
        if self.pca and self.pca < self.n_features_in_:
            raise ValueError(
                "After PCA the resamples vary only along the principal axes, so their intervals "
                "would be too narrow in the original units."
            )
        weights, means, covariances = result.replicates
        matrices = np.array([_full(result.model, each) for each in covariances])
        projection = self._projection
        replicates = weights, projection.back(means), projection.covariances_back(matrices)
        return Bootstrap(self._around(result.model), Parameters(*replicates))

    def summary(self) -> Summary:
        """The estimator's summary, in the original units."""
        check_is_fitted(self)
        steps = [f"{self.scale} scaling"] if self.scale else []
        steps += [f"PCA to {self.pca} of {self.n_features_in_} dimensions"] if self.pca else []
        heading = f"Fitted after {' and '.join(steps)}; shown in the original units.\n\n"
        return Summary(heading * bool(steps) + self._inner_summary())

    @property
    def n_jobs(self) -> int | None:
        return self._template.n_jobs

    @property
    def means_(self) -> Array:
        return self._projection.back(self.estimator_.means_)

    @property
    def covariances_(self) -> Array:
        return self._projection.covariances_back(self._inner_covariances)

    @property
    def results_(self) -> pd.DataFrame:
        results = self.estimator_.results_.copy()
        results["log_likelihood"] += self._total_shift
        results[list(CRITERIA)] -= 2 * self._total_shift
        return results

    @property
    def best_estimator_(self) -> Self:
        return self._around(self.estimator_.best_estimator_)

    @property
    def estimators_(self) -> list[Self]:
        return [self._around(mixture) for mixture in self.estimator_.estimators_]

    def __getattr__(self, name: str) -> Any:
        if name not in _UNITLESS or "estimator_" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.estimator_, name)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._template)

    @property
    def _template(self) -> Any:
        return GaussianMixture() if self.estimator is None else self.estimator

    def _open(self, X: Any, sample_weight: Any = None, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        return open_engine(self, X, sample_weight, reset=reset, min_rows=1 + reset)

    def _per_row(self, X: Any, work: Callable[[Self, Array], Array]) -> Any:
        engine, model = self._open(X), copy.copy(self)  # A lazy result outlives a later fit.
        with naming_cells(self):
            return engine.by_blocks(lambda block: work(model, block.usable_rows()))

    def _sum(self, engine: Any, work: Callable[[Array], Array]) -> float:
        with naming_cells(self):
            return engine.weighted_sum(work)

    def _inner(self, method: str, rows: Array, *arguments: Any) -> Array:
        mapped = named_like(self.estimator_, self._projection.forward(rows))
        return getattr(self.estimator_, method)(mapped, *arguments)

    def _log_densities(self, rows: Array) -> Array:
        return self._inner("score_samples", rows) + self._projection.log_density_shift(rows)

    def _criterion(self, name: str, X: Any, sample_weight: Any) -> float:
        engine, mixture = self._open(X, sample_weight), copy.copy(core(self))
        shift = self._sum(engine, self._projection.log_density_shift)
        vars(mixture).pop("feature_names_in_", None)
        rows = engine.converted(self._projection.forward)
        return getattr(mixture, name)(rows, sample_weight) - 2 * shift

    def _around(self, mixture: GaussianMixture) -> Self:
        """The same map, around a part of `estimator_`."""
        other = copy.copy(self)
        other.estimator, other.estimator_ = clone(mixture), mixture
        return other

    @property
    def _inner_covariances(self) -> Array:
        mixture = core(self)
        return _full(mixture, mixture.covariances_)

    def _inner_summary(self) -> str:
        inner = self.estimator_
        if isinstance(inner, BaseMixture):
            variances = self._projection.variances_back(self._inner_covariances)
            clusters = Mixture.of(inner.weights_, self.means_, variances[:, None])
            return describe_mixture(inner, clusters, feature_names(self))
        # A search or a classifier describes its parts, so it is lent the converted ones.
        shown = copy.copy(inner)
        if isinstance(inner, GaussianMixtureSearch):
            shown.results_, shown.best_estimator_ = self.results_, _untitled(self.best_estimator_)
        else:
            shown.estimators_ = [_untitled(mixture) for mixture in self.estimators_]
        return shown.summary()


def _untitled(part: TransformedMixture) -> Any:
    """A part whose summary does not announce the map again."""
    return part.set_params(scale=None, pca=None)


def _full(mixture: BaseMixture, covariances: Array) -> Array:
    return dense(layouts.from_public(covariances, mixture.covariance_type, *mixture.means_.shape))
