"""The one iteration loop, a pass and then a step, with a driver for small tables and one for large.

On small tables the cost is Python, so whole stacks of climbs run in compiled code. On large ones
it is the pass, so the climbs move in step and share it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numba

from gaussmix._jit import Specialised, compiled_leaf
from gaussmix._stacks import member, members, stacked
from gaussmix.engines import threads
from gaussmix.engines.base import Engine
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.cpu.tiles import Rows
from gaussmix.fitting.climb import TRACE_LENGTH, Status, Stop, Track, advance, new_tracks
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Moments

Watch = Callable[[list[float], bool], None]  # sees a climb's trace, and whether it has ended

_MOST_STACKED_CELLS = 2**16  # One fit that is kept holds on to its whole stack.
_STATUSES = {status.value: status for status in Status}


class Outset(NamedTuple):
    """Where a climb begins. It is never written to, so many climbs can share one."""

    update: Any  # update(rule, moments, mixture)
    rule: Any
    mixture: Mixture
    moments: Moments
    penalty: float = math.nan  # of the mixture; NaN to begin by updating it from the moments
    previous: float = -math.inf  # the objective before the first pass


class Climb(NamedTuple):
    """Where a climb ended."""

    rule: Any
    mixture: Mixture
    moments: Moments  # what the mixture was made from
    objective: float  # the penalised log-likelihood at the last accepted pass; -inf if singular
    status: Status
    trace: list[float]


def run(
    rows: Engine | Sequence[Engine],
    outsets: Sequence[Outset],
    stop: Stop,
    watch: Watch | None = None,
    hard: bool = False,
) -> list[Climb]:
    """Take every climb to its end, on the same rows or each on its own table.

    Such tables must have one size, and all have blanks or none.
    """
    if not outsets:
        return []
    engines = [rows] * len(outsets) if isinstance(rows, Engine) else rows
    # Several climbs keep the threads busy with no need to share out each pass.
    first, blocks = engines[0], 16 if len(outsets) > 1 else 2
    if isinstance(first, CpuEngine) and first.is_small(outsets[0].mixture.shape, blocks):
        return _run_stacked(engines, outsets, stop, watch, hard)
    if isinstance(rows, Engine):
        return _run_in_step(rows, outsets, stop, watch, hard)
    pairs = zip(rows, outsets, strict=True)
    return [run(engine, [outset], stop, watch, hard)[0] for engine, outset in pairs]


def updated(outset: Outset) -> Climb:
    """The first update alone, which needs no rows."""
    stack = _Stack([outset], Stop(0, accelerate=False))
    stack.advance(stack.update, *stack.first())
    return stack.climbs()[0]


class _Stack:
    """Climbs with one shape and one kind of update."""

    _steps: dict[Any, tuple[Specialised, Specialised]] = {}  # noqa: RUF012 (one per process)

    def __init__(self, outsets: Sequence[Outset], stop: Stop) -> None:
        update, self.rules, *starts = stacked(outsets)
        self.tracks = new_tracks(*starts, stop)  # type: ignore[arg-type, call-arg]
        self.traces: list[list[float]] = [[] for _ in outsets]
        if update not in self._steps:
            rule, track = map(numba.typeof, self.first())
            fields = dict(zip(track.fields, track, strict=True))
            step = Specialised(update, rule, fields["point"], fields["mixture"])
            self._steps[update] = step, Specialised(advance, numba.typeof(step), rule, track)
        self.update, self.advance = self._steps[update]

    def first(self) -> tuple[Any, Track]:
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

    def climbs(self) -> list[Climb]:
        states, _, mixtures, _, images, _ = self.tracks
        statuses = map(_STATUSES.__getitem__, states["status"].tolist())
        parts = map(members, (self.rules, mixtures, images))
        return list(map(Climb, *parts, states["objective"].tolist(), statuses, self.traces))


def _run_in_step(
    engine: Engine, outsets: Sequence[Outset], stop: Stop, watch: Watch | None, hard: bool
) -> list[Climb]:
    stacks = [_Stack([outset], stop) for outset in outsets]
    running = [(stack, *stack.first()) for stack in stacks]
    for stack, rule, track in running:
        if track.state["status"] == Status.UNBEGUN:
            stack.advance(stack.update, rule, track)
    while running := [one for one in running if one[2].state["status"] == Status.RUNNING]:
        mixtures = [track.mixture for _, _, track in running]
        if hard:
            passes = [engine.statistics(mixture, hard=True) for mixture in mixtures]
        else:
            passes = engine.statistics_of_each(mixtures)
        for (stack, rule, track), statistics in zip(running, passes, strict=True):
            track.state["resolution"] = engine.resolution()
            stack.advance(stack.update, rule, track._replace(statistics=statistics))
            stack.catch_up(slice(None), watch)
        threads.check_interrupt()
    return [stack.climbs()[0] for stack in stacks]


def _run_stacked(
    engines: Sequence[Any], outsets: Sequence[Outset], stop: Stop, watch: Watch | None, hard: bool
) -> list[Climb]:
    engine: CpuEngine = engines[0]
    add_up, gaps = engine.pass_kernel
    groups = list(_alike(outsets))
    stacks = [_Stack([outsets[i] for i in group], stop) for group in groups]
    jobs = []
    for group, stack in zip(groups, stacks, strict=True):
        tables = _tables([engines[i] for i in group])
        arguments = add_up, tables, gaps, hard, stack.advance, stack.update, stack.rules
        length = engine.climbs_per_task(len(group), outsets[group[0]].mixture.shape)
        jobs += [(stack, arguments, slice(i, i + length)) for i in range(0, len(group), length)]

    def finish(job: tuple[_Stack, tuple[Any, ...], slice]) -> None:
        stack, arguments, span = job
        arguments += stack.tracks, span.start, min(span.stop, len(stack.traces))
        iterate = _specialised_loop(arguments)
        iterate(*arguments)
        while stack.catch_up(span, watch):
            threads.check_interrupt()
            iterate(*arguments)

    threads.map_in_threads(finish, jobs, engine.n_jobs)
    found: dict[int, Climb] = {}
    for group, stack in zip(groups, stacks, strict=True):
        found.update(zip(group, stack.climbs(), strict=True))
    return [found[i] for i in range(len(outsets))]


def _tables(engines: list[CpuEngine]) -> Rows:
    """A stack of their rows: of just one, and no copy, if they are all the same."""
    if engines.count(engines[0]) == len(engines):
        return Rows(*(field[None] for field in engines[0].resident))
    return stacked([engine.resident for engine in engines])


def _alike(outsets: Sequence[Outset]) -> Iterator[list[int]]:
    """The positions of outsets that can share a stack."""
    groups: dict[tuple[Any, tuple[int, ...]], list[int]] = {}
    for i, outset in enumerate(outsets):
        groups.setdefault((outset.rule.estimate, outset.mixture.shape), []).append(i)
    for (_, shape), group in groups.items():
        most = max(1, _MOST_STACKED_CELLS // math.prod(shape))
        yield from (group[first : first + most] for first in range(0, len(group), most))


_loops: dict[tuple[Specialised, Specialised], Specialised] = {}


def _specialised_loop(arguments: tuple[Any, ...]) -> Specialised:
    add_up, _, _, _, step, *_ = arguments
    if (add_up, step) not in _loops:
        types = list(map(numba.typeof, arguments))
        rows = add_up.signature().args[0]  # of any memory order, writable or not
        fields = [field.copy(ndim=field.ndim + 1) for field in rows]
        types[1] = numba.types.NamedTuple(fields, rows.instance_class)
        _loops[add_up, step] = Specialised(_iterate, *types)
    return _loops[add_up, step]


@compiled_leaf
def _iterate(
    add_up: Any,
    tables: Any,
    gaps: Any,
    hard: bool,
    advance: Any,
    update: Any,
    rules: Any,
    tracks: Track,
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
                add_up(rows, track.mixture, hard, track.statistics, gaps)
            advance(update, rule, track)
