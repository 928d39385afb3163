import matplotlib.pyplot as plt
import pandas as pd
import pytest

from gaussmix import GaussianMixture
from tests.generators import clusters


@pytest.fixture(autouse=True)
def headless_pyplot():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def table():
    """Three well-separated clusters in three named columns, and their labels."""
    X, labels = clusters(1, 300, 3, 3, spread=12)
    return pd.DataFrame(X, columns=["a", "b", "c"]), pd.Series(labels).map(dict(enumerate("xyz")))


@pytest.fixture
def model(table):
    return GaussianMixture(3, random_state=0).fit(table[0])
