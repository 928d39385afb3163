"""Tables out: the input's cells as spelled, plus added columns."""

import datetime
import gzip
import io
import math
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from gaussmix._files import StrPath, atomic_write
from gaussmix.io._errors import TableError
from gaussmix.io._layout import unused_name
from gaussmix.io._numbers import MISSING, NUMBER_PATTERN, blank_mask, settled
from gaussmix.io._table import Table, as_text

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_FORMULA = r"^\s*[-+=@]+\s*[^-+=@\s]"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_PAIR = ["\x1fvalue", "\x1fspelling"]
_CLOCKS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write_table(
    destination: StrPath,
    added: Mapping[str, ArrayLike],
    table: Table | None = None,
    *,
    inputs: Iterable[StrPath] = (),
    header: bool = True,
) -> dict[str, str]:
    """Write the rows and columns of `table`, if given, followed by the `added` columns.

    Parameters
    ----------
    destination : path
        Its extension sets the format (see `output_format`); ``"-"`` is CSV on standard output.
    added : mapping of name to array of shape (n_rows,), or a pandas DataFrame
    table : Table, optional
    inputs : paths
        Files that must not be replaced, besides the table's own.
    header : bool
        Whether text output begins with the column names.

    Returns
    -------
    dict
        The new name of each input column that gave way to an added column of the same name.
    """
    cells, renamed = with_added(destination, added, table)
    inputs = [*inputs, table.path] if table is not None and table.path else inputs
    decimal_comma = table is not None and table.decimal == ","
    write_pieces(destination, [cells], decimal_comma, inputs=inputs, header=header)
    return renamed


