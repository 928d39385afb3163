import json
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score as ari

import gaussmix
from gaussmix import MixtureClustering
from gaussmix.fitting.em import loop


def customers(n=600, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n)
    table = pd.DataFrame(
        {
            "customer_id": [f"C{i}" for i in range(n)],
            "age": rng.normal(30 + 20 * group, 5).round(1),
            "spend": rng.lognormal(3 + 2 * group, 0.6).round(2),
            "debt": rng.lognormal(5, 0.5, n).round(2) * (rng.random(n) < 0.4),
            "plan": np.where(rng.random(n) < 0.1 + 0.8 * group, "family", "basic"),
            "paperless": rng.random(n) < 0.8 - 0.6 * group,
            "year": 2020 + rng.integers(4, size=n),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "share": [f"{x:.1f}%" for x in rng.normal(50, 8, n)],
            "fee": [f"${x:,.2f}" for x in rng.normal(1000, 80, n)],
            "remark": [f"called about item {i} again" for i in rng.permutation(n)],
        }
    )
    return table, group


@pytest.fixture(scope="module")
def fitted():
    table, group = customers()
    return MixtureClustering(random_state=0).fit(table), table, group


def rings(n=800, seed=0):
    rng = np.random.default_rng(seed)
    group, angle = rng.integers(2, size=n), rng.uniform(0, 2 * np.pi, n)
    return np.c_[np.cos(angle), np.sin(angle)] * rng.normal(1 + 2 * group, 0.12)[:, None], group


def test_each_column_gets_a_model_that_suits_it(fitted):
    model, table, group = fitted
    assert model.n_clusters_ == 2
    assert ari(group, model.labels_) > 0.95
    expected = {"age": "number", "spend": "skewed", "debt": "inflated", "share": "number"}
    expected |= {"fee": "number"} | dict.fromkeys(["plan", "paperless", "year"], "category")
    assert model.column_kinds_ == dict.fromkeys(table, "ignored") | expected
    for words in "customer_id (a row identifier)", "joined (dates", "remark (free text)":
        assert words in model.summary()


def test_kinds_can_be_overridden(fitted):
    kinds = {"year": "number", "spend": "number", "plan": "ignored", "age": "skewed"}
    model = MixtureClustering(2, column_kinds=kinds, random_state=0).fit(fitted[1])
    assert kinds.items() <= model.column_kinds_.items()
    with pytest.raises(ValueError, match=r"row 0, column 'plan'.* is not a finite number"):
        MixtureClustering(column_kinds={"plan": "skewed"}).fit(fitted[1])
    with pytest.raises(ValueError, match="no column 'nope'"):
        MixtureClustering(column_kinds={"nope": "skewed"}).fit(fitted[1])
    with pytest.raises(ValueError, match="column_kinds"):
        MixtureClustering(column_kinds={"age": "odd"}).fit(fitted[1])


@pytest.mark.parametrize("seed", range(2))
def test_a_ring_is_one_cluster_of_many_components(seed):
    X, group = rings(seed=seed)
    model = MixtureClustering(random_state=seed).fit(X)
    assert ari(group, model.labels_) == 1
    assert model.model_.numbers.n_components > 6
    finer = model.with_clusters(4)
    assert (finer.n_clusters_, model.n_clusters_) == (4, 2)
    assert len({*zip(finer.labels_, model.labels_, strict=True)}) == 4  # It only splits them.
    np.testing.assert_array_equal(finer.score_samples(X), model.score_samples(X))
    assert (np.diff(finer.weights_) <= 0).all()
    with pytest.raises(ValueError, match="can be cut into 1 to"):
        model.with_clusters(500)


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("law", ["normal", "lognormal", "standard_t", "uniform"])
def test_a_table_without_groups_has_one_cluster(law, d):
    draw = getattr(np.random.default_rng(d), law)
    X = draw(*[3] * (law == "standard_t"), size=(1500, d))
    assert MixtureClustering(random_state=0).fit(X).n_clusters_ == 1


