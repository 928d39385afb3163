import json
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.metrics import adjusted_rand_score

import gaussmix
from gaussmix import GaussianMixture, GaussianMixtureClassifier, GaussianMixtureSearch
from tests.generators import sheets, with_blanks

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.DegenerateDataWarning")


def low_rank(k=3, **options):
    return GaussianMixture(k, covariance_type="lowrank", random_state=0, **options)


def dense(model):
    return GaussianMixture.from_parameters(model.weights_, model.means_, model.covariances_)


@pytest.mark.parametrize("blank", [0.0, 0.15])
@pytest.mark.parametrize(("seed", "rank", "apart"), [(0, 1, 12), (1, 3, 0), (2, 6, 12)])
def test_it_finds_the_clusters_their_rank_and_the_residuals(seed, rank, apart, blank):
    X, y, residuals = sheets(seed, 1800, rank=rank, apart=apart)
    model = low_rank().fit(with_blanks(X, blank))
    assert adjusted_rand_score(y, model.predict(X)) > (0.99 if apart else 0.95)
    assert model.loadings_.shape == (3, 40, rank)
    assert_allclose(model.residual_variances_, residuals, rtol=0.25)
    assert np.diff(model.lower_bounds_).min() > -1e-9
    assert model.n_parameters_ == 2 + 3 * (40 + 40 * rank - rank * (rank - 1) // 2) + 40


@pytest.mark.parametrize("seed", range(3))
def test_blanks_do_not_hide_the_lesser_factors(seed):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(4, 30)) * [[30], [10], [3], [1]]
    X = rng.normal(size=(800, 4)) @ loadings + rng.normal(size=(800, 30))
    whole, holed = (low_rank(1).fit(table[:600]) for table in (X, with_blanks(X, 0.2)))
    assert holed.loadings_.shape[2] >= whole.loadings_.shape[2] == 4
    assert holed.score(X[600:]) > whole.score(X[600:]) - 0.5


def test_one_component_is_factor_analysis():
    X = sheets(0, k=1)[0]
    peer = FactorAnalysis(3, tol=1e-8, svd_method="lapack").fit(X)
    model = low_rank(1, rank=3, tol=1e-12).fit(X)
    assert_allclose(model.covariances_[0], peer.get_covariance(), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_round", [False, True])
def test_few_columns_converge_and_never_lose(seed, is_round):
    rng = np.random.default_rng(seed)
    shapes = np.eye(3) + (not is_round) * rng.normal(size=(3, 3, 3))
    X = np.vstack(rng.normal(size=(3, 300, 3)) @ shapes + 8 * np.eye(3)[:, None])
    model = GaussianMixture(3, covariance_type="lowrank", random_state=0).fit(X)
    assert model.converged_
    assert model.n_iter_ < 500
    assert np.diff(model.lower_bounds_).min() > -1e-9


def test_pixels_get_one_residual_variance_as_in_probabilistic_pca():
    X = load_digits().data
    model = low_rank(1, rank=5, tol=1e-12, noise=False).fit(X)
    expected = PCA(5).fit(X).get_covariance() * (1 - 1 / len(X))
    assert_allclose(model.covariances_[0], expected, atol=1e-4)


def test_the_digits_are_clustered():
    X, y = load_digits(return_X_y=True)
    assert adjusted_rand_score(y, low_rank(10).fit_predict(X)) > 0.78


def test_the_fit_depends_on_neither_units_nor_threads():
    X, y, _ = sheets(0)
    units = 10.0 ** np.linspace(-4, 4, 40)
    plain, scaled = (low_rank().fit(rows, init_labels=y) for rows in (X, X * units + 1e3 * units))
    assert_allclose(scaled.residual_variances_, plain.residual_variances_ * units**2, rtol=1e-5)
    X = sheets(0, 6000)[0]
    assert_array_equal(*(low_rank(n_jobs=n).fit(X).loadings_ for n in (1, 3)))


def test_a_weight_is_so_many_copies():
    X, y, _ = sheets(0)
    copies = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = low_rank(tol=1e-10).fit(X, sample_weight=copies, init_labels=y)
    repeated = low_rank(tol=1e-10).fit(X.repeat(copies, 0), init_labels=y.repeat(copies))
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-5)


def test_every_question_has_the_dense_answer():
    X = sheets(0, apart=2)[0]
    model, rows = low_rank().fit(X), with_blanks(X[:50], 0.7)
    twin, given = dense(model), {0: 1.0, 7: -2.0, 9: 0.5}
    for method in "score_samples", "predict_proba", "impute":
        assert_allclose(getattr(model, method)(rows), getattr(twin, method)(rows), atol=1e-9)
    for derive in (lambda m: m.conditional(given), lambda m: m.marginal([5, 2])):
        for name in "weights_", "means_", "covariances_", "precisions_cholesky_", "precisions_":
            assert_allclose(getattr(derive(model), name), getattr(derive(twin), name), atol=1e-9)
    assert_allclose(model.marginal(3).ppf([0.1, 0.7]), twin.marginal(3).ppf([0.1, 0.7]))
    drawn, labels = model.sample(60_000)
    assert_allclose(np.bincount(labels) / len(labels), model.weights_, atol=0.01)
    assert_allclose(np.cov(drawn[labels == 1].T), model.covariances_[1], atol=0.4)
    assert (model.sample(5, component=2)[1] == 2).all()


@pytest.mark.parametrize(("n", "d", "rank"), [(60, 200, 2), (150, 30, 5), (3000, 100, 3)])
def test_outliers_are_flagged_at_no_more_than_the_rate(n, d, rank):
    X = sheets(0, n + 10_000, d, rank=rank, apart=40)[0]
    model = low_rank(rank=rank).fit(X[:n])
    assert model.is_outlier(X[n:], rate=0.01).mean() < 0.015
    assert model.is_outlier(with_blanks(X[n:], 0.3), rate=0.01).mean() < 0.015
    assert model.is_outlier(X[:20] + np.random.default_rng(1).normal(0, 3, (20, d))).all()


