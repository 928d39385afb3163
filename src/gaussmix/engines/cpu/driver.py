"""Whole stacks of runs on small tables, shared among the threads in compiled code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numba

from gaussmix._numba.compiler import Specialised
from gaussmix._numba.jit import compiled_leaf
from gaussmix._numba.member import member
from gaussmix.engines import threads
from gaussmix.engines.base import Stack
from gaussmix.engines.cpu.tiles import Block

# Work is in units of the least that is worth waking a thread for.
_OVERHEAD_OF_A_PASS, _MOST_WORK_IN_A_CALL = 0.01, 500
_PASSES_IN_A_SHORT_RUN = 8


class Tables(NamedTuple):
    """The rows of a stack's runs, and the kernel for them."""

    e_step: Specialised
    rows: Block  # a stack: of a table for each run, or of one for them all
    has_missing: bool | None
    work: float  # of one pass


def run(stacks: Sequence[Stack], tables: Sequence[Tables], n_jobs: int | None) -> None:
    def complete(task: tuple[Stack, Tables, range]) -> None:
        stack, rows, span = task
        scratch, limits = stack.like.new_statistics(), (span.start, span.stop, stack.most_passes)
        arguments = rows, stack.advance, stack.m_step, stack.states, scratch, *limits
        iterate = _specialised(*arguments)
        iterate(*arguments)
        while stack.catch_up(slice(span.start, span.stop)):
            threads.check_interrupt()
            iterate(*arguments)

    pairs = zip(stacks, tables, strict=True)
    tasks = [(*pair, span) for pair in pairs for span in _spans(*pair, n_jobs)]
    threads.map_in_threads(complete, tasks, n_jobs)


def _spans(stack: Stack, tables: Tables, n_jobs: int | None) -> list[range]:
    """Runs enough to wake a thread for, and few enough to share out evenly and to interrupt."""
    count, work = len(stack.traces), tables.work + _OVERHEAD_OF_A_PASS
    least = max(1, int(1 / (_PASSES_IN_A_SHORT_RUN * work)))
    n_threads = threads.threads_for(count // least, n_jobs)
    share = count if n_threads == 1 else count // (4 * n_threads)
    length = max(least, min(share, int(_MOST_WORK_IN_A_CALL / (stack.most_passes * work))))
    return [range(first, min(first + length, count)) for first in range(0, count, length)]


_loops: dict[tuple[Specialised, Specialised], Specialised] = {}  # Numba is slow to type these.


def _specialised(tables: Tables, advance: Specialised, *rest: Any) -> Specialised:
    if (key := (tables.e_step, advance)) not in _loops:
        rows = tables.e_step.signature().args[0]  # of any memory order, writable or not
        types = list(map(numba.typeof, tables))
        types[1] = numba.types.NamedTuple([f.copy(ndim=f.ndim + 1) for f in rows], Block)
        others = map(numba.typeof, (advance, *rest))
        _loops[key] = Specialised(_iterate, numba.types.NamedTuple(types, Tables), *others)
    return _loops[key]


@compiled_leaf
def _iterate(
    tables: Tables,
    advance: Any,
    m_step: Any,
    states: Any,
    statistics: Any,
    first: int,
    last: int,
    most_passes: int,
) -> None:
    for i in range(first, last):
        rows, state = member(tables.rows, i % len(tables.rows.values)), member(states, i)
        n_passes = 0
        while advance(m_step, state, statistics, n_passes > 0) and n_passes < most_passes:
            tables.e_step(rows, state.mixture, False, statistics, tables.has_missing, None)
            n_passes += 1
