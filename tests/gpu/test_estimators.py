import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gaussmix import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureClassifier,
    GaussianMixtureRegressor,
    GaussianMixtureSearch,
)
from gaussmix.engines.cuda import host, placement
from tests.generators import clusters, sheets, with_blanks
from tests.gpu.cases import DEVICE, needs_a_card


@pytest.fixture
def on_card(monkeypatch):
    """Makes tensors that count as lying on a card, which in the interpreter none does."""
    if DEVICE == "cpu":
        card = host._DLPACK_CUDA, 0
        monkeypatch.setattr(torch.Tensor, "__dlpack_device__", lambda self: card)
    return lambda array: torch.as_tensor(array, device=DEVICE)


def assert_same_fit(found, expected, tolerance=1e-8):
    for name in ("weights_", "means_", "covariances_", "noise_weight_"):
        assert_allclose(getattr(found, name), getattr(expected, name), tolerance, tolerance)


@pytest.mark.parametrize("covariance_type", ["full", "spherical", "VEV"])
def test_a_default_fit_is_the_cpus(covariance_type, on_card):
    X, _ = clusters(0, 200, 9, 2, spread=12)
    X, weights = with_blanks(X, 0.01), np.arange(len(X)) % 3
    model = GaussianMixture(2, covariance_type=covariance_type, random_state=0)
    expected = GaussianMixture(**model.get_params()).fit(X, sample_weight=weights)
    assert_same_fit(model.fit(on_card(X), sample_weight=on_card(weights)), expected)


def test_far_rows_go_to_the_noise(on_card):
    X, _ = clusters(0, 200, 2, 2, spread=12)
    X[:2] = [[1e4, 0], [0, -1e4]]
    model = GaussianMixture(2, random_state=0).fit(on_card(X))
    assert model.noise_weight_ > 0
    assert_same_fit(model, GaussianMixture(2, random_state=0).fit(X))


def test_the_variational_fit_and_the_search_are_the_cpus(on_card):
    X, _ = clusters(0, 100, 2, 2, spread=12)
    for model in (
        BayesianGaussianMixture(n_components=2),
        GaussianMixtureSearch([1, 2, 3], covariance_types="full"),
    ):
        model.set_params(random_state=0)
        assert_same_fit(clone(model).fit(on_card(X)), model.fit(X))


@pytest.mark.parametrize("kind", ["full", "auto"])
def test_the_classifier_answers_on_the_card_unless_its_classes_are_text(on_card, kind):
    X, y = clusters(0, 100, 2, 2, spread=4)
    options = {"n_components": 1, "covariance_type": kind}
    expected = GaussianMixtureClassifier(**options).fit(X, y + 5)
    model = GaussianMixtureClassifier(**options).fit(on_card(X), on_card(y + 5))
    for method in ("predict", "predict_proba", "score_samples", "is_outlier"):
        found = getattr(model, method)(on_card(X))
        assert found.device.type == DEVICE
        assert_allclose(found.cpu(), getattr(expected, method)(X), atol=1e-10)
    assert model.score(on_card(X), on_card(y + 5)) == expected.score(X, y + 5)
    names = np.array(["a", "b"])
    found = model.fit(on_card(X), names[y]).predict(on_card(X))
    assert_array_equal(found, names[expected.predict(X) - 5])


def test_the_regressor_takes_tensors(on_card):
    inputs, target = np.hsplit(clusters(0, 100, 3, 2, spread=12)[0], [2])
    model = GaussianMixtureRegressor(2, random_state=0)
    expected = clone(model).fit(inputs, target).predict(inputs)
    model.set_params(device="cuda").fit(on_card(inputs), on_card(target))
    assert_allclose(model.predict(on_card(inputs)), expected, atol=1e-8)


def test_results_come_back_where_the_rows_were(on_card):
    X, labels = clusters(0, 100, 2, 2, spread=12)
    model = GaussianMixture(2).fit(on_card(X), init_labels=on_card(labels))
    moving = GaussianMixture(2, device="cuda").fit(X, init_labels=labels)
    for method in ("predict", "predict_proba", "score_samples", "is_outlier", "impute"):
        expected, found = getattr(model, method)(X), getattr(model, method)(on_card(X))
        assert found.device.type == DEVICE
        assert_allclose(found.cpu(), expected, atol=1e-10)
        found = getattr(moving, method)(X)
        assert (type(found), found.dtype) == (np.ndarray, expected.dtype)
        assert_allclose(found, expected, atol=1e-10)
    assert model.icl(on_card(X)) == pytest.approx(model.icl(X), rel=1e-10)
    assert isinstance(model.set_params(device="cpu").predict(on_card(X)), np.ndarray)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(5), "Expected 2D array"),
        (np.ones((0, 2)), "0 sample"),
        (np.ones((5, 3)), "X has 3 features"),
        (np.ones((5, 2), complex), "Complex data"),
        (np.array([[0, 1], [2, np.inf]]), "row 1, column 1 is inf"),
    ],
)
def test_bad_tensors_get_the_usual_errors(X, message, on_card):
    model = GaussianMixture.from_parameters([1.0], [[0.0, 0.0]], [np.eye(2)])
    with pytest.raises(ValueError, match=message):
        model.predict(on_card(X))


def test_without_a_card_there_is_an_error_and_no_fallback(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
        GaussianMixture(device="cuda").fit(np.eye(3))


def test_a_card_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(placement, "current_device", lambda: torch.device("cuda", 0))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla T4")
    with pytest.raises(RuntimeError, match=r"capability 8\.0 .* Tesla T4 has 7\.5"):
        GaussianMixture(device="cuda").fit(np.eye(3))


@needs_a_card
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries_get_their_own_arrays_back(library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    X = clusters(0, 500, 3, 2, spread=12)[0].astype(np.float32)
    theirs = pytest.importorskip(library).asarray(X)
    model = GaussianMixture(2, random_state=0).fit(theirs)
    labels = model.predict(theirs)
    assert type(labels) is type(theirs)
    assert_array_equal(labels.tolist(), model.predict(X))
    classifier = GaussianMixtureClassifier(1, covariance_type="full").fit(theirs, labels)
    assert type(classifier.predict_proba(theirs)) is type(theirs)
    assert classifier.score(theirs, labels) > 0.99


@needs_a_card
@pytest.mark.parametrize(("d", "k", "covariance_type"), [(16, 12, "full"), (40, 64, "diag")])
def test_a_large_float32_fit_converges_to_the_cpus_optimum(d, k, covariance_type):
    X = clusters(0, 400_000, d, k, covariance_type)[0].astype(np.float32)
    found, expected = (
        GaussianMixture(k, covariance_type=covariance_type, random_state=0, device=device).fit(X)
        for device in ("cuda", "cpu")
    )
    assert found.converged_
    assert found.score(X) == pytest.approx(expected.score(X), abs=1e-5)


@pytest.mark.parametrize("blank", [0.0, 0.1])
def test_a_low_rank_fit_is_the_cpus(blank, on_card):
    X = with_blanks(sheets(0, 300, 12)[0], blank)
    model = GaussianMixture(3, covariance_type="lowrank", random_state=0)
    expected = clone(model).fit(X)
    assert_same_fit(model.fit(on_card(X)), expected)
    for method in "score_samples", "impute", "is_outlier":
        found = torch.as_tensor(getattr(model, method)(on_card(X))).cpu()
        assert_allclose(found, getattr(expected, method)(X))
