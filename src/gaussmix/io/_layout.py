"""Where the table lies in a file, decided from the head of the file alone."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from statistics import median_high

import numpy as np
import polars as pl

from gaussmix.io._errors import TableError
from gaussmix.io._numbers import decimal_mark, is_number, is_text, to_floats

HEAD_ROWS = 200
_MOST_TITLE_ROWS = 50
_SAMPLE_ROWS, _SAMPLE_CELLS = 50, 100_000
_DASHES = re.compile(r"\s*[-\N{EN DASH}\N{EM DASH}]+\s*")
_FEWEST_ROWS_TO_COMPARE = 5

Rows = dict[int, list[str]]
"""Rows of cells, by the line on which each starts."""


@dataclass(frozen=True)
class Layout:
    """All that is needed to parse the body of a file, or any block of it.

    `numeric` holds the positions of the columns that begin with numbers: a hint, not a promise.
    """

    header: list[str] | None
    width: int
    numeric: list[int]
    first_line: int
    separator: str | None
    decimal: str | None
    title_lines: list[int]
    empty_lines: list[int]  # between the header and the first row
    decimal_is_given: bool
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return distinct_names(self.header or [f"x{i + 1}" for i in range(self.width)])


def distinct_names(header: list[str]) -> list[str]:
    """Each on one line, none empty, and none that Polars would expand as a pattern."""
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        name = re.sub(r"^(\*|\^.*\$)$", r"\1_", " ".join(cell.split())) or f"unnamed_{position}"
        copies[name] += 1
        names[unused_name(f"{name}_{copies[name]}" if copies[name] > 1 else name, names)] = None
    return list(names)


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, copy = name, 1
    while candidate in taken:
        copy += 1
        candidate = f"{name}_{copy}"
    return candidate


def count_filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def usual_length(rows: list[list[str]]) -> int:
    """The commonest number of cells; the larger one in a tie."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda length: (counts[length], length), default=0)


def find_layout(
    head: Rows, separator: str | None, header_line: int | None, decimal: str | None
) -> Layout:
    """Find the header and the first row of data. `header_line` 0 means that there is none."""
    rows = {line: row for line, row in head.items() if count_filled(row)}
    if not rows:
        raise TableError("it is empty")
    sample = sample_rows([row for line, row in rows.items() if line > (header_line or 0)])
    numeric = [
        position
        for position, cells in enumerate(zip_longest(*sample, fillvalue=""))
        if sum(map(is_number, cells)) > sum(map(is_text, cells))
    ]
    guessing = header_line is None
    if header_line is None:
        header_line, last_heading = _find_header(rows, sample, numeric)
    elif header_line and header_line not in rows:
        raise TableError(f"line {header_line} is empty, so it cannot be the header")
    else:
        last_heading = header_line
    body = {line: row for line, row in rows.items() if line > last_heading}
    if not body:
        raise TableError("there are no rows of data")
    header = _align_header(rows[header_line], sample) if header_line else None
    mark = decimal or decimal_mark((cell for row in sample for cell in row), separator)
    first_line, notes = min(body), []
    if guessing and not header and _starts_oddly(body, numeric, mark or "."):
        notes.append(
            f"line {first_line} is read as data, but its numbers could be column names; "
            f"if they are, give --header {first_line} (header={first_line} in Python)"
        )
    return Layout(
        header,
        len(header) if header else usual_length(sample),
        numeric,
        first_line,
        separator,
        mark,
        [line for line in rows if line <= last_heading and line != header_line],
        empty_lines=[line for line in head if last_heading < line < first_line],
        decimal_is_given=decimal is not None,
        notes=notes,
    )


