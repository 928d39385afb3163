"""Each example runs without a warning, and shows what the gallery says it does."""

import runpy
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(monkeypatch):
    def run_example(name):
        monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
        with warnings.catch_warnings(action="error", category=UserWarning):
            return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))

    return run_example


def test_each_example_has_a_test_and_a_small_picture_in_the_gallery():
    gallery = (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    for name in (script.stem for script in ROOT.glob("examples/*.py")):
        assert f"test_{name}" in globals()
        assert f"(images/{name}.png)" in gallery
        assert (ROOT / f"docs/images/{name}.png").stat().st_size < 80_000


def test_clusters(run):
    best = run("clusters")["search"].best_estimator_
    assert (best.n_components, best.covariance_type) == (4, "VVV")


def test_em_steps(run):
    found = run("em_steps")
    first = [[-0.02992749, 0.09146815, 0.03351835], [5.43632719, 5.10518101, 5.44044355]]
    np.testing.assert_allclose(found["means"][1], first, atol=1e-8)
    assert found["model"].weights_[0] == pytest.approx(0.79872, abs=1e-4)


def test_height_weight(run):
    found = run("height_weight")
    assert (found["train_right"], found["test_right"]) == (53, 38)


def test_iris_pairs(run):
    accuracies = run("iris_pairs")["accuracies"].values()
    assert len(accuracies) == 6
    assert min(accuracies) > 0.6
    assert max(accuracies) > 0.95


def test_covariance_types(run):
    found = run("covariance_types")
    assert (np.diff([model.bic(found["X"]) for model in found["models"]]) < 0).all()


def test_dirichlet_process(run):
    found = run("dirichlet_process")
    used = {name: len(set(model.predict(found["X"]))) for name, model in found["models"].items()}
    assert used == {"EM": 3, "Dirichlet process": 2}


def test_likelihood_contours(run):
    found = run("likelihood_contours")
    assert found["model"].score_samples(found["X"]).sum() == pytest.approx(-3388.6875, abs=0.1)


def test_kmeans(run):
    found = run("kmeans")
    assert (found["models"]["k-means"].predict(found["X"]) == found["kmeans"].labels_).all()
    assert found["wrong"]["EM"] == 0
    assert found["wrong"]["k-means"] > 200


def test_two_classes(run):
    found = run("two_classes")
    assert found["classifier"].score(found["X_test"], found["y_test"]) > 0.95


def test_prior_smoothing(run):
    found = run("prior_smoothing")
    heads, tosses = np.cumsum(found["heads"])[1:], found["tosses"]
    for prior, shares in found["estimates"].items():
        np.testing.assert_allclose(shares, (heads + prior) / (tosses + 2 * prior), atol=1e-6)


def test_pca(run):
    assert run("pca")["accuracy"] > 0.95


def test_any_shape(run):
    assert [model.n_clusters_ for model in run("any_shape")["models"]] == [2, 2, 3]
