"""Squared distances with each component's own mean subtracted first: right for any placement.

In float32 a mean is a rounded value and a residual, so an offset costs no digits either.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.engines.cuda.layout import Components, load_tile, new_table

_GROUP = 8  # components that share one program's rows


class CentredDistances:
    def __init__(self, components: Components, dtype: torch.dtype) -> None:
        self._means, self._whiteners = components.means.to(dtype), components.whiteners.to(dtype)
        self._residuals = (components.means - self._means).to(dtype)

    def __call__(self, values: Tensor) -> Tensor:
        count, height, d = self._whiteners.shape
        n, table = len(values), new_table(count, len(values), self._means)
        operands = self._means, self._residuals, self._whiteners, table, table.stride(0), count
        groups, single = triton.cdiv(count, _GROUP), table.dtype == torch.float32
        if height == 1:
            columns, rows = new_table(d, n, self._means), 1024 if single else 512
            _transpose[triton.cdiv(n, 128), triton.cdiv(d, 16)](
                values, columns, columns.stride(0), n, d, 128, 16
            )
            _diagonal[(groups * triton.cdiv(n, rows),)](columns, *operands, d, rows, _GROUP)
        else:
            side = 16 if d <= 48 else 64 if single and d % 64 == 0 else 32
            _full[(groups * triton.cdiv(n, 128),)](
                values, *operands, n, d, 128, side, _GROUP, num_stages=2
            )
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


@triton.jit(do_not_specialize=["n"])
def _transpose(
    values: tl.tensor,
    columns: tl.tensor,
    stride: tl.tensor,
    n: tl.tensor,
    d: tl.constexpr,
    ROWS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    j = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    tile = load_tile(values, rows, n, j, d)
    tl.store(columns + j[None, :] * stride + rows[:, None], tile, j[None, :] < d)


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
