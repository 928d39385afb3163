import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix import BayesianGaussianMixture, GaussianMixture, bootstrap, likelihood_ratio_test
from tests.generators import with_blanks
from tests.hard_inputs import groups
from tests.simulations import coverage, rejection_rate


def test_standard_errors_match_the_closed_forms():
    X, _ = groups(0, [[0, 0], [30, 0]], [700, 300], [[1, 2], [3, 1]])
    model = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    errors, rows = bootstrap(model, X, 600).standard_errors, np.array([[700], [300]])
    assert_allclose(errors.weights, np.sqrt(0.7 * 0.3 / 1000), rtol=0.15)
    assert_allclose(errors.means, np.sqrt(model.covariances_ / rows), rtol=0.15)
    assert_allclose(errors.covariances, model.covariances_ * np.sqrt(2 / rows), rtol=0.2)


def test_frequency_weights_count_as_rows():
    X, _ = groups(0, [[0]], 200)
    model = GaussianMixture(random_state=0).fit(X)
    errors = bootstrap(model, X, 400, sample_weight=np.full(200, 4)).standard_errors
    assert errors.means.item() == pytest.approx(X.std() / np.sqrt(800), rel=0.15)


def test_intervals_cover_the_truth():
    assert 0.92 <= np.mean(coverage(n_tables=40, n_replicates=199)) <= 0.98


def test_the_test_holds_its_level():
    assert rejection_rate(n_tables=100, n_replicates=19, level=0.1) <= 0.17


def test_the_test_finds_a_missing_component():
    X = with_blanks(groups(0, [[0, 0], [4, 0]], 150)[0], 0.05)
    result = likelihood_ratio_test(GaussianMixture(1, random_state=0).fit(X), X, 49)
    gain = GaussianMixture(2, random_state=0).fit(X).score(X) - GaussianMixture(1).fit(X).score(X)
    assert result.statistic == pytest.approx(2 * len(X) * gain, abs=0.2)
    assert result.p_value == 1 / 50
    assert "K = 1 against 2" in result.summary()


def test_results_are_reproducible_for_any_n_jobs():
    X, _ = groups(0, [[0, 0], [4, 0]], 2500)
    one, three = (GaussianMixture(2, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert bootstrap(one, X, 20).table().equals(bootstrap(three, X, 20).table())
    assert_array_equal(*(likelihood_ratio_test(m, X, 6).replicates for m in (one, three)))


def test_a_variational_model_is_refused():
    X, _ = groups(0, [[0]], 50)
    with pytest.raises(TypeError, match="not a BayesianGaussianMixture"):
        bootstrap(BayesianGaussianMixture().fit(X), X)
