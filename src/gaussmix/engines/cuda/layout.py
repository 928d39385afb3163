"""The arrays that the kernels share: a mixture, a table of distances, and flat statistics."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array

# Tables have room for a whole number of any kernel's tiles, so their accesses need no masks.
TABLE_ALIGNMENT = 1024


class Components(NamedTuple):
    """A mixture on the card, in float64."""

    means: Tensor
    whiteners: Tensor
    constants: Tensor

    @classmethod
    def of(cls, mixture: Mixture, device: torch.device) -> Self:
        fields = mixture.means, mixture.whiteners, mixture.constants
        flat = uploaded(fields, torch.float64, device)
        parts = flat.split([field.size for field in fields])
        return cls(*(part.view(field.shape) for part, field in zip(parts, fields, strict=True)))


def uploaded(arrays: Sequence[Array], dtype: torch.dtype, device: torch.device) -> Tensor:
    """The arrays end to end, in one transfer from pinned memory, which the host need not await."""
    size = sum(array.size for array in arrays)
    staged = torch.empty(size, dtype=dtype, device="cpu", pin_memory=device.type == "cuda")
    np.concatenate([array.ravel() for array in arrays], out=staged.numpy())
    return staged.to(device, non_blocking=True)


def downloaded(tensor: Tensor) -> Array:
    staged = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda)
    return staged.copy_(tensor).numpy()


def new_table(n_components: int, n_rows: int, like: Tensor) -> Tensor:
    """Room for (K, rows) squared distances. The columns past the last row may hold anything."""
    return like.new_empty((n_components, triton.cdiv(n_rows, TABLE_ALIGNMENT) * TABLE_ALIGNMENT))


def field_sizes(shape: tuple[int, ...]) -> list[int]:
    """Flat statistics are the counts, sums, squares and log-likelihood, one after another."""
    return [shape[0], shape[0] * shape[2], math.prod(shape), 1]


def summed(partials: Tensor) -> Tensor:
    """Unlike `Tensor.sum`, this adds every cell in the same order, so squares stay symmetric."""
    n_parts, size = partials.shape
    total, cells = partials.new_empty(size), 4 if size < 4096 else 128
    _sum[(triton.cdiv(size, cells),)](partials, total, n_parts, size, 2048 // cells, cells)
    return total


@triton.jit(do_not_specialize=["n_parts", "size"])
def _sum(
    partials: tl.tensor,
    total: tl.tensor,
    n_parts: tl.tensor,
    size: tl.tensor,
    PARTS: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    cells = tl.program_id(0) * CELLS + tl.arange(0, CELLS)
    sums = tl.zeros((PARTS, CELLS), tl.float64)
    for start in range(0, n_parts, PARTS):
        sums += load_tile(partials, start + tl.arange(0, PARTS), n_parts, cells, size)
    tl.store(total + cells, tl.sum(sums, 0), cells < size)


@triton.jit
def fields_of(
    partials: tl.tensor, part: tl.tensor, n_components: tl.tensor, height: tl.tensor, d: tl.tensor
) -> tl.tuple:
    """Where the fields begin, in one of several flat statistics."""
    counts = partials + part * (n_components * (1 + d + height * d) + 1)
    sums = counts + n_components
    squares = sums + n_components * d
    return counts, sums, squares, squares + n_components * height * d


@triton.jit
def load_tile(
    matrix: tl.tensor, rows: tl.tensor, n: tl.tensor, columns: tl.tensor, d: tl.tensor
) -> tl.tensor:
    """Some rows and columns of a dense (n, d) matrix, with zeros beyond its edges."""
    inside = (rows[:, None] < n) & (columns[None, :] < d)
    return tl.load(matrix + rows[:, None] * d + columns[None, :], inside, 0.0)
