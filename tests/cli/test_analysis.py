from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from gaussmix import describe, load


def test_profiles_cover_the_other_columns_of_the_rows_that_were_fitted(gaussmix, groups):
    table = groups.assign(id=range(150), town=np.where(groups["age"] > 60, "=1+1", "Ayr"))
    table.loc[3, ["age", "pay"]] = np.nan
    table.to_csv("wide.csv", index=False)
    gaussmix("fit wide.csv -k 3 --exclude visits --label kind --profiles p.csv --model m.json")
    found = pd.read_csv("p.csv", dtype={"level": str}, keep_default_na=False, na_values=[""])
    expected = describe(load("m.json"), table.drop(index=3, columns="id"))
    assert found["column"].tolist() == expected["column"].tolist()
    assert set(found["level"].dropna()) == {"01", "1", "NA", "'=1+1", "Ayr"}
    figures = ["size", "median", "sd", "share", "bch_mean"]
    assert_allclose(found[figures], expected[figures], atol=1e-9)


def test_every_clusters_probability_is_written_on_request(gaussmix):
    gaussmix("fit people.csv -k 2 --exclude Sex --model m.json --assign a.csv --probabilities")
    gaussmix("predict m.json people.csv --out b.csv --probabilities")
    assert Path("a.csv").read_text() == Path("b.csv").read_text()
    found, model = pd.read_csv("a.csv"), load("m.json")
    expected = model.predict_proba(found[model.feature_names_in_])
    assert_allclose(found[["probability_0", "probability_1"]], expected)
    assert "--assign" in gaussmix.error("fit people.csv --probabilities")


def test_the_table_of_fits_has_each_size_in_order(gaussmix, groups):
    line = "fit groups.csv --exclude kind -k 2-4 --bootstrap 19 --stability 5 --fit-table f.csv"
    found, table = gaussmix.json(line), pd.read_csv("f.csv")
    assert table["n_components"].tolist() == [2, 3, 4]
    assert_allclose(table["bic"][1], found["bic"])
    assert table["p_value"][1] == found["fit_table"][1]["p_value"] == 0.05
    assert [each["verdict"] for each in found["stability"]] == ["stable"] * 3
    assert "--method em" in gaussmix.error("fit groups.csv --method dp --fit-table f.csv")
    assert "would replace" in gaussmix.error("fit groups.csv --profiles groups.csv")


def test_an_assay_gets_a_cutoff_and_monotone_labels(gaussmix):
    rng = np.random.default_rng(0)
    readings = np.concatenate([[0.1], rng.normal(1, 0.15, 400), rng.normal(3, 1, 200)])
    pd.DataFrame({"od": readings}).to_csv("plate.csv", index=False)
    (found,) = gaussmix.json("fit plate.csv -k 2 --bootstrap 39 --assign a.csv")["cutoffs"]
    assert found["lower"] < found["cutoff"] < found["upper"]
    written = pd.read_csv("a.csv")
    assert written["cluster"][0] == 1
    assert (written["cluster_by_cutoff"] == (readings > found["cutoff"])).all()
    assert f"{found['cutoff']:.6g}" in gaussmix("fit plate.csv -k 2").stdout


def test_every_warning_is_in_the_report(gaussmix, groups):
    groups.assign(flat=1).to_csv("flat.csv", index=False)
    shown = gaussmix("fit flat.csv --exclude kind -k 1-2 --report r.html").stderr.splitlines()
    warnings = [line.removeprefix("warning: ") for line in shown if line.startswith("warning")]
    page = Path("r.html").read_text(encoding="utf-8").replace("&#39;", "'")
    assert [page.count(warning) for warning in warnings] == [1, 1]


def test_cluster_hands_in_the_same(gaussmix, groups):
    groups.assign(town=np.where(groups["age"] > 60, "Ayr", "Oban")).to_csv("m.csv", index=False)
    outputs = "--profiles p.csv --fit-table f.csv --report r.html --assign a.csv --probabilities"
    found = gaussmix.json(f"cluster m.csv --no-merge --label kind --stability 4 {outputs}")
    assert [each["verdict"] for each in found["stability"]] == ["stable"] * 3
    assert pd.read_csv("f.csv")["bic"].idxmin() == 2
    towns = pd.read_csv("p.csv").query("column == 'town' and level == 'Ayr'")
    assert sorted(towns["share"]) == [0, 0, 1]
    assert_allclose(pd.read_csv("a.csv").filter(like="probability_").sum(axis=1), 1)
    assert "town: Ayr" in Path("r.html").read_text(encoding="utf-8")
    assert "--fit-table" in gaussmix.error("cluster m.csv --bootstrap 19")
