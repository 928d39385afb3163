import threading
from concurrent.futures import wait
from pickle import PicklingError
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning

import gaussmix
from gaussmix import GaussianMixture, fit_each
from gaussmix.estimators import bulk
from tests.generators import clusters

TABLES = [clusters(seed, 60 + 17 * seed, 1 + seed % 3, 2)[0] for seed in range(8)]


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(2, random_state=3),
        GaussianMixture(3, covariance_type="diag", random_state=np.random.RandomState(1)),
        gaussmix.BayesianGaussianMixture(4, random_state=0),
        gaussmix.GaussianMixtureSearch([1, 2, 3], "full", random_state=0),
        gaussmix.TransformedMixture(GaussianMixture(2, random_state=0), scale="standard"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore::gaussmix.SearchLimitWarning")
def test_each_fit_equals_the_single_one(estimator):
    for table, fitted in zip(TABLES, fit_each(estimator, iter(TABLES)), strict=True):
        single = clone(estimator).fit(table)
        np.testing.assert_array_equal(fitted.score_samples(table), single.score_samples(table))
    assert not hasattr(estimator, "n_features_in_")


@pytest.fixture
def sent(monkeypatch):
    """The chunks given to another process. Each is awaited, so the caller cannot outrun them."""
    pool, futures = bulk.get_reusable_executor(1, timeout=300), []

    def submit(*task):
        futures.append(pool.submit(*task))
        wait(futures)
        return futures[-1]

    monkeypatch.setattr(
        bulk, "get_reusable_executor", lambda *_, **__: SimpleNamespace(submit=submit)
    )
    monkeypatch.setattr(bulk, "_WORTH_HELP", 0)
    return futures


def test_other_processes_give_the_same_fits_and_reports(monkeypatch, sent):
    estimator, tables = GaussianMixture(2, random_state=0, n_jobs=2), TABLES * 25
    alone = [clone(estimator).fit(table) for table in TABLES]
    own, fit = [], bulk._fit
    monkeypatch.setattr(bulk, "_fit", lambda *job: own.append(job) or fit(*job))
    with pytest.warns(FitFailedWarning, match="Table 200: not fitted.*infinity"):
        *fitted, last = fit_each(estimator, [*tables, np.full((9, 1), np.inf)])
    assert last is None
    assert len(own) < 200
    assert len(own) + sum(len(chunk.result()) for chunk in sent) == 201
    for model, single in zip(fitted, alone * 25, strict=True):
        np.testing.assert_array_equal(model.means_, single.means_)
        np.testing.assert_array_equal(model.covariances_, single.covariances_)


class OpenTable:
    """Like an HDF5 dataset, it holds something that cannot be pickled."""

    def __init__(self, rows):
        self.rows, self.lock = rows, threading.Lock()

    def __array__(self, dtype=None, copy=None):
        return self.rows


def test_tables_that_cannot_be_sent_are_fitted_all_the_same(sent):
    estimator = GaussianMixture(2, random_state=0, n_jobs=2)
    means = clone(estimator).fit(TABLES[0]).means_
    for model in fit_each(estimator, [OpenTable(TABLES[0])] * 100):
        np.testing.assert_array_equal(model.means_, means)
    assert any(isinstance(chunk.exception(), PicklingError) for chunk in sent)


def test_a_bad_table_is_named_and_spoils_no_other():
    tables = {"a": TABLES[0], "short": TABLES[1][:1], "flat": np.ones(30), "text": [["x"]] * 5}
    with pytest.warns((FitFailedWarning, gaussmix.DegenerateDataWarning)) as caught:
        fitted = fit_each(GaussianMixture(2), tables)
    assert [key for key, model in fitted.items() if model is None] == ["short", "text"]
    said = {(str(each.message).split(":")[0], each.category) for each in caught}
    assert said == {
        ("Table 'short'", FitFailedWarning),
        ("Table 'flat'", gaussmix.DegenerateDataWarning),
        ("Table 'text'", FitFailedWarning),
    }


def test_columns_keep_their_names_and_take_weights():
    table, counts = pd.DataFrame(TABLES[1], columns=["u", "v"]), 1 + np.arange(77) % 3
    estimator = GaussianMixture(2, random_state=0)
    fitted = fit_each(estimator, dict(table), sample_weights={"v": counts, "u": None})["v"]
    assert list(fitted.feature_names_in_) == ["v"]
    single = clone(estimator).fit(table[["v"]], sample_weight=counts)
    np.testing.assert_array_equal(fitted.means_, single.means_)


def test_a_mistake_in_the_call_is_an_error():
    assert fit_each(GaussianMixture(), []) == []
    with pytest.raises(ValueError, match="n_components"):
        fit_each(GaussianMixture(0), TABLES)
    with pytest.raises(ValueError, match="one entry for each"):
        fit_each(GaussianMixture(), TABLES, sample_weights=[None])
    with pytest.raises(TypeError, match="several tables"):
        fit_each(GaussianMixture(), pd.DataFrame(TABLES[1]))
    with pytest.raises(TypeError, match="passes no y"):
        fit_each(gaussmix.GaussianMixtureClassifier(), TABLES)
