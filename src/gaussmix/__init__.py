"""Fast Gaussian mixture models that are right by default."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaussmix.estimators.analysis import describe as describe
    from gaussmix.estimators.analysis import fit_table as fit_table
    from gaussmix.estimators.analysis import stability as stability
    from gaussmix.estimators.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
    from gaussmix.estimators.bulk import fit_each as fit_each
    from gaussmix.estimators.classifier import (
        GaussianMixtureClassifier as GaussianMixtureClassifier,
    )
    from gaussmix.estimators.clustering import MixtureClustering as MixtureClustering
    from gaussmix.estimators.gaussian import GaussianMixture as GaussianMixture
    from gaussmix.estimators.loading import load as load
    from gaussmix.estimators.regressor import GaussianMixtureRegressor as GaussianMixtureRegressor
    from gaussmix.estimators.search import GaussianMixtureSearch as GaussianMixtureSearch
    from gaussmix.estimators.transformed import TransformedMixture as TransformedMixture
    from gaussmix.estimators.uncertainty import bootstrap as bootstrap
    from gaussmix.estimators.uncertainty import likelihood_ratio_test as likelihood_ratio_test
    from gaussmix.fitting.checks import DegenerateDataWarning as DegenerateDataWarning
    from gaussmix.fitting.checks import SearchLimitWarning as SearchLimitWarning
    from gaussmix.model.matching import match_labels as match_labels

# Imported on first use, so that `gaussmix --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "BayesianGaussianMixture": "estimators.bayesian",
    "DegenerateDataWarning": "fitting.checks",
    "GaussianMixture": "estimators.gaussian",
    "GaussianMixtureClassifier": "estimators.classifier",
    "GaussianMixtureRegressor": "estimators.regressor",
    "GaussianMixtureSearch": "estimators.search",
    "MixtureClustering": "estimators.clustering",
    "SearchLimitWarning": "fitting.checks",
    "TransformedMixture": "estimators.transformed",
    "bootstrap": "estimators.uncertainty",
    "describe": "estimators.analysis",
    "fit_each": "estimators.bulk",
    "fit_table": "estimators.analysis",
    "likelihood_ratio_test": "estimators.uncertainty",
    "load": "estimators.loading",
    "match_labels": "model.matching",
    "stability": "estimators.analysis",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
