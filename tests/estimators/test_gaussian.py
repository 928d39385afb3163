import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gaussmix import GaussianMixture
from tests import naive
from tests.generators import clusters, compact, draw, full_start, random_parameters, with_blanks
from tests.hard_inputs import agreement, three
from tests.reference import EXAMPLES, needs_reference, read_json

TYPES = ["full", "tied", "diag", "spherical"]
ATTRIBUTES = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
unconverged = pytest.mark.filterwarnings("ignore:Best performing")


def problem(kind, n=400, d=3, k=3, seed=0):
    rng = np.random.default_rng(seed)
    weights, means, covariances = random_parameters(rng, k, d, kind, spread=4)
    X, _ = draw(rng, n, weights, means, covariances)
    start = full_start(weights, means + rng.normal(0, 0.5, means.shape), covariances, kind)
    return X, {"n_components": k, "covariance_type": kind, **start}


def assert_same_fit(model, other, tolerance=1e-9):
    for name in ATTRIBUTES:
        assert_allclose(getattr(model, name), getattr(other, name), tolerance, tolerance)


@unconverged
@pytest.mark.parametrize(("max_iter", "tol"), [(1, 0), (7, 0), (100, 1e-4)])
@pytest.mark.parametrize(("n", "d"), [(400, 3), (30_000, 11)])
@pytest.mark.parametrize("kind", TYPES)
def test_textbook_mode_equals_scikit_learn(kind, n, d, max_iter, tol):
    X, options = problem(kind, n, d)
    options |= {"reg_covar": 1e-3, "max_iter": max_iter, "tol": tol}
    ours = GaussianMixture(accelerate=False, **options).fit(X)
    theirs = sklearn.mixture.GaussianMixture(**options).fit(X)
    assert_same_fit(ours, theirs)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    trace = getattr(theirs, "lower_bounds_", [theirs.lower_bound_])  # new in scikit-learn 1.7
    assert len(ours.lower_bounds_) == ours.n_iter_
    assert_allclose(ours.lower_bounds_[-len(trace) :], trace, rtol=1e-9)
    for method in ("predict", "predict_proba", "score_samples", "score", "aic", "bic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-9, 1e-9)


@needs_reference
@unconverged
def test_textbook_mode_reproduces_the_published_trace():
    X = pd.read_csv(EXAMPLES / "em3d.csv").to_numpy()[:, :3]
    start = full_start(
        [0.5, 0.5], [X.min(axis=0), X.max(axis=0)], np.array([np.eye(3)] * 2), "full"
    )
    options = {"reg_covar": 0, "accelerate": False, "tol": 0, **start}
    for done, means in enumerate(read_json("tutorial/em3d.json")["mean_trace"], 1):
        assert_allclose(
            GaussianMixture(2, max_iter=done, **options).fit(X).means_.ravel(), means, atol=1e-8
        )
    weight = GaussianMixture(2, max_iter=100, **options).fit(X).weights_[0]
    assert weight == pytest.approx(0.7987220297951044, abs=1e-10)


@unconverged
@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_integer_weights_equal_repeated_rows(kind, accelerate):
    X, options = problem(kind)
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = np.repeat(X, counts, axis=0)
    options |= {"max_iter": 8, "tol": 0, "accelerate": accelerate}
    weighted = GaussianMixture(**options).fit(X, sample_weight=counts)
    assert_same_fit(weighted, GaussianMixture(**options).fit(repeated))
    for method in (weighted.score, weighted.aic, weighted.bic, weighted.icl):
        assert method(X, sample_weight=counts) == pytest.approx(method(repeated))


@unconverged
@pytest.mark.parametrize("kind", TYPES)
def test_an_iteration_with_blanks_is_exact(kind):
    rng = np.random.default_rng(0)
    truth = random_parameters(rng, 3, 4, kind, spread=4)
    X = with_blanks(draw(rng, 300, *truth)[0], 0.25)
    counts, sums, squares, _ = naive.e_step(X, np.ones(len(X)), *truth)
    scatters = squares - sums[:, :, None] * sums[:, None] / counts[:, None, None]
    expected = compact(scatters / counts[:, None, None], "diag" if kind == "spherical" else kind)
    expected = {"tied": scatters.sum(axis=0) / len(X), "spherical": expected.mean(axis=1)}.get(
        kind, expected
    )
    options = {"reg_covar": 0, "accelerate": False, "max_iter": 1, **full_start(*truth, kind)}
    model = GaussianMixture(3, covariance_type=kind, **options).fit(X)
    assert_allclose(model.means_, truth[1] + sums / counts[:, None], atol=1e-10)
    assert_allclose(model.covariances_, expected, atol=1e-10)


def test_blanks_that_depend_on_other_cells_bias_nothing():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 20_000)
    X[X[:, 0] > 0, 1] = np.nan
    model = GaussianMixture().fit(X)
    assert_allclose(model.means_[0], 0, atol=0.04)
    assert_allclose(model.covariances_[0], [[1, 0.8], [0.8, 1]], atol=0.04)
    assert_allclose(model.impute([[2, np.nan], [1, 5]]), [[2, 1.6], [1, 5]], atol=0.08)


