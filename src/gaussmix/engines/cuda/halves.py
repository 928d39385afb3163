"""A mixture as float16 operands for the tensor cores, about a centre that all components share.

Each operand is split into two halves, which together keep 22 bits. Powers of two bring the
columns, and then each line of coefficients, into float16's range.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.engines.base import Extent
from gaussmix.engines.cuda.layout import Components, downloaded, uploaded
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array

_TOP_EXPONENT = tl.constexpr(15)  # float16 ends just under 2^16


class Halves(NamedTuple):
    """With u = (x − centre) × scale, each line stands for unit × (high + low) · features + offset.

    A full component has a line per row of its whitener, and the features u. A diagonal one has a
    single line, with the features u² and u, which gives the squared distance itself.
    """

    axes: Tensor  # (2, d): the centre and the scales
    highs: Tensor
    lows: Tensor
    units: Tensor
    offsets: Tensor


class Framed(NamedTuple):
    """The operands, and how far things lie from their centre, in widths of the components."""

    halves: Halves
    squared_reaches: Array  # to each mean
    span: float  # to any cell, along one column, at most

    @classmethod
    def of(
        cls, mixture: Mixture, components: Components, extent: Extent, slots: int, width: int
    ) -> Self:
        """Padded with zeros to so many components and columns."""
        count, height, d = mixture.shape
        centre = np.einsum("k,kj", mixture.weights / mixture.weights.sum(), mixture.means)
        centre = centre.astype(np.float32)
        spans = np.maximum(extent.highest - centre, centre - extent.lowest).clip(2.0**-60)
        top = _TOP_EXPONENT.value // (2 if height == 1 else 1)
        scales = np.ldexp(1.0, top - np.frexp(spans)[1])
        axes = uploaded([centre, scales], torch.float32, components.means.device)

        n_lines, length = (slots, 2 * width) if height == 1 else (slots * width, width)
        highs, lows = (axes.new_empty((n_lines, length), dtype=torch.float16) for _ in range(2))
        halves = Halves(axes, highs, lows, axes.new_empty(n_lines), axes.new_empty(n_lines))
        notes = axes.new_empty((2, n_lines))
        sizes = count, d, width, triton.next_power_of_2(width), height == 1
        _split_lines[(n_lines,)](*components[:2], *halves, notes, *sizes)
        reaches, slopes = downloaded(notes).reshape(2, slots, -1)[:, :count]
        return cls(halves, reaches.sum(axis=1), float(slopes.max()) * 2.0**top)


@triton.jit
def split(x: tl.tensor) -> tl.tuple:
    high = x.to(tl.float32).to(tl.float16)
    return high, (x - high.to(tl.float32)).to(tl.float32).to(tl.float16)


@triton.jit(do_not_specialize=["n_components"])
def _split_lines(
    means: tl.tensor,
    whiteners: tl.tensor,
    axes: tl.tensor,
    highs: tl.tensor,
    lows: tl.tensor,
    units: tl.tensor,
    offsets: tl.tensor,
    notes: tl.tensor,
    n_components: tl.tensor,
    d: tl.constexpr,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    DIAGONAL: tl.constexpr,
) -> None:
    line, j = tl.program_id(0), tl.arange(0, LANES)
    if DIAGONAL:
        k, row, real = line, line, j < d
    else:
        k, i = line // WIDTH, line % WIDTH
        row, real = k * d + i, (j < d) & (i < d)
    real &= k < n_components
    # Rounded to float32 as in the other kernels, so that one correction serves them all.
    whitener = tl.load(whiteners + row * d + j, real, 0.0).to(tl.float32).to(tl.float64)
    slopes = whitener / tl.load(axes + d + j, real, 1.0)
    shifts = whitener * (tl.load(axes + j, real, 0.0) - tl.load(means + k * d + j, real, 0.0))
    squared_reach, steepest = tl.sum(shifts * shifts), tl.max(tl.abs(slopes))
    if DIAGONAL:
        terms: tl.tuple = (slopes * slopes, 2 * slopes * shifts)
        offset, largest = squared_reach, tl.maximum(steepest * steepest, tl.max(tl.abs(terms[1])))
    else:
        terms, offset, largest = (slopes,), tl.sum(shifts), steepest
    exponent = tl.maximum(largest.to(tl.float32), 1e-30).to(tl.int32, bitcast=True) >> 23
    unit = ((exponent + 1 - _TOP_EXPONENT) << 23).to(tl.float32, bitcast=True)
    for part in tl.static_range(len(terms)):
        high, low = split(terms[part] / unit)
        cells = (line * len(terms) + part) * WIDTH + j
        tl.store(highs + cells, high, j < WIDTH)
        tl.store(lows + cells, low, j < WIDTH)
    tl.store(units + line, unit)
    tl.store(offsets + line, offset)
    tl.store(notes + line, squared_reach)
    tl.store(notes + tl.num_programs(0) + line, steepest)
