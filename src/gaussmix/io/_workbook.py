"""One sheet of a workbook, read by the same rules as text."""

import datetime
import io
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from gaussmix.io._errors import TableError
from gaussmix.io._layout import HEAD_ROWS, Rows, find_layout
from gaussmix.io._table import Table
from gaussmix.io._text import rows_to_cells
from gaussmix.io._tidy import tidy

_KINDS: dict[type, type] = {int: float, datetime.date: datetime.datetime}


def read_workbook(data: bytes, sheet: str | None, header: int | None, mark: str | None) -> Table:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = workbook.sheet_names
    if sheet is not None and sheet not in names:
        raise TableError(f"there is no sheet {sheet!r}; the sheets are {_quoted(names)}")
    shown = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = {}
    for name in [sheet] if sheet else shown or names:
        worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        sheets[name] = worksheet.to_python(skip_empty_area=False)

    def holds_numbers(name: str) -> bool:
        return sum(any(type(cell) in (int, float) for cell in row) for row in sheets[name]) > 1

    chosen = max(sheets, key=holds_numbers)
    rows: Rows = {line: list(map(_spell, row)) for line, row in enumerate(sheets[chosen], 1)}
    head = dict(islice(rows.items(), HEAD_ROWS + (header or 0)))
    layout = find_layout(head, None, header, mark)
    body = {line: row for line, row in rows.items() if line >= layout.first_line}
    table = tidy(*rows_to_cells(body, layout), layout)
    if sum(map(bool, sheets.values())) > 1 or (len(shown) < len(names) and not sheet):
        table.notes.append(f"read the sheet {chosen!r} of {_quoted(names)}")
    columns = zip(
        *(sheets[chosen][line - 1] for line in map(table.line, range(len(table)))), strict=True
    )
    headed = zip(columns, layout.header or [""] * layout.width, strict=False)
    kept = (column for column, name in headed if name.strip() or {*column} != {""})  # no margins
    return replace(table, stored={v.name: v for v in map(_of_usual_type, table.columns, kept)})


def _of_usual_type(name: str, column: tuple[Any, ...]) -> pl.Series:
    """The values of the commonest type apart from text, and null for the others."""
    kinds = [_KINDS.get(type(cell), type(cell)) for cell in column]
    counts = Counter(kind for kind in kinds if kind is not str)
    usual = max(counts, key=counts.__getitem__, default=str)
    cells = [c if k is usual and c != "" else None for c, k in zip(column, kinds, strict=True)]
    is_whole = usual is float and not any(c % 1 or abs(c) > 2**53 for c in cells if c)
    return pl.Series(name, cells, pl.Int64 if is_whole else None, strict=False)


def _quoted(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _spell(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
