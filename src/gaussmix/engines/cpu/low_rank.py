"""The passes for low-rank components: those of their diagonal residual, and then the projections.

model/components/low_rank/mixture.py states the same in array operations, with the notation.
"""

import functools
from typing import NamedTuple

import numba
import numpy as np

from gaussmix._numba import simd
from gaussmix._numba.compiler import Specialised
from gaussmix._numba.jit import compiled, helper, leaf, variable
from gaussmix._numba.simd import STRIP_BYTES, add_to, load_strip, store
from gaussmix.engines.base import Output
from gaussmix.engines.cpu import densities, sums, tiles
from gaussmix.engines.cpu.densities import WEIGHT, Tile
from gaussmix.engines.cpu.tiles import Block, round_up, rows_type, scratch
from gaussmix.model.components.gaussian.mixture import LOG_2PI, Mixture
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.linalg import add_multiple, cholesky, dot, invert_lower
from gaussmix.model.statistics import Array, Statistics

_LANES = STRIP_BYTES // 8


class Kernels:
    """One mixture, for any number of blocks."""

    def __init__(self, mixture: LowRankMixture) -> None:
        variances, self._mixture = mixture.residuals[:, None], mixture
        residual = Mixture(*mixture[:2], variances, variances**-0.5, mixture.constants)
        self._fields = residual.copy(), mixture.projections.copy()

    def e_step(self, rows: Block, hard: bool, has_missing: bool) -> Statistics:
        _specialised(True)(rows, *self._fields, hard, out := self._mixture.new_statistics())
        return out

    def evaluate(self, values: Array, output: Output, limits: Array, out: Array) -> bool:
        return _specialised(False)(values, *self._fields, output, limits, out)


@functools.cache
def _specialised(is_e_step: bool) -> Specialised:
    rows, matrix = rows_type(float), numba.float64[:, ::1]
    own = numba.typeof(Mixture.zeros((1, 1, 1))), numba.float64[:, :, ::1]
    if is_e_step:
        out = numba.typeof(Statistics.zeros((1, 1, 1)))
        return Specialised(_e_step, rows, *own, numba.boolean, out)
    return Specialised(_evaluate, rows[0], *own, numba.int64, matrix, matrix)


class _Work(NamedTuple):
    projected: Array  # (K q, rows): the tile's completed rows, projected
    bounds: Array  # row t's blank columns are blanks[bounds[t] : bounds[t + 1]]
    blanks: Array
    terms: Array  # (q, d): P[:, m] Ψ[m]^½ of one row
    matrices: Array  # (3, q, q): N's Cholesky factor, its inverse, and vectors


@compiled
def _e_step(
    rows: Block, residual: Mixture, projections: Array, hard: bool, out: Statistics
) -> None:
    values, (n_components, rank, d) = rows.values, projections.shape
    tile = densities.new_tile(residual, len(values))
    work, width, table = _new_work(tile, projections), round_up(d, _LANES), tile.table
    gather = sums.new_gather(tile.length, width, table)
    totals = sums.new_totals(n_components, variable(1), d)
    products, means = (
        scratch(n_components * rank, width, table),
        scratch(n_components, width, table),
    )
    for k in range(n_components):
        add_multiple(means[k], 1.0, tile.means[k], d)
    for start in range(0, len(values), tile.length):
        count = min(tile.length, len(values) - start)
        tiles.load_weights(rows.weights, start, count, tile.per_row[WEIGHT])
        tiles.transpose(values[start : start + count], tile.columns)
        tiles.transpose(tile.columns[:, :count], gather.rows)
        _measure(tile, count, residual, projections, table[:0], work)
        out.log_likelihood[0] += densities.assign(
            table, count, residual.constants, hard, tile.per_row
        )
        for k in range(n_components):
            own, summed = work.projected[k * rank : (k + 1) * rank], products[k * rank :]
            for t in range(count if work.bounds[count] else 0):
                blanks = work.blanks[work.bounds[t] : work.bounds[t + 1]]
                if table[k, t] > 0 and len(blanks):
                    for j in blanks:
                        gather.rows[t, j] = _completion(residual, projections, k, j, own, t)
                    variances = residual.covariances[k, 0]
                    _factorise(projections[k], variances, blanks, work)
                    _add_spreads(work, variances, blanks, table[k, t], totals.squares[k, 0], summed)
            n_chosen = sums.add_chosen_rows(gather, count, d, table[k], means[k], totals, k)
            _add_products(gather.rows, gather.chosen[:n_chosen], table[k], means[k], own, summed)
    for k in range(n_components):
        out.counts[k] = totals.counts[k]
        add_multiple(out.sums[k], 1.0, totals.sums[k], d)
        add_multiple(out.squares[k, 0], 1.0, totals.squares[k, 0], d)
        for i in range(rank):
            add_multiple(out.squares[k, i + 1], 1.0, products[k * rank + i], d)


