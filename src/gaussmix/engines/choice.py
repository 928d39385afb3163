"""Which engine takes some rows."""

from typing import Any

from gaussmix.engines.base import Engine
from gaussmix.engines.cpu.mapped import host_engine
from gaussmix.engines.cuda import cuda_engine
from gaussmix.engines.dask import is_lazy
from gaussmix.engines.weights import counted


def engine_on(
    device: str | None, values: Any, weights: Any, weights_are: str, n_jobs: int | None = None
) -> Engine:
    """For an array of numbers and its weights, both checked. Lazy ones must be cut alike."""
    if not is_lazy(values):
        engine = (cuda_engine if device == "cuda" else host_engine)(values, weights, n_jobs)
        return counted(engine, weights, weights_are)
    if device == "cuda":
        raise ValueError("Dask partitions are processed on the CPU: leave device at None.")
    from gaussmix.engines.dask.engine import DaskEngine

    return counted(DaskEngine(values, weights, n_jobs), weights, weights_are)
