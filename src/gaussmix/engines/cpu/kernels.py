"""Each kind of component's passes over one block of rows."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numba
import numpy as np

from gaussmix._numba.compiler import Specialised
from gaussmix.engines.base import LARGEST_VALUE, Output
from gaussmix.engines.cpu import categories, low_rank, passes
from gaussmix.engines.cpu.tiles import Block, rows_type
from gaussmix.engines.plain import PlainPass
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.components.mixed import MixedMixture
from gaussmix.model.statistics import Array, Statistics


class Kernels(Protocol):
    """For one mixture. Several threads call them at once."""

    def e_step(self, rows: Block, hard: bool, has_missing: bool) -> Statistics: ...

    def evaluate(self, values: Array, output: Output, limits: Array, out: Array) -> bool:
        """False if a cell is unusable."""


class Gaussians:
    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture

    def e_step(self, rows: Block, hard: bool, has_missing: bool) -> Statistics:
        out, blanks = self._mixture.new_statistics(), has_missing or None
        statistics_kernel(rows.values.dtype, blanks)(rows, self._mixture, hard, out, blanks, None)
        return out

    def evaluate(self, values: Array, output: Output, limits: Array, out: Array) -> bool:
        given = values, self._mixture, output, limits, out
        if evaluation_kernel(None)(*given, None, None):
            return True
        return not (np.abs(values) > LARGEST_VALUE).any() and evaluation_kernel(True)(
            *given, True, None
        )


class WithCategories:
    """Low-rank numbers beside categories are rare, and take the plain pass."""

    def __init__(self, mixture: Any) -> None:
        self._mixture, self._levels = mixture, categories.Levels.of(mixture)
        self._is_gaussian, self._d = isinstance(mixture.numeric, Mixture), mixture.means.shape[1]

    def e_step(self, rows: Block, hard: bool, has_missing: bool) -> Any:
        numeric, out = self._mixture.numeric, self._mixture.new_statistics()
        if not self._is_gaussian:
            weights = rows.weights if len(rows.weights) else None
            return PlainPass(self._mixture).e_step(rows.values, weights, hard)
        levels = self._levels._replace(tallies=np.zeros(self._levels.costs.shape))
        if self._d:
            kernel = statistics_kernel(rows.values.dtype, True, _LEVELS)
            kernel(rows, numeric, hard, out.numeric, True, levels)
        else:
            rows = rows._replace(values=np.ascontiguousarray(rows.values))
            _categories_kernel()(rows, numeric.constants, levels, hard, out.numeric)
        out.tallies[:] = levels.tallies[:-1, : len(out.tallies)].T
        return out

    def evaluate(self, values: Array, output: Output, limits: Array, out: Array) -> bool:
        """Remoteness and completion are asked of the numbers alone."""
        numeric = self._mixture.numeric
        if self._is_gaussian and self._d:
            kernel = evaluation_kernel(True, _LEVELS)
            return kernel(values, numeric, output, limits, out, True, self._levels)
        out[:] = PlainPass(self._mixture).evaluate(values, output).reshape(out.shape)
        return True


_LEVELS = numba.types.NamedTuple(
    [numba.int64[::1], numba.float64[:, ::1], numba.float64[:, ::1]], categories.Levels
)
_OF_KIND: dict[type, Callable[[Any], Kernels]] = {
    Mixture: Gaussians,
    LowRankMixture: low_rank.Kernels,
    MixedMixture: WithCategories,
}


def kernels_for(mixture: Any) -> Kernels:
    return _OF_KIND[type(mixture)](mixture)


def _mixture_type(dtype: Any) -> Any:
    return numba.typeof(Mixture(*(field.astype(dtype) for field in Mixture.zeros((1, 1, 1)))))


@functools.cache
def statistics_kernel(
    dtype: np.dtype[Any], has_missing: bool | None, levels: Any = numba.none
) -> Specialised:
    types = numba.boolean, numba.typeof(Statistics.zeros((1, 1, 1))), numba.typeof(has_missing)
    return Specialised(passes.e_step, rows_type(dtype), _mixture_type(dtype), *types, levels)


@functools.cache
def evaluation_kernel(has_missing: bool | None, levels: Any = numba.none) -> Specialised:
    matrix = numba.float64[:, ::1]
    types = _mixture_type(float), numba.int64, matrix, matrix, numba.typeof(has_missing)
    return Specialised(passes.evaluate, rows_type(float)[0], *types, levels)


@functools.cache
def range_kernel() -> Specialised:
    return Specialised(passes.widen_range, rows_type(float), *[numba.float64[::1]] * 2)


@functools.cache
def _categories_kernel() -> Specialised:
    rows = numba.types.NamedTuple(
        [rows_type(float)[0].copy(layout="C"), rows_type(float)[1]], Block
    )
    types = numba.float64[::1], _LEVELS, numba.boolean, numba.typeof(Statistics.zeros((1, 1, 1)))
    return Specialised(categories.e_step, rows, *types)
