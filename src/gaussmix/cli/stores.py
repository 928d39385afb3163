"""Where rows wait between passes, so that a file is parsed once: memory, disk or a Dask cluster."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaussmix.cli.source import Places, Source
from gaussmix.cli.workers import Result

Stage = Callable[..., tuple["Block | None", Result]]  # rows to keep, if any, and facts about them


class Block(NamedTuple):
    """Some rows of one part of a table. The index of X holds their lines in its file."""

    part: int
    X: pd.DataFrame
    labels: Any = None  # a Categorical
    weights: Any = None

    def places(self, mask: Any) -> Places:
        return Places.of(self.part, mask, self.X.index.__getitem__)

    def take(self, mask: Any) -> "Block":
        if mask.all():
            return self
        return Block(self.part, *(None if field is None else field[mask] for field in self[1:]))


class Store:
    """Keeps one block in memory. `X`, `weights` and `labels` are what an estimator takes."""

    X: Any = None
    weights: Any = None

    def __init__(self, client: Any) -> None:
        self._client = client
        self._kept: list[Any] = []

    def fill(self, stage: Stage[Result], *items: Iterable[Any]) -> Iterator[Result]:
        """As `map`, but keep the blocks and yield only the facts."""
        for block, facts in map(stage, *items):
            if block:
                self._kept, self.X, self.weights = [block], block.X, block.weights
            yield facts

    def blocks(self) -> Iterator[Any]:
        """Items for `mapped` or `fill`, whose work gets each as a `Block`."""
        return iter(self._kept)

    def labels(self) -> Any:
        return pd.api.types.union_categoricals([block.labels for block in self.blocks()])


class DiskStore(Store):
    """Memory maps of files without names, which no crash leaves behind."""

    def fill(self, stage: Stage[Result], *items: Iterable[Any]) -> Iterator[Result]:
        n_rows = 0
        with ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
            for block, facts in map(stage, *items):
                if block:
                    values, start = np.ascontiguousarray(block.X), files[2].tell()
                    weights = b"" if block.weights is None else block.weights.tobytes()
                    rest = pickle.dumps((block.part, block.X.index, block.labels))
                    _append(files, [values.data, weights, rest])
                    self._kept.append((slice(n_rows, n_rows := n_rows + len(values)), start))
                    columns, dtype = block.X.columns, values.dtype
                yield facts
            if n_rows:
                self._values = np.memmap(files[0], dtype, "r", shape=(n_rows, len(columns)))
                self.X = pd.DataFrame(self._values, columns=columns, copy=False)
                self.weights = np.memmap(files[1], float, "r") if weights else None
                self._rest = np.memmap(files[2], mode="r")

    def blocks(self) -> Iterator[Block]:
        for rows, start in self._kept:
            part, lines, labels = pickle.loads(self._rest[start:].data)
            X = pd.DataFrame(self._values[rows], lines, self.X.columns, copy=False)
            yield Block(part, X, labels, None if self.weights is None else self.weights[rows])


def _append(files: list[Any], contents: list[Any]) -> None:
    try:
        for file, content in zip(files, contents, strict=True):
            file.write(content)
            file.flush()
    except OSError as error:
        raise OSError(
            f"cannot hold the rows in {tempfile.gettempdir()}: {error.strerror}; "
            "set TMPDIR to a folder with more room"
        ) from error


class ClusterStore(Store):
    """Dask workers, which read the files themselves and keep the rows."""

    def fill(self, stage: Stage[Result], *items: Iterable[Any]) -> Iterator[Result]:
        import dask.dataframe as dd

        client = self._client
        staged = client.map(stage, *map(list, items), pure=False)
        blocks = client.map(itemgetter(0), staged, pure=False)
        reports = client.map(lambda found: (bool(found[0]), found[1]), staged, pure=False)
        del staged  # or the workers would count, and spill, each block twice
        for block, report in zip(blocks, reports, strict=True):
            has_rows, facts = report.result()  # in order, to name the first fault
            self._kept += [block] * has_rows
            yield facts
        if self._kept:
            like = client.submit(_emptied, self._kept[0], pure=False).result()
            self.X = dd.from_delayed(self._lazily(attrgetter("X")), like.X, verify_meta=False)
            if like.weights is not None:
                self.weights = self._vector(attrgetter("weights"), float)

    def labels(self) -> Any:
        return self._vector(lambda block: np.asarray(block.labels, object), object)

    def _lazily(self, field: Callable[[Block], Any]) -> list[Any]:
        from dask import delayed

        return list(map(delayed(field), self._kept))

    def _vector(self, field: Callable[[Block], Any], dtype: type) -> Any:
        import dask.array as da

        return da.concatenate([da.from_delayed(x, (np.nan,), dtype) for x in self._lazily(field)])


def store_for(source: Source) -> Store:
    kind = ClusterStore if source.client else Store if source.is_whole else DiskStore
    return kind(source.client)


def _emptied(block: Block) -> Block:
    return block.take(np.zeros(len(block.X), bool))
