"""Between the shapes in which users see matrices, which are scikit-learn's, and the model's own."""

import functools
from typing import Any

import numpy as np

from gaussmix.model.arguments import float_array
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, dense, diagonals

NAMES = "weights", "means", "covariances", "precisions_cholesky"
# The axes of (K, d, d) that each type shows. The three-letter families show all three.
_SHOWN = {"tied": "dd", "diag": "kd", "spherical": "k"}


def public_shape(covariance_type: str, n_components: int, d: int) -> tuple[int, ...]:
    return tuple(n_components if axis == "k" else d for axis in _SHOWN.get(covariance_type, "kdd"))


def to_public(matrices: Array, covariance_type: str) -> Array:
    match covariance_type:
        case "tied":
            return matrices[0].copy()
        case "diag":
            return matrices[:, 0].copy()
        case "spherical":
            return matrices[:, 0, 0].copy()
    return dense(matrices).copy()


def from_public(public: Any, covariance_type: str, n_components: int, d: int) -> Array:
    """A view where possible, so possibly read-only."""
    family, matrices = Family.named(covariance_type), np.asarray(public, np.float64)
    if covariance_type in ("diag", "spherical"):
        matrices = matrices.reshape(n_components, 1, -1)
    elif family.is_diagonal:
        matrices = diagonals(matrices)[:, None]
    shape = family.matrix_shape(n_components, d)
    return matrices if matrices.shape == shape else np.broadcast_to(matrices, shape)


def attributes(components: Mixture, covariance_type: str) -> dict[str, Array]:
    """Copies of the parameters, under scikit-learn's names and in its shapes."""
    return {
        "weights": components.weights.copy(),
        "means": components.means.copy(),
        "covariances": to_public(components.covariances, covariance_type),
        "precisions_cholesky": to_public(_transposes(components.whiteners), covariance_type),
    }


def from_attributes(
    covariance_type: str, weights: Any, means: Any, covariances: Any, precisions_cholesky: Any
) -> Mixture:
    """The inverse of `attributes`, sharing no memory. One of the last two may be None."""
    weights, means = np.array(weights, np.float64), np.array(means, np.float64, order="C")
    if weights.shape != means.shape[:1] or means.ndim != 2:
        raise ValueError("weights_ and means_ do not describe the same components.")
    count, d = means.shape
    if precisions_cholesky is None:
        if covariances is None:
            raise ValueError("A model needs covariances_ or precisions_cholesky_.")
        own = definite_matrices(covariances, covariance_type, count, d, "covariance")
        return Mixture.of(weights, means, own)
    factors = from_public(precisions_cholesky, covariance_type, *means.shape)
    # scikit-learn also accepts a lower factor that was assigned by hand.
    is_dense = factors.shape[1] > 1
    if covariances is None or (is_dense and np.logical_and(factors, _below_diagonal(d)).any()):
        return Mixture.of(
            weights, means, inverses(factors @ factors.mT if is_dense else factors**2)
        )
    covariances = from_public(covariances, covariance_type, *means.shape)
    return Mixture.of_whiteners(weights, means, covariances.copy(), _transposes(factors).copy())


def definite_matrices(
    value: Any, covariance_type: str, n_components: int, d: int, name: str
) -> Array:
    """A user's covariances or precisions, checked, in the model's form."""
    name = f"{covariance_type} {name}"
    public = float_array(value, public_shape(covariance_type, n_components, d), name)
    matrices = from_public(public, covariance_type, n_components, d)
    if Family.named(covariance_type).is_diagonal:
        if matrices.min() <= 0:
            raise ValueError(f"{name!r} should be positive")
        if public.ndim == 3 and not np.array_equal(public, dense(matrices)):
            raise ValueError(f"{name!r} should be diagonal")
        return matrices
    try:
        np.linalg.cholesky(public)
        sds = np.sqrt(public.diagonal(axis1=-2, axis2=-1))
        asymmetry = np.abs(public - public.swapaxes(-1, -2)) / sds[..., None] / sds[..., None, :]
    except np.linalg.LinAlgError:
        asymmetry = np.ones(1)
    if asymmetry.max() > 1e-5:
        raise ValueError(f"{name!r} should be symmetric, positive-definite")
    return from_public(_symmetrised(public), covariance_type, n_components, d)


def inverses(matrices: Array) -> Array:
    return 1 / matrices if matrices.shape[1] == 1 else _symmetrised(np.linalg.inv(matrices))


@functools.lru_cache(8)
def _below_diagonal(d: int) -> Array:
    return np.tri(d, k=-1, dtype=bool)


def _transposes(matrices: Array) -> Array:
    return matrices if matrices.shape[1] == 1 else matrices.swapaxes(1, 2)


def _symmetrised(matrices: Array) -> Array:
    return (matrices + matrices.swapaxes(-1, -2)) / 2