@compiled
def _evaluate(
    values: Array, residual: Mixture, projections: Array, output: int, limits: Array, out: Array
) -> bool:
    n_components, rank, _ = projections.shape
    tile = densities.new_tile(residual, len(values))
    work = _new_work(tile, projections)
    tiles.load_weights(np.empty(0), 0, tile.length, tile.per_row[WEIGHT])
    for start in range(0, len(values), tile.length):
        count = min(tile.length, len(values) - start)
        tiles.transpose(values[start : start + count], tile.columns)
        if not tiles.usable(tile.columns, count, True):
            return False
        scaling = limits[: len(limits) if output == Output.REMOTENESS else 0]
        _measure(tile, count, residual, projections, scaling, work)
        result = densities.answer(tile, count, residual.constants, output, limits)
        for t in range(count if output == Output.COMPLETED else 0):
            for j in work.blanks[work.bounds[t] : work.bounds[t + 1]]:
                result[j, t] = 0.0
                for k in range(n_components):
                    own = work.projected[k * rank : (k + 1) * rank]
                    result[j, t] += tile.table[k, t] * _completion(
                        residual, projections, k, j, own, t
                    )
        tiles.transpose(result[:, :count], out[start:])
    return True


@helper
def _new_work(tile: Tile, projections: Array) -> _Work:
    n_components, rank, d = projections.shape
    return _Work(
        scratch(n_components * rank, tile.length, tile.table),
        np.zeros(tile.length + 1, np.int64),
        np.empty(tile.length * d, np.int64),
        np.empty((rank, d)),
        np.empty((3, max(rank, 2), max(rank, 2))),
    )


@leaf
def _measure(
    tile: Tile, count: int, residual: Mixture, projections: Array, limits: Array, work: _Work
) -> None:
    """Fill the table with distances. Blanks rescale them to any `limits`, or else add terms."""
    (n_components, rank, d), columns, bounds = projections.shape, tile.columns, work.bounds
    is_complete = tiles.usable(columns, count, False)
    for t in range(count):
        bounds[t + 1] = bounds[t]
        for j in range(0 if is_complete else d):
            work.blanks[bounds[t + 1]] = j
            bounds[t + 1] += columns[j, t] != columns[j, t]
    for k in range(n_components):
        own, distances = work.projected[k * rank : (k + 1) * rank], tile.table[k]
        for t in range(0 if is_complete else count):
            for j in work.blanks[bounds[t] : bounds[t + 1]]:
                columns[j, t] = tile.means[k, j]
        if k == 0 or not is_complete:
            last = n_components if is_complete else k + 1
            densities.measure(tile, count, residual.whiteners, k, last)
        _project(columns, count, tile.means[k], projections[k], own)
        for t in range(0, count, _LANES):
            explained = simd.filled(load_strip(distances, (t,)), 0)
            for i in range(rank):
                explained += load_strip(own, (i, t)) * load_strip(own, (i, t))
            store(distances, (t,), load_strip(distances, (t,)) - explained)
        for t in range(0 if is_complete else count):
            blanks = work.blanks[bounds[t] : bounds[t + 1]]
            if len(blanks):
                terms = _factorise(projections[k], residual.covariances[k, 0], blanks, work)
                distances[t] += dot(own[:, t], own[:, t], rank) - _solve(work, own, t)
                scale = limits[d, k] / limits[d - len(blanks), k] if len(limits) else 1.0
                distances[t] = scale * distances[t] + (0.0 if len(limits) else terms)


