"""One sheet of a workbook, read by the same rules as text."""

import datetime
import io
from itertools import islice

from python_calamine import CalamineWorkbook

from gaussmix.io._errors import TableError
from gaussmix.io._layout import HEAD_ROWS, Rows, find_layout
from gaussmix.io._table import Table
from gaussmix.io._text import rows_to_cells
from gaussmix.io._tidy import tidy


def read_workbook(data: bytes, sheet: str | None, header: int | None, mark: str | None) -> Table:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = workbook.sheet_names
    if sheet is not None and sheet not in names:
        raise TableError(f"there is no sheet {sheet!r}; the sheets are {_quoted(names)}")
    sheets = {}
    for name in names if sheet is None else [sheet]:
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
    if sum(map(bool, sheets.values())) > 1:
        table.notes.append(f"read the sheet {chosen!r} of {_quoted(names)}")
    return table


def _quoted(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _spell(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
