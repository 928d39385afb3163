"""From a file of any supported kind to a `Table`."""

import codecs
import datetime
import gzip
import io
import sys
import zlib
from dataclasses import replace
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from gaussmix.io._atomic import StrPath
from gaussmix.io._errors import TableError
from gaussmix.io._layout import HEAD_ROWS, Layout, Rows, count_filled, find_layout
from gaussmix.io._numbers import is_text
from gaussmix.io._table import Table
from gaussmix.io._text import parse_body, rows_to_cells, text_layout

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "gb18030"]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: StrPath,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    footer: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Read delimited text, a workbook, Parquet or npy, gzipped or not.

    The kind of file is told from its content, and each option is found out if left at None.

    Parameters
    ----------
    source : path
        ``"-"`` is standard input.
    separator : str, optional
        One character; ``" "`` is any run of spaces and tabs.
    decimal : {".", ","}, optional
    encoding : str, optional
    header : int, optional
        The line that holds the column names, counting from 1; 0 if there is none.
    footer : int, optional
        How many rows at the end to drop. Any value, even 0, turns off the check for totals.
    sheet : str, optional
        The name of a worksheet; by default the first that holds numbers.

    Raises
    ------
    TableError
        If the file is missing, empty or damaged, or its rows do not line up.
    """
    if decimal not in (None, ".", ","):
        raise TableError(f"decimal must be '.' or ',', not {decimal!r}")
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise TableError(f"separator must be one character, such as ';', not {separator!r}")
    if min(header or 0, footer or 0) < 0:
        raise TableError("header and footer cannot be negative")
    path = None if source == "-" else Path(source)
    name = str(path or "standard input")
    try:
        data = path.read_bytes() if path else sys.stdin.buffer.read()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if data.startswith(b"PAR1"):
            table = Table(pl.read_parquet(data))
        elif data.startswith(b"\x93NUMPY"):
            table = _read_array(data)
        elif data.startswith(_WORKBOOK_SIGNATURES):
            table = _read_workbook(data, sheet, header, decimal)
        else:
            table = _read_text(_to_utf8(data, encoding), separator, header, decimal)
    except TableError as error:
        raise TableError(f"{name}: {error}") from error
    except (OSError, EOFError, ValueError, LookupError, *_LIBRARY_ERRORS) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise TableError(f"cannot read {name}: {reason}") from error
    rows = len(table) - (footer or 0)
    if rows <= 0:
        raise TableError(f"{name}: there are no rows of data")
    cells = table.cells.head(rows)
    return replace(table, cells=cells, name=name, path=path, check_totals=footer is None)


_LIBRARY_ERRORS = (zlib.error, CalamineError, pl.exceptions.PolarsError)


def _to_utf8(data: bytes, encoding: str | None) -> bytes:
    if encoding:
        text = data.decode(encoding)
    elif (match := charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS).best()) is not None:
        text = str(match)
    else:
        raise TableError("this is not a table in a known format; if it is text, give its encoding")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.encode().removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a") or b"\n"


def _read_text(data: bytes, separator: str | None, header: int | None, mark: str | None) -> Table:
    layout = text_layout(data, separator, header, mark)
    start = sum(map(len, islice(io.BytesIO(data), layout.first_line - 1)))
    return _tidy(*parse_body(data[start:], layout, layout.first_line), layout)


def _read_array(data: bytes) -> Table:
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise TableError(f"expected real rows and columns, not {array.dtype} {array.shape}")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return Table(pl.DataFrame(array))
    columns = np.atleast_2d(array.T)
    cells = pl.DataFrame({f"x{index}": column for index, column in enumerate(columns, 1)})
    return Table(cells, has_header=False)


def _read_workbook(data: bytes, sheet: str | None, header: int | None, mark: str | None) -> Table:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = workbook.sheet_names
    if sheet is not None and sheet not in names:
        raise TableError(f"there is no sheet {sheet!r}; the sheets are {_quoted(names)}")
    sheets = {
        name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
        for name in (names if sheet is None else [sheet])
    }

    def holds_numbers(name: str) -> bool:
        return sum(any(type(cell) in (int, float) for cell in row) for row in sheets[name]) > 1

    chosen = max(sheets, key=holds_numbers)
    rows: Rows = {line: list(map(_spell, row)) for line, row in enumerate(sheets[chosen], 1)}
    head = dict(islice(rows.items(), HEAD_ROWS + (header or 0)))
    if not any(map(count_filled, head.values())):
        raise TableError(f"the sheet {chosen!r} is empty")
    layout = find_layout(head, None, header, mark)
    body = {line: row for line, row in rows.items() if line >= layout.first_line}
    table = _tidy(*rows_to_cells(body, layout), layout)
    if sum(map(bool, sheets.values())) > 1:
        table.notes.append(f"read the sheet {chosen!r} of {_quoted(names)}")
    return table


def _quoted(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _spell(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _tidy(cells: pl.DataFrame, lines: pl.Series, layout: Layout) -> Table:
    """Drop the parsed rows and columns that are no part of the table."""
    first, spare = cells.columns[0], cells.columns[-1]
    filled = cells.select(pl.sum_horizontal(pl.all().str.contains(r"\S"))).to_series()
    remarks = _remarks(cells[first], filled, layout.width)
    keep = (filled > 0) & ~remarks
    if layout.header:  # files joined end to end repeat their header
        header = zip(cells.columns, layout.header, strict=False)
        repeats = pl.all_horizontal(pl.col(column).eq_missing(text) for column, text in header)
        if any(map(is_text, layout.header)) and layout.width > 1:
            keep &= ~cells.select(repeats).to_series()
    skipped = layout.title_lines + lines.filter((filled > 0) & ~keep).to_list()
    cells, lines = cells.filter(keep), lines.filter(keep)

    overflow = cells[spare].str.contains(r"\S").arg_true()
    if len(overflow):
        raise TableError(
            f"line {lines[overflow[0]]} has more than the {layout.width} cells of the other rows; "
            "quote any cell that holds the separator, or give the separator"
        )
    cells = cells.drop(spare)
    cells.columns = layout.names
    headings = [*(layout.header or []), *[""] * layout.width]
    margins = [
        column.name
        for column, heading in zip(cells, headings, strict=False)
        if not heading.strip() and column.null_count() == len(column)
    ]
    cells = cells.drop(margins)
    if layout.header is None:
        cells.columns = layout.names[: cells.width]
    notes = []
    if skipped:
        listed = ", ".join(map(str, skipped[:10])) + ", ..." * (len(skipped) > 10)
        notes.append(f"skipped as titles or remarks: line{'s' * (len(skipped) > 1)} {listed}")
    has_header = layout.header is not None
    return Table(cells, lines=lines, decimal=layout.decimal, has_header=has_header, notes=notes)


def _remarks(first_cells: pl.Series, filled: pl.Series, width: int) -> pl.Series:
    """Mark comment lines, and lone words below the empty row that ends the table."""
    remarks = first_cells.str.contains(r"^\s*#(\s|$)").fill_null(False)
    if width == 1:
        return remarks
    remarks |= (filled == 1) & first_cells.str.starts_with("#").fill_null(False)
    full = (filled > 1).arg_true()
    end = full[-1] if len(full) else len(filled)
    gaps = (filled[end:] == 0).arg_true()
    for row in range(end + gaps[0], len(filled)) if len(gaps) else ():
        remarks[row] = is_text(first_cells[row] or "")
    return remarks
