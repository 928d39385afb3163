import os

import numpy as np
import pytest

from gaussmix.io import TableError

PEOPLE = "ID,Name,Height,code,void\n7,Ann,160.5,01,\n3,Bob,NA,1,\n9,Cy,171,NA,\n"
SALES = "shop,a,b\n" + "".join(f"s{n},{n}.5,{n * n}\n" for n in range(1, 7))


def test_default_features_name_what_is_left_out(read):
    frame, left_out = read(PEOPLE).features(exclude=["CODE"])
    assert frame.fillna(-1).to_dict("list") == {"Height": [160.5, -1, 171]}
    assert left_out == {"ID": "a row identifier", "Name": "text, such as 'Ann'", "void": "empty"}


def test_chosen_columns_are_used_in_the_order_given(read):
    frame, left_out = read(PEOPLE).features(["height", "first", "void"])
    assert (list(frame), left_out) == (["Height", "ID", "void"], {})


def test_lookup(read):
    table = read("x,X,Last,y\n1,2,3,4\n")
    assert table.find_all(["X", "first", "last", "Y"]) == ["X", "x", "Last", "y"]
    with pytest.raises(TableError, match="no column 'p', 'q'; it has 'x', 'X', 'Last', 'y'"):
        table.features(["p", "y", "q"])


def test_cells_keep_their_spelling(read):
    table = read(PEOPLE)
    assert table.spelled("code").tolist() == ["01", "1", "NA"]
    assert table.frame["code"].tolist() == ["01", "1", "NA"]
    assert table.frame["ID"].tolist() == [7, 3, 9]
    assert read("x,y\n1.50,01\n2,1\n3,1\n", footer=1).spelled("y").tolist() == ["01", "1"]


@pytest.mark.parametrize(
    ("name", "cells", "is_identifier"),
    [
        ("customerId", [5, 5, 9, 9], True),
        ("sample_no", [1, 2, 4, 7], True),
        ("index", [2, 0, 1, 3], True),
        ("__index_level_0__", [5, 9, 2], True),
        ("id_number", range(1, 201), True),
        ("ID No.", [70, 12, 31], True),
        ("student_number", range(1, 31), True),
        ("id_student", range(1, 31), True),
        ("atomic number", range(2, 60, 2), False),
        ("dose", range(1, 31), False),
        ("lipid", [4, 9, 2, 7], False),
        ("ID", [1.5, 2.5, 2, 3], False),
        ("ID", [10, 12, 10, 12], False),
        ("NO", [14, 9, 31, 7], False),
        ("heat index", [1, 2, 3, 4], False),
    ],
)
def test_identifiers(read, name, cells, is_identifier):
    table = read(f"{name},y\n" + "".join(f"{cell},0.5\n" for cell in cells))
    assert (name in table.features().left_out) == is_identifier


@pytest.mark.parametrize("cell", ["1.2.3", "12 kg", "inf", "#DIV/0!", "1,5", "1e999"])
@pytest.mark.parametrize("row", [0, 5, 700])
@pytest.mark.parametrize("rest", ["", "\t2.5"])
def test_a_stray_cell_is_named(read, cell, row, rest):
    rows = [text + rest for text in [*["1.25"] * row, cell, *["3.75"] * 9]]
    table = read("\n".join(["x\ty" if rest else "x", *rows]), separator="\t")
    with pytest.raises(TableError) as caught:
        table.features()
    assert f"data.csv, line {row + 2}, column 'x': {cell!r} is not" in str(caught.value)


@pytest.mark.parametrize(
    ("row", "cell"), [("Total,24,", "'shop': 'Total'"), ("Mean,4,15", "'shop'"), (",24,91", "'a'")]
)
def test_totals_row(read, row, cell):
    with pytest.raises(TableError, match=f"line 8, column {cell}.* totals row"):
        read(SALES + row).features()
    assert [len(read(SALES + row, footer=n).features().frame) for n in (0, 1)] == [7, 6]


def as_text(rows):
    return "\n".join(",".join(map(str, row)) for row in ["abcd"[: len(rows[0])], *rows])


@pytest.mark.parametrize("width", [1, 2])
def test_small_signed_integers_that_add_up_by_chance_are_data(read, width):
    tables = np.random.default_rng(0).integers(-3, 4, (500, 15, width))
    adding_up = tables[(tables[:, :-1].sum(axis=1) == tables[:, -1]).any(axis=1)]
    assert len(adding_up) > 10
    for rows in adding_up:
        assert len(read(as_text(rows)).features().frame) == 15


@pytest.mark.parametrize(
    "columns",
    [
        [[3, -1, 2, 3, 1, 2, -2, 3, 2, 3]],  # far beyond the cells
        [[12.31, -40.07, 33.5, -8.25, 20.5, -9.75]],  # among them, but right to the cent
        [[9, -7, 4, -8, 6, -1], [-9, 5, 8, -6, 7, -3], [2, -9, 9, -5, 8, -9]],  # three at once
        [[1, 1, 2, 1, 30]],  # of one sign
    ],
)
def test_sums_that_chance_cannot_explain_are_totals(read, columns):
    rows = np.transpose([[*cells, round(sum(cells), 2)] for cells in columns])
    with pytest.raises(TableError, match=f"line {len(rows) + 1}, column 'a'.* totals row"):
        read(as_text(rows)).features()


def test_a_category_called_average_is_no_totals_row(read):
    table = read(SALES.replace("s2", "average") + "average,1,2")
    assert len(table.features().frame) == 7


def test_spelling_is_never_taken_from_a_changed_file(read):
    table = read("x,y\n1,2\n3,5\n")
    os.utime(table.path, (0, 0))
    with pytest.raises(TableError, match="has changed since it was read"):
        table.spelled("x")


def test_names_match_in_any_unicode_form(read):
    table = read("Größe(cm),b\n1,2\n3,5\n".encode("utf-8-sig"))
    assert table.find("GRO\N{COMBINING DIAERESIS}SSE\uff08CM\uff09") == "Größe(cm)"


@pytest.mark.parametrize("line", [2, 5])
@pytest.mark.parametrize("row", ["Total,24,", "Mean,4,15", "All shops,24,91", ",24,91"])
def test_totals_row_above_the_end(read, row, line):
    rows = SALES.splitlines()
    text = "\n".join([*rows[: line - 1], row, *rows[line - 1 :]])
    with pytest.raises(TableError, match=f"line {line}, column .* totals row"):
        read(text).features()
    assert len(read(text, footer=0).features().frame) == 7
    with pytest.warns(UserWarning, match=f"line {line}, column .* totals row"):
        read(text + "\nTotal,24,91", footer=1).features()


@pytest.mark.parametrize("row", [0, 700])
@pytest.mark.parametrize(
    ("usual", "odd", "mark"),
    [("20.13", "20,125", "."), ("20,13", "20.125", ","), ("20", "20,125", ".")],
)
def test_a_thousands_mark_that_may_be_a_decimal_one_is_named(read, usual, odd, mark, row):
    text = "x\ty\n" + "".join(f"{x}\t1{mark}5\n" for x in [*[usual] * row, odd, *[usual] * 9])
    with pytest.raises(TableError, match=f"line {row + 2}, column 'x': '{odd}' could be"):
        read(text).features()
    assert read(text, decimal=mark).features().frame["x"][row] == 20125


@pytest.mark.parametrize("other", ["950", "1,300.5"])
def test_thousands_that_suit_their_column_are_read(read, other):
    table = read(f"x\ty\n{other}\t.5\n1,200\t.5\n30\t.5\n")
    assert table.features().frame["x"][1] == 1200
