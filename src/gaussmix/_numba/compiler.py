"""From the functions that `jit` has marked to Numba's own objects."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, Self

import numba
from numba.core.registry import CPUDispatcher
from numba.extending import overload_method

from gaussmix._numba import lapack
from gaussmix._numba.cache import Cache
from gaussmix._numba.pipeline import Hot, Inner, Outer

# Of fast-math only fused multiply-adds: blanks are NaN, and reordering can overflow.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_taught: set[str] = set()


def inner(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    own = _OPTIONS | options | _INNER
    return numba.njit(function, pipeline_class=Hot if own.pop("is_hot", False) else Inner, **own)


def outer(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("gaussmix cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT.")
    lapack.link()
    dispatcher = CPUDispatcher(function, {}, {"nopython": True} | _OPTIONS | options, Outer)
    with contextlib.suppress(RuntimeError):  # No folder is writable, so every process compiles.
        dispatcher._cache = Cache(function)
    return dispatcher


def teach_method(method: Any) -> None:
    """Once for each name, since Numba would mistake one class's for another's."""
    function, options = method.py_func, _OPTIONS | _INNER | {"_nrt": False, "pipeline_class": Inner}
    if (name := function.__name__) in _taught:
        return
    _taught.add(name)

    @overload_method(numba.types.BaseNamedTuple, name, jit_options=options)
    @functools.wraps(function)
    def choose(owner: Any, *_: Any) -> Any:
        return getattr(vars(owner.instance_class).get(name), "py_func", None)


class Specialised(numba.types.CompileResultWAP):
    """One signature of a `compiled` function: call it, or pass it to compiled code by address.

    Passing the function itself would compile it again inside its caller, in every process.
    A call does not check its arguments against the signature.
    """

    def __init__(self, function: Any, *argument_types: Any) -> None:
        function.dispatcher.compile(argument_types)
        super().__init__(function.dispatcher.overloads[argument_types])
        self._numba_type_ = numba.types.FunctionType(self.signature())

    @classmethod
    def like(cls, function: Any, *arguments: Any) -> Self:
        return cls(function, *map(numba.typeof, arguments))
