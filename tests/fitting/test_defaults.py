"""The default fit gives the answer that an expert would get by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture as Peer

from gaussmix import GaussianMixture
from tests.generators import clusters, uneven_mixture
from tests.hard_inputs import CHECKS, agreement, groups, three
from tests.reference import EXAMPLES, needs_reference, split_rows

TYPES = ["full", "tied", "diag", "spherical"]


def total(model, X):
    return model.score(X) * len(X)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", CHECKS)
def test_hard_input(name, seed):
    CHECKS[name](GaussianMixture, seed)


def test_the_search_does_as_well_as_a_start_from_the_true_labels():
    found = 0
    for seed in range(20):
        X, y = uneven_mixture(seed)
        truth = GaussianMixture(y.max() + 1).fit(X, init_labels=y)
        found += total(GaussianMixture(y.max() + 1, random_state=0).fit(X), X) > total(truth, X) - 1
    assert found >= 19


@needs_reference
def test_height_and_weight_reach_the_best_optimum_from_every_seed():
    train, _ = split_rows("tutorial/height_weight_split.csv")
    X = pd.read_csv(EXAMPLES / "height_weight.csv").iloc[train, 1:]
    for seed in range(30):
        assert total(GaussianMixture(2, random_state=seed).fit(X), X) == pytest.approx(
            -449.42, abs=0.02
        )


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("seed", range(4))
def test_the_default_stop_is_near_the_optimum_and_the_climb_never_falls(seed, kind):
    X, _ = clusters(seed, 3000, 2, 4, kind, spread=3)
    model = GaussianMixture(4, covariance_type=kind, init_params="kmeans", random_state=seed).fit(X)
    assert np.diff(model.lower_bounds_).min() > -1e-12
    start = {
        f"{name}_init": getattr(model, f"{name}_") for name in ("weights", "means", "precisions")
    }
    plain = GaussianMixture(
        4, covariance_type=kind, reg_covar=0, accelerate=False, tol=1e-13, **start
    )
    assert total(plain.set_params(max_iter=10_000).fit(X), X) - total(model, X) < 0.1


def test_acceleration_saves_most_of_the_passes():
    X, _ = groups(0, [[0], [2], [4]], [2000, 1500, 1000])
    start = {"means_init": [[-1], [1], [5]], "max_iter": 20_000}
    fast, plain = (GaussianMixture(3, accelerate=flag, **start).fit(X) for flag in (True, False))
    assert total(fast, X) > total(plain, X) - 0.1
    assert fast.n_iter_ < plain.n_iter_ / 5


@pytest.mark.parametrize("seed", range(10))
def test_shrinkage_keeps_the_climb_monotone_on_few_rows(seed):
    X, _ = clusters(seed, 40, 4, 3, spread=3)
    model = GaussianMixture(5, init_params="random_from_data", random_state=seed).fit(X)
    assert np.diff(model.lower_bounds_).min() > -1e-10


@pytest.mark.parametrize("start", [{"means_init": np.zeros((3, 3))}, {"init_params": "random"}])
def test_a_symmetric_start_is_left(start):
    X, y = three(0)
    twins = {"weights_init": np.full(3, 1 / 3), "precisions_init": np.tile(np.eye(3), (3, 1, 1))}
    options = start | twins if "means_init" in start else start
    assert agreement(GaussianMixture(3, random_state=0, **options).fit(X), X, y) > 0.99


def test_textbook_mode_admits_that_it_is_stuck_at_a_symmetric_start():
    twins = {
        "weights_init": [0.5, 0.5],
        "means_init": [[0], [0]],
        "precisions_init": [[[1]], [[1]]],
    }
    with pytest.warns(ConvergenceWarning):
        model = GaussianMixture(2, reg_covar=0, accelerate=False, **twins).fit(three(0)[0][:, :1])
    assert not model.converged_


def test_seeds_agree_on_the_numbering():
    X, _ = clusters(3, 2000, 3, 5, spread=15)
    first, *others = (GaussianMixture(5, random_state=seed).fit_predict(X) for seed in range(4))
    for labels in others:
        assert_array_equal(labels, first)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("seed", range(3))
def test_units_change_no_label(seed, kind):
    X, _ = clusters(seed, 600, 3, 3, kind, spread=5)
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.uniform(-8, 8, 1 if kind == "spherical" else 3)
    model = GaussianMixture(3, covariance_type=kind, random_state=0)
    assert_array_equal(model.fit_predict((X + rng.normal(0, 1e4, 3)) * scale), model.fit_predict(X))


@pytest.mark.parametrize("kind", TYPES)
def test_healthy_data_give_plain_maximum_likelihood(kind):
    X, y = clusters(5, 900, 4, 3, kind)
    plain = GaussianMixture(3, covariance_type=kind, reg_covar=0, tol=1e-12, accelerate=False)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X.round(1))
    assert total(model, X.round(1)) == pytest.approx(
        total(plain.fit(X.round(1), init_labels=y), X.round(1)), abs=0.01
    )


@pytest.mark.parametrize("kind", TYPES)
def test_wide_data_generalise_in_every_type(kind):
    centres = [[0] * 60, [2] * 60]
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(groups(0, centres, 20)[0])
    assert model.score(groups(1, centres, 50)[0]) > -110


def test_a_cluster_too_rare_for_the_sample_is_found():
    X, y = groups(0, [[0, 0, 0], [9, 0, 0], [0, 12, 0]], [120_000, 80_000, 25])
    model = GaussianMixture(3, random_state=0).fit(X)
    assert_allclose(np.sort(model.weights_) * len(X), [25, 80_000, 120_000], atol=3)
    assert agreement(model, X, y) > 0.999


def test_weights_that_sum_to_one_give_the_same_fit_as_counts():
    X, _ = three(0)
    counted, shared = (
        GaussianMixture(3, random_state=0).fit(X, sample_weight=np.full(len(X), weight))
        for weight in (1, 1 / len(X))
    )
    assert_allclose(shared.covariances_, counted.covariances_, atol=1e-8)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("sentinel", [False, True])
def test_two_rare_clusters_are_told_apart(seed, sentinel):
    X, _ = groups(seed, [[0, 0, 0, 0], [12, 0, 0, 0], [0, 12, 0, 0]], [100_000, 20, 20])
    X[7, 2] = 1e5 if sentinel else X[7, 2]
    model = GaussianMixture(3, random_state=0).fit(X)
    assert_allclose(np.sort(model.weights_)[:2] * len(X), 20, atol=1.5)


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("kind", TYPES)
def test_a_warm_step_is_one_step_of_em(kind):
    X, _ = clusters(0, 2000, 3, 4, kind, spread=4)
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X)
    start = {f"{n}_init": getattr(model, f"{n}_") for n in ("weights", "means", "precisions")}
    peer = Peer(4, covariance_type=kind, reg_covar=0, warm_start=True, max_iter=1, **start)
    for _ in range(3):
        model.set_params(warm_start=True, max_iter=1).fit(1.3 * X + 1)
        assert_allclose(model.means_, peer.fit(1.3 * X + 1).means_, atol=1e-6)
        assert_allclose(model.covariances_, peer.covariances_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("seed", range(6))
def test_warm_steps_on_a_few_odd_rows_keep_the_places_and_never_lose(seed, kind):
    X, y = clusters(seed, 3000, 4, 6, spread=9)
    model = GaussianMixture(6, covariance_type=kind, random_state=0).fit(X)
    few, before = (X[y < 3][:25] + 0.3).round(seed % 3), model.means_
    scores = [model.score(few)]
    scores += [model.set_params(warm_start=True, max_iter=1).fit(few).score(few) for _ in range(8)]
    assert np.diff(scores).min() > -1e-8
    busy = model.weights_ > 0.2
    assert np.abs(model.means_ - before)[busy].max() < 2.5


@pytest.mark.parametrize("seed", range(3))
def test_no_component_comes_back_empty(seed):
    X, _ = clusters(seed, 600, 40, 6, spread=3)
    means = np.vstack([X[:5], np.full(40, 1e3)])
    for options in {}, {"means_init": means}, {"init_params": "random"}:
        assert GaussianMixture(6, random_state=0, **options).fit(X).weights_.min() * len(X) > 0.5


def test_quiet_columns_of_a_common_unit_are_not_amplified():
    centres = np.zeros((6, 200))
    centres[:, :30] = np.random.default_rng(0).normal(0, 0.9, (6, 30))
    X, y = groups(0, centres, 60, np.where(np.arange(200) < 30, 1, 0.01))
    assert agreement(GaussianMixture(6, covariance_type="diag", random_state=0).fit(X), X, y) > 0.95


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("kind", TYPES)
def test_warm_steps_never_lose_where_floors_bind(kind):
    X = np.random.default_rng(1).poisson(1.0, (500, 3))
    model = GaussianMixture(5, covariance_type=kind, warm_start=True, random_state=0).fit(X)
    few = 1.05 * X[:125]
    scores = [model.set_params(max_iter=1).fit(few).score(few) for _ in range(15)]
    assert np.diff(scores).min() > -1e-9
