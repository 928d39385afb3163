import numpy as np
import pytest
from scipy.special import logsumexp

from gaussmix.engines.base import Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.plain import PlainPass
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.mixed import MixedMixture, proportions


@pytest.mark.parametrize(("n", "count", "d"), [(1, 1, 0), (777, 3, 0), (300, 11, 0), (777, 9, 3)])
def test_the_kernel_and_the_plain_pass_follow_the_definition(n, count, d):
    rng, bounds = np.random.default_rng(n + d), np.array([0, 2, 7, 10])
    covariances = np.broadcast_to(np.eye(d) + 0.3 if d else np.ones((1, 0)), (count, d or 1, d))
    numeric = Mixture.of(rng.dirichlet([5] * count), rng.normal(size=(count, d)), covariances)
    mixture = MixedMixture(proportions(rng.random((count, 10)), bounds), bounds, numeric)
    rows = np.c_[rng.normal(size=(n, d)), rng.integers(np.diff(bounds), size=(n, 3))]
    rows[rng.random(rows.shape) < 0.15], weights = np.nan, rng.random(n)

    marks = np.hstack([rows[:, [d + j]] == np.arange(m) for j, m in enumerate(np.diff(bounds))])
    own = (PlainPass(numeric.take([k])) for k in range(count))
    logs = [each.evaluate(rows[:, :d], Output.LOG_DENSITY) for each in own] if d else 0
    logs = logs + np.log(mixture.chances) @ marks.T + np.log(numeric.weights)[:, None] * (not d)
    densities = logsumexp(logs, axis=0)
    shares = np.exp(logs - densities) * weights

    engine, plain = CpuEngine(rows, weights), PlainPass(mixture)
    for found in engine.e_step(mixture), plain.e_step(rows, weights):
        np.testing.assert_allclose(found.tallies, shares @ marks, atol=1e-12)
        np.testing.assert_allclose(found.numeric.counts, shares.sum(axis=1))
        np.testing.assert_allclose(found.log_likelihood, densities @ weights)
    np.testing.assert_allclose(engine.evaluate(mixture, Output.LOG_DENSITY), densities, atol=1e-12)
