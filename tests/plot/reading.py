"""Reading back what a plot drew."""

import io

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.patches import Ellipse


def ellipses(ax):
    return [artist for artist in ax.get_children() if isinstance(artist, Ellipse)]


def inside(ellipse, points):
    return np.hypot(*ellipse.get_patch_transform().inverted().transform(points).T) <= 1


def dots(ax, markers="os^DvPph."):
    """The drawn rows, as a Line2D per group."""
    return [line for line in ax.lines if line.get_ls() == "None" and line.get_marker() in markers]


def points(lines):
    return np.vstack([line.get_xydata() for line in lines])


def words(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def legend_colours(ax):
    handles = ax.get_legend().legend_handles
    return {name: to_hex(h.get_color()) for name, h in zip(words(ax), handles, strict=True)}


def rendered(figure, kind="png"):
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()
