"""Rows in Dask partitions: each task hands one to the CPU engine, and the results add up."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import dask.array as da
import numpy as np

from gaussmix._numba.stacks import copied
from gaussmix.engines import picking, threads
from gaussmix.engines.base import Engine, Extent, Likelihoods, Output, Picked, UnusableCell
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.dask import partitions
from gaussmix.engines.dask.assignable import Assignable, remembers
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics

Result = TypeVar("Result")


class DaskEngine(Engine):
    """Nothing is computed until a number is asked for, so predictions stay lazy.

    `weights` must be cut like `values`. `explaining` words the error for an unusable cell in a
    lazy result, which is raised long after the estimator's method has returned.
    """

    def __init__(
        self,
        values: da.Array,
        weights: da.Array | None = None,
        n_jobs: int | None = None,
        explaining: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.values, self.weights = values, weights
        self.n_jobs, self.explaining = n_jobs, explaining
        self.n_columns = values.shape[1]
        self.dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
        self._resolution = 0.0

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        self.values = partitions.measured(self.values, self.n_jobs)
        return int(self.values.shape[0])

    @functools.cached_property
    def extent(self) -> Extent:
        extents = self._extents.values()
        if not extents:
            nothing = np.full(self.n_columns, np.inf)
            return Extent(nothing, -nothing, False, 0, 0.0)
        lows, highs, blanks, counts, totals = zip(*extents, strict=True)
        return Extent(np.min(lows, 0), np.max(highs, 0), any(blanks), sum(counts), sum(totals))

    def e_step(self, mixture: Mixture, *, hard: bool = False) -> Statistics:
        return self._statistics([mixture], hard)[0]

    def e_step_of_each(self, mixtures: Sequence[Mixture]) -> list[Statistics]:
        return self._statistics(mixtures, False)

    def evaluate(self, mixture: Mixture, output: Output, limits: Array | None = None) -> da.Array:
        mixture = mixture.copy()  # The model may change before the result is computed.
        return self.by_blocks(lambda rows: rows.evaluate(mixture.copy(), output, limits))

    def by_blocks(self, work: Callable[[Any], Array]) -> da.Array:
        like = work(CpuEngine(np.zeros((1, self.n_columns), self.dtype), n_jobs=1))[:0]
        firsts, explaining = partitions.starts(self.values), self.explaining

        def in_partition(note: tuple[int, int | None], values: Array) -> Array:
            with explaining(), threads.serially():
                try:
                    return work(CpuEngine(values)) if len(values) else like
                except UnusableCell as cell:
                    raise _placed(cell, *note) from None

        result = partitions.mapped(in_partition, [self.values], like, list(enumerate(firsts)))
        if not remembers(self.values):
            return result
        rows = self.values.recipe.block
        return Assignable.of(
            result, self.values.frame, lambda p, part: in_partition((p, None), rows(p, part))
        )

    def converted(self, convert: Callable[[Array], Array]) -> da.Array:
        return self.by_blocks(lambda rows: rows.converted(convert))

    def through(self, convert: Callable[[Array], Array]) -> "DaskEngine":
        return self._derived(self.converted(convert), self.weights)

    def weighted_sum(self, work: Callable[[Array], Array]) -> float:
        return sum(self._each(lambda rows: rows.weighted_sum(work)).values())

    def log_likelihood(self, mixture: Mixture) -> tuple[float, float]:
        totals = self._each(lambda rows: rows.log_likelihood(mixture.copy())).values()
        total, weight = np.reshape(list(totals), (-1, 2)).sum(axis=0)
        return float(total), float(weight)

    def likelihoods_of_each(self, mixtures: Sequence[Mixture]) -> list[Likelihoods]:
        totals = self._reduce(
            lambda _, rows: np.array(rows.likelihoods_of_each([m.copy() for m in mixtures])),
            lambda parts: np.sum(parts, axis=0),
        )
        return [Likelihoods(*row) for row in totals.tolist()]

    def sample(self, size: int, rng: np.random.Generator) -> Picked:
        """The very rows that the CPU engine would draw, however they are partitioned."""
        extent, notes = self.extent, self._with_weight
        if self.weights is None:
            positions, weights = picking.sample(extent, None, size, rng)
            cuts = np.split(positions, np.searchsorted(positions, list(notes.values())[1:]))
            wanted = {p: cut - notes[p] for p, cut in zip(notes, cuts, strict=True) if len(cut)}
            found = partitions.collect(lambda at, rows: rows[at], self._arrays, wanted, self.n_jobs)
            return Picked(positions, np.concatenate(found, dtype=np.float64), weights)
        lottery = picking.Lottery.of(extent, size, rng)

        def drawn(first: int, rows: CpuEngine) -> Picked:
            positions, weights = lottery.draw(rows.weights, first)
            return Picked(first + positions, rows.values[positions].astype(np.float64), weights)

        return self._reduce(drawn, _joined)

    def remote_rows(self, mixture: Mixture, limits: Array, most: int) -> Picked:
        def in_partition(first: int, rows: CpuEngine) -> tuple[Picked, Array]:
            own, remoteness = mixture.copy(), np.empty(0)
            positions, values, weights = rows.remote_rows(own, limits, most)
            if len(positions):
                remoteness = rows.holding(values, weights).evaluate(own, Output.REMOTENESS, limits)
            return Picked(first + positions, values, weights), remoteness

        def remotest(parts: list[tuple[Picked, Array]]) -> tuple[Picked, Array]:
            picked, distances = _joined([p for p, _ in parts]), np.hstack([d for _, d in parts])
            order, distances = picking.remotest([(np.arange(len(distances)), distances)], most)
            return Picked(*(field[order] for field in picked)), distances

        return self._reduce(in_partition, remotest)[0]

    def reweighted(self, factors: Any) -> "DaskEngine":
        factors = self.aligned(factors).astype(np.float64)
        weights = factors if self.weights is None else self.weights * factors
        return self._derived(self.values, weights)

    def subset(self, mask: Any) -> "DaskEngine":
        mask = self.aligned(mask)
        every = dict.fromkeys(range(mask.npartitions))
        lengths = partitions.collect(lambda _, block: int(block.sum()), [mask], every, self.n_jobs)
        values, *weights = (
            partitions.mapped(_masked, [array, mask], _like(array), lengths=lengths)
            for array in self._arrays
        )
        return self._derived(values, *weights)

    def holding(self, values: Array, weights: Array | None) -> CpuEngine:
        return CpuEngine(values, weights, self.n_jobs)

    def resolution(self) -> float:
        return self._resolution

    def aligned(self, array: Any) -> da.Array:
        """A measured or NumPy array with one entry per row, cut like the rows."""
        self.values = partitions.measured(self.values, self.n_jobs)
        return partitions.aligned(array, self.values)

    def kept(self, array: da.Array) -> da.Array:
        """An array with one entry per row, computed once if the rows themselves fit in memory."""
        return partitions.kept([array], self.n_jobs)[0] if self._keeps_rows else array

    @property
    def _arrays(self) -> list[da.Array]:
        return [self.values] if self.weights is None else [self.values, self.weights]

    @functools.cached_property
    def _keeps_rows(self) -> bool:
        return self.n_rows > 0 and partitions.fit_in_memory(self.values)

    @functools.cached_property
    def _extents(self) -> dict[int, Extent]:
        """Only a fit asks, and many passes follow: so the rows now stay in memory if they can."""
        if self._keeps_rows:
            self.values, *weights = partitions.kept(self._arrays, self.n_jobs)
            self.weights = weights[0] if weights else None
        return self._each(lambda rows: rows.extent)

    @functools.cached_property
    def _with_weight(self) -> dict[int, Any]:
        """The first row of each partition that a pass has to visit."""
        counts = {partition: extent.n_rows for partition, extent in self._extents.items()}
        return {p: first for p, first in enumerate(partitions.starts(self.values)) if counts.get(p)}

    def _derived(self, values: da.Array, weights: da.Array | None = None) -> "DaskEngine":
        engine = DaskEngine(values, weights, self.n_jobs, self.explaining)
        engine._keeps_rows = self._keeps_rows  # Parts that fit one by one need not fit together.
        return engine

    def _statistics(self, mixtures: Sequence[Mixture], hard: bool) -> list[Statistics]:
        if not self._with_weight:
            return [mixture.new_statistics() for mixture in mixtures]

        def in_partition(_: int, rows: CpuEngine) -> tuple[list[Statistics], float]:
            # Copies, since arrays off the network may be read-only or unaligned.
            return [rows.e_step(m.copy(), hard=hard) for m in mixtures], rows.resolution()

        totals, resolution = self._reduce(in_partition, _summed)
        self._resolution = max(self._resolution, resolution)
        return list(map(_total, zip(totals)))  # fresh arrays, which callers may write to

    def _reduce(
        self, work: Callable[[int, CpuEngine], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        """One pass of `work(first row, partition)` over rows that are known to be usable."""
        extent = self.extent

        def task(first: int, values: Array, weights: Array | None = None) -> Result:
            rows = CpuEngine(values, weights, n_jobs=1)
            rows.extent = extent  # spares each pass another look at every cell
            rows.is_reused = False
            return work(first, rows)

        return partitions.reduce(task, merge, self._arrays, self._with_weight, self.n_jobs)

    def _each(self, work: Callable[[CpuEngine], Result]) -> dict[int, Result]:
        """A few numbers from each partition with rows. Raises for the first unusable cell."""

        def task(_: None, values: Array, weights: Array | None = None) -> tuple[int, Any]:
            try:
                with threads.serially():
                    return len(values), len(values) and work(CpuEngine(values, weights))
            except UnusableCell as cell:
                return len(values), cell

        every = dict.fromkeys(range(self.values.npartitions))
        found, results, first = partitions.collect(task, self._arrays, every, self.n_jobs), {}, 0
        for partition, (length, result) in enumerate(found):
            if isinstance(result, UnusableCell):
                raise _placed(result, partition, first)
            if length:
                results[partition], first = result, first + length
        return results


def _placed(cell: UnusableCell, partition: int, first: int | None) -> UnusableCell:
    row = f"{cell.row} of partition {partition}" if first is None else first + int(cell.row)
    return UnusableCell(row, cell.column, cell.value)


def _like(array: da.Array) -> Array:
    return np.empty((0, *array.shape[1:]), array.dtype)


def _masked(_: int, block: Array, mask: Array) -> Array:
    return block[mask]


def _joined(parts: list[Picked]) -> Picked:
    return Picked(*map(np.concatenate, zip(*parts, strict=True)))


def _summed(parts: list[tuple[list[Statistics], float]]) -> tuple[list[Statistics], float]:
    statistics, resolutions = zip(*parts, strict=True)
    return list(map(_total, zip(*statistics, strict=True))), max(resolutions)


def _total(parts: Sequence[Statistics]) -> Statistics:
    return functools.reduce(lambda total, part: total.absorb(part), parts[1:], copied(parts[0]))
