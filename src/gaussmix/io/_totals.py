"""Rows that sum up the others, which would otherwise pass for far outliers."""

import math

import polars as pl

_TOTAL = r"(grand |sub-? ?)?totals?|sum|summe|gesamt|合计|总计|小计"
_SUMMARY = rf"(?i)^\s*({_TOTAL}|mean|average|avg|median|平均值?)\s*:?\s*$"
_SUBTOTAL = r"(?i)^\s*(sub-? ?total|小计)"
_LAST_ROWS = 3
_FEWEST_TERMS = 5


def find_total(text: pl.DataFrame, features: pl.DataFrame) -> tuple[int, str] | None:
    """The row and column of a cell that gives a totals row away."""
    for cells in text:
        labelled = cells.str.contains(_SUMMARY).arg_true()
        # A word that is also used higher up is a category, such as "average".
        if len(labelled) and labelled[0] >= max(len(cells) - _LAST_ROWS, _LAST_ROWS):
            return labelled[0], cells.name
        if len(subtotals := cells.str.contains(_SUBTOTAL).arg_true()):
            return subtotals[0], cells.name
    ends = [values for values in features if values[-1] is not None]
    sums = [
        values.name
        for values in ends
        if math.isclose(values[:-1].sum(), values[-1], rel_tol=1e-4)
        and (values[:-1] != 0).sum() >= _FEWEST_TERMS
    ]
    return (len(features) - 1, sums[0]) if sums and 2 * len(sums) >= len(ends) else None
