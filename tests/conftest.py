from gaussmix._numba import jit

jit.from_now_on()  # Or the first tests to run would miss the kernels.
