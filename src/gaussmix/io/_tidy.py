"""Which of the parsed rows and columns belong to the table."""

import polars as pl

from gaussmix.io._errors import TableError
from gaussmix.io._layout import Layout
from gaussmix.io._numbers import is_text
from gaussmix.io._table import Table


def tidy(
    cells: pl.DataFrame,
    lines: pl.Series,
    layout: Layout,
    is_whole: bool = True,
    is_last: bool = True,
) -> Table:
    """Drop empty rows, remarks, repeated headers and empty margins.

    One part of a file cannot tell a margin from a gap, and only the last has remarks below it.
    """
    _reject_ditto_marks(cells, lines, layout)
    is_first = layout.first_line in lines[:1]
    skipped, empty = layout.title_lines * is_first, layout.empty_lines * is_first
    # A number in every row shows at no cost that there is nothing to drop.
    if not any(column.dtype.is_float() and not column.has_nulls() for column in cells):
        marks = [pl.col(pl.Float64).is_not_null(), pl.col(pl.String).str.contains(r"\S")]
        filled = cells.select(pl.sum_horizontal(marks)).to_series()
        aside = _remarks(cells.to_series(), filled, layout, is_last)
        aside |= _repeated_headers(cells, layout)
        skipped = skipped + lines.filter(aside).to_list()
        empty = empty + lines.filter(filled == 0).to_list()
        keep = (filled > 0) & ~aside
        cells, lines = cells.filter(keep), lines.filter(keep)
    headed = zip(cells, layout.header or [""] * layout.width, strict=True)
    cells = pl.DataFrame([c for c, name in headed if name.strip() or c.count() or not is_whole])
    if layout.header is None:
        cells.columns = layout.names[: cells.width]
    notes = layout.notes.copy()
    if skipped:
        notes.append(f"skipped as titles or remarks: {_listed(skipped)}")
    if empty:
        notes.append(f"skipped {len(empty):,} empty row{'s' * (len(empty) > 1)}: {_listed(empty)}")
    return Table(
        cells,
        lines=lines,
        decimal=layout.decimal,
        decimal_is_given=layout.decimal_is_given,
        has_header=layout.header is not None,
        notes=notes,
        separator=layout.separator,
    )


def _reject_ditto_marks(cells: pl.DataFrame, lines: pl.Series, layout: Layout) -> None:
    """Two lone quotes make one cell of all between them: rows of numbers, or one separator."""
    worded, separator = set(range(cells.width)).difference(layout.numeric), layout.separator
    if not separator or not any(
        cells.to_series(i).str.contains(separator, literal=True).any() for i in worded
    ):
        return
    text, edge = pl.nth(*worded), rf"[\x{ord(separator):02x}\n]"
    rows = text.str.contains(rf"(?s)^{edge}.*\d.*{edge}$") & text.str.contains("\n")
    rows &= text.str.count_matches(separator, literal=True) >= cells.width - 1
    neighbours = (text == separator) & pl.last().is_null()
    for line in lines.filter(cells.select(pl.any_horizontal(rows | neighbours)).to_series()):
        raise TableError(
            f"line {line} has a quote that swallows the cells up to the next one; "
            'if it is a ditto mark, write the value in place of each "'
        )


def _listed(lines: list[int]) -> str:
    shown = ", ".join(map(str, lines[:10])) + ", ..." * (len(lines) > 10)
    return f"line{'s' * (len(lines) > 1)} {shown}"


def _remarks(first_cells: pl.Series, filled: pl.Series, layout: Layout, is_last: bool) -> pl.Series:
    """Mark comment lines, and lone text below the table that cannot be a row's name."""
    if first_cells.dtype != pl.String:
        return pl.repeat(False, len(filled), eager=True)
    begins_with_numbers = 0 in layout.numeric
    comment = first_cells.str.contains(r"^\s*#(\s|$)").fill_null(False)
    remarks = comment & ((filled == 1) | begins_with_numbers)
    full = (filled > 1).arg_true()
    set_apart = begins_with_numbers
    for row in range(full[-1] + 1, len(filled)) if len(full) and is_last else ():
        set_apart |= filled[row] == 0
        cell = first_cells[row] or ""
        is_rule = not any(map(str.isalnum, cell))  # such as ===== or a closing code fence
        if (set_apart or is_rule) and is_text(cell):
            remarks[row] = True
    return remarks


def _repeated_headers(cells: pl.DataFrame, layout: Layout) -> pl.Series | bool:
    """Mark the headers inside files that were joined end to end."""
    header = layout.header or []
    if not layout.numeric or pl.Float64 in cells.dtypes or not any(map(is_text, header)):
        return False
    same = [column.eq_missing(name or None) for column, name in zip(cells, header, strict=True)]
    return pl.select(pl.all_horizontal(same)).to_series()
