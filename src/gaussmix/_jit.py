"""How gaussmix uses Numba: cached, serial, GIL-free functions that are safe to fork and share."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# "nnan" and "ninf" are left out: blanks are NaN, and a dead component has log-weight -inf.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def compiled(function: Function) -> Function:
    """Compile, on first use, a function that Python calls."""
    # Numba checks only the function's own file, so its cache entry is named after all of them.
    function.__qualname__ += f"_{_digest_of_compiled_sources()}"
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return numba.njit(function, **_OPTIONS)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that may allocate."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def leaf(function: Function) -> Function:
    """Like `helper`, for a function that allocates nothing and so needs no reference counts."""
    return numba.njit(
        function, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS
    )


class Specialised(numba.types.CompileResultWAP):
    """One signature of a `compiled` function: call it, or pass it to compiled code by address.

    Passing the function itself would compile it again inside its caller, in every process.
    """

    def __init__(self, function: Any, *argument_types: Any) -> None:
        function.compile(argument_types)
        super().__init__(function.overloads[argument_types])
        self._numba_type_ = numba.types.FunctionType(self.signature())


@functools.cache
def _digest_of_compiled_sources() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"gaussmix._jit" in source or b"import numba" in source:
            digest.update(source)
    return digest.hexdigest()[:8]


class _CompilationNotice(event.Listener):
    """Explain the pause, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("gaussmix"):
            self.given = True
            print(
                "gaussmix: compiling for this processor (some seconds; the result is cached)",
                file=sys.stderr,
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
