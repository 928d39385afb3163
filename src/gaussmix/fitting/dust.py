"""Columns that vary by rounding alone: of their own values, or of the table's."""

from collections.abc import Callable

import numpy as np

from gaussmix.engines.base import Extent
from gaussmix.model.statistics import Array

_AN_EMBEDDING = 50  # More columns of one size were computed together, and so was any tiny one.
_BITS_OF_A_DIFFERENCE = 12  # The others have cancelled.
_BITS_ONCE_RESCALED = 3  # With more, readings to one decimal would pass for differences.
_CHANCE = 4.0  # standard errors
_BEYOND_A_BELL = 0.15  # how lopsided or flat dust may be, apart from chance
_FAR_UNDER_CHANCE = 1e-3  # n R². Only a principal component is so uncorrelated with the others.


def dead_columns(extent: Extent, eps: float, sample: Callable[[], Array]) -> Array:
    """A mask. The sample is drawn only if some column is small enough to be dust."""
    lowest, highest = extent.lowest, extent.highest
    sizes, spans = np.maximum(-lowest, highest).clip(0), highest - lowest
    # Unless several columns show the table's unit, a tiny column may just have its own.
    n_alike = np.count_nonzero(sizes > sizes.max() / 10)
    dust = min(1.0, sizes.max()) * (1.0 if n_alike >= 3 else eps)
    is_dead = spans <= 4 * eps * np.maximum(sizes, dust)
    if n_alike <= _AN_EMBEDDING and is_dead.any():
        is_live = ~is_dead
        for j in np.flatnonzero(is_dead & (spans > 4 * eps * sizes)).tolist():
            is_dead[j] = not _is_measured(sample(), j, is_live)
    return is_dead


def _is_measured(values: Array, j: int, is_live: Array) -> bool:
    """Dust is a linear echo of the other columns, plus bell-shaped errors of either sign."""
    cells = values[there := ~np.isnan(values[:, j]), j]
    # The sample may have missed all the dust, and on few rows any column is an echo.
    if not cells.any() or len(cells) <= is_live.sum() + 1 or _is_a_difference(cells):
        return False
    has_one_sign = cells.min() >= 0 or cells.max() <= 0  # as a mass or a concentration has
    others = values[there][:, is_live]
    means = np.nansum(others, axis=0) / np.maximum((~np.isnan(others)).sum(axis=0), 1)
    others, cells = np.nan_to_num(others - means), cells - cells.mean()
    echo = others @ np.linalg.lstsq(others, cells)[0]
    is_an_axis = len(cells) * (echo @ echo) < _FAR_UNDER_CHANCE * (cells @ cells)
    is_a_copy = (cells - echo).std() < 1e-6 * cells.std()  # such as x cos(π / 2)
    return not (is_an_axis or is_a_copy) and (has_one_sign or not _is_a_bell(cells - echo))


def _is_a_difference(cells: Array) -> bool:
    """Whether most values have few significant bits: as they are, or in units of the commonest."""
    sizes = np.abs(cells[cells != 0])
    levels, copies = np.unique(sizes, return_counts=True)
    own, rescaled = np.frexp(sizes)[0], np.frexp(levels / levels[copies.argmax()])[0]
    both = np.ldexp(own, _BITS_OF_A_DIFFERENCE), np.ldexp(rescaled, _BITS_ONCE_RESCALED)
    return any(np.median(np.abs(digits - digits.round())) < 1e-5 for digits in both)


def _is_a_bell(cells: Array) -> bool:
    """With tails of any weight. Groups or skew make a column lopsided or flat."""
    low, middle, high = np.quantile(cells, [0.03, 0.5, 0.97])
    z = (cells - cells.mean()) / (cells.std() or 1.0)
    slack = _BEYOND_A_BELL + _CHANCE / np.sqrt(len(cells))
    # 3 for a Gaussian, 1.8 for a uniform, and 1 for two points (Pearson's inequality).
    peakedness = np.mean(z**4) - np.mean(z**3) ** 2
    return abs(high + low - 2 * middle) <= slack * (high - low) and peakedness > 3 * np.exp(-slack)
