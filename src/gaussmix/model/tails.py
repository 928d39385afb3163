"""How far from its component a row may lie by chance."""

import numpy as np
import scipy

from gaussmix.model.components.gaussian.families import VARIES, Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array

_MANY_ROWS = 1e8  # beyond which the parameters are as good as known

SMALLEST_CLUSTER, THICKEST_HAZE = 5, 20  # rows


def few_share(n_rows: float) -> float:
    """Any more of a table's rows than this are part of the data, however far away they lie."""
    return min(max(0.05, (SMALLEST_CLUSTER - 0.5) / max(n_rows, 1)), 0.2)


def solid_clusters(
    mixture: Mixture, n_rows: float, thickest_haze: float = np.inf
) -> tuple[Mixture, Array]:
    """The components that are neither a handful of rows nor a haze, and their rows.

    A haze is a minor component, far wider than the others, of fewer rows than `thickest_haze`.
    """
    rows, minor = mixture.weights * min(n_rows, 1e300), mixture.weights <= few_share(n_rows)
    if not minor.any():
        return mixture, rows
    variances = mixture.variances
    widest = variances[~minor].max(axis=0) if not minor.all() else np.inf
    haze = (variances > 25 * widest).any(axis=1) & (rows < thickest_haze)
    solid = ~(minor & (haze | (rows < min(SMALLEST_CLUSTER, rows.max() / 2))))
    return mixture.take(solid), rows[solid]


def tail_limits(family: Family, rows: Array, d: int, rate: float, blanks: bool = True) -> Array:
    """(d + 1, K): the squared distance that a new row exceeds at this rate, by observed cells.

    `rows` are the rows behind each component. Hotelling's F allows for the error of estimates
    from so many. Without `blanks`, only the limits for complete rows are worked out.
    """
    rows = np.minimum(np.maximum(rows, 1), _MANY_ROWS)
    behind = rows if VARIES in family[1:] else np.full_like(rows, rows.sum())
    if family.volume == VARIES:  # One number per component is pinned down by d times its rows.
        behind = np.minimum(behind, rows * d)
    behind = np.maximum(behind, max(4, family.total_rows_needed(d)))
    observed = np.arange(1.0 if blanks else d, d + 1)[:, None]
    if family.is_diagonal and d > 1:  # A sum of independent F variables, matched by moments.
        freedom = 2 + observed * behind / 3
        inflation = behind / (behind - 3) * (freedom - 2) / freedom
    else:
        freedom = behind - observed
        inflation = behind / freedom
    return _f_limits(d, observed, freedom, (1 + 1 / rows) * inflation, rate)


def low_rank_limits(rank: int, rows: Array, d: int, rate: float, blanks: bool = True) -> Array:
    """The same, where each component has so many directions and all share the residual."""
    rows, observed = np.clip(rows, 1, _MANY_ROWS), np.arange(1.0 if blanks else d, d + 1)[:, None]
    # As in a regression on the factors: the fit took its share of the residual, and a new row's
    # error grows with its leverage, whose long tail counts for few degrees of freedom.
    left, spare = max(rows.sum() - (rank + 1) * len(rows), 4), np.maximum(rows - rank - 2, 1)
    inflation = (1 + 1 / rows + rank / spare) * max(rows.sum(), left) / (left - 2)
    freedom = 2 + 1 / (3 * rank / (spare * rows) + 3 / (observed * left))
    return _f_limits(d, observed, freedom, inflation, rate)


def _f_limits(d: int, observed: Array, freedom: Array, inflation: Array, rate: float) -> Array:
    limits = np.ones((d + 1, freedom.shape[1]))
    # The reciprocal keeps tiny rates exact.
    limits[-len(observed) :] = inflation * observed / scipy.special.fdtri(freedom, observed, rate)
    return limits
