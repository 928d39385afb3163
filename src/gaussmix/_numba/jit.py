"""How gaussmix uses Numba: cached, serial, GIL-free functions that are safe to fork and share."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted as is_compiled
from numba.extending import overload_method

from gaussmix._numba import lapack
from gaussmix._numba.cache import Cache
from gaussmix._numba.pipeline import Inner, Outer

Function = TypeVar("Function", bound=Callable[..., Any])

# Of fast-math only fused multiply-adds: blanks are NaN, and reordering can overflow.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_INNER = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": Inner}
_LEAF = _INNER | {"_nrt": False}

# Numba compiles a function again for each literal passed to it; variable(2) is a plain integer.
variable: Any = np.int64


def compiled(function: Function, allocates: bool = True, **options: Any) -> Function:
    """Compile, on first use, a function that Python calls."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _Disabled())
    own = {"nopython": True, "_nrt": allocates}
    dispatcher: Any = _Twofold(function, {}, own | _OPTIONS | options, Outer)
    dispatcher.inner = helper(function, allocates)
    with contextlib.suppress(RuntimeError):  # No folder is writable, so every process compiles.
        dispatcher._cache = Cache(function)
    return dispatcher


def addressed(function: Function) -> Function:
    """Compile a function that only compiled code calls, and only through `Specialised`."""
    return compiled(function, no_cpython_wrapper=True)


def helper(function: Function, allocates: bool = True, **options: Any) -> Function:
    """Compile a function that only compiled code calls."""
    return numba.njit(function, **_INNER | {"_nrt": allocates} | options)


# A function that allocates nothing needs no reference counts, so it compiles and runs faster.
def compiled_leaf(function: Function) -> Function:
    return compiled(function, allocates=False)


def compiled_trifle(function: Function) -> Function:
    """A `compiled_leaf` so quick that getting the GIL back would take longer, so it keeps it."""
    return compiled(function, allocates=False, nogil=False)


def leaf(function: Function) -> Function:
    return helper(function, allocates=False)


def reduction(function: Function) -> Function:
    """A `leaf` that may reorder a sum, without which the sum cannot be vectorised."""
    return helper(function, allocates=False, fastmath={"contract", "reassoc", "nsz"})


def method(function: Function) -> Function:
    """A `compiled_leaf` in a named tuple's class, which compiled code too can call as a method."""
    dispatcher = compiled_leaf(function)

    @overload_method(numba.types.BaseNamedTuple, function.__name__, jit_options=_LEAF)
    @functools.wraps(function)
    def choose(owner: Any, *_: Any) -> Function | None:
        is_own = vars(owner.instance_class).get(function.__name__) is dispatcher
        return function if is_own else None

    return dispatcher


class Specialised(numba.types.CompileResultWAP):
    """One signature of a `compiled` function: call it, or pass it to compiled code by address.

    Passing the function itself would compile it again inside its caller, in every process.
    A call does not check its arguments against the signature.
    """

    def __init__(self, function: Any, *argument_types: Any) -> None:
        function.compile(argument_types)
        super().__init__(function.overloads[argument_types])
        self._numba_type_ = numba.types.FunctionType(self.signature())


def apply(function: Any, *arguments: Any) -> Any:
    """Call a function from Python, be it plain or `addressed`. Its types must never change."""
    if not is_compiled(function):
        return function(*arguments)
    if function not in _callers:
        typed = Specialised(function, *map(numba.typeof, arguments))
        caller: Any = Specialised(_call, *map(numba.typeof, (typed, arguments)))
        _callers[function] = functools.partial(caller, typed)
    return _callers[function](arguments)


class _Twofold(numba.core.registry.CPUDispatcher):
    """Compiled callers take in its `helper`, and so do not wait for machine code of its own."""

    @property
    def _numba_type_(self) -> Any:
        return self.inner._numba_type_

    def compile(self, signature: Any) -> Any:
        lapack.link()
        return super().compile(signature)


class _Disabled:
    """Refuses on use and not on import, so a program can still debug its own Numba code."""

    def compile(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError("gaussmix cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT.")

    __call__ = compile


_callers: dict[Any, Callable[..., Any]] = {}


@compiled_leaf
def _call(function: Any, arguments: Any) -> Any:
    return function(*arguments)
