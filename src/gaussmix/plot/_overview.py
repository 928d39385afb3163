"""Choosing the plots that suit a model."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaussmix.model.clusters import FittedClustering
from gaussmix.plot._clusters import MOST_PAIRED, clusters, pairs
from gaussmix.plot._histogram import histogram
from gaussmix.plot._maps import decision_regions, density
from gaussmix.plot._regression import regression
from gaussmix.plot._scene import Names, Pair, as_values, column_names
from gaussmix.plot._scores import criteria
from gaussmix.plot._style import SIZE, lay_out
from gaussmix.plot._tree import tree


class Panel(NamedTuple):
    draw: Callable[..., Axes]  # takes `ax`
    caption: str
    size: tuple[float, float] = SIZE


def overview(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    test: Pair | None = None,
    names: Names = None,
    figure: Figure | None = None,
) -> Figure:
    """One figure of the plots that best suit the model and its number of columns.

    The parameters are those of `clusters` and `histogram`. The figure is made without pyplot, so
    it needs no display and no closing. To see it in a window, pass `figure=pyplot.figure()`.
    """
    return compose(panels(model, X, y, test, names, sample_weight)[:2], figure)


def panels(
    model: Any, X: Any, y: Any, test: Pair | None, names: Names, sample_weight: Any
) -> list[Panel]:
    """The most telling first."""
    model, X, test = as_values(model, X, test)
    d = len(column_names(model, X, names))
    found, is_clustering = [], isinstance(model, FittedClustering)
    marks = "by cluster" if is_clustering else "with an ellipse that holds 95% of each component"

    def add(plot: Callable[..., Axes], caption: str, size: Any = SIZE, **options: Any) -> None:
        found.append(Panel(partial(plot, model, X, y, names=names, **options), caption, size))

    if model.targets:
        add(regression, "The predictions beside the observed values.", test=test)
    if d == 1:
        caption = "The rows' histogram, with each fitted part and their sum."
        add(histogram, caption, sample_weight=sample_weight)
    elif d == 2:
        if (model.is_classifier or y is not None) and not (
            model.targets or model.words or is_clustering
        ):
            add(decision_regions, "Where each group is the most probable one.", test=test)
        add(clusters, f"The rows, {marks}.", test=test)
    else:
        count = min(d, MOST_PAIRED)
        which = "columns" if d == count else f"the {count} most telling of the {d} columns"
        caption = f"Each pair of {which}, {marks}."
        size = 2.4 + 1.4 * count, 1.8 + 1.3 * count
        add(pairs, caption, size, test=test, sample_weight=sample_weight)
    if is_clustering:
        found.insert(1, Panel(partial(tree, model), "How the components join into clusters."))
    elif model.ranking:
        caption = "Every model tried, by its number of components and its covariance family."
        found.insert(1, Panel(partial(criteria, model), caption))
    if d == 2 and not model.words:
        add(density, "The fitted density: darker is more typical.")
    return found


def compose(chosen: list[Panel], figure: Figure | None = None) -> Figure:
    """Side by side, each at its own size."""
    widths, heights = zip(*(panel.size for panel in chosen), strict=True)
    figure = lay_out(figure or Figure())
    figure.set_size_inches(sum(widths), max(heights))
    parts = figure.subfigures(1, len(chosen), squeeze=False, width_ratios=widths)
    for panel, part in zip(chosen, parts.flat, strict=True):
        panel.draw(ax=part.add_subplot())
    return figure
