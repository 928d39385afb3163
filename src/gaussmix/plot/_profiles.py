"""How each cluster's columns differ from the whole table's."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gaussmix.fitting.inference.assignment import Assignment
from gaussmix.fitting.inference.profiles import Profiler, title
from gaussmix.plot._scene import noun_of
from gaussmix.plot._style import GREY, Entry, axes, colour, label_axes, legend, marker, tint
from gaussmix.plot._text import literal

MOST_PROFILED = 12  # columns, or levels of one
_MOST_TOGETHER, _PER_LINE = 4, 4
_PER_COLUMN, _BETWEEN = 0.19, 0.6  # inches: of a panel's height, and from one line to the next
_AXIS = "standard deviations from the mean"

Looks = dict[Any, tuple[str, str, str]]  # each cluster's name, colour and marker


def profiles(model: Any, X: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Each cluster's means, standardised, in the 12 columns that best tell the clusters apart.

    The parameters are those of `gaussmix.describe`. A level of a category counts as a yes/no
    column. More than four clusters get a panel each, in `ax.child_axes`.
    """
    rows = Assignment(model, X, sample_weight)
    table = Profiler(rows.labels, rows.groups, rows.weights).table(rows.frame, rows.fitted)
    noun = "" if rows.model.is_classifier else f"{noun_of(rows.model)} "
    looks = {g: (f"{noun}{g}", colour(k), marker(k)) for k, g in enumerate(rows.groups.tolist())}
    scores = standardised(table)
    return draw_profiles(scores, looks, ax=axes(ax, size_for(scores)))


def standardised(table: pd.DataFrame) -> pd.DataFrame:
    """From the table of `describe`: a row for each column or level, a column for each cluster."""
    count = table["cluster"].nunique()
    counts, means, sds, shares = (
        table[name].to_numpy(float).reshape(-1, count) for name in ("count", "mean", "sd", "share")
    )
    is_level = table["level"].notna().to_numpy()[::count, None]
    means = np.where(is_level, shares, means)
    within = np.where(is_level, shares * (1 - shares), np.nan_to_num(sds) ** 2)
    parts = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    offsets = means - np.nansum(parts * means, axis=1, keepdims=True)
    spreads = np.sqrt(np.nansum(parts * (within + offsets**2), axis=1, keepdims=True))
    names = list(map(title, table["column"][::count], table["level"][::count]))
    scores = pd.DataFrame(
        offsets / np.where(spreads > 0, spreads, 1), names, table["cluster"][:count]
    )
    # A category with many levels must not crowd out the other columns.
    commonness = pd.Series(np.nansum(parts * shares, axis=1))
    ranks = commonness.groupby(table["column"].to_numpy()[::count], sort=False).rank(
        "first", ascending=False
    )
    return scores.loc[(ranks <= 3).to_numpy(), (table["size"][:count] > 0).to_numpy()][
        :MOST_PROFILED
    ]


def size_for(scores: pd.DataFrame) -> tuple[float, float]:
    n_columns, n_clusters = scores.shape
    if n_clusters <= _MOST_TOGETHER:
        return 7.2, 1.3 + 0.3 * n_columns
    return 8.4, 0.45 + math.ceil(n_clusters / _PER_LINE) * (_BETWEEN + _PER_COLUMN * n_columns)


def draw_profiles(scores: pd.DataFrame, looks: Looks, *, ax: Axes) -> Axes:
    if scores.shape[1] <= _MOST_TOGETHER:
        legend(ax, _draw(ax, scores, {cluster: looks[cluster] for cluster in scores}, True))
        label_axes(ax, _AXIS)
        return ax
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.set_xlabel(_AXIS, labelpad=22)
    n_lines = math.ceil(scores.shape[1] / _PER_LINE)
    inches = _PER_COLUMN * len(scores)
    height = inches / (n_lines * (inches + _BETWEEN) - _BETWEEN)
    for place, cluster in enumerate(scores):
        line, across = divmod(place, _PER_LINE)
        bottom = (1 - height) * (1 - line / (n_lines - 1))
        panel = ax.inset_axes((across / _PER_LINE, bottom, 0.92 / _PER_LINE, height))
        panel.plot(scores.to_numpy(), range(len(scores)), color=tint(GREY, 0.3), linewidth=0.7)
        _draw(panel, scores, {cluster: looks[cluster]}, across == 0)
        panel.title.set(**literal(looks[cluster][0], 20), size="medium")
        panel.tick_params(labelsize="small")
        panel.set_in_layout(place == 0)  # It needs as much room as any, and measuring is slow.
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return ax


def _draw(ax: Axes, scores: pd.DataFrame, looks: Looks, named: bool) -> list[Entry]:
    places, keys = range(len(scores)), list[Entry]()
    ax.axvline(0, color=GREY, linewidth=0.8)
    for cluster, (name, shade, shape) in looks.items():
        [line] = ax.plot(
            scores[cluster].to_numpy(), places, color=shade, marker=shape, markersize=5
        )
        keys.append((line, name))
    names = [literal(name, 34) for name in scores.index if named]
    ax.set_yticks(places[: len(names)], [name["text"] for name in names])
    for label, text in zip(ax.get_yticklabels(), names, strict=True):
        label.set(**text)
    ax.set_ylim(len(scores) - 0.5, -0.5)
    label_axes(ax)
    return keys
