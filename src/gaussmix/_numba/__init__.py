"""Every use of Numba's and LLVM's private parts."""
