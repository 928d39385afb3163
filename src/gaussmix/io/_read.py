"""From a file of any supported kind to a `Table`."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl
from python_calamine import CalamineError

from gaussmix._files import StrPath
from gaussmix.io._encoding import to_utf8
from gaussmix.io._errors import TableError
from gaussmix.io._layout import HEAD_ROWS, Layout
from gaussmix.io._table import Table
from gaussmix.io._text import parse_body, parse_clean_body, text_layout
from gaussmix.io._tidy import tidy
from gaussmix.io._workbook import read_workbook

_LIBRARY_ERRORS = (zlib.error, CalamineError, pl.exceptions.PolarsError)
_GZIP, PARQUET, NPY = b"\x1f\x8b", b"PAR1", b"\x93NUMPY"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Options(NamedTuple):
    separator: str | None
    header: int | None
    decimal: str | None
    encoding: str | None
    sheet: str | None


def read_table(
    source: StrPath,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    footer: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Read delimited text, a workbook, Parquet or npy, gzipped or not.

    The kind of file is told from its content, and each option is found out if left at None.

    Parameters
    ----------
    source : path
        ``"-"`` is standard input.
    separator : str, optional
        One character; ``" "`` is any run of spaces and tabs.
    decimal : {".", ","}, optional
    encoding : str, optional
    header : int, optional
        The line that holds the column names, counting from 1; 0 if there is none.
    footer : int, optional
        How many rows at the end to drop. Totals among the others then get a warning in place
        of an error, and with 0 neither.
    sheet : str, optional
        The name of a worksheet; by default the first that holds numbers.

    Raises
    ------
    TableError
        If the file is missing, empty or damaged, or its rows do not line up.
    """
    options = checked_options(separator, header, decimal, encoding, sheet, footer)
    path = None if source == "-" else Path(source)
    name = str(path or "standard input")
    with blame(name):
        table = read_file(path, options) if path else _read_bytes(sys.stdin.buffer.read(), options)
    table = without_footer(replace(table, name=name, path=path), footer)
    if not len(table):
        raise TableError(f"{name}: there are no rows of data")
    return table


def without_footer(table: Table, footer: int | None, is_last: bool = True) -> Table:
    """Only a file's last part loses rows, but the footer sets how all of them treat totals."""
    dropped = footer if footer and is_last else 0
    parsed = table.parsed.head(max(0, len(table) - dropped))
    return replace(table, parsed=parsed, check_totals=footer is None, warn_of_totals=bool(footer))


def checked_options(
    separator: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    footer: int | None = None,
) -> Options:
    if decimal not in (None, ".", ","):
        raise TableError(f"decimal must be '.' or ',', not {decimal!r}")
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise TableError(f"separator must be one character, such as ';', not {separator!r}")
    if min(header or 0, footer or 0) < 0:
        raise TableError("header and footer cannot be negative")
    return Options(separator, header, decimal, encoding, sheet)


def read_file(path: Path, options: Options) -> Table:
    table = _read_clean_file(path, options)
    return _read_bytes(path.read_bytes(), options) if table is None else table


def head_of(file: BinaryIO, options: Options) -> bytes:
    """The lines from which the layout of text is decided; of anything else, the first bytes."""
    magic = file.read(len(NPY))
    file.seek(0)
    if not is_plain_text(magic):
        return magic
    return b"".join(islice(file, HEAD_ROWS + (options.header or 0)))


def is_plain_text(head: bytes) -> bool:
    return not (head.startswith((_GZIP, PARQUET, NPY, *_WORKBOOKS)) or b"\0" in head)


def layout_of(head: bytes, options: Options) -> Layout:
    text = to_utf8(head, options.encoding)
    return text_layout(text, options.separator, options.header, options.decimal)


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Turn whatever stops a file from being read into one line that names it."""
    try:
        yield
    except TableError as error:
        raise TableError(f"{name}: {error}", error.options) from error
    except (OSError, EOFError, ValueError, LookupError, *_LIBRARY_ERRORS) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise TableError(f"cannot read {name}: {reason}") from error


def _read_clean_file(path: Path, options: Options) -> Table | None:
    """Parse well-formed text in place and straight to floats, leaving the spelling for later."""
    if options.encoding or not path.is_file():
        return None
    modified = path.stat().st_mtime_ns
    with path.open("rb") as file:
        head = head_of(file, options)
    if not is_plain_text(head):
        return None
    layout = layout_of(head, options)
    if (clean := parse_clean_body(path, layout)) is None:
        return None
    absolute = path.absolute()

    def spell() -> pl.DataFrame:
        with blame(str(path)):
            if absolute.stat().st_mtime_ns != modified:
                raise TableError("it has changed since it was read")
            return tidy(*parse_body(to_utf8(absolute.read_bytes()), layout), layout).parsed

    return replace(tidy(*clean, layout), spell=spell)


def _read_bytes(data: bytes, options: Options) -> Table:
    if data.startswith(_GZIP):
        data = gzip.decompress(data)
    if data.startswith(PARQUET):
        return Table(pl.read_parquet(data))
    if data.startswith(NPY):
        return array_table(np.load(io.BytesIO(data), allow_pickle=False))
    if data.startswith(_WORKBOOKS):
        return read_workbook(data, options.sheet, options.header, options.decimal)
    data = to_utf8(data, options.encoding)
    layout = text_layout(data, options.separator, options.header, options.decimal)
    return tidy(*parse_body(data, layout), layout)


def array_table(array: np.ndarray) -> Table:
    if array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise TableError(f"expected real rows and columns, not {array.dtype} {array.shape}")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return Table(pl.DataFrame(array))
    columns = np.atleast_2d(array.T)
    cells = pl.DataFrame({f"x{index}": column for index, column in enumerate(columns, 1)})
    return Table(cells, has_header=False)
