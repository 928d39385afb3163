"""Which kind of estimator a fitted model is, whether or not it is wrapped in another."""

from typing import Any


def core(model: Any) -> Any:
    """The mixture that was fitted, inside any wrapper. Its units may not be the user's."""
    for wrapped in ("estimator_", "best_estimator_", "mixture_"):
        model = getattr(model, wrapped, model)
    return model


def is_classifier(model: Any) -> bool:
    return hasattr(model, "estimators_")


def is_regressor(model: Any) -> bool:
    return hasattr(model, "n_outputs_")


def is_search(model: Any) -> bool:
    return hasattr(model, "results_")


def is_variational(model: Any) -> bool:
    return hasattr(core(model), "mean_precision_")


def covariance_type(model: Any) -> str:
    return core(model).covariance_type
