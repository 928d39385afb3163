"""The one loop: an E-step and then `advance`, until every run has ended.

On small tables the cost is Python, so the engine takes whole stacks of runs in compiled code. On
large ones it is the pass, so the runs move in step and share it.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from gaussmix._numba.compiler import Specialised
from gaussmix._numba.jit import is_compiled
from gaussmix._numba.stacks import members
from gaussmix.engines import threads
from gaussmix.engines.base import EStep
from gaussmix.fitting.em.step import TRACE_LENGTH, RunState, Status, Stop, advance, new_states
from gaussmix.model import sharing
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.linalg import WIDE, serial_lapack
from gaussmix.model.statistics import Moments

Watch = Callable[[list[float], bool], None]  # sees a run's trace, and whether it has ended

_MOST_STACKED_CELLS = 2**16  # One fit that is kept holds on to its whole stack.
_STATUSES = {status.value: status for status in Status}


class RunStart(NamedTuple):
    """Where a run begins. It is never written to, so many runs can share one."""

    m_step: Any  # m_step(settings, moments, mixture), compiled or not
    settings: Any
    mixture: Mixture
    moments: Moments
    penalty: float = math.nan  # of the mixture; NaN to begin by updating it from the moments
    previous: float = -math.inf  # the objective before the first pass


class RunResult(NamedTuple):
    """Where a run ended."""

    settings: Any  # None if it ran side by side with others
    mixture: Mixture
    moments: Moments  # of the last accepted pass
    objective: float  # the penalised log-likelihood at the last accepted pass; -inf if singular
    status: Status
    trace: list[float]


def run(
    engines: Sequence[EStep],
    starts: Sequence[RunStart],
    stop: Stop,
    watch: Watch | None = None,
) -> list[RunResult]:
    """Take every run to its end, each on the rows of its engine."""
    is_wide = engines and engines[0].n_columns >= WIDE
    with serial_lapack(max(map(_matrix_size, starts)) if is_wide else 0):
        return _run(engines, starts, stop, watch)


def _run(
    engines: Sequence[EStep],
    starts: Sequence[RunStart],
    stop: Stop,
    watch: Watch | None,
) -> list[RunResult]:
    if groups := _stackable(engines, starts):
        stacks = [_Stack([starts[i] for i in group], stop, watch) for group in groups]
        engines[0].run_stacks(stacks, [[engines[i] for i in group] for group in groups])
        found: dict[int, RunResult] = {}
        for group, stack in zip(groups, stacks, strict=True):
            found.update(zip(group, stack.results(), strict=True))
        return [found[i] for i in range(len(starts))]
    if len(set(engines)) == 1:
        with sharing.through(functools.partial(threads.map_in_threads, n_jobs=engines[0].n_jobs)):
            return _run_in_step(engines[0], [_Stack([one], stop, watch) for one in starts])
    pairs = zip(engines, starts, strict=True)
    return [_run([engine], [start], stop, watch)[0] for engine, start in pairs]


def updated(start: RunStart) -> RunResult:
    """The first M-step alone, which needs no rows."""
    stack = _Stack([start], Stop(0, accelerate=False), None)
    with serial_lapack(_matrix_size(start)):
        stack.advance(stack.m_step, stack.first(), start.mixture.new_statistics(), False)
    return stack.results()[0]


class _Stack:
    """Runs with one shape and one M-step: an `engines.base.Stack`."""

    most_passes = TRACE_LENGTH

    def __init__(self, starts: Sequence[RunStart], stop: Stop, watch: Watch | None) -> None:
        self.states, self.like, self.watch = new_states(starts, stop), starts[0].mixture, watch
        self.traces: list[list[float]] = [[] for _ in starts]
        self.m_step, self.advance = _step_for(starts[0].m_step, self)

    def first(self) -> RunState:
        return next(iter(members(self.states)))

    def catch_up(self, span: slice) -> bool:
        """Extend these runs' traces by their latest passes. True if any is still running."""
        progress = self.states.progress[span]
        counts = progress["n_passes"].tolist()
        rings = progress["objectives"][:, : max(counts)].tolist()
        for trace, ring, count in zip(self.traces[span], rings, counts, strict=True):
            start = len(trace) % TRACE_LENGTH
            trace += ring[start : start + count - len(trace)]
        is_running = Status.RUNNING.value in progress["status"].tolist()
        if self.watch:
            self.watch(self.traces[span][-1], not is_running)
        return is_running

    def results(self) -> list[RunResult]:
        progress, settings, _, mixtures, images, *_ = self.states
        statuses = map(_STATUSES.__getitem__, progress["status"].tolist())
        # Only a final run's settings are ever read, and they are the slowest to take apart.
        alone = members(settings) if len(self.traces) == 1 else itertools.repeat(None)
        parts = alone, members(mixtures), members(images)
        return list(map(RunResult, *parts, progress["objective"].tolist(), statuses, self.traces))


def _run_in_step(engine: EStep, stacks: Sequence[_Stack]) -> list[RunResult]:
    running = [
        (stack, state)
        for stack in stacks
        if stack.advance(stack.m_step, state := stack.first(), stack.like.new_statistics(), False)
    ]
    while running:
        mixtures = [state.mixture for _, state in running]
        passes = engine.e_step_of_each(mixtures)
        for (stack, state), statistics in zip(running, passes, strict=True):
            state.progress["resolution"] = engine.resolution()
            stack.advance(stack.m_step, state, statistics, True)
        running = [(stack, state) for stack, state in running if stack.catch_up(slice(None))]
        threads.check_interrupt()
    return [stack.results()[0] for stack in stacks]


def _matrix_size(start: RunStart) -> int:
    """Of the largest that its M-step may give to LAPACK."""
    return start.mixture.shape[1 if is_compiled(start.m_step) else 2]


def _stackable(engines: Sequence[EStep], starts: Sequence[RunStart]) -> list[list[int]]:
    """The positions of the runs that can share each stack; none, unless every run can."""
    groups: dict[Hashable, list[int]] = {}
    for i, (m_step, settings, mixture, *_) in enumerate(starts):
        key = is_compiled(m_step) and engines[i].stack_key(mixture, len(starts) == 1)
        if not key:
            return []
        if len(starts) == 1:
            return [[0]]
        groups.setdefault((key, m_step, *filter(callable, settings)), []).append(i)
    return [
        group[first : first + most]
        for group in groups.values()
        for most in [max(1, _MOST_STACKED_CELLS // math.prod(starts[group[0]].mixture.shape))]
        for first in range(0, len(group), most)
    ]


# Numba is slow to type these arguments, so each M-step is looked up only once.
_steps: dict[Any, tuple[Specialised, Specialised]] = {}


def _step_for(m_step: Any, stack: _Stack) -> tuple[Any, Any]:
    """`m_step` and `advance`, for the members of such a stack."""
    if not is_compiled(m_step):
        return m_step, advance.py_func  # type: ignore[attr-defined]
    if m_step not in _steps:
        state, statistics = stack.first(), stack.like.new_statistics()
        typed = Specialised.like(m_step, *state[1:4])
        _steps[m_step] = typed, Specialised.like(advance, typed, state, statistics, True)
    return _steps[m_step]
