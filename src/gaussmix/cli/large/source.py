"""Which data are read in parts, and what is said about them afterwards."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gaussmix.cli import data, outputs
from gaussmix.cli.options import Reading
from gaussmix.io import Table, TableError
from gaussmix.io._parts import Part, find_files, find_parts

_MOST_PARTS_IN_MEMORY = 7  # about 250 MB of text, or 30 million cells
_MOST_NOTES = 5


class Source(NamedTuple):
    name: str
    files: list[str]
    parts: list[Part]
    first: Table  # the first rows, which settle the columns
    scheduler: str | None


@dataclass
class Tally:
    """What came up in some parts, to be told once and not for each of them."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table) -> "Tally":
        return cls(notes=[f"{table.name}: {remark}" for remark in table.notes])

    def absorb(self, others: Iterable["Tally"]) -> "Tally":
        for other in others:
            self.counts.update(other.counts)
            self.notes += other.notes
        return self

    @property
    def first_notes(self) -> list[str]:
        more = len(self.notes) - _MOST_NOTES
        return self.notes[:_MOST_NOTES] + [f"and {more:,} more such notes"] * (more > 0)


def source_of(name: str, reading: Reading, scheduler: str | None) -> Source | None:
    """None for a table that is simply read whole."""
    files = [] if name == outputs.STANDARD else find_files(name)
    if not (files and files[0].is_file()):
        if scheduler and (not files or files[0].exists()):
            raise ValueError("--scheduler needs files, which the workers read for themselves")
        return None
    parts = [part for file in files for part in find_parts(file, **data.reading_options(reading))]
    if files == [Path(name)] and len(parts) <= _MOST_PARTS_IN_MEMORY and not scheduler:
        return None
    if (first := next(filter(len, map(Part.read, parts)), None)) is None:
        raise TableError(f"{name}: there are no rows of data")
    return Source(name, list(map(str, files)), parts, first, scheduler)
