import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from gaussmix import GaussianMixture
from gaussmix.engines.base import Output, UnusableCell
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.model.components.gaussian.mixture import Mixture
from tests import naive
from tests.generators import draw, random_parameters, with_blanks

AWKWARD = [(1, 1, 1), (1, 3, 2), (33, 1, 3), (7, 2, 1), (515, 2, 3), (129, 5, 9), (300, 6, 2)]
AWKWARD += [(70, 9, 4), (140, 17, 3), (65, 27, 5), (40, 75, 4)]
TYPES = ["full", "tied", "diag", "spherical"]


def case(n, d, k, covariance_type, spread=4.0, offset=0.0, blank=0.0):
    rng = np.random.default_rng([n, d, k])
    _, means, covariances = random_parameters(rng, k, d, covariance_type, spread)
    parameters = rng.dirichlet(np.full(k, 5.0)), means + offset, covariances
    X = with_blanks(draw(rng, n, *parameters)[0], blank)
    if covariance_type in ("diag", "spherical"):
        covariances = covariances.diagonal(axis1=1, axis2=2)[:, None]
    return X, parameters, Mixture.of(*parameters[:2], covariances)


def assert_matches_oracle(X, parameters, mixture, hard=False, tolerance=1e-11):
    weights = np.random.default_rng(0).integers(0, 4, len(X)) + (np.arange(len(X)) == 0) / 2
    found = CpuEngine(X, weights).e_step(mixture, hard=hard)
    counts, sums, squares, log_likelihood = naive.e_step(X, weights, *parameters, hard=hard)
    if mixture.shape[1] == 1:
        squares = squares.diagonal(axis1=1, axis2=2)[:, None]
    for mine, expected in zip(found, (counts, sums, squares, log_likelihood), strict=True):
        assert_allclose(mine, expected, rtol=tolerance, atol=tolerance * len(X))


@pytest.mark.parametrize("blank", [0.0, 0.3])
@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize("shape", AWKWARD)
def test_statistics_match_the_oracle(shape, covariance_type, hard, blank):
    assert_matches_oracle(*case(*shape, covariance_type, blank=blank), hard=hard)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_rows_with_the_same_blanks_match_the_oracle(covariance_type):
    X, *model = case(600, 7, 11, covariance_type)
    patterns = np.random.default_rng(0).random((6, 7)) < 0.5
    assert_matches_oracle(np.where(patterns[np.arange(600) % 6], np.nan, X), *model)


@pytest.mark.parametrize("blank", [0.0, 0.2])
@pytest.mark.parametrize("spread", [1.0, 6.0, 20.0])
@pytest.mark.parametrize(("d", "covariance_type"), [(10, "full"), (30, "diag")])
def test_both_layouts_of_the_sums_can_share_a_tile(d, covariance_type, spread, blank):
    assert_matches_oracle(*case(700, d, 5, covariance_type, spread=spread, blank=blank))


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("likeness", [0.0, 0.9, 0.999])
@pytest.mark.parametrize("shape", [(3, 192, 3), (150, 203, 4)])
def test_wide_statistics_match_the_oracle_however_many_components_are_ruled_out(
    shape, likeness, hard
):
    X, (weights, *rest), _ = case(*shape, "full")
    parameters = weights, *(likeness * field[0] + (1 - likeness) * field for field in rest)
    X = draw(np.random.default_rng(0), len(X), *parameters)[0]
    assert_matches_oracle(X, parameters, Mixture.of(*parameters), hard=hard, tolerance=1e-10)


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("spread", [0.1, 1e5])
def test_wide_tied_statistics_match_the_oracle(spread, noisy):
    X, (weights, means, covariances), _ = case(600, 193, 4, "tied", spread=spread)
    covariances = np.concatenate([covariances[:-1], covariances[-1:] * (1 + 0.05 * noisy)])
    parameters = weights, means, covariances
    assert_matches_oracle(X, parameters, Mixture.of(*parameters), tolerance=1e-9)


@pytest.mark.parametrize("options", [{}, {"noise": True, "weight_prior": 3.0}, {"reg_covar": 0.1}])
def test_the_m_step_by_component_equals_the_whole_one(options, monkeypatch):
    X = case(450, 100, 3, "full")[0]
    model = GaussianMixture(3, init_params="kmeans", random_state=0, **options)
    shared = model.fit(X).model_
    monkeypatch.setattr("gaussmix.model.components.gaussian.kind.WIDE", np.inf)
    whole = model.fit(X).model_
    assert_allclose(shared.lower_bounds, whole.lower_bounds)
    for mine, theirs in zip(shared.density, whole.density, strict=True):
        assert_allclose(mine, theirs, atol=1e-9)


