"""What can be asked of any array without importing PyTorch, unless it is on a GPU."""

from typing import Any

import numpy as np

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13


def is_on_gpu(array: Any) -> bool:
    try:
        return array.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)
    except (AttributeError, TypeError):  # Arrow has the method, but refuses it for text.
        return False


def on_host(array: Any) -> Any:
    """A NumPy copy of a GPU array; anything else as it is."""
    if not is_on_gpu(array):
        return array
    tensor = placement_module().as_tensor(array).cpu()
    is_exotic = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray(tensor.float() if is_exotic else tensor)


def placement_module() -> Any:
    try:
        from gaussmix.engines.cuda import placement
    except ModuleNotFoundError as error:
        raise RuntimeError(
            f"Working on a GPU needs PyTorch and Triton, but {error.name!r} is not installed. "
            "Install the extra gaussmix[gpu]."
        ) from None
    return placement
