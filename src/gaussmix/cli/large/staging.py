"""Where the rows of a large table wait between passes, so that each file is parsed only once."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import attrgetter
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from gaussmix.engines.threads import serially

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_CONNECT = 10


class Block(NamedTuple):
    """The usable rows of one part. The index of X holds their lines in the file."""

    name: str
    X: pd.DataFrame
    labels: pd.Categorical | None
    weights: Any


class Stored(NamedTuple):
    """Some blocks, as the one table that an estimator takes."""

    X: Any
    weights: Any
    each: Callable[[Callable[[Block], Any]], Iterator[Any]]  # a function's result for every block


# From a part to one block for each table to be stored, and a few facts for the caller.
Stage = Callable[[Any], tuple[Sequence[Block], Any]]


class Disk:
    """This machine: rows go to temporary files without names, which no crash leaves behind."""

    def __init__(self, files: ExitStack) -> None:
        self._files = files

    def in_order(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map(work, items)

    def store(
        self, stage: Stage, parts: Sequence[Any], like: Sequence[Block]
    ) -> tuple[list[Stored], list[Any]]:
        spools, facts = [_Spool(self._new_file, block) for block in like], []
        for blocks, found in map(stage, parts):
            facts.append(found)
            for spool, block in zip(spools, blocks, strict=True):
                spool.append(block)
        return [spool.stored() for spool in spools], facts

    def _new_file(self) -> IO[bytes]:
        return self._files.enter_context(tempfile.TemporaryFile())


class _Spool:
    def __init__(self, new_file: Callable[[], IO[bytes]], like: Block) -> None:
        self._like = like
        self._values, self._weights, self._rest = (new_file() for _ in range(3))
        self._ends = [0]

    def append(self, block: Block) -> None:
        try:
            self._values.write(np.ascontiguousarray(block.X).ravel().data)
            self._weights.write(b"" if block.weights is None else block.weights.tobytes())
            pickle.dump((block.name, block.X.index, block.labels), self._rest)
        except OSError as error:
            raise OSError(
                f"cannot hold the rows in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a folder with more room"
            ) from error
        self._ends.append(self._ends[-1] + len(block.X))

    def stored(self) -> Stored:
        like = self._like
        values = self._mapped(self._values, like.X.to_numpy())
        weights = None if like.weights is None else self._mapped(self._weights, like.weights)

        def each(work: Callable[[Block], Result]) -> Iterator[Result]:
            self._rest.seek(0)
            for rows in map(slice, self._ends, self._ends[1:]):
                name, lines, labels = pickle.load(self._rest)
                X = pd.DataFrame(values[rows], lines, like.X.columns, copy=False)
                yield work(Block(name, X, labels, None if weights is None else weights[rows]))

        return Stored(pd.DataFrame(values, columns=like.X.columns, copy=False), weights, each)

    def _mapped(self, file: IO[bytes], like: Any) -> Any:
        file.flush()
        shape = (self._ends[-1], *like.shape[1:])
        return np.memmap(file, like.dtype, "r", shape=shape) if shape[0] else like


class Cluster:
    """Dask workers, which read the files themselves and keep the rows."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def in_order(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Only a few results are under way at a time, so they need not fit in memory together."""
        client = self._client
        ahead, waiting = 2 * sum(client.nthreads().values()), []
        shared = client.submit(_same, work, pure=False)
        for item in items:
            waiting.append(client.submit(_call, shared, item, pure=False))
            if len(waiting) > ahead:
                yield waiting.pop(0).result()
        while waiting:
            yield waiting.pop(0).result()

    def store(
        self, stage: Stage, parts: Sequence[Any], like: Sequence[Block]
    ) -> tuple[list[Stored], list[Any]]:
        staged = self._client.map(stage, parts, pure=False)
        facts = self._client.map(lambda found: found[1], staged, pure=False)
        tables = [
            self._client.map(lambda found, i=i: found[0][i], staged, pure=False)
            for i in range(len(like))
        ]
        del staged  # or the workers would count, and spill, each block twice
        facts = [future.result() for future in facts]  # in order, to name the first fault
        return list(map(self._stored, tables, like)), facts

    def _stored(self, blocks: list[Any], like: Block) -> Stored:
        import dask.array as da
        import dask.dataframe as dd
        from dask import delayed

        frames = [delayed(attrgetter("X"))(block) for block in blocks]
        X, weights = dd.from_delayed(frames, like.X, verify_meta=False), None
        if like.weights is not None:
            runs = (delayed(attrgetter("weights"))(block) for block in blocks)
            weights = da.concatenate([da.from_delayed(run, (np.nan,), float) for run in runs])
        return Stored(X, weights, partial(self.in_order, items=blocks))


@contextmanager
def workplace(scheduler: str | None) -> Iterator[Disk | Cluster]:
    if scheduler is None:
        with ExitStack() as files:
            yield Disk(files)
        return
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask. Install the extra gaussmix[dask].") from None
    try:
        # A default client that fails to connect would stay the default.
        client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    # The workers hold the rows already, so the engine need not keep them as well.
    with client, dask.config.set({"scheduler": client, "gaussmix.keep": 0}):
        yield Cluster(client)


def _same(value: Item) -> Item:
    return value


def _call(work: Callable[[Item], Result], item: Item) -> Result:
    with serially():
        return work(item)
