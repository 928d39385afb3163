"""Every use of Numba's and LLVM's private parts. Only `jit` and `stacks` load without Numba."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

before_compiling: list[Callable[[], None]] = []  # called once, if the cache lacks anything


def __getattr__(name: str) -> Any:
    if name not in ("compiler", "lapack"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
