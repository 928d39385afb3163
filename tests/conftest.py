import numpy as np
import pytest

from gaussmix._numba import jit

jit.from_now_on()  # Or the first tests to run would miss the kernels.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    """An estimator without a seed draws on NumPy's global state, as earlier tests have left it."""
    np.random.seed(0)  # noqa: NPY002


pytest_fixture_setup = pytest_runtest_call
