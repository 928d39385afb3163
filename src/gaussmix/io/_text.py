"""Delimited text: a layout from the head, then the body as columns of strings."""

import csv
import io
import re
import threading
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from gaussmix.io._errors import TableError
from gaussmix.io._layout import HEAD_ROWS, Layout, Rows, find_layout, sample_rows, usual_length
from gaussmix.io._numbers import is_number, is_text

WHITESPACE = " "
_SINGLE_COLUMN = "\x1f"  # a separator that no text holds
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_WORD = r'"[^"]*"|[^ \t]+'
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*$')
_CSV_LOCK = threading.Lock()


def text_layout(
    data: bytes, separator: str | None, header_line: int | None, decimal: str | None
) -> Layout:
    """Decide the layout from the first lines of UTF-8 text."""
    lines = [line.decode() for line in islice(io.BytesIO(data), HEAD_ROWS + (header_line or 0))]
    if hint := _EXCEL_HINT.match("".join(lines[:1])):
        separator = separator or hint[1]
    separator = separator or _best_separator(lines, decimal, bool(header_line))
    head = _records(lines[bool(hint) :], separator, 1 + bool(hint))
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
        return rows_to_cells(_records(lines, separator, first_line, strict=True), layout)
    return cells, _line_numbers(cells, first_line, multiline=b'"' in data)


def parse_clean_body(
    source: bytes | Path, layout: Layout, start: int = 1
) -> tuple[pl.DataFrame, pl.Series] | None:
    """`parse_body` with numbers read straight to floats; None if any cell needs a closer look."""
    if layout.separator == WHITESPACE or layout.decimal != "." or not layout.numeric:
        return None
    schema: dict[str, type[pl.DataType]] = dict.fromkeys(names := layout.names, pl.String)
    schema |= {names[position]: pl.Float64 for position in layout.numeric if position < len(names)}
    first_line = max(start, layout.first_line)
    try:
        cells = _read_csv(source, schema, layout.separator or ",", first_line - start)
    except (pl.exceptions.PolarsError, OSError):
        return None
    return (cells, _line_numbers(cells, first_line)) if len(cells) else None


def rows_to_cells(rows: Rows, layout: Layout) -> tuple[pl.DataFrame, pl.Series]:
    """Rows held in memory, in the form that `parse_body` returns."""
    width = layout.width
    for line, row in rows.items():
        if any(map(str.strip, row[width:])) and not row[0].startswith("#"):
            raise TableError(
                f"line {line} has {len(row)} cells where {width} are expected; quote cells that "
                "hold the separator, or give the separator or the header's line",
                ("separator", "header"),
            )
    padded = [[cell or None for cell in row[:width]] for row in rows.values()]
    padded = [row + [None] * (width - len(row)) for row in padded]
    cells = pl.DataFrame(padded, schema=dict.fromkeys(layout.names, pl.String), orient="row")
    return cells, pl.Series(list(rows), dtype=pl.Int64)


def _records(lines: Iterable[str], separator: str, start: int = 1, strict: bool = False) -> Rows:
    if separator == WHITESPACE:
        words = (re.findall(_WORD, text.strip()) for text in lines)
        return {line: [word.strip('"') for word in row] for line, row in enumerate(words, start)}
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    rows, line = {}, start
    with _CSV_LOCK:  # The limit on a cell's length is one for the whole process.
        limit = csv.field_size_limit(2**31 - 1)
        try:
            for row in reader:
                rows[line], line = row, start + reader.line_num
        except csv.Error as error:
            message = f"line {line} has an unmatched quote or is damaged ({error})"
            raise TableError(message) from error
        finally:
            csv.field_size_limit(limit)
    return rows


def _filled_rows(lines: list[str], separator: str) -> list[list[str]]:
    return [row for row in _records(lines, separator).values() if any(map(str.strip, row))]


def _best_separator(lines: list[str], decimal: str | None, has_header: bool) -> str:
    """The separator that leaves the most digits in cells that are numbers; the first in a tie."""
    scores, text = {}, "".join(lines).replace("\t", "\t ")  # A tab counts as a space too.
    for separator in (*filter(text.__contains__, _SEPARATORS), _SINGLE_COLUMN):
        rows = _filled_rows(lines, separator)
        if separator == WHITESPACE and _has_phrases(rows, _filled_rows(lines, "\t")):
            continue
        if separator == _SINGLE_COLUMN or usual_length(rows) > 1:
            sample = sample_rows(rows)
            numbers = "".join(cell for row in sample for cell in row if is_number(cell))
            scores[separator] = len(re.sub(r"\D+", "", numbers)) / (len(sample) or 1)
    best = max(scores, key=lambda separator: scores[separator])
    if best != "," or decimal == "." or not scores[best] == scores[_SINGLE_COLUMN] > 0:
        return best
    # 1,5 is one number or two: a one-word header or a row without a comma says one.
    start = next(index for index, line in enumerate(lines) if is_number(line))
    near = [line for line in lines[max(start - 1, 0) :] if line.strip()]
    is_open = not has_header and all(re.fullmatch(r"-?\d+,\d+\s*", line) for line in near)
    if is_open and not decimal:
        fault = f"line {start + 1}: {near[0].strip()!r} could be one number or two"
        raise TableError(f"{fault}; give the decimal mark: ',' for one, '.' for two", ("decimal",))
    return _SINGLE_COLUMN if is_open or any("," not in line for line in near[:-1]) else best


def _has_phrases(by_spaces: list[list[str]], by_tabs: list[list[str]]) -> bool:
    """Whether the spaces lie inside the text cells of a delimited file, as in "Sample 12"."""
    glued = sum(any(re.search("[,;|]", c) and is_text(c) for c in row) for row in by_spaces)
    phrases = (" ".join(c for c in row if " " in c.strip()) for row in by_tabs if len(row) > 1)
    worded = sum(any(map(is_text, text.split())) for text in phrases)
    return max(glued, worded) * 2 > len(by_spaces)


def _read_csv(
    source: bytes | Path,
    schema: Mapping[str, type[pl.DataType]],
    separator: str,
    skip: int,
    quote: str | None = '"',
) -> pl.DataFrame:
    if isinstance(source, bytes):  # Polars would inflate text that begins like zlib's, with x^.
        source, skip = b"\n" + source, skip + 1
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
    words, width = text.fill_null("").str.extract_all(_WORD), layout.width
    # With nothing between the cells, a short row does not say which one it lacks.
    uneven = ~words.list.len().is_in([0, width]) & ~text.str.contains(r"^\s*#")
    if uneven.any():
        row = uneven.arg_true()[0]
        raise TableError(
            f"line {first_line + row} has {len(words[row])} cells where {width} are "
            "expected; write NA for a blank and quote names with spaces, or give the header's line",
            ("header",),
        )
    flat = words.list.gather(list(range(width)), null_on_oob=True).explode().str.strip_chars('"')
    columns = (flat.gather_every(width, position) for position in range(width))
    cells = pl.DataFrame(dict(zip(layout.names, columns, strict=True)))
    return cells, _line_numbers(cells, first_line, multiline=False)


def _line_numbers(cells: pl.DataFrame, first_line: int, multiline: bool = True) -> pl.Series:
    lines = pl.Series(np.arange(first_line, first_line + len(cells)))
    if not multiline or pl.String not in cells.dtypes:
        return lines
    breaks = cells.select(pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n"))).to_series()
    return lines + breaks.cum_sum() - breaks
