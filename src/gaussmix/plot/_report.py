"""One self-contained HTML page about a fitted model."""

import base64
import io
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
import pandas as pd

from gaussmix._files import StrPath, atomic_write
from gaussmix.plot import _tables as tables
from gaussmix.plot._overview import Panel, compose, panels
from gaussmix.plot._scene import Pair, Scene, as_values

_DPI = 150
_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("gaussmix.plot", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def report(
    model: Any,
    X: Any,
    path: StrPath,
    *,
    y: Any = None,
    sample_weight: Any = None,
    test: Pair | None = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    row_labels: Sequence[Any] | None = None,
    bootstrap: Any = None,
    size_test: Any = None,
    inputs: Iterable[StrPath] = (),
) -> None:
    """Write a page with the data used, the model ranking, cluster profiles, figures and outliers.

    Parameters
    ----------
    model, X, y, test
        As in `clusters`.
    sample_weight : array of shape (n,), optional
        Frequencies, for the histograms. The tables count each row once.
    path : str or Path
        It appears whole or not at all.
    title : str, optional
    notes : list of str
        Remarks about the data, such as which columns were left out.
    row_labels : list, optional
        A name for each row of X, and then optionally for each test row, in the table of outliers.
        By default a DataFrame's index, or else the position from 0.
    bootstrap, size_test : optional
        The results of `gaussmix.bootstrap` and `gaussmix.likelihood_ratio_test`.
    inputs : list of paths
        Files that `path` must not replace.
    """
    model, X, test = as_values(model, X, test)
    scene = Scene(model, X, y, test)
    labels = _row_labels(scene, [X] if test is None else [X, test[0]], row_labels)
    page = _PAGES.get_template("report.html.jinja").render(
        title=title or "Gaussian mixture report",
        notes=[notes] if isinstance(notes, str) else notes,
        scene=scene,
        noun="class" if model.is_classifier else "cluster",
        n_groups=len(model.classes) or len(scene.components.groups),
        mixture=None if model.is_classifier or scene.clustering else model.mixtures[0],
        ranking=None if scene.clustering else model.ranking,
        pictures=[_picture(panel) for panel in panels(model, X, y, test, None, sample_weight)],
        row_labels=labels,
        bootstrap=bootstrap,
        size_test=size_test,
        tables=tables,
    )
    with atomic_write(path, inputs) as file:
        file.write(page.encode(errors="replace"))


def _row_labels(scene: Scene, sources: list[Any], given: Sequence[Any] | None) -> list[Any]:
    """A sequence for each part."""
    sizes = [len(part.values) for part in scene.parts]
    labels = [
        source.index if isinstance(source, pd.DataFrame) else range(size)
        for source, size in zip(sources, sizes, strict=True)
    ]
    if given is not None:
        if len(given) not in (sizes[0], sum(sizes)):
            raise ValueError(f"X has {sizes[0]} rows, but there are {len(given)} row_labels.")
        names = pd.Index(given)
        labels[0] = names[: sizes[0]]
        if len(names) > sizes[0]:
            labels[1] = names[sizes[0] :]
    return labels


def _picture(panel: Panel) -> dict[str, Any]:
    image = io.BytesIO()
    compose([panel]).savefig(image, format="png", dpi=_DPI, metadata={"Software": None})
    return {
        "data": base64.b64encode(image.getvalue()).decode(),
        "width": round(100 * panel.size[0]),
        "caption": panel.caption,
    }
