"""How gaussmix uses Numba: cached, serial, GIL-free functions that are safe to fork and share."""

import contextlib
import functools
import gc
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Of fast-math only fused multiply-adds: blanks are NaN, and reordering can overflow.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

# Numba compiles a function again for each literal passed to it; variable(2) is a plain integer.
variable: Any = np.int64


def compiled(function: Function, allocates: bool = True, **options: Any) -> Function:
    """Compile, on first use, a function that Python calls."""
    # Numba checks only the function's own file, so its cache entry is named after all of them.
    function.__qualname__ += f"_{_digest_of_compiled_sources()}"
    options = _OPTIONS | options
    try:
        return numba.njit(function, cache=True, _nrt=allocates, **options)
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return numba.njit(function, _nrt=allocates, **options)


def addressed(function: Function) -> Function:
    """Compile a function that only compiled code calls, and only through `Specialised`."""
    return compiled(function, no_cpython_wrapper=True)


def helper(function: Function, allocates: bool = True, **options: Any) -> Function:
    """Compile a function that only compiled code calls."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, _nrt=allocates, **wrappers, **_OPTIONS | options)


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


class Specialised(numba.types.CompileResultWAP):
    """One signature of a `compiled` function: call it, or pass it to compiled code by address.

    Passing the function itself would compile it again inside its caller, in every process.
    A call does not check its arguments against the signature.
    """

    def __init__(self, function: Any, *argument_types: Any) -> None:
        function.compile(argument_types)
        super().__init__(function.overloads[argument_types])
        self._numba_type_ = numba.types.FunctionType(self.signature())


@functools.cache
def _digest_of_compiled_sources() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        # The engines' interface holds constants that kernels freeze.
        if b"gaussmix._numba" in source or b"import numba" in source or b"class Output(" in source:
            digest.update(source)
    return digest.hexdigest()[:8]


class _Compiling(event.Listener):
    """Explains the pause, once, when a kernel is not in the cache; and shortens it."""

    def __init__(self) -> None:
        self.depth, self.explained, self.restore = 0, False, contextlib.ExitStack()

    def on_start(self, started: Any) -> None:
        if self.depth or started.data["dispatcher"].py_func.__module__.startswith("gaussmix"):
            self.depth += 1
        if self.depth != 1:
            return
        if gc.isenabled():  # Collections take a seventh of the time, and find little.
            gc.disable()
            self.restore.callback(gc.enable)
        if numba.config.OPT > 2:  # Level 3 takes a tenth longer, and the kernels run no faster.
            self.restore.callback(setattr, numba.config, "OPT", numba.config.OPT)
            numba.config.OPT = type(numba.config.OPT)(2)
        if not self.explained:
            self.explained = True
            notice = "gaussmix: compiling for this processor (some seconds, then cached)"
            print(notice, file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        self.depth = max(0, self.depth - 1)
        if not self.depth:
            self.restore.close()


event.register("numba:compile", _Compiling())
