"""The statistics of a block, in float64 and about each component's own mean.

Most shares are negligible, so each component first lists the rows that matter to it, and then
gathers those alone. Each segment of the rows has its own sums, which add in a fixed order.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.engines.cuda.layout import TABLE_ALIGNMENT, field_sizes, fields_of, load_tile, summed
from gaussmix.engines.cuda.shares import Shares, scores_of

# A share under e^cutoff of its row's largest is left out.
_CUTOFFS = {torch.float32: -25.0, torch.float64: -38.0}
_CROWDED = 0.4  # of the shares
_BUSY_PROGRAMS = 8192
_MOST_PARTIAL_CELLS = 2**23
_DIAGONAL_CELLS = 512  # in a tile


def e_step(values: Tensor, shares: Shares, means: Tensor, height: int) -> Tensor:
    """Flat statistics."""
    (n, d), (count, stride) = values.shape, shares.table.shape
    size = sum(field_sizes((count, height, d)))
    wanted = max(1, min(_BUSY_PROGRAMS // count, _MOST_PARTIAL_CELLS // size))
    length = triton.cdiv(stride // TABLE_ALIGNMENT, wanted) * TABLE_ALIGNMENT
    segments = triton.cdiv(stride, length)
    chosen = values.new_empty((count, stride), dtype=torch.int32)
    n_chosen = values.new_empty((segments, count), dtype=torch.int32)
    partials = means.new_empty((segments, size))

    lists = *shares[:5], chosen, n_chosen, stride, length, count
    _choose[(segments * count,)](*lists, _CUTOFFS[shares.table.dtype], 512, num_warps=1)
    operands = values, means, partials, *lists, n, d
    if height == 1:
        side = min(max(triton.next_power_of_2(d), 4), 128)
        strips = segments * count, triton.cdiv(d, side)
        _add_diagonal[strips](*operands, _DIAGONAL_CELLS // side, side, num_warps=1)
    else:
        # The fastest found on an H100: the widest square that adds no padding.
        side, warps, stages = (16, 1, 3) if d <= 16 else (64 if -d % 64 < 32 else 32, 4, 1)
        grid = segments * count, triton.cdiv(d, side), triton.cdiv(d, side)
        _add_full[grid](*operands, 32, side, num_warps=warps, num_stages=stages)
    total = summed(partials)
    torch.sum(shares.log_densities, dim=0, keepdim=True, out=total[-1:])
    return total


def is_crowded(shares: Shares) -> bool:
    """Whether so many shares matter that gathering is slower than multiplying them all."""
    some = shares.dense(TABLE_ALIGNMENT)
    matter = some > some.amax(dim=0) * math.exp(_CUTOFFS[some.dtype])
    return int(matter.count_nonzero()) > _CROWDED * some.numel()


def add_up_crowded(values: Tensor, shares: Shares, means: Tensor) -> Tensor:
    """Flat diagonal statistics by one product. It is exact enough only if the means lie close."""
    centre = means.mean(dim=0)
    gaps, shifts, dense = values - centre, means - centre, shares.dense().double()
    counts, first, second = dense.sum(dim=1, keepdim=True), dense @ gaps, dense @ gaps.square()
    sums = first - counts * shifts
    fields = counts, sums, second - (first + sums) * shifts, shares.log_densities.sum()
    return torch.cat([field.flatten() for field in fields])


@triton.jit(do_not_specialize=["n_components"])
def _choose(
    table: tl.tensor,
    constants: tl.tensor,
    peaks: tl.tensor,
    scales: tl.tensor,
    labels: tl.tensor,
    chosen: tl.tensor,
    n_chosen: tl.tensor,
    stride: tl.tensor,
    length: tl.tensor,
    n_components: tl.tensor,
    CUTOFF: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    k, begin = tl.program_id(0) % n_components, tl.program_id(0) // n_components * length
    count = 0
    for start in range(begin, tl.minimum(begin + length, stride), ROWS):
        rows = start + tl.arange(0, ROWS)
        if labels is None:
            scores = scores_of(tl.load(table + k * stride + rows), tl.load(constants + k))
            matters = scores - tl.load(peaks + rows) > CUTOFF
        else:
            matters = tl.load(labels + rows) == k
        found = tl.sum(matters.to(tl.int32))
        if found > 0:
            places = count + tl.cumsum(matters.to(tl.int32)) - 1
            tl.store(chosen + k * stride + begin + places, rows, matters)
        count += found
    tl.store(n_chosen + tl.program_id(0), count)


@triton.jit
def _listed(
    shares: tl.tuple, listing: tl.tensor, places: tl.tensor, count: tl.tensor, n: tl.tensor
) -> tl.tuple:
    """The rows at these places in a component's list, and its shares of them."""
    distances, constant, peaks, scales, labels = shares
    real = places < count
    rows = tl.load(listing + places, real, n)
    share = tl.load(scales + rows, real, 0.0)
    if labels is None:
        scores = scores_of(tl.load(distances + rows, real, 0.0), constant)
        share *= tl.exp(scores - tl.load(peaks + rows, real, float("inf")))
    return rows, share


