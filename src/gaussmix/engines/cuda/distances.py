"""Squared distances with each component's own mean subtracted first: right for any placement.

In float32 a mean is a rounded value and a residual, so an offset costs no digits either.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.engines.cuda.layout import Components, load_tile, new_table

_GROUP = 8  # components that share one program's rows
_DIAGONAL_TILES = {
    torch.float32: {"ROWS": 1024, "num_warps": 4},
    torch.float64: {"ROWS": 512, "num_warps": 4},
}
_SLIM_TILES = {"ROWS": 128, "SIDE": 16, "num_warps": 4, "num_stages": 2}
_WIDE_TILES = {"ROWS": 128, "SIDE": 32, "num_warps": 4, "num_stages": 2}


class CentredDistances:
    def __init__(self, components: Components, dtype: torch.dtype) -> None:
        self._means, self._whiteners = components.means.to(dtype), components.whiteners.to(dtype)
        self._residuals = (components.means - self._means).to(dtype)

    def __call__(self, values: Tensor) -> Tensor:
        count, height, d = self._whiteners.shape
        n, table = len(values), new_table(count, len(values), self._means)
        operands = self._means, self._residuals, self._whiteners, table, table.stride(0), count

        def grid(tiles: dict[str, int]) -> tuple[int]:
            return (triton.cdiv(count, _GROUP) * triton.cdiv(n, tiles["ROWS"]),)

        if height == 1:
            columns = new_table(d, n, self._means)
            columns[:, :n] = values.T
            _diagonal[grid](columns, *operands, d, GROUP=_GROUP, **_DIAGONAL_TILES[table.dtype])
        else:
            tiles = _SLIM_TILES if d <= 48 else _WIDE_TILES
            _full[grid](values, *operands, n, d, GROUP=_GROUP, **tiles)
        return table


@triton.jit(do_not_specialize=["n_components", "n"])
def _full(
    values: tl.tensor,
    means: tl.tensor,
    residuals: tl.tensor,
    whiteners: tl.tensor,
    table: tl.tensor,
    stride: tl.tensor,
    n_components: tl.tensor,
    n: tl.tensor,
    d: tl.constexpr,
    ROWS: tl.constexpr,
    SIDE: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    dtype: tl.constexpr = table.dtype.element_ty
    groups = tl.cdiv(n_components, GROUP)
    first = tl.program_id(0) % groups * GROUP
    rows = tl.program_id(0) // groups * ROWS + tl.arange(0, ROWS)
    for k in range(first, tl.minimum(first + GROUP, n_components)):
        distances = tl.zeros((ROWS,), dtype)
        for top in range(0, d, SIDE):
            whitened = tl.zeros((ROWS, SIDE), dtype)
            for left in range(0, top + 1, SIDE):  # Whiteners are lower triangular.
                j = left + tl.arange(0, SIDE)
                gaps = load_tile(values, rows, n, j, d).to(dtype)
                gaps -= tl.load(means + k * d + j, j < d, 0.0)[None, :]
                factor = load_tile(whiteners + k * d * d, top + tl.arange(0, SIDE), d, j, d).T
                if dtype == tl.float32:
                    gaps -= tl.load(residuals + k * d + j, j < d, 0.0)[None, :]
                    whitened = tl.dot(gaps, factor, whitened, "tf32x3")
                else:
                    whitened = tl.dot(gaps, factor, whitened, "ieee", out_dtype=dtype)
            distances += tl.sum(whitened * whitened, 1)
        tl.store(table + k * stride + rows, distances)


@triton.jit(do_not_specialize=["n_components"])
def _diagonal(
    columns: tl.tensor,
    means: tl.tensor,
    residuals: tl.tensor,
    scales: tl.tensor,
    table: tl.tensor,
    stride: tl.tensor,
    n_components: tl.tensor,
    d: tl.constexpr,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    dtype: tl.constexpr = table.dtype.element_ty
    groups = tl.cdiv(n_components, GROUP)
    first = tl.program_id(0) % groups * GROUP
    rows = tl.program_id(0) // groups * ROWS + tl.arange(0, ROWS)
    distances: tl.tuple = ()
    for _ in tl.static_range(GROUP):
        distances += (tl.zeros((ROWS,), dtype),)
    for j in range(d):
        x = tl.load(columns + j * stride + rows)
        updated: tl.tuple = ()
        for member in tl.static_range(GROUP):
            cell = tl.minimum(first + member, n_components - 1) * d + j
            scale = tl.load(scales + cell)
            whitened = (x - tl.load(means + cell)) * scale
            if dtype == tl.float32:
                whitened -= tl.load(residuals + cell) * scale
            updated += (distances[member] + whitened * whitened,)
        distances = updated
    for member in tl.static_range(GROUP):
        k = first + member
        tl.store(table + k * stride + rows, distances[member], k < n_components)