def test_skewed_groups_and_uneven_bins_are_two():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=3000)
    labels = MixtureClustering(random_state=0).fit_predict(rng.lognormal(3 * group, 0.5)[:, None])
    assert ari(group, labels) > 0.95
    edges = np.array([0, 10, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 100, 130])
    counts = np.histogram(np.r_[rng.normal(30, 6, 12_000), rng.normal(70, 12, 8000)], edges)[0]
    centres = (edges[1:] + edges[:-1])[:, None] / 2
    assert MixtureClustering(random_state=0).fit(centres, sample_weight=counts).n_clusters_ == 2


def test_units_and_origins_change_only_the_jacobian(fitted):
    model, table, _ = fitted
    other = table.assign(age=table.age * 12 + 7, spend=table.spend / 1000, debt=table.debt * 3)
    again = clone(model).fit(other)
    np.testing.assert_array_equal(again.labels_, model.labels_)
    shift = np.log(12 / 1000) + np.log(3) * (table.debt > 0)
    np.testing.assert_allclose(again.score_samples(other) + shift, model.score_samples(table))


def test_the_density_integrates_to_one_beyond_the_training_range():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(0, 0.7, 800) * (rng.random(800) < 0.7)
    model = MixtureClustering(random_state=0).fit(amounts[:, None])
    assert model.model_.encoding.n_parameters == 1
    grid = np.linspace(-20.0001, 300, 200_000)
    amount, zero = (np.exp(model.score_samples(x[:, None])) for x in (grid, np.zeros(1)))
    assert zero[0] == pytest.approx(np.mean(amounts == 0), abs=0.005)
    assert np.trapezoid(amount, grid) + zero[0] == pytest.approx(1, abs=1e-3)


def test_a_blank_is_exact_and_a_new_level_is_a_blank(fitted):
    model, table, _ = fitted
    each = [model.score_samples(table.assign(plan=plan)) for plan in ("basic", "family")]
    blank = model.score_samples(table.assign(plan=None))
    np.testing.assert_allclose(blank, logsumexp(each, axis=0))
    with pytest.warns(UserWarning, match="column 'plan'.* the level 'gold'"):
        np.testing.assert_array_equal(model.score_samples(table.assign(plan="gold")), blank)
    with pytest.warns(UserWarning, match="column 'year'.* the level 2031"):
        model.predict(table.assign(year=2031))


def test_columns_are_found_by_name(fitted):
    model, table, _ = fitted
    shuffled = table.drop(columns="remark").iloc[:, ::-1]
    np.testing.assert_array_equal(model.predict(shuffled), model.labels_)
    polars = pl.DataFrame({name: list(cells) for name, cells in shuffled.items()})
    np.testing.assert_array_equal(model.predict(polars), model.labels_)
    with pytest.raises(ValueError, match=r"lacks the model's columns \['age'\]"):
        model.predict(table.drop(columns="age"))


def test_samples_and_imputations_are_in_the_original_terms(fitted):
    model, table, group = fitted
    rows, clusters = model.sample(4000)
    assert (set(rows.plan), rows.paperless.dtype) == ({"basic", "family"}, bool)
    assert (rows.debt == 0).mean() == pytest.approx((table.debt == 0).mean(), abs=0.03)
    assert rows.spend.median() == pytest.approx(table.spend.median(), rel=0.25)
    assert np.mean(model.predict(rows) == clusters) > 0.97
    holed = table.assign(plan=table.plan.mask(table.index < 200), age=table.age.shift(1) * np.nan)
    filled = model.impute(holed)
    pd.testing.assert_frame_equal(filled[200:].drop(columns="age"), table[200:].drop(columns="age"))
    assert np.mean((filled.plan == "family")[:200] == group[:200]) > 0.9
    assert np.abs(filled.age - 30 - 20 * group).median() < 1
    assert model.is_outlier(table.assign(age=500.0)).all()
    assert model.is_outlier(table).mean() < 0.01


