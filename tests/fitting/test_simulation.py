import numpy as np

from gaussmix import GaussianMixture
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.fitting.inference.simulation import Simulator
from gaussmix.fitting.profile import DataProfile


def test_a_simulated_table_is_recorded_like_the_real_one():
    rng = np.random.default_rng(0)
    one_hot = np.eye(3)[rng.integers(3, size=200), 1:]
    X = np.column_stack([rng.normal(size=200), rng.normal(size=200).round() * 5, one_hot])
    X[:100, 0] = np.nan
    weights = np.repeat([1.0, 20.0], 100)
    density = GaussianMixture().fit(X, sample_weight=weights).model_.density
    simulator = Simulator(DataProfile(CpuEngine(X, weights), None, rng), density, np.ones(2100))
    rows = simulator.tables(1, rng)[0].rows[0]
    assert np.isnan(rows).sum(axis=0).tolist() == [100, 0, 0, 0]
    assert set(rows[:, 1].round(9)) <= set(np.arange(-25.0, 25, 5))
    assert set(map(tuple, rows[:, 2:])) == {(0, 0), (0, 1), (1, 0)}
