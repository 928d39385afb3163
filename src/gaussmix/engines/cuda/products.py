"""Squared distances as one matrix product about a common centre, at the tensor cores' top speed.

Each operand is split into two float16 halves, and three products of halves keep 22 bits. Powers
of two bring the operands into float16's range. Terms cancel as the means move from the centre,
so this form serves only while `Frame.suits` says that the loss is negligible.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from gaussmix.engines.base import Extent
from gaussmix.engines.cuda.layout import Components, load_tile, new_table
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array

_TOP_EXPONENT = 15  # float16 ends just under 2^16
_WIDEST_SIDE, _GROUP_WIDTH = 64, 128
_FULL_TILES = {"ROWS": 128, "num_warps": 4, "num_stages": 2}
_PANELLED_TILES = {"ROWS": 128, "num_warps": 8, "num_stages": 2}
_DIAGONAL_TILES = {"ROWS": 128, "GROUP": 128, "SIDE": 32, "num_warps": 8, "num_stages": 3}


class _Limits(NamedTuple):
    """In widths of a component."""

    mean: float  # from the centre to its mean
    cell: float  # from the centre to any cell, along one column


# Diagonal terms are squared before they cancel, so they must stay smaller.
_FULL_LIMITS, _DIAGONAL_LIMITS = _Limits(45.0, 2.0**15), _Limits(17.0, 2.0**9)
_FEWEST_DIAGONAL = 48  # components; fewer are quick enough in the centred form


class Frame(NamedTuple):
    """How the rows and the components lie about the mixture's centre."""

    centre: Array  # exact in float32
    spans: Array  # per column, the furthest that a cell lies from the centre
    squared_reaches: Array  # per component, from the centre to its mean, in its widths
    widest_span: float  # in the widths of any component

    @classmethod
    def of(cls, mixture: Mixture, extent: Extent) -> Self:
        centre = np.einsum("k,kj", mixture.weights / mixture.weights.sum(), mixture.means)
        centre = centre.astype(np.float32).astype(float)
        sharpness, gaps = mixture.sharpness(), mixture.means - centre
        widths = sharpness.max(axis=0) ** -0.5
        spans = np.maximum.reduce([extent.highest - centre, centre - extent.lowest, widths])
        reaches = np.einsum("kj,kj,kj->k", gaps, gaps, sharpness)
        return cls(centre, spans, reaches, (spans / widths).max())

    def suits(self, shape: tuple[int, ...]) -> bool:
        if shape[1] == 1 and shape[0] < _FEWEST_DIAGONAL:
            return False
        limits = _DIAGONAL_LIMITS if shape[1] == 1 else _FULL_LIMITS
        return self.squared_reaches.max() < limits.mean**2 and self.widest_span < limits.cell

    def jitter(self, mixture: Mixture) -> float:
        """How far the operands' rounding, which all rows share, moves the mean log-density."""
        _, height, d = mixture.shape
        terms = np.sqrt(d) + (self.squared_reaches / 4 if height == 1 else 0)
        return 2e-7 * float(np.linalg.norm(mixture.weights * terms))

    def on(self, device: torch.device, top_exponent: int) -> Tensor:
        """(2, d): the centre, and powers of two that bring each span under 2^top_exponent."""
        scales = np.ldexp(1.0, top_exponent - np.frexp(self.spans)[1])
        return torch.from_numpy(np.stack([self.centre, scales])).to(device)


