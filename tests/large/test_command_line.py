"""A table that is read in parts gives what it gives when read whole."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from gaussmix.cli import dataset
from gaussmix.cli.app import app
from gaussmix.cli.options import Reading, Selection
from gaussmix.cli.source import open_source
from gaussmix.io import _parts, read_table
from tests.generators import clusters, with_blanks

N = 3_000
X, Y = clusters(0, N, 3, 3, spread=12)
TABLE = pd.DataFrame(with_blanks(X, 0.03).round(4), columns=["a", "b", "c"])
TABLE = TABLE.assign(kind=np.array(["x", "y, z", 'two\n"lines"'])[Y], w=np.arange(N) % 3)
TABLE.loc[1_500, ["a", "b", "c"]] = np.nan
TABLE.loc[2_000, "a"] = 15.0
FIT = "-k 3 --weights w --label kind --json"
CLASSIFY = "--label kind --weights w -k 1"


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def assert_same_result(found, expected):
    found, expected = json.loads(found.stdout), json.loads(expected.stdout)
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if key in ("weights", "means", "covariances", "log_likelihood", "aic", "bic"):
            assert_allclose(found[key], value, rtol=1e-8, atol=1e-9)
        else:
            assert found[key] == value


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("all.csv", index=False)
    TABLE.to_parquet("all.parquet", row_group_size=700)
    Path("folder").mkdir()
    Path("folder/_SUCCESS").touch()
    for number, rows in [(1, slice(0, 900)), (2, slice(900, 901)), (10, slice(901, N))]:
        TABLE[rows].to_csv(f"folder/part{number}.csv", index=False)


@pytest.fixture
def shrink(monkeypatch):
    """Once called, these small files count as large."""

    def shrink():
        monkeypatch.setattr(_parts, "PART_BYTES", 4_000)
        monkeypatch.setattr(_parts, "PART_CELLS", 1_000)

    return shrink


@pytest.mark.parametrize("source", ["all.csv", "all.parquet", "folder", "'folder/*.csv'"])
def test_fit_and_predict(shrink, source):
    expected = run(f"fit all.csv {FIT} --model m.json --assign whole.csv")
    shrink()
    found = run(f"fit {source} {FIT} --assign assigned.csv")
    assert_same_result(found, expected)
    assert "left out 1 row with no values" in found.stderr
    assert "left out 999 rows with a weight of 0" in found.stderr
    run(f"predict m.json {source} --out predicted.csv")
    for name in ("assigned.csv", "predicted.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(name), pd.read_csv("whole.csv"))


@pytest.mark.parametrize("source", ["all.csv", "all.parquet", "folder"])
def test_profiles_pair_each_row_with_its_other_cells(shrink, source):
    run(f"fit all.csv {FIT} --exclude c --profiles whole.csv")
    shrink()
    run(f"fit {source} {FIT} --exclude c --profiles parts.csv")
    whole, parts = (pd.read_csv(name).drop(columns="bch_se") for name in ("whole.csv", "parts.csv"))
    pd.testing.assert_frame_equal(parts, whole)


def test_on_a_cluster(cluster, shrink):
    expected = run(f"fit all.csv {FIT} --model m.json --assign whole.csv")
    shrink()
    remote = f"--scheduler {cluster.scheduler_address}"
    assert_same_result(run(f"fit all.parquet {FIT} {remote}"), expected)
    run(f"predict m.json all.csv {remote} --out parts.csv")
    assert Path("parts.csv").read_text() == Path("whole.csv").read_text()
    TABLE.astype({"b": object}).replace({"b": {TABLE.b[2_900]: "oops"}}).to_csv("folder/part11.csv")
    assert "part11.csv, line " in run(f"fit folder -k 3 {remote}", status=1).stderr


@pytest.mark.parametrize("source", ["all.csv", "all.parquet"])
def test_outliers_are_named_by_their_place_in_the_file(shrink, source):
    expected = run(f"fit {source} -k 3 --exclude w").stdout
    shrink()
    assert run(f"fit {source} -k 3 --exclude w").stdout == expected
    assert "outlier" in expected


@pytest.mark.parametrize(
    "options", ["--method dp -k 5", "-k 2-3 --covariance diag", "-k 3 --scale standard --pca 2"]
)
def test_other_models(shrink, options):
    line = f"fit all.parquet --exclude w --json {options}"
    expected = json.loads(run(line).stdout)
    shrink()
    found = json.loads(run(line).stdout)
    assert found.get("n_clusters") == expected.get("n_clusters")
    assert found["log_likelihood"] == pytest.approx(expected["log_likelihood"], rel=1e-9)


def test_a_holdout_and_a_figure_from_a_sample(shrink, monkeypatch):
    shrink()
    monkeypatch.setattr(dataset, "_SAMPLE_ROWS", 300)
    result = run(f"fit all.csv {FIT} --holdout 0.25 --bootstrap 2 --report r.html")
    found = json.loads(result.stdout)
    assert (found["n_rows"], found["holdout"]["n_rows"]) == (1_500, 500)
    assert np.sum(found["train"]["confusion"]["counts"]) == 1_500
    assert found["test"]["accuracy"] > 0.95
    assert "drawn at random" in result.stderr
    assert "drawn at random" in Path("r.html").read_text()


def test_text_is_parsed_once(shrink, monkeypatch):
    shrink()
    read, starts = _parts._text_rows, []
    monkeypatch.setattr(_parts, "_text_rows", lambda *a: starts.append(a[3].start) or read(*a))
    run("fit all.csv -k 3")
    assert len(starts) > 10
    assert starts[1:] == sorted(set(starts))  # after one look at the first part


@pytest.mark.parametrize("suffix", [".parquet", ".csv.gz", ".xlsx"])
def test_every_kind_of_output(shrink, suffix):
    late = pd.array(np.where(np.arange(N) > 2_500, np.arange(N) / 2, np.nan))
    TABLE.assign(late=late, cluster=1).to_csv("all.csv", index=False)
    run(f"fit all.csv -k 3 --columns a,b,c --model m.json --assign whole{suffix}")
    shrink()
    assert "now called cluster_input" in run(f"predict m.json all.csv --out parts{suffix}").stderr
    found, expected = (read_table(f"{name}{suffix}").frame for name in ("parts", "whole"))
    pd.testing.assert_frame_equal(found, expected)


def _joined(path, **options):
    tables = [part.read() for part in _parts.find_parts(Path(path), **options)]
    assert len(tables) > 2
    cells = [row for table in tables for row in table.cells.rows()]
    return cells, [table.line(row) for table in tables for row in range(len(table))]


@pytest.mark.parametrize(
    ("head", "row", "tail", "encoding"),
    [
        ("A title\n\nx;y\n", "{0},5;{0}\r\n", "\nSource: a survey\n", "utf-8"),
        ("", "{0} {0}.5\n\n", "", "utf-8"),
        ("x,name\n", '{0},"caf\u00e9\n{0}"\n# remark\n', "", "cp1252"),
        ("x,name\n", '{0},a 5" nail\n', "", "utf-8-sig"),
    ],
)
def test_parts_hold_the_cells_and_lines_of_the_whole(shrink, head, row, tail, encoding):
    text = head + "".join(row.format(7 * i) for i in range(4_000)) + tail
    Path("t.txt").write_bytes(text.encode(encoding))
    shrink()
    whole = read_table("t.txt", footer=2)
    assert _joined("t.txt", footer=2) == (whole.cells.rows(), whole.lines.to_list()[:-2])


def test_with_a_footer_a_totals_row_in_an_early_part_gets_its_warning(shrink):
    names = np.where(np.arange(N) == 10, "Subtotal", "shop")
    TABLE[["a", "b"]].assign(name=names).to_csv("t.csv", index=False)
    warning = "line 12, column 'name': 'Subtotal' looks like part of a totals row"
    assert warning in run("fit t.csv -k 1 --footer 1").stderr
    shrink()
    assert warning in run("fit t.csv -k 1 --footer 1").stderr


def test_parts_of_an_array(shrink):
    np.save("t.npy", X.astype(np.float32))
    shrink()
    assert _joined("t.npy") == (read_table("t.npy").cells.rows(), list(range(1, N + 1)))


def test_a_column_that_is_blank_for_a_whole_part_keeps_its_place(shrink):
    values = X.copy()
    values[1_000:2_000, 0] = np.nan
    pd.DataFrame(values).to_csv("t.csv", header=False, index=False)
    expected = run("fit t.csv -k 3 --json")
    shrink()
    assert_same_result(run("fit t.csv -k 3 --json"), expected)


def test_a_fault_is_named_and_leaves_no_output(shrink):
    run("fit all.csv -k 3 --columns a,b,c --model m.json")
    table = TABLE.drop(columns="kind")
    table.astype(object).mask(table == table.b[2_900], "oops").to_csv("bad.csv", index=False)
    table.mask(table == table.b[2_900], np.inf).to_parquet("bad.parquet")
    shrink()
    for name, place in [("bad.csv", "line 2902"), ("bad.parquet", "row 2901")]:
        for command in ("fit -k 3", "predict m.json --out out.csv"):
            assert f"{name}, {place}, column 'b'" in run(f"{command} {name}", status=1).stderr
    table.to_csv("folder/part11.csv", index=False)
    assert "part11.csv and the first file differ in the columns kind" in (
        run("predict m.json folder --out out.csv", status=1).stderr
    )
    assert not [*Path().glob("out.csv"), *Path().glob(".*.part")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit 'none/*.csv'", "there are no tables in none/*.csv"),
        ("fit folder -k 3 --assign folder/part2.csv", "would replace the input"),
        ("fit folder -k 3 --assign folder/new.csv", "would be read as part of folder"),
        ("fit 'folder/*' -k 3 --model folder/m.json", "would be read as part of folder/*"),
        ("classify all.csv --label kind --predict . --out o.csv", "would be read as part of ."),
        ("fit folder -k 3 --holdout 2", "--holdout takes a share"),
        ("fit - --scheduler nowhere", "--scheduler needs files"),
        ("fit folder --scheduler unknown://x", "cannot reach a Dask scheduler at unknown://x"),
    ],
)
def test_mistakes(line, message):
    assert message in run(line, status=1).stderr


@pytest.mark.parametrize("options", ["--holdout 0.3", "--validate {0} --scale standard"])
def test_classify(shrink, options):
    line = f"classify {{0}} {CLASSIFY} {options} --predict {{0}} --out {{1}}.csv --assign {{1}}.tsv"
    expected = run(line.format("all.csv", "whole") + " --json")
    shrink()
    assert_same_result(run(line.format("folder", "parts") + " --json"), expected)
    assert Path("parts.csv").read_text() == Path("whole.csv").read_text()
    pd.testing.assert_frame_equal(pd.read_table("parts.tsv"), pd.read_table("whole.tsv"))


def test_classify_on_a_cluster(cluster):
    line = f"{CLASSIFY} --holdout 0.3 --json --predict folder --out"
    expected = run(f"classify all.csv {line} here.csv")
    found = run(f"classify folder {line} there.csv --scheduler {cluster.scheduler_address}")
    assert_same_result(found, expected)
    assert Path("there.csv").read_text() == Path("here.csv").read_text()


@pytest.mark.parametrize("seed", range(4))
def test_a_holdout_is_exact_and_the_same_however_the_table_is_cut(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(dataset, "_RUN", int(rng.integers(5, 400)))
    share, by_class = rng.uniform(0.05, 0.95), bool(seed % 2)
    table = pd.DataFrame({"a": np.arange(500.0), "kind": rng.choice([*"xxxyyz", ""], 500)})
    table.to_csv("one.csv", index=False)
    Path("cut").mkdir()
    for number, rows in enumerate(np.split(table.index, np.sort(rng.integers(500, size=3 * seed)))):
        table.loc[rows].to_csv(f"cut/{number}.csv", index=False)

    def sides(name):
        rows = dataset.read_training(open_source(name, Reading(), None), Selection(), "kind")
        return [side.store.X[:, 0].tolist() for side in rows.split(share, seed, by_class)]

    train, test = sides("one.csv")
    assert sides("cut") == [train, test]
    assert sorted(train + test) == table["a"].tolist()
    strata = table["kind"].replace("", None) if by_class else pd.Series("all", table.index)
    for _, held in table["a"].isin(test).groupby(strata):
        assert held.sum() == round(share * len(held))


@pytest.mark.parametrize("source", ["folder", "folder/*", "*/*.csv", "folder/**", "**/p*.csv"])
def test_an_output_is_refused_just_if_it_would_be_found_as_data(source):
    Path("folder/deep").mkdir()
    Path("folder/_kept").mkdir()
    for folder in (".", "folder", "folder/deep", "folder/_kept"):
        for name in ("parts.csv", "o.CSV.gz", "m.json", ".o.csv"):
            path = Path(folder, name)
            foreseen = _parts.would_find(source, path.absolute())
            path.touch()
            assert foreseen == (path in _parts.find_files(source)), path
            path.unlink()


def test_files_may_order_their_columns_differently():
    run("fit folder -k 3 --exclude w --model m.json --assign expected.csv")
    TABLE[901:].iloc[:, ::-1].to_csv("folder/part10.csv", index=False)
    run("predict m.json folder --out found.csv")
    assert Path("found.csv").read_text() == Path("expected.csv").read_text()


def test_identifiers_as_labels_are_refused_before_all_is_read(shrink, monkeypatch):
    TABLE.assign(kind=np.arange(N), a=["1"] * (N - 1) + ["oops"]).to_csv("t.csv", index=False)
    shrink()
    monkeypatch.setattr(dataset, "_MOST_LABELS", 200)
    assert "not classes" in run("classify t.csv --label kind", status=1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be caught there")
def test_termination_leaves_nothing_behind():
    script = """