def test_latent_classes_reach_the_highest_likelihood():
    """Two classes of three yes/no items have as many parameters as the table has."""
    patterns = np.array(np.unravel_index(np.arange(8), (2, 2, 2))).T
    chances = np.array([[0.9, 0.8, 0.7], [0.2, 0.1, 0.3]])[:, None]
    counts = np.array([6000, 4000]) @ np.where(patterns, chances, 1 - chances).prod(axis=2)
    model = MixtureClustering(merge=False, random_state=0)
    model.fit(patterns, sample_weight=counts.round())
    assert model.weights_ == pytest.approx([0.6, 0.4], abs=0.005)
    best = model.results_.iloc[0]
    assert best.log_likelihood == pytest.approx(counts @ np.log(counts / 10_000), abs=0.05)
    assert best.n_parameters == 7
    assert model.bic(patterns, sample_weight=counts.round()) == pytest.approx(best.bic)


@pytest.fixture
def passes(monkeypatch):
    """How many each run of EM takes."""
    counts, run = [], loop.run

    def counted(*arguments):
        results = run(*arguments)
        counts.extend(len(each.trace) for each in results)
        return results

    monkeypatch.setattr(loop, "run", counted)
    return counts


def test_latent_classes_do_not_creep_where_an_amount_is_nearly_always_zero(passes):
    rng = np.random.default_rng(1)
    group = rng.integers(2, size=150)
    x, amounts = rng.normal(4 * group), rng.lognormal(0, 0.5, (150, 2))
    amounts *= rng.random((150, 2)) < np.where(group, 0.02, 0.6)[:, None]
    MixtureClustering(3, merge=False, covariance_type="full", random_state=0).fit(np.c_[x, amounts])
    assert 0 < sum(passes) < 4000  # about 1,100; run to their ends, 16,000


def test_a_large_search_of_classes_finds_the_same_in_fewer_passes(passes, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) + 4 * rng.integers(2, size=(300, 2))
    in_full = MixtureClustering(merge=False, random_state=0).fit(X)
    n_passes = sum(passes)
    passes.clear()
    monkeypatch.setattr("gaussmix.fitting.tasks.clusters.fit._MOST_IN_FULL", 0)
    model = clone(in_full).fit(X)
    assert (model.n_clusters_, ari(model.labels_, in_full.labels_)) == (4, 1)
    assert model.bic(X) == pytest.approx(in_full.bic(X), abs=0.1)
    assert sum(passes) < n_passes / 2


@pytest.mark.parametrize("columns", [slice(None), ["plan", "paperless"], ["age", "spend"]])
def test_a_saved_model_gives_the_same_answers(columns, fitted, tmp_path):
    table = fitted[1].loc[:, columns]
    model = MixtureClustering(2, random_state=0).fit(table)
    model.save(path := tmp_path / "model.json")
    for other in gaussmix.load(path), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.predict_proba(table), model.predict_proba(table))
        assert (other.summary(), other.bic(table)) == (model.summary(), model.bic(table))
        assert other.with_clusters(1).sample(3)[0].shape == (3, model.n_features_in_)
    whole = json.loads(path.read_text())
    for damage in {"joins": [[0, 0]]}, {"n_clusters": 999}, {"chances": [[2.0]]}:
        path.write_text(json.dumps(whole | damage))
        with pytest.raises(ValueError, match="damaged"):
            gaussmix.load(path)


def test_memory_maps_and_dask_give_the_same_clusters(tmp_path):
    table, group = customers(9000)
    table = table.drop(columns=["share", "fee"])
    model = MixtureClustering(random_state=0).fit(table)
    lazy = MixtureClustering(random_state=0).fit(dd.from_pandas(table, npartitions=3))
    np.testing.assert_array_equal(lazy.labels_.compute(), model.labels_)
    assert ari(group, model.labels_) > 0.95
    X = table[["age", "spend", "debt", "year"]].to_numpy()
    np.save(tmp_path / "rows.npy", X)
    labels = MixtureClustering(random_state=0).fit_predict(X)
    for rows in tmp_path / "rows.npy", da.from_array(X, (2000, 4)):
        np.testing.assert_array_equal(MixtureClustering(random_state=0).fit_predict(rows), labels)