def with_added(
    destination: StrPath, added: Mapping[str, ArrayLike], table: Table | None
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The cells that `write_table` writes, and the names that it returns.

    For a format with types, a column of text that stands for values is a struct of both,
    since a later piece may yet show that the column has to stay text.
    """
    columns = [_to_series(str(name), values) for name, values in added.items()]
    if table is None:
        return pl.DataFrame(columns), {}
    own, names = table.cells.get_columns(), {column.name for column in columns}
    if output_format(destination) in (".parquet", ".xlsx"):
        own = [_paired(table.values_of(cells), cells) for cells in own]
    taken = {*table.columns, *names}
    renamed = {name: unused_name(f"{name}_input", taken) for name in table.columns if name in names}
    return pl.DataFrame([c.alias(renamed.get(c.name, c.name)) for c in own] + columns), renamed


def write_pieces(
    destination: StrPath,
    pieces: Iterable[pl.DataFrame],
    decimal_comma: bool,
    *,
    inputs: Iterable[StrPath] = (),
    header: bool = True,
) -> None:
    """Write runs of rows with the same columns as one table, without holding them all."""
    suffix = output_format(destination)
    if destination == "-":
        sys.stdout.flush()
        _write_text(sys.stdout.buffer, pieces, ",", decimal_comma, header)
        return
    with atomic_write(destination, inputs) as file:
        if suffix == ".parquet":
            with _as_os_error(pl.exceptions.PolarsError):
                _write_parquet(file, pieces)
        elif suffix == ".xlsx":
            _write_workbook(file, pieces)
        elif Path(destination).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                _write_text(packed, pieces, _SEPARATORS[suffix], decimal_comma, header)
        else:
            _write_text(file, pieces, _SEPARATORS[suffix], decimal_comma, header)


@contextmanager
def _as_os_error(kind: type[Exception]) -> Iterator[None]:
    """Libraries report a full disk with errors of their own."""
    try:
        yield
    except kind as error:
        raise OSError(str(error).partition("\n")[0]) from error


def output_format(destination: StrPath) -> str:
    """The extension that decides the format; call it before long work, to fail early."""
    name = Path(destination).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _SEPARATORS or name.endswith((".parquet", ".xlsx")):
        return suffix
    raise TableError(f"cannot write {destination}: use .csv, .tsv, .csv.gz, .parquet or .xlsx")


def _to_series(name: str, values: ArrayLike) -> pl.Series:
    array = np.asarray(values)
    return pl.Series(name, array.tolist() if array.dtype == object else array, nan_to_null=True)


def _write_text(
    file: BinaryIO | gzip.GzipFile,
    pieces: Iterable[pl.DataFrame],
    separator: str,
    decimal_comma: bool,
    header: bool,
) -> None:
    # Added numbers follow the input's convention, so that one spreadsheet reads both.
    separator = ";" if decimal_comma and separator == "," else separator
    csv = partial(pl.DataFrame.write_csv, separator=separator, decimal_comma=decimal_comma)
    for number, cells in enumerate(pieces):
        names = pl.DataFrame([cells.columns], orient="row")
        for block in [names] * (header and not number) + list(cells.iter_slices(100_000)):
            columns = {str(i): c if _is_plain(c.dtype) else as_text(c) for i, c in enumerate(block)}
            safe = pl.DataFrame(columns).with_columns(_defuse(pl.col(pl.String)))
            file.write(csv(safe, include_header=False).encode())
    file.flush()


def _is_plain(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time)


def _defuse(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_float = text.cast(pl.Float64, strict=False).is_not_null()
    is_number = is_float | text.str.strip_chars().str.contains(NUMBER_PATTERN)
    formula = text.str.contains(_FORMULA) & ~is_number
    return pl.when(formula).then("'" + text).otherwise(text).name.keep()


def _paired(values: pl.Series, cells: pl.Series) -> pl.Series:
    return cells if values is cells else pl.DataFrame([values, cells], _PAIR).to_struct(cells.name)


def _unpaired(column: pl.Series) -> list[pl.Series]:
    is_pair = column.dtype == pl.Struct and column.struct.fields == _PAIR
    return [each.alias(column.name) for each in column.struct.unnest()] if is_pair else [column] * 2


def _write_parquet(file: BinaryIO, pieces: Iterable[pl.DataFrame]) -> None:
    """A column's type is known only after the last piece, so several pieces wait on disk."""
    first, *second = islice(pieces := iter(pieces), 2)
    if not second:
        pl.DataFrame([settled(*_unpaired(column)) for column in first]).write_parquet(file)
        return
    with tempfile.TemporaryDirectory() as folder:
        paths, samples = [], []
        for number, cells in enumerate(chain([first], second, pieces)):
            paths.append(Path(folder, f"{number}.arrow"))
            cells.write_ipc(paths[-1], compression="lz4")
            typed = [settled(*_unpaired(column)) for column in cells]
            # Text that is missing throughout one piece says nothing of the column's type.
            idle = {c.name for c in typed if c.dtype == pl.String and blank_mask(c, MISSING).all()}
            schema = {c.name: pl.Null if c.name in idle else c.dtype for c in typed}
            samples.append(pl.DataFrame(schema=schema))
        types = pl.concat(samples, how="vertical_relaxed").cast({pl.Null: pl.String}).dtypes
        for path in paths:
            pairs = zip(map(_unpaired, pl.read_ipc(path.read_bytes())), types, strict=True)
            columns = [pair[dtype == pl.String].cast(dtype, strict=False) for pair, dtype in pairs]
            pl.DataFrame(columns).write_ipc(path, compression="lz4")
        pl.scan_ipc(paths, glob=False).sink_parquet(file)


class _Float(float):
    def __format__(self, _: str) -> str:
        return repr(self)  # XlsxWriter asks for 16 digits, and a float may need 17.


def _for_sheet(value: Any) -> Any:
    """The value as a worksheet holds it, or None if it cannot do so exactly."""
    if type(value) in (int, Decimal):
        return _Float(value) if Decimal(f"{value:.15g}") == value else None
    if isinstance(value, float):
        return _Float(value) if math.isfinite(value) else None
    if type(value) in _CLOCKS:  # Excel counts milliseconds from March 1900, in no time zone.
        fine = getattr(value, "microsecond", getattr(value, "microseconds", 0)) % 1000
        odd = fine or getattr(value, "tzinfo", None) or getattr(value, "year", 2000) <= 1900
        return None if odd else value
    return value if isinstance(value, bool) else None


def _write_workbook(file: BinaryIO, pieces: Iterable[pl.DataFrame]) -> None:
    import xlsxwriter  # slow to import, and rarely needed

    held: list[pl.DataFrame] = []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) > _SHEET_ROWS or piece.width > _SHEET_COLUMNS:
            raise TableError("the table is too large for a worksheet; write .csv or .parquet")
    packed, names = io.BytesIO(), held[0].columns  # A half-written zip file complains later.
    with (
        _as_os_error(xlsxwriter.exceptions.FileCreateError),
        tempfile.TemporaryDirectory() as folder,
        xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder}) as workbook,
    ):
        styles = {kind: workbook.add_format({"num_format": code}) for kind, code in _CLOCKS.items()}
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        blocks = (block for piece in held for block in piece.iter_slices(10_000))
        rows = (row for block in blocks for row in zip(*map(_sheet_cells, block), strict=True))
        for line, row in enumerate(chain([names], rows)):
            for position, cell in enumerate(row):
                if not isinstance(cell, str):
                    sheet.write(line, position, cell, styles.get(type(cell)))
                elif len(cell) > _CELL_LENGTH:
                    raise TableError(
                        f"row {line} of {names[position][:40]!r} has {len(cell):,} characters; "
                        f"a worksheet's cell holds {_CELL_LENGTH:,}, so write .csv or .parquet"
                    )
                else:  # `write` would take {=...} for a formula
                    sheet.write_string(line, position, cell)
    file.write(packed.getbuffer())


def _sheet_cells(column: pl.Series) -> list[Any]:
    values, cells = _unpaired(column)
    text = as_text(cells.fill_nan(None) if cells.dtype.is_float() else cells)
    if values.dtype.is_temporal() and getattr(values.dtype, "time_unit", None) == "ns":
        values = values.set(values.to_physical() % 1000 != 0, None)  # Python would round these.
    exact = map(_for_sheet, values.to_list())
    return [spelled if v is None else v for v, spelled in zip(exact, text.to_list(), strict=True)]
