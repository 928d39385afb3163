import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gaussmix import (
    GaussianMixture,
    GaussianMixtureClassifier,
    GaussianMixtureSearch,
    TransformedMixture,
)
from tests.generators import with_blanks


def near_a_plane(n, d=6, seed=0):
    """Two groups on a plane in d columns of unlike units, and each row's group."""
    rng, groups = np.random.default_rng(seed), np.arange(n) % 2
    plane = np.random.default_rng(1).normal(size=(2, d))
    points = rng.normal(size=(n, 2)) + np.outer(groups, [9, 0])
    return (points @ plane + rng.normal(0, 0.2, (n, d)) + 50) * np.logspace(-2, 3, d), groups


X, GROUPS = near_a_plane(400)


def fit(rows=X, kind="full", **options):
    inner = GaussianMixture(2, covariance_type=kind, random_state=0)
    return TransformedMixture(inner, **options).fit(rows)


def plain(model):
    return GaussianMixture.from_parameters(model.weights_, model.means_, model.covariances_)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_scaling_is_scikit_learns_and_keeps_blanks(scale, scaler):
    rows = np.c_[with_blanks(X, 0.1), np.full(len(X), 7.0)]
    with pytest.warns(UserWarning, match="one value throughout column 6"):
        model = fit(rows, "diag", scale=scale)
    assert_allclose(model.project(rows), scaler().fit_transform(rows), atol=1e-9)


@pytest.mark.parametrize("rows", [X, near_a_plane(30, 50)[0]], ids=["tall", "wide"])
def test_the_axes_are_scikit_learns(rows):
    expected = PCA(2, svd_solver="full").fit_transform(StandardScaler().fit_transform(rows))
    assert_allclose(fit(rows, scale="standard", pca=2).project(rows), expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical", "VEI"])
@pytest.mark.parametrize("pca", [None, 2, 6])
def test_it_is_the_mixture_of_its_attributes_in_the_original_units(kind, pca):
    model = fit(kind=kind, scale="standard", pca=pca)
    rows = X if pca else with_blanks(X, 0.2)
    assert_allclose(model.score_samples(rows), plain(model).score_samples(rows), 1e-7, 1e-9)
    assert_allclose(model.predict_proba(rows), plain(model).predict_proba(rows), atol=1e-9)
    deviance = -2 * plain(model).score_samples(rows).sum()
    assert model.aic(rows) == pytest.approx(deviance + 2 * model.n_parameters_)
    assert plain(model).summary().partition("\n")[2] in model.summary()


def test_samples_include_the_spread_off_the_axes():
    model = fit(scale="standard", pca=1)
    rows, _ = model.sample(40_000, component=1)
    sds = np.sqrt(model.covariances_[1].diagonal())
    assert_allclose((rows.mean(axis=0) - model.means_[1]) / sds, 0, atol=0.03)
    assert_allclose((np.cov(rows.T) - model.covariances_[1]) / np.outer(sds, sds), 0, atol=0.03)
    assert not np.isin(model.sample(5)[0], model.sample(5)[0]).any()


def test_pca_finds_the_groups_despite_blanks():
    rows = with_blanks(X, 0.15)
    rows[0] = np.nan
    model = fit(rows, scale="standard", pca=2)
    assert abs(np.corrcoef(model.predict(rows), GROUPS)[0, 1]) > 0.97
    assert_allclose(model.predict_proba(rows[:1])[0], model.weights_)
    assert model.score_samples(rows[:1]) == pytest.approx(0)


def test_a_row_off_the_axes_is_an_outlier_and_ordinary_rows_are_not():
    model, new = fit(scale="standard", pca=2), near_a_plane(20_000, seed=5)[0]
    assert model.is_outlier(new).mean() < 0.003
    across = np.linalg.svd(StandardScaler().fit_transform(X))[2][-1] * X.std(axis=0)
    moved = X[:20] + 3 * across
    assert_allclose(model.project(moved), model.project(X[:20]), atol=1e-8)
    assert model.is_outlier(moved).all()


def test_a_searchs_results_and_a_classifiers_parts_are_in_the_original_units():
    search = TransformedMixture(GaussianMixtureSearch([1, 2, 3], "full"), scale="minmax", pca=2)
    best = search.fit(X).results_.iloc[0]
    assert best["log_likelihood"] == pytest.approx(search.score_samples(X).sum())
    assert (best["bic"], best["icl"]) == pytest.approx((search.bic(X), search.icl(X)))

    classifier = GaussianMixtureClassifier(1, covariance_type="full")
    model = TransformedMixture(classifier, scale="standard").fit(X, GROUPS)
    assert_array_equal(model.predict(X), GROUPS)
    assert_allclose(model.estimators_[1].means_[0], X[GROUPS == 1].mean(axis=0))
    assert not hasattr(model, "bic")


def test_bad_arguments_and_cells_are_named():
    for options in ({"scale": "robust"}, {"pca": 0}, {"estimator": PCA()}):
        with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter"):
            TransformedMixture(**options).fit(X)
    with pytest.raises(ValueError, match="row 0, column 2 is inf"):
        fit(pca=2).predict([[0, 0, np.inf, 0, 0, 0]])


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks():
    model = TransformedMixture(GaussianMixture(random_state=0), scale="standard", pca=1)
    results = check_estimator(model, on_fail=None)
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []


def test_fit_predict_takes_weights():
    model, weights = fit(scale="standard", pca=2), 1 + np.arange(len(X)) % 3
    labels = clone(model).fit_predict(X, sample_weight=weights)
    assert_array_equal(labels, model.fit(X, sample_weight=weights).predict(X))
