"""Whole numbers are counts. Any other weights stand for their effective number of rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaussmix
from gaussmix import GaussianMixture, GaussianMixtureSearch
from tests.hard_inputs import groups

X, _ = groups(0, [[0, 0], [5, 3]], 250)
WEIGHTS = np.random.default_rng(0).gamma(4, 1, len(X))
EFFECTIVE = WEIGHTS.sum() ** 2 / (WEIGHTS**2).sum()


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1, 2e3, 1e10])
def test_the_scale_of_relative_weights_changes_nothing(scale):
    model = GaussianMixtureSearch(range(1, 5), "full", random_state=0)
    model.fit(X, sample_weight=scale * WEIGHTS)
    expected = 11 * np.log(EFFECTIVE) - 2 * EFFECTIVE * model.score(X, sample_weight=WEIGHTS)
    assert_allclose([model.results_.bic[0], model.bic(X, scale * WEIGHTS)], expected)


def test_the_user_can_say_which_they_are():
    def n_rows(weights, reading):
        return GaussianMixture(2, weights_are=reading).fit(X, sample_weight=weights).model_.n_rows

    whole = (1000 * WEIGHTS).round()
    assert n_rows(whole, "auto") == n_rows(whole, "counts") == whole.sum()
    assert n_rows(whole, "relative") == pytest.approx(EFFECTIVE, rel=1e-3)
    assert n_rows(WEIGHTS, "counts") == pytest.approx(WEIGHTS.sum())
    with pytest.raises(ValueError, match="weights_are"):
        n_rows(whole, "frequencies")


def test_bootstrap_errors_are_those_of_the_effective_rows():
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=900 * WEIGHTS)
    found = gaussmix.bootstrap(model, X, 300, sample_weight=900 * WEIGHTS)
    assert_allclose(found.standard_errors.means, (EFFECTIVE / 2) ** -0.5, rtol=0.3)


def test_the_summary_says_how_they_were_read(tmp_path):
    for weights, said in (WEIGHTS, f"relative: they stand for {EFFECTIVE:.0f}"), (2, "of 1,000"):
        GaussianMixture(2).fit(X, sample_weight=weights).save(tmp_path / "model.json")
        assert said in gaussmix.load(tmp_path / "model.json").summary()


def test_the_batches_of_a_stream_keep_their_relative_weights():
    model = GaussianMixture(2, random_state=0).partial_fit(X, sample_weight=0.5)
    model.partial_fit(X[X[:, 0] < 2], sample_weight=1.5)
    assert model.weights_[0] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_one_heavy_row_is_no_cluster(seed):
    weights = WEIGHTS.copy()
    weights[seed] = 5 * (WEIGHTS**2).sum() / WEIGHTS.sum()
    means = np.vstack([[0, 0], [5, 3], X[seed]])
    start = {"means_init": means, "precisions_init": [[1, 1], [1, 1], [1e6, 1e6]]}
    model = GaussianMixture(3, covariance_type="diag", **start).fit(X, sample_weight=weights)
    assert model.covariances_.min() > 0.05
