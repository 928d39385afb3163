"""Squared distances as one matrix product about a common centre, at the tensor cores' top speed.

Terms cancel as the means move from the centre, so this form serves only while they stay near it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.engines.base import Extent
from gaussmix.engines.cuda.halves import Framed, Halves, split
from gaussmix.engines.cuda.layout import Components, load_tile, new_table
from gaussmix.model.components.gaussian.mixture import Mixture

# The most widths from the centre to a mean, and to a cell. Diagonal terms cancel after squaring.
_FULL_LIMITS, _DIAGONAL_LIMITS = (45, 2**16), (17, 2**10)
_FEWEST_DIAGONAL = 48  # components; fewer are quick enough in the centred form
_MOST_COLUMNS = 4096
_ROOMY_BYTES = 200_000  # of shared memory; other cards get tiles that need under 100 kB


@dataclass(frozen=True)
class Products:
    halves: Halves
    shape: tuple[int, ...]
    tiles: dict[str, int]
    jitter: float  # how far the operands' rounding, which all rows share, moves the mean score

    @classmethod
    def if_accurate(cls, mixture: Mixture, components: Components, extent: Extent) -> Self | None:
        count, height, d = shape = mixture.shape
        if d > _MOST_COLUMNS or (height == 1 and count < _FEWEST_DIAGONAL):
            return None
        tiles = _tiles(shape, components.means.device)
        padded = count + -count % tiles["GROUP"], d + -d % tiles["SIDE"]
        halves, squared_reaches, span = Framed.of(mixture, components, extent, *padded)
        most_reach, most_span = _DIAGONAL_LIMITS if height == 1 else _FULL_LIMITS
        if not (squared_reaches.max() < most_reach**2 and span < most_span):
            return None
        terms = np.sqrt(d) + (squared_reaches / 4 if height == 1 else 0)
        return cls(halves, shape, tiles, 2e-7 * float(np.linalg.norm(mixture.weights * terms)))

    def __call__(self, values: Tensor) -> Tensor:
        (count, height, d), n, tiles = self.shape, len(values), self.tiles
        table, programs = new_table(count, n, values), triton.cdiv(n, tiles["ROWS"])
        operands = values, *self.halves, table, table.stride(0), count, n, d
        if height == 1:
            _diagonal[(programs * triton.cdiv(count, tiles["GROUP"]),)](*operands, **tiles)
        else:
            _full[(programs,)](*operands, PANELS=triton.cdiv(d, tiles["SIDE"]), **tiles)
        return table


def _tiles(shape: tuple[int, ...], device: torch.device) -> dict[str, int]:
    """The fastest found on an H100. A tile spans a GROUP of components and SIDE columns."""
    _, height, d = shape
    card = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
    roomy = card is None or card.shared_memory_per_multiprocessor > _ROOMY_BYTES
    if height == 1:
        return {"ROWS": 64, "GROUP": 128, "SIDE": 32, "num_warps": 4, "num_stages": 2 + roomy}
    if d > (128 if roomy else 64):
        return {"ROWS": 64, "GROUP": 1, "SIDE": 64, "num_warps": 4, "num_stages": 3}
    side = max(16, triton.next_power_of_2(d))
    group, warps = (64 // side, 4) if side <= 64 else (1, 8)
    return {"ROWS": 128, "GROUP": group, "SIDE": side, "num_warps": warps, "num_stages": 2}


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
        high, low = split(_framed(values, axes, rows, n, j, d))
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
                    high, low = split(_framed(values, axes, rows, n, left + j, d))
                    whitened += _product(high, low, highs, lows, cells + left)
            whitened *= tl.load(units + lines)[None, :]
            whitened += tl.load(offsets + lines)[None, :]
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
    offsets: tl.tensor,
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
        high, low = split(u * u)
        total += _product(high, low, highs, lows, cells)
        high, low = split(u)
        total += _product(high, low, highs, lows, cells + width)
    distances = total * tl.load(units + k) + tl.load(offsets + k)
    tl.store(table + k * stride + rows[:, None], distances, k < n_components)
