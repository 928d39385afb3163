"""The `fixed` parameter: which weights, means and covariances keep their starting values."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussmix.model.arguments import check, listed, one_of
from gaussmix.model.components.gaussian.families import EQUAL, Family
from gaussmix.model.components.kinds import LOW_RANK
from gaussmix.model.components.weights import COVARIANCE
from gaussmix.model.statistics import Array

FIXABLE = "weights", "means", "covariances"


def fixed_mask(fixed: Any, count: int, covariance_type: str) -> Array | None:
    """(K, 3), as in `MStepSettings`; None if nothing is held."""
    if fixed is None:
        return None
    mask = np.zeros((count, len(FIXABLE)), bool)
    for name in listed(fixed):
        check("GaussianMixture", "fixed", name, one_of(*FIXABLE))
        components = fixed[name] if isinstance(fixed, Mapping) else True
        try:
            mask[_selector(components), FIXABLE.index(name)] = True
        except (IndexError, TypeError):
            raise ValueError(
                f"fixed[{name!r}] must be True or components in 0..{count - 1}, not {components!r}."
            ) from None
    held = mask[:, COVARIANCE]
    if covariance_type == LOW_RANK and held.any():
        raise ValueError("With covariance_type='lowrank' only weights and means can be fixed.")
    if held.any() and not held.all() and EQUAL in Family.named(covariance_type):
        raise ValueError(
            f"With covariance_type={covariance_type!r} the components share part of their "
            "covariance, so fix all the covariances or none."
        )
    return mask if mask.any() else None


def _selector(components: Any) -> Any:
    """True is every component, and False none."""
    if isinstance(components, bool | np.bool_):
        return slice(None if components else 0)
    return [operator.index(k) for k in np.atleast_1d(components)]
