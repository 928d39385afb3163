"""The E-step on one tile, whose rows lie along the vector lanes.

Every component subtracts its own mean first. That costs little beside the multiplications, and
loses no digits however far the clusters lie from the origin or from each other.
"""

from typing import NamedTuple

import numpy as np

from gaussmix._numba import simd
from gaussmix._numba.jit import compiled_trifle, helper, hot_leaf, leaf, variable
from gaussmix._numba.simd import STRIP_BYTES, if_greater, load_strip, store
from gaussmix.engines.base import Output
from gaussmix.engines.cpu.tiles import scratch, tile_length
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import same
from gaussmix.model.statistics import Array

# The rows of `Tile.per_row`.
WEIGHT, RESULT = range(2)
_SMALLEST_NORMAL = -700.0


class Tile(NamedTuple):
    length: int
    columns: Array  # (d, rows)
    table: Array  # (K, rows): squared distances, and then responsibilities
    per_row: Array
    means: Array  # padded to whole vectors
    n_tied: int  # leading components with one whitener, for which the tile is whitened only once
    whitened_columns: Array  # about the first mean
    whitened_means: Array
    spherical: bool  # whether each diagonal whitener scales all the columns alike
    precisions: Array  # (K,) of spherical components; ones for the whitened tile


@helper
def new_tile(mixture: Mixture, n_rows: int) -> Tile:
    means, whiteners = mixture.means, mixture.whiteners
    n_components, height, d = whiteners.shape
    length = tile_length(n_rows, n_components, d)
    n_tied = 1
    while height > 2 and n_tied < n_components and same(whiteners[n_tied], whiteners[0]):
        n_tied += 1
    widest = 0.0  # Whitening about one mean is exact only to eps × the others' distance from it.
    for k in range(n_tied):
        for j in range(d if height > 2 else 0):
            widest = max(widest, abs(means[k, j] - means[0, j]) * whiteners[0, j, j])
    if n_tied == 1 or widest > 1e7:
        n_tied = 0
    spherical = True
    for k in range(n_components if height == 1 else 0):
        for j in range(d):
            spherical &= whiteners[k, 0, j] == whiteners[k, 0, 0]
    tile = Tile(
        length,
        scratch(d, length, means),
        scratch(n_components, length, means),
        scratch(variable(2), length, means),
        scratch(n_components, d, means),
        n_tied,
        scratch(d if n_tied else 0, length, means),
        scratch(n_tied, d, means),
        spherical,
        np.empty(n_components, means.dtype),
    )
    for k in range(n_components):
        tile.precisions[k] = whiteners[k, 0, 0] ** 2 if height == 1 else 1.0
        for i in range(d):
            tile.means[k, i] = means[k, i]
            for j in range(i + 1 if k < n_tied else 0):
                tile.whitened_means[k, i] += whiteners[0, i, j] * (means[k, j] - means[0, j])
    return tile


@leaf
def measure(tile: Tile, count: int, whiteners: Array, first: int, last: int) -> None:
    """Put the squared Mahalanobis distances to components first..last − 1 in the table."""
    columns, means, table = tile.columns, tile.means, tile.table
    if whiteners.shape[1] == 1 and tile.spherical and last - first > 2:
        _spherical_distances(columns, count, means, tile.precisions, table, first, last)
    elif whiteners.shape[1] == 1:
        _diagonal_distances(columns, count, means, whiteners, table, first, last)
    else:
        n_tied, whitened = (
            tile.n_tied if last - first == len(whiteners) else 0,
            tile.whitened_columns,
        )
        for k in range(first, last):
            if k == 0 or k >= n_tied:
                kept = whitened[: len(whitened) if k < n_tied else 0]
                _full_distances(columns, count, means[k], whiteners[k], table[k], kept)
        if n_tied:
            _spherical_distances(
                whitened, count, tile.whitened_means, tile.precisions, table, first, n_tied
            )


