"""The parameters of a specification: which values they take, and what they mean to a fit."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from gaussmix.fitting.settings import Settings
from gaussmix.fitting.starts.given import INIT_PARAMS
from gaussmix.model.arguments import (
    AUTO,
    BOOLEAN,
    COVARIANCE_TYPE,
    NONE,
    NOT_NEGATIVE,
    Allowed,
    check,
    integer,
    one_of,
)
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.encoding import KINDS
from gaussmix.model.fixed import fixed_mask

_NON_ZERO = Allowed("a non-zero int", lambda value: isinstance(value, Integral) and value != 0)
_GENERATOR = Allowed(
    "a NumPy RandomState or Generator",
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
)
_KIND = one_of(*KINDS)
_COLUMN_KINDS = (
    NONE
    | _KIND
    | Allowed(
        "a dict of those",
        lambda kinds: isinstance(kinds, Mapping) and all(map(_KIND.accepts, kinds.values())),
    )
)

# A name means the same everywhere, unless a specification says otherwise.
_SHARED = {
    "n_components": integer(1),
    "covariance_type": COVARIANCE_TYPE,
    "column_kinds": _COLUMN_KINDS,
    "rank": integer(1) | AUTO,
    "tol": NOT_NEGATIVE | NONE,
    "reg_covar": NOT_NEGATIVE | AUTO,
    "max_iter": integer(0),
    "n_init": integer(1),
    "init_params": one_of(*INIT_PARAMS),
    "warm_start": BOOLEAN,
    "verbose": integer(0) | BOOLEAN,
    "verbose_interval": integer(1),
    "accelerate": BOOLEAN,
    "noise": BOOLEAN | AUTO,
    "weight_prior": NOT_NEGATIVE,
    "weights_are": one_of("auto", "counts", "relative"),
    "n_jobs": NONE | _NON_ZERO,
    "device": NONE | one_of("cpu", "cuda"),
    "random_state": NONE | integer(0) | _GENERATOR,
}
_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "tol": lambda tol: tol,
    "reg_covar": lambda ridge: None if ridge == "auto" else float(ridge),
    "rank": lambda rank: None if rank == "auto" else int(rank),
    "max_iter": int,
    "n_init": int,
    "init_params": str,
    "accelerate": bool,
    "noise": lambda noise: noise if noise == "auto" else bool(noise),
    "weight_prior": float,
}
# What a model passes on to the mixtures inside it.
_INHERITED = (
    "rank",
    "tol",
    "reg_covar",
    "max_iter",
    "noise",
    "weights_are",
    "random_state",
    "n_jobs",
    "device",
)


def check_parameters(spec: Any, **own: Allowed) -> None:
    kind = type(spec)
    for name, value in vars(spec).items():
        allowed = own.get(name) or _SHARED.get(name)
        if allowed and value is not getattr(kind, name, allowed):  # not the default
            check(kind.__name__, name, value, allowed)


def options_of(spec: Any) -> dict[str, Any]:
    return {name: getattr(spec, name) for name in spec.__dataclass_fields__}


def inherited(spec: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(spec).items() if name in _INHERITED}


def generator(random_state: Any) -> np.random.Generator:
    """As in scikit-learn, None draws on NumPy's global state."""
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    if not hasattr(source := np.random if random_state is None else random_state, "randint"):
        raise ValueError(f"{source!r} cannot be used to seed a numpy.random.RandomState instance")
    return np.random.default_rng(source.randint(2**31, size=4))


def settings_of(spec: Any, n_components: int = 1, covariance_type: str = "full") -> Settings:
    """Those that it has a parameter for, as the types that compiled code expects."""
    own = vars(spec)
    given = {name: convert(own[name]) for name, convert in _SETTINGS.items() if name in own}
    fixed = fixed_mask(own.get("fixed"), n_components, covariance_type)
    kind = kind_named(covariance_type, given.get("rank"))
    return Settings(int(n_components), kind, fixed=fixed, **given)
