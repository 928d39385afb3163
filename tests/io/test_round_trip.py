"""Whatever goes in, in any format, comes out with its value in any other."""

import csv
import datetime
import gzip
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from python_calamine import CalamineWorkbook

from gaussmix.io import FileError, _parts, read_table, write_table
from gaussmix.io._write import with_added, write_pieces

DAY = datetime.datetime(2020, 2, 29)
CODES = [
    *[["1.10", "1.1"], ["+4912345", "+33"], ["2E3", "1E5"], ["007", "12"], ["None", "3"]],
    *[["1234567890123456789", "3"], ["0.12345678901234567890123", "1"], ["555 123 456", "1"]],
    ['say "hi", twice', "two\nlines", "身高 é", "<r>a</r>", "_x0041_", "http://a.b"],
]
KINDS = {
    "float": lambda rng, n: (rng.normal(size=n) * 10.0 ** rng.integers(-9, 9)).tolist(),
    "int": lambda rng, n: rng.integers(-(10**9), 10**9, n).tolist(),
    "code": lambda rng, n: np.resize(CODES[rng.integers(len(CODES))], n).tolist(),
    "flag": lambda rng, n: (rng.random(n) < 0.5).tolist(),
    "day": lambda rng, n: [DAY.date() + datetime.timedelta(i) for i in range(n)],
    "moment": lambda rng, n: [DAY + datetime.timedelta(i, 61) for i in range(n)],
}
TYPED = {"parquet": "write_parquet", "feather": "write_ipc"}
JSON = {"json": "write_json", "jsonl": "write_ndjson"}
TEXT = {"csv": ",", "tsv": "\t", "csv.gz": ","}


class Exact(float):
    def __format__(self, _):
        return repr(self)


def save(path, kind, columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if kind in TEXT:
        csv.writer(text := io.StringIO(), delimiter=TEXT[kind]).writerows(rows)
        path.write_bytes((gzip.compress if "gz" in kind else bytes)(text.getvalue().encode()))
    elif kind == "xlsx":
        options = {"default_date_format": "yyyy-mm-dd hh:mm", "strings_to_urls": False}
        with xlsxwriter.Workbook(path, options) as workbook:
            sheet = workbook.add_worksheet()
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, [Exact(c) if type(c) is float else c for c in row])
    else:
        getattr(pl.DataFrame(columns), (TYPED | JSON)[kind])(path)


def load(path, kind):
    """The header and the rows, by another reader than ours."""
    if kind == "parquet":
        return [(frame := pl.read_parquet(path)).columns, *map(list, frame.rows())]
    if kind == "xlsx":
        sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
        rows = sheet.to_python()
    else:
        with (gzip.open if "gz" in kind else open)(path, "rt", encoding="utf-8") as file:
            rows = list(csv.reader(file, delimiter=TEXT[kind]))
    return [[None if cell == "" else cell for cell in row] for row in rows]


def is_same(found, cell, keeps_types):
    if isinstance(cell, str) and isinstance(found, float) and not keeps_types:
        return f"{found:g}" == cell  # In a worksheet, 3 is a number even beside "None".
    if cell is None or isinstance(cell, str) or not isinstance(found, str):
        return found == cell and isinstance(found, bool) == isinstance(cell, bool)
    if keeps_types:
        return False
    if isinstance(cell, datetime.date):
        return type(cell).fromisoformat(found) == cell
    return found.lower() == str(cell).lower() or float(found) == cell


@pytest.mark.parametrize("target", [*TEXT, "parquet", "xlsx"])
@pytest.mark.parametrize("source", [*TEXT, "xlsx", *TYPED, *JSON])
def test_every_cell_keeps_its_value(tmp_path, source, target):
    rng = np.random.default_rng(list(f"{source} {target}".encode()))
    is_wide = {source, target} in ({"csv", "xlsx"}, {"tsv", "parquet"})
    for n_rows, width in [(rng.integers(3, 300), rng.integers(1, 20)), (3, 1_030)][: 1 + is_wide]:
        kinds = ["float", *rng.choice(list(KINDS), width)]
        columns = {f"{kind} {i}": KINDS[kind](rng, n_rows) for i, kind in enumerate(kinds)}
        for cells in list(columns.values())[1::3]:
            cells[-1] = None
        save(path := tmp_path / f"in.{source}", source, columns)
        table = read_table(path, footer=0)
        floats = [name for name in columns if name.startswith("float")]
        expected = np.array([columns[name] for name in floats], float).T
        assert_array_equal(table.features(floats).frame, expected)

        columns["added"] = rng.normal(size=n_rows).tolist()
        write_table(path := tmp_path / f"out.{target}", {"added": columns["added"]}, table)
        header, *rows = load(path, target)
        assert header == list(columns)
        for name, found in zip(header, zip(*rows, strict=True), strict=True):
            has_type = source in ("xlsx", *TYPED) or name.startswith(("float", "int", "added"))
            for a, b in zip(found, columns[name], strict=True):
                assert is_same(a, b, has_type and target not in TEXT), (name, a, b)


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        (["1.50", "NA", "-2.25"], [1.5, None, -2.25]),
        (["1", "2.0", "1e-05"], [1, 2, 1e-5]),
        (["1,200.5", "3.5"], [1200.5, 3.5]),
        (["1.500000000000000000e+00", "1.000000000000000056e-01"], [1.5, 0.1]),
        (["3", "?", "-"], ["3", "?", "-"]),
        (["NA", "NA"], ["NA", "NA"]),
    ],
)
def test_measurements_are_stored_as_numbers(read, tmp_path, cells, stored):
    table = read("x\ty\n" + "".join(f"{cell}\t.5\n" for cell in cells))
    write_table(tmp_path / "out.parquet", {}, table)
    assert pl.read_parquet(tmp_path / "out.parquet")["x"].to_list() == stored