@pytest.mark.parametrize("kind", TYPES)
def test_the_default_fit_copes_with_many_blanks(kind):
    X, y = clusters(1, 1500, 8, 4, kind, spread=16)
    X = with_blanks(X, 0.3)
    X[0] = np.nan
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X)
    assert agreement(model, X, y) > 0.97
    assert model.score_samples(X)[0] == pytest.approx(0, abs=1e-10)
    assert_allclose(model.predict_proba(X)[0], model.weights_)
    assert not model.is_outlier(X)[0]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Int32"),
        lambda X: pl.DataFrame(X),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(object),
        lambda X: X[::-1].copy()[::-1],
    ],
)
def test_every_form_of_a_table_gives_the_same_answer(convert):
    X = (three(0)[0] * 8 + 128).round()
    expected = GaussianMixture(3, random_state=0).fit(X)
    model = GaussianMixture(3, random_state=0).fit(convert(X))
    assert_same_fit(model, expected)
    assert_allclose(model.score_samples(convert(X)), expected.score_samples(X))


def test_nulls_in_frames_are_blanks():
    X = with_blanks(three(0)[0].round(), 0.05)
    expected = GaussianMixture(3, random_state=0).fit(X)
    for frame in (pd.DataFrame(X).astype("Int64"), pl.DataFrame(X).fill_nan(None).cast(pl.Int32)):
        assert_same_fit(GaussianMixture(3, random_state=0).fit(frame), expected)


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("blank", [0.0, 0.1])
def test_scikit_learns_starts_work(method, blank):
    X, y = three(0)
    model = GaussianMixture(3, init_params=method, n_init=6, random_state=0)
    assert agreement(model.fit(with_blanks(X, blank)), X, y) > 0.99


def test_a_start_from_labels_keeps_their_order():
    X, y = three(0)
    names = np.array(["c", "a", "b"])[y]
    assert_array_equal(GaussianMixture(3).fit_predict(X, init_labels=names), np.array([2, 0, 1])[y])
    few = np.where(np.arange(len(y)) < 60, y, -1)
    assert_array_equal(GaussianMixture(3).fit_predict(X, init_labels=few), y)


@unconverged
@pytest.mark.parametrize("kind", TYPES)
def test_two_warm_steps_equal_one_fit_of_two(kind):
    X, _ = clusters(0, 500, 2, 3, spread=3)
    options = {"covariance_type": kind, "random_state": 0}
    warm = GaussianMixture(3, max_iter=1, warm_start=True, **options).fit(X).fit(X)
    assert_same_fit(warm, GaussianMixture(3, max_iter=2, **options).fit(X))


def test_the_weight_prior_gives_map_weights():
    X, y = three(0)
    model = GaussianMixture(3, weight_prior=50).fit(X, init_labels=y)
    assert_allclose(model.weights_, (np.bincount(y) + 50) / (len(y) + 150), atol=1e-5)