import os, signal
from gaussmix.cli import main, outputs
piece = outputs._piece
def interrupted(*arguments):
    if arguments[-2] == 2:
        assert os.listdir("out") and os.listdir("staging")
        os.kill(os.getpid(), signal.SIGTERM)
    return piece(*arguments)
outputs._piece = interrupted
main()
"""
    run("fit all.csv -k 1 --exclude w --model m.json")
    Path("out").mkdir()
    Path("staging").mkdir()
    places = {"TMPDIR": "staging", "PYTHONPATH": str(Path(_parts.__file__).parents[2])}
    command = [sys.executable, "-c", script, "predict", "m.json", "folder", "--out=out/o.parquet"]
    done = subprocess.run(command, env=os.environ | places, check=False)
    assert done.returncode == 128 + signal.SIGTERM
    assert not [*Path("out").iterdir(), *Path("staging").iterdir()]


def test_partition_columns_reach_the_label_and_the_output():
    TABLE.to_parquet("hive", partition_cols=["kind"])
    assert "Against kind" in run("fit hive -k 3 --label kind --assign out.parquet").stdout
    found = pd.read_parquet("out.parquet").sort_values(["a", "b", "c"])
    assert found["kind"].tolist() == TABLE.sort_values(["a", "b", "c"])["kind"].tolist()
