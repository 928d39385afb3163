"""The DATA of a command, as parts that each fit in memory. A small table is one part."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.cli.options import STANDARD, Reading
from gaussmix.cli.terminal import note
from gaussmix.io import Table, TableError, read_table
from gaussmix.io._parts import Part, find_files, find_parts

_MOST_PARTS_READ_WHOLE = 7  # about 250 MB of text, or 30 million cells
_MOST_NOTES, _MOST_NAMED = 5, 12


@dataclass(frozen=True)
class Places:
    """How many rows of some kind there are, and the part and the line of the first few."""

    count: int = 0
    first: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, part: int, mask: Any, line_of: Callable[[int], int]) -> "Places":
        rows = np.flatnonzero(mask)
        return cls(len(rows), tuple((part, int(line_of(row))) for row in rows[:_MOST_NAMED]))

    def __add__(self, other: "Places") -> "Places":
        first = sorted(self.first + other.first)[:_MOST_NAMED]
        return Places(self.count + other.count, tuple(first))


@dataclass
class Source:
    name: str
    parts: list[Part]
    first: Table  # the first part with rows, which settles the columns
    client: Any  # of a Dask cluster, whose workers read the parts; or None
    notes: list[str] = field(default_factory=list)  # all that the user has been told of it
    weights: str | None = None  # the column that holds them

    @property
    def is_whole(self) -> bool:
        """Whether all of it is in this process's memory."""
        return len(self.parts) == 1 and not self.client

    @property
    def unit(self) -> str:
        return "row" if self.first.lines is None else "line"

    def where(self, places: Places) -> str:
        """Such as "lines 3, 17", for a message."""
        several = self.parts[0].name != self.parts[-1].name
        named = [f"{line}" + f" of {self.parts[n].name}" * several for n, line in places.first]
        more = f" and {places.count - len(named):,} more" * (places.count > len(named))
        return f"{self.unit}{'s' * (places.count > 1)} {', '.join(named)}{more}"

    def remark(self, text: str, file: str | None = None) -> None:
        """Say it once, and keep it for the report."""
        kept = text if file in (None, self.name) else f"{Path(file or '').name}: {text}"
        if kept not in self.notes:
            self.notes.append(kept)
            note(f"{file or self.name}: {text}")

    def pass_on(self, remarks: Iterable[tuple[str, str]]) -> None:
        """What came up in reading the parts, and in which file. There may be thousands."""
        new = [each for each in dict.fromkeys(remarks) if each not in remarks_on(self.first)]
        for text, file in new[:_MOST_NOTES]:
            self.remark(text, file)
        if len(new) > _MOST_NOTES:
            self.remark(f"and {len(new) - _MOST_NOTES:,} more such notes")


def remarks_on(table: Table) -> list[tuple[str, str]]:
    return [(text, table.name) for text in table.notes]


def open_source(name: str, reading: Reading, client: Any) -> Source:
    options = reading._asdict()
    if reading.separator in ("tab", r"\t"):  # A tab is hard to type in a shell.
        options["separator"] = "\t"
    files = [] if name == STANDARD else [file for file in find_files(name) if file.is_file()]
    parts = [part for file in files for part in find_parts(file, name, **options)]
    is_small = files == [Path(name)] and len(parts) <= _MOST_PARTS_READ_WHOLE and not client
    if is_small or not files:  # Standard input and pipes can be read only once.
        whole = read_table(name, **options)
        name, parts = whole.name, [Part(whole.name, lambda: whole)]
    if (first := next(filter(len, (part.read() for part in parts)), None)) is None:
        raise TableError(f"{name}: there are no rows of data")
    source = Source(name, parts, first, client)
    for remark in remarks_on(first):
        source.remark(*remark)
    return source
