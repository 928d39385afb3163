"""Where the rows lie, and how they reach the kernels: in dense blocks of bounded size."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussmix.engines.base import LARGEST_VALUE, Extent
from gaussmix.engines.plain import check_cells
from gaussmix.model.statistics import Array

# Kernels see one block at a time, so 32-bit offsets serve however many rows there are.
BLOCK_BYTES = 2**29
_RESIDENT_SHARE = 0.6  # of the card's free memory; larger host arrays are streamed
_TURN = threading.RLock()  # Threads take turns, so that their scratch memory does not add up.


class PlacedRows:
    """A table on a card, or in host memory if the card has no room for it."""

    def __init__(self, values: Any) -> None:
        self.given = values
        self.from_host = isinstance(values, np.ndarray)
        if self.from_host:
            self.device, single = current_device(), values.dtype == np.float32
        else:
            values = as_tensor(values)
            if values.is_complex():
                raise ValueError("Complex data not supported")
            self.device = values.device
            single = values.is_floating_point() and values.element_size() <= 4
        _check_card(self.device)
        self.dtype = torch.float32 if single else torch.float64
        self.n_rows, self.n_columns = values.shape
        self._values = self.placed(values, self.dtype) if self.from_host else values

    @contextmanager
    def selected(self) -> Iterator[None]:
        """Triton launches on the current card, whichever one its arguments lie on."""
        with _TURN, torch.cuda.device(self.device if self.device.type == "cuda" else -1):
            yield

    def placed(self, array: Array, dtype: torch.dtype) -> Tensor | Array:
        """A host array on the card if it fits there, or else as it is."""
        if array.size * dtype.itemsize > _RESIDENT_SHARE * free_bytes(self.device):
            return array
        tensor = torch.empty(array.shape, dtype=dtype, device=self.device)
        for block in self.blocks():
            tensor[block] = self.fetch(array[block], dtype)
        return tensor

    def blocks(self, width: int = 0) -> Iterator[slice]:
        """Slices short enough for the rows, and for a table of `width` float32s for each."""
        row_bytes = max(self.dtype.itemsize * self.n_columns, 4 * width, 32)
        length = max(16, BLOCK_BYTES // row_bytes // 16 * 16)  # which keeps blocks aligned
        for start in range(0, self.n_rows, length):
            yield slice(start, min(start + length, self.n_rows))

    def __getitem__(self, block: slice) -> Tensor:
        return self.fetch(self._values[block], self.dtype)

    def fetch(self, part: Tensor | Array, dtype: torch.dtype) -> Tensor:
        """Part of an array, dense and on the card. It is copied only if it must be."""
        if isinstance(part, np.ndarray):
            native = np.float32 if dtype == torch.float32 else np.float64
            if not (part.flags.c_contiguous or part.flags.f_contiguous):
                part = np.ascontiguousarray(part, native)
            part = torch.from_numpy(np.require(part, native, ("A", "W", "E")))
        return part.to(self.device, dtype).contiguous()

    def take(self, positions: Array) -> Array:
        """Some rows as float64 in host memory."""
        if self.from_host:
            return np.asarray(self.given[positions], np.float64)
        chosen = self._values[torch.from_numpy(positions).to(self.device)]
        return chosen.double().cpu().numpy()

    def copied(self, positions: Array) -> "PlacedRows":
        with self.selected():
            return PlacedRows((self._values if self.namespace is torch else self.given)[positions])

    def new_result(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device="cpu" if self.from_host else self.device)

    @property
    def namespace(self) -> Any:
        """The library whose arrays the rows came in; PyTorch if that one cannot take DLPack."""
        if self.from_host:
            return np
        if hasattr(self.given, "__array_namespace__"):
            return self.given.__array_namespace__()
        library = sys.modules[type(self.given).__module__.partition(".")[0]]
        return library if hasattr(library, "from_dlpack") else torch

    def exported(self, result: Tensor) -> Any:
        if self.from_host:
            return result.numpy()
        return result if self.namespace is torch else self.namespace.from_dlpack(result)

    @functools.cached_property
    def extent(self) -> Extent:
        """Of all the rows, whatever their weights."""
        lowest, highest, any_blank = self.ranges(None)
        if max(-lowest.min(), highest.max()) > LARGEST_VALUE:
            for block in self.blocks():
                check_cells(torch, self[block].double(), block.start)
        return Extent(lowest, highest, any_blank, self.n_rows, float(self.n_rows))

    def ranges(self, weights: Tensor | Array | None) -> tuple[Array, Array, bool]:
        """Each column's least and greatest among the rows with weight, and if any is blank."""
        found = []
        for block in self.blocks():
            values = self[block]
            if weights is not None:
                values = values[self.fetch(weights[block], torch.float64) > 0]
            found.append(_block_ranges(values))
        negated_lowest, highest, blanks = torch.stack(found).amax(dim=0).double().cpu().numpy()
        return -negated_lowest, highest, bool(blanks.any())


def as_tensor(array: Any) -> Tensor:
    return array.detach() if isinstance(array, Tensor) else torch.from_dlpack(array)


def current_device() -> torch.device:
    if triton.knobs.runtime.interpret:  # TRITON_INTERPRET=1 runs kernels on host tensors.
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise RuntimeError(
            f"device='cuda' needs an NVIDIA GPU, but PyTorch {torch.__version__} finds none. "
            "Check the driver and that PyTorch is a CUDA build, or leave device unset."
        )
    return torch.device("cuda", torch.cuda.current_device())


def _check_card(device: torch.device) -> None:
    if device.type == "cuda" and (found := torch.cuda.get_device_capability(device)) < (8, 0):
        raise RuntimeError(
            f"The GPU kernels need compute capability 8.0 or later, but the "
            f"{torch.cuda.get_device_name(device)} has {found[0]}.{found[1]}. Pass device='cpu'."
        )


def free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return np.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _block_ranges(values: Tensor) -> Tensor:
    """(3, d): the negated least, the greatest, and 1 where there is a blank. All merge by max."""
    n, d = values.shape
    columns = min(triton.next_power_of_2(d), 128)
    rows = 2048 // columns
    grid = max(1, min(triton.cdiv(n, rows), 1024)), triton.cdiv(d, columns)
    partial = values.new_empty((grid[0], 3, d))
    _ranges[grid](values, partial, n, d, rows, columns)
    return partial.amax(dim=0)


@triton.jit(do_not_specialize=["n"])
def _ranges(
    values: tl.tensor,
    partial: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    j = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    negated_lowest = tl.full((ROWS, COLUMNS), -float("inf"), values.dtype.element_ty)
    highest = negated_lowest
    blanks = tl.zeros((ROWS, COLUMNS), tl.int32)
    for start in range(tl.program_id(0) * ROWS, n, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        inside = (rows < n) & (j[None, :] < d)
        x = tl.load(values + rows * d + j[None, :], inside, 0.0)
        negated_lowest = tl.where(inside & (-x > negated_lowest), -x, negated_lowest)
        highest = tl.where(inside & (x > highest), x, highest)
        blanks = tl.where(x == x, blanks, 1)
    out = partial + tl.program_id(0) * 3 * d + j
    tl.store(out, tl.max(negated_lowest, 0), j < d)
    tl.store(out + d, tl.max(highest, 0), j < d)
    tl.store(out + 2 * d, tl.max(blanks, 0), j < d)
