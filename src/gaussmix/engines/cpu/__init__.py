"""The CPU engine: vectorised Numba kernels under a thread pool."""
