"""Lazy results that go back into the frame that they came from, each in its own row."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeGuard

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.base import is_dask_collection

from gaussmix.engines.dask import frames, partitions
from gaussmix.model.statistics import Array

_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"
_OPERATORS = *_ARITHMETIC, "eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "getitem"
_METHODS = "astype", "round", "clip", "min", "max", "sum", "argmin", "argmax", "any", "all"


class Assignable(da.Array):
    """An array that remembers how each block comes from a partition of a frame.

    `table.assign` pairs an array's blocks with partitions that it plans and shuffles anew. But it
    asks a callable for its column, and so this array can become a step of the table's own plan.
    """

    frame: Any
    recipe: "_Recipe"

    @classmethod
    def of(cls, array: da.Array, frame: Any, block: Callable[[int, Any], Array]) -> "Assignable":
        """`block(number, partition of frame)` must give the array's own blocks."""
        if array.numblocks[0] <= frame.npartitions and frames.is_shuffled(frame):
            # Dask would pair a plain array made from this one with the wrong rows of the frame.
            # An empty block too many makes it refuse.
            array = partitions.padded(array, frame.npartitions + 1)
        result = cls(array.dask, array.name, array.chunks, meta=array._meta)
        result.frame, result.recipe = frame, _Recipe(array.name, block)
        return result

    def __call__(self, table: Any) -> Any:
        if not isinstance(table, dd.DataFrame):  # pandas asks a callable too.
            return self.compute()
        if self.ndim > 1:
            raise ValueError(f"A column needs a 1-D array, not one of shape {self.shape}.")
        if not (remembers(self) and frames.have_the_same_partitions(table, self.frame)):
            return dd.from_dask_array(self, index=table.index)
        # The blocks stay arrays, so that they are paired by position and not by index.
        options = {"meta": (None, self.dtype), "enforce_metadata": False}
        return self.frame.map_partitions(self.recipe, token="gaussmix", **options)


def remembers(array: Any) -> TypeGuard[Assignable]:
    """False too once it has been written to, which renames it."""
    return isinstance(array, Assignable) and array.recipe.name == array.name


@dataclass(frozen=True)
class _Recipe:
    name: str
    block: Callable[[int, Any], Array]

    def __call__(self, part: Any, partition_info: Any = None) -> Array:
        return self.block(partition_info["number"], part)

    def __dask_tokenize__(self) -> str:
        return self.name


def _row_by_row(name: str) -> Callable[..., Any]:
    """Dask's method, whose result is `Assignable` too if it still has an entry for each row."""

    @functools.wraps(getattr(da.Array, name))
    def method(self: Assignable, *arguments: Any, **options: Any) -> Any:
        result = getattr(da.Array, name)(self, *arguments, **options)
        operands = self, *arguments
        lazy = [each for each in (*operands, *options.values()) if is_dask_collection(each)]
        related = all(remembers(a) and a.frame._name == self.frame._name for a in lazy)
        if not (related and isinstance(result, da.Array) and np.isnan(result.shape[:1]).any()):
            return result
        recipes = [each.recipe if remembers(each) else each for each in operands]

        def block(*place: Any) -> Array:
            first, *rest = (r.block(*place) if isinstance(r, _Recipe) else r for r in recipes)
            return getattr(first, name)(*rest, **options)

        return Assignable.of(result, self.frame, block)

    return method


for _name in (*_OPERATORS, *(f"r{name}" for name in _ARITHMETIC), "array_ufunc"):
    setattr(Assignable, f"__{_name}__", _row_by_row(f"__{_name}__"))
for _name in _METHODS:
    setattr(Assignable, _name, _row_by_row(_name))
