"""How gaussmix uses Numba: cached, serial, GIL-free functions that are safe to fork and share.

Numba is not even imported until a function has to run compiled.
"""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np

from gaussmix import _numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba compiles a function again for each literal passed to it; variable(2) is a plain integer.
variable: Any = np.int64

PYTHON_STEP = 2e-7  # seconds, for the body of an innermost loop
_PATIENCE = 0.2  # seconds of slower work, which cost less than loading the compiler
_patience = _PATIENCE
_methods: list["Deferred"] = []  # that Numba has yet to learn of
_callers: dict[Any, Callable[..., Any]] = {}


def can_do_without(seconds: float) -> bool:
    """Whether work that takes so long uncompiled should be done so, as for a few predictions."""
    global _patience
    _patience -= seconds
    return _patience > 0


def from_now_on() -> None:
    """Compile whatever can be. The last digits would otherwise depend on what a process has run."""
    can_do_without(math.inf)


@contextmanager
def as_in_a_new_process() -> Iterator[None]:
    """So that a command gives the same digits whether it has fitted its model or read it."""
    global _patience
    before, _patience = _patience, _PATIENCE
    try:
        yield
    finally:
        _patience = min(before, _patience)


def unless_brief(function: Function, n_steps: float) -> Function:
    """A `compiled` function, or the Python that it is if that will do."""
    if can_do_without(n_steps * PYTHON_STEP):
        return np.errstate(all="ignore")(cast(Any, function).py_func)
    return function


class Deferred:
    """A function for Numba. Compiled callers take in its body, and Python calls machine code."""

    def __init__(self, function: Callable[..., Any], is_helper: bool, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self._is_helper, self._options = function, is_helper, options

    def __call__(self, *arguments: Any) -> Any:
        return (self.py_func if self._is_helper else self.dispatcher)(*arguments)

    def __get__(self, owner: Any, _: Any = None) -> Any:
        return self if owner is None else functools.partial(self, owner)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @functools.cached_property
    def dispatcher(self) -> Any:
        from_now_on()
        while _methods:
            _numba.compiler.teach_method(_methods.pop())
        return _numba.compiler.outer(self.py_func, self._options)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        self._inner = _numba.compiler.inner(self.py_func, self._options)  # Its type is weak.
        return self._inner._numba_type_


def is_compiled(function: Any) -> bool:
    return type(function) is Deferred


def compiled(function: Function, allocates: bool = True, **options: Any) -> Function:
    """Compile, on first use, a function that Python calls."""
    return cast(Function, Deferred(function, False, _nrt=allocates, **options))


def addressed(function: Function) -> Function:
    """Compile a function that only compiled code calls, and only through `Specialised`."""
    return compiled(function, no_cpython_wrapper=True)


def helper(function: Function, allocates: bool = True, **options: Any) -> Function:
    """A part of `compiled` functions."""
    return cast(Function, Deferred(function, True, _nrt=allocates, **options))


# A function that allocates nothing needs no reference counts, so it compiles and runs faster.
def compiled_leaf(function: Function) -> Function:
    return compiled(function, allocates=False)


def compiled_trifle(function: Function) -> Function:
    """A `compiled_leaf` so quick that getting the GIL back would take longer, so it keeps it."""
    return compiled(function, allocates=False, nogil=False)


def leaf(function: Function) -> Function:
    return helper(function, allocates=False)


def hot_leaf(function: Function) -> Function:
    return helper(function, allocates=False, is_hot=True)


def reduction(function: Function) -> Function:
    """A `leaf` that may reorder a sum, without which the sum cannot be vectorised."""
    return helper(function, allocates=False, fastmath={"contract", "reassoc", "nsz"})


def method(function: Function) -> Function:
    """A `compiled_leaf` in a named tuple's class, which compiled code too can call as a method."""
    deferred: Any = compiled_leaf(function)
    _methods.append(deferred)
    return deferred


def apply(function: Any, *arguments: Any) -> Any:
    """Call a function from Python, be it plain or `addressed`. Its types must never change."""
    if not is_compiled(function):
        return function(*arguments)
    if function not in _callers:
        typed = _numba.compiler.Specialised.like(function, *arguments)
        caller: Any = _numba.compiler.Specialised.like(_call, typed, arguments)
        _callers[function] = functools.partial(caller, typed)
    return _callers[function](arguments)


@compiled_leaf
def _call(function: Any, arguments: Any) -> Any:
    return function(*arguments)
