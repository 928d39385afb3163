import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError

import gaussmix
from gaussmix import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureClassifier,
    GaussianMixtureRegressor,
    GaussianMixtureSearch,
    TransformedMixture,
)
from gaussmix.model.components.gaussian.families import ALIASES, NAMES

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.SearchLimitWarning")

GROUPS = np.arange(240) % 2
X = pd.DataFrame(
    np.random.default_rng(0).normal(size=(240, 3)) + 5 * GROUPS[:, None], columns=["a", "b", "高"]
)
X.iloc[::17, 1] = np.nan


@pytest.fixture
def reload(tmp_path):
    def reload(model):
        model.save(tmp_path / "model.json")
        return gaussmix.load(tmp_path / "model.json")

    return reload


def state(value):
    """Every attribute, private ones too, so that one added later cannot be left out unnoticed."""
    if isinstance(value, pd.DataFrame):
        return {name: (column.to_numpy(), column.dtype) for name, column in value.items()}
    if hasattr(value, "get_params"):
        kept = {"_stream": None} | vars(value)
        return {name: state(item) for name, item in kept.items() if name != "estimator"} | {
            name: state(getattr(value, name, None)) for name in ("_noise", "_n_rows")
        }
    return [state(item) for item in value] if isinstance(value, list | tuple | range) else value


def assert_same_behaviour(loaded, model):
    assert type(loaded) is type(model)
    assert_equal(state(loaded), state(model))
    assert loaded.summary() == model.summary()
    for method in ("predict", "predict_proba", "score_samples", "is_outlier", "impute"):
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X), strict=True)


@pytest.mark.parametrize("kind", [*ALIASES, *NAMES])
@pytest.mark.parametrize("noise", [False, True])
def test_every_family_scores_and_samples_the_same_bits(reload, kind, noise):
    model = GaussianMixture(2, covariance_type=kind, noise=noise, random_state=0).fit(X)
    model.sample(3)
    loaded = reload(model)
    assert_same_behaviour(loaded, model)
    assert_equal(loaded.sample(5), model.sample(5))
    assert loaded.bic(X) == model.bic(X)


@pytest.mark.parametrize("kind", ALIASES)
@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
def test_a_variational_fit_resumes_the_same(reload, kind, prior):
    options = {"covariance_type": kind, "weight_concentration_prior_type": prior}
    model = BayesianGaussianMixture(3, **options, warm_start=True, random_state=0).fit(X)
    loaded = reload(model)
    assert_same_behaviour(loaded, model)
    assert_equal(state(loaded.fit(X + 0.5)), state(model.fit(X + 0.5)))


@pytest.mark.parametrize("kind", ["full", "diag", "VEV"])
@pytest.mark.parametrize("noise", [False, True])
def test_warm_starts_and_streams_carry_on_the_same(reload, kind, noise):
    options = {"covariance_type": kind, "noise": noise, "random_state": 0}
    model = GaussianMixture(2, **options, warm_start=True).fit(X)
    assert_equal(state(reload(model).fit(X + 0.5)), state(model.fit(X + 0.5)))
    model = GaussianMixture(2, **options).partial_fit(X[:80]).partial_fit(X[80:160])
    assert_equal(state(reload(model).partial_fit(X[160:])), state(model.partial_fit(X[160:])))


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixtureSearch([1, 2, 3, 241], ["full", "EEI"], "icl"),
        GaussianMixtureClassifier({0: 1, 1: 2}, covariance_type="diag", priors={0: 0.2, 1: 0.8}),
        GaussianMixtureRegressor(2),
        TransformedMixture(GaussianMixture(2, noise=True), scale="minmax"),
        TransformedMixture(GaussianMixtureSearch([1, 2, 3], "full"), scale="standard", pca=2),
        TransformedMixture(GaussianMixtureClassifier(1, covariance_type="full"), pca=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators_that_hold_others(reload, model):
    assert_same_behaviour(reload(model.fit(X, GROUPS)), model)


@pytest.mark.parametrize("kind", ["full", "tied", "spherical"])
def test_the_plain_value_outlives_edits_to_its_estimator(kind):
    model = GaussianMixture(2, covariance_type=kind, noise=True, random_state=0).fit(X)
    value, before = model.model_, deepcopy(model)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        getattr(model, name)[...] /= 2
    assert_same_behaviour(GaussianMixture.from_model(value), before)


def test_a_regressor_keeps_the_shape_of_its_targets(reload):
    for y in (GROUPS[:, None], np.c_[GROUPS, X["a"]]):
        model = GaussianMixtureRegressor(1).fit(X[["b"]], y)
        assert_array_equal(reload(model).predict(X[["b"]]), model.predict(X[["b"]]), strict=True)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["01", "1"]),
        np.array(["01", "1"], object),
        np.array([b"a", b"b"]),
        np.array([False, True]),
        np.array([-1, 7], np.int8),
        np.array([1.0, 2.0]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_class_labels_keep_their_type(reload, classes):
    model = GaussianMixtureClassifier(1, covariance_type="diag").fit(X, classes[GROUPS])
    assert_array_equal(reload(model).predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_a_generator_carries_on_where_it_was(reload, source):
    model = GaussianMixture(2, random_state=source(3)).fit(X)
    assert_equal(reload(model).sample(5), model.sample(5))


def test_arguments_survive_but_not_those_about_the_machine(reload, tmp_path):
    start = {"means_init": np.array([[0.0] * 3, [5.0] * 3]), "fixed": {"means": [1]}}
    model = GaussianMixture(2, **start, n_jobs=1).fit(X)
    assert_equal(reload(model).get_params(), model.get_params() | {"n_jobs": None})

    y = np.where(np.arange(len(X)) < 40, GROUPS, np.nan)
    model = GaussianMixtureClassifier(1, covariance_type="diag", unlabelled=np.nan).fit(X, y)
    assert np.isnan(reload(model).unlabelled)
    loaded = gaussmix.load(tmp_path / "model.json", n_jobs=2)
    assert [part.n_jobs for part in (loaded, *loaded.estimators_)] == [2, 2, 2]


def test_a_model_given_by_its_parameters(reload):
    model = GaussianMixture.from_parameters([1, 0], [[0], [1]], [1, 2], "spherical")
    assert_equal(state(reload(model)), state(model))


def test_the_file_is_strict_json_and_does_not_grow_with_the_rows(tmp_path):
    path, sizes = tmp_path / "model.json", []
    for copies in (1, 50):
        GaussianMixtureSearch([1, 2], "diag").fit(pd.concat([X] * copies)).save(path)
        document = json.loads(path.read_bytes(), parse_constant=pytest.fail)
        sizes.append(path.stat().st_size)
    assert document["columns"] == list(X.columns)
    assert sizes[1] < 2 * sizes[0]


def test_a_variational_model_made_by_hand_is_not_saved_as_an_unreadable_file(reload):
    fitted, model = GaussianMixture(2).fit(X), BayesianGaussianMixture(2)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        setattr(model, name, getattr(fitted, name))
    with pytest.raises(ValueError, match="set by hand"):
        reload(model)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(NotFittedError):
        GaussianMixture().save(path)
    model = GaussianMixtureClassifier(1, covariance_type="diag").fit(X, GROUPS)
    model.classes_ = np.array([1j, 2j], object)
    with pytest.raises(ValueError, match="cannot hold 1j"):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
