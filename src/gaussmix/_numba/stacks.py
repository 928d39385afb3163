"""Many named tuples of one layout as one, whose arrays have a leading axis over them.

Python then pays once for the whole stack, and compiled code visits its members for nothing.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

Tree = TypeVar("Tree")


def stacked(trees: Sequence[Tree]) -> Tree:
    """A copy, in which numbers become vectors. The first tree's functions stand for them all."""
    kind: Any = type(trees[0])
    if len(trees) > 8:  # Rivals share their settings, and families their starts.
        distinct = dict(zip(map(id, trees), trees, strict=True))
        if 2 * len(distinct) <= len(trees):
            places = dict(zip(distinct, itertools.count()))
            positions = np.array([places[id(tree)] for tree in trees])
            return _taken(stacked(list(distinct.values())), positions)
    fields = []
    for values, dtype in zip(zip(*trees), _dtypes(kind)):  # noqa: B905 (A keyword slows it.)
        if isinstance(first := values[0], tuple):
            fields.append(stacked(values))
        else:
            fields.append(first if callable(first) else np.array(values, dtype, order="C"))
    return tuple.__new__(kind, fields)


def _taken(stack: Any, positions: Any) -> Any:
    if isinstance(stack, tuple):
        return tuple.__new__(type(stack), [_taken(field, positions) for field in stack])
    return stack if callable(stack) else stack.take(positions, 0)


@functools.cache
def _dtypes(kind: type) -> Iterable[Any]:
    """Compiled code would misread an integer that was given for a float."""
    annotations = getattr(kind, "__annotations__", {}).values()
    return [float if each is float else None for each in annotations] or itertools.repeat(None)


def members(stack: Tree) -> Iterable[Tree]:
    """The inverse of `stacked`, as views."""
    if isinstance(stack, np.ndarray):
        return stack
    if not isinstance(stack, tuple):
        return itertools.repeat(stack)
    fields = zip(*map(members, stack), strict=False)
    return map(tuple.__new__, itertools.repeat(type(stack)), fields)


def copied(tree: Any) -> Any:
    return tuple.__new__(type(tree), map(copied, tree)) if isinstance(tree, tuple) else tree.copy()
