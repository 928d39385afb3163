"""Tables too large for memory, as parts that are each read by the rules for a whole file."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from gaussmix.io import _read
from gaussmix.io._encoding import to_utf8
from gaussmix.io._errors import TableError
from gaussmix.io._layout import Layout
from gaussmix.io._table import Table
from gaussmix.io._text import parse_body, parse_clean_body
from gaussmix.io._tidy import tidy

PART_BYTES, PART_CELLS = 2**25, 2**22
_MOST_QUOTED_LINES = 1000
_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".parq", ".pq", ".npy", ".xlsx"}


@dataclass(frozen=True)
class Part:
    """Some rows of one file. It holds none of them, so it is cheap to send to another machine."""

    name: str
    _load: Callable[[bool], Table]
    float32_columns: frozenset[str] = frozenset()

    def read(self, *, spelled: bool = False) -> Table:
        """With `spelled`, text is parsed at once as `Table.cells` needs it, and not twice."""
        return self._load(spelled)


def find_files(source: str) -> list[Path]:
    """A file; or the tables in a folder, or those that match a pattern, with 2 before 10."""
    path = Path(source)
    if path.is_dir():
        found = [file for file in path.rglob("*") if _is_table(file.relative_to(path))]
    elif not _is_pattern(source):
        return [path]
    else:
        found = list(map(Path, glob.glob(source, recursive=True)))  # noqa: PTH207  may be absolute
    if not (files := [file for file in found if file.is_file()]):
        raise TableError(f"there are no tables in {source}")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def would_find(source: str, file: Path) -> bool:
    """Whether `find_files` would take this file from a folder or a pattern, once it exists."""
    places = {file.resolve(), file.parent.resolve() / file.name}  # Either end of a link counts.
    if (root := Path(source).resolve()).is_dir():
        return any(p.is_relative_to(root) and _is_table(p.relative_to(root)) for p in places)
    if not _is_pattern(source):
        return False
    pattern = Path(source, "*") if Path(source).name == "**" else Path(source)
    folders = glob.glob(f"{pattern.parent}/.", recursive=True)  # noqa: PTH207
    return any(
        fnmatch(place.name, pattern.name)
        and (pattern.name.startswith(".") or not place.name.startswith("."))
        and any(place.parent.samefile(folder) for folder in folders)
        for place in places
    )


def _is_table(inside_folder: Path) -> bool:
    suffix = Path(inside_folder.name.lower().removesuffix(".gz")).suffix
    return suffix in _SUFFIXES and not any(s.startswith((".", "_")) for s in inside_folder.parts)


def _is_pattern(source: str) -> bool:
    return bool(re.search(r"[*?[]", source)) and not Path(source).exists()


def find_parts(path: Path, footer: int | None = None, **options: Any) -> list[Part]:
    """The options are `read_table`'s. Gzip, UTF-16 and workbooks cannot be cut, so are one part."""
    name, place = str(path), path.absolute()  # Workers have folders of their own.
    reading = _read.checked_options(footer=footer, **options)
    float32: frozenset[str] = frozenset()
    loads: list[Callable[[bool], Table]] = []
    with _read.blame(name), path.open("rb") as file:
        head = _read.head_of(file, reading)
        if head.startswith(_read.PARQUET):
            table = _scan_parquet(place)
            schema, n_rows = table.collect_schema(), table.select(pl.len()).collect().item()
            float32 = frozenset(name for name, dtype in schema.items() if dtype == pl.Float32)
            loads = [partial(_parquet_rows, place, rows) for rows in _runs(n_rows, len(schema))]
        elif head.startswith(_read.NPY):
            array = np.load(place, mmap_mode="r")
            if array.dtype == np.float32:
                float32 = frozenset(_read.array_table(array[:1]).columns)
            runs = _runs(len(array), array[:1].size) if array.ndim else [slice(None)]
            loads = [partial(_array_rows, place, rows) for rows in runs]
        elif _read.is_plain_text(head) and place.stat().st_size >= 2 * PART_BYTES:
            layout, pieces = _read.layout_of(head, reading), list(_text_pieces(file))
            lines = partial(_text_rows, place, layout, reading.encoding)
            loads = [partial(lines, *piece, piece is pieces[-1]) for piece in pieces]
        else:
            loads = [partial(_whole_file, place, reading)]
    return [
        Part(name, partial(_named, name, load, footer, load is loads[-1]), float32)
        for load in loads
    ]


def _named(
    name: str, load: Callable[[bool], Table], footer: int | None, is_last: bool, spelled: bool
) -> Table:
    with _read.blame(name):
        return _read.without_footer(replace(load(spelled), name=name), footer, is_last)


def _runs(n_rows: int, width: int) -> list[slice]:
    """Of about equal length, so that the last has room for a footer."""
    count = max(1, n_rows * width // PART_CELLS)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def _text_pieces(file: BinaryIO) -> Iterator[tuple[slice, int]]:
    """The bytes and the first line of each piece. No cut falls inside a quoted cell."""
    size, line = os.fstat(file.fileno()).st_size, 1
    file.seek(0)
    while (start := file.tell()) < size:
        if size - start < 2 * PART_BYTES:
            yield slice(start, size), line
            return
        data = file.read(PART_BYTES) + file.readline()
        data += _rest_of_quoted_cell(file) if data.count(b'"') % 2 else b""
        yield slice(start, start + len(data)), line
        line += data.count(b"\n")


def _rest_of_quoted_cell(file: BinaryIO) -> bytes:
    """A quote that is never closed, as in 5" nails, opened nothing."""
    rest = b""
    for _ in range(_MOST_QUOTED_LINES):
        rest += (line := file.readline())
        if line.count(b'"') % 2:
            break
    return rest


def _whole_file(path: Path, options: _read.Options, _: bool) -> Table:
    return _read.read_file(path, options)


def _scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _parquet_rows(path: Path, rows: slice, _: bool) -> Table:
    cells = _scan_parquet(path).slice(rows.start, rows.stop - rows.start).collect()
    return Table(cells, first_row=rows.start)


def _array_rows(path: Path, rows: slice, _: bool) -> Table:
    return replace(_read.array_table(np.load(path, mmap_mode="r")[rows]), first_row=rows.start)


def _text_rows(
    path: Path,
    layout: Layout,
    encoding: str | None,
    extent: slice,
    line: int,
    is_last: bool,
    spelled: bool,
) -> Table:
    with path.open("rb") as file:
        file.seek(extent.start)
        data = to_utf8(file.read(extent.stop - extent.start), encoding)
    layout = layout if line == 1 else replace(layout, title_lines=[])
    tidied = partial(tidy, layout=layout, is_whole=False, is_last=is_last)
    if spelled or (clean := parse_clean_body(data, layout, line)) is None:
        return tidied(*parse_body(data, layout, line))
    return replace(tidied(*clean), spell=lambda: tidied(*parse_body(data, layout, line)).parsed)
