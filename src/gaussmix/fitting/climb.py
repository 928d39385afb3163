"""The one iteration loop: a pass, an update, and the decision to leap, retreat or stop."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numba
import numpy as np

from gaussmix._jit import Specialised, compiled_leaf, leaf
from gaussmix.engines import threads
from gaussmix.engines.base import Engine
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.fitting import acceleration
from gaussmix.fitting.acceleration import History
from gaussmix.model.linalg import assign
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array, Moments, Statistics, centre


class Status(IntEnum):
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
        ("n_passes", "i8"),
        ("record_pass", "i8"),
        ("status", "i8"),
        ("leaping", "?"),
        ("has_point", "?"),
    ]
)


class _Track(NamedTuple):
    state: Array  # one _STATE record
    point: Moments  # what the mixture was made from
    mixture: Mixture
    statistics: Statistics  # of the pass under that mixture
    image: Moments  # of the last accepted pass
    history: History
    changes: Array  # of the objective, over the last accepted passes, the newest first
    trace: Array  # the objective after each of the latest passes, in a ring


_PASSES_PER_CALL = 64


class Climb:
    """One run from one start. `update(rule, moments, mixture)` is EM's or the variational one."""

    def __init__(
        self,
        update: Any,
        rule: Any,
        mixture: Mixture,
        stop: Stop,
        *,
        start: Moments | None = None,
        penalty: float = 0.0,
        previous: float = -np.inf,
        hard: bool = False,
    ) -> None:
        """Start from `mixture`, which the climb takes over, or from its update under `start`."""
        self.rule, self.mixture, self.hard = rule, mixture, hard
        self.trace: list[float] = []
        shape = mixture.shape
        status = Status.RUNNING if stop.max_passes else Status.OUT_OF_PASSES
        state = (
            *stop[:3],
            0.0,
            previous,
            penalty,
            _FIRST_DAMPING,
            -np.inf,
            0,
            0,
            status,
            False,
            False,
        )
        self._track = _Track(
            np.array([state], _STATE),
            Moments.zeros(shape),
            mixture,
            Statistics.zeros(shape),
            mixture.moments(1.0) if start is None else Moments(*(field.copy() for field in start)),
            acceleration.new_history(shape, stop.accelerate),
            np.full(_WINDOW, np.inf),
            np.empty(_PASSES_PER_CALL),
        )
        self._state = self._track.state[0]
        if update not in _compiled_steps:
            _compiled_steps[update] = _specialise(update, rule, self._track)
        self._update, self._advance = _compiled_steps[update]
        if start is not None:
            self._advance(self._update, rule, self._track, False)

    @property
    def status(self) -> Status:
        return Status(self._state["status"])

    @property
    def is_running(self) -> bool:
        return self._state["status"] == Status.RUNNING.value

    @property
    def objective(self) -> float:
        """The penalised log-likelihood at the last accepted pass; -inf if the climb failed."""
        return -np.inf if self._state["status"] == Status.SINGULAR else self._state["objective"]

    @property
    def moments(self) -> Moments:
        """What the final mixture was made from."""
        return self._track.image

    def take_in(self, statistics: Statistics, resolution: float) -> None:
        """Carry on from a pass under `self.mixture` that an engine has made."""
        self._state["resolution"] = resolution
        self._advance(self._update, self.rule, self._track._replace(statistics=statistics), True)
        self.trace.append(float(self._state["objective"]))

    def run_compiled(self, engine: CpuEngine) -> None:
        """Make some passes over a small table, with no Python between them."""
        kernel, rows, gaps = engine.resident
        arguments = kernel, rows, gaps, self.hard, self._advance, self._update, self.rule
        loop = _compiled_loops.get((kernel, self._advance))
        if loop is None:
            types = (
                kernel._numba_type_,
                kernel.signature().args[0],
                *map(numba.typeof, arguments[2:]),
            )
            loop = Specialised(_iterate, *types, numba.typeof(self._track))
            _compiled_loops[kernel, self._advance] = loop
        n_made = loop(*arguments, self._track)
        self.trace += self._track.trace[:n_made].tolist()