def test_a_wide_fit_has_the_same_bits_on_any_threads_and_restores_their_limits():
    X, before = case(900, 200, 3, "full")[0], threadpool_info()
    options = {"init_params": "kmeans", "random_state": 0}
    expected = GaussianMixture(3, n_jobs=3, **options).fit(X)
    assert threadpool_info() == before
    with threadpool_limits(1):
        found = GaussianMixture(3, n_jobs=1, **options).fit(X)
    assert_array_equal(found.covariances_, expected.covariances_)


@pytest.mark.parametrize("placement", [{"offset": 1.7e9}, {"spread": 1e6}])
@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize("d", [2, 9])
def test_distance_from_the_origin_costs_no_digits(d, covariance_type, placement):
    assert_matches_oracle(*case(200, d, 3, covariance_type, **placement), tolerance=1e-10)


@pytest.mark.parametrize("blank", [0.0, 0.3])
@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize("shape", AWKWARD)
def test_scores_match_the_oracle(shape, covariance_type, blank):
    X, parameters, mixture = case(*shape, covariance_type, blank=blank)
    shares = naive.responsibilities(X, *parameters)
    expected = {
        Output.LOG_DENSITY: naive.log_density(X, *parameters),
        Output.RESPONSIBILITIES: shares,
        Output.LABELS: shares.argmax(axis=1),
        Output.COMPLETED: naive.impute(X, *parameters),
    }
    for output, values in expected.items():
        assert_allclose(CpuEngine(X).evaluate(mixture, output), values, rtol=1e-11, atol=1e-12)


def test_remoteness_uses_the_limit_for_the_observed_cells():
    mixture = Mixture.of(np.full(2, 0.5), np.array([[0.0, 0], [10, 0]]), np.ones((2, 1, 2)))
    limits = np.array([[1.0, 1], [2, 4], [5, 8]])
    X = np.array([[3.0, 4], [8, np.nan], [np.nan, np.nan]])
    assert_allclose(CpuEngine(X).evaluate(mixture, Output.REMOTENESS, limits), [5, 1, 0])


@pytest.mark.parametrize("shape", [*((20_000, 33, 5, t) for t in TYPES), (2000, 200, 3, "full")])
@pytest.mark.parametrize("offset", [0.0, 50.0, 1e6])
def test_float32_rows_give_float64_statistics(shape, offset):
    X, _, mixture = case(*shape, offset=offset)
    X = X.astype(np.float32)
    narrow, wide = CpuEngine(X).e_step(mixture), CpuEngine(X.astype(float)).e_step(mixture)
    assert_allclose(narrow.log_likelihood, wide.log_likelihood, rtol=1e-7)
    for mine, expected in zip(narrow[:3], wide[:3], strict=True):
        assert_allclose(mine, expected, atol=1e-6 * len(X))


def test_the_bits_depend_on_neither_threads_nor_memory_order():
    X, _, mixture = case(60_000, 7, 6, "full")
    expected = CpuEngine(X, n_jobs=1).e_step(mixture)
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for values, n_jobs in [(X, 2), (X, 5), (np.asfortranarray(X), 3), (strided, None)]:
        found = CpuEngine(values, n_jobs=n_jobs).e_step(mixture)
        for mine, theirs in zip(found, expected, strict=True):
            assert_array_equal(mine, theirs)


def test_an_infinite_cell_is_located():
    X, _, mixture = case(60_000, 7, 6, "full")
    X[41_234, 5] = -np.inf
    for action in (lambda e: e.extent, lambda e: e.evaluate(mixture, Output.LABELS)):
        with pytest.raises(UnusableCell) as raised:
            action(CpuEngine(X))
        assert (raised.value.row, raised.value.column) == (41_234, 5)


def test_a_weighted_sample_stands_for_all_the_rows():
    rng = np.random.default_rng(0)
    X = rng.random((50_000, 1))
    weights = np.where(X[:, 0] < 0.001, 1000.0, X[:, 0] > 0.5)
    sample = CpuEngine(X, weights).sample(2000, rng)
    assert weights[sample.positions].min() > 0
    assert sample.weights.sum() == pytest.approx(weights.sum(), rel=0.05)
    expected = np.average(X[:, 0], weights=weights)
    assert np.average(sample.values[:, 0], weights=sample.weights) == pytest.approx(expected, 0.1)


def test_tied_components_absurdly_far_apart_lose_no_digits():
    X, (weights, means, covariances), _ = case(50, 4, 3, "tied")
    means[0] -= 1e15
    found = CpuEngine(X).evaluate(Mixture.of(weights, means, covariances), Output.LOG_DENSITY)
    assert_allclose(found, naive.log_density(X, weights, means, covariances))


def test_the_kernels_are_right_on_the_narrowest_vectors():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "statistics_match"]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout
