"""The one iteration loop, a pass and then a step, with a driver for small tables and one for large.

On small tables the cost is Python, so whole stacks of climbs run in compiled code. On large ones
it is the pass, so the climbs move in step and share it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numba

from gaussmix._numba.jit import Specialised, compiled_leaf
from gaussmix._numba.stacks import member, members, stacked
from gaussmix.engines import threads
from gaussmix.engines.base import Engine
from gaussmix.engines.cpu.engine import CpuEngine, stacked_tables
from gaussmix.engines.cpu.tiles import Block
from gaussmix.fitting.em.step import TRACE_LENGTH, RunState, Status, Stop, advance, new_tracks
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Moments

Watch = Callable[[list[float], bool], None]  # sees a climb's trace, and whether it has ended

_MOST_STACKED_CELLS = 2**16  # One fit that is kept holds on to its whole stack.
# In units of `CpuEngine.work`. Several climbs keep the threads busy without sharing out each pass.
_MOST_WORK_ALONE, _MOST_WORK_AMONG_SEVERAL = 2, 16
_OVERHEAD_OF_A_PASS, _MOST_WORK_IN_A_CALL = 0.01, 500
_PASSES_IN_A_SHORT_CLIMB = 8
_STATUSES = {status.value: status for status in Status}


class RunStart(NamedTuple):
    """Where a climb begins. It is never written to, so many climbs can share one."""

    update: Any  # update(rule, moments, mixture)
    rule: Any
    mixture: Mixture
    moments: Moments
    penalty: float = math.nan  # of the mixture; NaN to begin by updating it from the moments
    previous: float = -math.inf  # the objective before the first pass


class RunResult(NamedTuple):
    """Where a climb ended."""

    rule: Any
    mixture: Mixture
    moments: Moments  # of the last accepted pass
    objective: float  # the penalised log-likelihood at the last accepted pass; -inf if singular
    status: Status
    trace: list[float]


def run(
    engines: Sequence[Engine],
    outsets: Sequence[RunStart],
    stop: Stop,
    watch: Watch | None = None,
    hard: bool = False,
) -> list[RunResult]:
    """Take every climb to its end, each on the rows of its engine."""
    if not outsets:
        return []
    largest = max({outset.mixture.shape for outset in outsets}, key=math.prod)
    most_work = _MOST_WORK_AMONG_SEVERAL if len(outsets) > 1 else _MOST_WORK_ALONE
    if all(isinstance(e, CpuEngine) and e.is_small(largest, most_work) for e in set(engines)):
        return _run_stacked(engines, outsets, stop, watch, hard)
    if len(set(engines)) == 1:
        return _run_in_step(engines[0], outsets, stop, watch, hard)
    pairs = zip(engines, outsets, strict=True)
    return [run([engine], [outset], stop, watch, hard)[0] for engine, outset in pairs]


def updated(outset: RunStart) -> RunResult:
    """The first update alone, which needs no rows."""
    stack = _Stack([outset], Stop(0, accelerate=False))
    stack.advance(stack.update, *stack.first())
    return stack.climbs()[0]


class _Stack:
    """Climbs with one shape and one kind of update."""

    def __init__(self, outsets: Sequence[RunStart], stop: Stop) -> None:
        update, self.rules, mixtures, moments, penalties, previous = stacked(outsets)
        self.tracks = new_tracks(mixtures, moments, penalties, previous, stop)
        self.traces: list[list[float]] = [[] for _ in outsets]
        self.update, self.advance = _specialised_step(update, self)

    def first(self) -> tuple[Any, RunState]:
        return next(zip(members(self.rules), members(self.tracks), strict=False))

    def catch_up(self, span: slice, watch: Watch | None) -> bool:
        """Extend these climbs' traces by their latest passes. True if any is still running."""
        states = self.tracks.state[span]
        statuses, n_passes = states["status"].tolist(), states["n_passes"].tolist()
        for trace, ring, count in zip(self.traces[span], states["trace"], n_passes, strict=True):
            start = len(trace) % TRACE_LENGTH
            trace += ring[start : start + count - len(trace)].tolist()
        is_running = Status.RUNNING.value in statuses
        if watch:
            watch(self.traces[span][-1], not is_running)
        return is_running

    def climbs(self) -> list[RunResult]:
        states = self.tracks.state
        statuses = map(_STATUSES.__getitem__, states["status"].tolist())
        parts = map(members, (self.rules, self.tracks.mixture, self.tracks.image))
        return list(map(RunResult, *parts, states["objective"].tolist(), statuses, self.traces))


def _run_in_step(
    engine: Engine, outsets: Sequence[RunStart], stop: Stop, watch: Watch | None, hard: bool
) -> list[RunResult]:
    stacks = [_Stack([outset], stop) for outset in outsets]
    running = [(stack, *stack.first()) for stack in stacks]
    for stack, rule, track in running:
        if track.state["status"] == Status.UNBEGUN:
            stack.advance(stack.update, rule, track)
    while running := [one for one in running if one[2].state["status"] == Status.RUNNING]:
        mixtures = [track.mixture for _, _, track in running]
        if hard:
            passes = [engine.e_step(mixture, hard=True) for mixture in mixtures]
        else:
            passes = engine.e_step_of_each(mixtures)
        for (stack, rule, track), statistics in zip(running, passes, strict=True):
            track.state["resolution"] = engine.resolution()
            stack.advance(stack.update, rule, track._replace(statistics=statistics))
            stack.catch_up(slice(None), watch)
        threads.check_interrupt()
    return [stack.climbs()[0] for stack in stacks]


