from pathlib import Path

import pandas as pd
import pytest

import gaussmix as library
from tests.estimators.test_clustering import customers


@pytest.fixture
def table(gaussmix):
    table, group = customers()
    table.assign(truth=group).to_csv("customers.csv", index=False)
    return table


def test_a_whole_job(gaussmix, table):
    files = "--model m.json --assign a.csv --plot p.png --report r.html"
    result = gaussmix(f"cluster customers.csv --label truth --holdout 0.2 {files}")
    for words in "2 clusters", "customer_id (a row identifier)", "debt = 0", "Against truth, test":
        assert words in result.stdout
    assert "plan: family" in Path("r.html").read_text()
    assigned = pd.read_csv("a.csv")
    assert list(assigned.fee) == list(table.fee)
    assert list(library.load("m.json").predict(table)) == list(assigned.cluster)
    assert gaussmix("predict m.json customers.csv").stdout == Path("a.csv").read_text()
    assert "Column models" in gaussmix("show m.json").stdout
    gaussmix("sample m.json -n 50 --out s.csv")
    assert set(pd.read_csv("s.csv").plan) == {"basic", "family"}
    table.assign(plan="gold").to_csv("new.csv", index=False)
    assert "the level 'gold'" in gaussmix("predict m.json new.csv").stderr


def test_options_override_the_column_models(gaussmix, table):
    line = "cluster customers.csv -k 3 --no-merge --covariance diag --exclude truth"
    found = gaussmix.json(f"{line} --numeric year,SPEND --skewed age")
    assert (found["n_clusters"], found["n_components"], found["covariance_type"]) == (3, 3, "diag")
    kinds = {"year": "number", "spend": "number", "age": "skewed"}
    assert kinds.items() <= found["column_kinds"].items()
    assert "cannot be both" in gaussmix.error(f"{line} --numeric year --categorical year")
    assert "line 2, column 'plan'" in gaussmix.error(f"{line} --skewed plan")
    assert "not among those used" in gaussmix.error(f"{line} --categorical truth")


def test_files_in_parts_give_the_result_of_one(gaussmix, table):
    table = table.sort_values("plan")  # The first file lacks a level.
    table.to_csv("sorted.csv", index=False)
    Path("parts").mkdir()
    for i in range(3):
        table[200 * i : 200 * i + 200].to_csv(f"parts/{i}.csv", index=False)
    assert gaussmix.json("cluster parts") == gaussmix.json("cluster sorted.csv")


def test_fit_points_to_cluster(gaussmix):
    assert "use gaussmix cluster" in gaussmix("fit blobs.csv --exclude label -k 1-3").stdout


def test_classify_takes_the_same_tables(gaussmix, table):
    files = "--model m.json --report r.html --validate customers.csv"
    line = f"classify customers.csv --label truth --columns plan,paperless,fee {files}"
    assert gaussmix.json(line)["test"]["accuracy"] > 0.85
    assert "plan (2 levels)" in gaussmix(line).stdout
    gaussmix("sample m.json -n 300 --out s.csv")
    drawn = pd.read_csv("s.csv")
    assert ((drawn.plan == "family") == drawn["class"]).mean() > 0.75
    assert gaussmix("predict m.json customers.csv").stdout.count("\n") == 601


def test_codes_keep_their_zeros_and_are_found_without_them(gaussmix, table):
    table = table[["age"]].assign(region=table.plan.map({"basic": "01", "family": "02"}))
    table.to_csv("codes.csv", index=False)
    assert " 01 " in gaussmix("cluster codes.csv --model m.json --assign a.csv").stdout
    unpadded = pd.read_csv("a.csv")
    assert list(library.load("m.json").predict(unpadded)) == list(unpadded.cluster)


def test_fit_speaks_of_components_and_of_its_own_options(gaussmix):
    line = "fit blobs.csv -k 2 --label label"
    assert "cluster 0" not in gaussmix(line).stdout
    assert "--bootstrap does not" in gaussmix.error(f"{line} --covariance lowrank --bootstrap 3")
