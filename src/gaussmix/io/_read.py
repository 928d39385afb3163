"""From a file or standard input to a `Table`."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl
from python_calamine import CalamineError

from gaussmix._files import StrPath
from gaussmix.io._encoding import to_utf8
from gaussmix.io._errors import TableError
from gaussmix.io._formats import format_of, read_arff, read_typed
from gaussmix.io._layout import HEAD_ROWS, Layout
from gaussmix.io._table import Table
from gaussmix.io._text import parse_body, parse_clean_body, text_layout
from gaussmix.io._tidy import tidy
from gaussmix.io._workbook import read_workbook

_LIBRARY_ERRORS = (zlib.error, CalamineError, pl.exceptions.PolarsError)


@dataclass(frozen=True)
class Options:
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    footer: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TableError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if (mark := self.separator) is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
            raise TableError(f"separator must be one character, such as ';', not {mark!r}")
        if min(self.header or 0, self.footer or 0) < 0:
            raise TableError("header and footer cannot be negative")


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
    """Read delimited text, a workbook, Parquet, Feather, npy, JSON, ARFF or Stata, gzipped or not.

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
        The name of a worksheet; by default the first visible one that holds numbers.

    Raises
    ------
    TableError
        If the file is missing, empty or damaged, or its rows do not line up.
    """
    options = Options(separator, decimal, encoding, header, footer, sheet)
    path = None if source == "-" else Path(source)
    with blame(name := str(path or "standard input")):
        table = read_file(path, options) if path else _read_bytes(sys.stdin.buffer.read(), options)
        if not len(table := replace(table.less_footer(footer), name=name, path=path)):
            raise TableError("there are no rows of data")
    return table


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Turn whatever stops a file from being read into one line that names it."""
    try:
        yield
    except TableError as error:
        raise TableError(f"{name}: {error}", error.options) from error
    except UnicodeError as error:
        raise TableError(f"{name}: {error}; give its encoding", ("encoding",)) from error
    except (OSError, EOFError, ValueError, LookupError, TypeError, *_LIBRARY_ERRORS) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise TableError(f"cannot read {name}: {reason}") from error


def inspect(path: Path, options: Options) -> tuple[str, Layout | None]:
    """The format; and for text that can be cut at line ends, its layout."""
    with path.open("rb") as file:
        start = file.read(2**18)  # ARFF may begin with pages of comments.
        if (kind := format_of(start)) != "text" or 0 in start:
            return kind, None
        file.seek(0)
        head = b"".join(islice(file, HEAD_ROWS + (options.header or 0)))
    return kind, _decoded(head, options)[1]


def read_file(path: Path, options: Options) -> Table:
    """Parse well-formed text in place and straight to floats, leaving the spelling for later."""
    layout = inspect(path, options)[1] if path.is_file() and not options.encoding else None
    if layout is None or (clean := parse_clean_body(path, layout)) is None:
        return _read_bytes(path.read_bytes(), options)
    modified, place = path.stat().st_mtime_ns, path.absolute()

    def spell() -> pl.DataFrame:
        with blame(str(path)):
            if place.stat().st_mtime_ns != modified:
                raise TableError("it has changed since it was read")
            return tidy(*parse_body(to_utf8(place.read_bytes())[0], layout), layout).parsed

    return replace(tidy(*clean, layout), spell=spell)


def _read_bytes(data: bytes, options: Options) -> Table:
    match kind := format_of(data):
        case "gzip":
            return _read_bytes(gzip.decompress(data), options)
        case "workbook":
            return read_workbook(data, options.sheet, options.header, options.decimal)
        case "ARFF":
            return read_arff(*to_utf8(data, options.encoding))
        case "text":
            text, layout = _decoded(data, options)
            return tidy(*parse_body(text, layout), layout)
    return read_typed(data, kind)


def _decoded(data: bytes, options: Options) -> tuple[bytes, Layout]:
    text, notes = to_utf8(data, options.encoding)
    layout = text_layout(text, options.separator, options.header, options.decimal)
    return text, replace(layout, notes=notes + layout.notes)