def jobs_for(engine: Engine, shape: tuple[int, ...], n_jobs: int | None) -> int | None:
    """A climb on a tiny table is mostly Python, over which threads would only queue."""
    return 1 if isinstance(engine, CpuEngine) and engine.is_small(shape, 0.05) else n_jobs


def run(
    engine: Engine, climbs: Sequence[Climb], watch: Callable[[Climb], None] | None = None
) -> None:
    """Take every climb to its end. `watch` sees a climb after each stretch of passes."""
    if not climbs:
        return
    shape = climbs[0].mixture.shape
    # Several climbs keep the threads busy with no need to share out each pass.
    if isinstance(engine, CpuEngine) and engine.is_small(shape, 2 if len(climbs) == 1 else 16):

        def finish(climb: Climb) -> None:
            while climb.is_running:
                climb.run_compiled(engine)
                threads.check_interrupt()
                if watch:
                    watch(climb)

        n_jobs = engine.n_jobs if len(climbs) >= 8 else jobs_for(engine, shape, engine.n_jobs)
        threads.map_in_threads(finish, climbs, n_jobs)
        return
    while running := [climb for climb in climbs if climb.is_running]:
        if running[0].hard:
            passes = [engine.statistics(climb.mixture, hard=True) for climb in running]
        else:
            passes = engine.statistics_of_each([climb.mixture for climb in running])
        for climb, statistics in zip(running, passes, strict=True):
            climb.take_in(statistics, engine.resolution())
            if watch:
                watch(climb)
        threads.check_interrupt()


_compiled_steps: dict[Any, tuple[Specialised, Specialised]] = {}
_compiled_loops: dict[tuple[Specialised, Specialised], Specialised] = {}


def _specialise(update: Any, rule: Any, track: _Track) -> tuple[Specialised, Specialised]:
    rule_type = numba.typeof(rule)
    update = Specialised(update, rule_type, numba.typeof(track.point), numba.typeof(track.mixture))
    types = numba.typeof(update), rule_type, numba.typeof(track), numba.boolean
    return update, Specialised(_advance, *types)


@compiled_leaf
def _iterate(
    add_up: Any,
    rows: Any,
    gaps: Any,
    hard: bool,
    advance: Any,
    update: Any,
    rule: Any,
    track: _Track,
) -> int:
    for n_made in range(len(track.trace)):
        if track.state[0].status != Status.RUNNING:
            return n_made
        add_up(rows, track.mixture, hard, track.statistics, gaps)
        advance(update, rule, track, True)
        track.trace[n_made] = track.state[0].objective
    return len(track.trace)


@compiled_leaf
def _advance(update: Any, rule: Any, track: _Track, after_pass: bool) -> None:
    """Judge the pass just made, if any, and write the mixture for the next one."""
    state, point, image, mixture = track.state[0], track.point, track.image, track.mixture
    accelerated = track.history.latest.size > 0
    if after_pass:
        objective = track.statistics.log_likelihood[0] + state.penalty
        state.n_passes += 1
        accepted = not state.leaping or objective >= state.objective - state.resolution
        if state.leaping:
            damping = state.damping * (0.5 if accepted else 4.0)
            state.damping = min(max(damping, _LEAST_DAMPING), 1.0)
        if accepted:
            centre(track.statistics, mixture.means, image)
            if _has_arrived(state, track.changes, objective, accelerated):
                state.status = Status.CONVERGED.value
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
        state.status = Status.SINGULAR.value


@leaf
def _has_arrived(state: Any, changes: Array, objective: float, accelerated: bool) -> bool:
    """Record the objective of an accepted pass, and say whether to stop."""
    change, state.objective = abs(objective - state.objective), objective
    recent = 0.0
    for i in range(len(changes) - 1, -1, -1):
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