def test_a_late_code_keeps_the_earlier_pieces_as_spelled(read, tmp_path):
    texts = ["a,b,c\n1.50,1,\nNA,2,\n", "a,b,c\n007,2.5,4\n"]
    pieces = [with_added("out.parquet", {}, read(text))[0] for text in texts]
    write_pieces(tmp_path / "out.parquet", pieces, False)
    found = pl.read_parquet(tmp_path / "out.parquet").rows()
    assert found == [("1.50", 1, None), ("NA", 2, None), ("007", 2.5, 4)]


def test_what_a_worksheet_cannot_hold_is_text_or_refused(read, tmp_path):
    cells = {
        "id": [2**62 + 1],
        "exact": [Decimal("0.12345678901234567891")],
        "inf": [float("inf")],
        "old": [datetime.date(1850, 1, 2)],
        "fine": [DAY.replace(microsecond=1)],
        "zone": [DAY.replace(tzinfo=datetime.UTC)],
        "digits": ["12"],
    }
    save(tmp_path / "in.parquet", "parquet", cells | {"took": [datetime.timedelta(1, 5)]})
    write_table(tmp_path / "out.xlsx", {}, read_table(tmp_path / "in.parquet"))
    *found, took = load(tmp_path / "out.xlsx", "xlsx")[1]
    assert took == datetime.timedelta(1, 5)
    assert all(a.startswith(str(b)[:19]) for a, (b,) in zip(found, cells.values(), strict=True))
    with pytest.raises(FileError, match="row 1 of 'note' has 40,000 characters"):
        write_table(tmp_path / "long.xlsx", {}, read(f"x,note\n1,{'a' * 40_000}\n"))
    assert not (tmp_path / "long.xlsx").exists()


@pytest.mark.parametrize("cell", [b"\xff", [1, 2], {"a": 1, "b": 2}, datetime.timedelta(1)])
def test_odd_types_and_names(tmp_path, cell):
    save(tmp_path / "in.parquet", "parquet", {"^a$": [1.5], "*": [2], "odd": [cell]})
    table = read_table(tmp_path / "in.parquet")
    assert (list(table.features().frame), table.frame.shape) == (["^a$_", "*_"], (1, 3))
    write_table(tmp_path / "out.parquet", {}, table)
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [(1.5, 2, cell)]
    for name in "out.csv", "out.xlsx":
        if isinstance(cell, datetime.timedelta):
            write_table(tmp_path / name, {"^b$": ["c"]}, table)
            assert table.spelled("odd").tolist() == ["P1D"]
        else:
            with pytest.raises(FileError, match=r"'odd' is of type .* only \.parquet"):
                write_table(tmp_path / name, {}, table)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx"])
def test_a_full_disk(tmp_path, suffix):
    (path := tmp_path / f"out.{suffix}").symlink_to("/dev/full")
    with pytest.raises(FileError, match=r"cannot write .*No space left"):
        write_table(path, {"x": np.random.default_rng(0).normal(size=5_000)})


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partition_columns(tmp_path, kind):
    root = tmp_path / "run=1"
    for x, folder in enumerate(
        ["year=2020/site=a%2Fb", "year=2021/site=__HIVE_DEFAULT_PARTITION__"]
    ):
        (root / folder).mkdir(parents=True)
        save(file := root / folder / f"part.{kind}", kind, {"x": [x + 0.5]})
    files = _parts.find_files(str(root))
    tables = [part.read() for path in files for part in _parts.find_parts(path, str(root))]
    assert tables[0].features().left_out["year"] == "a partition key"
    out = tmp_path / "out.parquet"
    write_pieces(out, [with_added(out, {}, table)[0] for table in tables], False)
    assert load(out, "parquet") == [["x", "year", "site"], [0.5, 2020, "a/b"], [1.5, 2021, None]]
    (part,) = _parts.find_parts(file, f"{root}/year=*/*/*")
    assert part.read().spelled("year").tolist() == ["2021"]
    assert read_table(file).columns == ["x"]
