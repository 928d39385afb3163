"""`partial_fit`: one pass of online EM comes close to the batch fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix import GaussianMixture, load
from tests.generators import clusters, with_blanks
from tests.hard_inputs import agreement, groups

X, _ = clusters(1, 200_000, 4, 4)
BATCHES = np.split(X, 100)


def streamed(batches, model=None, **options):
    model = model or GaussianMixture(4, random_state=0, **options)
    for batch in batches:
        model.partial_fit(batch)
    return model


@pytest.mark.parametrize(
    ("covariance_type", "blanks"), [("full", 0), ("full", 0.2), ("diag", 0), ("VEV", 0)]
)
def test_one_pass_ends_within_a_thousandth_of_a_nat_per_row(covariance_type, blanks):
    rows = with_blanks(X, blanks)
    batch = GaussianMixture(4, covariance_type=covariance_type, random_state=0).fit(rows)
    stream = streamed(np.split(rows, 100), covariance_type=covariance_type)
    assert batch.score(rows) - stream.score(rows) < 1e-3


def test_batches_of_one_row_follow_the_first():
    model = streamed(BATCHES[:1])
    before = model.score(X)
    assert streamed(X[2_000:4_000, None], model).score(X) > before


def test_a_weight_of_two_is_the_row_twice():
    weighted = streamed(BATCHES[:2]).partial_fit(BATCHES[2], sample_weight=2)
    repeated = streamed([*BATCHES[:2], np.tile(BATCHES[2], (2, 1))])
    assert_allclose(weighted.covariances_, repeated.covariances_, rtol=1e-10)


def test_an_offset_costs_no_accuracy():
    shifted = streamed(batch + 1.7e9 for batch in BATCHES[:20])
    assert_allclose(shifted.covariances_, streamed(BATCHES[:20]).covariances_, atol=1e-3)


def test_a_bad_batch_is_refused_and_changes_nothing():
    model, bad = streamed(BATCHES[:2]), BATCHES[2].copy()
    bad[5, 1] = np.inf
    with pytest.raises(ValueError, match="row 5, column 1 is inf"):
        model.partial_fit(bad)
    with pytest.raises(ValueError, match="X has 3 features"):
        model.partial_fit(BATCHES[2][:, :3])
    assert_array_equal(streamed(BATCHES[2:4], model).means_, streamed(BATCHES[:4]).means_)


@pytest.mark.parametrize("options", [{}, {"noise": True}, {"covariance_type": "VVE"}])
def test_a_model_saved_in_mid_stream_carries_on_exactly(tmp_path, options):
    model = streamed(BATCHES[:5], **options)
    model.save(tmp_path / "model.json")
    restored = load(tmp_path / "model.json")
    found, expected = streamed(BATCHES[5:10], restored), streamed(BATCHES[5:10], model)
    for name in ("weights_", "means_", "covariances_", "noise_weight_"):
        assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize("first", [[[0.0], [100.0]], [[0.3]], [[np.nan]]])
def test_a_tiny_batch_after_a_fit_does_no_harm(first):
    X = np.random.default_rng(0).normal(size=(1000, 1)) + np.tile([[0], [100]], (500, 1))
    model = GaussianMixture(2, random_state=0).fit(X).partial_fit(first).partial_fit(X)
    np.testing.assert_allclose(model.covariances_, 1, atol=0.15)


def test_a_stream_follows_edits_to_the_model():
    X = np.random.default_rng(0).normal(size=(1000, 1)) + np.tile([[0], [100]], (500, 1))
    model = GaussianMixture(2, random_state=0).partial_fit(X).partial_fit(X)
    model.means_ = model.means_[::-1]
    model.set_params(reg_covar=10).partial_fit(X)
    np.testing.assert_allclose(model.means_.ravel(), [100, 0], atol=0.2)
    np.testing.assert_allclose(model.covariances_, 11, atol=0.2)


@pytest.mark.parametrize("covariance_type", ["full", "diag", "tied"])
@pytest.mark.parametrize("n_batches", [8, 13])
def test_clusters_that_arrive_one_after_another_each_get_a_component(n_batches, covariance_type):
    centres = np.array([[0, 0, 0], [10, 0, 3], [20, 9, 0], [30, -9, 0]])
    rows = centres.repeat(1500, axis=0) + np.random.default_rng(0).normal(size=(6000, 3))
    model = streamed(np.array_split(rows, n_batches), covariance_type=covariance_type)
    assert_allclose(model.means_[np.argsort(model.means_[:, 0])], centres, atol=0.3)
    assert_allclose(model.weights_, 0.25, atol=0.03)


def test_a_saved_stream_remembers_its_point_masses(tmp_path):
    batches = [batch.clip(0) for batch in BATCHES[:6]]
    (model := streamed(batches[:3])).save(tmp_path / "model.json")
    restored = streamed(batches[3:], load(tmp_path / "model.json"))
    assert_array_equal(restored.covariances_, streamed(batches[3:], model).covariances_)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [700, 900])
def test_batches_may_straddle_clusters_that_arrive_in_order(size, seed):
    rng = np.random.default_rng(seed)
    labels = np.sort(rng.integers(3, size=3000))
    rows = 8 * labels[:, None] + rng.normal(size=(3000, 2))
    model = streamed(np.split(rows, range(size, 3000, size)), GaussianMixture(3, random_state=0))
    assert agreement(model, rows, labels) > 0.98


def test_a_burst_of_codes_costs_a_stream_no_cluster():
    rows, labels = groups(0, [[0, 0], [8, 8], [16, 16]], 1000)
    rows[1500:1515], labels[1500:1515] = 9999, -1
    model = streamed(np.split(rows, 15), GaussianMixture(3, random_state=0))
    assert agreement(model, rows, labels) > 0.95


@pytest.mark.filterwarnings("ignore::gaussmix.DegenerateDataWarning")
def test_a_column_that_is_constant_at_first_can_come_to_life():
    rows, labels = groups(0, [[0, 0], [0, 1e-4]], 2000, [1, 1e-6])
    first = rows[labels == 0][:500] * [1, 0]
    model = streamed([first, *np.split(rows, 8)], GaussianMixture(1))
    assert model.covariances_[0, 1, 1] == pytest.approx(2.5e-9, rel=0.1)
