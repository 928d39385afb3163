import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from gaussmix import GaussianMixture, GaussianMixtureSearch, bootstrap, load, match_labels
from gaussmix.cli.results import Confusion
from gaussmix.model.matching import adjusted_rand_index
from tests.generators import sheets


def test_the_demo_prints_the_librarys_fit_and_its_agreement_with_the_labels(gaussmix):
    people = pd.read_csv("people.csv")
    X, sex = people.drop(columns="Sex"), people["Sex"]
    model = GaussianMixture(2, random_state=0).fit(X)
    right = (match_labels(sex, model.predict(X)) == sex).sum()

    text = gaussmix("fit people.csv -k 2 --label sex").stdout

    assert text.startswith("people.csv: 114 rows, 2 columns: Height(cm), Weight(kg)\n")
    assert model.summary() in text
    assert f"AIC {model.aic(X):,.2f}   BIC {model.bic(X):,.2f}" in text
    assert f"({right} of 114), ARI {adjusted_rand_score(sex, model.predict(X)):.3f}" in text
    table = [line.split()[1:3] for line in text.splitlines()[-2:]]
    assert table == pd.crosstab(sex, model.predict(X)).astype(str).to_numpy().tolist()


def test_json_is_the_only_output_and_holds_the_exact_fit(gaussmix):
    X = pd.read_csv("people.csv").drop(columns="Sex")
    model = GaussianMixture(2, covariance_type="diag", random_state=3).fit(X)
    assert gaussmix.json("fit people.csv -k 2 --exclude Sex --covariance DIAG --seed 3") == {
        "n_rows": 114,
        "columns": ["Height(cm)", "Weight(kg)"],
        "n_components": 2,
        "covariance_type": "diag",
        "log_likelihood": pytest.approx(model.score_samples(X).sum()),
        "aic": model.aic(X),
        "bic": model.bic(X),
        "weights": model.weights_.tolist(),
        "means": model.means_.tolist(),
        "covariances": model.covariances_.tolist(),
    }


def test_without_k_it_searches(gaussmix):
    result = gaussmix.json("fit blobs.csv --label label")
    assert (result["n_components"], result["train"]["ari"]) == (2, 1)
    assert result["ranking"][0]["bic"] == pytest.approx(result["bic"])
    assert {cell["n_components"] for cell in result["ranking"]} == set(range(1, 10))


def test_a_range_a_list_of_types_and_a_criterion(gaussmix, groups):
    search = GaussianMixtureSearch([1, 3, 4], ["EEI", "full"], "icl", random_state=0)
    result = gaussmix("fit groups.csv -k 1,3-4 --covariance eei,full --criterion icl --label kind")
    assert search.fit(groups.iloc[:, :3]).summary() in result.stdout


def test_a_library_warning_is_one_plain_line(gaussmix, groups):
    result = gaussmix("fit groups.csv -k 1-2 --covariance diag --exclude kind")
    assert "warning: The best model has the most components tried, 2: try more.\n" in result.stderr
    assert "Warning" not in result.stderr


def test_the_dirichlet_process_finds_its_own_number(gaussmix):
    result = gaussmix.json("fit blobs.csv --method dp -k 5 --label label")
    assert (result["n_components"], result["n_clusters"], result["train"]["ari"]) == (5, 2, 1)
    assert result["bic"] is None
    lines = gaussmix("fit blobs.csv --method dp -k 5 --exclude label").stdout.splitlines()
    assert [line for line in lines if "components" in line or "no rows" in line] == [
        "BayesianGaussianMixture: 5 components, full covariance",
        "3 of them hold no rows, and are not shown.",
    ]


def test_weights_count_as_repeated_rows(gaussmix, groups):
    counts = np.arange(len(groups)) % 4
    groups.assign(n=counts).to_csv("counted.csv", index=False)
    groups.loc[groups.index.repeat(counts)].to_csv("repeated.csv", index=False)
    options = "-k 1 --exclude kind --scale standard --pca 2"
    weighted = gaussmix.json(f"fit counted.csv --weights n {options}")
    repeated = gaussmix.json(f"fit repeated.csv {options}")
    for key in ("means", "covariances", "log_likelihood", "bic"):
        assert_allclose(weighted[key], repeated[key], rtol=1e-6)


