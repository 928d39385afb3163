"""One buffer per thread for converting blocks.

Dask workers make the allocator return memory at once, and there fresh pages for each block cost
half as much again as the pass itself.
"""

import threading
from typing import Any

import numpy as np

from gaussmix.model.statistics import Array

_local = threading.local()


def converted(values: Array, dtype: Any) -> Array:
    """The values in this type. The thread's next call may overwrite the result."""
    if values.dtype == dtype and values.flags.aligned:
        return values
    if len(getattr(_local, "buffer", ())) < values.size:
        _local.buffer = np.empty(values.size)
    order = "F" if values.strides[0] < values.strides[1] else "C"
    result = _local.buffer.view(dtype)[: values.size].reshape(values.shape, order=order)
    result[:] = values
    return result
