"""Which format a file is in, and the formats that state their columns' names and types."""

import codecs
import io
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from gaussmix.io._errors import TableError
from gaussmix.io._layout import distinct_names
from gaussmix.io._table import Table

# Each is long enough that no header of delimited text begins so.
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1[\0-\x08\x0e-\x1f]",
    "npy": rb"\x93NUMPY",
    "Feather": rb"ARROW1\0\0",
    "Feather 1": rb"FEA1\0",
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]@\(#\)",
    "ARFF": rb"(?i)(\s*+%.*+)*+\s*+@relation\s",
    "JSON lines": rb'\{\s*+".*\}\s*\n\{',
    "JSON": rb'\s*+(\[?\s*+\{\s*+"|\[\s*+\[[-\d\s"n])',
}
_READERS: dict[str, Callable[[io.BytesIO], Any]] = {
    "Parquet": pl.read_parquet,
    "npy": np.load,
    "Feather": pl.read_ipc,
    "Stata": lambda file: _through_pandas(lambda pd: pd.read_stata(file)),
    "JSON lines": lambda file: pl.read_ndjson(file, infer_schema_length=None),
    "JSON": lambda file: _through_pandas(lambda pd: pd.DataFrame(json.load(file), dtype=object)),
}
_ARFF_CELL = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[^\s,]+""")


def format_of(head: bytes) -> str:
    head = head.removeprefix(codecs.BOM_UTF8)
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head)), "text")


def read_typed(data: bytes, kind: str) -> Table:
    file = io.BytesIO(data.removeprefix(codecs.BOM_UTF8))
    if kind not in _READERS:
        raise TableError(f"{kind} files cannot be read; save the table as CSV or Parquet")
    try:
        cells = _READERS[kind](file)
    except ValueError as error:
        raise ValueError(f"it is {kind}, but not a table of rows and columns ({error})") from error
    return typed_table(cells)


def _through_pandas(read: Callable[[Any], Any]) -> pl.DataFrame:
    """`from_pandas` would need PyArrow."""
    import pandas as pd  # slow to import, and rarely needed

    cells = read(pd)
    objects = cells.astype(object).where(cells.notna(), None).rename(columns=str)
    return pl.DataFrame(objects.to_dict("list"), strict=False)


def typed_table(cells: pl.DataFrame | np.ndarray, first_row: int = 0) -> Table:
    has_header = isinstance(cells, pl.DataFrame) or bool(cells.dtype.names)
    if isinstance(cells, np.ndarray):
        if cells.ndim not in (1, 2) or cells.dtype.kind == "c":
            raise TableError(f"expected real rows and columns, not {cells.dtype} {cells.shape}")
        array = cells.astype(cells.dtype.newbyteorder("="), copy=False)
        cells = pl.DataFrame(array, orient="row")
    cells.columns = distinct_names(
        cells.columns if has_header else [f"x{position + 1}" for position in range(cells.width)]
    )
    return Table(cells, has_header=has_header, first_row=first_row)


def read_arff(text: bytes, notes: list[str]) -> Table:
    """SciPy's reader takes neither strings nor names outside ASCII, and tells no lines."""
    attributes: list[list[str]] = []
    rows: dict[int, list[str | None]] = {}
    for line, content in enumerate(text.decode().split("\n"), 1):
        if not (cells := [cell for cell in _ARFF_CELL.findall(content) if cell[0] != "%"]):
            continue
        if rows or cells[0][0] != "@":
            if cells[0][0] == "{":
                raise TableError(f"line {line} is sparse ARFF; save the table in the dense form")
            if len(cells) != len(attributes):
                raise TableError(f"line {line} has {len(cells)} cells, not {len(attributes)}")
            rows[line] = [None if cell == "?" else _unquoted(cell) for cell in cells]
        elif cells[0].lower() == "@attribute":
            attributes.append(_ARFF_CELL.findall(content.replace("{", " {"))[1:3])
    names = distinct_names([_unquoted(name) for name, _ in attributes])
    # A nominal attribute such as {1,2,3} is a label, not a measurement.
    types = [pl.Categorical if kind[0] == "{" else pl.String for _, kind in attributes]
    frame = pl.DataFrame(list(rows.values()), list(zip(names, types, strict=True)), orient="row")
    return Table(frame, lines=pl.Series(list(rows)), notes=notes)


def _unquoted(cell: str) -> str:
    return re.sub(r"\\([\\'\"%])", r"\1", cell[1:-1]) if cell[0] in "'\"" else cell
