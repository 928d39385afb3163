"""When a pass may compute in float32, and how its sums are carried back to the exact mixture."""

import math

import numpy as np

from gaussmix.engines.base import Extent
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics, diagonals

_SAFE_RANGE = 1e12  # squares, and sums of squares, stay finite and normal
_MOST_WIDTHS = 1e3  # rounding a mean this many widths from zero moves it by 6e-5 of a width


def suits_float32(mixture: Mixture, extent: Extent) -> bool:
    """False where the units, an offset or near-collinear columns would cost too many digits."""
    offsets = np.abs(mixture.means) * diagonals(mixture.whiteners)
    return bool(offsets.max() < _MOST_WIDTHS) and shapes_suit_float32(mixture, extent)


def shapes_suit_float32(mixture: Mixture, extent: Extent) -> bool:
    """The same, for a pass that keeps the digits of the means."""
    sharpness = diagonals(mixture.whiteners)
    sharpest, largest = sharpness.max(axis=0), np.maximum(-extent.lowest, extent.highest)
    if max(largest.max(), sharpest.max(), (largest * sharpest).max()) >= _SAFE_RANGE:
        return False
    if mixture.shape[1] == 1:
        return True
    # Variances along the axes enter squared, since sums of squares carry their rounding.
    return bool((diagonals(mixture.covariances) * sharpness**2).max() < _MOST_WIDTHS)


def rounded_to_float32(mixture: Mixture) -> Mixture:
    return Mixture(*(field.astype(np.float32) for field in mixture))


def undo_rounding(statistics: Statistics, rounded: Mixture, exact: Mixture) -> Statistics:
    """Correct, in place, what every row shared: the origins and the normalising constants."""
    statistics.move_origins(exact.means - rounded.means)
    statistics.log_likelihood[0] += (statistics.counts * rounding_terms(exact)).sum()
    return statistics


def rounding_terms(exact: Mixture) -> Array:
    """What each component's log-density lacks once its constant and whitener are float32."""
    constants = np.where(np.isfinite(exact.constants), exact.constants, 0.0)
    sharpness = diagonals(exact.whiteners)
    stretch = (sharpness.astype(np.float32) / sharpness - 1).sum(axis=1)
    return constants - constants.astype(np.float32) + stretch


def float32_resolution(extent: Extent) -> float:
    """The noise in a total log-likelihood whose rows were each rounded to float32."""
    per_row = 3e-7 * (len(extent.lowest) + 8)
    return per_row * extent.total_weight / math.sqrt(extent.n_rows)
