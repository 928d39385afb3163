"""Seeded problems, and comparisons with the float64 CPU engine, which the oracle vouches for."""

import numpy as np
import pytest
import torch

from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.cuda import cuda_engine
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import diagonals
from tests.generators import draw, random_parameters, with_blanks

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCES = {np.float32: 1e-5, np.float64: 1e-10}
needs_a_card = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")


def case(n, d, k, covariance_type, dtype=np.float64, spread=4.0, offset=0.0, blank=0.0):
    rng = np.random.default_rng([n, d, k])
    _, means, covariances = random_parameters(rng, k, d, covariance_type, spread)
    weights, means = rng.dirichlet(np.full(k, 5.0)), means + offset
    X = with_blanks(draw(rng, n, weights, means, covariances)[0], blank).astype(dtype)
    mixture = Mixture.of(weights, means, covariances)
    return X, mixture.diagonal() if covariance_type == "diag" else mixture


def engines(X, weights=None):
    """The engine under test, and the reference."""
    tensor = torch.from_numpy(X).to(DEVICE)
    return cuda_engine(tensor, weights, None), CpuEngine(X.astype(float), weights)


def errors(found, expected):
    """Relative, by field. Sums about the means are near zero, so their scale is the spread."""
    scales = [np.linalg.norm(field) for field in expected]
    scales[1] = np.sqrt((diagonals(expected.squares) * expected.counts[:, None]).sum())
    gaps = [np.linalg.norm(mine - theirs) for mine, theirs in zip(found, expected, strict=True)]
    return np.divide(gaps, scales)


def assert_same_statistics(X, mixture, weights=None, hard=False):
    found, expected = (engine.e_step(mixture, hard=hard) for engine in engines(X, weights))
    assert errors(found, expected).max() < TOLERANCES[X.dtype.type]
    if mixture.shape[1] > 1:
        np.testing.assert_array_equal(found.squares, found.squares.swapaxes(1, 2))
