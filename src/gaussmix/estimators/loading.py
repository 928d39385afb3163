"""From a model file to an estimator."""

from typing import Any

from gaussmix import persistence
from gaussmix._files import StrPath
from gaussmix.estimators.clustering import MixtureClustering
from gaussmix.estimators.regressor import GaussianMixtureRegressor
from gaussmix.estimators.transformed import INNER_KINDS, TransformedMixture
from gaussmix.model.fitted import Model

_KINDS: dict[str, Any] = INNER_KINDS | {
    cls.__name__: cls for cls in (GaussianMixtureRegressor, MixtureClustering, TransformedMixture)
}


def estimator_of(model: Model, **defaults: Any) -> Any:
    return _KINDS[model.kind].from_model(model, **defaults)


def load(path: StrPath, *, n_jobs: int | None = None, device: str | None = None) -> Any:
    """The estimator that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    n_jobs, device
        As in `GaussianMixture`. They describe a machine, so the file does not hold them.

    Raises
    ------
    ValueError
        If the file is unreadable, damaged, of another kind, or from a later release.
    """
    model = persistence.read(path)
    try:
        return estimator_of(model, n_jobs=n_jobs, device=device)
    except (ValueError, TypeError) as error:  # a parameter that the estimator does not take
        raise persistence.damaged(path, error) from error
