"""Other people's code, which expects scikit-learn's own classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix
from gaussmix.model.components.gaussian.families import ALIASES, NAMES
from tests.generators import clusters

X = clusters(0, 400, 4, 3)[0]
WITH_TYPOS = np.vstack([X, [[900, 0, 0, 0], [0, -700, 0, 0]]])
CLASSES = "GaussianMixture", "BayesianGaussianMixture"


def twin(model):
    """scikit-learn's class of the same name, with the same attributes."""
    peer = getattr(sklearn.mixture, type(model).__name__)()
    vars(peer).update(vars(model))
    return peer


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_passes_for_its_namesake_alone(name):
    model = getattr(gaussmix, name)()
    assert [other for other in CLASSES if isinstance(model, getattr(sklearn.mixture, other))] == [
        name
    ]


def test_fisher_vectors_equal_those_of_its_own_class():
    from skimage.feature import fisher_vector

    model = gaussmix.GaussianMixture(3, covariance_type="diag", random_state=0).fit(X)
    assert_allclose(fisher_vector(X[:50], model), fisher_vector(X[:50], twin(model)), atol=1e-10)


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("kind", ALIASES)
def test_private_readers_give_its_values(name, kind):
    model = getattr(gaussmix, name)(3, covariance_type=kind, random_state=0)
    peer = twin(model.fit(pd.DataFrame(X, columns=list("abcd"))))
    assert_allclose(model._estimate_log_weights(), peer._estimate_log_weights())
    for reader in "_estimate_log_prob", "_estimate_weighted_log_prob":
        assert_allclose(getattr(model, reader)(X), getattr(peer, reader)(X))
    for reader in "_estimate_log_prob_resp", "_e_step":
        for ours, theirs in zip(getattr(model, reader)(X), getattr(peer, reader)(X), strict=True):
            assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("kind", ["VEV", "lowrank"])
def test_private_readers_agree_with_the_public_ones_under_noise(kind):
    model = gaussmix.GaussianMixture(3, covariance_type=kind, noise=True).fit(WITH_TYPOS)
    densities, log_shares = model._estimate_log_prob_resp(WITH_TYPOS)
    assert_allclose(densities, model.score_samples(WITH_TYPOS))
    assert_allclose(np.exp(log_shares), model.predict_proba(WITH_TYPOS), atol=1e-9)


@pytest.mark.parametrize("name", CLASSES)
def test_an_overridden_step_is_refused(name):
    class Custom(getattr(gaussmix, name)):
        def _m_step(self, X, log_resp):
            raise AssertionError

    class Harmless(getattr(gaussmix, name)):
        def _own_helper(self):
            return self.n_components

    with pytest.raises(TypeError, match="Custom overrides _m_step"):
        Custom(2).fit(X)
    patched = Harmless(2).fit(X)
    patched._estimate_log_prob = lambda X: 0
    with pytest.raises(TypeError, match="_estimate_log_prob"):
        patched.predict(X)


@pytest.mark.parametrize("kind", ALIASES)
@pytest.mark.parametrize("matrices", ["covariances_", "precisions_cholesky_"])
def test_a_model_built_by_hand_needs_one_set_of_matrices(kind, matrices):
    fitted = gaussmix.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    built = gaussmix.GaussianMixture(3, covariance_type=kind, random_state=0)
    built.weights_, built.means_ = fitted.weights_, fitted.means_
    with pytest.raises(ValueError, match="covariances_ or precisions_cholesky_"):
        built.predict(X)
    setattr(built, matrices, getattr(fitted, matrices))
    assert_allclose(built.score_samples(X), fitted.score_samples(X))
    assert_allclose(built.sample(20)[0], fitted.sample(20)[0])


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("kind", [*ALIASES, *NAMES, "lowrank"])
def test_its_own_class_scores_alike(kind, noise):
    model = gaussmix.GaussianMixture(3, covariance_type=kind, noise=noise, random_state=0)
    peer = model.fit(WITH_TYPOS if noise else X).to_sklearn()
    assert type(peer) is sklearn.mixture.GaussianMixture
    assert b"gaussmix" not in pickle.dumps(peer)
    assert_allclose(peer.score_samples(WITH_TYPOS), model.score_samples(WITH_TYPOS))
    assert_array_equal(peer.predict_proba(X)[:, :3].argmax(axis=1), model.predict(X))
    assert peer.sample(5)[0].shape == (5, 4)


@pytest.mark.parametrize(
    "model",
    [
        *(gaussmix.GaussianMixture(3, covariance_type=kind, noise=False) for kind in ALIASES),
        *(gaussmix.GaussianMixture(3, covariance_type=k, noise=True) for k in ("EVI", "lowrank")),
        gaussmix.BayesianGaussianMixture(5),
        gaussmix.GaussianMixtureSearch([3], ["VEV", "EEI"]),
    ],
)
def test_it_serves_through_onnx(model):
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    peer = (
        model.set_params(random_state=0)
        .fit(WITH_TYPOS if vars(model).get("noise") is True else X)
        .to_sklearn()
    )
    graph = to_onnx(peer, X[:1], options={"score_samples": True})
    labels, _, scores = InferenceSession(graph.SerializeToString()).run(None, {"X": X})
    assert_allclose(scores.ravel(), model.score_samples(X), rtol=1e-6)
    assert (labels.ravel() == model.predict(X)).mean() > 0.99
