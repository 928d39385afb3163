"""Acceleration of EM by a damped Newton step in the span of its recent steps.

EM is a fixed-point iteration on the sufficient statistics s: a pass under the mixture made from s
returns s + r. If a step changes that mixture's natural parameters by Δη, it changes the objective
by r · Δη, to first order. So past steps give the gradient and the Hessian within their span for
free, in any units. This is Anderson mixing in the Fisher metric, damped as in Levenberg-Marquardt.

The result is again a set of statistics, which goes through the ordinary update. So constraints
hold by construction, and one method serves every family and the variational fit.
"""

import math
from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import leaf
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import add_multiple, dot, precision_of
from gaussmix.model.statistics import Array, Moments, row_of

POINT, RESIDUAL, NATURAL, LEAP = range(4)
_MOST_STEPS, _MOST_NUMBERS = 10, 2**24
_LEAST_NOVELTY = 0.01  # A step nearly in the span of newer ones adds only noise.


class History(NamedTuple):
    """Statistics are flattened per component: count, sums, lower triangle of the squares."""

    anchors: Array  # (K, d): the fixed points about which the flat statistics are taken
    latest: Array  # (4, size): POINT, RESIDUAL and NATURAL at the last accepted pass, and the LEAP
    steps: Array  # (depth, 3, size): their differences, in a ring
    metric: Array  # (depth, depth): Δη · Δs
    curvature: Array  # (depth, depth): −Δη · Δr
    n_seen: Array  # (1,)
    # Room to work in, since allocating it at each step would cost as much as a small pass.
    factors: Array  # (2, depth + 1, depth)
    slots: Array  # (depth,)
    precision: Array  # (d + 1, d) or (2, d)