def test_a_wide_table_takes_low_rank():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=450)
    X = rng.normal(size=(450, 2)) @ rng.normal(size=(2, 80)) * 0.3 + rng.normal(size=(450, 80))
    table = pd.DataFrame(X + rng.normal(size=(3, 80))[group]).add_prefix("x")
    for rows in table, table.assign(kind=np.array(["a", "b", "b"])[group]):
        model = MixtureClustering(random_state=0).fit(rows)
        assert model.model_.numbers.covariance_type == "lowrank"
        assert ari(group, model.labels_) == 1


@pytest.mark.parametrize("n", [2, 3, 5, 12])
def test_tiny_and_odd_tables_fit(n):
    rng = np.random.default_rng(n)
    table = pd.DataFrame({"x": rng.normal(size=n), "same": 1.0, "none": np.nan, "word": "a"})
    assert MixtureClustering(random_state=0).fit(table).n_clusters_ == 1
    for merge in True, False:
        assert len(set(MixtureClustering(2, merge=merge, random_state=0).fit_predict(table))) <= 2
    with pytest.raises(ValueError, match="nothing to go by"):
        MixtureClustering().fit(table.drop(columns="x"))


def test_the_classifier_takes_the_same_tables(fitted, tmp_path):
    _, table, group = fitted
    words = table[["customer_id", "plan", "paperless", "fee", "joined"]]
    model = gaussmix.GaussianMixtureClassifier(random_state=0).fit(words[:400], group[:400])
    assert model.score(words[400:], group[400:]) > 0.85
    assert "plan = family" in model.summary()
    blank = model.predict_proba(words.assign(plan=None))
    with pytest.warns(UserWarning, match="the level 'gold'"):
        np.testing.assert_array_equal(model.predict_proba(words.assign(plan="gold")), blank)
    model.save(tmp_path / "model.json")
    other = gaussmix.load(tmp_path / "model.json")
    for method in "predict_log_proba", "score_samples", "is_outlier":
        np.testing.assert_allclose(getattr(other, method)(words), getattr(model, method)(words))
    lazy = dd.from_pandas(table, npartitions=2)
    assert clone(model).fit(lazy, group).score(table, group) > 0.98


def test_a_flat_table_of_any_convex_shape_has_one_cluster():
    u = np.random.default_rng(0).random((3000, 2))
    disc = u[:, :1] ** 0.5 * np.c_[np.cos(2 * np.pi * u[:, 1]), np.sin(2 * np.pi * u[:, 1])]
    for X in disc, u @ [[1, 1], [1, -1]]:
        assert MixtureClustering(random_state=0).fit(X).n_clusters_ == 1


@pytest.mark.parametrize(("code", "share"), [(-999, 0.03), (9999, 0.015), (99, 0.04)])
def test_a_code_for_missing_does_not_hide_the_groups(code, share):
    rng = np.random.default_rng(abs(code))
    group, X = np.arange(200) % 2, rng.normal(size=(200, 3))
    X[:, 0] += 8 * group
    X[: (count := round(200 * share)), 0] = code
    model = MixtureClustering(random_state=0).fit(X)
    assert (model.n_clusters_, ari(group[count:], model.labels_[count:])) == (2, 1)
    assert f"at {code}" in model.summary()


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("gap", [0, 9])
def test_copies_of_rows_add_no_clusters(seed, gap):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 2)) + gap * (np.arange(40) % 2)[:, None]
    for copies in 1, 2, 5, 30, rng.integers(2, 6, 40):
        model = MixtureClustering(random_state=0).fit(np.repeat(X, copies, axis=0))
        assert model.n_clusters_ == 1 + bool(gap)


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "Float32", "string", "category"])
def test_blanks_are_imputed_in_a_column_of_any_type(dtype):
    rng = np.random.default_rng(0)
    counts = pd.Series([None, *rng.integers(50, size=99)], dtype="Int64").astype(dtype)
    table = pd.DataFrame({"x": rng.normal(size=100), "count": counts})
    filled = MixtureClustering(1).fit(table).impute(table)["count"]
    assert 0 <= float(filled[0]) < 50
    assert list(filled[1:]) == list(counts[1:])


