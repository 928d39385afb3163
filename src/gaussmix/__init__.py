"""Fast Gaussian mixture models that are right by default."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaussmix.estimators.base import DegenerateDataWarning as DegenerateDataWarning
    from gaussmix.estimators.gaussian import GaussianMixture as GaussianMixture

# Imported on first use, so that `gaussmix --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "DegenerateDataWarning": "estimators.base",
    "GaussianMixture": "estimators.gaussian",
    "GaussianMixtureSearch": "estimators.search",
    "SearchLimitWarning": "estimators.search",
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
