"""Rows on a GPU, or streamed to one, in fixed blocks whose sums add in a fixed order."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaussmix.engines import picking
from gaussmix.engines.base import Engine, Extent, Output, Picked
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.cuda.host import on_host
from gaussmix.engines.cuda.passes import Pass
from gaussmix.engines.cuda.placement import BLOCK_BYTES, PlacedRows, as_tensor
from gaussmix.engines.plain import result_shape
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics

# A pass over fewer cells is done on the CPU before the card's launches and transfers would be.
_FEWEST_CELLS = 2**17


class CudaEngine(Engine):
    def __init__(self, rows: PlacedRows, weights: Array | None = None, n_jobs: int | None = None):
        self.rows, self.values, self.n_jobs = rows, rows.given, n_jobs
        self.weights = weights = None if weights is None else np.asarray(weights, float)
        self.n_rows, self.n_columns = rows.n_rows, rows.n_columns
        self.dtype = np.dtype(np.float32 if rows.dtype == torch.float32 else np.float64)
        self._placed_weights = None if weights is None else rows.placed(weights, torch.float64)
        self._resolution = 0.0

    @functools.cached_property
    def extent(self) -> Extent:
        with self.rows.selected():
            extent = self.rows.extent
            if self.weights is None:
                return extent
            n_rows = int(np.count_nonzero(self.weights))
            lowest, highest = extent[:2]
            if n_rows < self.n_rows:
                lowest, highest, _ = self.rows.ranges(self._placed_weights)
        return Extent(lowest, highest, extent.any_blank, n_rows, float(self.weights.sum()))

    def e_step(self, mixture: Mixture, *, hard: bool = False) -> Statistics:
        return self._statistics([mixture], hard)[0]

    def e_step_of_each(self, mixtures: Sequence[Mixture]) -> list[Statistics]:
        return self._statistics(mixtures, False)

    def evaluate(self, mixture: Mixture, output: Output, limits: Array | None = None) -> Any:
        dtype = torch.int64 if output == Output.LABELS else self.rows.dtype
        shape = result_shape(mixture, output, self.n_rows, self.n_columns)
        result = self.rows.new_result(shape, dtype)
        for block, found in self._evaluated(mixture, output, limits):
            result[block] = found.to(dtype)
        return self.rows.exported(result)

    def log_likelihood(self, mixture: Mixture) -> tuple[float, float]:
        total = 0.0
        for block, scores in self._evaluated(mixture, Output.LOG_DENSITY):
            weights = self._weights_of(block)
            total += (scores if weights is None else scores * weights).sum()
        return float(total), self.extent.total_weight

    def weighted_sum(self, work: Callable[[Array], Array]) -> float:
        return CpuEngine(self.usable_rows(), self.weights, self.n_jobs).weighted_sum(work)

    def sample(self, size: int, rng: np.random.Generator) -> Picked:
        positions, weights = picking.sample(self.extent, self.weights, size, rng)
        return Picked(positions, self.rows.take(positions), weights)

    def remote_rows(self, mixture: Mixture, limits: Array, most: int) -> Picked:
        def candidates() -> Iterator[tuple[Array, Array]]:
            for block, remoteness in self._evaluated(mixture, Output.REMOTENESS, limits):
                weights, remote = self._weights_of(block), remoteness > 1
                found = (remote if weights is None else remote & (weights > 0)).nonzero()[:, 0]
                yield block.start + found.cpu().numpy(), remoteness[found].cpu().numpy()

        positions = picking.remotest(candidates(), most)[0]
        weights = picking.weights_at(self.weights, positions)
        return Picked(positions, self.rows.take(positions), weights)

    def reweighted(self, factors: Any) -> "CudaEngine":
        factors = np.asarray(on_host(factors), float)
        weights = factors if self.weights is None else self.weights * factors
        return CudaEngine(self.rows, weights, self.n_jobs)

    def subset(self, mask: Array) -> "CudaEngine":
        if self.n_rows * self.n_columns * self.dtype.itemsize > BLOCK_BYTES or not mask.any():
            return self.reweighted(mask)
        positions = np.flatnonzero(mask)
        weights = None if self.weights is None else self.weights[positions]
        return CudaEngine(self.rows.copied(positions), weights, self.n_jobs)

    def holding(self, values: Array, weights: Array | None) -> Engine:
        if values.size < _FEWEST_CELLS:
            return CpuEngine(values, weights, self.n_jobs)
        with self.rows.selected():
            return CudaEngine(PlacedRows(values), weights, self.n_jobs)

    @property
    def namespace(self) -> Any:
        return self.rows.namespace

    def on_host(self, array: Any) -> Any:
        return on_host(array)

    def look_up(self, table: Array, positions: Any) -> Any:
        if self.rows.from_host or table.dtype.kind not in "biuf":  # A card holds no text.
            return table[on_host(positions)]
        placed = torch.tensor(table, device=self.rows.device)
        return self.rows.exported(placed[as_tensor(positions)])

    def resolution(self) -> float:
        return self._resolution

    def _statistics(self, mixtures: Sequence[Mixture], hard: bool) -> list[Statistics]:
        with self.rows.selected():
            passes = [Pass(mixture, self.rows) for mixture in mixtures]
            for block in self.rows.blocks(max(one.table_width for one in passes)):
                values, weights = self.rows[block], self._weights_of(block)
                for one in passes:
                    one.add(values, weights, hard)
        self._resolution = max(one.resolution(self.extent) for one in passes)
        return [one.statistics() for one in passes]

    def _evaluated(
        self, mixture: Mixture, output: Output, limits: Array | None = None
    ) -> Iterator[tuple[slice, Tensor]]:
        with self.rows.selected():
            one = Pass(mixture, self.rows)
            placed = None if limits is None else self.rows.fetch(limits, torch.float64)
        for block in self.rows.blocks(one.table_width):
            with self.rows.selected():
                found = one.evaluate(self.rows[block], output, placed)
            yield block, found

    def _weights_of(self, block: slice) -> Tensor | None:
        weights = self._placed_weights
        return None if weights is None else self.rows.fetch(weights[block], torch.float64)