def test_clusters_without_rows_are_reported():
    with pytest.warns(UserWarning, match="fill only 3 of the 9 clusters"):
        MixtureClustering(9, random_state=0).fit(pd.DataFrame({"level": list("abc") * 60}))


@pytest.mark.parametrize("codes", [[-99, 9999], [998, 999], [997, 998, 999]])
@pytest.mark.parametrize("law", ["amounts", "zeros", "ratings"])
def test_several_codes_for_missing_do_not_hide_the_groups(codes, law, tmp_path):
    rng = np.random.default_rng(0)
    group, X = np.arange(200) % 2, rng.normal(size=(200, 2))
    X[:, int(law != "amounts")] += 8 * group
    if law != "amounts":
        X[:, 0] = rng.integers(7, size=200) if law == "ratings" else X[:, 0].clip(0)
    X[:18, 0] = np.resize(codes, 18)
    model = MixtureClustering(random_state=0).fit(X)
    assert (model.n_clusters_, ari(group[18:], model.labels_[18:])) == (2, 1)
    drawn = model.sample(4000)[0][:, 0]
    assert np.isin(drawn, codes).mean() == pytest.approx(0.09, abs=0.02)
    assert set(codes) < set(drawn)
    model.save(tmp_path / "model.json")
    assert gaussmix.load(tmp_path / "model.json").summary() == model.summary()


