"""The `fixed` parameter: which weights, means and covariances keep their starting values."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussmix.estimators.validation import parameters
from gaussmix.fitting.starts.given import Given
from gaussmix.model.components.gaussian.families import EQUAL, Family
from gaussmix.model.components.gaussian.m_step import COVARIANCE
from gaussmix.model.statistics import Array

_STARTS = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


def fixed_mask(model: Any) -> Array | None:
    """(K, 3), as in `MStepSettings`; None if nothing is held."""
    fixed, count = model.fixed, model.n_components
    if fixed is None:
        return None
    mask = np.zeros((count, len(_STARTS)), bool)
    for name in parameters.listed(fixed):
        parameters.check(type(model).__name__, "fixed", name, parameters.one_of(*_STARTS))
        components = fixed[name] if isinstance(fixed, Mapping) else True
        try:
            mask[_selector(components), list(_STARTS).index(name)] = True
        except (IndexError, TypeError):
            raise ValueError(
                f"fixed[{name!r}] must be True or components in 0..{count - 1}, not {components!r}."
            ) from None
    held = mask[:, COVARIANCE]
    if EQUAL in Family.named(model.covariance_type) and held.any() and not held.all():
        raise ValueError(
            f"With covariance_type={model.covariance_type!r} the components share part of their "
            "covariance, so fix all the covariances or none."
        )
    return mask if mask.any() else None


def check_has_values(mask: Array, given: Given) -> None:
    """A start that we chose from the data is nothing to hold."""
    for (name, start), held, values in zip(_STARTS.items(), mask.T, given, strict=False):
        if held.any() and values is None and given.labels is None:
            raise ValueError(
                f"fixed holds the {name} at their starting values, so give {start} or init_labels."
            )


def _selector(components: Any) -> Any:
    """True is every component, and False none."""
    if isinstance(components, bool | np.bool_):
        return slice(None if components else 0)
    return [operator.index(k) for k in np.atleast_1d(components)]
