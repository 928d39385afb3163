"""Rows that sum up the others, which would otherwise pass for far outliers."""

import numpy as np
import pandas as pd
import polars as pl

_TOTAL = r"(grand |sub-? ?)?totals?|sum|summe|gesamt|合计|总计|小计"
_SUMMARY = rf"(?i)^\s*({_TOTAL}|mean|average|avg|median|平均值?)\s*:?\s*$"
_SUBTOTAL = r"(?i)^\s*(sub-? ?total|小计)"
_LAST_ROWS = 3
_FEWEST_TERMS = 5


def find_total(text: pl.DataFrame, features: pd.DataFrame) -> tuple[int, str] | None:
    """The row and column of a cell that gives a totals row away."""
    for cells in text:
        labelled = cells.str.contains(_SUMMARY).arg_true()
        # A word that is also used higher up is a category, such as "average".
        if len(labelled) and labelled[0] >= max(len(cells) - _LAST_ROWS, _LAST_ROWS):
            return labelled[0], cells.name
        if len(subtotals := cells.str.contains(_SUBTOTAL).arg_true()):
            return subtotals[0], cells.name
    if len(features) <= _FEWEST_TERMS:
        return None
    values = features.to_numpy()
    above, last = values[:-1], values[-1]
    sums = np.isclose(np.nansum(above, axis=0), last, rtol=1e-4, atol=0)
    telling = [
        column
        for column in np.flatnonzero(sums)
        if np.count_nonzero(np.nan_to_num(above[:, column])) >= _FEWEST_TERMS
    ]
    if telling and 2 * len(telling) >= np.count_nonzero(~np.isnan(last)):
        return len(features) - 1, features.columns[telling[0]]
    return None