@pytest.mark.parametrize("typos", [0, 0.03])
def test_columns_that_repeat_a_category_do_not_split_the_groups(typos, tmp_path):
    rng = np.random.default_rng(0)
    group, city = rng.integers(2, size=400), rng.integers(12, size=400)
    region = np.where(rng.random(400) < typos, rng.integers(3, size=400), city // 4)
    table = pd.DataFrame(rng.normal(size=(400, 2)) + 6 * group[:, None], columns=["x", "y"])
    table = table.assign(region=np.take([*"NSW"], region), code=100.0 + city)
    table["city"] = np.take([*"abcdefghijkl"], city)
    MixtureClustering(random_state=0).fit(table).save(tmp_path / "model.json")
    model = gaussmix.load(tmp_path / "model.json")
    assert (model.n_clusters_, ari(group, model.predict(table))) == (2, 1)
    assert "region (follows city), code (follows city)" in model.summary()
    drawn = model.sample(500)[0]
    assert len(drawn[["region", "code", "city"]].dropna().drop_duplicates()) == 12
    clean = table[region == city // 4]
    for name in "region", "code", "city":
        assert list(model.impute(clean.assign(**{name: np.nan}))[name]) == list(clean[name])
    filled = model.impute(clean.assign(city=None, code=np.nan))
    assert list(np.take([*"NSW"], (filled.code.astype(int) - 100) // 4)) == list(clean.region)


def people(n=400):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=n)
    table = pd.DataFrame(rng.normal(size=(n, 2)) + 6 * group[:, None], columns=["x", "y"])
    debt = rng.lognormal(5, 0.5, n) * (rng.random(n) < 0.4)
    return table.assign(age=rng.integers(18, 80, n) * 1.0, debt=debt), group


def age_band(age):
    return np.take(["young", "middle", "old"], np.searchsorted([29.5, 59.5], age))


@pytest.fixture(scope="module")
def unbanded():
    return MixtureClustering(random_state=0).fit(people()[0])


@pytest.mark.parametrize("typos", [0, 0.03])
@pytest.mark.parametrize("form", ["words", "codes", "flag", "off a spike"])
def test_bands_of_a_number_change_nothing(form, typos, unbanded):
    (table, group), rng = people(), np.random.default_rng(1)
    forms = {"words": age_band(table.age), "codes": table.age // 5 * 5, "flag": table.age > 64}
    band = pd.Series(forms.get(form, table.debt > 0))
    band = band.mask(rng.random(400) < typos, rng.permutation(band)).mask(rng.random(400) < typos)
    model = MixtureClustering(random_state=0).fit(banded := table.assign(band=band))
    assert ari(group, model.labels_) == 1
    np.testing.assert_array_equal(model.score_samples(banded), unbanded.score_samples(table))


def test_bands_are_sampled_imputed_profiled_and_saved(tmp_path):
    table = people()[0].assign(band=lambda t: age_band(t.age), owes=lambda t: t.debt > 0)
    table["working"] = table.band == "middle"
    MixtureClustering(random_state=0).fit(table).save(path := tmp_path / "model.json")
    model = gaussmix.load(path)
    assert "band (follows age), owes (follows debt), working (follows band)" in model.summary()
    drawn, clusters = model.sample(4000)
    assert list(drawn.band) == list(age_band(drawn.age))
    assert list(drawn.working) == list(drawn.band == "middle")
    for j, name in enumerate(["band", "owes", "working"], 4):
        shares = pd.crosstab(clusters, drawn[name], normalize="index")
        np.testing.assert_allclose(model.model_.shares(j), shares, atol=0.04)
        assert list(model.impute(table.assign(**{name: None}))[name]) == list(table[name])
    filled = model.impute(table.assign(age=np.nan, debt=np.nan))
    assert list(age_band(filled.age)) == list(table.band)
    assert list(filled.debt > 100) == list(table.owes)
    for damage in {"leader": 5}, {"bands": [[1, 2]]}, {"bands": [[3, 4], [1, 2], [5, 6]]}:
        whole = json.loads(path.read_text())
        whole["column_models"][4] |= damage
        (other := tmp_path / "damaged.json").write_text(json.dumps(whole))
        with pytest.raises(ValueError, match="damaged"):
            gaussmix.load(other)


def test_a_column_that_follows_bands_fills_their_blanks():
    table = people()[0].assign(band=lambda t: age_band(t.age), retired=lambda t: t.age > 59)
    model = MixtureClustering(random_state=0).fit(table)
    filled = model.impute(table[table.retired].assign(age=np.nan, band=None))
    assert set(filled.band) == set(age_band(filled.age)) == {"old"}


@pytest.mark.parametrize("gap", [3.5, 8])
def test_a_category_that_marks_real_groups_is_no_band(gap):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=450)
    table = pd.DataFrame({"length": rng.normal(gap * group), "species": np.take([*"abc"], group)})
    model = MixtureClustering(random_state=0).fit(table)
    assert "follows" not in model.summary()
    assert ari(group, model.labels_) > 0.95


@pytest.mark.parametrize("n", [12, 20])
def test_a_tie_among_a_few_numbers_makes_no_bands(n):
    X = np.random.default_rng(0).normal(50, 10, (n, 4))
    X[X[:, 0].argsort()[:2], 1:] = 50
    assert "follows" not in MixtureClustering(random_state=0).fit(X).summary()


def test_the_summary_names_a_zero_only_where_it_parts_clusters():
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1, 2], [150, 100, 50])
    fee, fine = rng.lognormal(3, 0.3, (2, 300)) * [group == 1, rng.random(300) < 0.05]
    table = pd.DataFrame({"x": rng.normal(9 * group), "fee": fee, "fine": fine})
    lines = MixtureClustering(3, random_state=0).fit(table).summary().splitlines()
    said = [line for line in lines if " apart from " in line]
    assert said == ["fee = 0 sets clusters 0, 2 apart from cluster 1."]


@pytest.mark.parametrize("flips", [0, 0.01])
def test_categories_that_agree_on_a_group_still_show_it(flips):
    rng = np.random.default_rng(0)
    group = rng.random(400) < 0.5
    answers = group[:, None] ^ (rng.random((400, 4)) < flips)
    assert ari(group, MixtureClustering(random_state=0).fit_predict(answers * 1.0)) > 0.97


def test_a_far_group_of_few_values_is_no_code():
    rng = np.random.default_rng(0)
    group = np.arange(300) < 50
    counts = np.where(group, rng.integers(3, size=300), rng.normal(100, 8, 300).round())
    assert ari(group, MixtureClustering(random_state=0).fit_predict(counts[:, None])) == 1
