"""Faults that the end of a run can have, whatever its likelihood."""

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.outliers import FAR, tails_of
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.statistics import Moments, diagonals
from gaussmix.model.tails import SMALLEST_CLUSTER


def is_degenerate(profile: DataProfile, em: EM, fit: Fit) -> bool:
    """Whether a component rests on too few rows, or has collapsed where it should not."""
    if fit.is_singular:
        return True
    counts = fit.moments.counts.tolist()  # Lists are quicker here.
    needed = em.kind.rows_needed(profile.engine.n_columns)[0]
    if em.regulariser.is_textbook:
        sharpness = (fit.components.sharpness() * profile.floors)[:, ~profile.dead_columns]
        return bool(min(counts) < needed / 2 - 0.5 or (sharpness > 100).any())
    enough = max(needed, min(SMALLEST_CLUSTER, sum(counts) / len(counts) / 2)) - 0.5
    if min(counts) >= enough or min(counts) < 1.5 or max(counts) < enough:
        return min(counts) < enough
    # Even two rows are a group, if they and the ample components lie beyond each other's tails.
    thin, mixture = fit.moments.counts < enough, fit.components
    for own in (thin, ~thin):
        limits = tails_of(profile, em.kind, np.full(own.sum(), max(counts)))
        others = profile.engine.holding(mixture.means[~own], None)
        if others.evaluate(mixture.take(own), Output.REMOTENESS, limits).min() < FAR**2:
            return True
    return False


def idle_components(moments: Moments) -> list[int]:
    """Those without rows, and the second of any two that coincide: a saddle, not an optimum."""
    counts, means, scatters = moments.counts, moments.means, moments.scatters
    if counts.min() < 0.5 or len(counts) == 1:
        return np.flatnonzero(counts < min(0.5, counts.max())).tolist()
    sds = np.sqrt(np.abs(diagonals(scatters)) / counts[:, None]) + 1e-300
    order = (means @ (1 / sds.sum(axis=0))).argsort()  # Twins end up side by side.
    means = means.take(order, axis=0)
    are_near = (np.abs(means[1:] - means[:-1]) < 0.1 * sds.take(order[1:], axis=0)).all(axis=1)
    if not are_near.any():
        return []
    covariances = scatters / counts[:, None, None]
    pairs = (sorted(order[i : i + 2].tolist()) for i in np.flatnonzero(are_near))
    return sorted({
        second
        for first, second in pairs
        if np.abs(covariances[first] - covariances[second]).sum()
        < 0.05 * np.abs(covariances[first]).sum()
    })  # fmt: skip