@hot_leaf
def _full_distances(
    columns: Array, count: int, mean: Array, whitener: Array, out: Array, whitened: Array
) -> None:
    """Squared Mahalanobis distances; also the whitened rows, if `whitened` has room for them."""
    d, keep = len(whitener), len(whitened) > 0
    for t in range(0, count, STRIP_BYTES // columns.itemsize):
        zero = simd.filled(load_strip(columns, (0, t)), 0)
        distance = zero
        for i in range(d % 4):
            z0 = zero
            for j in range(i + 1):
                z0 += (load_strip(columns, (j, t)) - mean[j]) * whitener[i, j]
            distance += z0 * z0
            if keep:
                store(whitened, (i, t), z0)
        # Four rows of the triangle at a time, so that each load feeds four multiplications.
        for i in range(d % 4, d, 4):
            w0, w1, w2, w3 = whitener[i], whitener[i + 1], whitener[i + 2], whitener[i + 3]
            z0 = z1 = z2 = z3 = zero
            for j in range(i + 2):
                x = load_strip(columns, (j, t)) - mean[j]
                z0 += x * w0[j]
                z1 += x * w1[j]
                z2 += x * w2[j]
                z3 += x * w3[j]
            for j in range(i + 2, i + 4):
                x = load_strip(columns, (j, t)) - mean[j]
                z2 += x * w2[j]
                z3 += x * w3[j]
            distance = distance + z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
            if keep:
                store(whitened, (i, t), z0)
                store(whitened, (i + 1, t), z1)
                store(whitened, (i + 2, t), z2)
                store(whitened, (i + 3, t), z3)
        store(out, (t,), distance)


@leaf
def _diagonal_distances(
    columns: Array, count: int, means: Array, scales: Array, out: Array, first: int, last: int
) -> None:
    """Squared distances to components first..last − 1."""
    for t in range(0, count, STRIP_BYTES // columns.itemsize):
        # Two components at a time, so that each load feeds both; an odd one out pairs with itself.
        for k0 in range(first, last, 2):
            k1 = min(k0 + 1, last - 1)
            mean0, mean1, scale0, scale1 = means[k0], means[k1], scales[k0, 0], scales[k1, 0]
            distance0 = distance1 = simd.filled(load_strip(columns, (0, t)), 0)
            for j in range(len(columns)):
                x = load_strip(columns, (j, t))
                z0, z1 = (x - mean0[j]) * scale0[j], (x - mean1[j]) * scale1[j]
                distance0 += z0 * z0
                distance1 += z1 * z1
            store(out, (k0, t), distance0)
            store(out, (k1, t), distance1)


@leaf
def _spherical_distances(
    columns: Array, count: int, means: Array, precisions: Array, out: Array, first: int, last: int
) -> None:
    """The same with one scale per component: half the multiplications, so four at a time."""
    for t in range(0, count, STRIP_BYTES // columns.itemsize):
        for k0 in range(first, last, 4):
            k1, k2, k3 = min(k0 + 1, last - 1), min(k0 + 2, last - 1), min(k0 + 3, last - 1)
            s0 = s1 = s2 = s3 = simd.filled(load_strip(columns, (0, t)), 0)
            for j in range(len(columns)):
                x = load_strip(columns, (j, t))
                z0, z1, z2, z3 = (
                    x - means[k0, j],
                    x - means[k1, j],
                    x - means[k2, j],
                    x - means[k3, j],
                )
                s0, s1, s2, s3 = s0 + z0 * z0, s1 + z1 * z1, s2 + z2 * z2, s3 + z3 * z3
            store(out, (k0, t), s0 * precisions[k0])
            store(out, (k1, t), s1 * precisions[k1])
            store(out, (k2, t), s2 * precisions[k2])
            store(out, (k3, t), s3 * precisions[k3])


@compiled_trifle
def negligible(itemsize: int) -> float:
    """Responsibilities under e to this power of a row's largest cannot change a sum."""
    return -38.0 if itemsize == 8 else -18.0


@leaf
def assign(table: Array, count: int, constants: Array, hard: bool, per_row: Array) -> float:
    """Turn distances into the weights of the sums, and return the log-likelihood."""
    if hard:
        return harden(table, count, constants, per_row)
    return soften(table, count, constants, negligible(table.itemsize), per_row)


@helper
def answer(tile: Tile, count: int, constants: Array, output: int, limits: Array) -> Array:
    """Turn distances into an `Output`, a column for each row. Blanks stay to be filled."""
    if output == Output.REMOTENESS:
        nearest(tile.table, count, limits[-1], tile.per_row)
    elif output == Output.LABELS:
        harden(tile.table, count, constants, tile.per_row)
    else:
        soften(tile.table, count, constants, _SMALLEST_NORMAL, tile.per_row)
    if output == Output.RESPONSIBILITIES:
        return tile.table
    return tile.columns if output == Output.COMPLETED else tile.per_row[RESULT:]


@hot_leaf
def soften(table: Array, count: int, constants: Array, cutoff: float, per_row: Array) -> float:
    """Turn distances into weighted responsibilities, zero below e^cutoff of the row's largest.

    Each row's result is its log-density. Returns their weighted sum.
    """
    log_likelihood = 0.0
    for t in range(0, count, STRIP_BYTES // table.itemsize):
        weight = load_strip(per_row, (WEIGHT, t))
        peak = lowest = simd.filled(weight, -np.finfo(table.dtype).max)
        for k in range(len(constants)):
            score = load_strip(table, (k, t)) * -0.5 + constants[k]
            score = if_greater(score, lowest, score, lowest)  # The distance may have overflowed.
            peak = if_greater(score, peak, score, peak)
            store(table, (k, t), score)
        mass = simd.filled(weight, 0)
        for k in range(len(constants)):
            share = simd.exp(load_strip(table, (k, t)) - peak, cutoff)
            mass += share
            store(table, (k, t), share)
        scale = weight / mass
        for k in range(len(constants)):
            store(table, (k, t), load_strip(table, (k, t)) * scale)
        log_density = peak + simd.log(mass)
        store(per_row, (RESULT, t), log_density)
        log_likelihood += simd.total(log_density * weight)
    return log_likelihood


@leaf
def harden(table: Array, count: int, constants: Array, per_row: Array) -> float:
    """Like `soften`, but each row goes wholly to its best component, which is its result."""
    log_likelihood = 0.0
    for t in range(0, count, STRIP_BYTES // table.itemsize):
        weight = load_strip(per_row, (WEIGHT, t))
        peak = simd.filled(weight, -np.finfo(table.dtype).max)
        best = simd.filled(weight, 0)
        for k in range(len(constants)):
            score = load_strip(table, (k, t)) * -0.5 + constants[k]
            best = if_greater(score, peak, k, best)
            peak = if_greater(score, peak, score, peak)
        for k in range(len(constants)):
            store(table, (k, t), if_greater((best - k) * (best - k), 0, 0, weight))
        store(per_row, (RESULT, t), best)
        log_likelihood += simd.total(peak * weight)
    return log_likelihood


@leaf
def nearest(table: Array, count: int, limits: Array, per_row: Array) -> None:
    """Each row's result is its smallest distance, in units of each component's limit."""
    for t in range(0, count, STRIP_BYTES // table.itemsize):
        least = simd.filled(load_strip(table, (0, t)), np.inf)
        for k in range(len(limits)):
            distance = load_strip(table, (k, t)) * (1 / limits[k])
            least = if_greater(least, distance, distance, least)
        store(per_row, (RESULT, t), least)
