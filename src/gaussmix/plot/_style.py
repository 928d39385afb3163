"""Colours, axes and legends. All are set on the artists, and none in `rcParams`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gaussmix.plot._text import literal

SIZE = 7.2, 4.6  # inches
INK, GREY = "#222222", "#8a8a8a"
# Okabe and Ito's colours, then some of Paul Tol's: distinct under the common colour blindnesses.
_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#999933",
    "#882255",
    "#117733",
    "#aa4499",
    "#ddcc77",
)
_MARKERS = "os^DvPp"  # seven, and twelve colours, so that 84 groups differ in one or the other

Entry = tuple[Artist, str]
Style = dict[str, Any]


def colour(group: int) -> str:
    return GREY if group < 0 else _COLOURS[group % len(_COLOURS)]


def marker(group: int) -> str:
    return "." if group < 0 else _MARKERS[group % len(_MARKERS)]


def tint(shade: str, strength: float) -> str:
    return _blend(shade, "white", strength)


def shadow(shade: str) -> str:
    return _blend(shade, "black", 0.7)


def _blend(shade: str, ground: str, strength: float) -> str:
    red, green, blue = np.average([to_rgb(shade), to_rgb(ground)], 0, [strength, 1 - strength])
    return to_hex((red, green, blue))


def lay_out(figure: Figure) -> Figure:
    figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.1)
    return figure


def axes(ax: Axes | None, size: tuple[float, float] = SIZE, **options: Any) -> Axes:
    """The user's axes, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot  # Late, since it chooses a back end.

        ax = lay_out(pyplot.figure(figsize=size)).add_subplot(**options)
    return ax


def label_axes(ax: Axes, *names: str) -> None:
    for axis, name in zip("xyz", names, strict=False):
        getattr(ax, f"{axis}axis").label.set(**literal(name))
    ax.spines[["top", "right"]].set_visible(False)


def key(words: str, **style: Any) -> Entry:
    """A line of a legend. Without a style, it is only a remark."""
    return Line2D([], [], **{"color": INK, "linestyle": "none", **style}), words


def legend(ax: Axes, entries: Sequence[Entry], **place: Any) -> None:
    """Beside the axes if the figure's layout can make room there, and otherwise inside."""
    if not place and ax.figure.get_layout_engine():
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    # The words go in afterwards, since matplotlib drops a label that starts with an underscore.
    handles, blanks = [handle for handle, _ in entries], [""] * len(entries)
    box = ax.legend(handles, blanks, fontsize="small", frameon=not place, **place)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set(**literal(words))
