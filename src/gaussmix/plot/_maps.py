"""What a model says at every point of a plane."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from gaussmix.engines import queries
from gaussmix.model.statistics import Array
from gaussmix.plot import _layers as layers
from gaussmix.plot._scene import Columns, Names, Pair, Scene
from gaussmix.plot._style import INK, Style, axes, key, legend, tint

_GRID = 240
_POSTERIOR_LINES = {0.8: "--", 0.95: ":"}
_CONTOUR: Style = {"colors": INK, "linewidths": 0.6, "zorder": 1}
_DEEPEST = 12  # nats below the lowest peak; further down, the colours would all go to the corners
_SHADES = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.7)))  # light enough for black dots


def decision_regions(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    test: Pair | None = None,
    columns: Columns = None,
    names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Where each cluster or class is the most probable, with contours of that probability.

    Of a model with more than two columns, this is the decision given only the two shown. The
    parameters are those of `clusters`.
    """
    scene = Scene(model, X, y, test, names)
    shown = scene.columns(columns, 2)
    ax = axes(ax)
    limits = layers.frame(ax, scene, shown)
    plane = _Plane(scene, shown, limits)
    posteriors = plane.posteriors()
    for group in np.unique(posteriors.argmax(axis=0)):
        # The lead over the best rival changes sign smoothly, so the borders have no steps.
        lead = posteriors[group] - np.delete(posteriors, group, axis=0).max(axis=0, initial=0)
        ax.contourf(*plane.mesh, lead, [0, 2], colors=[tint(scene.colour(group), 0.16)], zorder=0)
        if lead.min() < 0:
            ax.contour(*plane.mesh, lead, [0], colors=INK, linewidths=0.9, zorder=1)
    keys, best = [key("boundary", linestyle="-", linewidth=0.9)], posteriors.max(axis=0)
    for level, dashes in _POSTERIOR_LINES.items():
        for posterior in posteriors[(posteriors > level).any(axis=(1, 2))]:
            if posterior.min() < level:
                ax.contour(*plane.mesh, posterior, [level], linestyles=dashes, **_CONTOUR)
        if best.max() > level:
            keys.append(key(f"posterior {level}", linestyle=dashes, linewidth=0.6))
    strays = layers.draw_rows(ax, scene, shown, limits)
    legend(ax, [*layers.group_keys(scene), *keys, *strays, *layers.row_keys(scene, shown)])
    return ax


def density(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    columns: Columns = None,
    names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """A map of the log-density in two columns, with its contours and the rows.

    Of a model with more columns, this is the marginal density of its components. The parameters
    are those of `clusters`; only a regressor needs y.
    """
    scene = Scene(model, X, y, None, names)
    shown = scene.columns(columns, 2)
    ax = axes(ax)
    limits = layers.frame(ax, scene, shown)
    plane = _Plane(scene, shown, limits)
    heights = plane.log_density()
    marginal = scene.components.marginal(shown)
    peaks = queries.ask(queries.score_samples, marginal, marginal.components.means)
    lowest_peak = min(peaks.min(), heights.max())
    lowest = max(heights.min(), lowest_peak - _DEEPEST)
    levels = MaxNLocator(14, steps=[1, 2, 5, 10]).tick_values(lowest, heights.max())
    filled = ax.contourf(*plane.mesh, heights, levels, cmap=_SHADES, extend="min")
    ax.contour(filled, colors="white", linewidths=0.5, linestyles="-")
    ax.figure.colorbar(filled, ax=ax, label="log-density")
    rows = scene.parts[0]
    ax.plot(*rows.sample(shown)[0].T, marker="o", color=INK, **layers.dot_style(rows, scale=0.55))
    layers.draw_outliers(ax, layers.outliers(scene, shown), limits)
    return ax


class _Plane:
    """A grid over two columns, and the model that applies on it."""

    def __init__(self, scene: Scene, columns: list[int], limits: Array) -> None:
        self.mesh = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in limits))
        points = np.dstack(self.mesh).reshape(-1, 2)
        if len(scene.names) == 2:
            self._model, self._points = scene.model, points[:, columns]
            self._groups = None
        else:
            self._model, self._points = scene.components.marginal(columns), points
            self._groups = scene.components.groups

    def log_density(self) -> Array:
        return queries.ask(queries.score_samples, self._model, self._points).reshape(_GRID, _GRID)

    def posteriors(self) -> Array:
        """An image for each group."""
        shares = queries.ask(queries.predict_proba, self._model, self._points).T
        if self._groups is not None:
            shares = (np.arange(self._groups.max() + 1)[:, None] == self._groups) @ shares
        return shares.reshape(-1, _GRID, _GRID)
