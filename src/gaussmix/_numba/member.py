"""One member of a stack, in compiled code."""

import operator
from typing import Any

from numba import types
from numba.extending import intrinsic


def _member_type(stack: Any) -> Any:
    if isinstance(stack, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_member_type, stack)), stack.instance_class)
    if isinstance(stack, types.Array):
        return stack.copy(ndim=stack.ndim - 1) if stack.ndim > 1 else stack.dtype
    return stack


@intrinsic
def member(typing: Any, stack: Any, index: Any) -> Any:
    """One of `stacks.members`. It is borrowed, and must not outlive the stack.

    Counting references to it would be slow, and threads would fight over the stack's one counter.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                fields = [pick(f, builder.extract_value(value, i)) for i, f in enumerate(kind)]
                return context.make_tuple(builder, _member_type(kind), fields)
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                array.meminfo = array.meminfo.type(None)
                getitem = context.get_function(operator.getitem, _member_type(kind)(kind, index))
                return getitem(builder, (array._getvalue(), values[1]))
            return value

        return pick(stack, values[0])

    return _member_type(stack)(stack, index), lower
