"""What a model says at every point of a plane."""

from collections.abc import Callable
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
    shown, ax = scene.columns(columns, 2), axes(ax)
    plane = _Plane(ax, scene, shown)
    groups, posteriors = plane.posteriors()
    for i in np.unique(posteriors.argmax(axis=0)).tolist():
        # The lead over the best rival changes sign smoothly, so the borders have no steps.
        lead = posteriors[i] - np.delete(posteriors, i, axis=0).max(axis=0, initial=0)
        shade = tint(scene.colour(groups[i]), 0.16)
        ax.contourf(*plane.mesh, lead, [0, 2], colors=[shade], zorder=0)
        if lead.min() < 0:
            ax.contour(*plane.mesh, lead, [0], colors=INK, linewidths=0.9, zorder=1)
    keys, best = [key("boundary", linestyle="-", linewidth=0.9)], posteriors.max(axis=0)
    for level, dashes in _POSTERIOR_LINES.items():
        for posterior in posteriors[(posteriors > level).any(axis=(1, 2))]:
            if posterior.min() < level:
                ax.contour(*plane.mesh, posterior, [level], linestyles=dashes, **_CONTOUR)
        if best.max() > level:
            keys.append(key(f"posterior {level}", linestyle=dashes, linewidth=0.6))
    strays = layers.draw_rows(ax, scene, shown, plane.limits)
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
    shown, ax = scene.columns(columns, 2), axes(ax)
    plane = _Plane(ax, scene, shown)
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
    layers.draw_outliers(ax, layers.outliers(scene, shown), plane.limits)
    return ax


class _Plane:
    """A grid over two columns, and the model that applies on it."""

    def __init__(self, ax: Axes, scene: Scene, columns: list[int]) -> None:
        self.limits = layers.frame(ax, scene, columns)
        self.mesh = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in self.limits))
        points = np.dstack(self.mesh).reshape(-1, 2)
        if len(scene.names) == 2:
            self._model, self._points = scene.model, points[:, columns]
            self._groups = scene.lumped(np.arange(scene.model.n_groups))
        elif scene.clustering:  # Blanks give the exact marginal.
            self._model, self._groups = scene.model, scene.components.groups
            self._points = np.full((len(points), len(scene.names)), np.nan)
            self._points[:, columns] = points
        else:
            self._model, self._points = scene.components.marginal(columns), points
            self._groups = scene.components.groups

    def log_density(self) -> Array:
        return self._image(queries.score_samples, lambda scores: scores)

    def posteriors(self) -> tuple[Array, Array]:
        """The groups, and an image for each."""
        groups = np.unique(self._groups)
        members = 1.0 * (groups[:, None] == self._groups)
        return groups, self._image(queries.predict_proba, lambda shares: members @ shares.T)

    def _image(self, query: Callable[..., Array], reduce: Callable[[Array], Array]) -> Array:
        """In strips, so that hundreds of classes need little memory."""
        strips = np.array_split(self._points, 1 + len(self._groups) // 30)
        found = np.hstack([reduce(queries.ask(query, self._model, strip)) for strip in strips])
        return found.reshape(*found.shape[:-1], _GRID, _GRID)
