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
    model = GaussianMixture(random_state=0).fit(X, sample_weight=np.full(200, 4))
    errors = bootstrap(model, X, 400, sample_weight=np.full(200, 4)).standard_errors
    assert errors.means.item() == pytest.approx(X.std() / np.sqrt(800), rel=0.15)


def test_weights_that_cannot_be_frequencies_stay_with_their_rows():
    X, _ = groups(0, [[0, 0]], 300)
    weights = np.random.default_rng(1).dirichlet(np.ones(300))
    model = GaussianMixture(random_state=0).fit(X, sample_weight=weights)
    errors = bootstrap(model, X, 400, sample_weight=weights).standard_errors
    assert_allclose(errors.means[0], np.sqrt(weights**2 @ (X - model.means_) ** 2), rtol=0.15)


@pytest.mark.parametrize("kind", ["proportions", "rounded"])
def test_the_test_holds_its_level_on_awkward_tables(kind):
    p_values = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, weights = rng.normal(size=(300, 2)), rng.dirichlet(np.ones(300))
        if kind == "rounded":
            X, weights = rng.normal(size=(2000, 1)).round(), None
        model = GaussianMixture(random_state=seed).fit(X, sample_weight=weights)
        p_values.append(likelihood_ratio_test(model, X, 19, sample_weight=weights).p_value)
    assert np.mean(np.array(p_values) <= 0.05) <= 0.14


def test_a_loose_tolerance_does_not_narrow_the_intervals():
    X, _ = groups(0, [[0], [1.5]], [300, 200])
    loose, tight = (GaussianMixture(2, tol=tol, random_state=0).fit(X) for tol in (1e-3, None))
    errors = [bootstrap(model, X, 199).standard_errors.weights for model in (loose, tight)]
    assert_allclose(*errors, rtol=0.3)


@pytest.mark.parametrize("function", [bootstrap, likelihood_ratio_test])
def test_other_rows_than_the_fits_are_refused(function):
    X, _ = groups(0, [[0, 0], [5, 5]], 100)
    model = GaussianMixture(2, random_state=0).fit(X)
    with pytest.raises(ValueError, match="count as 150 rows, not 200"):
        function(model, X[:150])
    with pytest.raises(ValueError, match="count as 400 rows, not 200"):
        function(model, X, sample_weight=np.full(200, 2))
    for other in (X * 10 + 100, X / 100):
        with pytest.raises(ValueError, match="their mean log-likelihood is"):
            function(model, other)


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


def test_too_few_replicates_give_no_verdict():
    X, _ = groups(0, [[0], [9]], 100)
    model = GaussianMixture().fit(X)
    assert "needs at least 19 replicates" in likelihood_ratio_test(model, X, 18).summary()
    assert "speak for one more cluster" in likelihood_ratio_test(model, X, 19).summary()
    assert "need at least 39" in bootstrap(model, X, 38).summary()
    assert "need at least" not in bootstrap(model, X, 39).summary()


@pytest.mark.parametrize("n_blanks", [0, 2])
def test_tables_large_enough_to_be_sampled_can_be_tested(n_blanks):
    X = np.random.default_rng(0).normal(size=(10_000, 2))
    X[:n_blanks, 0] = np.nan
    replicates = likelihood_ratio_test(GaussianMixture(random_state=0).fit(X), X, 6).replicates
    assert ((replicates > 0.5) & (replicates < 40)).sum() == 6


@pytest.mark.parametrize(("gap", "least", "most"), [(0, 0, 3), (4, 10, 12)])
def test_a_one_hot_block_neither_hides_a_cluster_nor_makes_one(gap, least, most):
    n_rejected = 0
    for seed in range(12):
        X, _ = groups(seed, [[0, 0], [gap, 0]], 150)
        X = np.column_stack([X, np.eye(3)[np.random.default_rng(seed).integers(3, size=300), 1:]])
        model = GaussianMixture(random_state=seed).fit(X)
        n_rejected += likelihood_ratio_test(model, X, 19).p_value <= 0.05
    assert least <= n_rejected <= most


def test_the_test_refuses_too_few_rows():
    X = np.random.default_rng(0).normal(size=(30, 20))
    with pytest.raises(ValueError, match="needs more than 30 rows to fit 2 components"):
        likelihood_ratio_test(GaussianMixture().fit(X), X)


def test_rounding_in_weights_that_average_one_changes_nothing():
    X, _ = groups(0, [[0]], 500)
    weights = np.random.default_rng(0).lognormal(size=500)
    errors = []
    for scaled in (weights / weights.mean() * (1 + error) for error in (-1e-15, 1e-15)):
        model = GaussianMixture(random_state=0).fit(X, sample_weight=scaled)
        errors.append(bootstrap(model, X, 50, sample_weight=scaled).standard_errors.means)
    assert_allclose(*errors, rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_fixed_values_have_no_error(seed):
    X, _ = groups(seed, [[0], [1]], 60)
    model = GaussianMixture(2, weights_init=[0.3, 0.7], fixed="weights", random_state=0).fit(X)
    assert bootstrap(model, X, 99).standard_errors.weights.max() < 1e-12


def test_a_prior_or_an_odd_generator_is_no_obstacle():
    X, _ = groups(0, [[0], [9], [18]], [900, 50, 50])
    unable_to_spawn = np.random.default_rng(np.random.RandomState(0))
    model = GaussianMixture(3, weight_prior=1000, random_state=unable_to_spawn).fit(X)
    assert bootstrap(model, X, 5).replicates.weights.shape == (5, 3)
    assert model.sample(2)[0].shape == (2, 1)
