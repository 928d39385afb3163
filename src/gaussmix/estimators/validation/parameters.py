"""Checks of constructor parameters, worded as scikit-learn words them."""

import math
import os
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gaussmix.fitting.starts.given import INIT_PARAMS
from gaussmix.model.components.gaussian.families import ALIASES, NAMES
from gaussmix.model.statistics import Array

_MOST_CHOICES = 1000


class InvalidParameterError(ValueError, TypeError):
    """A constructor parameter has the wrong type or value."""


class Allowed(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        either = f"{self.description} or {other.description}"
        return Allowed(either, lambda value: self.accepts(value) or other.accepts(value))


def integer(least: int) -> Allowed:
    return Allowed(
        f"an int in the range [{least}, inf)",
        lambda value: isinstance(value, Integral) and int(value) >= least,
    )


def one_of(*options: str) -> Allowed:
    return Allowed(
        f"a str among {{{', '.join(map(repr, options))}}}",
        lambda value: isinstance(value, str) and value in options,
    )


def one_or_several(allowed: Allowed) -> Allowed:
    def accepts(values: Any) -> bool:
        listed = isinstance(values, list | tuple | range | np.ndarray | set)
        return listed and 0 < len(values) <= _MOST_CHOICES and all(map(allowed.accepts, values))

    return allowed | Allowed(f"a list of up to {_MOST_CHOICES} of them", accepts)


def listed(values: Any) -> list[Any]:
    """One value or several, as a list. Text is one value."""
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


NONE = Allowed("None", lambda value: value is None)
BOOLEAN = Allowed("a boolean", lambda value: isinstance(value, bool | np.bool_))
NOT_NEGATIVE = Allowed(
    "a float in the range [0.0, inf)",
    lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf,
)
POSITIVE = Allowed(
    "a float in the range (0.0, inf)", lambda value: NOT_NEGATIVE.accepts(value) and value > 0
)
FRACTION = Allowed(
    "a float in the range (0, 1)", lambda value: POSITIVE.accepts(value) and value < 1
)
COVARIANCE_TYPE = one_of(*ALIASES, *NAMES)
_NON_ZERO = Allowed("a non-zero int", lambda value: isinstance(value, Integral) and value != 0)
_GENERATOR = Allowed(
    "a NumPy RandomState or Generator",
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
)

# A name means the same in every estimator, unless that estimator says otherwise.
_SHARED = {
    "n_components": integer(1),
    "covariance_type": COVARIANCE_TYPE,
    "tol": NOT_NEGATIVE | NONE,
    "reg_covar": NOT_NEGATIVE | one_of("auto"),
    "max_iter": integer(0),
    "n_init": integer(1),
    "init_params": one_of(*INIT_PARAMS),
    "warm_start": BOOLEAN,
    "verbose": integer(0) | BOOLEAN,
    "verbose_interval": integer(1),
    "accelerate": BOOLEAN,
    "noise": BOOLEAN | one_of("auto"),
    "weight_prior": NOT_NEGATIVE,
    "n_jobs": NONE | _NON_ZERO,
    "device": NONE | one_of("cpu", "cuda"),
    "random_state": NONE | integer(0) | _GENERATOR,
}


def check_parameters(estimator: Any, **own: Allowed) -> None:
    for name, allowed in (_SHARED | own).items():
        if name in vars(estimator):
            check(type(estimator).__name__, name, getattr(estimator, name), allowed)


def check(owner: str, name: str, value: Any, allowed: Allowed) -> None:
    if not allowed.accepts(value):
        raise InvalidParameterError(
            f"The {name!r} parameter of {owner} must be {allowed.description}. "
            f"Got {value!r} instead."
        )


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def float_array(value: Any, shape: tuple[int, ...], name: str) -> Array:
    try:
        array = np.array(value, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InvalidParameterError(f"The parameter {name!r} is not numeric: {error}") from None
    if array.shape != shape:
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"The parameter {name!r} contains NaN or infinity.")
    return array


def proportions(value: Any, count: int, name: str = "weights") -> Array:
    weights = float_array(value, (count,), name)
    if weights.min() < 0 or weights.max() > 1:
        low, high = f"{weights.min():.5f}", f"{weights.max():.5f}"
        raise ValueError(  # scikit-learn's text, which has the two the wrong way round.
            f"The parameter {name!r} should be in the range [0, 1], but got max value {low}, "
            f"min value {high} (that is, values from {low} to {high})"
        )
    if abs(weights.sum() - 1) > 1e-6:
        raise ValueError(
            f"The parameter {name!r} should be normalized, "
            f"but got sum({name}) = {weights.sum():.5f}"
        )
    return weights


def check_model_size(shape: tuple[int, ...]) -> None:
    """A fit holds about 16 arrays of the covariances' shape at once."""
    if not hasattr(os, "sysconf"):
        return
    needed = 16 * 8 * math.prod(shape)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > memory:
        raise ValueError(
            f"n_components={shape[0]} on {shape[2]} columns needs about {needed / 1e9:,.0f} GB of "
            f"memory, and this machine has {memory / 1e9:,.0f} GB. Use fewer components or "
            "columns, or covariance_type='diag'."
        )
