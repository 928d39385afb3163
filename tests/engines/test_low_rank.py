"""Low-rank components against the dense formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix.engines.base import Output, UnusableCell
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.plain import PlainPass
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from tests import naive
from tests.generators import draw, with_blanks

SHAPES = [(1, 1, 1, 0), (9, 2, 2, 1), (70, 7, 3, 2), (300, 33, 5, 5), (140, 70, 2, 9)]


def case(n, d, k, rank, blank=0.0, offset=0.0):
    """The components overlap, so that the responsibilities matter."""
    rng = np.random.default_rng([n, d, k])
    means, residuals = rng.normal(offset, d**-0.5, (k, d)), rng.uniform(0.5, 2, d)
    loadings = rng.normal(size=(rank, d)) + rng.normal(0, d**-0.5, (k, rank, d))
    covariances = loadings.mT @ loadings + np.diag(residuals)
    dense = rng.dirichlet(np.full(k, 5.0)), means, covariances
    X = with_blanks(draw(rng, n, *dense)[0], blank)
    X[-1] = np.nan if blank else X[-1]
    return X, dense, LowRankMixture.of(*dense[:2], loadings, residuals)


@pytest.mark.parametrize("offset", [0.0, 1e6])
@pytest.mark.parametrize("blank", [0.0, 0.02, 0.4])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_sums_and_scores_match_the_oracle(shape, blank, offset):
    X, dense, mixture = case(*shape, blank, offset)
    plain, close = PlainPass(mixture), {"rtol": 1e-8, "atol": 1e-7}
    weights = np.random.default_rng(0).integers(1, 4, len(X)) / 2
    for hard in (False, True):
        counts, sums, squares, total = naive.e_step(X, weights, *dense, hard=hard)
        squares = np.hstack([squares.diagonal(0, 1, 2)[:, None], mixture.projections @ squares])
        tuned = CpuEngine(X, weights).e_step(mixture, hard=hard)
        for found in tuned, plain.e_step(X, weights, hard):
            for mine, theirs in zip(found, (counts, sums, squares, total), strict=True):
                assert_allclose(mine, theirs, **close)

    limits = np.random.default_rng(0).uniform(1, 9, (shape[1] + 1, shape[2]))
    shares, distances = naive.responsibilities(X, *dense), naive.distances(X, *dense[1:])
    outputs = {
        Output.LOG_DENSITY: naive.log_density(X, *dense),
        Output.LABELS: shares.argmax(axis=1),
        Output.RESPONSIBILITIES: shares,
        Output.COMPLETED: naive.impute(X, *dense),
        Output.REMOTENESS: (distances / limits[(~np.isnan(X)).sum(axis=1)]).min(axis=1),
    }
    for output, expected in outputs.items():
        assert_allclose(CpuEngine(X).evaluate(mixture, output, limits), expected, **close)
        assert_allclose(plain.evaluate(X, output, limits), expected, **close)


def test_the_bits_depend_on_neither_threads_nor_memory_order():
    X, _, mixture = case(9000, 40, 6, 3, blank=0.001)
    expected = CpuEngine(X, n_jobs=1).e_step(mixture)
    for values, n_jobs in [(X, 2), (np.asfortranarray(X), 3)]:
        found = CpuEngine(values, n_jobs=n_jobs).e_step(mixture)
        for mine, theirs in zip(found, expected, strict=True):
            assert_array_equal(mine, theirs)


def test_an_infinite_cell_is_located():
    X, _, mixture = case(300, 7, 2, 2)
    X[234, 5] = np.inf
    with pytest.raises(UnusableCell) as raised:
        CpuEngine(X).evaluate(mixture, Output.LABELS)
    assert (raised.value.row, raised.value.column) == (234, 5)
