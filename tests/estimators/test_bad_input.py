import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gaussmix import BayesianGaussianMixture, GaussianMixture
from tests.hard_inputs import three


@pytest.fixture
def frame():
    return pd.DataFrame(three(0)[0], columns=["a", "b", "c"])


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e200])
def test_an_unusable_cell_is_named(frame, value):
    model = GaussianMixture().fit(frame)
    frame.loc[17, "b"] = value
    for method in (GaussianMixture().fit, model.predict, model.score, model.bic, model.impute):
        with pytest.raises(ValueError, match=r"infinity.*row 17, column 'b'"):
            method(frame)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_text_column_is_named(library):
    with pytest.raises(ValueError, match="Column 'town' is not numeric: row 1 holds 'Oslo'"):
        GaussianMixture().fit(library({"x": [1.0, 2, 3], "town": ["7", "Oslo", "Rome"]}))


def test_a_date_column_is_named(frame):
    frame["when"] = pd.Timestamp("2020-01-01")
    with pytest.raises(ValueError, match="Column 'when' holds dates"):
        GaussianMixture().fit(frame)


def test_an_all_blank_column_is_named(frame):
    with pytest.raises(ValueError, match="blank in column 'c'"):
        GaussianMixture().fit(frame.assign(c=np.nan))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], "row 1 has -2"),
        ([1, 1, np.nan], "row 2"),
        ([0, 0, 0], "zero"),
        ([1, 1], "shape"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture().fit([[1], [2], [4]], sample_weight=weights)


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 0},
        {"n_components": 2.0},
        {"n_components": 5000},
        {"covariance_type": "round"},
        {"tol": np.nan},
        {"reg_covar": -1},
        {"noise": "yes"},
        {"weight_prior": np.inf},
        {"n_jobs": 0},
        {"random_state": "seed"},
        {"fixed": "mean"},
        {"fixed": "means"},
        {"fixed": {"means": [4]}},
    ],
)
def test_a_bad_parameter_is_named(frame, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GaussianMixture(**options).fit(frame)


def test_shared_covariances_cannot_be_fixed_one_by_one(frame):
    with pytest.raises(ValueError, match="all the covariances or none"):
        GaussianMixture(2, covariance_type="tied", fixed={"covariances": [0]}).fit(frame)


def test_the_wrong_width_is_refused():
    with pytest.raises(ValueError, match=r"X has 2 features, but .* is expecting 3"):
        GaussianMixture().fit(three(0)[0]).predict([[1, 2]])


def test_a_model_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match=r"n_components=5 on 200000 columns needs .* GB"):
        GaussianMixture(5).fit(np.zeros((5, 200_000)))


def test_a_failed_fit_leaves_the_earlier_one_whole(frame):
    model = GaussianMixture(3, random_state=0).fit(frame)
    labels = model.predict(frame)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((10, 5), np.inf))
    assert_array_equal(model.predict(frame), labels)


def test_a_warm_start_refuses_another_size(frame):
    model = GaussianMixture(3, warm_start=True).fit(frame)
    with pytest.raises(ValueError, match="has changed since the last fit"):
        model.set_params(n_components=2).fit(frame)


def test_a_stream_refuses_another_family(frame):
    model = GaussianMixture(3, covariance_type="VVI").partial_fit(frame)
    with pytest.raises(ValueError, match="has changed since the last fit"):
        model.set_params(covariance_type="VVV").partial_fit(frame)


def test_attributes_set_by_hand_are_checked_against_the_rows_and_each_other():
    model = GaussianMixture(covariance_type="diag")
    model.weights_, model.means_ = np.ones(1), np.zeros((1, 2))
    model.covariances_ = model.precisions_cholesky_ = np.ones((1, 2))
    with pytest.raises(ValueError, match="is expecting 2 features"):
        model.predict(np.zeros((5, 30)))
    model.weights_ = np.full(2, 0.5)
    with pytest.raises(ValueError, match="the same components"):
        model.predict(np.zeros((5, 2)))


def test_a_posterior_cut_short_by_hand_is_refused(frame):
    model = BayesianGaussianMixture(6, random_state=0).fit(frame)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        setattr(model, name, getattr(model, name)[:3])
    with pytest.raises(ValueError, match="the same components"):
        model.predict(frame)


def test_a_single_series_gets_scikit_learns_advice(frame):
    with pytest.raises(ValueError, match="2-dimensional"):
        GaussianMixture().fit(frame["a"])


def test_absurdly_small_units_are_refused(frame):
    with pytest.raises(ValueError, match="column 'b' differ by under"):
        GaussianMixture().fit(frame * [1, 1e-160, 1])


def test_only_values_that_were_given_can_be_fixed(frame):
    model = GaussianMixture(2, means_init=np.zeros((2, frame.shape[1])), fixed=["means", "weights"])
    with pytest.raises(ValueError, match=r"holds the weights .* give weights_init"):
        model.fit(frame)
    with pytest.raises(ValueError, match=r"'fixed' parameter .* Got True"):
        model.set_params(fixed=True).fit(frame)


@pytest.mark.parametrize("dtype", [float, np.float32, int, "Int64", object])
def test_a_frame_gives_its_arrays_fit_and_keeps_its_names(dtype):
    X = np.random.default_rng(0).integers(0, 1000, (60, 2))
    frame = pd.DataFrame(X, columns=["a", "b"]).astype(dtype)
    model, bare = (GaussianMixture(2, random_state=0).fit(each) for each in (frame, X))
    np.testing.assert_allclose(model.means_, bare.means_)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    assert not hasattr(model.fit(X), "feature_names_in_")