class _Call(NamedTuple):
    """The arguments of `_iterate`."""

    e_step: Specialised
    tables: Block
    has_missing: bool | None
    hard: bool
    advance: Specialised
    update: Specialised
    rules: Any
    tracks: RunState
    first: int
    last: int


def _run_stacked(
    engines: Sequence[Any], outsets: Sequence[RunStart], stop: Stop, watch: Watch | None, hard: bool
) -> list[RunResult]:
    groups = list(_alike(engines, outsets))
    stacks = [_Stack([outsets[i] for i in group], stop) for group in groups]
    tasks = []
    for group, stack in zip(groups, stacks, strict=True):
        tables = stacked_tables([engines[i] for i in group])
        shared = *tables, hard, stack.advance, stack.update, stack.rules, stack.tracks
        count = len(group)
        step = _climbs_per_task(engines[group[0]], outsets[group[0]].mixture.shape, count)
        tasks += [(stack, _Call(*shared, i, min(i + step, count))) for i in range(0, count, step)]

    def complete(task: tuple[_Stack, _Call]) -> None:
        stack, call = task
        iterate = _specialised_loop(call)
        iterate(*call)
        while stack.catch_up(slice(call.first, call.last), watch):
            threads.check_interrupt()
            iterate(*call)

    threads.map_in_threads(complete, tasks, engines[0].n_jobs)
    found: dict[int, RunResult] = {}
    for group, stack in zip(groups, stacks, strict=True):
        found.update(zip(group, stack.climbs(), strict=True))
    return [found[i] for i in range(len(outsets))]


def _alike(engines: Sequence[CpuEngine], outsets: Sequence[RunStart]) -> Iterator[list[int]]:
    """The positions of climbs that can share a stack."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for i, (engine, outset) in enumerate(zip(engines, outsets, strict=True)):
        kind = outset.mixture.shape, outset.rule.estimate, engine.n_rows, len(engine.weights)
        groups.setdefault(kind, []).append(i)
    for (shape, *_), group in groups.items():
        most = max(1, _MOST_STACKED_CELLS // math.prod(shape))
        yield from (group[first : first + most] for first in range(0, len(group), most))


def _climbs_per_task(engine: CpuEngine, shape: tuple[int, ...], count: int) -> int:
    """Enough to wake a thread for, and few enough to share out evenly and to interrupt."""
    work = engine.work(shape) + _OVERHEAD_OF_A_PASS
    least = max(1, int(1 / (_PASSES_IN_A_SHORT_CLIMB * work)))
    n_threads = threads.threads_for(count // least, engine.n_jobs)
    share = count if n_threads == 1 else count // (4 * n_threads)
    return max(least, min(share, int(_MOST_WORK_IN_A_CALL / (TRACE_LENGTH * work))))


# Numba is slow to type these arguments, so each combination is looked up only once.
_steps: dict[Any, tuple[Specialised, Specialised]] = {}
_loops: dict[tuple[Specialised, Specialised], Specialised] = {}


def _specialised_step(update: Any, stack: _Stack) -> tuple[Specialised, Specialised]:
    """`update` and `advance`, for the members of such a stack."""
    if update not in _steps:
        rule, track = stack.first()
        typed = Specialised(update, *map(numba.typeof, (rule, track.point, track.mixture)))
        _steps[update] = typed, Specialised(advance, *map(numba.typeof, (typed, rule, track)))
    return _steps[update]


def _specialised_loop(call: _Call) -> Specialised:
    if (key := (call.e_step, call.advance)) not in _loops:
        rows = call.e_step.signature().args[0]  # of any memory order, writable or not
        tables = numba.types.NamedTuple([field.copy(ndim=field.ndim + 1) for field in rows], Block)
        types = _Call._make(map(numba.typeof, call))._replace(tables=tables)
        _loops[key] = Specialised(_iterate, *types)
    return _loops[key]


@compiled_leaf
def _iterate(
    e_step: Any,
    tables: Any,
    has_missing: Any,
    hard: bool,
    advance: Any,
    update: Any,
    rules: Any,
    tracks: RunState,
    first: int,
    last: int,
) -> None:
    """Run some climbs of a stack, each until it ends or has filled the ring of its trace."""
    for i in range(first, last):
        rows = member(tables, i % len(tables.values))
        rule, track = member(rules, i), member(tracks, i)
        full = track.state.n_passes + TRACE_LENGTH
        while track.state.status <= Status.RUNNING.value and track.state.n_passes < full:
            if track.state.status == Status.RUNNING:
                e_step(rows, track.mixture, hard, track.statistics, has_missing)
            advance(update, rule, track)
