"""`gaussmix predict`, `sample` and `show`: the commands that start from a model file."""

from typing import Any

import numpy as np

import gaussmix
from gaussmix.cli import columns, outputs, terminal
from gaussmix.cli.options import Reading
from gaussmix.cli.source import open_source
from gaussmix.cli.stores import connected
from gaussmix.cli.terminal import counted, listed
from gaussmix.estimators.kinds import core, is_classifier
from gaussmix.estimators.validation.columns import feature_names
from gaussmix.io import write_table
from gaussmix.io._layout import unused_name


def predict(
    path: str,
    data: str,
    reading: Reading,
    chosen: list[str] | None,
    out: str,
    device: str | None,
    scheduler: str | None,
) -> None:
    outputs.check({"out": out}, [path, data])
    model = gaussmix.load(path, device=device)
    names = list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    with connected(scheduler, [data]) as client:
        source = open_source(data, reading, client)
        found = columns.matching(source.first, names, model.n_features_in_, chosen)
        outputs.write_results(out, model, source, found)


def sample(path: str, count: int, out: str, seed: int) -> None:
    outputs.check({"out": out}, [path])
    model, rng = gaussmix.load(path), np.random.default_rng(seed)
    names = feature_names(model)
    if is_classifier(model):
        codes = rng.choice(len(model.classes_), count, p=model.priors_)
        rows, title, groups = np.empty((count, len(names))), "class", model.classes_[codes]
        for code, mixture in enumerate(model.estimators_):
            if (members := codes == code).any():
                rows[members] = _draw(mixture, int(members.sum()), rng)[0]
    else:
        title, (rows, groups) = "cluster", _draw(getattr(model, "mixture_", model), count, rng)
    names += getattr(model, "target_names_", [])  # A regressor's mixture holds them too.
    write_table(out, dict(zip(names, rows.T, strict=True)) | {unused_name(title, names): groups})
    outputs.wrote(out, counted(count, "row"))


def show(path: str) -> None:
    model = gaussmix.load(path)
    names = feature_names(model)
    terminal.show([f"{path}: {counted(len(names), 'column')}: {listed(names)}", model.summary()])


def _draw(mixture: Any, count: int, rng: np.random.Generator) -> Any:
    core(mixture).set_params(random_state=rng)
    return mixture.sample(count)
