"""Profiles, corrected means, stability, the table of fits and cut-offs, against plain oracles."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import mannwhitneyu, norm

import gaussmix
from gaussmix import GaussianMixture, GaussianMixtureSearch, TransformedMixture
from gaussmix.fitting.inference.profiles import lines
from tests.generators import clusters

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.SearchLimitWarning")
FITTED = ["a", "b"]


def customers(seed, n=400, spread=4):
    rng, (X, truth) = np.random.default_rng(seed), clusters(seed, n, 2, 3, spread=spread)
    table = pd.DataFrame(X, columns=FITTED)
    table["spend"] = (rng.lognormal(truth) * (rng.random(n) < 0.6)).round(1)
    table["noise"] = np.where(rng.random(n) < 0.2, np.nan, rng.integers(5, size=n))
    table["kind"] = np.where(rng.random(n) < 0.1, None, np.array(["x", "y", "z"])[truth])
    return table, GaussianMixture(3, random_state=0).fit(table[FITTED])


@pytest.mark.parametrize("seed", range(4))
def test_a_profile_is_what_pandas_finds_in_each_clusters_rows(seed):
    table, model = customers(seed)
    labels, found = model.predict(table[FITTED]), gaussmix.describe(model, table)
    for name in [*FITTED, "spend", "noise"]:
        own, cells = found[found["column"] == name], table[name].dropna()
        expected = table[name].groupby(labels).describe()
        figures = own[["count", "mean", "sd", "q1", "median", "q3"]]
        assert_allclose(figures, expected.drop(columns=["min", "max"]), atol=1e-12)
        assert_allclose(own["zeros"], (cells == 0).groupby(labels[cells.index]).mean())
        inside = labels[cells.index] == 0
        wins = mannwhitneyu(cells[inside], cells[~inside]).statistic
        delta = 2 * wins / (inside.sum() * (~inside).sum()) - 1
        assert own["contrast"].iloc[0] == pytest.approx(delta, abs=0.03)
    shares = found[found["column"] == "kind"].pivot(
        index="cluster", columns="level", values="share"
    )
    assert_allclose(shares, pd.crosstab(labels, table["kind"], normalize="index"))
    assert found["size"][:3].tolist() == np.bincount(labels).tolist()
    assert found["separation"].is_monotonic_decreasing
    assert found["column"].iloc[-1] == "noise"


def test_a_count_is_the_row_repeated():
    table, model = customers(0)
    counts = np.arange(len(table)) % 4
    weighted = gaussmix.describe(model, table, sample_weight=counts)
    repeated = gaussmix.describe(model, table.loc[table.index.repeat(counts)])
    keys, exact = (
        ["column", "level", "cluster"],
        ["count", "q1", "median", "sd", "share", "bch_mean"],
    )
    weighted, repeated = (each.sort_values(keys) for each in (weighted, repeated))
    assert_allclose(weighted[exact], repeated[exact], atol=1e-9)
    assert_allclose(weighted["bch_se"], repeated["bch_se"], rtol=0.3)


def test_any_table_is_described_and_odd_columns_are_skipped_or_refused():
    table, model = customers(0)
    expected = gaussmix.describe(model, table[FITTED])
    for same in (
        table[FITTED].to_numpy(),
        table[["b", "a"]],
        pl.DataFrame(table[FITTED].to_dict("list")),
    ):
        pd.testing.assert_frame_equal(gaussmix.describe(model, same), expected)
    odd = table[FITTED].assign(
        name=table.index.astype(str),
        day=pd.Timestamp(0),
        town=(table.index % 40).astype(str),
        member=table["a"] > 0,
        empty=np.nan,
    )
    levels = gaussmix.describe(model, odd).groupby("column")["level"].nunique()
    assert levels.to_dict() == {"a": 0, "b": 0, "empty": 0, "member": 2, "town": 31}
    infinite, blank = (table.assign(ratio=table.a.mask(table.b > 0, x)) for x in (np.inf, np.nan))
    with pytest.warns(UserWarning, match="column 'ratio' is infinite"):
        assert gaussmix.describe(model, infinite).equals(gaussmix.describe(model, blank))
    for rows, message in [
        (table.drop(columns="b"), "lacks the model's column 'b'"),
        (table.assign(a=np.inf), "'a'"),
        (table.assign(a="one"), "Row 0, column 'a' holds 'one'"),
        (table[:0], "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            gaussmix.describe(model, rows)


@pytest.mark.filterwarnings("ignore::gaussmix.DegenerateDataWarning")
@pytest.mark.parametrize("estimator", [GaussianMixture, gaussmix.BayesianGaussianMixture])
def test_no_floor_is_shown_as_a_spread(estimator):
    rng, buys = np.random.default_rng(0), np.arange(600) < 200
    visits = buys * rng.integers(8, 20, 600)
    table = pd.DataFrame({"age": rng.normal(30 + 30 * buys, 3), "visits": visits, "flag": 5.0})
    model = estimator(2, random_state=0).fit(table)
    said = {line.split()[0]: line.split()[1:] for line in model.summary().splitlines() if line}
    assert said["visits"][:3] == ["0", "±", "0"]
    assert said["flag"] == ["5", "±", "0"] * 2
    assert " ".join(said["1:"]) in ("high age, high visits", "high visits, high age")
    found = gaussmix.describe(model, table)
    assert found.query("column == 'visits'")[["sd", "zeros"]].iloc[0].tolist() == [0, 1]
    assert "zero visits (100%)" in lines(found)[0]


def test_corrected_means_are_the_published_estimator():
    table, model = customers(1, spread=2)
    chances = model.predict_proba(table[FITTED])
    assigned = np.eye(3)[chances.argmax(axis=1)]
    weights = assigned @ np.linalg.inv(chances.T @ assigned / chances.sum(axis=0)[:, None])
    found = gaussmix.describe(model, table)
    expected = table["spend"].to_numpy() @ weights / weights.sum(axis=0)
    assert_allclose(found.query("column == 'spend'")["bch_mean"], expected)
    assert found.query("fitted")["bch_mean"].isna().all()


def test_corrected_means_cover_the_truth_where_plain_ones_do_not():
    corrected, plain = [], []
    for rng in map(np.random.default_rng, range(40)):
        truth = rng.random(500) < 0.4
        table = pd.DataFrame(rng.normal(size=(500, 4)) + 1.2 * truth[:, None], columns=[*"abcy"])
        model = GaussianMixture(2, covariance_type="EEI", random_state=0).fit(table[[*"abc"]])
        own = gaussmix.describe(model, table).query("column == 'y'")
        corrected += list((own["bch_mean"] - [0, 1.2]) / own["bch_se"])
        plain += list((own["mean"] - [0, 1.2]) / own["sd"] * own["count"] ** 0.5)
    assert 0.75 < np.sqrt(np.mean(np.square(corrected))) < 1.25
    assert np.mean(np.abs(plain) < 1.96) < 0.6


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(3, random_state=0),
        GaussianMixture(3, covariance_type="lowrank", rank=1, random_state=0),
        gaussmix.BayesianGaussianMixture(6, random_state=0),
        TransformedMixture(GaussianMixtureSearch(range(1, 5), "full", random_state=0), pca=2),
    ],
    ids=["full", "lowrank", "variational", "mapped"],
)
def test_groups_that_lie_apart_are_stable(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) + 10 * np.eye(3)[np.arange(300) % 3]
    found = gaussmix.stability(estimator.fit(X), X, 10)
    assert found["verdict"].tolist() == ["stable"] * 3
    assert found["jaccard"].min() > 0.95


def test_slices_of_one_group_are_not_stable_on_any_number_of_threads():
    X = np.random.default_rng(0).normal(size=(400, 3))
    one, two = (
        gaussmix.stability(GaussianMixture(4, random_state=0, n_jobs=n).fit(X), X, 20)
        for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two)
    assert "stable" not in set(one["verdict"])
    assert (one["nearest"] != one["cluster"]).all()


def test_every_row_of_a_named_search_is_as_good_as_its_own_fit():
    X = clusters(3, 2000, 5, 4, spread=1.5)[0]
    search = GaussianMixtureSearch(range(1, 5), "EEI", random_state=0).fit(X)
    table = gaussmix.fit_table(search, X)
    assert table["n_components"].tolist() == [1, 2, 3, 4]
    results = search.results_.sort_values("n_components", ignore_index=True)
    pd.testing.assert_frame_equal(table, results[table.columns], atol=0.01, check_dtype=False)
    for size, found in enumerate(table["log_likelihood"], 1):
        alone = GaussianMixture(size, covariance_type="EEI", random_state=0).fit(X)
        assert found > 2000 * alone.score(X) - 0.5


@pytest.mark.parametrize("scale", [None, "standard"])
def test_the_figures_of_a_fit_follow_their_definitions(scale, tmp_path):
    X = 10 * clusters(0, 300, 2, 3, spread=3)[0]
    search = GaussianMixtureSearch(range(1, 5), random_state=0)
    model = (TransformedMixture(search, scale=scale) if scale else search).fit(X)
    model.save(tmp_path / "model.json")
    chances, count = model.predict_proba(X), model.n_parameters_
    labels, deviance = chances.argmax(axis=1), -600 * model.score(X)
    expected = {
        "sabic": deviance + count * np.log(302 / 24),
        "caic": deviance + count * (np.log(300) + 1),
        "entropy": 1 + (chances * np.log(chances + 1e-300)).sum() / 300 / np.log(chances.shape[1]),
        "smallest_share": np.bincount(labels).min() / 300,
        "least_posterior": pd.Series(chances.max(axis=1)).groupby(labels).mean().min(),
    }
    table = gaussmix.fit_table(model, X).set_index("n_components")
    for row in (
        gaussmix.load(tmp_path / "model.json").results_.iloc[0],
        table.loc[len(model.weights_)],
    ):
        assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_an_open_search_leaves_no_gap_below_its_best():
    X = np.random.default_rng(0).normal(size=(700, 1)) + 20 * (np.arange(700) % 14)[:, None]
    search = GaussianMixtureSearch(covariance_types="EII", random_state=0).fit(X)
    assert gaussmix.fit_table(search, X)["n_components"][:14].tolist() == list(range(1, 15))


def test_each_size_is_tested_against_the_one_below():
    X = clusters(0, 200, 2, 2, spread=8)[0]
    search = GaussianMixtureSearch(range(1, 4), "full", random_state=0).fit(X)
    first, second, third = gaussmix.fit_table(search, X, 19)["p_value"]
    assert np.isnan(first)
    assert second == 0.05 < third
    assert gaussmix.fit_table(search.best_estimator_, X, 19)["p_value"].tolist() == [0.05]
    with pytest.raises(ValueError, match="count as 100 rows, not 200"):
        gaussmix.fit_table(search, X[:100])


def test_a_cutoff_is_where_the_densities_cross_and_its_labels_are_monotone():
    model = GaussianMixture.from_parameters([0.2, 0.8], [[3.0], [1.0]], [[[1.0]], [[0.04]]])
    [(below, above, point, sensitivity, specificity)] = model.cutoffs().itertuples(index=False)
    assert (below, above) == (1, 0)
    assert 0.2 * norm.pdf(point, 3, 1) == pytest.approx(0.8 * norm.pdf(point, 1, 0.2), rel=1e-5)
    assert (sensitivity, specificity) == pytest.approx((norm.sf(point, 3), norm.cdf(point, 1, 0.2)))
    readings = [[-1.0], [point - 1e-6], [point + 1e-6], [np.nan]]
    assert model.predict(readings)[0] == 0
    assert model.predict_by_cutoff(readings).tolist() == [1, 1, 0, -1]


@pytest.mark.parametrize("seed", range(20))
def test_cutoffs_are_in_order_and_none_errs_less(seed):
    rng = np.random.default_rng(seed)
    weights, means = (
        rng.dirichlet(np.ones(4)),
        np.sort(rng.normal(size=4)) * rng.choice([1, 5, 200]),
    )
    sds = rng.lognormal(size=4)
    model = GaussianMixture.from_parameters(weights, means[:, None], sds**2, "spherical")
    points = model.cutoffs()["cutoff"].to_numpy()
    assert (points[1:] >= points[:-1]).all()
    for k, point in enumerate(points, 1):
        tried = np.append(point, np.linspace(means[0] - 20, means[-1] + 20, 2000))[:, None]
        errors = norm.cdf(np.where(np.arange(4) < k, -1, 1) * (tried - means) / sds) @ weights
        assert errors[0] <= errors.min() + 1e-8


def test_cutoffs_and_their_intervals_are_in_the_original_units():
    rng = np.random.default_rng(0)
    X = 1000 + 50 * np.append(rng.normal(0, 1, 300), rng.normal(4, 1, 300))[:, None]
    plain = GaussianMixture(2, random_state=0)
    mapped = TransformedMixture(plain, scale="standard").fit(X).cutoffs(X, 99)
    assert_allclose(mapped, found := plain.fit(X).cutoffs(X, 99), rtol=1e-3)
    assert 1080 < found["lower"][0] < 1100 < found["upper"][0] < 1120
    with pytest.raises(ValueError, match="one column"):
        GaussianMixture(2).fit(np.hstack([X, X[::-1]])).cutoffs()


def survey(seed, n=400):
    """Two latent classes behind five yes/no answers, and an age that depends on the class."""
    rng = np.random.default_rng(seed)
    truth = rng.random(n) < 0.4
    answers = rng.random((n, 5)) < np.where(truth, 0.85, 0.15)[:, None]
    table = pd.DataFrame(np.where(answers, "yes", "no"), columns=[*"abcde"])
    return table.assign(age=rng.normal(40 + 10 * truth, 5))


def test_latent_classes_are_tabulated_tested_and_described():
    table = survey(0)
    model = gaussmix.MixtureClustering(merge=False, random_state=0).fit(table[[*"abcde"]])
    fits = gaussmix.fit_table(model, table, 19).set_index("n_components")
    assert fits["bic"].idxmin() == 2
    assert fits.loc[2, "p_value"] == 0.05 < fits.loc[3, "p_value"]
    figures = ["bic", "icl", "sabic", "entropy", "smallest_share"]
    assert_allclose(fits.loc[2, figures].astype(float), model.results_[figures].iloc[0], rtol=1e-6)
    found = gaussmix.describe(model, table)
    assert_allclose(found.query("column == 'age'")["bch_mean"], [40, 50], atol=1)
    assert found.query("column == 'a'")["level"].unique().tolist() == ["no", "yes"]
    assert model.summary().splitlines()[-1].count(": yes") == 3
    assert set(gaussmix.stability(model, table, 5)["verdict"]) == {"stable"}


def test_rings_are_stable_clusters():
    rng = np.random.default_rng(0)
    angles, radii = rng.uniform(0, 7, 600), rng.normal(1 + 3 * (np.arange(600) % 2), 0.1)
    X = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    model = gaussmix.MixtureClustering(2, random_state=0).fit(X)
    assert gaussmix.stability(model, X, 5)["verdict"].tolist() == ["stable"] * 2


@pytest.mark.parametrize("n_zeros", [0, 150])
def test_skewed_readings_get_a_cutoff_between_their_groups(n_zeros):
    rng = np.random.default_rng(0)
    low, high = rng.lognormal(0, 0.5, 600), rng.lognormal(3.5, 0.5, 300)
    X = pd.DataFrame({"titre": np.concatenate([np.zeros(n_zeros), low, high])})
    model = gaussmix.MixtureClustering(2 + bool(n_zeros), random_state=0).fit(X)
    *_, found = model.cutoffs(X, 39).itertuples()
    assert 3 < found.lower < found.cutoff < found.upper < 12
    assert min(found.sensitivity, found.specificity) > 0.99
    assert np.mean(model.predict_by_cutoff(X) == model.labels_) > 0.99


def test_profiles_leave_out_codes_for_missing():
    X, _ = clusters(0, 600, 2, 2, spread=12)
    table = pd.DataFrame(X + 50, columns=["age", "score"])
    table.loc[::25, "age"] = -999
    model = gaussmix.MixtureClustering(2, random_state=0).fit(table)
    means = gaussmix.describe(model, table).query("column == 'age'")["mean"]
    known = table["age"].where(table["age"] > 0)
    assert_allclose(means, known.groupby(model.labels_).mean())
