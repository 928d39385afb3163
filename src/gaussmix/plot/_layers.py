"""What several plots draw: rows, ellipses, and the legend that explains them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.patches import Ellipse
from scipy.special import chdtri

from gaussmix.model.arguments import FRACTION, check
from gaussmix.model.statistics import Array
from gaussmix.plot._scene import Rows, Scene
from gaussmix.plot._style import INK, Entry, Style, key, label_axes, shadow
from gaussmix.plot._text import literal

OUTLIER: Style = {"marker": "x", "color": INK, "markersize": 5, "linestyle": "none"}
OFF_SCALE: Style = OUTLIER | {"marker": "*", "markersize": 8, "markeredgewidth": 0}
_LETTERS_ACROSS = 20  # a panel of a grid
_MOST_KEYS = 12
_MOST_NUMBERED = 30
_MOST_VECTOR_POINTS = 2000


def radius(probability: float, dimensions: int = 2) -> float:
    """The Mahalanobis distance within which a Gaussian has this probability."""
    check("the plot", "probability", probability, FRACTION)
    return float(np.sqrt(chdtri(dimensions, 1 - probability)))


def frame(ax: Axes, scene: Scene, columns: Sequence[int], reach: float = 2.5) -> Array:
    """Label and limit each axis. Returns the limits, as a row per column."""
    limits = np.array([scene.limits(column, reach) for column in columns])
    ax.set(**{f"{axis}lim": tuple(ends) for axis, ends in zip("xyz", limits, strict=False)})
    label_axes(ax, *(scene.names[column] for column in columns))
    for axis, column in zip((ax.xaxis, ax.yaxis), columns, strict=False):
        name_levels(axis, scene, column)
    return limits


def name_levels(axis: Axis, scene: Scene, column: int) -> None:
    if 0 < len(levels := scene.levels(column)) <= _MOST_KEYS:
        texts = [literal(name, longest=16) for name in levels.values()]
        words = [text.pop("text") for text in texts]
        axis.set_ticks(list(levels), words, **max(texts, key=lambda text: len(text["fontfamily"])))
        if isinstance(axis, XAxis) and len(words) * max(map(len, words)) > _LETTERS_ACROSS:
            axis.set_tick_params(labelrotation=90)


def dot_style(rows: Rows, scale: float = 1.0) -> Style:
    """Smaller and fainter dots, the more of them there are. Test rows are hollow."""
    count = len(rows.drawn)
    crowding = np.log10(max(count, 1))
    solid = {
        "linestyle": "none",
        "markersize": scale * np.interp(crowding, [2, 3, 4.3], [5, 3.4, 1.6]),
        "alpha": np.interp(crowding, [2, 3, 4.3], [0.85, 0.7, 0.4]),
        "markeredgewidth": 0,
        "rasterized": count > _MOST_VECTOR_POINTS,
    }
    return solid | _fill_style(rows)


def _fill_style(rows: Rows) -> Style:
    return {"markerfacecolor": "none", "markeredgewidth": 0.9} if rows.name == "test" else {}


def draw_rows(
    ax: Axes, scene: Scene, columns: Sequence[int], limits: Array, scale: float = 1.0
) -> list[Entry]:
    """Rows in their groups' colours and shapes, hollow for a test. Returns the outliers' keys."""
    for part in scene.parts:
        points, groups = part.sample(columns)
        for cells, column in zip(points.T, columns, strict=True):
            if scene.levels(column):  # or all of a level's rows would hide behind one
                cells += np.random.default_rng(column).uniform(-0.25, 0.25, len(cells))
        present, sizes = np.unique(groups, return_counts=True)
        for group in present[np.argsort(-sizes)]:  # The small groups end on top.
            shade = shadow(scene.colour(group)) if part.name == "test" else scene.colour(group)
            dots = dot_style(part, scale)
            ax.plot(*points[groups == group].T, color=shade, marker=scene.marker(group), **dots)
    return draw_outliers(ax, outliers(scene, columns), limits)


def outliers(scene: Scene, columns: Sequence[int]) -> Array:
    return np.vstack([part.sample(columns, outlying=True)[0] for part in scene.parts])


def draw_outliers(ax: Axes, points: Array, limits: Array) -> list[Entry]:
    """One that lies beyond the frame is pinned to its edge."""
    points = points[~np.isnan(points).any(axis=1)]
    pinned = points.clip(*limits.T)
    beyond = (pinned != points).any(axis=1)
    kinds = [("outlier", OUTLIER, ~beyond), ("outlier, off the scale", OFF_SCALE, beyond)]
    return [
        (ax.plot(*pinned[chosen].T, clip_on=False, in_layout=False, zorder=4, **style)[0], words)
        for words, style, chosen in kinds
        if chosen.any()
    ]


def draw_ellipses(
    ax: Axes, scene: Scene, columns: Sequence[int], probability: float, numbered: bool = True
) -> list[Entry]:
    components, reach = scene.components, radius(probability)
    numbered = (
        numbered and not scene.model.is_classifier and len(components.groups) <= _MOST_NUMBERED
    )
    for group, centre, sds, directions in scene.principal_axes(columns):
        width, height = 2 * reach * sds
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        shade = scene.colour(group)
        outline = {"fill": False, "edgecolor": shade, "linewidth": 1.4, "zorder": 3}
        ax.add_artist(Ellipse(centre, width, height, angle=angle, **outline))
        if numbered:
            disc = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": shade, "alpha": 0.85}
            ax.annotate(
                str(group), centre, ha="center", va="center", size=8, color=INK, bbox=disc, zorder=5
            )
    return [key(f"{100 * probability:g}% ellipse", linestyle="-", linewidth=1.4)] * (
        not scene.clustering
    )


def group_keys(scene: Scene, dotted: bool = True) -> list[Entry]:
    """A group's key has its marker only if some of its rows are drawn as dots."""
    seen = [part.groups[part.drawn] for part in scene.parts]
    groups = np.setdiff1d(np.concatenate([scene.components.groups, *seen]), scene.rare)
    dots, entries = np.concatenate([part.sample([])[1] for part in scene.parts]), []
    for group in [*scene.rare[:1], *groups[:_MOST_KEYS]]:
        look = {"marker": scene.marker(group)} if dotted and group in dots else {"linestyle": "-"}
        entries.append(key(scene.group_name(group), color=scene.colour(group), **look))
    return entries + [key(f"and {len(groups) - _MOST_KEYS} more")] * (len(groups) > _MOST_KEYS)


def row_keys(scene: Scene, columns: list[int]) -> list[Entry]:
    """Which rows are which, how many agree with their labels, and how many are out of sight."""
    entries = []
    if len(scene.parts) > 1:
        entries += [key(_scored(p), marker="o", **_fill_style(p)) for p in scene.parts]
    elif (accuracy := scene.parts[0].accuracy) is not None:
        entries.append(key(f"{accuracy:.1%} right"))
    total = sum(len(part.values) for part in scene.parts)
    points = np.vstack([outliers(scene, columns), *(p.sample(columns)[0] for p in scene.parts)])
    if (drawn := int((~np.isnan(points).any(axis=1)).sum())) < total:
        entries.append(key(f"{drawn:,} of {total:,} rows drawn"))
    return entries


def _scored(rows: Rows) -> str:
    return rows.name if rows.accuracy is None else f"{rows.name}: {rows.accuracy:.1%} right"
