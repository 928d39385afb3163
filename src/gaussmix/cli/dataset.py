"""From the parts of a table to rows that a model is fitted to or tested on."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaussmix.cli import columns
from gaussmix.cli.options import Kinds, Selection
from gaussmix.cli.source import Places, Source, remarks_on
from gaussmix.cli.stores import Block, Stage, store_for
from gaussmix.cli.terminal import counted, listed
from gaussmix.cli.workers import Result, mapped
from gaussmix.io import Table, TableError
from gaussmix.io._parts import Part
from gaussmix.io._table import folded
from gaussmix.io._variables import distinct_words, find_variables, variable
from gaussmix.model.encoding import CATEGORY, INFLATED, NUMBER, SKEWED
from gaussmix.model.statistics import Array
from gaussmix.model.tables import Variables

NO_LABEL = ""
_LACKS: dict[str, Callable[[Block], Any]] = {  # why a row may be left out
    "no values": lambda block: columns.is_empty(block.X),
    "a weight of 0": lambda block: block.weights is not None and block.weights == 0,
    "no label": lambda block: block.has_label(NO_LABEL),
}
UNINFORMATIVE, UNLABELLED = ("no values", "a weight of 0"), ("no label",)
_KINDS = CATEGORY, NUMBER, SKEWED, INFLATED  # as in `Kinds`
_MOST_LABELS = 100_000
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2**22
_RUN = 2**14  # rows drawn from at a time, so that a draw needs little memory


@dataclass
class Tally:
    """What a block holds, or several blocks."""

    strata: Counter[str] = field(default_factory=Counter)  # rows by label
    blanks: int = 0
    left_out: dict[str, Places] = field(default_factory=lambda: defaultdict(Places))
    labels_left_out: set[str] = field(default_factory=set)
    remarks: list[tuple[str, str]] = field(default_factory=list)

    def absorb(self, other: "Tally") -> None:
        self.strata.update(other.strata)
        self.blanks += other.blanks
        self.labels_left_out |= other.labels_left_out
        self.remarks += other.remarks
        for lack, places in other.left_out.items():
            self.left_out[lack] += places


class _Roles(NamedTuple):
    """How each part is read."""

    columns: list[str]
    features: Callable[[Table], Array]
    label: str | None
    weights: str | None
    lacks: Sequence[str]


class Dataset:
    """Rows in a store. A fit takes them as one table; all else goes block by block."""

    variables: Variables | None = None

    def __init__(
        self,
        source: Source,
        columns: list[str],
        label: str | None,
        stage: Stage[Tally],
        *items: Any,
    ) -> None:
        self.source, self.columns, self.label = source, columns, label
        self.store, self.total, self._strata = store_for(source), Tally(), []
        for tally in self.store.fill(stage, *items):
            self.total.absorb(tally)
            self._strata += [tally.strata] * bool(tally.strata)
            if len(self.total.strata) > _MOST_LABELS:
                raise self.too_many_labels()
        self.n_rows = self.total.strata.total()
        self.classes = {name: n for name, n in self.total.strata.most_common() if name != NO_LABEL}

    def each(self, work: Callable[..., Result], *first: Any) -> Iterator[Result]:
        """`work(*first, block)` for every block."""
        return mapped(self.source.client, partial(work, *first), self.store.blocks())

    def find(self, test: Callable[..., Any], *first: Any) -> Places:
        """The rows for which `test(*first, block)` holds."""
        return sum(self.each(_found, partial(test, *first)), Places())

    def split(
        self, share: float | None, seed: int, by_class: bool = False
    ) -> tuple["Dataset", "Dataset | None"]:
        """Training rows, and a random share for testing. Each class keeps a row to train on."""
        if share is None:
            return self, None
        test, train = (self._drawn(share, seed, by_class, side) for side in (True, False))
        if not test.n_rows:
            rows = counted(self.n_rows, "row")
            raise ValueError(f"--holdout {share:g} of {rows} leaves none to test")
        return train, test

    def drawable(
        self, seed: int, others: bool = False, everything: bool = False
    ) -> tuple[Any, Any, Array | None]:
        """X, labels and weights for pandas: all, if they are in memory or few; else a random draw.

        The index holds their lines. With `others`, X also has the columns that were not fitted.
        """
        import pandas as pd

        rows, size = self, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.columns))
        if self.n_rows > size and not (self.source.is_whole or everything):
            drawn = f"{size:,} of {self.n_rows:,} rows, drawn at random"
            self.source.remark(f"profiles and figures use {drawn}")
            rows = self._drawn(size / self.n_rows, seed, False, True)
        _, values, lines, labels, weights = zip(*rows.each(_same), strict=True)
        index, y = np.concatenate(lines, dtype=np.int64), None
        X = pd.DataFrame(np.concatenate(values, dtype=np.float64), index, self.columns, copy=False)
        if others:
            left = {*self.columns, self.source.weights}
            found = rows.each(_other_columns, self.source.parts, self.label, left)
            X = pd.concat([X, pd.concat(map(pd.DataFrame, found, lines)).set_axis(index)], axis=1)
        if self.label is not None:
            name = self.label if self.source.first.has_header else None
            y = pd.Series(np.concatenate([each.to_numpy() for each in labels]), index, object, name)
            y = y.mask(y == NO_LABEL)
        return X, y, None if weights[0] is None else np.concatenate(weights)

    def too_many_labels(self) -> ValueError:
        count, rows = len(self.total.strata), self.total.strata.total()
        return ValueError(
            f"{self.source.name}, column {self.label!r}: {count:,} different labels on {rows:,} "
            "rows look like measurements or identifiers, not classes"
        )

    def check_labels(self) -> None:
        if not self.classes:
            raise TableError(f"{self.source.name}: the column {self.label!r} holds no labels")
        spellings: dict[str, str] = {}
        for label in self.classes:  # The rarer spelling is the likelier slip.
            if (usual := spellings.setdefault(folded(label).rstrip("."), label)) != label:
                part, line = self.find(methodcaller("has_label", label)).first[0]
                place = f"{self.source.parts[part].name}, {self.source.unit} {line}"
                slip = f"{label!r} counts as a class apart from {usual!r}"
                warnings.warn(f"{place}, column {self.label!r}: {slip}", stacklevel=1)
                break

    def _drawn(self, share: float, seed: int, by_class: bool, side: bool) -> "Dataset":
        """The rows that a draw takes, or leaves. It does not depend on how the table is cut."""
        totals: dict[Any, int] = self.classes if by_class else {None: self.n_rows}
        streams = {name: (seed, number) for number, name in enumerate(sorted(totals))}
        before, plans = Counter[Any](), []
        for counts in self._strata:
            strata: Any = counts if by_class else {None: counts.total()}
            drawn = [name for name in strata if name in totals]
            plans.append({name: _Draw(streams[name], totals[name], before[name]) for name in drawn})
            before.update(strata)
        stage = partial(_take_drawn, share, side)
        rows = Dataset(self.source, self.columns, self.label, stage, self.store.blocks(), plans)
        rows.variables = self.variables
        return rows


def read_training(
    source: Source,
    selection: Selection,
    label: str | None,
    lacks: Sequence[str] = UNINFORMATIVE,
    kinds: Kinds | None = None,
    keep_codes: bool = False,
) -> Dataset:
    """The rows that have something to teach a model, in the columns that were asked for.

    Without `kinds`, the model takes nothing but plain numbers.
    """
    first, special = source.first, [name for name in (label, selection.weights) if name is not None]
    chosen = columns.split_names(first, selection.columns) if selection.columns else None
    excluded, variables = special + columns.split_names(first, selection.exclude), None
    if kinds is None:
        values, names, left_out = columns.cells(first, chosen, excluded)
    else:
        names, variables = _variables(source, chosen, excluded, kinds, keep_codes)
        left_out = dict(variables.left_out)
    source.weights = selection.weights and first.find(selection.weights)
    if left_out:
        source.remark(f"left out {listed([f'{name} ({why})' for name, why in left_out.items()])}")
    is_float32 = all(part.float32_columns.issuperset(names) for part in source.parts)
    words = variables and variables.words
    dtype = np.float32 if is_float32 else np.float64
    is_parsed = source.is_whole and kinds is None
    features = (lambda _: values) if is_parsed else partial(_features, names, words, dtype)
    rows = _read(source, _Roles(names, features, label, selection.weights, lacks))
    rows.variables = variables
    return rows


def read_like(source: Source, train: Dataset, label: str | None) -> Dataset:
    """Every row, in the columns of the training rows."""
    words = train.variables and train.variables.words
    found = columns.matching(
        source.first, train.columns, len(train.columns), None, words is not None
    )
    features = partial(_features, found, words, np.float64)
    return _read(source, _Roles(train.columns, features, label, None, ()))


def _variables(
    source: Source, chosen: list[str] | None, excluded: list[str], kinds: Kinds, keep_codes: bool
) -> tuple[list[str], Variables]:
    first, asked = source.first, dict[str, str]()
    are_all_plain = kinds.numeric == ["*"]
    for kind, given in zip(
        _KINDS, kinds._replace(numeric=None) if are_all_plain else kinds, strict=True
    ):
        for name in first.find_all(columns.split_names(first, given)):
            if asked.setdefault(name, kind) != kind:
                raise ValueError(f"the column {name!r} cannot be both {asked[name]} and {kind}")
    names, words, left_out = find_variables(
        first, chosen, excluded, asked, keep_codes and not are_all_plain
    )
    if unused := [name for name in asked if name not in names]:
        raise ValueError(f"the column {unused[0]!r} is given a model, but is not among those used")
    if words and len(source.parts) > 1:
        texts = [names[j] for j in words]
        found = zip(*mapped(source.client, partial(_words, texts), source.parts), strict=True)
        words = {j: sorted(set().union(*each)) for j, each in zip(words, found, strict=True)}
    asked = dict.fromkeys(names if are_all_plain else (), NUMBER) | asked
    return names, Variables({names.index(n): kind for n, kind in asked.items()}, words, left_out)


def _words(names: list[str], part: Part) -> list[set[str]]:
    return distinct_words(part.read(), names)


def _read(source: Source, roles: _Roles) -> Dataset:
    numbers = range(len(source.parts))
    if roles.label is not None:
        roles = roles._replace(label=source.first.find(roles.label))
    rows = Dataset(
        source, roles.columns, roles.label, partial(_parse, roles), numbers, source.parts
    )
    source.pass_on(rows.total.remarks)
    if not rows.n_rows:
        raise TableError(f"{source.name}: every row has {' or '.join(rows.total.left_out)}")
    for lack, places in rows.total.left_out.items():
        count = counted(places.count, "row")
        source.remark(f"left out {count} with {lack} ({source.where(places)})")
    return rows


def _features(found: list[str], words: Any, dtype: type, table: Table) -> Array:
    return columns.cells_for(table, found, words)[0].astype(dtype, copy=False)


def _lines(table: Table) -> Array:
    if table.lines is not None:
        return table.lines[: len(table)].to_numpy()
    end = table.line(len(table))
    return np.arange(table.line(0), end, dtype=np.min_scalar_type(end))


def _parse(roles: _Roles, number: int, part: Part) -> tuple[Block | None, Tally]:
    table = part.read()
    tally = Tally(remarks=remarks_on(table))
    if not len(table):
        return None, tally
    block = Block(
        number,
        roles.features(table),
        _lines(table),
        None if roles.label is None else table.text(roles.label).cast(pl.Categorical),
        None if roles.weights is None else columns.weights(table, roles.weights),
    )
    for lack in roles.lacks:
        if np.any(unfit := _LACKS[lack](block)):
            tally.left_out[lack] = block.places(unfit)
            if block.labels is not None:
                tally.labels_left_out.update(block.labels.filter(unfit).unique())
            block = block.take(~unfit)
    return _tallied(block, tally)


def _tallied(block: Block, tally: Tally) -> tuple[Block | None, Tally]:
    labels = block.labels
    counts = (
        [(NO_LABEL, len(block.X))] if labels is None else labels.alias("").value_counts().rows()
    )
    tally.strata = +Counter(dict(sorted(counts)))
    tally.blanks = int(np.count_nonzero(np.isnan(block.X)))
    return block if len(block.X) else None, tally


class _Draw(NamedTuple):
    """Of a stratum's rows, for one block."""

    stream: tuple[int, int]
    total: int
    before: int  # how many lie in earlier blocks

    def mask(self, share: float, count: int) -> Any:
        """Each run of the stratum gives its share, from a random stream of its own."""
        runs = []
        for start in range(self.before - self.before % _RUN, self.before + count, _RUN):
            stop = min(start + _RUN, self.total)
            size = min(round(share * stop), self.total - 1) - round(share * start)
            rng = np.random.default_rng([*self.stream, start])
            runs.append(np.zeros(stop - start, bool))
            runs[-1][rng.choice(stop - start, size, replace=False)] = True
        return np.concatenate(runs)[self.before % _RUN :][:count]


def _take_drawn(
    share: float, side: bool, block: Block, plan: dict[str | None, _Draw]
) -> tuple[Block | None, Tally]:
    drawn = np.zeros(len(block.X), bool)
    for name, draw in plan.items():
        members = slice(None) if name is None else block.has_label(name)
        drawn[members] = draw.mask(share, len(drawn[members]))
    return _tallied(block.take(drawn == side), Tally())


def _other_columns(
    parts: list[Part], label: str | None, left: set[str | None], block: Block
) -> dict[str, Any]:
    table, lines = parts[block.part].read(), block.lines
    rows = lines - table.line(0) if table.lines is None else table.lines.search_sorted(lines)
    found = {}
    for name in (name for name in table.columns if name not in left):
        if name == label:
            found[name] = table.text(name).replace(NO_LABEL, None).to_numpy()[rows]
        elif (cells := variable(table, name)) is not None:
            found[name] = cells[rows]
    return found


def _found(test: Callable[[Block], Any], block: Block) -> Places:
    return block.places(test(block))


def _same(block: Block) -> Block:
    return block
