"""From the parts of a large table to rows that a model can be fitted to, and questions on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from gaussmix.cli import data, results
from gaussmix.cli.data import NO_VALUES, NO_WEIGHT, Rows
from gaussmix.cli.large.source import Source, Tally
from gaussmix.cli.large.staging import Block, Stored, workplace
from gaussmix.cli.options import Roles
from gaussmix.cli.results import Section
from gaussmix.cli.terminal import counted, listed, note
from gaussmix.io._parts import Part

_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2**22
_OUTLIERS_NAMED = 12


class Staged(NamedTuple):
    """The training or the test rows. `rows` lacks their labels, and its X is not in memory."""

    rows: Rows
    stored: Stored
    n_rows: int
    label: str | None

    def sample(self, seed: int) -> Rows:
        """Rows drawn at random, for what only works in memory; all of them if they are few."""
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.rows.X.columns))
        blocks = self.stored.each(partial(_drawn, size / self.n_rows, seed))
        _, frames, labels, weights = zip(*blocks, strict=True)
        X, table = pd.concat(frames), self.rows.table
        if len(X) < self.n_rows:
            remark = f"labels and figures use {len(X):,} of {self.n_rows:,} rows, drawn at random"
            data.remark_on(table, remark)
        if table.lines is None:
            X.index -= 1
        else:
            X, table = X.reset_index(drop=True), replace(table, lines=pl.Series(X.index.to_numpy()))
        rows = Rows(table, X, weights=None if weights[0] is None else np.concatenate(weights))
        if self.label is None:
            return rows
        return rows._replace(labels=pd.Series(np.concatenate(labels), X.index, object, self.label))

    def clusters_in_use(self, model: Any) -> int:
        return len(set().union(*self.stored.each(partial(_clusters, model))))


class Training(NamedTuple):
    source: Source
    train: Staged
    test: Staged | None
    data_used: Section

    def outliers(self, model: Any) -> Section:
        count, places, several = 0, [], len(self.source.files) > 1
        for staged in filter(None, (self.train, self.test)):
            for name, found, lines in staged.stored.each(partial(_outliers, model)):
                count += found
                places += [f"{line} of {name}" if several else line for line in lines]
                del places[_OUTLIERS_NAMED:]
        more = f" and {count - len(places):,} more" * (count > len(places))
        where = f"{self.train.rows.unit}{'s' * (count > 1)} {listed(places)}{more}"
        return Section(f"{counted(count, 'outlier')}: {where}" if count else "", {})


@contextmanager
def open_training(
    source: Source, roles: Roles, holdout: float | None, seed: int
) -> Iterator[Training]:
    """Parse every part once, and keep its numbers for as long as the block lasts."""
    data.check_holdout(holdout)
    table = replace(source.first, notes=[])
    columns = list(data.training_rows(table, roles, labelled=False).X.columns)
    table = replace(table, name=source.name, first_row=0)
    label = None if roles.label is None else table.find(roles.label)
    is_float32 = all(part.float32_columns >= set(columns) for part in source.parts)
    no_values = np.empty((0, len(columns)), np.float32 if is_float32 else float)
    like = Block(
        source.name,
        pd.DataFrame(no_values, columns=columns),
        None if roles.label is None else pd.Categorical([]),
        None if roles.weights is None else np.empty(0),
    )
    stage = partial(_stage, roles._replace(columns=columns, exclude=None), like, holdout, seed)
    with workplace(source.scheduler) as place:
        tasks = list(enumerate(source.parts))
        (train, test), tallies = place.store(stage, tasks, [like, like])
        tally = Tally().absorb(tallies)
        counts = tally.counts
        for remark in tally.first_notes:
            note(remark)
        table.notes.extend(tally.first_notes)
        for lack in filter(counts.get, (NO_VALUES, NO_WEIGHT)):
            data.remark_on(table, f"left out {counted(counts[lack], 'row')} with {lack}")
        if holdout and not counts["test"]:
            raise ValueError(f"--holdout {holdout:g} leaves no row of {source.name} to test")

        def staged(stored: Stored, n_rows: int) -> Staged:
            return Staged(Rows(table, stored.X, None, stored.weights), stored, n_rows, label)

        weight = None if roles.weights is None else counts["weight"]
        yield Training(
            source,
            staged(train, counts["train"]),
            staged(test, counts["test"]) if holdout else None,
            results.describe_data(
                source.name, columns, counts["train"], counts["test"], weight, counts["blanks"]
            ),
        )


def _stage(
    roles: Roles, like: Block, holdout: float | None, seed: int, task: tuple[int, Part]
) -> tuple[list[Block], Tally]:
    """One part's training rows and test rows."""
    number, part = task
    table = part.read(spelled=roles.label is not None)
    tally = Tally.of(table)
    if not len(table):
        return [like, like], tally
    rows = data.training_rows(table, roles, labelled=False)
    values, lines = rows.X.to_numpy(like.X.dtypes.iloc[0]), rows.lines()
    if lines[-1] - lines[0] == len(lines) - 1:
        lines = pd.RangeIndex(lines[0], lines[-1] + 1)  # which takes no room
    labels = None if roles.label is None else pd.Categorical(table.spelled(roles.label))
    X = pd.DataFrame(values, lines, like.X.columns, copy=False)
    block, blanks = Block(part.name, X, labels, rows.weights), np.isnan(values).sum(axis=1)
    filled = blanks < X.shape[1]
    usable = filled if rows.weights is None else filled & (rows.weights > 0)
    held = np.random.default_rng([seed, number]).random(len(X)) < (holdout or 0)
    train, test = _taken(block, usable & ~held), _taken(block, usable & held)
    tally.counts.update(
        {NO_VALUES: int((~filled).sum()), NO_WEIGHT: int((filled & ~usable).sum())},
        train=len(train.X),
        test=len(test.X),
        blanks=int(blanks[usable & ~held].sum()),
        weight=0 if train.weights is None else train.weights.sum(),
    )
    return [train, test], tally


def _taken(block: Block, mask: Any) -> Block:
    if mask.all():
        return block
    return Block(block.name, *(None if field is None else field[mask] for field in block[1:]))


def _drawn(share: float, seed: int, block: Block) -> Block:
    rng = np.random.default_rng([seed, *block.X.index[:1], *Path(block.name).name.encode()])
    drawn = _taken(block, rng.random(len(block.X)) < share)
    return drawn._replace(X=drawn.X.astype(np.float64))


def _outliers(model: Any, block: Block) -> tuple[str, int, list[int]]:
    lines = block.X.index[model.is_outlier(block.X) if len(block.X) else []]
    return block.name, len(lines), lines[:_OUTLIERS_NAMED].tolist()


def _clusters(model: Any, block: Block) -> list[int]:
    return pd.unique(model.predict(block.X)).tolist() if len(block.X) else []