class FullProducts:
    """|W (x − c) − W (μ − c)|², with the whiteners of several components side by side."""

    def __init__(self, components: Components, frame: Frame) -> None:
        count, _, d = components.whiteners.shape
        rounded = components.whiteners.float()  # as `rounding_terms` expects
        centre, scales = axes = frame.on(components.means.device, _TOP_EXPONENT)
        side = max(16, min(triton.next_power_of_2(d), _WIDEST_SIDE))
        group, tiles = (_GROUP_WIDTH // side, _FULL_TILES) if d <= side else (1, _PANELLED_TILES)
        self._tiles = tiles | {"SIDE": side, "GROUP": group, "PANELS": triton.cdiv(d, side)}
        spare, spare_components = -d % side, -count % group
        whiteners = pad(rounded / scales, (0, spare, 0, spare, 0, spare_components))
        gaps = pad((components.means - centre) * scales, (0, spare, 0, spare_components))
        *halves, units = _halves_of_rows(whiteners)
        offsets = (whiteners * gaps[:, None]).sum(dim=2)
        self._operands = axes.float(), *halves, units, offsets.float()
        self._count = count

    def __call__(self, values: Tensor) -> Tensor:
        n, d = values.shape
        table = new_table(self._count, n, values)
        sizes = table.stride(0), self._count, n, d
        grid = (triton.cdiv(n, self._tiles["ROWS"]),)
        _full[grid](values, *self._operands, table, *sizes, **self._tiles)
        return table


class DiagonalProducts:
    """a·u² + b·u + c, for u = x − centre."""

    def __init__(self, components: Components, frame: Frame) -> None:
        count, _, d = components.whiteners.shape
        rounded = components.whiteners.float()  # as `rounding_terms` expects
        centre, scales = axes = frame.on(components.means.device, _TOP_EXPONENT // 2)
        slopes = rounded[:, 0] / scales
        offsets = rounded[:, 0] * (components.means - centre)
        terms = torch.stack([slopes * slopes, -2 * slopes * offsets], dim=1)
        spare, spare_components = -d % _DIAGONAL_TILES["SIDE"], -count % _DIAGONAL_TILES["GROUP"]
        terms = pad(terms, (0, spare, 0, 0, 0, spare_components))
        self._operands = (
            axes.float(),
            *_halves_of_rows(terms.flatten(1)),
            offsets.square().sum(dim=1).float(),
        )
        self._count = count

    def __call__(self, values: Tensor) -> Tensor:
        n, d = values.shape
        table, tiles = new_table(self._count, n, values), _DIAGONAL_TILES
        sizes = table.stride(0), self._count, n, d
        grid = (triton.cdiv(n, tiles["ROWS"]) * triton.cdiv(self._count, tiles["GROUP"]),)
        _diagonal[grid](values, *self._operands, table, *sizes, **tiles)
        return table


def _halves_of_rows(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """High and low float16 halves, and for each row the power of two that is their unit."""
    largest = matrix.abs().amax(dim=-1, keepdim=True).clamp(min=2.0**-100)
    units = largest / largest.frexp().mantissa / 2**_TOP_EXPONENT
    scaled = matrix / units
    high = scaled.half()
    return high, (scaled - high).half(), units.float()


@triton.jit
def _halves(x: tl.tensor) -> tl.tuple:
    high = x.to(tl.float16)
    return high, (x - high.to(tl.float32)).to(tl.float16)


@triton.jit
def _framed(
    values: tl.tensor, axes: tl.tensor, rows: tl.tensor, n: tl.tensor, j: tl.tensor, d: tl.tensor
) -> tl.tensor:
    centre, scales = tl.load(axes + j, j < d, 0.0), tl.load(axes + d + j, j < d, 0.0)
    x = load_tile(values, tl.minimum(rows, n - 1), n, j, d)
    return (x - centre[None, :]) * scales[None, :]


@triton.jit
def _product(
    high: tl.tensor, low: tl.tensor, highs: tl.tensor, lows: tl.tensor, cells: tl.tensor
) -> tl.tensor:
    """Tensor cores truncate as they add, so the small terms go first and long sums stay outside."""
    their_high, their_low = tl.load(highs + cells), tl.load(lows + cells)
    return tl.dot(high, their_high, tl.dot(high, their_low, tl.dot(low, their_high)))


@triton.jit(do_not_specialize=["n_components", "n"])
def _full(
    values: tl.tensor,
    axes: tl.tensor,
    highs: tl.tensor,
    lows: tl.tensor,
    units: tl.tensor,
    offsets: tl.tensor,
    table: tl.tensor,
    stride: tl.tensor,
    n_components: tl.tensor,
    n: tl.tensor,
    d: tl.constexpr,
    ROWS: tl.constexpr,
    SIDE: tl.constexpr,
    GROUP: tl.constexpr,
    PANELS: tl.constexpr,
) -> None:
    """A whitener is PANELS × PANELS squares of this SIDE. Only single squares come in groups."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    j = tl.arange(0, SIDE)
    if PANELS == 1:
        high, low = _halves(_framed(values, axes, rows, n, j, d))
    for first in range(0, n_components, GROUP):
        distances = tl.zeros((ROWS, GROUP), tl.float32)
        for panel in range(PANELS):
            lines = (first * PANELS + panel) * SIDE + tl.arange(0, GROUP * SIDE)
            cells = lines[None, :] * (PANELS * SIDE) + j[:, None]
            if PANELS == 1:
                whitened = _product(high, low, highs, lows, cells)
            else:
                whitened = tl.zeros((ROWS, SIDE), tl.float32)
                for left in range(0, (panel + 1) * SIDE, SIDE):
                    high, low = _halves(_framed(values, axes, rows, n, left + j, d))
                    whitened += _product(high, low, highs, lows, cells + left)
            whitened *= tl.load(units + lines)[None, :]
            whitened -= tl.load(offsets + lines)[None, :]
            distances += tl.sum(tl.reshape(whitened * whitened, (ROWS, GROUP, SIDE)), 2)
        k = first + tl.arange(0, GROUP)[None, :]
        tl.store(table + k * stride + rows[:, None], distances, k < n_components)


@triton.jit(do_not_specialize=["n_components", "n"])
def _diagonal(
    values: tl.tensor,
    axes: tl.tensor,
    highs: tl.tensor,
    lows: tl.tensor,
    units: tl.tensor,
    constants: tl.tensor,
    table: tl.tensor,
    stride: tl.tensor,
    n_components: tl.tensor,
    n: tl.tensor,
    d: tl.constexpr,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    groups, width = tl.cdiv(n_components, GROUP), tl.cdiv(d, SIDE) * SIDE
    k = tl.program_id(0) % groups * GROUP + tl.arange(0, GROUP)[None, :]
    rows = tl.program_id(0) // groups * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, GROUP), tl.float32)
    for left in range(0, d, SIDE):
        j = left + tl.arange(0, SIDE)
        u, cells = _framed(values, axes, rows, n, j, d), k * 2 * width + j[:, None]
        high, low = _halves(u * u)
        total += _product(high, low, highs, lows, cells)
        high, low = _halves(u)
        total += _product(high, low, highs, lows, cells + width)
    distances = total * tl.load(units + k) + tl.load(constants + k, k < n_components)
    tl.store(table + k * stride + rows[:, None], distances, k < n_components)
