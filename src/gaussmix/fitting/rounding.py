"""What follows from a column's floor: how much it flatters a density, and how to round draws."""

import numpy as np

from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array


def overstatement(mixture: Mixture, profile: DataProfile) -> float:
    """How much of the mean log-likelihood comes of reading rounded values as exact.

    A narrow component centred on a recorded value gives the values that the column can take
    probabilities (density × step) that add up to more than one.
    """
    floors, extent = profile.floors, profile.extent
    sharpness = mixture.sharpness() * floors  # 1 at the floor
    if sharpness.max() <= 0.2:
        return 0.0
    coarse = (sharpness.max(axis=0) > 0.2) & ~profile.dead_columns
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


def two_valued(profile: DataProfile) -> Array:
    """Which columns span a single step."""
    return np.isclose((profile.extent.highest - profile.extent.lowest) / _steps(profile.floors), 1)


def round_alike(rows: Array, labels: Array, mixture: Mixture, profile: DataProfile) -> None:
    """Round, in place, draws from these components of a mixture fitted to rounded values."""
    floors, extent = profile.floors, profile.extent
    coarse = (mixture.sharpness() * floors).max(axis=0) > 0.01
    lowest, highest, step = extent.lowest[coarse], extent.highest[coarse], _steps(floors[coarse])
    means = mixture.means[:, coarse][labels]
    # Rounding adds step² / 12 to a variance, and the fitted ones include that already.
    own = np.maximum(1 - step**2 / 12 / mixture.variances[:, coarse], 0.0)
    exact = means + (rows[:, coarse] - means) * np.sqrt(own)[labels]
    rows[:, coarse] = np.clip(lowest + ((exact - lowest) / step).round() * step, lowest, highest)


def _steps(floors: Array) -> Array:
    return np.sqrt(2 * np.pi * floors)
