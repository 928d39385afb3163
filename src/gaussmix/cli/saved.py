"""`gaussmix predict` and `sample`: the commands that make rows from a model file."""

import numpy as np

from gaussmix import persistence
from gaussmix.cli import columns, outputs
from gaussmix.cli.options import Reading
from gaussmix.cli.source import open_source
from gaussmix.cli.terminal import counted, listed
from gaussmix.cli.workers import connected
from gaussmix.engines import queries
from gaussmix.io import TableError, write_table
from gaussmix.io._layout import unused_name


def predict(
    path: str,
    data: str,
    reading: Reading,
    chosen: list[str] | None,
    out: str,
    probabilities: bool,
    device: str | None,
    scheduler: str | None,
) -> None:
    outputs.check({"out": out}, [path, data])
    model = persistence.read(path).with_options(device=device)
    with connected(scheduler, [data]) as client:
        source = open_source(data, reading, client)
        try:
            found = columns.matching(
                source.first, model.columns, model.n_columns, chosen, model.words is not None
            )
        except TableError as error:
            if chosen or error.options:
                raise
            way_out = f"To use others for {listed(model.names)}, list them in order with --columns."
            raise TableError(f"{error}. {way_out}") from None
        outputs.write_results(out, model, source, found, probabilities)


def sample(path: str, count: int, out: str, seed: int) -> None:
    outputs.check({"out": out}, [path])
    model = persistence.read(path)
    rows, groups = queries.sample(model, count, np.random.default_rng(seed))
    names, title = [*model.names, *model.targets], "class" if model.is_classifier else "cluster"
    cells = dict(zip(names, rows.T, strict=True))
    for j, words in (model.words or {}).items():
        cells[names[j]] = np.array([*words, ""])[np.nan_to_num(rows[:, j], nan=-1).astype(int)]
    write_table(out, cells | {unused_name(title, names): groups})
    outputs.wrote(out, counted(count, "row"))
