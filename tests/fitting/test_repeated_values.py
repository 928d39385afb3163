"""Zeros, limits, dead columns and totals must not outbid the clusters."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from gaussmix import DegenerateDataWarning, GaussianMixture, GaussianMixtureSearch, load
from gaussmix.fitting.columns import summarise
from tests.generators import with_blanks
from tests.hard_inputs import agreement, groups, sds, three

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.DegenerateDataWarning")
SEEDS = pytest.mark.parametrize("seed", range(4))


def fitted(X, k, **options):
    return GaussianMixture(k, random_state=0, **options).fit(X)


@SEEDS
@pytest.mark.parametrize("zeros", [0.2, 0.5, 0.9])
@pytest.mark.parametrize("kind", ["full", "diag"])
def test_an_unrelated_amount_with_many_zeros_takes_no_component(kind, zeros, seed):
    X, y = groups(seed, [[0, 0], [6, 4]], 700)
    rng = np.random.default_rng(seed)
    X = np.column_stack([X, rng.gamma(5, 20, len(X)) * (rng.random(len(X)) > zeros)])
    model = fitted(X, 2, covariance_type=kind)
    assert agreement(model, X, y) > 0.98
    assert_array_equal(model.predict(X + np.eye(3)[2]), model.predict(X))


@SEEDS
@pytest.mark.parametrize("decimals", [2, 12])
def test_a_detection_limit_takes_no_component(decimals, seed):
    X, y = groups(seed, [[10], [14.5]], 800)
    X = X.clip(10).round(decimals)
    assert agreement(fitted(X, 2), X, y) > 0.75


@SEEDS
def test_transformed_counts_take_no_component(seed):
    rng, y = np.random.default_rng(seed), np.arange(3000) % 3 == 0
    X = np.sqrt(rng.poisson(np.where(y, 40, 0.9)))[:, None]
    assert agreement(fitted(X, 2), X, 1 * y) > 0.98


@SEEDS
def test_a_point_mass_that_is_a_cluster_keeps_its_component(seed):
    X, y = groups(seed, [[0, 0], [9, 9], [18, 2]], [200, 300, 400], [[0], [1], [1]])
    assert agreement(fitted(X, 3), X, y) > 0.99


def test_the_mode_of_a_rounded_cluster_is_no_point_mass():
    X, _ = groups(0, [[0], [12]], 500, [[0.55], [2]])
    assert_allclose(sds(fitted(X.round(), 2)).ravel(), [0.62, 2], rtol=0.1)


@SEEDS
def test_a_columns_summary_is_that_of_its_rows_repeated(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.gamma(0.5, 30, (3, 200)).round(seed - 1))
    counts = rng.integers(1, 5, 200)
    repeated = values.repeat(counts, axis=1)
    weighted = summarise([(values, 1.0 * counts[None])])
    for found, expected in zip(
        weighted, summarise([(repeated, np.ones((1, counts.sum())))]), strict=True
    ):
        assert_allclose(found, expected)
    assert_allclose(weighted[:2], [repeated.mean(axis=1), repeated.std(axis=1)])


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("dust", [0, 1e-30, 1e-9])
def test_dust_in_a_dead_column_decides_nothing(dust, kind):
    X, y = three(0)
    noise = np.random.default_rng(0).normal(size=(2, len(X), 1))
    X = np.hstack([X / 20, dust * noise[0]]).astype(np.float32)
    model, shaken = fitted(X, 3, covariance_type=kind), X + 1e-7 * noise[1]
    assert agreement(model, shaken, y) > 0.99
    assert model.score(shaken) == pytest.approx(model.score(X), abs=1e-3)


def test_a_dead_column_favours_no_fit():
    X, y = three(0)
    X[y == 1] *= 30
    wider = np.insert(X, 1, 0.0, axis=1)
    gains = [fitted(wider[y == k], 1).score(wider) - fitted(X[y == k], 1).score(X) for k in (0, 1)]
    assert gains[0] == pytest.approx(gains[1], abs=1e-4)


@SEEDS
@pytest.mark.parametrize("wrong", [0.01, 0.15])
def test_a_total_that_is_exact_in_most_rows_takes_no_component(wrong, seed):
    X, y = three(seed)
    rng = np.random.default_rng(seed)
    errors = rng.normal(0, 2, len(X)) * (rng.random(len(X)) < wrong)
    X = np.column_stack([X[:, 0] + X[:, 1] + errors, X])
    assert agreement(fitted(X, 3), X, y) > 0.99
    assert len(GaussianMixtureSearch(range(1, 6), "full", random_state=0).fit(X).weights_) == 3


@pytest.mark.parametrize("kind", ["EVI", "EVE", "EVV"])
@pytest.mark.parametrize("blanks", [False, True])
def test_equal_volumes_stretch_no_component_beyond_the_table(kind, blanks):
    X, _ = three(0)
    X = np.vstack([X, np.tile([20, 20, np.nan if blanks else 20], (200, 1))])
    assert sds(fitted(X, 4, covariance_type=kind)).max() < 30


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_rare_flag_keeps_its_effect(k, tmp_path):
    rng = np.random.default_rng(k)
    flag, x = rng.random(3000) < 0.03, rng.normal(size=3000)
    fitted(np.column_stack([flag, x, x - 6 * flag + rng.normal(size=3000)]), k).save(tmp_path / "m")
    for value in (0, 1):
        rest = load(tmp_path / "m").conditional({0: value, 1: 0.5})
        assert rest.weights_ @ rest.means_[:, 0] == pytest.approx(0.5 - 6 * value, abs=0.5)


def test_conditioning_follows_edited_covariances():
    flag = np.arange(1000) < 30
    model = fitted(np.column_stack([flag, 5 * flag + groups(0, [[0]], 1000)[0][:, 0]]), 1)
    model.covariances_ = model.precisions_cholesky_ = np.eye(2)[None]
    assert_allclose(model.conditional({0: 1}).means_, model.means_[:, 1:])


@SEEDS
def test_a_cluster_on_a_line_still_factorises(seed):
    X, y = groups(seed, [[0, 0], [3e9, 1e9]], [4000, 3000], [[1], [1e8]])
    X[y == 1, 1] = X[y == 1, 0] / 3
    assert agreement(fitted(X, 2), X, y) == 1


def test_columns_sorted_in_blocks_give_the_same_fit(monkeypatch):
    X = np.random.default_rng(0).exponential(size=(300, 5)).round(2) * [1, 1, 1, 10, 1]
    X[::3, 3], X[7, 4] = 0.0, 1e4
    whole = GaussianMixture(2, random_state=0).fit(X)
    monkeypatch.setattr("gaussmix.fitting.profile._MOST_SORTED_CELLS", 600)
    assert (GaussianMixture(2, random_state=0).fit(X).covariances_ == whole.covariances_).all()
    assert whole.noise_weight_ > 0


@pytest.mark.parametrize("k", [1, 2])
def test_a_rare_flag_keeps_its_effect_in_marginals_and_imputation(k):
    flag, (x, noise) = np.arange(3000) < 60, groups(0, [[0, 0]], 3000)[0].T
    model = fitted(np.column_stack([flag, x, 10 * flag + noise]), k)
    rest = model.marginal([0, 2]).conditional({0: 1})
    assert rest.weights_ @ rest.means_[:, 0] == pytest.approx(10, abs=0.5)
    filled = model.impute([[1, 0.3, np.nan], [0, 0.3, np.nan]])
    assert_array_equal(filled[:, :2], [[1, 0.3], [0, 0.3]])
    assert_allclose(filled[:, 2], [10, 0], atol=0.5)


@pytest.mark.parametrize("blanks", [0, 0.1])
def test_a_rare_flag_keeps_its_effect_at_a_low_rank(blanks, tmp_path):
    flag, rng = np.arange(3000) % 40 == 0, np.random.default_rng(0)
    X = rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 6)) + np.outer(flag, [4, 4, 4, 0, 0, 0])
    X = with_blanks(np.column_stack([flag, X]), blanks)
    fitted(X, 1, covariance_type="lowrank", rank=2).save(tmp_path / "m")
    model = load(tmp_path / "m")
    for each in model, model.marginal([0, 1, 6]):
        rows = np.where(np.arange(each.n_features_in_), np.nan, [[0], [1]])
        assert_allclose(each.impute(rows)[:, [1, -1]], [[0, 0], [4, 0]], atol=0.4)
        assert_allclose(each.conditional({0: 1}).means_, each.impute(rows)[1:, 1:])
    assert model.model_.spreads_of(model.model_)[0, 0] == pytest.approx(flag.std(), rel=0.1)
    assert model.partial_fit(X).conditional({0: 1}).means_[0, 0] > 1.5  # A stream keeps part.
    model.residual_variances_ *= 100
    assert model.conditional({0: 1}).means_[0, 0] < 1
    whole = json.loads((tmp_path / "m").read_text())
    (tmp_path / "m").write_text(json.dumps(whole | {"unfloored_loadings": None}))
    with pytest.raises(ValueError, match="'unfloored_loadings' is missing"):
        load(tmp_path / "m")


@pytest.mark.parametrize(("unit", "dtype"), [(1e-9, np.float32), (1e-21, float)])
def test_a_column_in_tiny_units_is_not_dead(unit, dtype):
    X, y = groups(0, [[0, 300], [8, 300]], 250)
    X = (X * [unit, 1]).astype(dtype)
    assert agreement(fitted(X, 2), X, y) > 0.98


@pytest.mark.parametrize(("unit", "dtype"), [(1e-9, np.float32), (1e-21, float)])
@pytest.mark.parametrize("sizes", [[250, 250], [450, 50]])
def test_a_tiny_column_with_groups_of_its_own_is_no_dust(unit, dtype, sizes):
    X, y = groups(0, [[0, 0, 0, 0], [0, 0, 0, 8]], sizes)
    X = (X * [1, 1, 1, unit]).astype(dtype)
    assert agreement(fitted(X, 2), X, y) > 0.98


@pytest.mark.parametrize(("unit", "dtype"), [(1e-9, np.float32), (-1e-30, float)])
def test_a_tiny_column_of_one_sign_keeps_its_spread(unit, dtype):
    X = (groups(0, [[0, 0, 0, 2]], 300)[0].clip([-9, -9, -9, 0]) * [1, 1, 1, unit]).astype(dtype)
    assert sds(fitted(X, 1))[0, 3] == pytest.approx(X[:, 3].std(), rel=0.01, abs=0)


@pytest.mark.parametrize("n", [12, 300])
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_dust_of_one_sign_is_still_dust(dtype, n):
    X = np.random.default_rng(0).random((n, 20)).astype(dtype)
    X[:, -1] = X[:, 0]
    scores = PCA(svd_solver="full").fit_transform(X)
    scores[:, -1] += np.ptp(scores[:, -1])
    a, b, c = X.T[:3] / 4
    left = abs(a + b + c - a - b - c)
    others = (left, left / 3, a * dtype(np.cos(np.pi / 2)))
    for table in scores, *(np.column_stack([X[:, :3], dust]) for dust in others):
        with pytest.warns(DegenerateDataWarning, match=f"throughout column {len(table.T) - 1}"):
            GaussianMixture(covariance_type="diag").fit(table)


def test_dust_may_lie_wholly_outside_the_sample():
    X = np.random.default_rng(0).normal(size=(50_000, 4)) * [1, 1, 1, 0]
    X[7, 3] = 1e-17
    with pytest.warns(DegenerateDataWarning, match="throughout column 3"):
        GaussianMixture(random_state=0).fit(X)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_dust_that_echoes_the_groups_is_still_dust(dtype):
    X = groups(0, [[0, 0, 0], [8, 8, 8]], 250)[0] / 10
    echo = np.finfo(dtype).eps * (X[:, 0] + np.random.default_rng(0).normal(0, 0.02, 500))
    with pytest.warns(DegenerateDataWarning, match="one value throughout column 3, but for"):
        GaussianMixture(2, random_state=0).fit(np.c_[X, echo].astype(dtype))


def test_fits_of_any_size_give_a_dead_column_one_variance():
    tables = [np.insert(groups(n, [[0, 0]], n, 100.0)[0], 2, 0.0, axis=1) for n in (30, 3000)]
    assert_allclose(*(fitted(X, 1).covariances_[0, 2, 2] for X in tables))
    digits, labels = load_digits(return_X_y=True)
    corners = [fitted(digits[labels == k], 1).covariances_[0, 0, 0] for k in range(10)]
    assert_allclose(corners, corners[0], rtol=1e-6)
