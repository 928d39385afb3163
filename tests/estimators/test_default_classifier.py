"""The classifier that is chosen and calibrated on held-out rows."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

from gaussmix import GaussianMixtureClassifier, load
from gaussmix.fitting.tasks.classes import sample
from tests.generators import with_blanks
from tests.hard_inputs import groups


def fitted(X, y, weights=None, **options):
    return GaussianMixtureClassifier(random_state=0, **options).fit(X, y, weights)


def factors(n, d, n_factors=10, apart=3.0):
    """Two halves of a table whose classes differ along directions of little variance."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=2 * n)
    X = rng.normal(size=(2 * n, d)) + rng.normal(size=(3, d))[y] * apart / np.sqrt(d)
    X += rng.normal(size=(2 * n, n_factors)) @ rng.normal(size=(n_factors, d))
    return X[:n], y[:n], X[n:], y[n:]


def lda(X, y):
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(X, y)


def test_it_holds_its_own_against_shrinkage_lda():
    losses = []
    for data in (load_wine, load_breast_cancer, load_digits):
        X, y = data(return_X_y=True)
        model, rival, test = fitted(X[::2], y[::2]), lda(X[::2], y[::2]), (X[1::2], y[1::2])
        assert model.score(*test) > rival.score(*test) - 0.025
        assert model.is_outlier(test[0]).mean() < 0.015
        losses.append([log_loss(test[1], each.predict_proba(test[0])) for each in (model, rival)])
    ours, theirs = np.mean(losses, axis=0)
    assert ours < 0.7 * theirs


def test_probabilities_and_outlier_rates_hold_under_heavy_tails():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=24_000)
    X = rng.normal(size=(len(y), 6)) / np.sqrt(rng.chisquare(5, (len(y), 1)) / 5) + y[:, None]
    model = fitted(X[:4000], y[:4000])
    chances, wrong = model.predict_proba(X[4000:]).max(axis=1), (model.predict(X) != y)[4000:]
    for low, high in [(0.5, 0.8), (0.8, 0.95), (0.95, 1)]:
        band = (low < chances) & (chances <= high)
        assert wrong[band].mean() == pytest.approx(1 - chances[band].mean(), abs=0.025)
    for rate in (0.2, 0.01, 0.001):
        assert rate / 4 < model.is_outlier(X[4000:], rate).mean() < 1.6 * rate


def test_labels_that_mean_nothing_give_no_confidence():
    X = np.random.default_rng(0).normal(size=(1100, 30))
    model = fitted(X[:100], np.arange(100) % 2)
    assert model.predict_proba(X[100:]).max(axis=1).mean() < 0.65


