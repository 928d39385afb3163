"""A table that is read in parts gives what it gives when read whole."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from gaussmix.cli.app import app
from gaussmix.cli.large import training
from gaussmix.io import _parts, read_table
from tests.generators import clusters, with_blanks

N = 3_000
X, Y = clusters(0, N, 3, 3, spread=12)
TABLE = pd.DataFrame(with_blanks(X, 0.03).round(4), columns=["a", "b", "c"])
TABLE = TABLE.assign(kind=np.array(["x", "y, z", 'two\n"lines"'])[Y], w=np.arange(N) % 3)
TABLE.loc[1_500, ["a", "b", "c"]] = np.nan
TABLE.loc[2_000, "a"] = 15.0
FIT = "-k 3 --weights w --label kind --json"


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
    monkeypatch.setattr(training, "_SAMPLE_ROWS", 300)
    result = run(f"fit all.csv {FIT} --holdout 0.25 --bootstrap 2 --report r.html")
    found = json.loads(result.stdout)
    assert found["n_rows"] + found["holdout"]["n_rows"] == 2_000
    assert found["holdout"]["n_rows"] == pytest.approx(500, abs=80)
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
        ("fit folder -k 3 --holdout 2", "--holdout takes a share"),
        ("fit - --scheduler nowhere", "--scheduler needs files"),
        ("fit folder --scheduler unknown://x", "cannot reach a Dask scheduler at unknown://x"),
    ],
)
def test_mistakes(line, message):
    assert message in run(line, status=1).stderr
