"""Writing the output: checked before the work begins, and each file whole or not at all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaussmix import persistence
from gaussmix._numba import jit
from gaussmix.cli import columns, terminal
from gaussmix.cli.dataset import Dataset
from gaussmix.cli.options import STANDARD, Outputs
from gaussmix.cli.source import Places, Source, remarks_on
from gaussmix.cli.terminal import WARNINGS, counted, listed, note
from gaussmix.cli.workers import mapped
from gaussmix.engines import queries
from gaussmix.engines.queries import ask
from gaussmix.io import TableError, atomic_write, check_output, output_format
from gaussmix.io._parts import Part, find_files, would_find
from gaussmix.io._write import with_added, write_pieces
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.fitted import Model
from gaussmix.model.margin import has_cutoffs

_SUFFIXES = {"plot": (".png", ".svg", ".pdf"), "report": (".html", ".htm")}


def check(paths: Mapping[str, str | None], inputs: Sequence[str | None]) -> None:
    """Refuse, by the name of its option, any output that cannot be written or would do harm."""
    if inputs.count(STANDARD) > 1:
        raise ValueError("only one table can come from standard input")
    sources = ["/dev/stdin" if name == STANDARD else name for name in inputs if name]
    files = [file for name in sources for file in find_files(name)]
    taken: dict[Path | str, str] = {}
    for option, path in paths.items():
        if path is None:
            continue
        if (target := path if path == STANDARD else Path(path).resolve()) in taken:
            place = "standard output" if path == STANDARD else path
            raise ValueError(f"--{taken[target]} and --{option} would both write to {place}")
        taken[target] = option
        if path == STANDARD:
            if option not in ("assign", "out", "json"):
                raise ValueError(f"--{option} needs the name of a file")
            continue
        if option in ("assign", "out", "profiles", "fit-table"):
            output_format(path)
        elif option in _SUFFIXES and Path(path).suffix.lower() not in _SUFFIXES[option]:
            raise ValueError(f"--{option} writes {' or '.join(_SUFFIXES[option])}; not {path}")
        check_output(path, files)
        for name in sources:
            if would_find(name, Path(path)):
                raise ValueError(
                    f"--{option} {path} would be read as part of {name} on the next run; "
                    "write it elsewhere"
                )


def write_all(
    wanted: Outputs,
    model: Model,
    train: Dataset,
    test: Dataset | None,
    seed: int,
    **extras: Any,
) -> None:
    """`extras` are for the report."""
    source = train.source
    if wanted.model:
        persistence.save(model, wanted.model)
        wrote(wanted.model, "the model")
    if wanted.assign:
        write_results(wanted.assign, model, source, train.columns, wanted.probabilities)
    if not (wanted.plot or wanted.report):
        return
    from gaussmix import plot  # Matplotlib is slow to import.

    shown = [rows.drawable(seed) for rows in (train, test) if rows]
    X, y, weights = shown[0]
    held_out = shown[1][:2] if test else None
    drawn = {"X": X, "y": y, "sample_weight": weights, "test": held_out}
    if wanted.plot:
        figure = plot.overview(model, **drawn)
        with atomic_write(wanted.plot) as file:
            figure.savefig(file, format=Path(wanted.plot).suffix[1:].lower(), dpi=150)
        wrote(wanted.plot, "the figure")
    if wanted.report:
        kind = "Clusters" if isinstance(model, FittedClustering) else "Components"
        kind = "Classes" if model.is_classifier else kind
        if not model.is_classifier:
            drawn["X"] = train.drawable(seed, others=True)[0]
        plot.report(
            model,
            path=wanted.report,
            title=f"{kind} in {Path(source.name).name}",
            notes=[*source.notes, f"Rows are numbered by their {source.unit} in the file."],
            warnings=WARNINGS,
            row_labels=np.concatenate([frame.index for frame, *_ in shown]).tolist(),
            **drawn,
            **extras,
        )
        wrote(wanted.report, "the report")


def write_results(
    path: str, model: Model, source: Source, found: list[str], probabilities: bool
) -> None:
    """Every row and column of the table, followed by what the model says of each row."""
    work = partial(_piece, path, model, found, probabilities, source.first.columns)
    written: list[_Piece] = []

    def cells() -> Iterator[pl.DataFrame]:
        numbers = range(len(source.parts))
        for run, piece in filter(None, mapped(source.client, work, numbers, source.parts)):
            written.append(piece)
            yield run

    with jit.as_in_a_new_process() if source.is_whole and terminal.owns_process else nullcontext():
        write_pieces(path, cells(), source.first.decimal == ",")
    source.pass_on(remark for piece in written for remark in piece.remarks)
    if (empty := sum((piece.empty for piece in written), Places())).count:
        note(f"{source.name}: no values to go by on {source.where(empty)}")
    for old, new in written[0].renamed.items():
        note(f"The input's column {old} is now called {new}.")
    n_rows, flagged = sum(each.n_rows for each in written), sum(each.flagged for each in written)
    wrote(path, counted(n_rows, "row") + f" ({counted(flagged, 'outlier')})" * bool(flagged))


def write_labels(path: str, model: Model, rows: Dataset, title: str) -> None:
    labels = partial(ask, queries.predict, model)
    runs = rows.each(lambda block: with_added(path, {title: labels(block.X)}, None)[0])
    write_pieces(path, runs, False, header=rows.source.first.has_header)
    wrote(path, counted(rows.n_rows, "label"))


def wrote(path: str, what: str) -> None:
    if path != STANDARD:
        note(f"Wrote {what} to {path}.")


class _Piece(NamedTuple):
    """What there is to say of one part, once it is written."""

    n_rows: int
    flagged: int
    empty: Places
    renamed: dict[str, str]
    remarks: list[tuple[str, str]]


def _piece(
    path: str,
    model: Model,
    found: list[str],
    probabilities: bool,
    order: list[str],
    number: int,
    part: Part,
) -> tuple[pl.DataFrame, _Piece] | None:
    if not len(table := part.read()):
        return None
    if odd := sorted(set(table.columns) ^ set(order)):
        raise TableError(f"{part.name} and the first file differ in the columns {listed(odd)}")
    X, words = columns.cells_for(table, found, model.words)
    added = _row_results(model, X, probabilities)
    cells, renamed = with_added(path, added, table)
    if table.columns != order:
        cells = cells[[*(renamed.get(name, name) for name in order), *added]]
    flagged, empty = (
        np.sum(added.get("outlier", 0)),
        Places.of(number, columns.is_empty(X), table.line),
    )
    unseen = [(text, table.name) for text in model.unseen(X, words)]
    return cells, _Piece(len(X), int(flagged), empty, renamed, remarks_on(table) + unseen)


def _row_results(model: Model, X: Any, probabilities: bool) -> dict[str, Any]:
    if model.targets:
        means, sds = ask(queries.regress, model, X, with_sd=True).swapaxes(0, 1)
        ends = [f"_{name}" * (len(model.targets) > 1) for name in model.targets]
        return {
            name + end: values[:, t]
            for t, end in enumerate(ends)
            for name, values in (("prediction", means), ("sd", sds))
        }
    added = {
        "class" if model.is_classifier else "cluster": ask(queries.predict, model, X),
        "probability": ask(queries.confidence, model, X),
        "log_density": ask(queries.score_samples, model, X),
        "outlier": ask(queries.is_outlier, model, X),
    }
    if has_cutoffs(model):
        added["cluster_by_cutoff"] = ask(queries.predict_by_cutoff, model, X)
    if probabilities:
        groups = model.classes if model.is_classifier else range(model.n_groups)
        names = (f"probability_{group}" for group in groups)
        added |= dict(zip(names, ask(queries.predict_proba, model, X).T, strict=True))
    return added
