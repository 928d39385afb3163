"""Dask input gives the in-memory answers, on a cluster of worker processes and without one."""

import os
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gaussmix import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureClassifier,
    GaussianMixtureRegressor,
    GaussianMixtureSearch,
    TransformedMixture,
    bootstrap,
)
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.dask import partitions
from gaussmix.engines.dask.engine import DaskEngine
from gaussmix.model.components.gaussian.mixture import Mixture
from tests import naive
from tests.generators import draw, full_start, random_parameters, sheets, with_blanks

N, LENGTHS = 30_000, (7_000, 0, 1, 12_999, 10_000, 0)
NAMES = ["a", "b", "c"]
rng = np.random.default_rng(0)
TRUTH = random_parameters(rng, 3, 3, spread=8)
COMPLETE, Y = draw(rng, N, *TRUTH)
X = with_blanks(COMPLETE, 0.05)
WEIGHTS = rng.integers(0, 4, N) * 1.5


def lazy(array, lengths=LENGTHS):
    return da.from_array(array, (lengths, *array.shape[1:]))


def frame(values=X, **more):
    """Of unknown lengths, some of them zero."""
    table, ends = pd.DataFrame(values, columns=NAMES).assign(**more), np.cumsum(LENGTHS)
    parts = [table[end - length : end] for length, end in zip(LENGTHS, ends, strict=True)]
    return dd.from_map(lambda part: part, parts, meta=table[:0])


def assert_same_fit(found, expected):
    for name in ("weights_", "means_", "covariances_", "lower_bound_"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, atol=1e-9)
    assert found.n_iter_ == expected.n_iter_


def refuse_to_compute(*_, **__):
    raise AssertionError("something was computed")


@pytest.fixture(scope="module")
def model():
    return GaussianMixture(3, random_state=0).fit(X)


@pytest.fixture(params=["cluster", "kept", "read again"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    with dask.config.set({"gaussmix.keep": 0} if request.param == "read again" else {}):
        yield


@pytest.mark.parametrize("hard", [False, True])
def test_statistics_add_up_to_the_oracles_through_a_deep_tree(hard):
    engine = DaskEngine(lazy(X[:300], 7), lazy(WEIGHTS[:300], 7))
    found = engine.e_step(Mixture.of(*TRUTH), hard=hard)
    expected = naive.e_step(X[:300], WEIGHTS[:300], *TRUTH, hard=hard)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(3, reg_covar=1e-6, accelerate=False, **full_start(*TRUTH, "full")),
        GaussianMixture(3, random_state=0),
        BayesianGaussianMixture(4, random_state=0),
    ],
    ids=["textbook", "default", "variational"],
)
def test_a_fit_with_weights_and_blanks_equals_the_one_in_memory(scheduler, estimator):
    found = clone(estimator).fit(lazy(X), sample_weight=lazy(WEIGHTS, 4_000))
    assert_same_fit(found, clone(estimator).fit(X, sample_weight=WEIGHTS))


def test_the_classifier_equals_the_one_in_memory(scheduler):
    labels = np.array(["x", "y", "y"])[Y]
    table = frame(label=labels, weight=WEIGHTS)
    estimator = GaussianMixtureClassifier({"x": 1, "y": 2}, covariance_type="full", random_state=0)
    expected = clone(estimator).fit(X, labels, WEIGHTS)
    found = estimator.fit(table[NAMES], table["label"], table["weight"])
    assert_array_equal(found.classes_, expected.classes_)
    assert_allclose(found.priors_, expected.priors_)
    for pair in zip(found.estimators_, expected.estimators_, strict=True):
        assert_same_fit(*pair)
    assert found.score(table[NAMES], table["label"], table["weight"]) == pytest.approx(
        expected.score(X, labels, WEIGHTS)
    )