def test_each_class_gets_the_components_that_it_has_even_if_they_cross():
    X, cluster = groups(0, [[0, 0]] * 3, 300)
    X *= np.array([[5, 0.1], [0.1, 5], [2, 2]])[cluster]
    assert [each.n_components for each in fitted(X, cluster // 2).estimators_] == [2, 1]


@pytest.mark.parametrize(("sizes", "expected"), [(3, [3, 3]), ({0: 1, 1: [2, 7]}, [1, 2])])
def test_given_sizes_stand(sizes, expected):
    X, cluster = groups(0, [[0, 0], [9, 0], [0, 9]], 100)
    model = fitted(X, cluster.clip(max=1), n_components=sizes)
    assert [each.n_components for each in model.estimators_] == expected


def test_given_priors_shift_the_calibrated_odds():
    X, y = groups(0, [[0, 0], [2, 0]], [300, 100])
    plain, even = fitted(X, y), fitted(X, y, priors="uniform")
    shifted = plain.predict_proba(X) / plain.priors_
    assert_allclose(even.predict_proba(X), shifted / shifted.sum(axis=1, keepdims=True))
    assert_array_equal(even.predict(X), shifted.argmax(axis=1))
    assert not fitted(X, y, priors=[1, 0]).predict(X).any()


def test_copies_order_and_units_change_nothing():
    X, y = load_wine(return_X_y=True)
    rows, units = np.random.default_rng(0).permutation(3 * len(y)) % len(y), 2.0 ** np.arange(13)
    found = fitted(X[rows] * units, y[rows]).predict_proba(X * units)
    assert_allclose(found, fitted(X, y).predict_proba(X), atol=0.02)


@pytest.mark.parametrize("n_large", [12, 120])
def test_columns_in_small_units_count_beside_many_in_a_large_one(n_large):
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    X = np.hstack([rng.normal(0, 1e4, (600, n_large)), rng.normal(2.5 * y[:, None], 1, (600, 3))])
    assert fitted(X[:300], y[:300]).score(X[300:], y[300:]) > 0.93


def test_oversampling_small_classes_changes_nothing():
    X, y, new, _ = factors(45, 20)
    plain, copied = fitted(X, y), fitted(X.repeat(20, axis=0), y.repeat(20))
    assert_allclose(copied.predict_proba(new), plain.predict_proba(new), atol=0.02)
    assert copied.is_outlier(new).mean() < 0.05


def test_a_wide_table_that_is_mostly_blank_keeps_its_residual():
    X, y, new, _ = factors(500, 150, n_factors=2)
    assert fitted(with_blanks(X, 0.6), y).is_outlier(new).mean() < 0.015


def test_a_few_patterns_with_many_copies_get_their_frequencies():
    X, y = np.tile([[0.0], [1.0]], (2, 1)), [0, 0, 1, 1]
    chances = fitted(X, y, [900, 200, 100, 800]).predict_proba(X[:2])[:, 1]
    assert_allclose(chances, [0.1, 0.8], atol=0.08)


@pytest.mark.parametrize("n_rows", [200, 30_000])
def test_a_typo_does_not_stretch_its_class(n_rows):
    X, y = groups(0, [[0, 0], [4, 0]], n_rows)
    X[7, 1] = 9999
    model = fitted(X, y)
    assert max(each.covariances_.max() for each in model.estimators_) < 1.5
    assert model.is_outlier(X)[7]


@pytest.mark.parametrize("d", [5, 120])
def test_rows_beyond_the_sample_are_learned_from(monkeypatch, d):
    monkeypatch.setattr(sample, "_MOST_ROWS", 900)
    X, y, *test = factors(9000, d, n_factors=2)
    model = fitted(X, y, n_components=1, noise=False)
    means = np.array([X[y == code].mean(axis=0) for code in range(3)])
    found = np.vstack([each.means_ for each in model.estimators_])
    assert_allclose(found, means, atol=1e-9 if d == 5 else 0.25)
    assert model.score(*test) > lda(X, y).score(*test) - 0.04


@pytest.mark.parametrize(("n", "d", "apart"), [(600, 200, 3), (90, 1000, 6)])
def test_a_wide_table_gets_low_rank_components(n, d, apart):
    X, y, *test = factors(n, d, apart=apart)
    model = fitted(X, y)
    assert {each.covariance_type for each in model.estimators_} == {"lowrank"}
    assert model.score(*test) > lda(X, y).score(*test) - 0.04
    assert model.is_outlier(test[0]).mean() < 0.015
    assert model.is_outlier(test[0] + np.random.default_rng(1).normal(0, 2, (n, d))).all()


@pytest.mark.parametrize("loudness", [0.2, 5])
def test_the_spread_of_irrelevant_columns_costs_a_wide_table_nothing(loudness):
    rng = np.random.default_rng(0)
    y, X = rng.integers(3, size=900), rng.normal(size=(900, 150))
    X[:, :20] += rng.normal(size=(3, 20))[y]
    X[:, 20:] *= loudness
    assert fitted(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


@pytest.mark.parametrize("kind", ["auto", "lowrank"])
def test_a_rank_beyond_the_columns_is_refused(kind):
    with pytest.raises(ValueError, match="rank=500 must be less than the number of columns"):
        GaussianMixtureClassifier(covariance_type=kind, rank=500).fit(*groups(0, np.eye(3), 30))


@pytest.mark.parametrize("d", [8, 110])
def test_blanks_cost_little(d):
    X, y, *test = factors(600, d, n_factors=2)
    assert fitted(with_blanks(X, 0.2), y).score(*test) > fitted(X, y).score(*test) - 0.03


@pytest.mark.parametrize("d", [4, 110])
def test_a_file_keeps_the_calibration(tmp_path, d):
    X, y, new, _ = factors(150, d)
    model, path = fitted(X, y), tmp_path / "model.json"
    model.save(path)
    assert_allclose(load(path).predict_proba(new), model.predict_proba(new))
    assert_array_equal(load(path).is_outlier(new, 0.1), model.is_outlier(new, 0.1))
    document = json.loads(path.read_text())
    document["calibration"]["remoteness"] = [2.0, 1.0]
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="'remoteness' is not rising"):
        load(path)


@pytest.mark.parametrize("seed", range(24))
def test_any_small_table_gives_probabilities(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([2, 3, 7, 40]), rng.choice([1, 3, 105])
    X = rng.normal(size=(n, d)).round(rng.choice([0, 8])) * (rng.random(d) < 0.8)
    y = np.arange(n) % rng.choice([1, 2, 5])
    y[5:][rng.random(n)[5:] < 0.5 * (seed % 2)] = -1
    model = fitted(X, y, rng.choice([1, 1, 50], n), unlabelled=-1)
    assert_allclose(model.predict_proba(X + 1).sum(axis=1), 1)
    assert model.is_outlier(X + 1e9).all()
