"""How a clustering joins its components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gaussmix.model.clusters import FittedClustering
from gaussmix.model.fitted import value_of
from gaussmix.plot._style import GREY, INK, axes, colour, key, label_axes, legend

_MOST_LABELLED, _MOST_KEYS = 10, 12


def tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """The joins of a `MixtureClustering`, each as high as the valley that it crosses is clear.

    A long stem marks a clear cluster. `with_clusters` cuts the tree at another height.
    """
    if not isinstance(model := value_of(model), FittedClustering):
        raise ValueError(f"Only a MixtureClustering has a tree; a {model.kind} has none.")
    ax, weights = axes(ax), model.numbers.components.weights
    count, heights = len(weights), np.maximum.accumulate(model.tree.costs)
    joins, groups, leaves = [], list(range(count)), [[k] for k in range(count)]
    for first, second in model.tree.pairs.tolist():
        joins.append(pair := (groups[first], groups[second]))
        leaves.append(leaves[pair[0]] + leaves[pair[1]])
        groups = [len(leaves) - 1 if group in pair else group for group in groups]
    places, tops = np.argsort(leaves[-1]).astype(float).tolist(), [0.0] * count + heights.tolist()
    for i, (left, right) in enumerate(joins, count):
        places.append((places[left] + places[right]) / 2)
        for node in left, right:
            clusters = np.unique(model.cluster_of[leaves[node]])
            shade = colour(clusters[0]) if len(clusters) == 1 else GREY
            ax.plot([places[node]] * 2 + [places[i]], [tops[node], tops[i], tops[i]], color=shade)
    shades = [colour(cluster) for cluster in model.cluster_of]
    ax.scatter(places[:count], tops[:count], 10 + 300 * weights, shades, clip_on=False, zorder=3)
    keys = [key(f"cluster {k}", color=colour(k), marker="o") for k in range(model.n_clusters)]
    if 1 < model.n_clusters < count:
        cut = heights[count - model.n_clusters - 1 :][:2].mean()
        keys.insert(0, (ax.axhline(cut, color=INK, linestyle="--", linewidth=0.8), "cut"))
    shown = range(count if count <= _MOST_LABELLED else 0)
    ax.set_xticks([places[k] for k in shown], [f"{weights[k]:.0%}" for k in shown], size="small")
    ax.tick_params("x", length=0, pad=10)
    ax.set_ylim(bottom=0)
    label_axes(ax, "components, sized by their rows", "clarity of the valley")
    legend(ax, keys[:_MOST_KEYS])
    return ax
