"""Delimited text: a layout from the head, then the body as columns of strings."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from gaussmix.io._errors import TableError
from gaussmix.io._layout import HEAD_ROWS, Layout, Rows, count_filled, find_layout, usual_length
from gaussmix.io._numbers import is_number, is_text

WHITESPACE = " "
_SINGLE_COLUMN = "\x1f"  # a separator that no text holds
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_WORD = r'"[^"]*"|[^ \t]+'
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*$')


def text_layout(
    data: bytes, separator: str | None, header_line: int | None, decimal: str | None
) -> Layout:
    """Decide the layout from the first lines of UTF-8 text."""
    lines = [line.decode() for line in islice(io.BytesIO(data), HEAD_ROWS + (header_line or 0))]
    if hint := _EXCEL_HINT.match(lines[0]):
        separator, lines[0] = separator or hint[1], "\n"
    separator = separator or _best_separator(lines)
    head = dict(_records(lines, separator))
    if not any(map(count_filled, head.values())):
        raise TableError("the file is empty")
    return find_layout(head, separator, header_line, decimal)


def parse_body(data: bytes, layout: Layout, first_line: int) -> tuple[pl.DataFrame, pl.Series]:
    """Parse whole lines of UTF-8 text, the first being `first_line`, into cells and their lines.

    Empty rows are kept. One spare column at the end holds whatever overflows the layout.
    """
    columns = [f"column_{position}" for position in range(layout.width + 1)]
    if layout.separator == WHITESPACE:
        return _parse_words(data, columns, first_line)
    try:
        cells = _read_csv(data, columns, layout.separator or ",", quote='"')
        if cells[columns[-1]].null_count() == len(cells) or b'"' not in data:
            return cells, _line_numbers(cells, data, first_line)
    except pl.exceptions.PolarsError:
        pass
    # Quotes inside or after spaces, as in 5" nails, need the slower and more tolerant parser.
    text = io.StringIO(data.decode())
    return rows_to_cells(dict(_records(text, layout.separator or ",", first_line, True)), layout)


def rows_to_cells(rows: Rows, layout: Layout) -> tuple[pl.DataFrame, pl.Series]:
    """Rows held in memory, in the form that `parse_body` returns."""
    padded = [
        [*row[: layout.width], *[""] * (layout.width - len(row)), "".join(row[layout.width :])]
        for row in rows.values()
    ]
    schema = {f"column_{position}": pl.String for position in range(layout.width + 1)}
    cells = pl.DataFrame(padded, schema=schema, orient="row")
    return cells.select(pl.all().replace("", None)), pl.Series(list(rows), dtype=pl.Int64)


def _records(
    lines: list[str] | io.StringIO, separator: str, first_line: int = 1, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    if separator == WHITESPACE:
        for line, text in enumerate(lines, first_line):
            yield line, [word.strip('"') for word in re.findall(_WORD, text.strip())]
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for row in reader:
            yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise TableError(f"line {line} has an unmatched quote or is damaged ({error})") from error


def _best_separator(lines: list[str]) -> str:
    """The separator that leaves the most digits in cells that are numbers; the first in a tie."""
    scores = {}
    for separator in (*_SEPARATORS, _SINGLE_COLUMN):
        rows = [row for _, row in _records(lines, separator) if count_filled(row)]
        if separator == _SINGLE_COLUMN or _splits(rows, separator):
            numbers = (cell for row in rows for cell in row if is_number(cell))
            scores[separator] = sum(map(str.isdigit, "".join(numbers)))
    best = max(scores, key=lambda separator: scores[separator])
    if best == "," and scores[best] == scores[_SINGLE_COLUMN] > 0:
        # 1,5 is one number or two: a one-word header or a row without a comma says one.
        start = next(index for index, line in enumerate(lines) if is_number(line))
        if any(line.strip() and "," not in line for line in lines[max(start - 1, 0) :][:-1]):
            return _SINGLE_COLUMN
    return best


def _splits(rows: list[list[str]], separator: str) -> bool:
    if separator == WHITESPACE:  # spaces inside the text cells of a delimited file do not count
        glued = sum(any(is_text(cell) and re.search("[,;|]", cell) for cell in row) for row in rows)
        if glued * 2 > len(rows):
            return False
    return usual_length(rows) > 1


def _read_csv(data: bytes, columns: list[str], separator: str, quote: str | None) -> pl.DataFrame:
    return pl.read_csv(
        data,
        has_header=False,
        separator=separator,
        quote_char=quote,
        schema=dict.fromkeys(columns, pl.String),
        missing_columns="insert",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )


def _parse_words(
    data: bytes, columns: list[str], first_line: int
) -> tuple[pl.DataFrame, pl.Series]:
    text = _read_csv(data, ["text"], _SINGLE_COLUMN, quote=None)["text"]
    words = text.str.extract_all(_WORD)
    # With nothing between the cells, a short row does not say which one it lacks.
    short = words.list.len().is_between(1, len(columns) - 2) & ~text.str.contains(r"^\s*#")
    if short.any():
        row = short.arg_true()[0]
        raise TableError(
            f"line {first_line + row} has {len(words[row])} cells where {len(columns) - 1} are "
            "expected; write NA for a blank, and quote names that hold spaces"
        )
    cells = pl.DataFrame(
        words.list.get(position, null_on_oob=True).str.strip_chars('"').alias(column)
        for position, column in enumerate(columns)
    )
    return cells, pl.int_range(first_line, first_line + len(cells), eager=True)


def _line_numbers(cells: pl.DataFrame, data: bytes, first_line: int) -> pl.Series:
    lines = pl.int_range(first_line, first_line + len(cells), eager=True)
    if b'"' not in data or data.count(b"\n") <= len(cells) - (not data.endswith(b"\n")):
        return lines
    breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series()
    return lines + breaks.cum_sum() - breaks
