"""Rows in a memory map, which are never copied whole and are read as seldom as can be."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gaussmix.engines.base import Likelihoods, UnusableCell
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics

_SLAB_CELLS = 2**22  # stays in the page cache while every mixture visits it


class View:
    """Rows that are put together only when a block or a few positions are asked for."""

    ndim = 2

    def __init__(self, read: Callable[[Any], Array], n_rows: int) -> None:
        like = read(slice(0))
        self._read, self.shape, self.dtype = read, (n_rows, like.shape[1]), like.dtype
        self.size = n_rows * like.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Array:
        return self._read(rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def is_mapped(values: Any) -> bool:
    """Also true of any view of a memory map, such as a DataFrame's."""
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap | View)


def host_engine(values: Any, weights: Array | None, n_jobs: int | None) -> CpuEngine:
    return (MappedEngine if is_mapped(values) else CpuEngine)(values, weights, n_jobs)


def side_by_side(left: Array, right: Array) -> Any:
    """The columns of both."""
    view = View(lambda rows: np.column_stack([left[rows], right[rows]]), len(left))
    return view if is_mapped(left) else view[:]


class MappedEngine(CpuEngine):
    def e_step_of_each(self, mixtures: Sequence[Mixture]) -> list[Statistics]:
        if len(mixtures) == 1:
            return [self.e_step(mixtures[0])]
        totals = [mixture.new_statistics() for mixture in mixtures]
        for slab in self._usable_slabs():
            for total, part in zip(totals, slab.e_step_of_each(mixtures), strict=True):
                total.absorb(part)
            self._used_float32 |= slab._used_float32
        return totals

    def likelihoods_of_each(self, mixtures: Sequence[Mixture]) -> list[Likelihoods]:
        parts = [slab.likelihoods_of_each(mixtures) for slab in self._usable_slabs()]
        return [Likelihoods(*row) for row in np.sum(parts, axis=0).tolist()]

    def by_blocks(self, work: Callable[[Any], Array]) -> Array:
        parts = self._in_slabs(work)
        rows, first = next(parts)
        result = np.empty((self.n_rows, *first.shape[1:]), first.dtype)
        result[rows] = first
        for rows, part in parts:
            result[rows] = part
        return result

    def converted(self, convert: Callable[[Array], Array]) -> View:
        return View(lambda rows: convert(np.asarray(self.values[rows], float)), self.n_rows)

    def weighted_sum(self, work: Callable[[Array], Array]) -> float:
        return sum(part for _, part in self._in_slabs(lambda slab: slab.weighted_sum(work)))

    def subset(self, mask: Array) -> CpuEngine:
        if not mask.any():
            return self.reweighted(mask)
        values, chosen = self.values, np.flatnonzero(mask).astype(np.min_scalar_type(self.n_rows))
        weights = self.weights[chosen] if len(self.weights) else None
        view = View(lambda rows: values[chosen[rows]], len(chosen))
        return host_engine(view, weights, self.n_jobs)

    def holding(self, values: Array, weights: Array | None) -> CpuEngine:
        return host_engine(values, weights, self.n_jobs)

    def _slabs(self) -> Iterator[tuple[slice, CpuEngine]]:
        length = max(1, _SLAB_CELLS // self.n_columns)
        for start in range(0, self.n_rows, length):
            rows = slice(start, start + length)
            weights = self.weights[rows] if len(self.weights) else None
            yield rows, CpuEngine(self.values[rows], weights, self.n_jobs)

    def _in_slabs(self, work: Callable[[CpuEngine], Any]) -> Iterator[tuple[slice, Any]]:
        for rows, slab in self._slabs():
            try:
                yield rows, work(slab)
            except UnusableCell as cell:
                raise UnusableCell(rows.start + cell.row, cell.column, cell.value) from None

    def _usable_slabs(self) -> Iterator[CpuEngine]:
        for _, slab in self._slabs():
            slab.extent = self.extent
            yield slab
