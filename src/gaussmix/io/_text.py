"""Delimited text: a layout from the head, then the body as columns of strings."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from gaussmix.io._errors import TableError
from gaussmix.io._layout import (
    HEAD_ROWS,
    Layout,
    Rows,
    count_filled,
    find_layout,
    sample_rows,
    usual_length,
)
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
    if hint:
        del head[1]  # or it would be reported as an empty row
    return find_layout(head, separator, header_line, decimal)


def parse_body(data: bytes, layout: Layout, start: int = 1) -> tuple[pl.DataFrame, pl.Series]:
    """Parse whole lines of UTF-8, the first being line `start`, into strings and their lines.

    Lines above the layout's first are skipped, and empty rows are kept.
    """
    first_line = max(start, layout.first_line)
    skip, separator = first_line - start, layout.separator or ","
    if separator == WHITESPACE:
        return _parse_words(data, layout, skip, first_line)
    try:
        cells = _read_csv(data, dict.fromkeys(layout.names, pl.String), separator, skip)
    except pl.exceptions.PolarsError:
        # The slower parser accepts quotes in odd places, as in 5" nails, and tells lines of faults.
        lines = islice(io.StringIO(data.decode()), skip, None)
        return rows_to_cells(dict(_records(lines, separator, first_line, strict=True)), layout)
    return cells, _line_numbers(cells, first_line, multiline=b'"' in data)


def parse_clean_body(
    source: bytes | Path, layout: Layout, start: int = 1
) -> tuple[pl.DataFrame, pl.Series] | None:
    """`parse_body` with numbers read straight to floats; None if any cell needs a closer look."""
    if layout.separator == WHITESPACE or layout.decimal != "." or not layout.numeric:
        return None
    schema = {
        name: pl.Float64 if position in layout.numeric else pl.String
        for position, name in enumerate(layout.names)
    }
    first_line = max(start, layout.first_line)
    try:
        cells = _read_csv(source, schema, layout.separator or ",", first_line - start)
    except pl.exceptions.PolarsError:
        return None
    return (cells, _line_numbers(cells, first_line)) if len(cells) else None


def rows_to_cells(rows: Rows, layout: Layout) -> tuple[pl.DataFrame, pl.Series]:
    """Rows held in memory, in the form that `parse_body` returns."""
    width = layout.width
    for line, row in rows.items():
        if count_filled(row[width:]) and not row[0].startswith("#"):
            raise TableError(
                f"line {line} has {len(row)} cells where {width} are expected; quote cells that "
                "hold the separator, or give the separator or the header's line",
                ("separator", "header"),
            )
    padded = [row[:width] + [""] * (width - len(row)) for row in rows.values()]
    cells = pl.DataFrame(padded, schema=dict.fromkeys(layout.names, pl.String), orient="row")
    return cells.select(pl.all().replace("", None)), pl.Series(list(rows), dtype=pl.Int64)


def _records(
    lines: Iterable[str], separator: str, first_line: int = 1, strict: bool = False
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
        if separator == WHITESPACE and "\t" in scores and _has_phrases_between_tabs(lines):
            continue
        rows = [row for _, row in _records(lines, separator) if count_filled(row)]
        if separator == _SINGLE_COLUMN or _splits(rows, separator):
            numbers = (cell for row in sample_rows(rows) for cell in row if is_number(cell))
            scores[separator] = len(re.sub(r"\D+", "", "".join(numbers)))
    best = max(scores, key=lambda separator: scores[separator])
    if best == "," and scores[best] == scores[_SINGLE_COLUMN] > 0:
        # 1,5 is one number or two: a one-word header or a row without a comma says one.
        start = next(index for index, line in enumerate(lines) if is_number(line))
        if any(line.strip() and "," not in line for line in lines[max(start - 1, 0) :][:-1]):
            return _SINGLE_COLUMN
    return best


def _has_phrases_between_tabs(lines: list[str]) -> bool:
    """Such as "Sample 12", whose number is part of a name and not a column."""
    rows = sample_rows([row for _, row in _records(lines, "\t") if count_filled(row)])
    phrases = ([cell.split() for cell in row if len(cell.split()) > 1] for row in rows)
    worded = sum(any(is_text(word) for words in row for word in words) for row in phrases)
    return worded * 2 > len(rows)


def _splits(rows: list[list[str]], separator: str) -> bool:
    if usual_length(rows) < 2:
        return False
    if separator == WHITESPACE:  # spaces inside the text cells of a delimited file do not count
        glued = sum(any(is_text(cell) and re.search("[,;|]", cell) for cell in row) for row in rows)
        return glued * 2 <= len(rows)
    return True


def _read_csv(
    source: bytes | Path,
    schema: Mapping[str, type[pl.DataType]],
    separator: str,
    skip: int,
    quote: str | None = '"',
) -> pl.DataFrame:
    cells = pl.read_csv(
        source,
        glob=False,
        has_header=False,
        separator=separator,
        quote_char=quote,
        skip_lines=skip,
        schema={f"column_{position}": dtype for position, dtype in enumerate(schema.values())},
        missing_columns="insert",
        truncate_ragged_lines=False,
        raise_if_empty=False,
    )
    cells.columns = list(schema)
    return cells


def _parse_words(
    data: bytes, layout: Layout, skip: int, first_line: int
) -> tuple[pl.DataFrame, pl.Series]:
    text = _read_csv(data, {"text": pl.String}, _SINGLE_COLUMN, skip, quote=None)["text"]
    words = text.str.extract_all(_WORD)
    # With nothing between the cells, a short row does not say which one it lacks.
    uneven = ~words.list.len().is_in([0, layout.width]) & ~text.str.contains(r"^\s*#")
    if uneven.any():
        row = uneven.arg_true()[0]
        raise TableError(
            f"line {first_line + row} has {len(words[row])} cells where {layout.width} are "
            "expected; write NA for a blank and quote names with spaces, or give the header's line",
            ("header",),
        )
    cells = pl.DataFrame(
        words.list.get(position, null_on_oob=True).str.strip_chars('"').alias(name)
        for position, name in enumerate(layout.names)
    )
    return cells, _line_numbers(cells, first_line, multiline=False)


def _line_numbers(cells: pl.DataFrame, first_line: int, multiline: bool = True) -> pl.Series:
    lines = pl.Series(np.arange(first_line, first_line + len(cells)))
    if not multiline or pl.String not in cells.dtypes:
        return lines
    breaks = cells.select(pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n"))).to_series()
    return lines + breaks.cum_sum() - breaks