def test_held_out_rows_are_scored_but_not_fitted(gaussmix, groups):
    line = "fit groups.csv -k 3 --label kind --holdout 0.4 --assign out.csv"
    result, written = gaussmix.json(line), pd.read_csv("out.csv")
    held = result["holdout"]
    assert (result["n_rows"], held["n_rows"], len(written)) == (90, 60, 150)
    assert result["train"]["accuracy"] == result["test"]["accuracy"] == 1
    total = result["log_likelihood"] + 60 * held["test_log_density"]
    assert total == pytest.approx(written["log_density"].sum())
    assert gaussmix.json(line) == result != gaussmix.json(f"{line} --seed 1")


def test_a_cluster_without_a_class_counts_as_wrong_and_an_empty_label_not_at_all(gaussmix, groups):
    labels = groups["kind"].replace({"NA": "1"}).mask(groups.index < 30, "")
    groups.assign(kind=labels).to_csv("two.csv", index=False)
    result = gaussmix.json("fit two.csv -k 3 --label kind")
    assert (result["n_rows"], result["train"]["accuracy"]) == (150, 80 / 120)


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_scaled_results_are_in_the_original_units(gaussmix, groups, scale):
    plain = gaussmix.json("fit groups.csv -k 3 --label kind")
    scaled = gaussmix.json(f"fit groups.csv -k 3 --label kind --scale {scale}")
    orders = [np.argsort(np.array(result["means"])[:, 0]) for result in (plain, scaled)]
    assert scaled["bic"] == pytest.approx(plain["bic"])
    for key in ("means", "covariances"):
        assert_allclose(np.array(scaled[key])[orders[1]], np.array(plain[key])[orders[0]], 1e-5)


@pytest.mark.parametrize("scaling", ["", "--scale minmax"])
def test_the_bootstrap_is_the_librarys_and_in_the_original_units(gaussmix, groups, scaling):
    line = f"fit groups.csv -k 1 --label kind --bootstrap 19 {scaling}"
    result, X = gaussmix.json(line), groups.iloc[:, :3]
    expected = bootstrap(GaussianMixture(random_state=0).fit(X), X, 19).table()
    pd.testing.assert_frame_equal(pd.DataFrame(result["bootstrap"]), expected)
    assert result["size_test"]["p_value"] == 1 / 20
    assert "K = 1 against 2" in gaussmix(line).stdout


def test_a_table_too_short_for_the_test_still_gets_intervals(gaussmix, groups):
    groups.head(12).to_csv("short.csv", index=False)
    result = gaussmix.json("fit short.csv -k 1 --label kind --bootstrap 19 --report r.html")
    assert result["bootstrap"]
    assert result["size_test"] is None


def test_after_pca_the_intervals_are_of_the_principal_components(gaussmix, groups):
    result = gaussmix.json(
        "fit groups.csv -k 1 --label kind --bootstrap 19 --pca 2 --report r.html"
    )
    assert {row["column"] for row in result["bootstrap"]} == {"", "PC1", "PC2"}


def test_columns_by_list_by_repetition_and_with_a_comma_in_the_name(gaussmix, groups):
    groups.rename(columns={"pay": "Pay, net"}).to_csv("named.csv", index=False)
    result = gaussmix.json("fit named.csv -k 1 --columns 'visits, AGE' --columns 'pay, net'")
    assert result["columns"] == ["visits", "age", "Pay, net"]


def test_standard_input_and_output_and_the_readers_options(gaussmix):
    stdin = "made 2026\t1\na\tb\n1,5\t2\n2,5\t7\n5,0\t3\n100\t100\n".encode("utf-16")
    options = "--separator tab --decimal , --encoding utf-16 --header 2 --footer 1"
    assert_allclose(gaussmix.json(f"fit - -k 1 {options}", stdin)["means"], [[3, 4]])
    result = gaussmix(f"fit - -k 1 --assign - {options}", stdin)
    assert [line[:6] for line in result.stdout.splitlines()] == [
        "a;b;cl",
        "1,5;2;",
        "2,5;7;",
        "5,0;3;",
    ]
    assert "BIC" in result.stderr


