"""Constructor parameters: which values they take, and what they mean to a fit."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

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
from gaussmix.model.fixed import fixed_mask

_NON_ZERO = Allowed("a non-zero int", lambda value: isinstance(value, Integral) and value != 0)
_GENERATOR = Allowed(
    "a NumPy RandomState or Generator",
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
)

# A name means the same in every estimator, unless that estimator says otherwise.
_SHARED = {
    "n_components": integer(1),
    "covariance_type": COVARIANCE_TYPE,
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


def check_parameters(estimator: Any, **own: Allowed) -> None:
    kind, given = type(estimator), vars(estimator)
    for name, allowed in (_SHARED | own).items():
        if name in given and given[name] is not getattr(kind, name, allowed):  # not the default
            check(kind.__name__, name, given[name], allowed)


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def settings_of(estimator: Any, n_components: int = 1, covariance_type: str = "full") -> Settings:
    """Those that the estimator has a parameter for, as the types that compiled code expects."""
    given = {
        name: convert(vars(estimator)[name])
        for name, convert in _SETTINGS.items()
        if name in vars(estimator)
    }
    fixed = fixed_mask(vars(estimator).get("fixed"), n_components, covariance_type)
    kind = kind_named(covariance_type, given.get("rank"))
    return Settings(int(n_components), kind, fixed=fixed, **given)
