"""When a pass may compute in float32, and how its sums are carried back to the exact mixture."""

import math

import numpy as np

from gaussmix.engines.base import Extent
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Statistics, diagonals

_SAFE_RANGE = 1e12  # squares, and sums of squares, stay finite and normal
_MOST_WIDTHS = 1e3  # rounding a mean this many widths from zero moves it by 6e-5 of a width


def suits_float32(mixture: Mixture, extent: Extent) -> bool:
    """False where the units, an offset or near-collinear columns would cost too many digits."""
    sharpness = diagonals(mixture.whiteners)
    largest = np.maximum(-extent.lowest, extent.highest)
    # Variances along the axes enter squared, since sums of squares carry their rounding.
    reach = np.abs(mixture.means) * sharpness + diagonals(mixture.covariances) * sharpness**2
    in_range = max(largest.max(), sharpness.max(), (largest * sharpness).max()) < _SAFE_RANGE
    return bool(in_range and reach.max() < _MOST_WIDTHS)


def rounded_to_float32(mixture: Mixture) -> Mixture:
    return Mixture(*(field.astype(np.float32) for field in mixture))


def undo_rounding(statistics: Statistics, rounded: Mixture, exact: Mixture) -> Statistics:
    """Correct, in place, what every row shared: the origins and the normalising constants."""
    statistics.move_origins(exact.means - rounded.means)
    alive = statistics.counts > 0
    stretch = np.log(diagonals(rounded.whiteners) / diagonals(exact.whiteners)).sum(axis=1)
    missing = exact.constants[alive] - rounded.constants[alive] + stretch[alive]
    statistics.log_likelihood[0] += (statistics.counts[alive] * missing).sum()
    return statistics


def float32_resolution(extent: Extent) -> float:
    """The noise in a total log-likelihood whose rows were each rounded to float32."""
    per_row = 3e-7 * (len(extent.lowest) + 8)
    return per_row * extent.total_weight / math.sqrt(extent.n_rows)
