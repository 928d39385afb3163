"""Where rows wait between passes, so that a file is parsed once: memory, disk or a Dask cluster."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from operator import attrgetter, itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaussmix.cli.source import Places, Source
from gaussmix.cli.workers import Result
from gaussmix.model.statistics import Array

Stage = Callable[..., tuple["Block | None", Result]]  # rows to keep, if any, and facts about them


class Block(NamedTuple):
    """Some rows of one part of a table."""

    part: int
    X: Array
    lines: Array  # in its file
    labels: Any = None  # a polars Series of categories
    weights: Any = None

    def places(self, mask: Any) -> Places:
        return Places.of(self.part, mask, self.lines.__getitem__)

    def take(self, mask: Any) -> "Block":
        if mask.all():
            return self
        labels = None if self.labels is None else self.labels.filter(mask)
        weights = None if self.weights is None else self.weights[mask]
        return Block(self.part, self.X[mask], self.lines[mask], labels, weights)

    def has_label(self, label: str) -> Array:
        return (self.labels == label).to_numpy()

    def codes(self, classes: Sequence[str]) -> Array:
        """Each row's position among the classes, or -1."""
        positions = self.labels.cast(pl.Enum(classes), strict=False).to_physical()
        return positions.cast(pl.Int32).fill_null(-1).to_numpy()


class Store:
    """Keeps one block in memory. `X`, `weights` and `codes` are arrays of all the rows."""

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

    def codes(self, classes: Sequence[str]) -> Any:
        return np.concatenate([block.codes(classes) for block in self.blocks()])

    def frame(self, columns: list[str]) -> Any:
        """`X` for an estimator."""
        import pandas as pd

        return pd.DataFrame(self.X, columns=columns, copy=False)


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
                    rest = pickle.dumps((block.part, block.lines, block.labels))
                    _append(files, [values.data, weights, rest])
                    self._kept.append((slice(n_rows, n_rows := n_rows + len(values)), start))
                yield facts
            if n_rows:
                self.X = np.memmap(files[0], values.dtype, "r", shape=(n_rows, values.shape[1]))
                self.weights = np.memmap(files[1], float, "r") if weights else None
                self._rest = np.memmap(files[2], mode="r")

    def blocks(self) -> Iterator[Block]:
        for rows, start in self._kept:
            part, lines, labels = pickle.loads(self._rest[start:].data)
            weights = None if self.weights is None else self.weights[rows]
            yield Block(part, self.X[rows], lines, labels, weights)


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
        client = self._client
        self._lengths: list[int] = []
        staged = client.map(stage, *map(list, items), pure=False)
        blocks = client.map(itemgetter(0), staged, pure=False)
        reports = client.map(
            lambda found: (found[0] and len(found[0].X), found[1]), staged, pure=False
        )
        del staged  # or the workers would count, and spill, each block twice
        for block, report in zip(blocks, reports, strict=True):
            length, facts = report.result()  # in order, to name the first fault
            if length:
                self._kept.append(block)
                self._lengths.append(length)
            yield facts
        if self._kept:
            like = client.submit(_emptied, self._kept[0], pure=False).result()
            self.X = self._lazily(attrgetter("X"), like.X)
            if like.weights is not None:
                self.weights = self._lazily(attrgetter("weights"), like.weights)

    def codes(self, classes: Sequence[str]) -> Any:
        return self._lazily(methodcaller("codes", classes), np.empty(0, np.int32))

    def frame(self, columns: list[str]) -> Any:
        return self.X.to_dask_dataframe(columns)

    def _lazily(self, field: Callable[[Block], Any], like: Array) -> Any:
        import dask
        import dask.array as da

        pairs = zip(map(dask.delayed(field), self._kept), self._lengths, strict=True)
        blocks = [da.from_delayed(x, (n, *like.shape[1:]), like.dtype) for x, n in pairs]
        return dask.optimize(da.concatenate(blocks))[0]


def store_for(source: Source) -> Store:
    kind = ClusterStore if source.client else Store if source.is_whole else DiskStore
    return kind(source.client)


def _emptied(block: Block) -> Block:
    return block.take(np.zeros(len(block.X), bool))
