"""Where the table lies in a file, decided from the head of the file alone."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from statistics import median_high

from gaussmix.io._numbers import decimal_mark, is_number, is_text

HEAD_ROWS = 300
_MOST_TITLE_ROWS = 50

Rows = dict[int, list[str]]
"""Rows of cells, by the line on which each starts."""


@dataclass(frozen=True)
class Layout:
    """All that is needed to parse the body of a file, or any block of it."""

    header: list[str] | None
    width: int
    first_line: int
    separator: str | None
    decimal: str | None
    title_lines: list[int]

    @property
    def names(self) -> list[str]:
        if self.header is None:
            return [f"x{position + 1}" for position in range(self.width)]
        return column_names(self.header + [""] * (self.width - len(self.header)))


def column_names(header: list[str]) -> list[str]:
    """Distinct, non-empty, single-line names."""
    names: list[str] = []
    for position, cell in enumerate(header, 1):
        names.append(unused_name(" ".join(cell.split()) or f"unnamed_{position}", names))
    return names


def unused_name(name: str, taken: list[str]) -> str:
    candidate, copy = name, 1
    while candidate in taken:
        copy += 1
        candidate = f"{name}_{copy}"
    return candidate


def count_filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def usual_length(rows: list[list[str]]) -> int:
    """The commonest number of cells; the larger one in a tie."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda length: (counts[length], length), default=0)


def find_layout(
    head: Rows, separator: str | None, header_line: int | None, decimal: str | None
) -> Layout:
    """Find the header and the first row of data. `header_line` 0 means that there is none."""
    rows = {line: row for line, row in head.items() if count_filled(row)}
    if header_line is None:
        header_line, first_line = _find_start(rows)
    else:
        first_line = min((line for line in head if line > header_line), default=header_line + 1)
    body = [row for line, row in rows.items() if line >= first_line]
    header, width = rows.get(header_line), usual_length(body)
    if header is not None:
        header = _align_header(header, body, separator)
        width = max(len(header), width if separator != " " else 0)
    return Layout(
        header,
        width,
        first_line,
        separator,
        decimal or decimal_mark((cell for row in body for cell in row), separator),
        [line for line in rows if line < (header_line or first_line)],
    )


def _find_start(rows: Rows) -> tuple[int, int]:
    """The line of the header (0 for none) and the line after which the data follow."""
    lines = list(rows)
    later = [rows[line] for line in lines[min(len(lines) // 2, _MOST_TITLE_ROWS) :]]
    numeric = [
        position
        for position, cells in enumerate(zip_longest(*later, fillvalue=""))
        if sum(map(is_number, cells)) > sum(map(is_text, cells))
    ]
    usual_fill = median_high(map(count_filled, later))

    def measured(row: list[str]) -> list[str]:
        return [row[position] for position in numeric if position < len(row)]

    headings, first_data = [], None
    for line in lines[:_MOST_TITLE_ROWS]:
        cells = measured(rows[line])
        if _is_heading(cells, [measured(row) for row in later]) or not numeric:
            headings.append(line)
        elif any(map(is_number, cells)):
            first_data = first_data or line
            if count_filled(rows[line]) * 3 > usual_fill * 2:  # "Year, 2024" is still a title
                break
    wide = [line for line in headings if count_filled(rows[line]) * 2 > usual_fill]
    if not wide:
        start = max(headings, default=0)
        return 0, min((line for line in lines if line > start), default=lines[0])
    if usual_fill == 1 and numeric:  # width cannot tell a title from the header: take the nearer
        wide = [line for line in reversed(wide) if not rows[line][0][:1].isdigit()] or wide
    header = max(wide, key=lambda line: count_filled(rows[line]))
    return header, next((line for line in lines if line > header), header + 1)


def _is_heading(cells: list[str], later: list[list[str]]) -> bool:
    """Whether these cells, which stand over the numeric columns, name them."""
    words, numbers = sum(map(is_text, cells)), list(filter(is_number, cells))
    if words > len(numbers):
        return True
    if len(numbers) < 2 or not all(cell.strip().isdecimal() for cell in numbers):
        return False
    # Names can be numbers too: pandas' 0, 1, 2, or years, or wavelengths.
    steps = {int(b) - int(a) for a, b in pairwise(numbers)}
    below = [cell for row in later for cell in row if is_number(cell)]
    if len(steps) > 1 or min(steps) <= 0:
        return False
    if int(numbers[0]) == 0 and steps == {1}:
        return sum(cell.strip().lstrip("-").isdecimal() for cell in below) * 2 < len(below)
    years = [cell for cell in numbers + below if cell.isdecimal() and 1900 <= int(cell) <= 2100]
    return bool(words) or (steps == {1} and years == numbers)


def _align_header(header: list[str], body: list[list[str]], separator: str | None) -> list[str]:
    if header[0].startswith("# ") or (header[0] == "#" and len(header) > usual_length(body)):
        first = header[0][1:].strip()  # as numpy.savetxt writes it
        header = [first, *header[1:]] if first else header[1:]
    labels = [row[0] for row in body if len(row) == len(header) + 1 and row[-1].strip()]
    counting = labels == [str(number + 1) for number in range(len(labels))]
    if labels and len(labels) == len(body) and (counting or all(map(is_text, labels))):
        return ["", *header]  # R gives its row names no heading
    return header
