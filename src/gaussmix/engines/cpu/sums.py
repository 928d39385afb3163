"""One component's sums over one tile, added in float64.

Two layouts serve. Either rows lie along the lanes and all are visited; or, with many columns, those
lie along the lanes, and only the rows that the component has a share in are visited.
"""

from typing import Any, NamedTuple

import numpy as np

from gaussmix._numba import simd
from gaussmix._numba.jit import helper, hot_leaf, leaf
from gaussmix._numba.simd import REGISTER_BYTES, STRIP_BYTES, add_to, load, load_strip, store
from gaussmix.engines.cpu.tiles import round_up, scratch
from gaussmix.model.statistics import Array, Statistics

_BATCH = 64  # rows gathered at a time: enough to amortise the float64 additions


class Totals(NamedTuple):
    """Running sums, padded to whole vectors. Only the lower triangles of `squares` are kept."""

    counts: Array
    sums: Array
    squares: Array


class Gather(NamedTuple):
    rows: Array  # the tile
    chosen: Array  # the rows in which the component has a share
    centred: Array
    weighted: Array


@helper
def new_totals(n_components: int, height: int, d: int) -> Totals:
    like = np.empty((0, 0))
    width, height = round_up(d, 16), round_up(height, 8) if height > 1 else 1
    squares = scratch(n_components * height, width, like)
    return Totals(
        np.zeros(n_components),
        scratch(n_components, width, like),
        squares.reshape(n_components, height, squares.shape[1]),
    )


@helper
def new_gather(length: int, d: int, like: Array) -> Gather:
    batch = min(length, _BATCH)
    return Gather(
        scratch(length, d, like),
        np.empty(length, np.uint64),
        scratch(batch, d, like),
        scratch(batch, d, like),
    )


@leaf
def gathering_pays(n_components: int, height: int, d: int) -> bool:
    return height > 8 or (d >= 24 and n_components >= 4)


@leaf
def choosing_pays(shares: Array, count: int, height: int) -> bool:
    """Unless each row is much work, it is quicker to visit them all than to choose most."""
    if height > 16:
        return True
    n_chosen = simd.filled(load_strip(shares, (0,)), 0)
    for t in range(0, count, STRIP_BYTES // shares.itemsize):
        n_chosen += simd.if_greater(load_strip(shares, (t,)), 0, 1, 0)
    return simd.total(n_chosen) < 0.55 * count


@hot_leaf
def add_all_rows(
    columns: Array, count: int, shares: Array, mean: Array, totals: Totals, k: int
) -> None:
    step, diagonal = STRIP_BYTES // columns.itemsize, totals.squares.shape[1] == 1
    zero = simd.filled(load_strip(shares, (0,)), 0)
    weight = zero
    for t in range(0, count, step):
        weight += load_strip(shares, (t,))
    totals.counts[k] += simd.total(weight)
    for i in range(len(columns)):
        first = second = zero
        for t in range(0, count, step):
            x = load_strip(columns, (i, t)) - mean[i]
            weighted = x * load_strip(shares, (t,))
            first += weighted
            second += weighted * x
        totals.sums[k, i] += simd.total(first)
        totals.squares[k, 0 if diagonal else i, i] += simd.total(second)
        for j in range(0 if diagonal else i):
            second = zero
            for t in range(0, count, step):
                weighted = (load_strip(columns, (i, t)) - mean[i]) * load_strip(shares, (t,))
                second += weighted * (load_strip(columns, (j, t)) - mean[j])
            totals.squares[k, i, j] += simd.total(second)


@hot_leaf
def add_chosen_rows(
    gather: Gather, count: int, d: int, shares: Array, mean: Array, totals: Totals, k: int
) -> int:
    """Returns how many rows it chose."""
    rows, chosen, centred, weighted = gather
    lanes, sums, squares = REGISTER_BYTES // rows.itemsize, totals.sums[k], totals.squares[k]
    n_chosen, weight = 0, 0.0
    for t in range(0, count, STRIP_BYTES // rows.itemsize):
        mask = simd.positive_lanes(load_strip(shares, (t,)))
        while mask:
            chosen[n_chosen] = row = t + simd.lowest_bit(mask)
            weight += shares[row]
            n_chosen += 1
            mask &= mask - 1
    totals.counts[k] += weight
    for start in range(0, n_chosen, _BATCH):
        batch = chosen[start : min(start + _BATCH, n_chosen)]
        if len(squares) == 1:
            in_strips = d - d % (STRIP_BYTES // rows.itemsize)
            for j in range(0, in_strips, STRIP_BYTES // rows.itemsize):
                _add_columns(rows, batch, shares, j, load_strip(mean, (j,)), sums, squares[0])
            for j in range(in_strips, d, lanes):
                _add_columns(rows, batch, shares, j, load(mean, (j,)), sums, squares[0])
            continue
        for j in range(0, d, lanes):
            origin = load(mean, (j,))
            first = simd.filled(origin, 0)
            for s in range(len(batch)):
                x = load(rows, (batch[s], j)) - origin
                share_of_x = x * shares[batch[s]]
                first += share_of_x
                store(centred, (s, j), x)
                store(weighted, (s, j), share_of_x)
            add_to(sums, (j,), first)
        _add_outer_products(weighted, centred, len(batch), squares)
    return n_chosen


@leaf
def _add_columns(
    rows: Array, batch: Array, shares: Array, j: int, origin: Any, sums: Array, squares: Array
) -> None:
    """The sums and squares of as many columns from j as `origin` has lanes."""
    first = second = simd.filled(origin, 0)
    for s in range(len(batch)):
        x = simd.load_like(rows, (batch[s], j), origin) - origin
        share_of_x = x * shares[batch[s]]
        first += share_of_x
        second += share_of_x * x
    add_to(sums, (j,), first)
    add_to(squares, (j,), second)


@leaf
def _add_outer_products(left: Array, right: Array, count: int, squares: Array) -> None:
    """Add the lower triangle of leftᵀ right, in blocks of eight rows held in registers."""
    for i in range(0, len(squares), 8):
        block = squares[i : i + 8]
        for j in range(0, i + 8, REGISTER_BYTES // left.itemsize):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.filled(load(right, (0, j)), 0)
            for s in range(count):
                x, factors = load(right, (s, j)), left[s, i:]
                s0 += x * factors[0]
                s1 += x * factors[1]
                s2 += x * factors[2]
                s3 += x * factors[3]
                s4 += x * factors[4]
                s5 += x * factors[5]
                s6 += x * factors[6]
                s7 += x * factors[7]
            add_to(block, (0, j), s0)
            add_to(block, (1, j), s1)
            add_to(block, (2, j), s2)
            add_to(block, (3, j), s3)
            add_to(block, (4, j), s4)
            add_to(block, (5, j), s5)
            add_to(block, (6, j), s6)
            add_to(block, (7, j), s7)


@leaf
def report(totals: Totals, statistics: Statistics) -> None:
    n_components, height, d = statistics.squares.shape
    for k in range(n_components):
        statistics.counts[k] = totals.counts[k]
        for j in range(d):
            statistics.sums[k, j] = totals.sums[k, j]
            statistics.squares[k, 0, j] = totals.squares[k, 0, j]
        for i in range(1, height):
            for j in range(i + 1):
                statistics.squares[k, i, j] = statistics.squares[k, j, i] = totals.squares[k, i, j]
