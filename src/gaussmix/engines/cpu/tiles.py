"""A tile: a few hundred rows, laid out for the vector unit and small enough for the cache."""

from typing import Any, NamedTuple

import numba
import numpy as np

from gaussmix._numba.jit import helper, leaf
from gaussmix._numba.simd import (
    CACHE_LINE,
    REGISTER_BYTES,
    STRIP_BYTES,
    aligned_zeros,
    transpose_square,
)
from gaussmix.engines.base import LARGEST_VALUE
from gaussmix.model.linalg import unsigned
from gaussmix.model.statistics import Array


class Block(NamedTuple):
    values: Array  # (n, d), in any memory order; NaN marks a blank
    weights: Array  # (n,), or empty where every row counts once


def rows_type(dtype: Any) -> Any:
    """One type for every memory order, writable or not, so that one compilation serves."""
    values = numba.types.Array(numba.from_dtype(np.dtype(dtype)), 2, "A", readonly=True)
    weights = numba.types.Array(numba.float64, 1, "C", readonly=True)
    return numba.types.NamedTuple((values, weights), Block)


@leaf
def round_up(number: int, step: int) -> int:
    return (number + step - 1) // step * step


@leaf
def tile_length(n_rows: int, n_components: int, d: int) -> int:
    length = (
        512 if n_components + d <= 8 else 256 if n_components + d <= 96 else 128 if d < 4096 else 64
    )
    return min(length, round_up(n_rows, STRIP_BYTES // 4))


@helper
def scratch(height: int, width: int, like: Array) -> Any:
    """A zeroed matrix at least this wide, whose rows are an odd number of whole cache lines.

    Rows a power of two apart would compete for the same few cache sets.
    """
    per_line = CACHE_LINE // like.itemsize
    width = ((width + per_line - 1) // per_line | 1) * per_line
    return aligned_zeros((height, width), like)


@leaf
def transpose(source: Array, target: Array) -> None:
    """Copy `source`, in any memory order, into the corner of `target`, rows becoming columns."""
    (height, width), side = source.shape, REGISTER_BYTES // source.itemsize
    if min(height, width) >= side and source.strides[1] == source.itemsize:
        for i in range(0, height, side):
            for j in range(0, width, side):
                corner = min(i, height - side), min(j, width - side)  # The last squares overlap.
                transpose_square(source, corner, target, (corner[1], corner[0]))
    elif height >= width or source.strides[0] == source.itemsize:
        for j in range(width):
            for i in range(unsigned(height)):
                target[j, i] = source[i, j]
    else:
        for i in range(height):
            for j in range(unsigned(width)):
                target[j, i] = source[i, j]


@leaf
def load_weights(weights: Array, start: int, count: int, row: Array) -> None:
    """Lanes beyond the last row get no weight."""
    for t in range(unsigned(count)):
        row[t] = weights[unsigned(start) + t] if len(weights) else 1.0
    for t in range(unsigned(count), unsigned(len(row))):
        row[t] = 0.0


@leaf
def usable(columns: Array, count: int, blanks_allowed: bool) -> bool:
    n_huge = n_blank = 0
    for j in range(len(columns)):
        for t in range(unsigned(count)):
            n_huge += abs(columns[j, t]) > LARGEST_VALUE
            n_blank += columns[j, t] != columns[j, t]
    return n_huge == 0 and (blanks_allowed or n_blank == 0)


@leaf
def widen_range(columns: Array, weights: Array, count: int, lowest: Array, highest: Array) -> bool:
    any_blank = False
    for j in range(len(columns)):
        n_outside = 0
        for t in range(unsigned(count)):  # Vectorised, and after the first tiles seldom above 0.
            n_outside += not (columns[j, t] >= lowest[j]) & (columns[j, t] <= highest[j])
        for t in range(count if n_outside else 0):
            value = columns[j, t]
            any_blank |= value != value
            if weights[t] > 0 or abs(value) > LARGEST_VALUE:
                lowest[j] = value if value < lowest[j] else lowest[j]
                highest[j] = value if value > highest[j] else highest[j]
    return any_blank
