"""Rows in host memory or a memory map, cut into fixed blocks whose sums add in a fixed order."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gaussmix._numba.jit import can_do_without
from gaussmix._numba.stacks import stacked
from gaussmix.engines import cpu, picking, threads
from gaussmix.engines.base import LARGEST_VALUE, Engine, Extent, Output, Picked, Stack, UnusableCell
from gaussmix.engines.cpu import reused
from gaussmix.engines.plain import PlainPass
from gaussmix.engines.precision import (
    float32_resolution,
    rounded_to_float32,
    suits_float32,
    undo_rounding,
)
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics

if TYPE_CHECKING:
    from gaussmix.engines.cpu.driver import Tables
    from gaussmix.engines.cpu.kernels import Kernels
    from gaussmix.engines.cpu.tiles import Block

Result = TypeVar("Result")

# Work is counted in multiply-adds, of which a core does some 2e10 a second.
_SMALLEST_BLOCK = 4e6  # below this, waking a thread costs more than it saves
_LARGEST_BLOCK = 2e9  # keeps Ctrl-C prompt
_MOST_BLOCK_CELLS = 2**20  # bounds the copy of a block that needs converting
_SLAB_CELLS = 2**22
_PLAIN_CELL = 2e-8  # seconds that NumPy takes over one cell, for each component
_EQUAL_WEIGHTS = np.empty(0)
_NO_LIMITS = np.empty((0, 0))


class CpuEngine(Engine):
    is_reused = True  # so that it pays to sort a copy of a small table

    def __init__(self, values: Array, weights: Array | None = None, n_jobs: int | None = None):
        self.n_rows, self.n_columns = values.shape
        self.dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
        if values.size <= _MOST_BLOCK_CELLS:
            values = np.asarray(values, self.dtype)
            values = values if values.flags.aligned else values.copy()
        self.values, self.n_jobs = values, n_jobs
        self.weights = _EQUAL_WEIGHTS if weights is None else np.ascontiguousarray(weights, float)
        self._used_float32 = False

    @functools.cached_property
    def extent(self) -> Extent:
        # NumPy is quick over a few wide rows, and needs no compiling.
        is_squat = self.n_columns >= 64 and self.values.size <= _MOST_BLOCK_CELLS // 4
        is_brief = not len(self.weights) and (
            is_squat or can_do_without(self.values.size * _PLAIN_CELL)
        )

        def block_range(block: slice) -> tuple[Array, Array, bool]:
            lowest, highest = np.full(self.n_columns, np.inf), np.full(self.n_columns, -np.inf)
            if is_brief:
                values = self._values(block, self.dtype)
                np.fmin(lowest, np.fmin.reduce(values), out=lowest)
                np.fmax(highest, np.fmax.reduce(values), out=highest)
                any_blank = bool(np.isnan(values).any())
            else:
                any_blank = cpu.kernels.range_kernel()(self._rows(block), lowest, highest)
            if max(-lowest.min(), highest.max()) > LARGEST_VALUE:
                raise self._unusable_cell(block)
            return lowest, highest, any_blank

        lows, highs, blanks = zip(*self._map(block_range, 8.0 * self.n_columns), strict=True)
        weighted = len(self.weights) > 0
        return Extent(
            functools.reduce(np.minimum, lows),
            functools.reduce(np.maximum, highs),
            any(blanks),
            int(np.count_nonzero(self.weights)) if weighted else self.n_rows,
            float(self.weights.sum()) if weighted else float(self.n_rows),
        )

    def e_step(self, mixture: Mixture, *, hard: bool = False) -> Statistics:
        if self.extent.any_blank or not isinstance(mixture, Mixture):
            return self._in_blocks(mixture, hard)
        method = self._by_component if cpu.wide.pays(mixture) else self._in_blocks
        # Narrow rows and small tables gain too little from float32 to be worth compiling for.
        single = self.dtype == np.float32 and self.n_columns >= 16
        if not single or self._is_small(mixture.shape) or not suits_float32(mixture, self.extent):
            return method(mixture, hard)
        self._used_float32, rounded = True, rounded_to_float32(mixture)
        return undo_rounding(method(rounded, hard), rounded, mixture)

    def _in_blocks(self, mixture: Mixture, hard: bool) -> Statistics:
        kernels, blanks = cpu.kernels.kernels_for(mixture), self.extent.any_blank
        source = self._for_sums

        def in_block(block: slice) -> Statistics:
            return kernels.e_step(source._rows(block, mixture.means.dtype), hard, blanks)

        if len(blocks := self._blocks(_work_per_row(mixture.shape))) == 1:
            return in_block(blocks[0])
        total = mixture.new_statistics()
        threads.for_each(in_block, blocks, self.n_jobs, total.absorb)
        return total

    def _by_component(self, mixture: Mixture, hard: bool) -> Statistics:
        slabs = (
            cpu.tiles.Block(
                np.require(self.values[s], mixture.means.dtype, ["C", "A"]), self.weights[s]
            )
            for s in _slices(self.n_rows, _SLAB_CELLS // self.n_columns)
        )
        parts = (cpu.wide.e_step(slab, mixture, hard, self.n_jobs) for slab in slabs)
        return functools.reduce(Statistics.absorb, parts)

    def evaluate(self, mixture: Mixture, output: Output, limits: Array | None = None) -> Array:
        widths = {Output.RESPONSIBILITIES: len(mixture.weights), Output.COMPLETED: self.n_columns}
        dtype = np.intp if output == Output.LABELS else self.dtype
        result, kernels = (
            np.empty((self.n_rows, widths.get(output, 1)), dtype),
            self._scoring(mixture),
        )

        def fill(block: slice) -> None:
            if dtype == np.float64:
                self._evaluate(block, kernels, output, limits, result[block])
            else:
                exact = np.empty(result[block].shape)
                result[block] = self._evaluate(block, kernels, output, limits, exact)

        self._map(fill, _work_per_row(mixture.shape) / 2)
        return result if output in widths else result[:, 0]

    def log_likelihood(self, mixture: Mixture) -> tuple[float, float]:
        kernels = self._scoring(mixture)

        def block_totals(block: slice) -> tuple[float, float]:
            scores = self._evaluate(block, kernels, Output.LOG_DENSITY)[:, 0]
            if not len(self.weights):
                return scores.sum(), len(scores)
            weights = self.weights[block]
            return (scores * weights).sum(), weights.sum()

        scores, weights = zip(*self._map(block_totals, _work_per_row(mixture.shape)), strict=True)
        return float(sum(scores)), float(sum(weights))

    def sample(self, size: int, rng: np.random.Generator) -> Picked:
        weights = self.weights if len(self.weights) else None
        positions, weights = picking.sample(self.extent, weights, size, rng)
        if len(positions) == self.n_rows and getattr(self.values, "base", self) is None:
            return Picked(positions, np.require(self.values, float, ["C", "W"]), weights)  # no copy
        is_every_row = len(positions) == self.n_rows
        values = self.values[slice(None) if is_every_row else positions]
        return Picked(positions, np.array(values, np.float64, order="C"), weights)

    def remote_rows(self, mixture: Mixture, limits: Array, most: int) -> Picked:
        kernels = self._scoring(mixture)

        def in_block(block: slice) -> tuple[Array, Array]:
            remoteness = self._evaluate(block, kernels, Output.REMOTENESS, limits)[:, 0]
            found = np.flatnonzero((remoteness > 1) & (self._weights_of(block) > 0))
            return picking.remotest([(block.start + found, remoteness[found])], most)

        found = self._map(in_block, _work_per_row(mixture.shape) / 2)
        return self._pick(picking.remotest(found, most)[0])

    def reweighted(self, factors: Array) -> "CpuEngine":
        return self.holding(self.values, self.weights * factors if len(self.weights) else factors)

    def subset(self, mask: Array) -> "CpuEngine":
        return self._taking(np.flatnonzero(mask))

    def holding(self, values: Array, weights: Array | None) -> "CpuEngine":
        return CpuEngine(values, weights, self.n_jobs)

    def resolution(self) -> float:
        return float32_resolution(self.extent) if self._used_float32 else 0.0

    def weighted_sum(self, work: Callable[[Array], Array]) -> float:
        return float(self._weights_of(slice(0, self.n_rows)) @ work(self.usable_rows()))

    def stack_key(self, mixture: Mixture, alone: bool) -> Hashable:
        # Several runs keep the threads busy without sharing out each pass.
        is_small = self._is_small(shape := mixture.shape, 2 if alone else 16)
        return (shape, self.n_rows, len(self.weights)) if is_small else None

    def run_stacks(self, stacks: Sequence[Stack], rows: Sequence[list[Any]]) -> None:
        cpu.driver.run(stacks, list(map(self._tables, stacks, rows)), self.n_jobs)

    @staticmethod
    def _tables(stack: Stack, engines: "list[CpuEngine]") -> "Tables":
        first = engines[0]
        if engines.count(first) == len(engines):
            rows = cpu.tiles.Block(*(field[None] for field in first._for_sums._resident))
            has_missing = first.extent.any_blank or None
        else:
            rows = stacked([engine._resident for engine in engines])
            has_missing = bool(np.isnan(rows.values).any()) or None
        kernel = cpu.kernels.statistics_kernel(np.dtype(float), has_missing)
        return cpu.driver.Tables(kernel, rows, has_missing, first._work(stack.like.shape))

    def _work(self, shape: tuple[int, ...]) -> float:
        """Of a pass, in units of the least that is worth waking a thread for."""
        return self.n_rows * _work_per_row(shape) / _SMALLEST_BLOCK

    def _is_small(self, shape: tuple[int, ...], most_work: float = 2) -> bool:
        return self._work(shape) < most_work and self.values.size <= _MOST_BLOCK_CELLS

    @functools.cached_property
    def _resident(self) -> "Block":
        """All the rows of a small table, as compiled code takes them."""
        return cpu.tiles.Block(np.asarray(self.values, np.float64), self.weights)

    @property
    def _for_sums(self) -> "CpuEngine":
        """They need no order, and rows with the same blanks share work if they lie together."""
        pays = self.extent.any_blank and self.is_reused and self.values.size <= _MOST_BLOCK_CELLS
        return self._by_pattern if pays else self

    @functools.cached_property
    def _by_pattern(self) -> "CpuEngine":
        keys = np.einsum("nj,j->n", np.isnan(self.values), 0.5 ** np.arange(self.n_columns))
        return self._taking(keys.argsort(kind="stable"))

    def _taking(self, rows: Array) -> "CpuEngine":
        weights = self.weights[rows] if len(self.weights) else None
        return CpuEngine(self.values.take(rows, axis=0), weights, self.n_jobs)

    def _blocks(self, work_per_row: float) -> list[slice]:
        """A power of two of them, so that they share out evenly; never a function of `n_jobs`."""
        n, work = self.n_rows, self.n_rows * work_per_row
        if n and work < 2 * _SMALLEST_BLOCK and self.values.size <= _MOST_BLOCK_CELLS:
            return [slice(0, n)]
        # Each block's sums cost about as much to clear and add as a few hundred rows.
        shareable = min(work / _SMALLEST_BLOCK, n / 400)
        worthwhile = min(shareable, max(2, min((work / _SMALLEST_BLOCK) ** 0.5, n / 2000)))
        needed = max(work / _LARGEST_BLOCK, min(self.values.size / _MOST_BLOCK_CELLS, n / 500))
        count = 1
        while count < n and (2 * count <= worthwhile or count < needed):
            count *= 2
        return _slices(n, -(-n // count))

    def _map(self, work: Callable[[slice], Result], work_per_row: float) -> list[Result]:
        return threads.map_in_threads(work, self._blocks(work_per_row), self.n_jobs)

    def _rows(self, block: slice, dtype: Any = np.float64) -> "Block":
        return cpu.tiles.Block(self._values(block, dtype), self.weights[block])

    def _values(self, block: slice, dtype: Any = np.float64) -> Array:
        """Valid only until this thread's next call."""
        return reused.converted(self.values[block], dtype)

    def _scoring(self, mixture: Mixture) -> Any:
        """A process that only scores a few rows need not compile."""
        work = self.values.size * len(mixture.weights) * (1 + self.n_columns / 200)
        if can_do_without(work * _PLAIN_CELL):
            return _PlainKernels(mixture)
        return cpu.kernels.kernels_for(mixture)

    def _weights_of(self, block: slice) -> Array:
        return self.weights[block] if len(self.weights) else np.ones(block.stop - block.start)

    def _pick(self, positions: Array) -> Picked:
        weights = self.weights[positions] if len(self.weights) else np.ones(len(positions))
        return Picked(positions, np.asarray(self.values[positions], np.float64), weights)

    def _evaluate(
        self,
        block: slice,
        kernels: "Kernels",
        output: Output,
        limits: Array | None = None,
        out: Array | None = None,
    ) -> Array:
        values = self._values(block)
        out = np.empty((len(values), 1)) if out is None else out
        limits = _NO_LIMITS if limits is None else np.ascontiguousarray(limits, float)
        if not kernels.evaluate(values, output, limits, out):
            raise self._unusable_cell(block)
        return out

    def _unusable_cell(self, block: slice) -> UnusableCell:
        values = self._values(block)
        row, column = np.argwhere(np.abs(values) > LARGEST_VALUE)[0]
        return UnusableCell(int(block.start + row), int(column), float(values[row, column]))


def _slices(n: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, n)) for start in range(0, n, length)]


def _work_per_row(shape: tuple[int, ...]) -> float:
    n_components, height, d = shape
    return n_components * (d * (height + 3) + 16.0) + 16 * d


class _PlainKernels(PlainPass):
    def evaluate(self, values: Array, output: Output, limits: Array, out: Array) -> bool:  # type: ignore[override]
        try:
            out[:] = super().evaluate(values, output, limits).reshape(out.shape)
        except UnusableCell:
            return False
        return True
