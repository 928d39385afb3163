"""Rows and components in two, three or more columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gaussmix.plot import _layers as layers
from gaussmix.plot._histogram import draw_histogram
from gaussmix.plot._scene import Columns, Names, Pair, Scene
from gaussmix.plot._style import Entry, axes, key, label_axes, legend
from gaussmix.plot._text import literal

MOST_PAIRED = 4


def clusters(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    test: Pair | None = None,
    columns: Columns = None,
    names: Names = None,
    probability: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The rows in two columns, with an ellipse for each component.

    Parameters
    ----------
    model : any fitted gaussmix estimator
    X : array or DataFrame of shape (n, d), optional
    y : array of shape (n,), optional
        Known labels, which then colour the rows. For a regressor, the targets.
    test : (X, y), optional
        Held-out rows, drawn hollow. Their y may be None.
    columns : list of names or positions, optional
        By default, those that best separate the clusters or classes.
    names : list of str, optional
        A name for each of the d columns, in place of those of X.
    probability : float
        The share of each component that lies inside its ellipse.
    ax : Axes, optional
        By default, those of a new pyplot figure.
    """
    scene = Scene(model, X, y, test, names)
    shown, reach = scene.columns(columns, 2), layers.radius(probability)
    ax = axes(ax)
    strays = layers.draw_rows(ax, scene, shown, layers.frame(ax, scene, shown, reach))
    ellipse = layers.draw_ellipses(ax, scene, shown, probability)
    legend(ax, [*layers.group_keys(scene), *ellipse, *strays, *layers.row_keys(scene, shown)])
    return ax


def scatter3d(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    test: Pair | None = None,
    columns: Columns = None,
    names: Names = None,
    probability: float = 0.95,
    ax: Any = None,
) -> Axes:
    """The rows in three columns, with an ellipsoid for each component.

    The parameters are those of `clusters`, but `ax` must have `projection="3d"`.
    """
    scene = Scene(model, X, y, test, names)
    shown, reach = scene.columns(columns, 3), layers.radius(probability, 3)
    ax = axes(ax, (7.2, 5.2), projection="3d")
    if ax.name != "3d":
        raise ValueError("scatter3d needs axes made with projection='3d'.")
    strays = layers.draw_rows(ax, scene, shown, layers.frame(ax, scene, shown, reach))
    around, down = np.meshgrid(np.linspace(0, 2 * np.pi, 49), np.linspace(0, np.pi, 25))
    sphere = np.dstack([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)])
    for group, centre, sds, directions in scene.principal_axes(shown):
        surface = centre + reach * (sphere * sds) @ directions.T
        mesh = {"rstride": 4, "cstride": 6, "linewidth": 0.6, "alpha": 0.5}
        ax.plot_wireframe(*np.moveaxis(surface, 2, 0), color=scene.colour(group), **mesh)
    ax.set_box_aspect(None, zoom=0.88)  # The layout leaves no room for the labels.
    ax.locator_params(nbins=5)
    ellipsoid = [key(f"{100 * probability:g}% ellipsoid", linestyle="-", linewidth=0.6)] * (
        not scene.clustering
    )
    legend(ax, [*layers.group_keys(scene), *ellipsoid, *strays, *layers.row_keys(scene, shown)])
    return ax


def pairs(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    test: Pair | None = None,
    columns: Columns = None,
    names: Names = None,
    probability: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A grid of `clusters` for each pair of columns, with their histograms on the diagonal.

    The parameters are those of `clusters` and `histogram`. Up to four columns are shown by default.
    The panels are `ax.child_axes`, row by row.
    """
    scene = Scene(model, X, y, test, names)
    shown, reach = scene.columns(columns, MOST_PAIRED, exactly=False), layers.radius(probability)
    count = len(shown)
    if count < 2:
        raise ValueError("A pairs grid needs two columns or more. For one, use histogram.")
    ax = axes(ax, (1.5 + 1.7 * count, 1.2 + 1.6 * count))
    ax.set_axis_off()
    limits = np.array([scene.limits(column, reach) for column in shown])
    keys: dict[str, Entry] = {}
    for down, across in np.transpose(np.tril_indices(count)).tolist():
        panel = _grid_panel(ax, down, across, [scene.names[column] for column in shown])
        panel.set_xlim(*limits[across])
        layers.name_levels(panel.xaxis, scene, shown[across])
        if down == across:
            draw_histogram(panel, scene, shown[across], limits[across], sample_weight)
            continue
        panel.set_ylim(*limits[down])
        layers.name_levels(panel.yaxis, scene, shown[down])
        pair = [shown[across], shown[down]]
        ellipse = layers.draw_ellipses(panel, scene, pair, probability, numbered=False)
        strays = layers.draw_rows(panel, scene, pair, limits[[across, down]], scale=0.7)
        keys |= {entry[1]: entry for entry in [*ellipse, *strays]}
    entries = [*layers.group_keys(scene), *keys.values(), *layers.row_keys(scene, [])]
    legend(ax, entries, loc="upper right")
    return ax


def _grid_panel(ax: Axes, down: int, across: int, names: list[str]) -> Axes:
    step, is_lowest = 1 / len(names), down == len(names) - 1
    panel = ax.inset_axes((across * step, 1 - (down + 1) * step, 0.93 * step, 0.93 * step))
    label_axes(panel)
    panel.tick_params(labelsize="small", labelbottom=is_lowest, labelleft=across == 0)
    for axis, column, outer in (panel.xaxis, across, is_lowest), (panel.yaxis, down, across == 0):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axis.label.set(**literal(names[column], 48, width=17), size="small", visible=outer)
        axis.offsetText.set(visible=outer, size="x-small", horizontalalignment="right")
    if down == across:
        panel.yaxis.set_visible(False)
        panel.spines["left"].set_visible(False)
    return panel
