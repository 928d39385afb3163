"""Compiled algebra on the matrices of one component, (d, d) or diagonal (1, d).

LAPACK's call overhead exceeds the work on small ones, so it takes only those that are `WIDE`.
"""

import contextlib
import math

import numpy as np
import scipy

from gaussmix import _numba
from gaussmix._blas import one_thread
from gaussmix._numba.jit import leaf, reduction
from gaussmix.model.statistics import Array

# Unsigned indices spare Numba its test for negative ones, which keeps loops from vectorising.
unsigned = np.uint64

WIDE = 96


def serial_lapack(d: int) -> contextlib.AbstractContextManager[None]:
    """To hold around any work on matrices of this size."""
    return one_thread() if d >= WIDE else contextlib.nullcontext()


def eigh(matrix: Array) -> tuple[Array, Array]:
    """NumPy's, without the checks that take it longer than a small matrix does."""
    if len(matrix) >= WIDE:
        return np.linalg.eigh(matrix)
    return scipy.linalg.lapack.dsyevd(matrix, lower=True)[:2]


@reduction
def dot(a: Array, b: Array, length: int) -> float:
    product = 0.0
    for j in range(unsigned(length)):
        product += a[j] * b[j]
    return product


@leaf
def add_multiple(target: Array, factor: float, source: Array, length: int) -> None:
    for j in range(unsigned(length)):
        target[j] += factor * source[j]


@leaf
def assign(target: Array, factor: float, source: Array) -> None:
    """target = factor * source, for matrices."""
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = factor * source[i, j]


@leaf
def cholesky(matrix: Array, lower: Array) -> float:
    """Write the lower triangle of the Cholesky factor, which may overwrite `matrix`.

    Returns half the log-determinant, or NaN where the matrix is not positive definite.
    """
    height, d = matrix.shape
    half_log_determinant, product = 0.0, 1.0
    if height >= WIDE:
        _copy_lower(matrix, lower)
        failed = _numba.lapack.potrf(lower)
        for j in range(d):
            half_log_determinant += np.log(lower[j, j])
        return np.nan if failed or not np.isfinite(half_log_determinant) else half_log_determinant
    for j in range(d):
        row = j if height > 1 else 0
        pivot = matrix[row, j] - (dot(lower[j], lower[j], j) if height > 1 else 0.0)
        if not 0 < pivot < np.inf:
            return np.nan
        lower[row, j] = root = math.sqrt(pivot)
        product *= root
        if not 1e-100 < product < 1e100:  # Logarithms are slow, so one serves many roots.
            half_log_determinant, product = half_log_determinant + math.log(product), 1.0
        for i in range(j + 1, height):
            lower[i, j] = (matrix[i, j] - dot(lower[i], lower[j], j)) / root
    return half_log_determinant + math.log(product)


@leaf
def invert_lower(lower: Array, inverse: Array) -> None:
    height, d = lower.shape
    if height == 1:
        for j in range(d):
            inverse[0, j] = 1 / lower[0, j]
        return
    for i in range(d):
        for j in range(d):
            inverse[i, j] = 0.0
    if d >= WIDE:
        _copy_lower(lower, inverse)
        _numba.lapack.trtri(inverse)
        return
    for i in range(d):
        inverse[i, i] = reciprocal = 1 / lower[i, i]
        out, factors = inverse[i], lower[i]
        for j in range(i % 4):
            add_multiple(out, -factors[j] * reciprocal, inverse[j], j + 1)
        for j in range(i % 4, i, 4):  # Short loops cost mostly their overhead, so four share one.
            a, b, c, e = inverse[j], inverse[j + 1], inverse[j + 2], inverse[j + 3]
            fa, fb, fc, fe = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
            for m in range(unsigned(j + 4)):
                out[m] -= reciprocal * (fa * a[m] + fb * b[m] + fc * c[m] + fe * e[m])


@leaf
def precision_of(whitener: Array, precision: Array) -> None:
    """Write the lower triangle of WᵀW."""
    height, d = whitener.shape
    if height == 1:
        for j in range(d):
            precision[0, j] = whitener[0, j] ** 2
        return
    if d >= WIDE:
        _copy_lower(whitener, precision)
        _numba.lapack.lauum(precision)
        return
    for i in range(d):
        for j in range(i + 1):
            precision[i, j] = 0.0
        for row in range(i, d):
            add_multiple(precision[i], whitener[row, i], whitener[row], i + 1)


@leaf
def _copy_lower(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for j in range(unsigned(i + 1)):
            target[i, j] = source[i, j]


@leaf
def same(a: Array, b: Array) -> bool:
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] != b[i, j]:
                return False
    return True
