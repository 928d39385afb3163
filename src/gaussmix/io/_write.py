"""Tables out: the input's cells as spelled, plus added columns."""

import gzip
import sys
import tempfile
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from gaussmix._files import StrPath, atomic_write
from gaussmix.io._errors import TableError
from gaussmix.io._layout import unused_name
from gaussmix.io._numbers import NUMBER_PATTERN
from gaussmix.io._table import Table

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_FORMULA = r"^\s*[-+=@]+\s*[^-+=@\s]"
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384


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
    """The cells that `write_table` writes, and the names that it returns."""
    typed = output_format(destination) in (".parquet", ".xlsx")
    cells = pl.DataFrame([_to_series(str(name), values) for name, values in added.items()])
    if table is None:
        return cells, {}
    own = table.typed_cells() if typed else table.cells
    renamed = {
        name: unused_name(f"{name}_input", own.columns + cells.columns)
        for name in own.columns
        if name in cells.columns
    }
    return own.rename(renamed).hstack(cells), renamed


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
            _write_parquet(file, pieces)
        elif suffix == ".xlsx":
            _write_workbook(file, pieces)
        elif Path(destination).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                _write_text(packed, pieces, _SEPARATORS[suffix], decimal_comma, header)
        else:
            _write_text(file, pieces, _SEPARATORS[suffix], decimal_comma, header)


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
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    for number, cells in enumerate(pieces):
        if nested := [name for name, dtype in cells.schema.items() if dtype.is_nested()]:
            raise TableError(f"the column {nested[0]!r} holds lists or records; write .parquet")
        names = pl.DataFrame([cells.columns], orient="row").select(_defuse(text))
        for part in [names] * (header and not number) + [cells.with_columns(_defuse(text))]:
            for block in part.iter_slices(100_000):
                lines = block.write_csv(
                    include_header=False, separator=separator, decimal_comma=decimal_comma
                )
                file.write(lines.encode())
    file.flush()


def _write_parquet(file: BinaryIO, pieces: Iterable[pl.DataFrame]) -> None:
    """A column's type is known only after the last piece, so several pieces wait on disk."""
    pieces = iter(pieces)
    first = next(pieces)
    if (second := next(pieces, None)) is None:
        first.write_parquet(file)
        return
    with tempfile.TemporaryDirectory() as folder:
        paths, samples = [], []
        for number, cells in enumerate(chain([first, second], pieces)):
            paths.append(Path(folder, f"{number}.arrow"))
            cells = _without_idle_text(cells)
            cells.write_ipc(paths[-1], compression="lz4")
            samples.append(cells.clear())
        schema = pl.concat(samples, how="vertical_relaxed").cast({pl.Null: pl.String}).schema
        pl.concat([pl.scan_ipc(path).cast(schema) for path in paths]).sink_parquet(file)


def _without_idle_text(cells: pl.DataFrame) -> pl.DataFrame:
    """Text that is blank throughout one piece says nothing of the column's type."""
    idle = [c.name for c in cells if c.dtype == pl.String and not c.count()]
    return cells.with_columns(pl.lit(None).alias(name) for name in idle)


def _defuse(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_float = text.cast(pl.Float64, strict=False).is_not_null()
    is_number = is_float | text.str.strip_chars().str.contains(NUMBER_PATTERN)
    formula = text.str.contains(_FORMULA) & ~is_number
    return pl.when(formula).then("'" + text).otherwise(text).name.keep()


def _write_workbook(file: BinaryIO, pieces: Iterable[pl.DataFrame]) -> None:
    import xlsxwriter  # slow to import, and rarely needed

    held: list[pl.DataFrame] = []
    for piece in pieces:
        held.append(_without_idle_text(piece))
        if sum(map(len, held)) > _SHEET_ROWS or piece.width > _SHEET_COLUMNS:
            raise TableError("the table is too large for a worksheet; write .csv or .parquet")
    cells = pl.concat(held, how="vertical_relaxed")
    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
    }
    with xlsxwriter.Workbook(file, options) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        for line, row in enumerate([cells.columns, *cells.fill_nan(None).iter_rows()]):
            for position, cell in enumerate(row):
                if cell is None or isinstance(cell, int | float):
                    sheet.write(line, position, cell)
                else:  # `write` would still take {=...} for an array formula
                    sheet.write_string(line, position, str(cell))