@leaf
def _project(columns: Array, count: int, mean: Array, projections: Array, out: Array) -> None:
    """Four projections at a time, so that each load feeds four multiplications."""
    last = len(projections) - 1
    for t in range(0, count, _LANES):
        for i0 in range(0, last + 1, 4):
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            p0, p1, p2, p3 = projections[i0], projections[i1], projections[i2], projections[i3]
            z0 = z1 = z2 = z3 = simd.filled(load_strip(columns, (0, t)), 0)
            for j in range(len(columns)):
                x = load_strip(columns, (j, t)) - mean[j]
                z0, z1, z2, z3 = z0 + x * p0[j], z1 + x * p1[j], z2 + x * p2[j], z3 + x * p3[j]
            store(out, (i0, t), z0)
            store(out, (i1, t), z1)
            store(out, (i2, t), z2)
            store(out, (i3, t), z3)


@leaf
def _add_products(
    rows: Array, chosen: Array, shares: Array, mean: Array, projected: Array, out: Array
) -> None:
    last = len(projected) - 1
    for i0 in range(0, last + 1 if len(chosen) else 0, 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        z0, z1, z2, z3 = projected[i0], projected[i1], projected[i2], projected[i3]
        for j in range(0, len(mean) - _LANES + 1, _LANES):
            origin = load_strip(mean, (j,))
            s0 = s1 = s2 = s3 = simd.filled(origin, 0)
            for t in chosen:
                x = (load_strip(rows, (t, j)) - origin) * shares[t]
                s0, s1, s2, s3 = s0 + x * z0[t], s1 + x * z1[t], s2 + x * z2[t], s3 + x * z3[t]
            add_to(out, (i0, j), s0)
            add_to(out, (i1, j), s1 * (i1 > i0))
            add_to(out, (i2, j), s2 * (i2 > i1))
            add_to(out, (i3, j), s3 * (i3 > i2))


@leaf
def _factorise(projections: Array, variances: Array, blanks: Array, work: _Work) -> float:
    """Whiten by one row's N. Returns what its blanks add to minus twice the log-density."""
    rank, m, lower, logs = len(projections), len(blanks), work.matrices[0], 0.0
    for b in range(m):
        sd = np.sqrt(variances[blanks[b]])
        logs += np.log(sd)
        for i in range(rank):
            work.terms[i, b] = projections[i, blanks[b]] * sd
    for i in range(len(lower)):
        for j in range(i + 1):
            lower[i, j] = (i == j) - (dot(work.terms[i], work.terms[j], m) if i < rank else 0.0)
    half_log_determinant = cholesky(lower, lower)
    invert_lower(lower, work.matrices[1])
    return 2 * (half_log_determinant - logs) - m * LOG_2PI


@leaf
def _solve(work: _Work, vectors: Array, t: int) -> float:
    """Multiply column t by N⁻¹, and return its product with what it was."""
    whitener, given, solution, length = (
        work.matrices[1],
        work.matrices[2, 0],
        work.matrices[2, 1],
        0.0,
    )
    for i in range(len(vectors)):
        given[i], solution[i] = vectors[i, t], 0.0
    for i in range(len(vectors)):
        whitened = dot(whitener[i], given, i + 1)
        add_multiple(solution, whitened, whitener[i], i + 1)
        length += whitened**2
    for i in range(len(vectors)):
        vectors[i, t] = solution[i]
    return length


@leaf
def _completion(
    residual: Mixture, projections: Array, k: int, j: int, projected: Array, t: int
) -> float:
    pull = 0.0
    for i in range(len(projected)):
        pull += projections[k, i, j] * projected[i, t]
    return residual.means[k, j] + residual.covariances[k, 0, j] * pull


@leaf
def _add_spreads(
    work: _Work, variances: Array, blanks: Array, share: float, squares: Array, products: Array
) -> None:
    """Count in the covariance of one row's blanks."""
    for b in range(len(blanks)):
        j = blanks[b]
        squares[j] += share * variances[j] * (1 + _solve(work, work.terms, b))
        for i in range(len(work.terms)):
            products[i, j] += share * np.sqrt(variances[j]) * work.terms[i, b]
