"""What a sample's columns show by themselves: their scales, exact relations and repeated rows."""

from typing import Any

import numpy as np

from gaussmix.model.statistics import Array

_MANY_COPIES = 5


def centre_and_scale(
    values: Array, weights: Array, lowest: Array, highest: Array
) -> tuple[Array, Array]:
    """Each column's mean and sd, or a stand-in from its range where the rows give none."""
    middle = (lowest + highest) / 2
    gaps = values.T - middle[:, None]
    seen = (gaps == gaps) * weights
    np.copyto(gaps, 0.0, where=seen == 0)
    seen /= np.maximum(seen.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    shift = np.einsum("jn,jn->j", gaps, seen)
    gaps -= shift[:, None]
    scale = np.sqrt(np.einsum("jn,jn,jn->j", gaps, gaps, seen))
    span = np.where(highest > lowest, highest - lowest, 1.0)
    return middle + shift, np.where(scale > 1e-14 * span, scale, span)


def null_directions(values: Array, centre: Array, scale: Array, dtype: Any) -> Array:
    """(m, d): the exact linear relations among the standardised columns of complete rows."""
    n, d = values.shape
    varying = np.flatnonzero((values != values[:1]).any(axis=0))
    if n <= 2 * d or len(varying) < 2:
        return np.empty((0, d))
    centre, scale = centre[varying], scale[varying]
    standardised = (values[:, varying] - centre) / scale
    standardised -= standardised.mean(axis=0)
    if np.linalg.eigvalsh(standardised.T @ standardised)[0] > 1e-8 * n:
        return np.empty((0, d))
    # Clusters a million widths apart look collinear too, so only rounding error may remain.
    _, spreads, directions = np.linalg.svd(standardised, full_matrices=False)
    rounding = np.finfo(dtype).eps * (np.abs(centre) / scale + 1)
    exact = spreads / np.sqrt(n) < 2 * np.abs(directions) @ rounding + 1e-14
    return directions[exact] @ np.eye(d)[varying]


def repeated_rows(
    values: Array, weights: Array, scale: Array, row_weight: float
) -> tuple[Array, Array] | None:
    """The rows that occur far more often than most, and their shares of the weight."""
    keys = np.einsum("nj,j->n", values, np.sqrt(np.arange(2, 2 + len(scale))) / scale)
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    totals = np.bincount(groups, weights)
    if totals.max() < _MANY_COPIES * row_weight:
        return None
    often = totals >= _MANY_COPIES * max(row_weight, np.median(totals))
    return (values[first[often]], totals[often] / totals.sum()) if often.any() else None
