import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix import BayesianGaussianMixture
from tests.generators import clusters, with_blanks
from tests.hard_inputs import agreement, groups, sds
from tests.reference import EXAMPLES

TYPES = ["full", "tied", "diag", "spherical"]
POSTERIOR = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
POSTERIOR += ["weight_concentration_", "mean_precision_", "degrees_of_freedom_", "lower_bound_"]


def fit(X, size=10, seed=0, **options):
    return BayesianGaussianMixture(size, random_state=seed, **options).fit(X)


@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("kind", TYPES)
def test_it_reaches_scikit_learns_fixed_point(kind, prior):
    X, _ = clusters(2, 500, 3, 3, spread=5)
    scale = {"diag": np.array([1.0, 2, 3]), "spherical": 1.5}.get(kind, np.eye(3) + 0.3)
    options = {
        "n_components": 3,
        "covariance_type": kind,
        "weight_concentration_prior_type": prior,
        "weight_concentration_prior": 0.7,
        "mean_precision_prior": 0.4,
        "mean_prior": [1, 0, -1],
        "degrees_of_freedom_prior": 5.5,
        "covariance_prior": scale,
        "reg_covar": 0,
        "tol": 1e-11,
        "max_iter": 5000,
    }
    theirs = sklearn.mixture.BayesianGaussianMixture(random_state=0, **options).fit(X)
    ours = BayesianGaussianMixture(**options).fit(X, init_labels=theirs.predict(X))
    for name in POSTERIOR:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-6, err_msg=name)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert np.diff(ours.lower_bounds_).min() > -1e-9


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("n", [100, 1500, 40_000])
def test_surplus_components_are_emptied(n, kind):
    X, y = groups(n, [[0, 0], [0, 8], [8, 3]], n)
    model = fit(X, covariance_type=kind)
    assert model.converged_
    assert (len(model.weights_), (model.weights_ > 0.01).sum()) == (10, 3)
    assert agreement(model, X, y) > 0.99


def test_two_blobs_use_two_of_three_components():
    table = pd.read_csv(EXAMPLES / "two_blobs.csv").to_numpy()
    model = fit(table[:, :2], 3, weight_concentration_prior=0.1)
    assert (model.weights_ > 0.01).sum() == 2
    assert agreement(model, table[:, :2], table[:, 2]) == 1


def test_default_priors_neither_swamp_variances_nor_depend_on_units():
    X, _ = groups(0, [[0, 0], [250, 0]], 200)
    model, rescaled = fit(X, 2), fit(X * [1e-7, 1e5] + [0, 1e9], 2)
    assert_allclose(sds(model), 1, atol=0.2)
    assert_allclose(sds(rescaled) / [1e-7, 1e5], sds(model), rtol=1e-6)


def test_the_score_is_a_density_and_samples_follow_it():
    model = fit(groups(0, [[0], [7]], [12, 20])[0], 4)
    grid = np.arange(-80, 80, 0.01)
    density = np.exp(model.score_samples(grid[:, None])) * 0.01
    assert density.sum() == pytest.approx(1, abs=1e-9)
    assert np.mean(model.sample(50_000)[0] < 2) == pytest.approx(density[grid < 2].sum(), abs=0.01)


def test_weights_equal_repeated_rows_even_with_blanks():
    X, y = clusters(0, 300, 3, 2)
    X, counts = with_blanks(X, 0.1), np.random.default_rng(0).integers(1, 4, len(X))
    priors = {"covariance_prior": np.eye(3), "mean_precision_prior": 0.1, "tol": 1e-10}
    weighted = BayesianGaussianMixture(2, **priors).fit(X, sample_weight=counts, init_labels=y)
    repeated = BayesianGaussianMixture(2, **priors).fit(
        X.repeat(counts, 0), init_labels=y.repeat(counts)
    )
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-6)
    assert_array_equal(weighted.predict(X), repeated.predict(X))


def test_a_rare_cluster_in_many_rows_is_kept():
    X, _ = groups(0, [[0, 0], [9, 0], [0, 14]], [60_000, 50_000, 20])
    assert sorted(np.bincount(fit(X).predict(X)))[-3] == 20


def test_rounded_answers_make_no_spikes():
    X, y = groups(0, [[3.8, 2.2] * 2, [2.2, 3.8] * 2], 400, 0.7)
    model = fit(X.round().clip(1, 5))
    assert (model.weights_ > 0.01).sum() == 2
    assert agreement(model, X, y) > 0.85


@pytest.mark.parametrize(("n", "d"), [(500, 20), (30, 20), (100, 50)])
def test_it_counts_clusters_in_many_columns(n, d):
    assert (fit(groups(0, [[0] * d, [1.5] * d], n)[0]).weights_ > 0.01).sum() == 2


def test_tight_clusters_beside_a_broad_one_keep_their_widths():
    X, _ = groups(0, [[0, 0], [0.1, 0], [900, 900]], 300, [[0.01], [0.01], [1]])
    assert_allclose(np.sort(sds(fit(X, 3)), axis=0) / [[0.01], [0.01], [1]], 1, atol=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_column_keeps_its_rare_and_its_narrow_clusters(seed):
    rng = np.random.default_rng(seed)
    shapes = [(0, 1, 4500), (0.5, 0.01, 300), (7, 0.1, 20), (1e5, 1, 200)]
    parts = [rng.normal(*shape) for shape in shapes]
    X = np.concatenate([*parts, [np.nan] * 50])[:, None]
    model = BayesianGaussianMixture(10, random_state=seed)
    model.fit(X, sample_weight=rng.integers(1, 3, len(X)))
    found = np.sort(model.means_[model.weights_ > 1e-3, 0])
    assert_allclose(found, [part.mean() for part in parts], atol=0.1)
