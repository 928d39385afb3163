"""A mixture fitted after scaling or PCA, which takes and reports the original columns."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gaussmix.engines import queries
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.adapter import Adapter, Clusterer, Scorer
from gaussmix.estimators.bayesian import BayesianGaussianMixture
from gaussmix.estimators.classifier import GaussianMixtureClassifier, accuracy
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.search import GaussianMixtureSearch
from gaussmix.estimators.uncertainty import Bootstrap, Parameters
from gaussmix.estimators.validation.checks import unchanged_on_failure
from gaussmix.estimators.validation.columns import named_like, names_of
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.tasks.projection import fit_projection
from gaussmix.model.arguments import NONE, Allowed, check, integer, one_of
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.composite import FittedTransform
from gaussmix.model.projection import SCALINGS
from gaussmix.model.statistics import Array, dense

_INNER_CLASSES = (
    GaussianMixture,
    BayesianGaussianMixture,
    GaussianMixtureSearch,
    GaussianMixtureClassifier,
)
INNER_KINDS: dict[str, type[Adapter]] = {cls.__name__: cls for cls in _INNER_CLASSES}
_INNER = Allowed(
    "a gaussmix mixture, search or classifier", lambda value: isinstance(value, _INNER_CLASSES)
)
# What the inner estimator knows that no change of units alters.
_UNITLESS = {"classes_", "priors_", "weights_", "noise_weight_", "n_components", "n_parameters_"}
_UNITLESS |= {"converged_", "n_iter_", "criterion"}


def _if_inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self._template, method))


@dataclass(eq=False, repr=False)
class TransformedMixture(Clusterer, Scorer):
    """Fit an estimator after scaling, PCA or both, and use it in the original units.

    Unlike a `Pipeline`, it keeps blanks, can be saved, and gives the density of the original rows.
    After PCA that has one more variance, for all the directions that are left out.
    `aic`, `bic` and `icl` do not count the map's own parameters.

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
    model_ : FittedTransform
        The map and the estimator's model as one plain value.
    """

    estimator: Any = None
    _: KW_ONLY
    scale: str | None = None
    pca: int | None = None

    covariance_type = "full"
    device = "cpu"  # for the map, wherever the estimator works

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn the map from the rows of X, and then fit the estimator to the mapped rows."""
        inner = self._template
        parameters.check_parameters(self, scale=one_of(*SCALINGS) | NONE, pca=integer(1) | NONE)
        check(type(self).__name__, "estimator", inner, _INNER)
        with unchanged_on_failure(self):
            engine: Any = open_engine(self, X, sample_weight, reset=True, min_rows=2)
            found = fit_projection(engine, names_of(self), self.scale, self.pca)
            self._projection, self._shift, names = found
            rows = engine.converted(self._projection.forward)
            rows = named_like(self, rows) if names else rows
            self.estimator_ = clone(inner).fit(rows, y, sample_weight=sample_weight)
        return self

    @classmethod
    def from_model(cls, model: FittedTransform, **defaults: Any) -> Self:
        """A fitted estimator around a `model_`. `defaults` are for the inner estimator."""
        inner = INNER_KINDS[model.inner.kind].from_model(model.inner, **defaults)
        estimator = super().from_model(model)
        estimator.estimator, estimator.estimator_ = clone(inner), inner
        return estimator

    @property
    def model_(self) -> FittedTransform:
        shared = self._provenance()
        return FittedTransform(self.estimator_.model_, self._projection, self._shift, **shared)

    def project(self, X: Any) -> Any:
        """The rows as `estimator_` sees them. Scaling keeps blanks; PCA fills them in."""
        rows = self._ask(queries.project, X)
        return rows if is_lazy(rows) else named_like(self.estimator_, rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows, or a classifier's accuracy."""
        if is_classifier(self):
            return accuracy(self, X, y, sample_weight, self.estimator.unlabelled)
        return self._ask(queries.score, X, sample_weight)

    aic = _if_inner_has("aic")(GaussianMixture.aic)
    bic = _if_inner_has("bic")(GaussianMixture.bic)
    icl = _if_inner_has("icl")(GaussianMixture.icl)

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
        kind, shape = result.model.covariance_type, means.shape[1:]
        matrices = np.array(
            [dense(layouts.from_public(each, kind, *shape)) for each in covariances]
        )
        projection = self._projection
        replicates = weights, projection.back(means), projection.covariances_back(matrices)
        return Bootstrap(self._around(result.model), Parameters(*replicates))

    @property
    def weights_are(self) -> str:
        return self._template.weights_are

    @property
    def n_jobs(self) -> int | None:
        return self._template.n_jobs

    @property
    def means_(self) -> Array:
        return self._projection.back(self.estimator_.means_)

    @property
    def covariances_(self) -> Array:
        model = self.model_
        if is_classifier(self):
            raise AttributeError("A classifier has covariances_ for each of its estimators_.")
        return model.covariances_of(*model.mixtures)

    @property
    def results_(self) -> pd.DataFrame:
        if (ranking := self.model_.ranking) is None:
            raise AttributeError("Only a search has results_.")
        return pd.DataFrame(ranking.table)

    @property
    def best_estimator_(self) -> Self:
        return self._around(self.estimator_.best_estimator_)

    @property
    def estimators_(self) -> list[Self]:
        return [self._around(mixture) for mixture in self.estimator_.estimators_]

    def __getattr__(self, name: str) -> Any:
        if name not in _UNITLESS or "estimator_" not in vars(self):
            return object.__getattribute__(self, name)  # for its error, which may be "not fitted"
        return getattr(self.estimator_, name)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._template)

    @property
    def _template(self) -> Any:
        return GaussianMixture() if self.estimator is None else self.estimator

    def _adopt(self, model: FittedTransform) -> None:
        self._projection, self._shift = model.projection, model.log_likelihood_shift

    def _around(self, mixture: GaussianMixture) -> Self:
        """The same map, around a part of `estimator_`."""
        other = copy.copy(self)
        other.estimator, other.estimator_ = clone(mixture), mixture
        return other
