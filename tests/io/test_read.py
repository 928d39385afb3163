import csv
import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from gaussmix.io import TableError, read_table

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT.parent / "shared" / "reference"
CLEAN = "a,b\n1.5,1200.25\n-2.5,30\n3,4.5\n"
VALUES = [[1.5, 1200.25], [-2.5, 30], [3, 4.5]]
SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "  a    b\n 1.5 1200.25 \n-2.5\t30\n3   4.5",
    "spaces and gaps": "a b\n1.5 1200.25\n\n  \n-2.5 30\n\n3 4.5\n\n",
    "padded": "a , b\n1.5 , 1200.25\n\N{MINUS SIGN}2.5 , 30\n3 , 4.5\n",
    "decimal commas": "a;b\n1,5;1.200,25\n-2,5;30\n3;4,5\n",
    "decimal commas and spaces": "a b\n1,5 1200,25\n-2,5 30\n3 4,5\n",
    "quoted decimal commas": 'a,b\n"1,5","1 200,25"\n"-2,5",30\n3,"4,5"\n',
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "quote after a space": CLEAN.replace("1200.25", ' "1,200.25"'),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Survey of the spring, part two, final\n\n" + CLEAN,
    "padded title": "Survey,\n,\n" + CLEAN,
    "title over spaces": "Survey of the spring\n" + CLEAN.replace(",", " "),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "units": CLEAN.replace("b\n", "b\ncm,kg\n"),
    "no units": CLEAN.replace("b\n", "b\n-,-\n"),
    "no units beside text": "n,a,b\n,-,-\nx,1.5,1200.25\ny,-2.5,30\nz,3,4.5\n",
    "one unit": CLEAN.replace("b\n", "b\ncm,-\n"),
    "comments": "# made today\n" + CLEAN.replace("3,", "# checked\n3,"),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "footnote": CLEAN + "\nSource: our survey\n",
    "repeated header": CLEAN.replace("3,", "a,b\n3,"),
    "pandas index": ",a,b\n0,1.5,1200.25\n1,-2.5,30\n2,3,4.5\n",
    "r row names": '"a" "b"\n"1" 1.5 1200.25\n"2" -2.5 30\n"3" 3 4.5\n',
    "inner quote": 'a,b,part\n1.5,1200.25,5" nail\n-2.5,30,bolt\n3,4.5,nut\n',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_clean_result(read, spelling):
    table = read(SPELLINGS[spelling])
    frame = table.features().frame
    assert list(frame) == ["a", "b"]
    assert_array_equal(frame, VALUES)
    assert len(table.cells) == 3


