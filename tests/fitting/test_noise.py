import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaussmix import GaussianMixture, GaussianMixtureSearch
from tests.generators import clusters, with_blanks
from tests.hard_inputs import agreement, groups, sds, three


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("n_bad", [1, 4, 12])
@pytest.mark.parametrize("size", [60, 1e4, 1e13])
def test_far_rows_go_to_the_noise(size, n_bad, k):
    X, y = three(0)
    X, rng = X[y < k], np.random.default_rng(n_bad)
    clean = GaussianMixture(k, random_state=0).fit(X[n_bad:])
    X[np.arange(n_bad), rng.integers(3, size=n_bad)] = size * rng.uniform(1, 2, n_bad)
    model = GaussianMixture(k, random_state=0).fit(X)
    assert model.noise_weight_ * len(X) == pytest.approx(n_bad, abs=1)
    assert_allclose(model.means_, clean.means_, atol=0.02)
    assert_allclose(sds(model), sds(clean), atol=0.02)
    assert model.is_outlier(X)[:n_bad].all()
    assert model.weights_.sum() == pytest.approx(1)
    assert model.predict(X).max() == k - 1
    assert model.n_parameters_ == clean.n_parameters_ + 1


def test_one_far_row_among_many_goes_to_the_noise():
    X, _ = groups(0, [[0, 0], [9, 0]], 60_000)
    X[77_777, 1] = 1e6
    model = GaussianMixture(2, random_state=0).fit(X)
    assert model.noise_weight_ * len(X) == pytest.approx(1, abs=0.1)
    assert_allclose(sds(model), 1, atol=0.02)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("tail", ["gaussian", "skewed", "heavy"])
def test_plausible_tails_get_no_noise(tail, seed):
    rng = np.random.default_rng(seed)
    draws = {"gaussian": rng.normal(size=(2000, 3)), "skewed": rng.lognormal(0, 0.6, (2000, 3))}
    X = draws.get(tail, rng.standard_t(5, (2000, 3)))
    assert GaussianMixture(2, random_state=0).fit(X).noise_weight_ == 0


def test_a_small_far_cluster_keeps_its_component():
    X, y = groups(0, [[0, 0], [9, 0], [200, 200]], [600, 500, 20])
    model = GaussianMixture(3, random_state=0).fit(X)
    assert model.noise_weight_ == 0
    assert agreement(model, X, y) > 0.99


def test_noise_on_request_takes_a_uniform_background():
    X, y = groups(0, [[0, 0], [9, 0]], 450)
    X = np.vstack([X, np.random.default_rng(0).uniform(-15, 25, (100, 2))])
    model = GaussianMixture(2, noise=True, random_state=0).fit(X)
    assert model.noise_weight_ == pytest.approx(0.1, abs=0.04)
    assert_allclose(sds(model), 1, atol=0.1)
    assert agreement(model, X[:900], y) > 0.99
    assert np.mean(model.sample(20_000)[1] == -1) == pytest.approx(model.noise_weight_, abs=0.01)


def test_noise_can_be_forbidden():
    X, _ = three(0)
    X[0, 0] = 9999
    assert GaussianMixture(3, noise=False, random_state=0).fit(X).noise_weight_ == 0


def test_the_density_with_noise_integrates_to_one():
    X, _ = groups(0, [[0], [8]], 200)
    X[0] = 300
    model = GaussianMixture(2, random_state=0).fit(X)
    grid = np.arange(-1500, 1800, 0.02)[:, None]
    assert model.noise_weight_ > 0
    assert np.exp(model.score_samples(grid)).sum() * 0.02 == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("blank", [0.0, 0.2])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("n", [90, 3000])