@triton.jit
def _gaps(
    values: tl.tensor, mean: tl.tensor, rows: tl.tensor, n: tl.tensor, j: tl.tensor, d: tl.tensor
) -> tl.tensor:
    return load_tile(values, rows, n, j, d).to(tl.float64) - tl.load(mean + j, j < d, 0.0)[None, :]


@triton.jit(do_not_specialize=["n_components", "n"])
def _add_full(
    values: tl.tensor,
    means: tl.tensor,
    partials: tl.tensor,
    table: tl.tensor,
    constants: tl.tensor,
    peaks: tl.tensor,
    scales: tl.tensor,
    labels: tl.tensor,
    chosen: tl.tensor,
    n_chosen: tl.tensor,
    stride: tl.tensor,
    length: tl.tensor,
    n_components: tl.tensor,
    n: tl.tensor,
    d: tl.constexpr,
    ROWS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """One square of the lower triangle, which is written to both triangles."""
    if tl.program_id(2) > tl.program_id(1):
        return
    k, segment = tl.program_id(0) % n_components, tl.program_id(0) // n_components
    i = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    j = tl.program_id(2) * SIDE + tl.arange(0, SIDE)
    listing, count = chosen + k * stride + segment * length, tl.load(n_chosen + tl.program_id(0))
    shares = table + k * stride, tl.load(constants + k), peaks, scales, labels
    weight, first = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS, SIDE), tl.float64)
    second = tl.zeros((SIDE, SIDE), tl.float64)
    for start in range(0, count, ROWS):
        rows, share = _listed(shares, listing, start + tl.arange(0, ROWS), count, n)
        weighted = share[:, None] * _gaps(values, means + k * d, rows, n, i, d)
        gaps = _gaps(values, means + k * d, rows, n, j, d)
        weight += share
        first += weighted
        second = tl.dot(weighted.T, gaps, second, "ieee", out_dtype=tl.float64)
    counts, sums, squares, _ = fields_of(partials, segment, n_components, d, d)
    lower = (i[:, None] < d) & (j[None, :] <= i[:, None])
    tl.store(squares + (k * d + i[:, None]) * d + j[None, :], second, lower)
    tl.store(squares + (k * d + j[None, :]) * d + i[:, None], second, lower)
    tl.store(sums + k * d + i, tl.sum(first, 0), (i < d) & (tl.program_id(2) == 0))
    tl.store(counts + k, tl.sum(weight), tl.program_id(1) == 0)


@triton.jit(do_not_specialize=["n_components", "n"])
def _add_diagonal(
    values: tl.tensor,
    means: tl.tensor,
    partials: tl.tensor,
    table: tl.tensor,
    constants: tl.tensor,
    peaks: tl.tensor,
    scales: tl.tensor,
    labels: tl.tensor,
    chosen: tl.tensor,
    n_chosen: tl.tensor,
    stride: tl.tensor,
    length: tl.tensor,
    n_components: tl.tensor,
    n: tl.tensor,
    d: tl.constexpr,
    ROWS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    k, segment = tl.program_id(0) % n_components, tl.program_id(0) // n_components
    j = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    listing, count = chosen + k * stride + segment * length, tl.load(n_chosen + tl.program_id(0))
    shares = table + k * stride, tl.load(constants + k), peaks, scales, labels
    weight, first = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS, SIDE), tl.float64)
    second = first
    for start in range(0, count, ROWS):
        rows, share = _listed(shares, listing, start + tl.arange(0, ROWS), count, n)
        gaps = _gaps(values, means + k * d, rows, n, j, d)
        weighted = share[:, None] * gaps
        weight += share
        first += weighted
        second += weighted * gaps
    counts, sums, squares, _ = fields_of(partials, segment, n_components, 1, d)
    tl.store(squares + k * d + j, tl.sum(second, 0), j < d)
    tl.store(sums + k * d + j, tl.sum(first, 0), j < d)
    tl.store(counts + k, tl.sum(weight), tl.program_id(1) == 0)