@pytest.mark.parametrize("seed", range(60))
def test_random_dialects(read, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(scale=3000, size=(rng.integers(8, 300), rng.integers(2, 6))).round(2)
    values[rng.random(values.shape) < 0.05] = np.nan
    separator, blank = rng.choice([",", ";", "\t", "  "]), rng.choice(["NA", "?", "-", "nan"])
    marks = str.maketrans(".,", ",.") if separator != "," and rng.random() < 0.5 else {}
    style = ",.2f" if separator != "," and rng.random() < 0.5 else ".2f"
    rows = [
        [blank if np.isnan(x) else format(x, style).translate(marks) for x in r] for r in values
    ]
    above = [["Results"], []] * rng.integers(2) + [list("abcde"[: len(rows[0])])] * rng.integers(2)
    table = read(rng.choice(["\n", "\r\n"]).join(map(separator.join, above + rows)))
    assert_array_equal(table.features().frame, values)
    assert table.line(len(values) - 1) == len(above) + len(values)
    assert table.spelled("last").tolist() == [row[-1] for row in rows]


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("x\n11\n12\n21\n", ["x"], [[11], [12], [21]]),
        ("sep=;\n1,5\n2,5\n", ["x1"], [[1.5], [2.5]]),
        ("1.5\n2.5\n", ["x1"], [[1.5], [2.5]]),
        ("Body weight\n1,5\n2,25\n", ["Body weight"], [[1.5], [2.25]]),
        ("Weights of the spring\nx\n1.5\n2.5\n", ["x"], [[1.5], [2.5]]),
        ("1,5\n2,-25\n", ["x1", "x2"], [[1, 5], [2, -25]]),
        ("NA,5\n2,7\n3,9\n", ["x1", "x2"], [[np.nan, 5], [2, 7], [3, 9]]),
        ("x,y\nNA,NA\n2,7\n3,9\n", ["x", "y"], [[np.nan, np.nan], [2, 7], [3, 9]]),
        ("0,1\n.5,.25\n1.5,2.5\n", ["0", "1"], [[0.5, 0.25], [1.5, 2.5]]),
        ("0 1\n1 1\n1 0\n", ["x1", "x2"], [[0, 1], [1, 1], [1, 0]]),
        ("land,2020,2021\nA,1,2\nB,3,5\n", ["2020", "2021"], [[1, 2], [3, 5]]),
        ("x,x,\n1,2,.5\n3,5,.5\n", ["x", "x_2", "unnamed_3"], [[1, 2, 0.5], [3, 5, 0.5]]),
        ("x,y\n1,2\n", ["x", "y"], [[1, 2]]),
        ("x^2,y\n1,2\n", ["x^2", "y"], [[1, 2]]),
        ("x^2,y\n1,NA\n2,3\n", ["x^2", "y"], [[1, np.nan], [2, 3]]),
        ("PAR1,PAR2\n1,2\n", ["PAR1", "PAR2"], [[1, 2]]),
        ("ARROW1\n1\n", ["ARROW1"], [[1]]),
        ("[x],[y]\n1,2\n", ["[x]", "[y]"], [[1, 2]]),
        ("*,^a$\n1,2\n3,NA\n", ["*_", "^a$_"], [[1, 2], [3, np.nan]]),
    ],
)
def test_headers(read, text, names, values):
    frame = read(text).features().frame
    assert list(frame) == names
    assert_array_equal(frame, values)


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        *[("身高,体重", "gbk"), ("°C,durée", "cp1252"), ("рост,вес", "cp1251")],
        *[("wysokość,długość", "cp1250"), ("身長,体重", "cp932"), ("é,身", "utf-8")],
        *[(header, f"utf-16{end}") for header in ("é,身", "a,b") for end in ("", "-le", "-be")],
    ],
)
def test_encodings(read, header, encoding):
    table = read(CLEAN.replace("a,b", header).encode(encoding))
    assert table.columns == header.split(",")
    assert ["--encoding" in note for note in table.notes] == [True] * ("utf" not in encoding)


def test_options_settle_what_the_file_leaves_open(read):
    assert read("рост\n1\n".encode("cp1251"), encoding="cp1251").columns == ["рост"]
    assert read("1,5\n2,5\n", separator=";").features().frame["x1"].tolist() == [1.5, 2.5]
    assert read("1,5\n2,5\n", decimal=",").features().frame.shape == (2, 1)
    assert read("1,5\n2,5\n", decimal=".").features().frame.shape == (2, 2)
    assert read("a;b\n1,5;48.037\n", decimal=".").features().frame.values.tolist() == [
        [1.5, 48.037]
    ]
    assert read("7,3\n2,5\n", header=1).columns == ["7", "3"]
    assert len(read("a,b\nc,d\n", header=0)) == 2
    assert read("a;b\n1.234;1\n", decimal=",").features().frame["a"].tolist() == [1234]


def test_lines_count_titles_gaps_and_breaks_in_cells(read):
    table = read('Title\n\nnote,x\n"two\nlines",1\n\nplain,2\nlast,3\n')
    assert [table.line(row) for row in range(3)] == [4, 7, 8]
    assert table.notes == ["skipped as titles or remarks: line 1", "skipped 1 empty row: line 6"]


def test_binary_formats(read):
    array, parquet = io.BytesIO(), io.BytesIO()
    np.save(array, np.array(VALUES, dtype=">f4"))
    pl.DataFrame(VALUES, schema=["a", "b"], orient="row", strict=False).write_parquet(parquet)
    for file in array, parquet:
        assert_array_equal(read(file.getvalue()).features().frame, VALUES)


