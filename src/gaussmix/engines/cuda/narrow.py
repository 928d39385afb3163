"""A whole pass in one kernel, for so few columns that a table of distances would be the main cost.

A tile is components × rows. Parameters and sums are tuples of tiles, which live in registers.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.engines.cuda.layout import Components, field_sizes, fields_of, summed
from gaussmix.engines.cuda.shares import scores_of, weights_of

_MOST_COLUMNS, _MOST_COMPONENTS = 8, 128
_BUSY_WARPS = 2112  # 16 on each of an H100's multiprocessors


def is_narrow(shape: tuple[int, ...]) -> bool:
    return shape[0] <= _MOST_COMPONENTS and shape[2] <= _MOST_COLUMNS


def e_step(
    values: Tensor, weights: Tensor | None, components: Components, dtype: torch.dtype, hard: bool
) -> Tensor:
    """Flat statistics, from distances computed in `dtype`."""
    count, height, d = shape = components.whiteners.shape
    lanes = triton.next_power_of_2(count)
    # As many pairs of a row and a component as a thread's registers have room for.
    per_thread = 32 // dtype.itemsize if d <= 2 else 2 if d <= 4 else 1
    warps = triton.cdiv(lanes, 32 * per_thread)
    rows = 32 * warps * per_thread // lanes
    programs = min(triton.cdiv(len(values), 4 * rows), _BUSY_WARPS // warps)
    partials = components.means.new_empty((programs, sum(field_sizes(shape))))
    precision = tl.float32 if dtype == torch.float32 else tl.float64
    options = d, height, hard, precision, lanes, rows
    _pass[(programs,)](
        values, weights, *components, partials, count, len(values), *options, num_warps=warps
    )
    return summed(partials)


@triton.jit(do_not_specialize=["n_components", "n"])
def _pass(
    values: tl.tensor,
    weights: tl.tensor,
    means: tl.tensor,
    whiteners: tl.tensor,
    constants: tl.tensor,
    partials: tl.tensor,
    n_components: tl.tensor,
    n: tl.tensor,
    D: tl.constexpr,
    HEIGHT: tl.constexpr,
    HARD: tl.constexpr,
    PRECISION: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    k = tl.arange(0, LANES)[:, None]
    real = k < n_components
    constant = tl.load(constants + k, real, 0.0).to(PRECISION)
    zeros = tl.zeros((LANES, ROWS), tl.float64)
    # Entries of the lower triangle, or of the diagonal, follow each other row by row.
    mean: tl.tuple = ()
    factors: tl.tuple = ()
    first: tl.tuple = ()
    second: tl.tuple = ()
    for i in tl.static_range(D):
        mean += (tl.load(means + k * D + i, real, 0.0),)
        first += (zeros,)
        for j in tl.static_range(0 if HEIGHT > 1 else i, i + 1):
            cell = (k * HEIGHT + i % HEIGHT) * D + j
            factors += (tl.load(whiteners + cell, real, 0.0).to(PRECISION),)
            second += (zeros,)
    weight, log_likelihood = zeros, tl.zeros((1, ROWS), tl.float64)

    for start in tl.range(tl.program_id(0) * ROWS, n, tl.num_programs(0) * ROWS, num_stages=3):
        rows = start + tl.arange(0, ROWS)[None, :]
        x: tl.tuple = ()
        for i in tl.static_range(D):
            x += (tl.load(values + rows * D + i, rows < n, 0.0),)
        distances = _distances(x, mean, factors, HEIGHT, PRECISION)
        scores = tl.where(real, scores_of(distances, constant), -float("inf"))
        share, log_density = _shares(scores, k, HARD)
        row_weight = weights_of(weights, rows, n)
        share = share * row_weight
        log_likelihood += log_density * row_weight
        weight += share
        first, second = _added(first, second, share, x, mean, HEIGHT)

    counts, sums, squares, total = fields_of(partials, tl.program_id(0), n_components, HEIGHT, D)
    tl.store(total, tl.sum(log_likelihood))
    tl.store(counts + k, tl.sum(weight, 1, keep_dims=True), real)
    for i in tl.static_range(D):
        tl.store(sums + k * D + i, tl.sum(first[i], 1, keep_dims=True), real)
        for j in tl.static_range(0 if HEIGHT > 1 else i, i + 1):
            square = tl.sum(second[i * (i + 1) // 2 + j if HEIGHT > 1 else i], 1, keep_dims=True)
            tl.store(squares + (k * HEIGHT + i % HEIGHT) * D + j, square, real)
            tl.store(squares + (k * HEIGHT + j % HEIGHT) * D + i, square, real)


@triton.jit
def _distances(
    x: tl.tuple,
    mean: tl.tuple,
    factors: tl.tuple,
    HEIGHT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    gaps: tl.tuple = ()
    for i in tl.static_range(len(x)):
        rounded = mean[i].to(PRECISION)
        gap = x[i].to(PRECISION) - rounded
        if tl.float32 == PRECISION:
            gap -= (mean[i] - rounded).to(PRECISION)
        gaps += (gap,)
    distances = tl.zeros_like(gaps[0])
    for i in tl.static_range(len(x)):
        whitened = factors[i * (i + 3) // 2 if HEIGHT > 1 else i] * gaps[i]
        for j in tl.static_range(i if HEIGHT > 1 else 0):
            whitened += factors[i * (i + 1) // 2 + j] * gaps[j]
        distances += whitened * whitened
    return distances


@triton.jit
def _shares(scores: tl.tensor, k: tl.tensor, HARD: tl.constexpr) -> tl.tuple:
    """Each component's share of each row, and the rows' log-densities."""
    peak = tl.max(scores, 0, keep_dims=True)
    if HARD:
        best = tl.min(tl.where(scores == peak, k, k.shape[0]), 0, keep_dims=True)
        share, log_density = (k == best).to(scores.dtype), peak
    else:
        odds = tl.exp(scores - peak)
        mass = tl.sum(odds, 0, keep_dims=True)
        share, log_density = odds * (1 / mass), peak + tl.log(mass)
    return share, log_density


@triton.jit
def _added(
    first: tl.tuple,
    second: tl.tuple,
    share: tl.tensor,
    x: tl.tuple,
    mean: tl.tuple,
    HEIGHT: tl.constexpr,
) -> tl.tuple:
    sums: tl.tuple = ()
    squares: tl.tuple = ()
    for i in tl.static_range(len(x)):
        weighted = share * (x[i] - mean[i])
        sums += (first[i] + weighted,)
        for j in tl.static_range(0 if HEIGHT > 1 else i, i + 1):
            squares += (second[len(squares)] + weighted * (x[j] - mean[j]),)
    return sums, squares
