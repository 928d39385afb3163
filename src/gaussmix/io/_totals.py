"""Rows that sum up the others, which would otherwise pass for far outliers."""

import math
from statistics import NormalDist

import numpy as np
import polars as pl

_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|合计|总计)\s*:?\s*$|^\s*(sub-? ?total|小计)"
_AVERAGE = r"(?i)^\s*(mean|average|avg|median|平均值?)\s*:?\s*$"
LAST_ROWS = 3
_FEWEST_TERMS = 5
_TOLERANCE = 1e-4  # relative, since a total is often rounded
_MOST_CHANCE = 1e-3


def find_total(text: list[pl.Series], features: pl.DataFrame) -> tuple[int, str] | None:
    """The row and column of a cell that gives a totals row away."""
    return _find_label(text) or _find_sums(features)


def _find_label(text: list[pl.Series]) -> tuple[int, str] | None:
    for cells in text:
        if len(totals := cells.str.contains(_TOTAL).arg_true()):
            return totals[0], cells.name
        if len(rows := cells.str.contains(_AVERAGE).arg_true()):
            # A word that recurs among the rows is a category, such as "average".
            recurs = cells.gather(rows).is_duplicated().any()
            if not recurs or rows[0] >= max(len(cells) - LAST_ROWS, LAST_ROWS):
                return rows[0], cells.name
    return None


def _find_sums(features: pl.DataFrame) -> tuple[int, str] | None:
    sums = {values.name: values.sum() for values in features}

    def is_sum(values: pl.Series, row: int) -> bool:
        cell = values[row]
        return (
            bool(cell)
            and math.isclose(sums[values.name] - cell, cell, rel_tol=_TOLERANCE)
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
        summed = [values for values in filled if is_sum(values, row)]
        fewest = 2 if row == 0 and row not in peaks else 1
        if len(summed) < max(fewest, len(filled) / 2):
            continue
        if math.prod(_chance_of_match(values, row) for values in summed) < _MOST_CHANCE:
            return row, summed[0].name
    return None


def _chance_of_match(values: pl.Series, row: int) -> float:
    """How often a cell drawn like the others would come as near to their sum as this one."""
    cell, others = values[row], values.clone().scatter(row, None).drop_nulls().to_numpy()
    if (others >= 0).all() or (others <= 0).all():  # Nothing cancels, so the sum is beyond all.
        return 0.0
    width = max(_step(others), 2 * _TOLERANCE * abs(cell))
    spread = NormalDist(others.mean(), others.std(ddof=1))
    return spread.cdf(cell + width / 2) - spread.cdf(cell - width / 2)


def _step(values: np.ndarray) -> float:
    """The largest number of which all are multiples, to 12 digits."""
    unit = 10.0 ** (math.floor(math.log10(np.abs(values).max())) - 12)
    return unit * np.gcd.reduce(np.rint(values / unit).astype(np.int64))