def sample_rows(rows: list[list[str]]) -> list[list[str]]:
    """Some rows from far enough down to be data."""
    rows = rows[min(len(rows) // 2, _MOST_TITLE_ROWS) :][:_SAMPLE_ROWS]
    return rows[: _FEWEST_ROWS_TO_COMPARE + _SAMPLE_CELLS // (usual_length(rows) or 1)]


def _find_header(rows: Rows, sample: list[list[str]], numeric: list[int]) -> tuple[int, int]:
    """The line of the header (0 for none), and the last line above the data."""
    length, fill = usual_length(sample), median_high(map(count_filled, sample))

    def measured(row: list[str]) -> list[str]:
        return [row[position] for position in numeric if position < len(row)]

    headings = []
    below = [cell for row in sample for cell in measured(row)]
    for line, row in islice(rows.items(), _MOST_TITLE_ROWS):
        if not numeric or _is_heading(measured(row), below) or row[0].startswith("# "):
            headings.append(line)
        elif any(map(is_number, measured(row))) and count_filled(row) * 3 > fill * 2:
            break  # a sparser row, such as "Year, 2024", may still be a title

    def could_be_header(line: int) -> bool:
        row = _align_header(rows[line], sample)
        if len(row) != length and (line + 1 not in rows or rows[line][0].startswith("#")):
            return False
        return count_filled(row) + (not row[0]) >= max(fill / 2, min(fill, 2))

    def likeness(line: int) -> tuple[int, int, int]:
        row, above = _align_header(rows[line], sample), rows.get(line - 1)
        # Of rows that fit equally, the header is the one below a gap or a sentence.
        below_title = above is None or any(len(cell.split()) > 2 for cell in above)
        return -abs(len(row) - length), count_filled(row), line * (below_title and bool(numeric))

    header = max(filter(could_be_header, headings), key=likeness, default=0)
    if not header:
        return 0, max(headings, default=0) if numeric else 0
    under = rows.get(header + 1, [""])
    has_units = header + 1 in headings and _are_units(under, numeric)
    only_dashes = 0 < count_filled(under) == sum(bool(_DASHES.fullmatch(cell)) for cell in under)
    return header, header + (has_units or only_dashes)


def _are_units(row: list[str], numeric: list[int]) -> bool:
    """Whether the row is like "(cm), (kg)", or like "cm, kg" or "cm, -" and only over numbers."""
    words = {position: cell.strip() for position, cell in enumerate(row) if is_text(cell)}
    if not words or any(re.match(r"\W*\d", cell) for cell in row):
        return False
    bracketed = all(re.fullmatch(r"[(\[].*[)\]]", word) for word in words.values())
    several = len({*words.values(), *filter(_DASHES.fullmatch, row)}) > 1
    return bracketed or (several and set(words) <= set(numeric))


def _is_heading(cells: list[str], below: list[str]) -> bool:
    """Whether these cells, which stand over the numeric columns, name them."""
    words, numbers = sum(map(is_text, cells)), list(filter(is_number, cells))
    if words > len(numbers):
        return True
    if len(numbers) < 2 or not all(cell.strip().isdecimal() for cell in numbers):
        return False
    # Names can be numbers too: pandas' 0, 1, 2, or years, or wavelengths.
    steps = _steps(numbers)
    below = list(filter(is_number, below))
    if len(steps) > 1 or min(steps) <= 0:
        return False
    if int(numbers[0]) == 0 and steps == {1}:
        return sum(cell.strip().lstrip("-").isdecimal() for cell in below) * 2 < len(below)
    years = [cell for cell in numbers + below if cell.isdecimal() and 1900 <= int(cell) <= 2100]
    return (words > 0 and int(numbers[0]) >= 100) or (steps == {1} and years == numbers)


def _steps(whole_numbers: list[str]) -> set[int]:
    return {int(b) - int(a) for a, b in pairwise(whole_numbers)}


def _starts_oddly(body: Rows, numeric: list[int], mark: str) -> bool:
    """Whether the first row's numbers could be names: far from the rest, or alone in even steps."""
    rows = [row for row in body.values() if numeric and len(row) > numeric[-1]][:_SAMPLE_ROWS]
    if len(rows) <= _FEWEST_ROWS_TO_COMPARE:
        return False
    cells = pl.Series([row[position] for row in rows for position in numeric])
    values = to_floats(cells, mark).to_numpy().reshape(len(rows), -1)
    low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    with np.errstate(all="ignore"):
        far = np.maximum(values[0] - high, low - values[0]) > high - low
        steps = np.diff(values)
        even = np.all(np.isclose(steps, steps[:, :1], atol=0) & (steps > 0), axis=1)
    # Three ratings often rise evenly by chance, but then their values recur below.
    fewest = 4 if np.isin(values[0], values[1:]).all() else 3
    return bool(far.mean() > 0.5 or (len(numeric) >= fewest and even[0] and even.mean() < 0.25))


def _align_header(header: list[str], body: list[list[str]]) -> list[str]:
    if header[0].startswith("# ") or (header[0] == "#" and len(header) > usual_length(body)):
        first = header[0][1:].strip()  # as numpy.savetxt writes it
        header = [first, *header[1:]] if first else header[1:] or [""]
    labels = [row[0] for row in body if len(row) == len(header) + 1 and row[-1].strip()]
    counting = all(map(str.isdecimal, labels)) and _steps(labels) == {1}
    if labels and len(labels) == len(body) and (counting or all(map(is_text, labels))):
        return ["", *header]  # R gives its row names no heading
    return header