def test_far_rows_go_to_the_noise():
    X, y, residuals = sheets(0)
    junk = np.random.default_rng(1).uniform(-300, 300, (8, 40))
    model = low_rank().fit(np.vstack([X, junk]))
    assert model.noise_weight_ == pytest.approx(8 / 908, rel=0.01)
    assert adjusted_rand_score(y, model.predict(X)) > 0.98
    assert_allclose(model.residual_variances_, residuals, rtol=0.3)
    assert model.is_outlier(junk).all()
    assert model.conditional({0: 0.0}).noise_weight_ > 0


@pytest.mark.parametrize("noise", [False, True])
def test_a_saved_model_carries_on_bit_for_bit(tmp_path, noise):
    X = sheets(0, 3000)[0]
    model, path = low_rank(noise=noise).partial_fit(X[:400]), tmp_path / "model.json"
    first = model.score(X)
    model.partial_fit(X[400:500]).save(path)
    loaded = gaussmix.load(path)
    for batch in np.split(X[500:], 25):
        assert_array_equal(loaded.partial_fit(batch).loadings_, model.partial_fit(batch).loadings_)
    assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    best = low_rank(noise=noise).fit(X).score(X)
    assert best - model.score(X) < (best - first) / 5

    document = json.loads(path.read_text())
    assert document.get("covariances") is None
    for field, value in [("loadings", None), ("residual_variances", [0.0] * 40)]:
        path.write_text(json.dumps(document | {field: value}))
        with pytest.raises(ValueError, match=field):
            gaussmix.load(path)


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
def test_other_starts_and_a_warm_one(init_params):
    X = sheets(0, apart=40)[0]
    model = low_rank(rank=3, init_params=init_params, n_init=3, warm_start=True).fit(X)
    assert model.score(X) > low_rank(1, rank=3).fit(X).score(X) + 1
    assert model.score(X) <= model.fit(X).score(X) + 1e-9
    with pytest.raises(ValueError, match="has changed"):
        model.set_params(rank=2).fit(X)


def test_weights_and_means_can_be_held():
    X, y, _ = sheets(0)
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": [X[y == k][0] for k in range(3)]}
    model = low_rank(fixed=["weights", "means"], **start).fit(X)
    assert_allclose(model.weights_, start["weights_init"])
    assert_array_equal(model.means_, start["means_init"])
    assert np.diff(model.lower_bounds_).min() > -1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 40}, "less than the number of columns"),
        ({"rank": 0}, "'rank' parameter"),
        ({"fixed": "covariances"}, "only weights and means"),
        ({"precisions_init": np.ones((3, 40))}, "precisions_init"),
    ],
)
def test_what_it_cannot_do_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        low_rank(**options).fit(sheets(0)[0])


@pytest.mark.parametrize("rank", ["auto", 1])
@pytest.mark.parametrize("seed", range(12))
def test_awkward_tables_give_a_sound_model(seed, rank):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([3, 8, 40, 300]), rng.choice([2, 5, 60] if rank == 1 else [1, 3, 60])
    X = rng.normal(size=(n, d)).round(rng.choice([0, 9]))
    X[:, -1] = [X[:, -1], X[:, 0], 7.0][seed % 3]
    X[: n // 2] = X[0] if seed % 2 else X[: n // 2]
    X[1:][rng.random((n - 1, d)) < 0.2 * (seed % 4 == 0)] = np.nan
    model = low_rank(min(n, 4), rank=rank).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert np.isfinite(model.sample(5)[0]).all()
    assert model.is_outlier(X).mean() < 0.5


def test_nothing_is_as_large_as_one_covariance(tmp_path):
    X, y, _ = sheets(0, 120, 4000, rank=2, apart=100)
    low_rank().fit(X[:, :40]).impute(X[:2, :40])  # Compiling takes memory too.
    tracemalloc.start()
    model = low_rank().fit(X)
    model.summary(), model.sample(9), model.is_outlier(X), model.conditional({0: 1}).marginal(0)
    model.save(tmp_path / "model.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 2
    assert adjusted_rand_score(y, model.predict(X)) == 1


def test_the_search_considers_it_on_a_wide_table():
    X, y, _ = sheets(0, d=60)
    search = GaussianMixtureSearch(random_state=0).fit(X)
    assert (search.covariance_type, search.loadings_.shape) == ("lowrank", (3, 60, 3))
    assert search.results_["bic"][0] == pytest.approx(search.bic(X))
    assert adjusted_rand_score(y, search.predict(X)) > 0.98


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(3))
def test_a_stream_takes_one_row_at_a_time(seed, dtype):
    X = sheets(seed, 400)[0].astype(dtype)
    first = (model := low_rank().partial_fit(X[:300])).score(X)
    for row in X[300:]:
        model.partial_fit(row[None])
    assert model.score(X) > first - 1  # The newest rows weigh more, which costs a little.


@pytest.mark.parametrize(("other", "d"), [("lowrank", 40), ("diag", 40), ("lowrank", 100)])
def test_classes_learn_from_unlabelled_rows(other, d):
    X, y, _ = sheets(0, d=d)
    types = {0: "lowrank", 1: "lowrank", 2: other}
    model = GaussianMixtureClassifier(1, covariance_type=types, unlabelled=-1, random_state=0)
    assert model.fit(X, np.where(np.arange(len(y)) < 150, y, -1)).score(X, y) > 0.97
