"""The M-step of the six families that constrain the variances along axes of their own.

Each rotation is a few operations that wait for each other, so the components take theirs side by
side: they lie along the last axis of every array here, which is the vector lanes.
"""

from typing import Any

import numpy as np

from gaussmix._numba import simd
from gaussmix._numba.jit import addressed, leaf, variable
from gaussmix._numba.simd import if_greater, store
from gaussmix._numba.simd import load_line as load
from gaussmix.model.components.gaussian.families import EQUAL, LANES, Family, best_variances
from gaussmix.model.statistics import Array

# Every sweep raises the likelihood and the next M-step resumes from the same axes, so these
# bounds cost only iterations. On real tables four sweeps of shared axes predict no better than two.
_MOST_SWEEPS_OF_SHARED_AXES, _MOST_SWEEPS = 2, 30


@addressed
def turned_covariances(family: Family, counts: Array, scatters: Array, axes: Array) -> None:
    """Overwrite the scatters with covariances. The rows of `axes` are refined in place."""
    d, _, width = axes.shape
    room = simd.aligned_zeros(((2 * d + 1) * d, width), axes).reshape(2 * d + 1, d, width)
    _estimate(family, counts, scatters, axes, room, np.empty((len(counts), d)))


@leaf
def _estimate(
    family: Family, counts: Array, scatters: Array, axes: Array, room: Array, variances: Array
) -> None:
    (n_components, d), shared = variances.shape, family.orientation == EQUAL
    matrices, work, precisions = room[:d], room[d:-1], room[-1]
    for k in range(n_components):
        trace = 0.0
        for i in range(d):
            trace += scatters[k, i, i]
        for i in range(d):
            # Any that rise lead to sorted eigenvectors. In these units, no square overflows.
            precisions[i, k] = i / trace
            for j in range(d):
                matrices[i, j, k] = scatters[k, i, j]
    _multiply(axes, matrices, work, variable(0))
    _multiply(work, axes, matrices, variable(1))
    for _ in range(0 if shared else _MOST_SWEEPS):
        if not _sweep(matrices, precisions, axes, shared):
            break
    for sweep in range(_MOST_SWEEPS_OF_SHARED_AXES + 1):
        for k in range(n_components):
            for j in range(d):
                variances[k, j] = matrices[j, j, k]
        best_variances(family, counts, variances)
        if not shared or sweep == _MOST_SWEEPS_OF_SHARED_AXES:
            break
        for k in range(n_components):
            for j in range(d):
                precisions[j, k] = 1 / variances[k, j]
        if not _sweep(matrices, precisions, axes, shared):
            break
    for k in range(n_components):  # The covariance is axesᵀ · diag(variances) · axes.
        for i in range(d):
            sd = np.sqrt(variances[k, i])
            for j in range(d):
                work[j, i, k] = sd * axes[i, j, k]
    _multiply(work, work, matrices, variable(1))
    for k in range(n_components):
        for i in range(d):
            for j in range(i + 1):
                scatters[k, i, j] = scatters[k, j, i] = matrices[i, j, k]


@leaf
def _sweep(matrices: Array, precisions: Array, axes: Array, shared: bool) -> bool:
    """Turn each pair of axes by the angle that is best for these precisions. True if any turned.

    For one component this is Jacobi's eigenvalue method; for several it finds their common axes.
    """
    (d, _, width), turned = matrices.shape, False
    together, tolerance = (width, 1e-12) if shared else (LANES, 1e-18)
    for first in range(0, width, together):
        for i in range(d):
            for j in range(i + 1, d):
                # The log-likelihood is a constant plus a cos 2θ + b sin 2θ.
                a = b = scale = simd.filled(load(precisions, (i, first)), 0)
                for k in range(first, first + together, LANES):
                    pull = load(precisions, (j, k)) - load(precisions, (i, k))
                    own, other = pull * load(matrices, (i, i, k)), pull * load(matrices, (j, j, k))
                    a += (own - other) * 0.5
                    b += pull * load(matrices, (j, i, k))
                    scale += own * other
                if shared:
                    a, b = simd.filled(a, simd.total(a)), simd.filled(b, simd.total(b))
                    scale = simd.filled(scale, simd.total(scale))
                is_worthwhile = if_greater(0 - a, 0, 1, b * b - tolerance * simd.absolute(scale))
                if simd.positive_lanes(is_worthwhile):
                    turned, (cosine, sine) = True, _best_angle(a, b, is_worthwhile)
                    for k in range(first, first + together, LANES):
                        _rotate(matrices, axes, i, j, k, cosine, sine)
    return turned


@leaf
def _best_angle(a: Any, b: Any, is_worthwhile: Any) -> tuple[Any, Any]:
    """Its cosine and sine; or those of no turn, where it is not worthwhile or has overflowed."""
    length = simd.sqrt(a * a + b * b)
    side = length + simd.absolute(a)
    norm = simd.sqrt(2 * length * side)
    larger, smaller = side / norm, b / norm
    turns = if_greater(larger, 0.5, if_greater(larger, 2, 0, is_worthwhile), 0)
    cosine, sine = if_greater(a, 0, larger, smaller), if_greater(a, 0, smaller, larger)
    return if_greater(turns, 0, cosine, 1), if_greater(turns, 0, sine, 0)


@leaf
def _rotate(matrices: Array, axes: Array, i: int, j: int, k: int, cosine: Any, sine: Any) -> None:
    """Turn the axes i < j, and the lower triangles of the matrices with them."""
    own, other = load(matrices, (i, i, k)), load(matrices, (j, j, k))
    cross = load(matrices, (j, i, k))
    for m in range(len(axes)):
        _rotate_pair(axes, (i, m, k), (j, m, k), cosine, sine)
        of_i, of_j = (max(i, m), min(i, m), k), (max(j, m), min(j, m), k)
        _rotate_pair(matrices, of_i, of_j, cosine, sine)
    cc, ss, cs = cosine * cosine, sine * sine, cosine * sine
    store(matrices, (i, i, k), cc * own + ss * other + 2 * cs * cross)
    store(matrices, (j, j, k), ss * own + cc * other - 2 * cs * cross)
    store(matrices, (j, i, k), cs * (other - own) + (cc - ss) * cross)


@leaf
def _rotate_pair(array: Array, first: Any, second: Any, cosine: Any, sine: Any) -> None:
    x, y = load(array, first), load(array, second)
    store(array, first, cosine * x + sine * y)
    store(array, second, cosine * y - sine * x)


@leaf
def _multiply(left: Array, right: Array, out: Array, is_lower: int) -> None:
    """out ← left · rightᵀ, or only its lower triangle."""
    d, _, width = out.shape
    for k in range(0, width, LANES):
        for i in range(d):
            for j in range(i + 1 if is_lower else d):
                product = load(left, (i, 0, k)) * load(right, (j, 0, k))
                for m in range(1, d):
                    product += load(left, (i, m, k)) * load(right, (j, m, k))
                store(out, (i, j, k), product)
