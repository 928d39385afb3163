"""Checks of what users pass, worded as scikit-learn words them."""

import math
import os
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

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
AUTO = one_of("auto")
FAMILY = one_of(*ALIASES, *NAMES)
COVARIANCE_TYPE = one_of(*ALIASES, "lowrank", *NAMES)


def check(owner: str, name: str, value: Any, allowed: Allowed) -> None:
    if not allowed.accepts(value):
        raise InvalidParameterError(
            f"The {name!r} parameter of {owner} must be {allowed.description}. "
            f"Got {value!r} instead."
        )


def find_columns(columns: Any, names: Sequence[Any], d: int) -> list[int]:
    """One or more of d columns, given by name or by position. `names` may be empty."""
    positions = []
    for column in listed(columns):
        if isinstance(column, Integral) and -d <= int(column) < d:
            positions.append(int(column) % d)
        elif column in names:
            positions.append(names.index(column))
        else:
            known = list(names) or f"0..{d - 1}"
            raise ValueError(f"The model has no column {column!r}. It has {known}.")
    return positions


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


def frequencies(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    check_some_weight(heaviest_weight(0, weights))
    return weights


def heaviest_weight(first_row: int, weights: Array) -> float:
    """Raises unless all the weights of this run of rows are usable."""
    heaviest = weights.max(initial=0.0)
    if not (weights.min(initial=0.0) >= 0 and heaviest < np.inf):
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise ValueError(
            "sample_weight must be finite and not negative, "
            f"but row {first_row + row} has {weights[row]}."
        )
    return heaviest


def check_some_weight(heaviest: float) -> None:
    if not heaviest:
        raise ValueError(
            "Sample weights must contain at least one non-zero number: sample_weight is all zero."
        )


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
            "columns, or covariance_type='lowrank' or 'diag'."
        )