@pytest.mark.parametrize(
    ("suffix", "start"), [("PNG", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_a_figure_in_each_format(gaussmix, suffix, start):
    gaussmix(f"fit people.csv -k 2 --columns last --plot figure.{suffix}")
    assert Path(f"figure.{suffix}").read_bytes().startswith(start)


def test_names_stay_text_in_the_terminal(gaussmix, groups):
    names = ["[red]a[/red]", "[/oops]", "\x1b[2Jb", "kind"]
    groups.set_axis(names, axis=1).to_csv("odd.csv", index=False)
    text = gaussmix("fit odd.csv -k 1 --label kind").stdout
    assert "3 columns: [red]a[/red], [/oops], \N{REPLACEMENT CHARACTER}[2Jb\n" in text
    assert "no column '[/bold]'" in gaussmix.error("fit odd.csv --label [/bold]")


def test_a_whole_job_on_a_messy_file(gaussmix, groups):
    table = groups.drop(columns="kind").astype(object)
    typos = {10: "age", 50: "pay", 92: "visits"}
    for row, column in typos.items():
        table.loc[row, column] *= 10
    table.loc[[3, 40], "pay"], table.loc[[7, 41], "age"], table.loc[77] = "?", "", ""
    table.insert(0, "Customer ID", [f"{row:05}" for row in table.index])
    table["name"] = np.resize(["<script>x</script>", "Müller, K", "=1+1"], len(table))
    Path("export.csv").write_text(
        "Export, third quarter\n\n" + table.to_csv(index=False), "utf-8-sig"
    )
    new = table.iloc[:20, ::-1].rename(columns=str.upper)
    new.to_csv("new.tsv", sep="\t", index=False)

    fit = gaussmix("fit export.csv -k 1-5 --model m.json --assign all.csv --report report.html")
    gaussmix("predict m.json new.tsv --out new.csv")

    assert "left out Customer ID (a row identifier), name (text" in fit.stderr
    assert "left out 1 row with no values (line 81)" in fit.stderr
    assert "3 outliers: lines 14, 54, 96" in fit.stdout
    assert len(load("m.json").weights_) == 3
    written, predicted = (pd.read_csv(name, dtype=str) for name in ("all.csv", "new.csv"))
    added = ["cluster", "probability", "log_density", "outlier"]
    assert list(written) == [*table, *added]
    assert written["Customer ID"].tolist() == table["Customer ID"].tolist()
    assert written["name"][:3].tolist() == ["<script>x</script>", "Müller, K", "'=1+1"]
    assert written.index[written["outlier"] == "true"].tolist() == list(typos)
    assert list(predicted) == [*new, *added]
    assert predicted[["cluster", "outlier"]].equals(written[["cluster", "outlier"]][:20])
    page = Path("report.html").read_text()
    assert "Customer ID (a row identifier)" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize("seed", range(5))
def test_accuracy_and_ari_from_counts_are_those_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    truth, found = rng.integers(1 + seed, size=60), rng.integers(1 + seed**2 % 5, size=60)
    table = pd.crosstab(truth, found)
    confusion = Confusion(list(table.index), list(table.columns), table.to_numpy())
    assert adjusted_rand_index(confusion.counts) == pytest.approx(adjusted_rand_score(truth, found))
    named = pd.Series(found).map(confusion.matching())
    assert (named == truth).sum() == (match_labels(truth, found) == truth).sum()


def test_help_has_examples_and_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "gaussmix", "fit", "--help"]
    source = Path(__file__).parents[2] / "src"
    done = subprocess.run(command, cwd=source, capture_output=True, text=True, check=True)
    assert "gaussmix fit people.csv -k 2" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "polars", "sklearn", "numba", "matplotlib"}


def test_only_running_the_command_changes_the_process():
    script = """
import gc, signal
def state():
    return gc.get_threshold(), gc.isenabled(), signal.getsignal(signal.SIGTERM)
before = state()
import gaussmix.cli.classifying, gaussmix.cli.clustering, gaussmix.cli.saved
assert state() == before
gaussmix.cli.app = lambda **options: print(options["windows_expand_args"])
gaussmix.cli.main()
"""
    source = Path(__file__).parents[2] / "src"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=source).strip() == b"False"


def test_a_low_rank_fit_is_printed_saved_and_reported(gaussmix):
    X, y, _ = sheets(0, 300, 12)
    pd.DataFrame(X).add_prefix("x").assign(kind=y).to_csv("wide.csv", index=False)
    line = "fit wide.csv -k 3 --label kind --rank 2"
    assert "lowrank covariance of rank 2" in gaussmix(f"{line} --scale standard").stdout
    found = gaussmix.json(f"{line} --model model.json --report report.html")
    assert found["loadings"] == load("model.json").loadings_.tolist()
    assert (len(found["residual_variances"]), "covariances" in found) == (12, False)
    assert len(gaussmix("predict model.json wide.csv").stdout.splitlines()) == 301
    assert "--rank needs" in gaussmix.error(f"{line} --covariance diag")
    assert "less than the number of columns" in gaussmix.error(f"{line}0")
    assert "lowrank" in gaussmix.error(f"{line} --bootstrap 40")
