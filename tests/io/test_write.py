import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gaussmix.io import FileError, atomic_write, read_table, write_table

SOURCE = 'code,x,note\n01,1.50,"a, b"\n02,NA,\n03,-2e3,NA\n'
ADDED = {"cluster": [0, 1, 0], "outlier": np.array([False, True, False])}


def test_cells_are_written_as_spelled(read, capsys):
    write_table("-", ADDED, read(SOURCE))
    assert capsys.readouterr().out == (
        'code,x,note,cluster,outlier\n01,1.50,"a, b",0,false\n02,NA,,1,true\n03,-2e3,NA,0,false\n'
    )


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "xlsx"])
def test_round_trip(read, tmp_path, suffix):
    path, scores = tmp_path / f"out.{suffix}", np.random.default_rng(0).normal(size=3).round(12)
    write_table(path, {"score": scores}, read(SOURCE))
    table = read_table(path)
    assert table.spelled("code").tolist() == ["01", "02", "03"]
    assert table.spelled("note").tolist() == ["a, b", "", "NA"]
    assert_array_equal(table.features(["x", "score"]).frame.T, [[1.5, np.nan, -2000], scores])


def test_added_columns_alone(capsys):
    write_table("-", pd.DataFrame({"class": ["01", "NA"]}), header=False)
    assert capsys.readouterr().out == "01\nNA\n"


def test_decimal_commas_carry_over(read, capsys):
    write_table("-", {"p": [0.25, 1.5]}, read("a;b\n-1,5;2\n3,5;4\n"))
    assert capsys.readouterr().out == "a;b;p\n-1,5;2;0,25\n3,5;4;1,5\n"


def test_formulas_stay_text(read, tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-1+2", "{=1}", "-3.5", "+4", "-"]
    table = read("=x,n\n" + "".join(f"{cell},1\n" for cell in cells))
    for name in "out.csv", "out.xlsx":
        write_table(tmp_path / name, {}, table)
    expected = ["'=1+1", "'@SUM(A1)", "'-1+2", *cells[3:]]
    assert read_table(tmp_path / "out.csv").spelled("'=x").tolist() == expected
    assert read_table(tmp_path / "out.xlsx").spelled("=x").tolist() == cells


def test_a_name_clash_loses_nothing(read, capsys):
    renamed = write_table("-", {"cluster": [3]}, read("cluster,cluster_input\n1,2\n"))
    assert renamed == {"cluster": "cluster_input_2"}
    assert capsys.readouterr().out == "cluster_input_2,cluster_input,cluster\n1,2,3\n"


def test_never_over_an_input(read, tmp_path):
    table = read(SOURCE)
    (tmp_path / "soft.csv").symlink_to(table.path)
    (tmp_path / "hard.csv").hardlink_to(table.path)
    for name in "data.csv", "soft.csv", "hard.csv":
        with pytest.raises(FileError, match="would replace the input"):
            write_table(tmp_path / name, ADDED, table)
    assert table.path.read_text() == SOURCE


@pytest.mark.parametrize(("name", "message"), [("no/a.csv", "no folder"), ("a.doc", "use .csv")])
def test_bad_destinations(tmp_path, name, message):
    with pytest.raises(FileError, match=message):
        write_table(tmp_path / name, ADDED)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")

    def fail_midway():
        with atomic_write(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]
