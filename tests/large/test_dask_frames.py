"""A frame's columns stay paired, whatever Dask has done to the order of its rows."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix import (
    GaussianMixture,
    GaussianMixtureClassifier,
    GaussianMixtureRegressor,
    TransformedMixture,
    bootstrap,
)
from gaussmix.engines.dask import frames

N, XY = 1_200, ["x", "y"]
rng = np.random.default_rng(0)
LABELS = rng.integers(2, size=N)
TABLE = pd.DataFrame(rng.normal(size=(N, 2)) + 20 * LABELS[:, None], columns=XY).assign(
    label=LABELS, weight=1 + 3 * LABELS, key=rng.permutation(N), tie=rng.integers(30, size=N)
)
TABLE["target"] = 3 * TABLE["x"] + rng.normal(size=N)
MODEL = GaussianMixture(2, random_state=0).fit(TABLE[XY])


def cut(table, count=5):
    return dd.from_pandas(table, npartitions=count)


def merged():
    return cut(TABLE[["key", *XY]]).merge(cut(TABLE.drop(columns=XY), 4), on="key")


STEPS = {
    "merge": merged,
    "shuffle": lambda: cut(TABLE).shuffle("tie"),
    "set_index": lambda: cut(TABLE).set_index("tie"),
}
each_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.mark.parametrize(
    "step",
    [
        *STEPS.values(),
        lambda: merged().query("x > 0").sort_values("tie"),
        lambda: cut(TABLE).merge(cut(TABLE[["tie"]][:20], 3), on="tie", how="outer"),
        lambda: cut(TABLE).merge(cut(TABLE[["y"]], 4), left_on="key", right_index=True),
        lambda: merged().shuffle("tie").optimize(),
    ],
)
def test_columns_computed_apart_make_up_the_frames_rows(scheduler, step):
    table = step()
    x, label = (frames.repeatable(table[name]) for name in ("x", "label"))
    found = [np.concatenate(dask.compute(*c.to_delayed(optimize_graph=False))) for c in (x, label)]
    expected = table.compute()
    assert sorted(zip(*found, strict=True)) == sorted(zip(expected.x, expected.label, strict=True))


@pytest.mark.parametrize("step", [*STEPS.values(), lambda: merged().sort_values("tie")])
def test_unwanted_columns_are_not_shuffled(step, monkeypatch):
    seen, sort = set(), pd.DataFrame.sort_values
    column = frames.repeatable(step()["x"])
    monkeypatch.setattr(
        pd.DataFrame, "sort_values", lambda part, *a, **k: seen.update(part) or sort(part, *a, **k)
    )
    dask.compute(*column.to_delayed(optimize_graph=False))
    assert seen & {"x", "y", "target"} == {"x"}


@each_step
def test_rows_keep_their_labels(scheduler, step):
    table, classifier = step(), GaussianMixtureClassifier(1, covariance_type="full")
    classifier.fit(table[XY], table["label"])
    means = [mixture.means_[0] for mixture in classifier.estimators_]
    assert_allclose(means, TABLE.groupby("label")[XY].mean())


def test_every_estimator_pairs_the_columns_of_a_merge_on_each_pass():
    def answers(table):
        X, weights = table[XY], table["weight"]
        mixture = GaussianMixture(2).fit(X, sample_weight=weights, init_labels=table["label"])
        regressor = GaussianMixtureRegressor(1).fit(X, table["target"], weights)
        classifier = GaussianMixtureClassifier(1, covariance_type="full")
        scaled = TransformedMixture(classifier, scale="standard")
        scaled.fit(X, table["label"], sample_weight=weights)
        resampled = bootstrap(mixture, X, 2, sample_weight=weights, random_state=0)
        assert_allclose(resampled.replicates.weights, [mixture.weights_] * 2, atol=0.03)
        return [
            *mixture.weights_,
            mixture.score(X, sample_weight=weights),
            regressor.score(X, table["target"], weights),
            scaled.score(X, table["label"]),
            *scaled.estimators_[1].means_[0],
        ]

    with dask.config.set({"gaussmix.keep": 0}):
        assert_allclose(answers(merged()), answers(TABLE), rtol=1e-6)


@each_step
def test_a_prediction_is_assigned_to_its_own_row(scheduler, step):
    table = step()
    joined = table.assign(cluster=MODEL.predict(table[XY]))
    for query in (joined, joined[["cluster", "label"]], joined[joined["weight"] > 0]):
        found = query.compute()
        assert len(found) == N
        assert_array_equal(found["cluster"] == MODEL.means_[:, 0].argmax(), found["label"])
    assert joined["cluster"].sum().compute() == MODEL.predict(TABLE[XY]).sum()


@pytest.mark.parametrize(
    "column",
    [
        lambda X: 1 + MODEL.predict(X).astype(float),
        lambda X: MODEL.predict_proba(X)[:, 0],
        lambda X: MODEL.impute(X).max(axis=1),
        lambda X: np.exp(MODEL.score_samples(X)) * ~MODEL.is_outlier(X, 0.2),
        lambda X: GaussianMixtureRegressor(1).fit(TABLE[XY], TABLE["target"]).predict(X),
        lambda X: GaussianMixtureClassifier(1).fit(TABLE[XY], LABELS).is_outlier(X, 0.2),
        lambda X: TransformedMixture(scale="standard").fit(TABLE[XY]).score_samples(X),
    ],
)
def test_so_is_what_is_made_of_it_row_by_row(column):
    table = merged()
    table["new"] = column(table[XY])
    found = table.compute()
    assert_allclose(found["new"], column(found[XY]))


def test_a_prediction_joins_a_filtered_folder(tmp_path):
    cut(TABLE, 40).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    table = table[table["tie"] > 10]
    clusters = MODEL.predict(table[XY])
    found = table.assign(cluster=clusters)[["cluster", *XY]].compute()
    assert_array_equal(found["cluster"], MODEL.predict(TABLE.query("tie > 10")[XY]))
    plain = table.assign(cluster=da.where(clusters, 1, 0)).compute()
    assert_array_equal(plain["cluster"], found["cluster"])


def test_what_cannot_be_paired_is_refused(scheduler):
    table = merged()
    clusters = MODEL.predict(table[XY])
    assert sorted(da.bincount(clusters).compute()) == sorted(np.bincount(LABELS))
    with pytest.raises(ValueError, match="partitions do not match"):
        table.assign(cluster=da.where(clusters, 1, 0))
    with pytest.raises(ValueError, match="Pass the frame's columns themselves"):
        GaussianMixtureClassifier(1).fit(table[XY].values, table["label"])
    with pytest.raises(ValueError, match="Pass the frame's columns themselves"):
        GaussianMixture(1).fit(table[XY], sample_weight=table["weight"].values)
