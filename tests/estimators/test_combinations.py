"""Family × weights × blanks × noise × where the rows lie × save and load. The GPU's are apart."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaussmix
from gaussmix.model.components.gaussian.families import ALIASES, NAMES
from tests.generators import clusters, with_blanks

METHODS = ["predict", "predict_proba", "score_samples", "is_outlier"]


def table(weights, blanks, far_row):
    X, y = clusters(4, 600, 3, 3, spread=9)
    X = with_blanks(X, 0.08 * blanks)
    X[5] = 500 if far_row else X[5]
    return X, y, np.random.default_rng(0).integers(1, 4, len(X)) if weights else None


def check_everywhere(model, X, y, weights, tmp_path):
    """Other homes for the rows, and a trip through a file, change nothing."""
    expected = [getattr(model.fit(X, y, sample_weight=weights), name)(X) for name in METHODS]
    model.save(tmp_path / "model.json")
    loaded = gaussmix.load(tmp_path / "model.json")
    np.save(tmp_path / "rows.npy", X)
    for name, values in zip(METHODS, expected, strict=True):
        assert_array_equal(getattr(loaded, name)(X), values)
    for rows in (np.load(tmp_path / "rows.npy", mmap_mode="r"), da.from_array(X, (250, -1))):
        with dask.config.set(scheduler="synchronous"):
            model.fit(rows, y, sample_weight=weights)
            for name, values in zip(METHODS, expected, strict=True):
                assert_allclose(
                    np.asarray(getattr(model, name)(rows)), values, rtol=1e-4, atol=1e-4
                )


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("blanks", [False, True])
@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("family", NAMES)
def test_the_mixture(family, weights, blanks, noise, tmp_path):
    model = gaussmix.GaussianMixture(3, covariance_type=family, random_state=0)
    check_everywhere(model, *table(weights, blanks, noise), tmp_path)
    assert (model.noise_weight_ > 0) == noise


@pytest.mark.parametrize("kind", ALIASES)
@pytest.mark.parametrize("name", ["BayesianGaussianMixture", "GaussianMixtureClassifier"])
def test_the_others_with_everything_at_once(name, kind, tmp_path):
    size = 1 if "Classifier" in name else 5
    model = getattr(gaussmix, name)(size, covariance_type=kind, random_state=0)
    check_everywhere(model, *table(weights=True, blanks=True, far_row=True), tmp_path)
    assert model.is_outlier(np.full((1, 3), 500.0))[0]


def test_the_search_with_everything_at_once(tmp_path):
    model = gaussmix.GaussianMixtureSearch(range(2, 5), ["VVV", "EEI"], random_state=0)
    check_everywhere(model, *table(weights=True, blanks=True, far_row=True), tmp_path)
    assert (model.best_estimator_.n_components, model.noise_weight_ > 0) == (3, True)


def test_the_variational_class_refuses_the_other_families():
    with pytest.raises(ValueError, match="must be a str among"):
        gaussmix.BayesianGaussianMixture(covariance_type="VEV").fit(table(False, False, False)[0])
