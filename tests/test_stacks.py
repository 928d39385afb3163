from typing import NamedTuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaussmix._numba.member import member
from gaussmix._numba.stacks import members, stacked


class Inner(NamedTuple):
    rate: float
    cells: np.ndarray


class Outer(NamedTuple):
    count: int
    inner: Inner


TREES = [Outer(i, Inner(i, np.full((2, 3), 10.0 * i))) for i in range(4)]


@pytest.mark.parametrize(
    "trees", [TREES, TREES[::-1] * 3 + TREES[:1]], ids=["distinct", "repeated"]
)
def test_members_undo_stacking(trees):
    for found, tree in zip(members(stacked(trees)), trees, strict=True):
        assert (found.count, found.inner.rate) == (tree.count, tree.inner.rate)
        assert_array_equal(found.inner.cells, tree.inner.cells)


def test_an_integer_given_for_a_float_becomes_one():
    stack = stacked(TREES)
    assert (stack.count.dtype, stack.inner.rate.dtype) == (np.int64, np.float64)


def test_compiled_code_writes_to_one_member_of_the_copy():
    @numba.njit
    def mark(stack, index):
        tree = member(stack, index)
        tree.inner.cells[1, 2] = tree.count + tree.inner.rate

    mark(stack := stacked(TREES), 3)
    assert stack.inner.cells[:, 1, 2].tolist() == [0, 10, 20, 6]
    assert TREES[3].inner.cells[1, 2] == 30
