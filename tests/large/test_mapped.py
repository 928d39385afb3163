"""A memory map, or the path of a .npy file, gives the in-memory answers and is never copied."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gaussmix import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureClassifier,
    GaussianMixtureRegressor,
    GaussianMixtureSearch,
    TransformedMixture,
)
from gaussmix.engines.cpu import engine, mapped
from gaussmix.estimators.validation.inputs import open_engine
from tests.generators import clusters, sheets, with_blanks

COMPLETE, Y = clusters(0, 40_000, 3, 3, spread=9)
X = with_blanks(COMPLETE, 0.02)
WEIGHTS = np.random.default_rng(0).integers(0, 3, len(X))


@pytest.fixture(autouse=True)
def _these_rows_count_as_many(monkeypatch):
    monkeypatch.setattr(mapped, "_SLAB_CELLS", 25_000)
    monkeypatch.setattr(engine, "_MOST_BLOCK_CELLS", 30_000)


@pytest.fixture
def saved(tmp_path):
    def save(array, name="rows"):
        np.save(tmp_path / name, array)
        return tmp_path / f"{name}.npy"

    return save


@pytest.mark.parametrize(
    "values",
    [X, X.astype(np.float32), np.asfortranarray(X), X.astype(">f8"), (COMPLETE * 99).astype("i2")],
    ids=["float64", "float32", "by column", "big-endian", "integers"],
)
def test_a_file_of_any_layout_is_fitted_and_scored_like_an_array(saved, values):
    path = saved(values)
    found, expected = (GaussianMixture(3, random_state=0).fit(rows) for rows in (path, values))
    assert_array_equal(found.covariances_, expected.covariances_)
    assert_array_equal(found.predict(str(path)), expected.predict(values))
    assert found.icl(np.load(path, mmap_mode="r")) == pytest.approx(expected.icl(values), rel=1e-12)


def test_the_engine_reads_the_file_in_place(saved):
    rows = np.load(saved(X.astype(np.float32)), mmap_mode="r")
    for given in (rows, np.asarray(rows), pd.DataFrame(rows, copy=False)):
        opened = open_engine(GaussianMixture(), given, reset=True)
        assert isinstance(opened, mapped.MappedEngine)
        assert np.shares_memory(opened.values, rows)
    assert isinstance(opened.subset(Y == 0).values, mapped.View)
    assert isinstance(mapped.side_by_side(rows, Y), mapped.View)


def test_the_variational_fit_and_the_search(saved):
    variational = BayesianGaussianMixture(4, random_state=0)
    found = clone(variational).fit(saved(X), sample_weight=saved(WEIGHTS, "weights"))
    assert_allclose(found.means_, variational.fit(X, sample_weight=WEIGHTS).means_, atol=1e-9)
    search = GaussianMixtureSearch(range(2, 5), ["full", "diag"], random_state=0)
    found = clone(search).fit(saved(X))
    pd.testing.assert_frame_equal(found.results_, search.fit(X).results_, rtol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "inputs", "y"),
    [
        (GaussianMixtureClassifier(1, covariance_type="full", random_state=0), X, Y),
        (GaussianMixtureClassifier(1, random_state=0), X, Y),
        (TransformedMixture(GaussianMixtureClassifier(1, covariance_type="diag"), pca=2), X, Y),
        (GaussianMixtureRegressor(3, random_state=0), X[:, :2], COMPLETE[:, 2]),
    ],
)
def test_the_classifier_and_the_regressor(saved, estimator, inputs, y):
    paths = saved(inputs), saved(y, "y"), saved(WEIGHTS, "weights")
    found, expected = (
        clone(estimator).fit(*data, sample_weight=weights)
        for *data, weights in (paths, (inputs, y, WEIGHTS))
    )
    assert_allclose(found.predict(paths[0]), expected.predict(inputs), atol=1e-9)
    assert found.score(*paths) == pytest.approx(expected.score(inputs, y, WEIGHTS))


def test_a_bad_cell_is_named_by_its_row_in_the_file(saved):
    values = X.copy()
    values[33_333, 2] = -np.inf
    classifier = GaussianMixtureClassifier(1, covariance_type="diag").fit(X, Y)
    for method in (GaussianMixture(3).fit, classifier.predict):
        with pytest.raises(ValueError, match="row 33333, column 2 is -inf"):
            method(saved(values))


def test_a_bad_file_is_named(saved, tmp_path):
    cut = saved(X, "cut")
    cut.write_bytes(cut.read_bytes()[:5_000])
    for path in (cut, saved(np.array([[None]]), "objects")):
        with pytest.raises(ValueError, match=f"{path.name} is not a whole .npy file of numbers"):
            GaussianMixture().fit(path)
    with pytest.raises(FileNotFoundError, match=r"absent\.npy"):
        GaussianMixture().fit(tmp_path / "absent.npy")
    with pytest.raises(ValueError, match=r"not 'rows\.csv'.*read_table"):
        GaussianMixture().fit("rows.csv")


def test_a_low_rank_fit_is_the_one_in_memory(saved):
    rows = with_blanks(sheets(0, 12_000, 20)[0], 0.01)
    model = GaussianMixture(3, covariance_type="lowrank", random_state=0)
    expected = clone(model).fit(rows)
    assert_allclose(model.fit(saved(rows)).covariances_, expected.covariances_, atol=1e-9)
    assert_allclose(model.score_samples(saved(rows)), expected.score_samples(rows))
