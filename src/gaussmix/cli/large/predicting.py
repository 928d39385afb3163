"""Every row of a large table, written out with what a model says of it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaussmix.cli import data, outputs
from gaussmix.cli.large.source import Source, Tally
from gaussmix.cli.large.staging import workplace
from gaussmix.cli.terminal import counted, listed, note
from gaussmix.io import TableError
from gaussmix.io._parts import Part
from gaussmix.io._write import with_added, write_pieces


class _Piece(NamedTuple):
    cells: pl.DataFrame
    renamed: dict[str, str]
    tally: Tally


def write_results(path: str, model: Any, source: Source, columns: list[str]) -> None:
    """As `outputs.write_results`. `columns` are those that the model takes, in its order."""
    tally, renamed = Tally(), {}

    def cells_of(pieces: Iterable[_Piece | None]) -> Iterator[pl.DataFrame]:
        for piece in filter(None, pieces):
            tally.absorb([piece.tally])
            renamed.update(piece.renamed)
            yield piece.cells

    work = partial(_piece, model, columns, source.first.columns, path)
    with workplace(source.scheduler) as place:
        cells = cells_of(place.in_order(work, source.parts))
        write_pieces(path, cells, source.first.decimal == ",", inputs=source.files)
    for remark in tally.first_notes:
        note(remark)
    if empty := tally.counts["empty"]:
        note(f"{source.name}: no values to go by in {counted(empty, 'row')}")
    outputs.note_renamed(renamed)
    outputs.wrote_results(path, tally.counts["rows"], tally.counts["outliers"])


def _piece(
    model: Any, columns: list[str], all_columns: list[str], path: str, part: Part
) -> _Piece | None:
    table = part.read(spelled=True)
    if not len(table):
        return None
    if odd := sorted(set(table.columns) ^ set(all_columns)):
        raise TableError(f"{part.name} and the first file differ in the columns {listed(odd)}")
    table = replace(table, parsed=table.cells.select(all_columns), spell=None)
    X = table.features(columns).frame
    X = X.set_axis(getattr(model, "feature_names_in_", range(len(columns))), axis=1)
    added, tally = outputs.row_results(model, X), Tally.of(table)
    tally.counts.update(
        rows=len(X),
        outliers=int(np.sum(added.get("outlier", 0))),
        empty=int(data.empty_rows(X).sum()),
    )
    return _Piece(*with_added(path, added, table), tally)
