"""What a sample's columns show together: linear relations, and rows that were pasted."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from gaussmix.fitting.columns import Columns
from gaussmix.model.linalg import eigh
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER, few_share

_MOST_ROWS = 0.75  # A relation that holds in this share of the rows is one.
_COLLINEAR = 0.1  # Where no direction has less variance, it is not worth looking for such a one.
_MOST_PASTED_ROWS = 16


class Relations(NamedTuple):
    exact: Array  # (m, d): directions in which the standardised rows do not vary
    floors: Array  # (d,): above 0 for a column that the others fix in most rows, but not in all


def find_relations(values: Array, columns: Columns, live: Array, eps: float) -> Relations:
    """Among the `live` columns of complete rows, which were recorded to the precision `eps`."""
    (n, d), scale = values.shape, columns.scale[live]
    exact, floors = np.empty((0, d)), np.zeros(d)
    if n <= 2 * d or len(scale) < 2:
        return Relations(exact, floors)
    points = (values.compress(live, axis=1) - (centre := columns.centre[live])) / scale
    variances, axes = _principal_axes(points)
    if variances[0] >= _COLLINEAR:
        return Relations(exact, floors)
    rounding = eps * (np.abs(centre) / scale + 1)
    if variances[0] < 1e-8:
        exact = _null_directions(points, rounding) @ np.eye(d)[live]
    variances, axes = variances[len(exact) :], axes[len(exact) :]
    if n > 8 * d and len(axes) > 1 and variances[0] < _COLLINEAR:
        core = _flat_core(points @ axes.T, variances[0])
        if core is not None:
            floors[live] = scale**2 * _floors_of_totals(points, points[core], rounding)
    return Relations(exact, floors)


def may_have_copies(ordered: Array, weights: Array) -> bool:
    """Whether a column, in order, repeats a value as often as a pasted row would."""
    span = math.ceil(min(SMALLEST_CLUSTER / weights.max(), len(ordered))) - 1
    return not span or bool((ordered[span:] == ordered[:-span]).any())


def pasted_rows(values: Array, weights: Array, scale: Array) -> Array:
    """As in `Regulariser`. A row that is a large share of the table is a cluster, not a slip."""
    keys = np.einsum("nj,j->n", values, np.sqrt(np.arange(2, 2 + len(scale))) / scale)
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    copies, found = np.bincount(groups, weights), np.empty(0, int)
    if copies.max() >= SMALLEST_CLUSTER:
        often = copies >= SMALLEST_CLUSTER * max(1, _median(copies))
        (found,) = np.nonzero(often & (copies <= few_share(copies.sum()) * copies.sum()))
        found = found[np.argsort(-copies[found], kind="stable")[:_MOST_PASTED_ROWS]]
    return np.column_stack([values[first[found]], copies[found] / copies.sum()])


def _median(values: Array) -> float:
    """The upper one. NumPy's own takes a twentieth of a small fit."""
    return np.partition(values, len(values) // 2)[len(values) // 2]


def _principal_axes(points: Array) -> tuple[Array, Array]:
    """The least variance first."""
    centred = points - np.full(len(points), 1 / len(points)) @ points  # quicker than a mean
    variances, axes = eigh(centred.T @ centred / len(points))
    return variances, axes.T


def _null_directions(points: Array, rounding: Array) -> Array:
    """Clusters a million widths apart look collinear too, so only rounding error may remain."""
    varying = (points != points[:1]).any(axis=0)
    centred = points[:, varying] - points[:, varying].mean(axis=0)
    _, spreads, directions = np.linalg.svd(np.linalg.qr(centred, "r"))
    is_null = spreads / np.sqrt(len(points)) < 2 * np.abs(directions) @ rounding[varying] + 1e-14
    return directions[is_null] @ np.eye(len(varying))[varying]


def _flat_core(points: Array, least: float) -> Array | None:
    """Most of the rows, if they are wholly flat. The first axis has the `least` variance."""
    rank, errors = int(_MOST_ROWS * len(points)), points[:, 0]
    while True:
        core = np.argpartition(np.abs(errors - _median(errors)), rank)[:rank]
        variances, axes = _principal_axes(points[core])
        if variances[0] < 1e-13:
            return core
        if not variances[0] < least / 4:  # Trimming a Gaussian leaves 0.37 of its variance.
            return None
        least, errors = variances[0], points @ axes[0]


def _floors_of_totals(points: Array, core: Array, rounding: Array) -> Array:
    """One column of each relation is its total. It is taken to be as vague as where it errs."""
    floors, relations = np.zeros(points.shape[1]), _null_directions(core, rounding)
    if len(relations):
        totals = scipy.linalg.qr(relations, mode="r", pivoting=True)[1][: len(relations)]
        relations = np.linalg.solve(relations[:, totals], relations)
        for j, relation in zip(totals, relations, strict=True):
            errors = np.abs((points - core.mean(axis=0)) @ relation)
            errors = errors[errors > 100 * np.abs(relation) @ rounding + 1e-9]
            typical = np.median(errors) if len(errors) else 0.0
            floors[j] = typical**2 * (typical < 3)  # Errors of several sds are left to the noise.
    return floors
