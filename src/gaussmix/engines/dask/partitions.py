"""Task graphs over arrays that are cut into the same partitions of whole rows."""

import functools
import itertools
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_async
from distributed import Client
from distributed.system import MEMORY_LIMIT

from gaussmix.engines import threads
from gaussmix.engines.dask import frames
from gaussmix.model.statistics import Array

Result = TypeVar("Result")

_FAN_IN = 16
# Dask spills from 0.6 of a worker's memory on, and a classifier keeps a second copy by class.
_MEMORY_SHARE = 0.3


def reduce(
    work: Callable[..., Result],
    merge: Callable[[list[Result]], Result],
    arrays: Sequence[Any],
    notes: Mapping[int, Any],
    n_jobs: int | None,
) -> Result:
    """Merge `work(note, *blocks)` over the partitions that have a note.

    The tree is fixed, so the result depends on neither the workers nor their timing. A task runs
    again if its worker dies, so neither function may change its arguments.
    """
    name = _unique("pass")
    layer = _tasks(name, work, arrays, notes)
    level = [(name, partition) for partition in notes]
    while len(level) > 1:
        groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
        name = _unique("merge")
        level = [(name, index) for index in range(len(groups))]
        layer |= {key: (merge, group) for key, group in zip(level, groups, strict=True)}
    graph = HighLevelGraph.from_collections(name, layer, arrays)
    return Delayed(level[0], graph, layer=name).compute(**_options(n_jobs))


def collect(
    work: Callable[..., Result],
    arrays: Sequence[da.Array],
    notes: Mapping[int, Any],
    n_jobs: int | None,
) -> list[Result]:
    """The small result of `work(note, *blocks)` for each partition that has a note."""
    return reduce(lambda *given: [work(*given)], _chained, arrays, notes, n_jobs)


def mapped(
    work: Callable[..., Array],
    collections: Sequence[Any],
    like: Array,
    notes: Sequence[Any] | None = None,
    lengths: Sequence[float] | None = None,
) -> da.Array:
    """The lazy array of `work(note, *blocks)`, whose rows have the shape and type of `like`'s.

    By default a note is the partition's number, and no partition changes its length.
    """
    first = collections[0]
    name = _unique("rows" if isinstance(first, da.Array) else "frame")
    by_partition = dict(enumerate(range(first.npartitions) if notes is None else notes))
    layer = _tasks(name, work, collections, by_partition, like.ndim)
    graph: Any
    if isinstance(first, da.Array):
        graph, own = HighLevelGraph.from_collections(name, layer, collections), first.chunks[0]
    else:
        graph, own = {**first.__dask_graph__(), **layer}, (np.nan,) * first.npartitions
    return da.Array(graph, name, (tuple(lengths or own), *zip(like.shape[1:])), meta=like[:0])


def of_whole_rows(data: Any) -> Any:
    """An array or frame whose partitions hold every column, with its graph optimised once."""
    if not isinstance(data, da.Array):
        return frames.repeatable(data)
    if np.isnan(data.shape[1:]).any():
        data = data.copy().compute_chunk_sizes()
    if any(count > 1 for count in data.numblocks[1:]):
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1), method="tasks")
    return data if _is_from_a_frame(data) else dask.optimize(data)[0]


def padded(array: Any, count: int) -> da.Array:
    """The same rows in `count` partitions, of which the new ones are empty."""
    like = np.empty((0, *array.shape[1:]), array.dtype)
    name, keys = _unique("padded"), list(flatten(array.__dask_keys__()))
    blocks = keys + [like] * (count - len(keys))
    layer: Any = {(name, i, *[0] * (array.ndim - 1)): block for i, block in enumerate(blocks)}
    graph = HighLevelGraph.from_collections(name, layer, [array])
    return da.Array(graph, name, ((np.nan,) * count, *array.chunks[1:]), meta=like)


def check_repeatable(array: da.Array) -> None:
    """Once Dask has made an array of a shuffled frame, it is too late to fix its order."""
    if not _is_from_a_frame(array) and frames.holds_a_shuffle(array.dask):
        raise ValueError(
            "An array made from a merged, shuffled or re-indexed Dask frame has its rows in a new "
            "order each time it is computed, so it cannot be paired with labels or weights. "
            "Pass the frame's columns themselves, or persist() the frame first."
        )


def measured(array: da.Array, n_jobs: int | None) -> da.Array:
    """The array with the length of each partition known, which may take a pass."""
    if not np.isnan(array.shape[0]):
        return array
    every = dict.fromkeys(range(array.npartitions))
    return with_lengths(array, collect(lambda _, block: len(block), [array], every, n_jobs))


def with_lengths(array: da.Array, lengths: Sequence[int]) -> da.Array:
    return da.Array(array.dask, array.name, (tuple(lengths), *array.chunks[1:]), meta=array._meta)


def aligned(array: Any, rows: da.Array) -> da.Array:
    """A measured or NumPy array with one entry per row, cut into the partitions of `rows`."""
    check_repeatable(rows)
    chunks = (rows.chunks[0], *zip(array.shape[1:]))
    if isinstance(array, da.Array):
        check_repeatable(array)
        return array.rechunk(chunks, method="tasks")
    return da.from_array(array, chunks, name=_unique("host"))


def starts(array: da.Array) -> list[int | None]:
    """The first row of each partition; None from the first unknown length on."""
    firsts = itertools.accumulate(array.chunks[0][:-1], initial=0)
    return [None if np.isnan(first) else int(first) for first in firsts]


def fit_in_memory(array: da.Array) -> bool:
    """Whether the rows are worth keeping, as opposed to reading them again on each pass."""
    limits = [MEMORY_LIMIT]
    if client := _client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [worker["memory_limit"] or MEMORY_LIMIT for worker in workers] or limits
    return bool(array.nbytes <= sum(limits) * dask.config.get("gaussmix.keep", _MEMORY_SHARE))


def kept(arrays: Sequence[da.Array], n_jobs: int | None) -> list[da.Array]:
    return list(dask.persist(*arrays, **_options(n_jobs)))


def _tasks(
    name: str,
    work: Callable[..., Any],
    collections: Sequence[Any],
    notes: Mapping[int, Any],
    ndim: int = 1,
) -> dict[Any, Any]:
    """Each task carries the parameters: as a node of their own, they would draw rows to them."""
    keys = [list(flatten(collection.__dask_keys__())) for collection in collections]
    return {
        (name, partition, *[0] * (ndim - 1)): (
            functools.partial(work, note),
            *(own[partition] for own in keys),
        )
        for partition, note in notes.items()
    }


def _is_from_a_frame(array: da.Array) -> bool:
    """Whether `mapped` took its rows from a frame, whose plan `of_whole_rows` made repeatable."""
    return any(str(layer).startswith("gaussmix-frame") for layer in array.dask.layers)


def _chained(lists: list[list[Result]]) -> list[Result]:
    return list(itertools.chain.from_iterable(lists))


def _unique(kind: str) -> str:
    return f"gaussmix-{kind}-{uuid.uuid4().hex}"


def _client() -> Client | None:
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def _options(n_jobs: int | None) -> dict[str, Any]:
    n_threads = threads.thread_count(n_jobs)
    local: dict[str, Any] = {} if _client() else {"num_workers": n_threads}
    if get_scheduler() is None:  # Dask's own pool closes when the main thread ends.
        local = {"scheduler": functools.partial(get_async, threads.submit, n_threads)}
    return {"optimize_graph": False, **local}
