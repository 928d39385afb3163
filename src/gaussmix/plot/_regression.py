"""A regressor's predictions beside the targets."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gaussmix.engines import queries
from gaussmix.model.fitted import value_of
from gaussmix.plot import _layers as layers
from gaussmix.plot._scene import Names, Pair, Scene
from gaussmix.plot._style import GREY, INK, Entry, axes, colour, label_axes, legend, tint


def regression(
    model: Any,
    X: Any,
    y: Any,
    *,
    test: Pair | None = None,
    target: int = 0,
    names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """With one input, the predicted curve and its spread. With more, observed against predicted.

    `target` is the position in y of the one to show. The rest are the parameters of `clusters`.
    """
    model = value_of(model)
    if not model.targets:
        raise ValueError(f"regression needs a fitted regressor, not this {model.kind}.")
    if target not in range(len(model.targets)):
        raise ValueError(f"target must be in 0..{len(model.targets) - 1}, not {target!r}.")
    scene, d = Scene(model, X, y, test, names), model.n_columns
    column, ax = d + target, axes(ax)

    def predict(inputs: Any) -> Any:
        return queries.ask(queries.regress, model, inputs, with_sd=True)[..., target].T

    if d == 1:
        low, high = layers.frame(ax, scene, [0, column], reach=0)[0]
        x = np.linspace(low, high, 400)
        mean, sd = predict(x[:, None])
        band = ax.fill_between(x, mean - 2 * sd, mean + 2 * sd, color=tint(colour(0), 0.2), lw=0)
        [curve] = ax.plot(x, mean, color=colour(0), linewidth=2, zorder=3)
        keys: list[Entry] = [(curve, "prediction"), (band, "± 2 sd")]
    else:
        label_axes(ax, f"predicted {scene.names[column]}", scene.names[column])
        middle = float(scene.components.weights @ scene.components.means[:, column])
        keys = [(ax.axline((middle, middle), slope=1, color=colour(0), zorder=3), "no error")]
    for part, shade in zip(scene.parts, (GREY, INK), strict=False):
        values = part.values[part.drawn]
        across = values[:, 0] if d == 1 else predict(values[:, :d])[0]
        ax.plot(across, values[:, column], marker="o", color=shade, **layers.dot_style(part, 0.8))
    legend(ax, keys + layers.row_keys(scene, [column]))
    return ax