def test_new_rows_are_flagged_at_the_stated_rate(n, kind, blank):
    flagged = []
    for seed in range(20 if n < 1000 else 4):
        X, _ = clusters(seed, n + 25_000, 4, 2, kind, spread=30)
        model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X[:n])
        new = with_blanks(X[n:], blank, seed)
        flagged.append([model.is_outlier(new).mean(), model.is_outlier(new, rate=0.05).mean()])
    assert_allclose(np.mean(flagged, axis=0), [0.001, 0.05], rtol=0.45)


def test_a_fixed_weight_holds_beside_the_noise():
    X, _ = groups(0, [[0], [8]], 200)
    start = {"means_init": [[0], [8]], "weights_init": [0.3, 0.7], "fixed": {"weights": [0]}}
    model = GaussianMixture(2, **start).fit(np.vstack([X, [[900], [-700], [500]]]))
    assert model.noise_weight_ > 0
    assert_allclose(model.weights_, [0.3, 0.7])


def test_a_repeated_code_does_not_cost_a_cluster():
    X, y = three(0)
    X[:30, 0], y[:30] = 9999, -1
    model = GaussianMixture(3, random_state=0).fit(X)
    assert agreement(model, X, y) > 0.99
    assert model.is_outlier(X)[:30].all()


def test_two_typos_in_a_small_table_go_to_the_noise():
    X, y = (part[:30] for part in three(0))
    X[:2, 0], y[:2] = [100, -200], -1
    assert agreement(GaussianMixture(3, random_state=0).fit(X), X, y) > 0.99


def test_an_outlier_does_not_drag_imputed_values():
    X, _ = three(0)
    blanks = with_blanks(X, 0.2)
    expected = GaussianMixture(3, random_state=0).fit(X).impute(blanks)
    X[0, 0] = 999_999
    assert_allclose(GaussianMixture(3, random_state=0).fit(X).impute(blanks), expected, atol=0.3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_far", [2, 3, 4])
@pytest.mark.parametrize("n", [24, 120])
def test_a_compact_far_group_gets_a_component_before_a_cluster_is_cut(n, n_far, seed):
    X, y = groups(seed, [[5], [300]], [n, n_far], [[1], [8]])
    for model in GaussianMixture(2, random_state=0), GaussianMixtureSearch(random_state=0):
        labels = model.fit_predict(X)
        assert not set(labels[y == 0]) & set(labels[y == 1])
        assert model.noise_weight_ == 0


def test_a_compact_far_group_costs_no_true_cluster():
    X, y = groups(0, [[0, 0], [9, 0], [200, 200]], [300, 300, 3])
    model = GaussianMixture(2, random_state=0).fit(X)
    assert agreement(model, X, np.where(y < 2, y, -1)) > 0.99
    assert model.noise_weight_ * len(X) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_thin_background_goes_to_the_noise_unasked(seed):
    X, y = three(seed)
    X[:20], y[:20] = np.random.default_rng(seed).uniform(-40, 40, (20, 3)), -1
    model = GaussianMixture(3, random_state=0).fit(X)
    assert agreement(model, X, y) > 0.99
    assert_allclose(sds(model), 1, atol=0.2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("far", [[40.3, 39.1, 41.0, -60], [30, 30, 30]])
def test_a_far_group_may_be_tied_or_have_a_typo_beside_it(far, seed):
    X = np.append(np.random.default_rng(seed).normal(size=300), far)[:, None]
    labels = GaussianMixture(2, random_state=0).fit_predict(X)
    assert (labels[:303] == np.repeat([0, 1], [300, 3])).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n", [8, 25, 60])
@pytest.mark.parametrize("far", [[430], [200, 430, 900], [420, 430, 455, -900]])
def test_a_few_far_rows_do_not_bend_the_search_of_a_small_table(far, n, seed):
    if len(far) > n / 4:
        far = far[:2]
    X = np.append(np.random.default_rng(seed).normal(20, 1, n), far)[:, None]
    model = GaussianMixtureSearch(random_state=0).fit(X)
    assert model.means_[model.weights_.argmax(), 0] == pytest.approx(20, abs=1.5)
