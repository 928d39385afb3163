"""One step of a run: judge the E-step just made, then extrapolate, retreat, update or stop.

`advance` knows no kind of component. It reaches one through the methods of its mixture, moments,
chart and settings, and runs compiled where the M-step is compiled, or else as the Python it is.
"""

import functools
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gaussmix._numba.jit import compiled_leaf
from gaussmix._numba.stacks import copied, stacked
from gaussmix.fitting.em import acceleration
from gaussmix.fitting.em.acceleration import History


class Status(IntEnum):
    UNBEGUN = -1  # The first mixture has yet to be made from the start's moments.
    RUNNING = 0
    CONVERGED = 1
    OUT_OF_PASSES = 2
    SINGULAR = 3


class Stop(NamedTuple):
    """When a run ends. Both tolerances are in nats, summed over the rows."""

    max_passes: int
    gap: float = 0.0  # on the distance left to the optimum
    change: float = 0.0  # on the change from one pass to the next
    accelerate: bool = True

    def without_creep(self) -> "Stop":
        """For a model with level ridges, along which EM drifts for thousands of passes.

        Such are a low rank's spare directions, and a component's mean where its cells are blank.
        """
        return self._replace(change=max(self.change, self.gap / 20))


TRACE_LENGTH = 64
_FIRST_DAMPING, _LEAST_DAMPING = 0.2, 1e-4
_WINDOW, _PATIENCE = 5, 30
_FIELDS = [
    ("max_passes", "i8"),
    ("gap", "f8"),
    ("change", "f8"),
    ("resolution", "f8"),
    ("objective", "f8"),  # of the last accepted pass
    ("penalty", "f8"),  # of the mixture awaiting its pass
    ("damping", "f8"),
    ("record", "f8"),  # the objective when it last rose appreciably
    ("changes", "f8", _WINDOW),  # in it over the last accepted passes, the newest first
    ("objectives", "f8", TRACE_LENGTH),  # its value after each of the latest passes, in a ring
    ("n_passes", "i8"),
    ("record_pass", "i8"),
    ("status", "i8"),
    ("extrapolated", "?"),
    ("has_point", "?"),
]
_PROGRESS = np.dtype((np.record, np.dtype(_FIELDS, align=True)))


class RunState(NamedTuple):
    """All that a run remembers."""

    progress: Any  # a _PROGRESS record
    settings: Any  # of the M-step
    point: Any  # the moments that the mixture was made from
    mixture: Any
    image: Any  # the moments of the last accepted pass
    chart: Any
    history: History


def new_states(starts: Any, stop: Stop) -> RunState:
    """A stack of them, from a sequence of `RunStart`."""
    _, settings, mixtures, moments, penalties, previous = stacked(starts)
    progress = _fresh_progress(stop).repeat(count := len(starts))
    progress["objective"], progress["penalty"] = previous, penalties
    progress["status"][np.isnan(penalties)] = Status.UNBEGUN.value
    chart = starts[0].mixture.chart()
    history = acceleration.new_histories(count, chart.size if chart and stop.accelerate else 0)
    charts = chart and stacked([chart] * count)
    return RunState(progress, settings, copied(moments), mixtures, moments, charts, history)


@functools.lru_cache(64)
def _fresh_progress(stop: Stop) -> Any:
    progress = np.zeros(1, _PROGRESS)
    progress["max_passes"], progress["gap"], progress["change"], _ = stop
    progress["damping"], progress["record"], progress["changes"] = _FIRST_DAMPING, -np.inf, np.inf
    progress["status"] = Status.RUNNING if stop.max_passes else Status.OUT_OF_PASSES
    return progress


@compiled_leaf
def advance(m_step: Any, state: RunState, statistics: Any, passed: bool) -> bool:
    """Write the next mixture, and say whether it awaits a pass.

    If the last one has `passed`, these are its statistics; if not, only a first mixture is made.
    `m_step(settings, moments, mixture)` returns the new mixture's penalty, or NaN if singular.
    """
    progress, settings, point, mixture, image, chart, history = state
    accelerated, accepted = history.latest.size > 0, False
    if passed:
        objective = statistics.log_likelihood[0] + progress.penalty
        progress.n_passes += 1
        accepted = objective >= progress.objective - progress.resolution
        if progress.extrapolated:
            damping = progress.damping * (0.5 if accepted else 4.0)
            progress.damping = min(max(damping, _LEAST_DAMPING), 1.0)
        if accepted := accepted or not progress.extrapolated:
            mixture.centre(statistics, image)
            if _has_arrived(progress, objective, accelerated):
                progress.status = Status.CONVERGED.value
        if accelerated:
            settings.keep_or_undo(accepted)
        progress.objectives[(progress.n_passes - 1) % TRACE_LENGTH] = progress.objective
    elif progress.status != Status.UNBEGUN:
        return progress.status == Status.RUNNING
    if progress.status != Status.CONVERGED:
        spent = progress.n_passes >= progress.max_passes
        progress.status = Status.OUT_OF_PASSES.value if spent else Status.RUNNING.value
    if accepted and accelerated and progress.has_point and progress.status == Status.RUNNING:
        if chart.has_moved(point, mixture, history.n_seen[0] == 0):
            history.n_seen[0] = 0
        chart.flatten(point, image, mixture, history.steps[acceleration.next_slot(history)])
        acceleration.remember(history)
        if acceleration.propose(history, progress.damping, chart.counts):
            chart.unflatten(history.latest[acceleration.PROPOSAL], point)
            progress.penalty = m_step(settings, point, mixture)
            progress.extrapolated = not np.isnan(progress.penalty)
            if progress.extrapolated:
                return True
            progress.damping = min(1.0, progress.damping * 4)
            settings.keep_or_undo(False)
    point.assign(image)
    progress.extrapolated, progress.has_point = False, True
    progress.penalty = m_step(settings, point, mixture)
    if np.isnan(progress.penalty):
        progress.status, progress.objective = Status.SINGULAR.value, -np.inf
    return progress.status == Status.RUNNING


@compiled_leaf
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
    else:  # Plain EM can creep along for thousands of passes, where extrapolation takes dozens.
        settled = (50 if accelerated else 1000) * recent < state.gap or change < 1e-5 * state.gap
    # Where the regulariser keeps the update from an exact maximum, the objective can go in circles.
    if objective > state.record + state.gap / 200:
        state.record, state.record_pass = objective, state.n_passes
    circling = state.gap > 0 and state.n_passes > state.record_pass + _PATIENCE
    return settled or circling or change < state.change
