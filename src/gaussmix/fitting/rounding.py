"""How coarsely the columns were recorded, and what that means for a density.

No density can exceed one per step between recorded values, so a column's floor, the least variance
that it can have, is step² / 2π.
"""

import numpy as np

from gaussmix.engines.base import Extent
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, diagonals


def floors_of(sorted_columns: Array, extent: Extent) -> Array:
    """From (d, rows) sampled values, each column in order."""
    steps = sorted_columns[:, 1:] - sorted_columns[:, :-1]
    real = steps > 4 * np.finfo(float).eps * np.abs(sorted_columns[:, 1:])  # not mere rounding
    step = np.minimum(steps.min(axis=1, where=real, initial=np.inf), extent.highest - extent.lowest)
    for j in np.flatnonzero((steps == 0).mean(axis=1) > 0.5) if steps.size else ():
        step[j] = max(step[j], _grid_step(sorted_columns[j]))
    return np.maximum(step**2 / (2 * np.pi), 1e-280)


def overstatement(mixture: Mixture, floors: Array, extent: Extent) -> float:
    """How much of the mean log-likelihood comes of reading rounded values as exact.

    A narrow component centred on a recorded value gives the values that the column can take
    probabilities (density × step) that add up to more than one.
    """
    sharpness = mixture.sharpness() * floors  # 1 at the floor
    coarse = (sharpness.max(axis=0) > 0.2) & (extent.lowest < extent.highest)
    if not coarse.any():
        return 0.0
    sharpness, step, lowest = sharpness[:, coarse], _steps(floors[coarse]), extent.lowest[coarse]
    means, last = (
        (mixture.means[:, coarse] - lowest) / step,
        (extent.highest[coarse] - lowest) / step,
    )
    levels = means.round() + np.arange(-3, 4)[:, None, None]
    chances = np.sqrt(sharpness) * np.exp(-np.pi * sharpness * (levels - means) ** 2)
    mass = chances.sum(axis=0, where=(levels >= 0) & (levels < last + 0.5))
    return float(mixture.weights @ np.log(np.maximum(mass, 1)).sum(axis=1))


def two_valued(floors: Array, extent: Extent) -> Array:
    """Which columns span a single step."""
    return np.isclose((extent.highest - extent.lowest) / _steps(floors), 1)


def round_alike(
    rows: Array, labels: Array, mixture: Mixture, floors: Array, extent: Extent
) -> None:
    """Round, in place, draws from these components of a mixture fitted to rounded values."""
    coarse = (mixture.sharpness() * floors).max(axis=0) > 0.01
    lowest, highest, step = extent.lowest[coarse], extent.highest[coarse], _steps(floors[coarse])
    means = mixture.means[:, coarse][labels]
    # Rounding adds step² / 12 to a variance, and the fitted ones include that already.
    own = np.maximum(1 - step**2 / 12 / diagonals(mixture.covariances)[:, coarse], 0.0)
    exact = means + (rows[:, coarse] - means) * np.sqrt(own)[labels]
    rows[:, coarse] = np.clip(lowest + ((exact - lowest) / step).round() * step, lowest, highest)


def _steps(floors: Array) -> Array:
    return np.sqrt(2 * np.pi * floors)


def _grid_step(column: Array) -> float:
    """The step between the commonest values, if most other rows lie on their grid too; or 0.

    The smallest gap alone would be fooled by one typo, or by blanks filled with the mean.
    """
    values, counts = np.unique(column[column == column], return_counts=True)
    common = np.argsort(-counts, kind="stable")
    others = counts * (values != values[common[0]])
    for top in (2, 3) if len(values) > 2 else ():
        step = np.diff(np.sort(values[common[:top]])).min()
        places = (values - values[common[0]]) / step
        if others[np.abs(places - places.round()) < 1e-4].sum() >= 0.8 * others.sum():
            return step
    return 0.0
