"""Writing the output: checked before the work begins, and each file whole or not at all."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.cli.data import NO_LABEL, Rows, empty_rows
from gaussmix.cli.options import Outputs
from gaussmix.cli.terminal import counted, note
from gaussmix.estimators.kinds import is_classifier, is_regressor
from gaussmix.io import atomic_write, check_output, output_format, write_table

STANDARD = "-"  # input or output
_TABLES = ("assign", "out")
_SUFFIXES = {"plot": (".png", ".svg", ".pdf"), "report": (".html", ".htm")}


def check(
    paths: Mapping[str, str | None], inputs: Sequence[str | None], as_json: bool = False
) -> None:
    """Refuse, by the name of its option, any output that cannot be written or would do harm."""
    if inputs.count(STANDARD) > 1:
        raise ValueError("only one table can come from standard input")
    sources = ["/dev/stdin" if name == STANDARD else name for name in inputs if name]
    taken: dict[Path | str, str] = {STANDARD: "json"} if as_json else {}
    for option, path in paths.items():
        if path is None:
            continue
        target = path if path == STANDARD else Path(path).resolve()
        if taken.setdefault(target, option) != option:
            place = "standard output" if path == STANDARD else path
            raise ValueError(f"--{taken[target]} and --{option} would both write to {place}")
        if option in _TABLES:
            output_format(path)
        elif path == STANDARD:
            raise ValueError(f"--{option} needs the name of a file")
        elif option in _SUFFIXES and Path(path).suffix.lower() not in _SUFFIXES[option]:
            raise ValueError(f"--{option} writes {' or '.join(_SUFFIXES[option])}; not {path}")
        check_output(path, sources)


def write_all(
    paths: Outputs, model: Any, everything: Rows, train: Rows, test: Rows | None, **extras: Any
) -> None:
    """`extras` are for the report."""
    if paths.model:
        model.save(paths.model)
        wrote(paths.model, "the model")
    if paths.assign:
        write_results(paths.assign, model, everything)
    if paths.plot:
        _write_plot(paths.plot, model, train, test)
    if paths.report:
        _write_report(paths.report, model, train, test, extras)


def write_results(path: str, model: Any, rows: Rows) -> None:
    """Every row and column of the table, followed by what the model says of each row."""
    if (empty := empty_rows(rows.X)).any():
        note(f"{rows.table.name}: no values to go by on {rows.take(empty).where()}")
    added = row_results(model, rows.X)
    note_renamed(write_table(path, added, rows.table))
    wrote_results(path, len(rows.X), int(np.sum(added.get("outlier", 0))))


def row_results(model: Any, X: Any) -> dict[str, Any]:
    if is_regressor(model):
        means, sds = (values.reshape(len(X), -1) for values in model.predict(X, return_std=True))
        ends = [f"_{name}" * (model.n_outputs_ > 1) for name in model.target_names_]
        return {
            name + end: values[:, t]
            for t, end in enumerate(ends)
            for name, values in (("prediction", means), ("sd", sds))
        }
    return {
        "class" if is_classifier(model) else "cluster": model.predict(X),
        "probability": model.predict_proba(X).max(axis=1),
        "log_density": model.score_samples(X),
        "outlier": model.is_outlier(X),
    }


def note_renamed(renamed: Mapping[str, str]) -> None:
    for old, new in renamed.items():
        note(f"The input's column {old} is now called {new}.")


def wrote_results(path: str, n_rows: int, flagged: int) -> None:
    wrote(path, counted(n_rows, "row") + f" ({counted(flagged, 'outlier')})" * bool(flagged))


def wrote(path: str, what: str) -> None:
    if path != STANDARD:
        note(f"Wrote {what} to {path}.")


def _write_plot(path: str, model: Any, train: Rows, test: Rows | None) -> None:
    from gaussmix import plot  # Matplotlib is slow to import.

    figure = plot.overview(model, **_drawn(train, test))
    with atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=150)
    wrote(path, "the figure")


def _write_report(
    path: str, model: Any, train: Rows, test: Rows | None, extras: dict[str, Any]
) -> None:
    from gaussmix import plot

    kind = "Classes" if is_classifier(model) else "Clusters"
    plot.report(
        model,
        path=path,
        **_drawn(train, test),
        title=f"{kind} in {Path(train.table.name).name}",
        notes=[*train.table.notes, f"Rows are numbered by their {train.unit} in the file."],
        row_labels=np.concatenate([rows.lines() for rows in (train, test) if rows]).tolist(),
        **extras,
    )
    wrote(path, "the report")


def _drawn(train: Rows, test: Rows | None) -> dict[str, Any]:
    def labels(rows: Rows) -> Any:
        return None if rows.labels is None else rows.labels.mask(rows.labels == NO_LABEL)

    shown = {"X": train.X, "y": labels(train), "sample_weight": train.weights}
    return shown | {"test": test and (test.X, labels(test))}