def new_histories(shape: tuple[int, ...], wanted: bool) -> History:
    """A stack of them, for a stack of mixtures with this shape."""
    count, n_components, height, d = shape
    size = n_components * (1 + d + (d if height == 1 else d * (d + 1) // 2)) if wanted else 0
    depth = max(2, min(_MOST_STEPS, _MOST_NUMBERS // (3 * size + 1)))
    return History(
        np.empty((count, n_components, d)),
        np.empty((count, 4, size)),
        np.empty((count, depth, 3, size)),
        np.empty((count, depth, depth)),
        np.empty((count, depth, depth)),
        np.zeros((count, 1), np.int64),
        np.empty((count, 2, depth + 1, depth)),
        np.empty((count, depth), np.int64),
        np.empty((count, height + 1, d)),
    )


@leaf
def remember(history: History, point: Moments, mixture: Mixture, image: Moments) -> None:
    """Record that the mixture made from `point` led to the moments `image`."""
    anchors, latest, steps = history.anchors, history.latest, history.steps
    n_components, height, d = point.scatters.shape
    depth, _, size = steps.shape
    for k in range(n_components):
        for j in range(d):  # Far from its anchor, a scatter would lose its digits.
            widths = (point.means[k, j] - anchors[k, j]) * mixture.whiteners[
                k, row_of(j, height), j
            ]
            if not abs(widths) < 100:
                history.n_seen[0] = 0
    n_seen = history.n_seen[0]
    history.n_seen[0] += 1
    for k in range(n_components if n_seen == 0 else 0):
        for j in range(d):
            anchors[k, j] = point.means[k, j]

    slot = (n_seen - 1) % depth
    step = steps[slot]
    _flatten(point, anchors, step[POINT])
    _flatten(image, anchors, step[RESIDUAL])
    add_multiple(step[RESIDUAL], -1.0, step[POINT], size)
    _natural_parameters(mixture, anchors, history.precision, step[NATURAL])
    for kind in range(3):
        for i in range(size):
            step[kind, i], latest[kind, i] = step[kind, i] - latest[kind, i], step[kind, i]
    for other in range(min(n_seen, depth)):
        metric = dot(step[NATURAL], steps[other, POINT], size)
        metric += dot(steps[other, NATURAL], step[POINT], size)
        curvature = dot(step[NATURAL], steps[other, RESIDUAL], size)
        curvature += dot(steps[other, NATURAL], step[RESIDUAL], size)
        history.metric[slot, other] = history.metric[other, slot] = metric / 2
        history.curvature[slot, other] = history.curvature[other, slot] = -curvature / 2


@leaf
def propose(history: History, damping: float, point: Moments) -> bool:
    """Overwrite `point` with statistics beyond the plain EM step. False if there are none."""
    latest, steps, n_seen = history.latest, history.steps, history.n_seen[0]
    depth, _, size = steps.shape
    # Factorise the metric and the damped Hessian side by side, newest step first.
    metric, hessian, slots = history.factors[0], history.factors[1], history.slots
    solution, leap = hessian[depth], latest[LEAP]
    m = 0
    for age in range(min(n_seen - 1, depth)):
        slot = slots[m] = (n_seen - 2 - age) % depth
        for j in range(m + 1):
            length = history.metric[slot, slots[j]]
            damped = history.curvature[slot, slots[j]] + damping * length
            metric[m, j] = length - dot(metric[m], metric[j], j)
            hessian[m, j] = damped - dot(hessian[m], hessian[j], j)
            if j < m:
                metric[m, j] /= metric[j, j]
                hessian[m, j] /= hessian[j, j]
        novelty = metric[m, m]
        if not novelty > _LEAST_NOVELTY * history.metric[slot, slot] > 0:
            continue
        # Near a saddle the curvature is negative; its size still says how far to trust a step.
        curvature = hessian[m, m] - damping * novelty
        metric[m, m] = math.sqrt(novelty)
        hessian[m, m] = math.sqrt(abs(curvature) + damping * novelty)
        gradient = dot(steps[slot, NATURAL], latest[RESIDUAL], size)
        solution[m] = (gradient - dot(hessian[m], solution, m)) / hessian[m, m]
        m += 1
    if m == 0:
        return False

    for i in range(size):
        leap[i] = 0.0
    for i in range(m - 1, -1, -1):
        solution[i] /= hessian[i, i]
        add_multiple(solution, -solution[i], hessian[i], i)
        add_multiple(leap, solution[i], steps[slots[i], POINT], size)
        add_multiple(leap, solution[i], steps[slots[i], RESIDUAL], size)
    reach = 1.0
    for i in range(0, size, size // len(point.counts)):  # No count falls by more than half.
        count = latest[POINT, i] + latest[RESIDUAL, i]
        if reach * leap[i] < -count / 2:
            reach = -count / 2 / leap[i]
    for i in range(size):
        leap[i] = latest[POINT, i] + latest[RESIDUAL, i] + reach * leap[i]
    _unflatten(leap, history.anchors, point)
    return True


@leaf
def _flatten(moments: Moments, anchors: Array, flat: Array) -> None:
    n_components, height, d = moments.scatters.shape
    at = 0
    for k in range(n_components):
        count, mean, anchor = moments.counts[k], moments.means[k], anchors[k]
        flat[at] = count
        for i in range(d):
            flat[at + 1] = first = count * (mean[i] - anchor[i])
            at += 1
            for j in range(i - row_of(i, height), i + 1):
                at += 1
                flat[at] = moments.scatters[k, row_of(i, height), j] + first * (mean[j] - anchor[j])
        at += 1


@leaf
def _unflatten(flat: Array, anchors: Array, moments: Moments) -> None:
    n_components, height, d = moments.scatters.shape
    at = 0
    for k in range(n_components):
        mean, anchor, scatter = moments.means[k], anchors[k], moments.scatters[k]
        moments.counts[k] = count = flat[at]
        for i in range(d):
            at += 1
            first = flat[at]
            mean[i] = anchor[i] + (first / count if count > 0 else 0.0)
            for j in range(i - row_of(i, height), i + 1):
                at += 1
                value = flat[at] - first * (mean[j] - anchor[j])
                scatter[row_of(i, height), j] = scatter[row_of(j, height), i] = value
        at += 1


@leaf
def _natural_parameters(mixture: Mixture, anchors: Array, work: Array, flat: Array) -> None:
    """The coefficients of the flat statistics in each component's log-density."""
    n_components, height, d = mixture.whiteners.shape
    precision, pull = work[:height], work[height]
    at = 0
    for k in range(n_components):
        mean, anchor = mixture.means[k], anchors[k]
        precision_of(mixture.whiteners[k], precision)
        for i in range(d):
            pull[i] = precision[row_of(i, height), i] * (mean[i] - anchor[i])
            for j in range(row_of(i, height)):
                pull[i] += precision[i, j] * (mean[j] - anchor[j])
                pull[j] += precision[i, j] * (mean[i] - anchor[i])
        constant, flat[at] = at, mixture.constants[k]
        for i in range(d):
            flat[constant] -= pull[i] * (mean[i] - anchor[i]) / 2
            at += 1
            flat[at] = pull[i]
            for j in range(i - row_of(i, height), i + 1):
                at += 1
                flat[at] = -precision[row_of(i, height), j] / (2 if i == j else 1)
        at += 1
