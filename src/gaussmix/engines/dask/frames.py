"""Dask frames whose columns stay paired, though each is computed by itself and more than once.

Dask promises no such thing. It plans afresh for each choice of columns, and its shuffles leave
rows in their order of arrival. Every use of its query planner's private parts is here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from dask._expr import Expr
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import (
    Partitions,
    Projection,
    are_co_aligned,
    determine_column_projection,
)
from dask.dataframe.dask_expr._merge import BlockwiseMerge, HashJoinP2P
from dask.dataframe.dask_expr._shuffle import (
    DiskShuffle,
    P2PShuffle,
    RearrangeByColumn,
    SortValuesBlockwise,
    _SetIndexPost,
)

_SHUFFLES = DiskShuffle, P2PShuffle
_BY_ARRIVAL = *_SHUFFLES, HashJoinP2P
_SHUFFLE_TASKS = "zpartd-", "shuffle-barrier-"
_ORIGIN = "__gaussmix_origin"  # a row's partition in the high bits, and its place in the low ones
_ROW_BITS = 40


def repeatable(frame: Any) -> Any:
    """The frame, optimised, with the same rows in the same places on any run, for any columns."""
    # Partitions and sort boundaries are settled before the choice of columns can sway them.
    plan = frame.expr.lower_completely()
    # These steps would then stop the planner from dropping the columns that nobody wants.
    plan = _rewritten(plan, HashJoinP2P, _as_shuffles_and_a_merge)
    plan = _rewritten(plan, _SetIndexPost, lambda step: _SetIndex(*step.operands))
    plan = _rewritten(plan, SortValuesBlockwise, lambda step: _SortValues(*step.operands))
    plan = _rewritten(plan.lower_completely().simplify(), _SHUFFLES, _in_order_of_origin)
    return new_collection(plan.lower_completely().fuse())


def is_shuffled(frame: Any) -> bool:
    """Whether Dask's own order of the rows may differ from one run to the next."""
    return any(True for _ in frame.expr.lower_completely().find_operations(_BY_ARRIVAL))


def holds_a_shuffle(graph: Any) -> bool:
    return any(
        str(key[0] if type(key) is tuple else key).startswith(_SHUFFLE_TASKS) for key in graph
    )


def have_the_same_partitions(one: Any, other: Any) -> bool:
    return bool(are_co_aligned(one.expr, other.expr))


def _rewritten(plan: Expr, kinds: Any, change: Callable[[Any], Expr]) -> Expr:
    # From the outside in, since a replacement renames every step that follows it.
    for step in sorted(plan.find_operations(kinds), key=lambda step: -len(list(step.walk()))):
        plan = plan.substitute(step, change(step))
    return plan


def _as_shuffles_and_a_merge(join: Any) -> Expr:
    options = {"npartitions_out": join.operand("_npartitions"), "method": "p2p"}
    left = RearrangeByColumn(
        join.left, join.shuffle_left_on, index_shuffle=join.left_index, **options
    )
    right = RearrangeByColumn(
        join.right, join.shuffle_right_on, index_shuffle=join.right_index, **options
    )
    merge = BlockwiseMerge(left, right, **join.kwargs)
    return Partitions(merge, join._partitions) if join._filtered else merge


class _SetIndex(_SetIndexPost):
    def _simplify_up(self, parent: Expr, dependents: Any) -> Expr | None:
        return _with_fewer_columns(self, parent, dependents, [self.set_name])


class _SortValues(SortValuesBlockwise):
    def _simplify_up(self, parent: Expr, dependents: Any) -> Expr | None:
        return _with_fewer_columns(self, parent, dependents, [self.sort_kwargs["by"]])


def _with_fewer_columns(step: Any, parent: Expr, dependents: Any, keys: list[Any]) -> Expr | None:
    if not isinstance(parent, Projection):
        return None
    wanted = determine_column_projection(step, parent, dependents, keys)
    wanted = wanted if isinstance(wanted, list) else [wanted]
    columns = [name for name in step.frame.columns if name in wanted]
    if columns == step.frame.columns:
        return None
    return parent.substitute(step, step.substitute_parameters({"frame": step.frame[columns]}))


def _in_order_of_origin(shuffle: Any) -> Expr:
    tagged = shuffle.substitute_parameters({"frame": _mapped(shuffle.frame, _with_origin)})
    return _mapped(tagged, _sorted_by_origin)


def _mapped(plan: Expr, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Expr:
    options = {"meta": change(plan._meta), "enforce_metadata": False}
    return new_collection(plan).map_partitions(change, **options).expr


def _with_origin(part: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
    first = partition_info["number"] << _ROW_BITS if partition_info else 0
    return part.assign(**{_ORIGIN: first + np.arange(len(part), dtype=np.int64)})


def _sorted_by_origin(part: pd.DataFrame) -> pd.DataFrame:
    # The rows arrive in sorted runs, which a stable sort merely merges.
    return part.sort_values(_ORIGIN, kind="stable").drop(columns=_ORIGIN)