@pytest.mark.parametrize("dtype", ["float64", "Int64", "category"])
def test_lazy_labels_may_leave_rows_unlabelled(dtype):
    labels = pd.Series(Y).where(np.arange(N) % 3 == 0)
    table = frame(label=labels.astype(dtype))
    estimator = GaussianMixtureClassifier(1, covariance_type="full", random_state=0)
    with pytest.raises(ValueError, match="row 1 has no label"):
        estimator.fit(table[NAMES], table["label"])
    expected = clone(estimator.set_params(unlabelled=np.nan)).fit(X, labels)
    found = estimator.fit(table[NAMES], table["label"])
    assert_array_equal(found.classes_, [0, 1, 2])
    assert_same_fit(found.estimators_[2], expected.estimators_[2])


def test_the_default_classifier_agrees_with_the_one_in_memory():
    table = frame(label=Y, weight=WEIGHTS)
    expected = GaussianMixtureClassifier(1, random_state=0).fit(X, Y, WEIGHTS)
    found = clone(expected).fit(table[NAMES], table["label"], table["weight"])
    assert_allclose(found.predict_proba(table[NAMES]), expected.predict_proba(X), atol=0.05)
    assert found.is_outlier(table[NAMES]).compute().mean() < 0.003


def test_the_regressor_equals_the_one_in_memory(client):
    inputs, target = X[:, :2], COMPLETE[:, 2]
    expected = GaussianMixtureRegressor(3, random_state=0).fit(inputs, target, WEIGHTS)
    found = clone(expected).fit(lazy(inputs), lazy(target, 9_000), WEIGHTS)
    assert_same_fit(found.mixture_, expected.mixture_)
    with dask.config.set(scheduler=refuse_to_compute):
        predicted = found.predict(lazy(inputs), return_std=True)
    assert_allclose(dask.compute(*predicted), expected.predict(inputs, return_std=True), atol=1e-8)
    assert found.score(lazy(inputs), lazy(target), WEIGHTS) == pytest.approx(
        expected.score(inputs, target, WEIGHTS)
    )


@pytest.mark.parametrize("pca", [None, 2])
def test_scaling_and_pca_stay_lazy(client, pca):
    table = pd.DataFrame(X, columns=NAMES)
    estimator = TransformedMixture(GaussianMixture(3, random_state=0), scale="standard", pca=pca)
    found, expected = clone(estimator).fit(frame()), estimator.fit(table)
    assert_allclose(found.covariances_, expected.covariances_, atol=1e-9)
    for fitted in (found, expected):
        assert fitted.bic(frame(), WEIGHTS) == pytest.approx(expected.bic(table, WEIGHTS))
        assert fitted.score(frame()) == pytest.approx(expected.score(table))
        with dask.config.set(scheduler=refuse_to_compute):
            flags = fitted.is_outlier(frame())
        assert_array_equal(flags.compute(), expected.is_outlier(table))


@pytest.mark.parametrize("wrap", [lazy, np.asarray])
def test_a_start_from_labels(wrap):
    found = GaussianMixture(3).fit(lazy(X), init_labels=wrap(Y))
    assert_allclose(found.means_, GaussianMixture(3).fit(X, init_labels=Y).means_, atol=1e-9)


@pytest.mark.parametrize(
    "cut",
    [
        lambda values: da.from_array(values, (8_000, 2)),
        lambda values: lazy(values)[lazy(np.ones(N, bool))],
        lambda values: da.ma.masked_equal(lazy(np.nan_to_num(values, nan=99)), 99),
        frame,
    ],
    ids=["cut columns", "unknown lengths", "masked", "frame"],
)
def test_any_partitioning_gives_the_same_fit(model, cut):
    assert_same_fit(clone(model).fit(cut(X)), model)


