"""The door to the GPU engine. It imports PyTorch and Triton only when they are needed."""

from typing import Any

from gaussmix.engines.base import Engine
from gaussmix.engines.cuda.host import is_on_gpu, on_host, placement_module
from gaussmix.model.statistics import Array

__all__ = ["cuda_engine", "is_on_gpu", "on_host"]


def cuda_engine(values: Any, weights: Array | None, n_jobs: int | None) -> Engine:
    """An engine for a GPU array where it lies, or for a NumPy array on the current card."""
    rows = placement_module().PlacedRows(values)
    from gaussmix.engines.cuda.engine import CudaEngine

    return CudaEngine(rows, weights, n_jobs)
