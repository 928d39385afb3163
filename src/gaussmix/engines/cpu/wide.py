"""The E-step for dense covariances on hundreds of columns, a component at a time.

A distance is a sum of squares whose first terms are the cheapest, and most components are so far
from a row that those terms already rule them out. So each row is measured in full only by its
likeliest component and by those that stay within reach of it. The result is exact.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numba
import numpy as np

from gaussmix._numba import simd
from gaussmix._numba.compiler import Specialised
from gaussmix._numba.jit import compiled, leaf, variable
from gaussmix._numba.simd import STRIP_BYTES, load_strip
from gaussmix.engines import threads
from gaussmix.engines.cpu import sums, tiles
from gaussmix.engines.cpu.densities import negligible
from gaussmix.engines.cpu.tiles import Block, round_up, scratch
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import unsigned
from gaussmix.model.statistics import Array, Statistics

_FEWEST_COLUMNS, _BATCH = 192, 64


def pays(mixture: Mixture) -> bool:
    count, height, _ = mixture.shape
    return height >= _FEWEST_COLUMNS and count > 2


def e_step(rows: Block, mixture: Mixture, hard: bool, n_jobs: int | None) -> Statistics:
    """Of complete rows, in the precision of the mixture's arrays."""
    values, out = rows.values, mixture.new_statistics()
    (n, d), count = values.shape, len(mixture.weights)
    lower, add_up = _kernels(values.dtype)
    scores = np.repeat(mixture.constants.astype(float)[:, None], n, axis=1)
    lanes, no_floors = STRIP_BYTES // values.itemsize, np.full(n, -np.inf)
    glance, cutoff = max(1, d // (4 * lanes)) * lanes, negligible(values.itemsize)

    def measure(first: int, last: int, tasks: Iterable[tuple[int, Array]], floors: Array) -> None:
        def run(task: tuple[int, Array]) -> None:
            k, chosen = task
            lower(
                values,
                chosen,
                mixture.means[k],
                mixture.whiteners[k],
                first,
                last,
                floors,
                scores[k],
            )

        threads.map_in_threads(run, list(tasks), n_jobs)

    if (shifts := _tied_shifts(mixture)) is not None:
        # The other tied components' scores differ from the first's by linear functions of the row.
        n_tied, every = len(shifts), np.arange(n)
        scores[0] = 0.0
        tasks = [(0, every[first : first + 512]) for first in range(0, n, 512)]
        measure(0, d, tasks + [(k, every) for k in range(n_tied, count)], no_floors)
        linear = (
            shifts @ mixture.whiteners[0] @ np.subtract(values, mixture.means[0], dtype=float).T
        )
        constants = mixture.constants[:n_tied] - (shifts**2).sum(axis=1) / 2
        scores[:n_tied] = scores[0] + constants[:, None] + linear
    else:
        measure(0, glance, enumerate([np.arange(n)] * count), no_floors)
        likeliest = scores.argmax(axis=0) == np.arange(count)[:, None]
        measure(glance, d, enumerate(map(np.flatnonzero, likeliest)), no_floors)
        floors = np.fmax(scores.T[likeliest.T] + cutoff, no_floors)
        measure(glance, d, enumerate(map(np.flatnonzero, ~likeliest & (scores > floors))), floors)

    scores = np.fmax(scores, np.finfo(float).min)  # A distance may have overflowed.
    peaks = scores.max(axis=0)
    if hard:
        shares = 1.0 * (scores.argmax(axis=0) == np.arange(count)[:, None])
    else:
        shares = np.exp(scores - peaks, where=scores - peaks > cutoff, out=np.zeros_like(scores))
    weights, masses = rows.weights if len(rows.weights) else 1.0, shares.sum(axis=0)
    out.log_likelihood[0] = (weights * (peaks + np.log(masses))).sum()
    shares *= weights / masses

    def sum_up(k: int) -> None:
        add_up(values, shares[k], mixture.means[k], out.take(slice(k, k + 1)))

    threads.map_in_threads(sum_up, range(count), n_jobs)
    return out


def _tied_shifts(mixture: Mixture) -> Array | None:
    """The whitened means of the leading components that share a whitener, about the first one.

    None if there is only one, or if they lie so far apart that their scores would lose digits.
    """
    first, n_tied = mixture.whiteners[0], 1
    while n_tied < len(mixture.weights) and np.array_equal(mixture.whiteners[n_tied], first):
        n_tied += 1
    shifts = np.subtract(mixture.means[:n_tied], mixture.means[0], dtype=float) @ first.T
    is_near = (shifts**2).sum(axis=1).max() < len(first) * (1000 if first.itemsize == 8 else 16)
    return shifts if n_tied > 1 and is_near else None


@compiled
def _lower_scores(
    values: Array,
    chosen: Array,
    mean: Array,
    whitener: Array,
    first: int,
    last: int,
    floors: Array,
    scores: Array,
) -> None:
    """Count terms first..last − 1 of the chosen rows' distances, while above their floors."""
    lanes = STRIP_BYTES // mean.itemsize
    turned = scratch(last, round_up(last - first, lanes), mean)
    tiles.transpose(whitener[first:last, :last], turned)
    gaps, slots = scratch(variable(_BATCH), last, mean), np.zeros(_BATCH, np.int64)
    for start in range(0, len(chosen), _BATCH):
        batch, n_alive = chosen[start:], min(_BATCH, len(chosen) - start)
        for s in range(n_alive):
            slots[s] = s
            for j in range(unsigned(last)):
                gaps[s, j] = values[batch[s], j] - mean[j]
        for i in range(first, last, lanes):
            count, n_alive = n_alive, 0
            for s in range(0, count, 4):
                four = slots[s], slots[s + 1], slots[s + 2], slots[s + 3]  # Stale ones do no harm.
                squares = _squares(gaps, four, turned[: i + lanes], i - first)
                for t in range(min(4, count - s)):
                    slots[n_alive], at = four[t], batch[four[t]]
                    scores[at] -= squares[t] / 2
                    n_alive += scores[at] > floors[at]


@leaf
def _squares(gaps: Array, four: Any, turned: Array, i: int) -> tuple[float, float, float, float]:
    """The squared lengths of four rows' products with one strip of columns."""
    x0, x1, x2, x3 = gaps[four[0]], gaps[four[1]], gaps[four[2]], gaps[four[3]]
    z0 = z1 = z2 = z3 = simd.filled(load_strip(turned, (0, i)), 0)
    for j in range(len(turned)):
        w = load_strip(turned, (j, i))
        z0, z1, z2, z3 = z0 + w * x0[j], z1 + w * x1[j], z2 + w * x2[j], z3 + w * x3[j]
    return simd.total(z0 * z0), simd.total(z1 * z1), simd.total(z2 * z2), simd.total(z3 * z3)


@compiled
def _add_up(values: Array, shares: Array, mean: Array, out: Statistics) -> None:
    """Write one component's sums."""
    d, one, count = len(mean), variable(1), variable(0)
    totals, gather = sums.new_totals(one, d, d), sums.new_gather(variable(_BATCH), d, mean)
    padded, weights = scratch(one, d, mean)[0], scratch(one, variable(_BATCH), mean)[0]
    for j in range(d):
        padded[j] = mean[j]
    for i in range(len(values)):
        if shares[i] > 0:
            for j in range(unsigned(d)):
                gather.rows[count, j] = values[i, j]
            weights[count] = shares[i]
            count += 1
        if count == _BATCH or i == len(values) - 1:
            for t in range(count, _BATCH):
                weights[t] = 0.0
            sums.add_chosen_rows(gather, count, d, weights, padded, totals, variable(0))
            count = variable(0)
    sums.report(totals, out)


@functools.cache
def _kernels(dtype: np.dtype[Any]) -> tuple[Specialised, Specialised]:
    cell, whole, doubles = numba.from_dtype(dtype), numba.int64, numba.float64[::1]
    values, out = (
        numba.types.Array(cell, 2, "C", readonly=True),
        numba.typeof(Statistics.zeros((1, 1, 1))),
    )
    component, terms = (cell[::1], cell[:, ::1]), (whole, whole)
    return (
        Specialised(_lower_scores, values, whole[::1], *component, *terms, doubles, doubles),
        Specialised(_add_up, values, doubles, cell[::1], out),
    )