def test_scores_streams_and_the_bootstrap(model):
    for method in (model.score, model.bic, model.icl):
        for weights in (2.0, WEIGHTS):
            expected = method(X, sample_weight=weights)
            assert method(lazy(X), sample_weight=weights) == pytest.approx(expected, rel=1e-12)
    found, expected = (clone(model).partial_fit(X).partial_fit(rows) for rows in (lazy(X), X))
    assert_same_fit(found, expected)
    found, expected = (bootstrap(model, rows, 2).replicates.means for rows in (lazy(X), X))
    assert_allclose(found, expected, atol=1e-9)


def test_predictions_are_lazy_and_equal_those_in_memory(client):
    table = pd.DataFrame(X, columns=NAMES)
    mixture = GaussianMixture(3, random_state=0).fit(table)
    classifier = GaussianMixtureClassifier(1, covariance_type="full").fit(table, Y.astype(str))
    shared = ["predict", "predict_proba", "score_samples", "is_outlier"]
    methods = [getattr(owner, name) for owner in (mixture, classifier) for name in shared]
    for method in [*methods, mixture.impute]:
        with dask.config.set(scheduler=refuse_to_compute):
            result = method(frame())
        expected = method(table)
        assert isinstance(result, da.Array)
        assert (result.dtype, result.shape[1:]) == (expected.dtype, expected.shape[1:])
        same = assert_allclose if expected.dtype == float else assert_array_equal
        same(result.compute(), expected)


def test_a_prediction_joins_the_frame_it_came_from(tmp_path):
    frame(other=Y, more=Y, most=Y).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    fitted = GaussianMixture(3, random_state=0).fit(table[NAMES])
    joined = table.assign(cluster=fitted.predict(table[NAMES])).compute()
    assert_array_equal(joined["cluster"], fitted.predict(joined[NAMES]))


def test_a_lazy_prediction_ignores_later_changes_to_the_model():
    fitted = GaussianMixture.from_parameters(*TRUTH)
    expected, result = fitted.predict(X), fitted.predict(lazy(X))
    fitted.means_ += 5
    assert_array_equal(result.compute(), expected)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_sample_represents_rows_sorted_by_cluster(weights):
    values = np.sort(Y)[:, None].astype(float)
    engine = DaskEngine(lazy(values), None if weights is None else lazy(weights))
    picked = engine.sample(3_000, np.random.default_rng(1))
    assert abs(len(picked.values) - 3_000) < 200
    shares = np.bincount(picked.values[:, 0].astype(int), picked.weights) / picked.weights.sum()
    assert_allclose(shares, 1 / 3, atol=0.04)
    expected = CpuEngine(values, weights).sample(3_000, np.random.default_rng(1))
    assert_array_equal(picked.positions, expected.positions)


def test_a_rare_far_cluster_in_one_partition_is_found():
    values = COMPLETE.copy()
    values[8_000:8_012] = 60 + np.random.default_rng(0).normal(size=(12, 3))
    found = GaussianMixture(4, random_state=0).fit(lazy(values))
    assert found.weights_.min() == pytest.approx(12 / N)
    assert_same_fit(found, clone(found).fit(values))


def test_a_search_shares_its_passes(monkeypatch):
    passes, reduce = [], partitions.reduce
    monkeypatch.setattr(partitions, "reduce", lambda *given: passes.append(1) or reduce(*given))
    search = GaussianMixtureSearch(
        range(1, 5), ["full", "tied", "diag", "spherical"], random_state=0
    )
    found, expected = clone(search).fit(lazy(X)), search.fit(X)
    pd.testing.assert_frame_equal(found.results_, expected.results_, rtol=1e-9)
    assert len(passes) < 3 * len(found.results_)  # Apart, each cell would need three at least.


@pytest.mark.parametrize(("share", "read_once"), [(0.3, True), (0, False)])
def test_rows_are_kept_only_if_they_fit_in_memory(model, share, read_once):
    reads = []
    source = lazy(X).map_blocks(lambda block: reads.append(len(block)) or block, meta=X[:0])
    with dask.config.set({"gaussmix.keep": share}):
        clone(model).fit(source)
    assert (sum(reads) == N) == read_once


