"""How well models do: across a search, across covariance types, and along a fit."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gaussmix.engines import queries
from gaussmix.model.arguments import check, one_of
from gaussmix.model.components.gaussian.families import ALIASES
from gaussmix.model.criteria import CRITERIA
from gaussmix.model.fitted import FittedMixture, value_of
from gaussmix.model.ranking import OK
from gaussmix.plot._scene import Pair, Scene
from gaussmix.plot._style import (
    INK,
    Entry,
    Style,
    axes,
    colour,
    key,
    label_axes,
    legend,
    marker,
    tint,
)

# A family's shape and orientation choose its colour and marker, and its volume the line's dashes.
_FORMS = ("VV", "EE", "VI", "II", "EI", "EV", "VE")
_LEAST_REACH = 100.0  # of the criterion's axis, above the best


def criteria(search: Any, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A search's criterion by number of components: a line for each family, the best first.

    `criterion` is "bic", "aic" or "icl"; by default, the search's own. Models that could not be
    fitted soundly leave gaps.
    """
    model = value_of(search)
    if not model.ranking:
        raise ValueError(f"criteria needs a fitted search, not this {model.kind}.")
    criterion = criterion or model.ranking.criterion
    check("criteria", "criterion", criterion, one_of(*CRITERIA))
    results, ax = pd.DataFrame(model.ranking.table), axes(ax)
    sound = results[results["status"] == OK].sort_values(criterion, kind="stable")
    families = sound["covariance_type"].unique()
    table = sound.pivot(index="n_components", columns="covariance_type", values=criterion)
    table = table.reindex(np.unique(results["n_components"]), columns=families)
    table = table.loc[:, ~table.T.duplicated()]  # In one column, the 14 families are only two.
    keys: list[Entry] = []
    # The winner's whole line sets the scale, or a hopeless family would flatten it.
    best, reach = table.iloc[:, 0].min(), np.ptp(table.iloc[:, 0].dropna().to_numpy())
    top = best + max(1.25 * reach, _LEAST_REACH) if len(table) > 1 else np.inf
    shown = table.loc[:, table.min() < top]
    for rank, family in enumerate(shown):
        letters = ALIASES.get(family, family)
        tried = table.index.isin(results.loc[results["covariance_type"] == family, "n_components"])
        form = _FORMS.index(letters[1:])
        [line] = ax.plot(table[family][tried], color=colour(form), marker=marker(form))
        if letters[0] == "E":
            line.set(linestyle="--", markerfacecolor="white")
        line.set(markersize=4.5, linewidth=1.1 if rank else 2.2, zorder=3 - rank / 100)
        keys.append((line, family))
    size, family, score = sound.iloc[0][["n_components", "covariance_type", criterion]]
    [ring] = ax.plot(size, score, "o", color=INK, markersize=13, markerfacecolor="none", zorder=4)
    if (shown > top).any(axis=None):
        ax.set_ylim(best - 0.05 * (top - best), top)
    if hidden := [family for family in table if family not in shown]:
        keys.append(key(f"{', '.join(hidden) if len(hidden) < 3 else len(hidden)} off the scale"))
    label_axes(ax, "components", f"{criterion.upper()} (lower is better)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax, [(ring, f"best: {family}, {size}"), *keys])
    return ax


def covariance_types(
    models: Iterable[Any], X: Any, y: Any, *, test: Pair | None = None, ax: Axes | None = None
) -> Axes:
    """Fitted mixtures side by side: the share of rows put with the wrong label, and the BIC.

    Clusters are matched to labels on (X, y), and `test` is a held-out (X, y). The two panels are
    `ax.child_axes`.
    """
    models = list(map(value_of, models))
    if not models or any(m.is_classifier or m.targets or m.mixtures[0].posterior for m in models):
        raise ValueError("covariance_types needs a list of fitted mixtures that have a BIC.")
    if y is None or (test is not None and test[1] is None):
        raise ValueError("covariance_types needs labels to measure the error.")
    parts = [Scene(model, X, y, test).parts for model in models]
    scores = np.array([queries.ask(queries.criteria, m, parts[0][0].values).bic for m in models])
    places = np.arange(len(models))
    ax = axes(ax, (7.2, 1.4 + 0.45 * len(models)))
    ax.set_axis_off()
    left = ax.inset_axes((0, 0, 0.47, 1))
    right = ax.inset_axes((0.53, 0, 0.47, 1), sharey=left)
    height, keys = 0.75 / len(parts[0]), []
    for i, rows in enumerate(zip(*parts, strict=True)):
        errors = [1 - part.accuracy for part in rows]
        shade = tint(colour(0), 0.4 if rows[0].name == "test" else 1)
        bars = left.barh(places + height * (i + 0.5) - 0.375, errors, height, color=shade)
        left.bar_label(bars, fmt="{:.1%}", padding=3, size="small")
        keys.append((bars[0], rows[0].name))
    right.plot(scores, places, "D", color=colour(1))
    for place, score in enumerate(scores):
        text = right.annotate(f"{score:,.1f}", (score, place), (8, 0), textcoords="offset points")
        text.set(va="center", size="small", weight="bold" if score == scores.min() else "normal")
    spread = np.ptp(scores) or 1.0
    right.set_xlim(scores.min() - 0.08 * spread, scores.max() + 0.35 * spread)
    right.tick_params(labelleft=False)
    right.locator_params(axis="x", nbins=4)
    left.set_yticks(places, [model.mixtures[0].covariance_type for model in models])
    left.set_ylim(len(models) - 0.5, -0.5)
    left.set_xlim(0, max(0.05, 1.2 * left.dataLim.x1))
    left.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    left.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    label_axes(left, "error")
    label_axes(right, "BIC (lower is better)")
    if test is not None:
        legend(left, keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return ax


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """The objective after each pass of a fit's final run.

    `model` may be a dict of models by name, to compare them. A classifier has a line per class.
    """
    fits: dict[Any, FittedMixture] = {}
    for name, each in model.items() if isinstance(model, Mapping) else [("", model)]:
        fitted = value_of(each)
        names = [f"{name} class {label}".lstrip() for label in fitted.classes] or [name]
        fits.update(zip(names, fitted.mixtures, strict=True))
    if not fits or not all(fit.lower_bounds for fit in fits.values()):
        raise ValueError("convergence needs models that were fitted for an iteration or more.")
    ax = axes(ax)
    keys: list[Entry] = []
    for i, (name, fit) in enumerate(fits.items()):
        passes = 1 + np.arange(len(fit.lower_bounds))
        style: Style = {"color": colour(i), "marker": marker(i), "markevery": 1 + len(passes) // 50}
        keys.append((ax.plot(passes, fit.lower_bounds, markersize=4, **style)[0], str(name)))
    variational = all(fit.posterior for fit in fits.values())
    label_axes(ax, "iteration", "variational bound" if variational else "log-likelihood per row")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    if list(fits) != [""]:
        legend(ax, keys)
    return ax
