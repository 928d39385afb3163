"""One self-contained HTML page about a fitted model."""

import base64
import io
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from gaussmix._files import StrPath, atomic_write
from gaussmix.fitting.inference.assignment import Assignment
from gaussmix.fitting.inference.profiles import Profiler, describe
from gaussmix.fitting.inference.refits import TooFewRefits
from gaussmix.fitting.inference.stability import brief_stability, verdict
from gaussmix.model.arguments import frequencies
from gaussmix.model.composite import FittedSearch
from gaussmix.model.margin import Margin, has_cutoffs
from gaussmix.model.summary import limit_note
from gaussmix.plot import _tables as tables
from gaussmix.plot._overview import Panel, compose, panels
from gaussmix.plot._profiles import draw_profiles, size_for, standardised
from gaussmix.plot._scene import NO_LABEL, Pair, Scene, as_values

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
    stability: pd.DataFrame | bool = True,
    fit_table: pd.DataFrame | None = None,
    cutoffs: pd.DataFrame | None = None,
    warnings: Iterable[str] = (),
    inputs: Iterable[StrPath] = (),
) -> None:
    """Write a page with the clusters' profiles and stability, figures, outliers and the ranking.

    Parameters
    ----------
    model, X, y, test
        As in `clusters`. Columns of X that were not fitted are profiled too.
    sample_weight : array of shape (n,), optional
        For the profiles, the stability and the histograms. Other tables count each row once.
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
    stability : DataFrame or bool
        The result of `gaussmix.stability`. True makes a brief check, and False none.
    fit_table, cutoffs : DataFrame, optional
        The results of `gaussmix.fit_table`, and of `cutoffs` with intervals.
    warnings : list of str
        Shown at the top.
    inputs : list of paths
        Files that `path` must not replace.
    """
    whole = model, X, sample_weight
    model, X, test = as_values(model, X, test)
    scene = Scene(model, X, y, test)
    labels = _row_labels(scene, [X] if test is None else [X, test[0]], row_labels)
    warnings = [warnings] if isinstance(warnings, str) else list(warnings)
    sorts_rows = not (model.is_classifier or model.targets)
    rows = Assignment(*whole) if sorts_rows else None
    profiles = describe(rows) if rows else _profiles_of_groups(scene, sample_weight)
    if stability is True and rows and np.count_nonzero(rows.sizes) > 1:
        try:
            stability = brief_stability(rows)
        except TooFewRefits as reason:
            warnings.append(f"The {scene.noun}s' stability is unknown. {reason}")
    if cutoffs is None and has_cutoffs(model):
        cutoffs = pd.DataFrame(Margin.with_cutoffs(model).cutoffs())
    if isinstance(search := model.unmapped, FittedSearch) and search.is_at_limit:
        warnings.append(limit_note(search.best.n_components))
    page = _PAGES.get_template("report.html.jinja").render(
        title=title or "Gaussian mixture report",
        notes=[notes] if isinstance(notes, str) else notes,
        scene=scene,
        noun=scene.noun,
        n_groups=len(model.classes) or len(scene.components.groups),
        mixture=None if model.is_classifier or scene.clustering else model.mixtures[0],
        ranking=None if scene.clustering else model.ranking,
        pictures=[_picture(panel) for panel in panels(model, X, y, test, None, sample_weight)],
        profiles=profiles,
        profile_picture=_profile_picture(scene, profiles),
        stability=None if isinstance(stability, bool) else stability,
        verdict=verdict,
        fit_table=fit_table,
        cutoffs=cutoffs,
        warnings=dict.fromkeys(warnings),
        row_labels=labels,
        bootstrap=bootstrap,
        size_test=size_test,
        tables=tables,
    )
    with atomic_write(path, inputs) as file:
        file.write(page.encode(errors="replace"))


def _profiles_of_groups(scene: Scene, sample_weight: Any) -> pd.DataFrame:
    """Of a classifier's rows by their labels, or of a regressor's with their targets."""
    rows = scene.parts[0]
    known = rows.groups != NO_LABEL
    groups, labels = np.unique(rows.groups[known], return_inverse=True)
    weights = frequencies(sample_weight, len(known))
    weights = np.ones(len(known)) if weights is None else weights
    frame = pd.DataFrame(rows.values[known], columns=scene.names)
    return Profiler(labels, groups, weights[known]).table(frame, scene.names)


def _profile_picture(scene: Scene, profiles: pd.DataFrame) -> dict[str, Any] | None:
    if min((scores := standardised(profiles)).shape) < 2:
        return None
    looks = {g: (tables.name_of(scene, g), scene.colour(g), scene.marker(g)) for g in scores}
    caption = "The means in the columns that differ most, in standard deviations of all the rows."
    return _picture(Panel(partial(draw_profiles, scores, looks), caption, size_for(scores)))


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