def test_tasks_start_no_threads_of_their_own(client):
    values = da.random.default_rng(0).normal(size=(400_000, 3), chunks=(200_000, 3))
    fitted = GaussianMixture(1, n_jobs=4).fit(values)
    assert fitted.predict(values).sum().compute() == 0
    names = client.run(lambda: [thread.name for thread in threading.enumerate()])
    assert not [name for own in names.values() for name in own if name.startswith("gaussmix")]


def test_rows_stay_on_the_workers(client, model):
    values = da.random.default_rng(0).normal(size=(2_000_000, 3), chunks=(250_000, 3)).persist()
    wait(values)

    def bytes_sent():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    before = bytes_sent()
    GaussianMixture(1).fit(values)
    assert 0 < bytes_sent() - before < values.blocks[0].nbytes / 2


def test_a_bad_cell_is_named(client, model):
    values = X.copy()
    values[[7_005, 25_000], 1] = np.inf
    with pytest.raises(ValueError, match="row 7005, column 'b' is inf"):
        GaussianMixture(3).fit(frame(values))
    with pytest.raises(ValueError, match="row 7005, column 1 is inf"):
        model.score(lazy(values))
    values[7_005, 1] = 0
    with pytest.raises(ValueError, match="row 25000, column 1 is inf"):
        model.predict(lazy(values)).compute()
    with pytest.raises(ValueError, match="row 5000 of partition 4, column 1 is inf"):
        model.predict(frame(values).values).compute()


@pytest.mark.parametrize(
    ("data", "weights", "message"),
    [
        (
            frame(b=np.where(np.arange(N) == 7_003, "x", "1")),
            None,
            "'b' is not numeric: row 2 .*ion 3",
        ),
        (frame(b=pd.Timestamp(0)), None, "Column 'b' holds dates"),
        (frame(b=np.nan), None, "Every cell is blank in column 'b'"),
        (frame().query("a > 1e9"), None, "Found array with 0 sample"),
        (lazy(Y), None, "Expected 2D array"),
        (lazy(X), lazy(np.where(np.arange(N) == 9_000, -1.0, 1)), "row 9000 has -1"),
        (lazy(X), lazy(np.zeros(N)), "all zero"),
        (lazy(X), lazy(WEIGHTS[1:], 5_000), "X has 30000 rows, but sample_weight"),
    ],
)
def test_bad_input_gets_the_usual_error(data, weights, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(3).fit(data, sample_weight=weights)


def test_other_columns_are_refused_at_once(model):
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(lazy(X[:, :2]))


def test_killing_a_worker_in_mid_fit_changes_nothing(client, monkeypatch, model):
    expected, before = clone(model).fit(lazy(X)), client.run(os.getpid)
    statistics, passes, killed = DaskEngine.e_step_of_each, [], []

    def sabotaged(engine, mixtures):
        passes.append(1)
        if len(passes) == 2:
            holder, *_ = next(iter(client.who_has(wait(engine.values).done).values()))
            os.kill(before[holder], 9)
            killed.append(holder)
        return statistics(engine, mixtures)

    monkeypatch.setattr(DaskEngine, "e_step_of_each", sabotaged)
    found = clone(model).fit(lazy(X))
    while killed[0] in client.nthreads():  # The scheduler may not have missed it yet.
        time.sleep(0.01)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != set(before.values())
    assert_array_equal(found.covariances_, expected.covariances_)
    assert found.lower_bounds_ == expected.lower_bounds_


def test_a_low_rank_fit_is_the_one_in_memory(client):
    rows = with_blanks(sheets(0, N, 12)[0], 0.01)
    model = GaussianMixture(3, covariance_type="lowrank", random_state=0)
    expected = clone(model).fit(rows)
    assert_allclose(model.fit(lazy(rows)).covariances_, expected.covariances_, atol=1e-9)
    assert_allclose(model.impute(lazy(rows)).compute(), expected.impute(rows))
