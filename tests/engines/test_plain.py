import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix.engines.base import Output, UnusableCell
from gaussmix.engines.plain import PlainPass
from tests import naive
from tests.engines.test_cpu import case

SHAPES = [(1, 1, 1), (33, 1, 3), (7, 2, 1), (60, 5, 4), (30, 17, 3)]


@pytest.mark.parametrize("most_cells", [50, 2**18])
@pytest.mark.parametrize("blank", [0.0, 0.4])
@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_sums_and_scores_match_the_oracle(shape, covariance_type, blank, most_cells):
    X, parameters, mixture = case(*shape, covariance_type, blank=blank)
    X[-1] = np.nan if blank else X[-1]
    X.flags.writeable = False
    plain, close = PlainPass(mixture, most_cells=most_cells), {"rtol": 1e-10, "atol": 1e-10}
    weights = np.random.default_rng(0).integers(0, 4, len(X)) / 2
    for hard in (False, True):
        expected = list(naive.e_step(X, weights, *parameters, hard=hard))
        if mixture.shape[1] == 1:
            expected[2] = expected[2].diagonal(axis1=1, axis2=2)[:, None]
        for mine, theirs in zip(plain.e_step(X, weights, hard), expected, strict=True):
            assert_allclose(mine, theirs, **close)

    limits = np.random.default_rng(0).uniform(1, 9, (shape[1] + 1, shape[2]))
    shares = naive.responsibilities(X, *parameters)
    distances = naive.distances(X, *parameters[1:])
    outputs = {
        Output.LOG_DENSITY: naive.log_density(X, *parameters),
        Output.LABELS: shares.argmax(axis=1),
        Output.RESPONSIBILITIES: shares,
        Output.COMPLETED: naive.impute(X, *parameters),
        Output.REMOTENESS: (distances / limits[(~np.isnan(X)).sum(axis=1)]).min(axis=1),
    }
    for output in Output:
        assert_allclose(plain.evaluate(X, output, limits), outputs[output], **close)


def test_long_sums_far_from_the_origin_keep_their_digits_and_their_symmetry():
    X, parameters, mixture = case(700, 3, 2, "full", offset=1.7e9, blank=0.05)
    found = PlainPass(mixture).e_step(X)
    for mine, theirs in zip(found, naive.e_step(X, np.ones(len(X)), *parameters), strict=True):
        assert_allclose(mine, theirs, rtol=1e-10)
    assert_array_equal(found.squares, found.squares.mT)


def test_a_dead_component_and_an_overflowing_row_without_weight_change_nothing():
    X, _, mixture = case(50, 3, 3, "full", blank=0.1)
    X, mixture = X * 1e-30, mixture.reweighted(np.array([0.0, 0.4, 0.6]))
    plain = PlainPass(mixture.of(mixture.weights, mixture.means * 1e-30, mixture[2] * 1e-60))
    found = plain.e_step(np.vstack([X, [1e139, np.nan, -1e139]]), np.arange(51.0)[::-1])
    assert found.counts[0] == 0
    for mine, theirs in zip(found, plain.e_step(X, np.arange(51.0)[:0:-1]), strict=True):
        assert_allclose(mine, theirs, rtol=1e-10)


def test_memory_does_not_grow_with_the_rows():
    X, _, mixture = case(40_000, 8, 4, "full", blank=0.2)
    tracemalloc.start()
    PlainPass(mixture, most_cells=2**13).e_step(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_an_unusable_cell_is_located():
    X, _, mixture = case(600, 7, 2, "full")
    X[412, 5] = -np.inf
    with pytest.raises(UnusableCell) as raised:
        PlainPass(mixture, most_cells=700).evaluate(X.astype(np.float32), Output.LABELS)
    assert raised.value.args == (412, 5, -np.inf)


class Coins(NamedTuple):
    """Another kind of component: each column is 0 or 1."""

    weights: np.ndarray
    chances: np.ndarray

    @property
    def means(self):
        return self.chances

    def conditioner(self, xp, device):
        weights, chances = (xp.asarray(field, device=device) for field in self)
        return lambda rows, _: Tosses(xp, weights, chances, rows)

    def cells_per_row(self, n_missing):
        return len(self.weights)

    def statistics(self, *sums):
        return sums


class Tosses:
    def __init__(self, xp, weights, chances, rows):
        self.heads, tails = xp.nan_to_num(rows), xp.nan_to_num(1 - rows)
        terms = xp.log(chances) @ self.heads.mT + xp.log(1 - chances) @ tails.mT
        self.log_densities = xp.log(weights)[:, None] + terms

    def weighted_sums(self, responsibilities):
        return [responsibilities @ self.heads]


COINS = Coins(np.array([0.5, 0.5]), np.array([[0.9, 0.5], [0.1, 0.5]]))
TOSSES = np.array([[1, 0], [0, 1], [1, np.nan]])
HEADS_AND_LOG_LIKELIHOOD = [[1.8, 0.1], [0.2, 0.9]], [np.log(0.25 * 0.25 * 0.5)]


def test_another_kind_of_component_needs_only_a_few_methods():
    for mine, expected in zip(
        PlainPass(COINS).e_step(TOSSES), HEADS_AND_LOG_LIKELIHOOD, strict=True
    ):
        assert_allclose(mine, expected)
