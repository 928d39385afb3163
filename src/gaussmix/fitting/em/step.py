"""One step of a climb: judge the pass just made, then leap, retreat, update or stop."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gaussmix._numba.jit import compiled_leaf, leaf
from gaussmix.fitting.em import acceleration
from gaussmix.fitting.em.acceleration import History
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import assign
from gaussmix.model.statistics import Moments, Statistics, centre


class Status(IntEnum):
    UNBEGUN = -1  # The first mixture has yet to be made from the start's moments.
    RUNNING = 0
    CONVERGED = 1
    OUT_OF_PASSES = 2
    SINGULAR = 3


class Stop(NamedTuple):
    """When a climb ends. Both tolerances are in nats, summed over the rows."""

    max_passes: int
    gap: float = 0.0  # on the distance left to the optimum
    change: float = 0.0  # on the change from one pass to the next
    accelerate: bool = True


TRACE_LENGTH = 64
_FIRST_DAMPING, _LEAST_DAMPING = 0.2, 1e-4
_WINDOW, _PATIENCE = 5, 30
_STATE = np.dtype(
    [
        ("max_passes", "i8"),
        ("gap", "f8"),
        ("change", "f8"),
        ("resolution", "f8"),
        ("objective", "f8"),  # of the last accepted pass
        ("penalty", "f8"),  # of the mixture awaiting its pass
        ("damping", "f8"),
        ("record", "f8"),  # the objective when it last rose appreciably
        ("changes", "f8", _WINDOW),  # in it over the last accepted passes, the newest first
        ("trace", "f8", TRACE_LENGTH),  # its value after each of the latest passes, in a ring
        ("n_passes", "i8"),
        ("record_pass", "i8"),
        ("status", "i8"),
        ("leaping", "?"),
        ("has_point", "?"),
    ],
    align=True,
)


class RunState(NamedTuple):
    """All that a climb remembers."""

    state: Any  # a _STATE record
    point: Moments  # what the mixture was made from
    mixture: Mixture
    statistics: Statistics  # of the pass under that mixture
    image: Moments  # of the last accepted pass
    history: History


def new_tracks(
    mixtures: Mixture, moments: Moments, penalties: Any, previous: Any, stop: Stop
) -> RunState:
    """A stack of them, from stacks. Where the penalty is NaN, the climb begins with an update."""
    shape, state = mixtures.shape, np.zeros(len(penalties), _STATE)
    state["max_passes"], state["gap"], state["change"] = stop.max_passes, stop.gap, stop.change
    state["objective"], state["penalty"] = previous, penalties
    state["damping"], state["record"], state["changes"] = _FIRST_DAMPING, -np.inf, np.inf
    begun = Status.RUNNING if stop.max_passes else Status.OUT_OF_PASSES
    state["status"] = np.where(np.isnan(penalties), Status.UNBEGUN.value, begun.value)
    history = acceleration.new_histories(shape, stop.accelerate)
    return RunState(
        state, Moments.zeros(shape), mixtures, Statistics.zeros(shape), moments, history
    )


@compiled_leaf
def advance(update: Any, rule: Any, track: RunState) -> None:
    """Write the mixture for the next pass. `update` is EM's or the variational one.

    It returns the new mixture's penalty, or NaN if that is singular.
    """
    state, point, image, mixture = track.state, track.point, track.image, track.mixture
    accelerated = track.history.latest.size > 0
    accepted = False
    if state.status == Status.UNBEGUN:
        state.status = Status.RUNNING.value
    else:
        objective = track.statistics.log_likelihood[0] + state.penalty
        state.n_passes += 1
        accepted = not state.leaping or objective >= state.objective - state.resolution
        if state.leaping:
            damping = state.damping * (0.5 if accepted else 4.0)
            state.damping = min(max(damping, _LEAST_DAMPING), 1.0)
        if accepted:
            centre(track.statistics, mixture.means, image)
            if _has_arrived(state, objective, accelerated):
                state.status = Status.CONVERGED.value
        state.trace[(state.n_passes - 1) % TRACE_LENGTH] = state.objective
    if state.status == Status.RUNNING and state.n_passes >= state.max_passes:
        state.status = Status.OUT_OF_PASSES.value
    if accepted and accelerated and state.has_point and state.status == Status.RUNNING:
        acceleration.remember(track.history, point, mixture, image)
        if acceleration.propose(track.history, state.damping, point):
            state.penalty = update(rule, point, mixture)
            state.leaping = state.penalty == state.penalty
            if state.leaping:
                return
            state.damping = min(1.0, state.damping * 4)
    for k in range(len(image.counts)):
        point.counts[k] = image.counts[k]
        assign(point.scatters[k], 1.0, image.scatters[k])
    assign(point.means, 1.0, image.means)
    state.leaping, state.has_point = False, True
    state.penalty = update(rule, point, mixture)
    if state.penalty != state.penalty:
        state.status, state.objective = Status.SINGULAR.value, -np.inf


@leaf
def _has_arrived(state: Any, objective: float, accelerated: bool) -> bool:
    """Record the objective of an accepted pass, and say whether to stop."""
    change, state.objective = abs(objective - state.objective), objective
    changes, recent = state.changes, 0.0
    for i in range(_WINDOW - 1, -1, -1):
        changes[i] = changes[i - 1] if i else max(0.0, change - state.resolution)
        recent += changes[i]
    # Damping falls this low only where the objective is flat, and there a lull may be a bottleneck.
    if state.damping < 1e-3:
        settled = 1000 * recent < state.gap and changes[0] <= changes[1]
    else:  # Plain EM can creep along for thousands of passes, where leaps take dozens.
        settled = (50 if accelerated else 1000) * recent < state.gap or change < 1e-5 * state.gap
    # Where a guard keeps the update from being an exact maximum, the objective can go in circles.
    if objective > state.record + state.gap / 200:
        state.record, state.record_pass = objective, state.n_passes
    circling = state.gap > 0 and state.n_passes > state.record_pass + _PATIENCE
    return settled or circling or change < state.change
