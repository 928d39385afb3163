"""One thread pool for the process, used so that results never depend on the number of threads."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from gaussmix._blas import thread_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_local = threading.local()


@functools.cache
def _usable_cores() -> int:
    import joblib  # A few predictions take less time than this.

    return joblib.cpu_count()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="gaussmix")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.


def submit(work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Start the work on another thread; or do it now, if Python will start no more of them."""
    future: Future[Result] = Future()
    unclaimed = threading.Lock()  # A pool that fails to grow has queued the work all the same.

    def run() -> None:
        if unclaimed.acquire(blocking=False) and future.set_running_or_notify_cancel():
            try:
                future.set_result(work(*arguments))
            except BaseException as error:
                future.set_exception(error)

    try:
        _pool().submit(run)
    except RuntimeError:  # Pools close when the main thread ends, though other threads carry on.
        try:
            threading.Thread(target=run, name="gaussmix").start()
        except RuntimeError:
            run()
    return future


def thread_count(n_jobs: int | None) -> int:
    """None obeys the limits set for native libraries; -1 is all cores, -2 all but one."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)
    limits = [_usable_cores(), *thread_limits()]
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdigit():
        limits.append(int(requested))
    return max(1, min(limits))


def threads_for(n_items: int, n_jobs: int | None) -> int:
    """How many `for_each` would use here. Nested calls run serially."""
    nested = getattr(_local, "stop", None) is not None
    return 1 if nested or n_items < 2 else min(thread_count(n_jobs), n_items)


def for_each(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    consume: Callable[[Result], object],
) -> None:
    """Do the work in parallel, and hand each result to `consume` in the order of the items.

    The calling thread works too, so it notices Ctrl-C between items.
    """
    n_threads = threads_for(len(items), n_jobs)
    if n_threads == 1:
        for item in items:
            consume(work(item))
            check_interrupt()
        return
    queue, lock, stop = iter(enumerate(items)), threading.Lock(), threading.Event()
    finished: dict[int, Result] = {}
    n_consumed = 0

    def drain() -> None:
        nonlocal n_consumed
        _local.stop = stop
        try:
            while not stop.is_set():
                with lock:
                    task = next(queue, None)
                if task is None:
                    return
                result = work(task[1])
                with lock:
                    finished[task[0]] = result
                    while n_consumed in finished:
                        consume(finished.pop(n_consumed))
                        n_consumed += 1
        except _Abandoned:
            pass
        except BaseException:
            stop.set()
            raise
        finally:
            _local.stop = None

    helpers = [submit(drain) for _ in range(n_threads - 1)]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        stop.set()


def map_in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    if len(items) == 1:
        check_interrupt()
        return [work(items[0])]
    results: list[Result] = []
    for_each(work, items, n_jobs, results.append)
    return results


def random_streams(rng: np.random.Generator, count: int) -> list[np.random.Generator]:
    """One for each task. A user's own generator may be unable to spawn, so it only seeds them."""
    return np.random.default_rng(rng.integers(2**63)).spawn(count)


@contextmanager
def serially() -> Iterator[None]:
    """For a task of another scheduler, which keeps the cores busy already."""
    outer = getattr(_local, "stop", None)
    _local.stop = outer or threading.Event()
    try:
        yield
    finally:
        _local.stop = outer


class _Abandoned(BaseException):
    """Another thread of the same `for_each` failed or was interrupted."""


def check_interrupt() -> None:
    """Long work on a helper thread calls this now and then, since only the main one sees Ctrl-C."""
    stop = getattr(_local, "stop", None)
    if stop is not None and stop.is_set():
        raise _Abandoned