@pytest.mark.parametrize("name", ["weights", "means", "covariances"])
@pytest.mark.parametrize("components", [True, [1]])
def test_fixed_parameters_stay_and_the_rest_are_optimal(name, components):
    X, options = problem("full", n=2000)
    start = GaussianMixture(max_iter=0, **options).fit(X)
    model = GaussianMixture(fixed={name: components}, tol=1e-13, **options).fit(X)
    held = np.zeros(3, bool)
    held[components] = True
    before, after = getattr(start, f"{name}_"), getattr(model, f"{name}_")
    assert_allclose(after[held], before[held], rtol=1e-12)
    assert held.all() or not np.allclose(after[~held], before[~held])
    assert model.n_parameters_ < start.n_parameters_
    shares = model.predict_proba(X)[:, 0]
    if name != "covariances":
        gaps = X - model.means_[0]
        assert_allclose(model.covariances_[0], (gaps.T * shares) @ gaps / shares.sum(), atol=1e-5)


@pytest.mark.parametrize("kind", TYPES)
def test_a_model_from_parameters_scores_and_samples_as_they_say(kind):
    truth = random_parameters(np.random.default_rng(0), 3, 2, kind)
    model = GaussianMixture.from_parameters(
        *truth[:2], compact(truth[2], kind), kind, random_state=0
    )
    X, y = model.sample(60_000)
    assert_allclose(model.score_samples(X[:50]), naive.log_density(X[:50], *truth))
    for k in range(3):
        assert_allclose(X[y == k].mean(axis=0), truth[1][k], atol=0.05)
        assert_allclose(np.cov(X[y == k].T), truth[2][k], atol=0.07)
    assert set(model.sample(20, component=2)[1]) == {2}


def test_samples_are_new_on_each_call_and_the_same_for_a_seed():
    X, _ = three(0)
    first, second = (GaussianMixture(3, random_state=4).fit(X) for _ in range(2))
    draws = [[model.sample(3)[0] for _ in range(2)] for model in (first, second)]
    assert_array_equal(draws[0], draws[1])
    assert not np.array_equal(*draws[0])


def test_attributes_set_by_hand_take_effect():
    weights, means, covariances = truth = random_parameters(np.random.default_rng(0), 2, 3)
    model = GaussianMixture(2)
    model.weights_, model.means_, model.covariances_ = weights, means, covariances
    model.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(covariances))
    assert_allclose(model.score_samples(means), naive.log_density(means, *truth))


def test_icl_adds_the_cost_of_unsure_assignments():
    X, _ = clusters(0, 500, 2, 3, spread=3)
    model = GaussianMixture(3, random_state=0).fit(X)
    cost = -2 * np.log(model.predict_proba(X).max(axis=1)).sum()
    assert model.icl(X) == pytest.approx(model.bic(X) + cost)


def test_it_works_in_pipelines_grid_searches_and_pickles():
    X, y = three(0)
    pipeline = make_pipeline(
        StandardScaler(), GaussianMixture(random_state=np.random.default_rng(0))
    )
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}).fit(X)
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert agreement(restored, X, y) > 0.99


def test_the_summary_names_the_columns_and_verbose_shows_progress(capsys):
    frame = pd.DataFrame(three(0)[0], columns=["身高", "b", "[bold]c"])
    text = GaussianMixture(3, verbose=2, random_state=0).fit(frame).summary()
    assert all(name in repr(text) for name in [*frame.columns, "3 components", "±"])
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "iteration" in printed.err


@pytest.mark.parametrize("extra", [{}, {"precisions_init": [[[1.0]], [[0.1]]]}])
def test_equal_starting_means_make_a_scale_mixture(extra):
    rng = np.random.default_rng(0)
    X = np.concatenate([rng.normal(0, 1, 700), rng.normal(0, 5, 300)])[:, None]
    model = GaussianMixture(2, means_init=[[0], [0]], fixed="means", **extra).fit(X)
    assert_allclose(model.weights_, [0.7, 0.3], atol=0.05)
    assert_allclose(model.covariances_.ravel(), [1, 25], rtol=0.25)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_given_weights_and_covariances_go_to_the_clusters_they_suit(seed, order):
    rng = np.random.default_rng(seed)
    X = np.concatenate([rng.normal(0, 0.3, 240), rng.normal(8, 2, 60)])[:, None]
    for start in (
        {"weights_init": np.array([0.8, 0.2])[order], "fixed": "weights"},
        {"precisions_init": np.array([[[11.0]], [[0.25]]])[order], "fixed": "covariances"},
    ):
        model = GaussianMixture(2, random_state=seed, **start).fit(X)
        assert_allclose(model.means_[order, 0], [0, 8], atol=0.8)
