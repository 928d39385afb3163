"""Rows in Dask partitions. Dask is optional, so only the modules in here import it."""

from typing import Any


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask array, DataFrame or Series."""
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "npartitions")
