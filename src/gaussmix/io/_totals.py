"""Rows that sum up the others, which would otherwise pass for far outliers."""

import math

import polars as pl

_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|合计|总计)\s*:?\s*$|^\s*(sub-? ?total|小计)"
_AVERAGE = r"(?i)^\s*(mean|average|avg|median|平均值?)\s*:?\s*$"
LAST_ROWS = 3
_FEWEST_TERMS = 5


def find_total(text: pl.DataFrame, features: pl.DataFrame) -> tuple[int, str] | None:
    """The row and column of a cell that gives a totals row away."""
    for cells in text:
        if len(totals := cells.str.contains(_TOTAL).arg_true()):
            return totals[0], cells.name
        # A word that recurs among the rows is a category, such as "average".
        rows = cells.str.contains(_AVERAGE).arg_true()
        if len(rows) and (
            cells.gather(rows).is_unique().all()
            or rows[0] >= max(len(cells) - LAST_ROWS, LAST_ROWS)
        ):
            return rows[0], cells.name
    sums = features.sum().row(0, named=True)

    def is_sum(values: pl.Series, row: int) -> bool:
        cell = values[row]
        return (
            bool(cell)
            and math.isclose(sums[values.name] - cell, cell, rel_tol=1e-4)
            and (values != 0).sum() > _FEWEST_TERMS
        )

    # Among mixed signs some cell may equal the sum by chance, so there only the ends are tried.
    peaks = {
        row
        for values in features
        if (row := values.arg_max()) is not None and is_sum(values, row) and (values >= 0).all()
    }
    for row in (len(features) - 1, 0, *sorted(peaks)):
        filled = [values for values in features if values[row] is not None]
        names = [values.name for values in filled if is_sum(values, row)]
        fewest = 2 if row == 0 and row not in peaks else 1
        if len(names) >= max(fewest, len(filled) / 2):
            return row, names[0]
    return None
