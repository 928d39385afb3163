from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """The kernels import Numba, so the engine loads them only once it needs one."""
    if name not in ("driver", "kernels", "tiles", "wide"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
