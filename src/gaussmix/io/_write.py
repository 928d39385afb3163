"""Tables out: the input's cells as spelled, plus added columns."""

import gzip
import sys
from collections.abc import Iterable, Mapping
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
    suffix = output_format(destination)
    cells = pl.DataFrame([_to_series(str(name), values) for name, values in added.items()])
    renamed: dict[str, str] = {}
    if table is not None:
        own = table.typed_cells() if suffix in (".parquet", ".xlsx") else table.cells
        for name in own.columns:
            if name in cells.columns:
                renamed[name] = unused_name(f"{name}_input", own.columns + cells.columns)
        cells = own.rename(renamed).hstack(cells)
        inputs = [*inputs, table.path] if table.path else inputs
    decimal_comma = table is not None and table.decimal == ","
    if destination == "-":
        sys.stdout.flush()
        _write_text(sys.stdout.buffer, cells, ",", decimal_comma, header)
        return renamed
    with atomic_write(destination, inputs) as file:
        if suffix == ".parquet":
            cells.write_parquet(file)
        elif suffix == ".xlsx":
            _write_workbook(file, cells)
        elif Path(destination).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                _write_text(packed, cells, _SEPARATORS[suffix], decimal_comma, header)
        else:
            _write_text(file, cells, _SEPARATORS[suffix], decimal_comma, header)
    return renamed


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
    cells: pl.DataFrame,
    separator: str,
    decimal_comma: bool,
    header: bool,
) -> None:
    if nested := [name for name, dtype in cells.schema.items() if dtype.is_nested()]:
        raise TableError(f"the column {nested[0]!r} holds lists or records; write .parquet")
    # Added numbers follow the input's convention, so that one spreadsheet reads both.
    separator = ";" if decimal_comma and separator == "," else separator
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    names = pl.DataFrame([cells.columns], orient="row").select(_defuse(text))
    for part in [names] * header + [cells.with_columns(_defuse(text))]:
        for block in part.iter_slices(100_000):
            lines = block.write_csv(
                include_header=False, separator=separator, decimal_comma=decimal_comma
            )
            file.write(lines.encode())
    file.flush()


def _defuse(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_number = text.cast(pl.Float64, strict=False).is_not_null() | (
        text.str.strip_chars().str.contains(NUMBER_PATTERN)
    )
    formula = text.str.contains(_FORMULA) & ~is_number
    return pl.when(formula).then("'" + text).otherwise(text).name.keep()


def _write_workbook(file: BinaryIO, cells: pl.DataFrame) -> None:
    import xlsxwriter  # slow to import, and rarely needed

    if cells.height > _SHEET_ROWS or cells.width > _SHEET_COLUMNS:
        raise TableError("the table is too large for a worksheet; write .csv or .parquet")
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
