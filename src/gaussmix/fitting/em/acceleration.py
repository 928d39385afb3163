"""Acceleration of EM by a damped Newton step in the span of its recent steps.

EM is a fixed-point iteration on the sufficient statistics s: a pass under the mixture made from s
returns s + r. If a step changes that mixture's natural parameters by Δη, it changes the objective
by r · Δη, to first order. So past steps give the gradient and the Hessian within their span for
free, in any units. This is Anderson mixing in the Fisher metric, damped as in Levenberg-Marquardt.

The result is again a set of statistics, which goes through the ordinary update. So constraints
hold by construction, and one method serves every family, kind of component and M-step.
"""

import math
from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import compiled_leaf
from gaussmix.model.linalg import add_multiple, dot
from gaussmix.model.statistics import Array

POINT, RESIDUAL, NATURAL, PROPOSAL = range(4)
_MOST_STEPS, _MOST_NUMBERS = 10, 2**24
_LEAST_NOVELTY = 0.01  # A step nearly in the span of newer ones adds only noise.


class History(NamedTuple):
    """Of flat vectors, which only the mixture's `Chart` can read."""

    latest: Array  # (4, size): POINT, RESIDUAL and NATURAL at the last accepted pass; the PROPOSAL
    steps: Array  # (depth, 3, size): their differences, in a ring
    metric: Array  # (depth, depth): Δη · Δs
    curvature: Array  # (depth, depth): −Δη · Δr
    n_seen: Array  # (1,)
    # Room to work in, since allocating it at each step would cost as much as a small pass.
    factors: Array  # (2, depth + 1, depth)
    slots: Array  # (depth,)


def new_histories(count: int, size: int) -> History:
    """A stack of them."""
    depth = max(2, min(_MOST_STEPS, _MOST_NUMBERS // (3 * size + 1)))
    return History(
        np.empty((count, 4, size)),
        np.empty((count, depth, 3, size)),
        np.empty((count, depth, depth)),
        np.empty((count, depth, depth)),
        np.zeros((count, 1), np.int64),
        np.empty((count, 2, depth + 1, depth)),
        np.empty((count, depth), np.int64),
    )


@compiled_leaf
def next_slot(history: History) -> int:
    return (history.n_seen[0] - 1) % len(history.steps)


@compiled_leaf
def remember(history: History) -> None:
    """Take in the step in the next slot: a point, its image and its natural parameters."""
    latest, steps, slot = history.latest, history.steps, next_slot(history)
    (depth, _, size), step, n_seen = steps.shape, steps[slot], history.n_seen[0]
    history.n_seen[0] += 1
    add_multiple(step[RESIDUAL], -1.0, step[POINT], size)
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


@compiled_leaf
def propose(history: History, damping: float, counts: Array) -> bool:
    """Write statistics beyond the plain EM step, if there are any. `counts` are positions."""
    latest, steps, n_seen = history.latest, history.steps, history.n_seen[0]
    depth, _, size = steps.shape
    # Factorise the metric and the damped Hessian side by side, newest step first.
    metric, hessian, slots = history.factors[0], history.factors[1], history.slots
    solution, proposal = hessian[depth], latest[PROPOSAL]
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
        proposal[i] = 0.0
    for i in range(m - 1, -1, -1):
        solution[i] /= hessian[i, i]
        add_multiple(solution, -solution[i], hessian[i], i)
        add_multiple(proposal, solution[i], steps[slots[i], POINT], size)
        add_multiple(proposal, solution[i], steps[slots[i], RESIDUAL], size)
    reach = 1.0
    for i in counts:  # No count falls by more than half.
        count = latest[POINT, i] + latest[RESIDUAL, i]
        if reach * proposal[i] < -count / 2:
            reach = -count / 2 / proposal[i]
    for i in range(size):
        proposal[i] = latest[POINT, i] + latest[RESIDUAL, i] + reach * proposal[i]
    return True
