"""One column's rows and components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gaussmix.model.arguments import frequencies
from gaussmix.model.margin import Margin, has_cutoffs
from gaussmix.model.statistics import Array
from gaussmix.plot import _layers as layers
from gaussmix.plot._scene import NO_LABEL, Names, Scene
from gaussmix.plot._style import INK, Entry, axes, legend, tint

_MOST_BINS = 200


def histogram(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    column: int | str | None = None,
    names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """One column's histogram, under the density of each component and their sum.

    A model of one column shows its cut-offs too. `sample_weight` is each row's frequency.
    The other parameters are those of `clusters`.
    """
    scene = Scene(model, X, y, None, names)
    [shown] = scene.columns(column, 1)
    ax = axes(ax)
    [limits] = layers.frame(ax, scene, [shown], reach=3.2)
    total = draw_histogram(ax, scene, shown, limits, sample_weight)
    strays = layers.outliers(scene, [shown])
    on_the_floor = np.column_stack([strays, np.zeros(len(strays))])
    marks = layers.draw_outliers(ax, on_the_floor, np.array([limits, (0, 0)]))
    ax.set_ylabel("density")
    legend(ax, [*layers.group_keys(scene, dotted=False), total, *_draw_cutoffs(ax, scene), *marks])
    return ax


def draw_histogram(ax: Axes, scene: Scene, column: int, limits: Array, sample_weight: Any) -> Entry:
    tallest = _draw_bars(ax, scene, column, limits, sample_weight)
    weights, means, _, owners, _ = scene.components
    means = means[:, column, None]
    sds = np.maximum(scene.components.sds[:, column, None], 1e-9 * np.ptp(limits))
    x = np.union1d(np.linspace(limits[0], limits[1], 400), means + sds * np.linspace(-4, 4, 41))
    curves = weights[:, None] * np.exp(-(((x - means) / sds) ** 2) / 2) / (sds * np.sqrt(2 * np.pi))
    if scene.clustering:
        curves = scene.clustering.densities(column, x)
    for group, curve in zip(owners, curves, strict=True):
        if group not in scene.rare:
            ax.plot(x, curve, color=scene.colour(group), linewidth=1.6)
    [total] = ax.plot(x, curves.sum(axis=0), color=INK, linewidth=1, linestyle="--")
    peak = curves.sum(axis=0).max()
    ax.set_ylim(0, 1.05 * np.clip(peak, tallest, 2 * tallest or peak))  # A spike may leave the top.
    return total, "mixture"


def _draw_bars(ax: Axes, scene: Scene, column: int, limits: Array, sample_weight: Any) -> float:
    """Stacked by group. Returns the height of the tallest."""
    rows = scene.parts[0]
    seen = ~np.isnan(rows.values[:, column])
    cells, groups = rows.values[seen, column], rows.groups[seen]
    given = frequencies(sample_weight, len(seen))
    shares = np.ones(len(cells)) if given is None else given[seen]
    if not shares.any():
        return 0.0
    if len(levels := list(scene.levels(column))) > 1:
        edges = np.add.outer(levels, np.diff(levels).min() * np.array([-0.4, 0.4])).ravel()
    else:
        edges = _bin_edges(cells, groups, *limits)
    bins, floor = np.digitize(cells, edges), np.zeros(len(edges) - 1)
    for group in np.unique(groups):
        own = groups == group
        counts = np.bincount(bins[own], shares[own], len(edges) + 1)[1:-1]
        top = floor + counts / (shares.sum() * np.diff(edges))
        shade = tint(scene.colour(group), 0.35)
        ax.stairs(top, edges, baseline=floor, fill=True, color=shade, linewidth=0)
        floor = top
    return floor.max()


def _bin_edges(cells: Array, groups: Array, low: float, high: float) -> Array:
    """Rounded data get the same number of possible values in each bin, or they look like a comb."""
    some, groups = (each[:: 1 + len(cells) // 10_000] for each in (cells, groups))
    widest = (high - low) / np.clip(1.8 * np.sqrt(len(cells)), 12, 120)
    # Freedman and Diaconis's width for the largest group, which no long tail stretches.
    largest = some[groups == np.bincount(groups - NO_LABEL).argmax() + NO_LABEL]
    count = len(cells) * len(largest) / len(some)
    width = 2 * np.ptp(np.quantile(largest, [0.25, 0.75])) / count ** (1 / 3) or widest
    width = np.clip(width, (high - low) / _MOST_BINS, widest)
    distinct, copies = np.unique(some[(low < some) & (some < high)], return_counts=True)
    # The usual values: a mean of five answers steps by 0.2, though the odd mean of four does not.
    by_copies = np.argsort(-copies, kind="stable")
    usual = np.sort(
        distinct[by_copies[: 2 + copies[by_copies].cumsum().searchsorted(0.9 * copies.sum())]]
    )
    step = np.median(np.diff(usual)) if len(usual) > 1 else np.inf
    if step < 4 * widest or (2 * len(usual) < len(some) and step < (high - low) / 3):
        width, mode = step * max(1, round(width / step)), distinct[by_copies[0]]
        low = mode - step / 2 - width * np.ceil((mode - low) / width)
    return low + width * np.arange(np.ceil((high - low) / width) + 1)


def _draw_cutoffs(ax: Axes, scene: Scene) -> list[Entry]:
    found = Margin.with_cutoffs(scene.model).cutoffs() if has_cutoffs(scene.model) else []
    points = [each.cutoff for each in found if np.isfinite(each.cutoff)]
    lines = [ax.axvline(point, color=INK, linewidth=1.2, linestyle=":") for point in points]
    return [
        (line, f"cut-off {points[0]:,.6g}" if len(points) == 1 else "cut-offs")
        for line in lines[:1]
    ]
