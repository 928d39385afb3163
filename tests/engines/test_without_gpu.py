import sys

import pytest

from gaussmix import GaussianMixture


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(RuntimeError, match=r"'torch' is not installed.*gaussmix\[gpu\]"):
        GaussianMixture(device="cuda").fit([[0.0], [1.0]])