def test_workbook(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        workbook.add_worksheet("About").write(0, 0, "Read me")
        hidden = workbook.add_worksheet("Old")
        hidden.write_column(0, 0, ["old", 1, 2, 3])
        hidden.hide()
        sheet = workbook.add_worksheet("Data")
        for line, row in enumerate([["Survey"], [], ["a", "b"], *VALUES, [1e-12, 1 / 3]]):
            sheet.write_row(line, 1, row)
    table = read(file.getvalue())
    assert (table.columns, table.line(0)) == (["a", "b"], 4)
    assert_array_equal(table.features().frame, [*VALUES, [1e-12, 1 / 3]])
    assert read(file.getvalue(), sheet="Old").columns == ["old"]
    with pytest.raises(TableError, match="no sheet 'x'; the sheets are 'About', 'Old', 'Data'"):
        read(file.getvalue(), sheet="x")


def test_arff(read):
    table = read(
        "% about\n@RELATION r\n@ATTRIBUTE 'a b' REAL\n@attribute kind{1, 2}\n@attribute é string\n"
        "\n@DATA\n1.5, 2,'it\\'s, so'\n% more\n?,1,\"5%\" % why\n"
    )
    assert table.cells.rows() == [("1.5", "2", "it's, so"), (None, "1", "5%")]
    assert (list(table.features().frame), table.line(1)) == (["a b"], 10)


@pytest.mark.parametrize("orient", ["columns", "values", "stata"])
def test_what_pandas_writes(read, orient):
    frame, file = pd.DataFrame(VALUES, columns=["a", "b"]), io.BytesIO()
    frame.to_stata(file, write_index=False) if orient == "stata" else frame.to_json(
        file, orient=orient
    )
    assert_array_equal(read(file.getvalue()).features().frame, VALUES)


def test_quoted_line_breaks_and_thousands_are_no_faults(read):
    table = read('x,pay,note\n1.5,"45,000","Main St 5,\nLondon, 2,"\n2.5,"52,000",", so"\n')
    assert table.features().frame["pay"].tolist() == [45_000, 52_000]


@pytest.mark.parametrize("separator", [",", " "])
def test_fifty_thousand_columns(read, separator):
    values = np.random.default_rng(0).integers(99, size=(2, 50_000 if separator == "," else 2_001))
    rows = [[f"c{i}" for i in range(values.shape[1])], *values.astype(str).tolist()]
    table = read("\n".join(map(separator.join, rows)))
    assert_array_equal(np.array(table.parsed.rows(), float), values)


def test_a_long_cell_leaves_the_csv_module_as_it_was(read):
    limit = csv.field_size_limit()
    assert len(read(f'x,note\n1,{"a" * 200_000}\n2,5" nail\n').spelled("note")[0]) == 200_000
    assert csv.field_size_limit() == limit


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_array_equal(read_table("-").features().frame, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (" \n\n", "it is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b\nx,y\nz,w\n", "no numeric columns.*'a' is text, such as 'x'"),
        (CLEAN + "1,2,,3\n", "line 5 has 4 cells where 2"),
        ("ND,2,3\n1,2,3\n4,5,7\n", "line 1, column .x1.: .ND. is not"),
        ("n,a,b\nA,ND,lost\nB,3,1\nC,4,2\n", "line 2, column .a.: .ND. is not"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 cells where 2"),
        ("a b\n1 2\n3\n4 5\n", "line 3 has 1 cells where 2"),
        (CLEAN + '1,"2\n3,4\n', "line 5 has an unmatched quote"),
        ("a;b\n1.234;1\n2.500;2\n", "line 2, column 'a': '1.234' could be 1.234 or 1234"),
        ("1,5\n2,25\n", "line 1: '1,5' could be one number or two"),
        ("a;b\n1,5;48.000\n2,5;48.037\n", "line 2, column 'b': '48.000' could be 48 or 48000"),
        ("a\tb\n1.5\t0\n2.5\t48,037\n3.5\t48,074\n", "'48,037' could be 48037 or 48.037"),
        ('n,a,b\nbolt,1,2\n",3,4\n",5,6\nnut,7,8\n', "line 3 has a quote .* ditto mark"),
        ('a,b,n\n1,2,bolt\n3,4,"\n4,4,nut\n\n5,6,"\n', "line 3 has a quote .* ditto mark"),
        ('m,n,a,b\nx,y,1,2\nx,z,2,2\n",",3,4\nz,x,5,7\nz,y,1,1\n', "line 4 has a quote"),
        (b"$FL2@(#) SPSS DATA FILE\0", "SPSS files cannot be read"),
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", "line 4 is sparse ARFF"),
        ("@relation r\n@attribute a real\n@data\n1\n1,2\n", "line 5 has 2 cells, not 1"),
        ('[{"a": 1}, {"a"', "cannot read"),
        ('{"a": [1, 2], "b": {"c": 1}}', "it is JSON, but not a table"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot read"),
        (b"PAR1\x15 cut", "cannot read"),
        (b"PK\x03\x04 cut", "cannot read"),
        (b"\x93NUMPY cut", "cannot read"),
        (np.random.default_rng(0).bytes(999), "no known format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_faults_get_one_line(read, content, message):
    with pytest.raises(TableError, match=message) as caught:
        read(content).features()
    assert "data.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_missing_file(tmp_path):
    with pytest.raises(TableError, match=r"cannot read .*none\.csv: No such file"):
        read_table(tmp_path / "none.csv")


@pytest.mark.skipif(not REFERENCE.is_dir(), reason="the reference data are not beside the checkout")
def test_reference_files():
    for name in "train", "dev", "test":
        path = REFERENCE / "tutorial" / "two_class" / f"{name}.txt"
        assert_array_equal(read_table(path).features().frame, np.loadtxt(path))
    frame, left_out = read_table(REFERENCE / "data" / "wdbc.csv").features()
    assert frame.shape == (569, 30)
    assert left_out == {"ID": "a row identifier", "Diagnosis": "text, such as 'M'"}


def test_import_leaves_out_the_heavy_libraries():
    code = "import sys, gaussmix.io; assert not {'numba', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "src", check=True)


def test_a_number_inside_a_name_between_tabs_is_not_a_column(read):
    table = read("name\tx\nSample 12\t1.5\nSample 7\t2.5\nSample 30\t4\n")
    assert table.features().frame.to_dict("list") == {"x": [1.5, 2.5, 4]}
    assert read("1 2.5\ta\n3 4.5\tb\n7 1.5\ta\n").features().frame.shape == (3, 2)


def test_a_closing_code_fence_is_not_a_row(read):
    table = read("```csv\nname,x\nAnn,1.5\nBo,2.5\nCy,4\n```\n")
    assert table.spelled("name").tolist() == ["Ann", "Bo", "Cy"]


@pytest.mark.parametrize(
    ("text", "lines", "note"),
    [
        ("a,b\n,\n1,2\n,\n\n3,5\n", [3, 6], "skipped 3 empty rows: lines 2, 4, 5"),
        ("a\n1\n\nNA\n3\n", [2, 4, 5], "skipped 1 empty row: line 3"),
        ("a\nNA\n1\n3\nNA\n\n", [2, 3, 4, 5], "skipped 1 empty row: line 6"),
        ('\n1\n""\n3\n', [2, 4], "skipped 2 empty rows: lines 1, 3"),
    ],
)
def test_empty_rows_are_named(read, text, lines, note):
    table = read(text)
    assert (table.lines.to_list(), table.notes) == (lines, [note])


@pytest.mark.parametrize(
    "first", ["400.5,410.5,420.5", "2019,2021,2020", "1990,2000,2010", "5,6,7"]
)
def test_a_first_row_that_could_be_a_header_is_named(read, first):
    body = "".join(f"{n % 7},{n * n % 5},{n % 2}\n" for n in range(2, 40))
    (note,) = read(f"{first}\n{body}").notes
    assert "line 1 is read as data" in note
    assert "--header 1" in note
    assert read(f"{first}\n{body}", header=1).columns == first.split(",")
    assert read(f"{first}\n{body}", header=0).notes == read(body).notes == []


@pytest.mark.parametrize(
    ("header", "encoding"),
    [("Größe,b", "cp1252"), ("Länge,Größe", "cp1252"), ("ação,b", "cp1252"), ("身高,b", "gbk")],
)
def test_one_foreign_word_above_many_numbers(read, header, encoding):
    assert read((header + "\n1.5,2" * 300).encode(encoding)).columns == header.split(",")


def test_a_few_chinese_words_repeated(read):
    table = read(("sex,x\n" + "男,1.5\n女,2.5\n" * 50).encode("gbk"))
    assert table.spelled("sex")[:2].tolist() == ["男", "女"]
