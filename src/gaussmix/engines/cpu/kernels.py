"""Each kind of component's passes over one block of rows."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numba
import numpy as np

from gaussmix._numba.jit import Specialised
from gaussmix.engines.base import LARGEST_VALUE, Output
from gaussmix.engines.cpu import low_rank, passes
from gaussmix.engines.cpu.tiles import Block, rows_type
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.low_rank.mixture import LowRankMixture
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
        statistics_kernel(rows.values.dtype, blanks)(rows, self._mixture, hard, out, blanks)
        return out

    def evaluate(self, values: Array, output: Output, limits: Array, out: Array) -> bool:
        given = values, self._mixture, output, limits, out
        if _evaluation_kernel(None)(*given, None):
            return True
        return not (np.abs(values) > LARGEST_VALUE).any() and _evaluation_kernel(True)(*given, True)


_OF_KIND: dict[type, Callable[[Any], Kernels]] = {
    Mixture: Gaussians,
    LowRankMixture: low_rank.Kernels,
}


def kernels_for(mixture: Any) -> Kernels:
    return _OF_KIND[type(mixture)](mixture)


def _mixture_type(dtype: Any) -> Any:
    return numba.typeof(Mixture(*(field.astype(dtype) for field in Mixture.zeros((1, 1, 1)))))


@functools.cache
def statistics_kernel(dtype: np.dtype[Any], has_missing: bool | None) -> Specialised:
    types = numba.boolean, numba.typeof(Statistics.zeros((1, 1, 1))), numba.typeof(has_missing)
    return Specialised(passes.e_step, rows_type(dtype), _mixture_type(dtype), *types)


@functools.cache
def _evaluation_kernel(has_missing: bool | None) -> Specialised:
    matrix = numba.float64[:, ::1]
    types = _mixture_type(float), numba.int64, matrix, matrix, numba.typeof(has_missing)
    return Specialised(passes.evaluate, rows_type(float)[0], *types)
