"""Tables too large for memory, as parts that are each read by the rules for a whole file."""

import glob
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from gaussmix.io._encoding import to_utf8
from gaussmix.io._errors import TableError
from gaussmix.io._formats import typed_table
from gaussmix.io._layout import Layout
from gaussmix.io._read import Options, blame, inspect, read_file
from gaussmix.io._table import Table
from gaussmix.io._text import parse_body, parse_clean_body
from gaussmix.io._tidy import tidy

PART_BYTES, PART_CELLS = 2**25, 2**22
_MOST_QUOTED_LINES = 1000
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".parq", ".pq", ".npy", ".xlsx"}
_SUFFIXES |= {".feather", ".arrow", ".arff", ".dta", ".jsonl", ".ndjson"}  # A .json may be a model.


class Part(NamedTuple):
    """Some rows of one file. It holds none of them, so it is cheap to send to another machine."""

    name: str
    read: Callable[[], Table]
    float32_columns: frozenset[str] = frozenset()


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


def find_parts(path: Path, source: str | None = None, **options: Any) -> list[Part]:
    """The options are `read_table`'s. Only Parquet, npy and plain text can be cut.

    Folders named like year=2024 give a column, if they lie below the folder or pattern `source`.
    """
    name, place = str(path), path.absolute()  # Workers have folders of their own.
    reading = Options(**options)
    types: dict[str, pl.DataType] = {}
    loads = [partial(read_file, place, reading)]
    with blame(name):
        kind, layout = inspect(place, reading)
        if kind in ("Parquet", "npy"):
            types = _typed_rows(place, kind, slice(0, 1)).parsed.schema
            rows: Any = _open(place, kind)
            n_rows = len(rows) if kind == "npy" else rows.select(pl.len()).collect().item()
            loads = [partial(_typed_rows, place, kind, run) for run in _runs(n_rows, len(types))]
        elif layout and place.stat().st_size >= 2 * PART_BYTES:
            lines, pieces = partial(_text_rows, place, layout, reading), list(_text_pieces(path))
            loads = [partial(lines, *piece, piece is pieces[-1]) for piece in pieces]
    float32 = frozenset(column for column, dtype in types.items() if dtype == pl.Float32)
    below = [step for step in path.parts[:-1] if step not in Path(source or path).parts]
    keys = dict(unquote(step).split("=", 1) for step in below if "=" in step[1:])
    finish = partial(_finished, name, keys, reading.footer)
    return [Part(name, partial(finish, load, load is loads[-1]), float32) for load in loads]


def _finished(
    name: str, keys: dict[str, str], footer: int | None, load: Callable[[], Table], is_last: bool
) -> Table:
    with blame(name):
        table = load().less_footer(footer, is_last)
    # Some writers keep the keys in the files too.
    keys = {key: value for key, value in keys.items() if key not in table.columns}
    added = [pl.lit(value).replace(_NULL_KEY, None).alias(key) for key, value in keys.items()]
    parsed, spell = table.parsed.with_columns(added), lambda: table.cells.with_columns(added)
    return replace(table, name=name, parsed=parsed, spell=spell, partitions=tuple(keys))


def _runs(n_rows: int, width: int) -> list[slice]:
    """Of about equal length, so that the last has room for a footer."""
    count = max(1, n_rows * width // PART_CELLS)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def _text_pieces(path: Path) -> Iterator[tuple[slice, int]]:
    """The bytes and the first line of each piece. No cut falls inside a quoted cell."""
    size, line = path.stat().st_size, 1
    with path.open("rb") as file:
        while size - (start := file.tell()) >= 2 * PART_BYTES:
            data = bytearray(file.read(PART_BYTES) + file.readline())
            # A quote that is not closed soon, as in 5" nails, opened nothing.
            for text in islice(file, _MOST_QUOTED_LINES * (data.count(b'"') % 2)):
                data += text
                if text.count(b'"') % 2:
                    break
            yield slice(start, file.tell()), line
            line += data.count(b"\n")
    yield slice(start, size), line


def _open(path: Path, kind: str) -> pl.LazyFrame | np.ndarray:
    if kind == "npy":
        return np.load(path, mmap_mode="r")
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _typed_rows(path: Path, kind: str, run: slice) -> Table:
    rows = _open(path, kind)[run]
    return typed_table(rows.collect() if isinstance(rows, pl.LazyFrame) else rows, run.start)


def _text_rows(
    path: Path, layout: Layout, options: Options, extent: slice, line: int, is_last: bool
) -> Table:
    with path.open("rb") as file:
        file.seek(extent.start)
        data, notes = to_utf8(file.read(extent.stop - extent.start), options.encoding)
    layout = replace(layout, notes=notes + layout.notes)
    tidied = partial(tidy, layout=layout, is_whole=False, is_last=is_last)
    if (clean := parse_clean_body(data, layout, line)) is None:
        return tidied(*parse_body(data, layout, line))
    return replace(tidied(*clean), spell=lambda: tidied(*parse_body(data, layout, line)).parsed)
