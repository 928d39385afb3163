"""The report's tables, as plain text in cells."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaussmix.engines import queries
from gaussmix.model.fitted import Ranking
from gaussmix.model.summary import decimals_for, mean_and_sd, number, ranking_rows
from gaussmix.plot._scene import NO_LABEL, Rows, Scene
from gaussmix.plot._style import tint

MOST_OUTLIERS = 100
_MOST_RANKED = 10
_WIDEST_LISTED = 8
_MARKED = "#fdeab8"


class Cell(NamedTuple):
    text: str
    background: str | None = None
    swatch: str | None = None


class Table(NamedTuple):
    header: list[Cell]
    rows: list[list[Cell]]

    @classmethod
    def of(cls, header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> "Table":
        cells = [[c if isinstance(c, Cell) else Cell(str(c)) for c in r] for r in [header, *rows]]
        return cls(cells[0], cells[1:])


def columns(scene: Scene) -> Table:
    rows = []
    for j, (name, cells) in enumerate(zip(scene.names, scene.parts[0].values.T, strict=True)):
        seen = cells[~np.isnan(cells)]
        figures = (
            np.quantile(seen, [0, 0.5, 1]) if len(seen) and not scene.levels(j) else [np.nan] * 3
        )
        kind = [scene.clustering.encoding.columns[j].kind] if scene.clustering else []
        rows.append([name, *kind, f"{len(cells) - len(seen):,}", *map(_value, figures)])
    kind = ["model"] * bool(scene.clustering)
    return Table.of(["column", *kind, "blanks", "lowest", "median", "highest"], rows)


def ranking(search: Ranking) -> Table:
    header, best, *others = ranking_rows(search, _MOST_RANKED)
    return Table.of(header, [[Cell(text, _MARKED) for text in best], *others])


def profiles(scene: Scene) -> Table:
    """Each group's mean and sd by column, tinted by how far the mean is from the overall one."""
    pooled = scene.components.pooled()
    weights, means, _, groups, _ = pooled
    offsets = means - weights @ means
    spreads = np.sqrt(weights @ (pooled.sds**2 + offsets**2))
    scores = offsets / np.where(spreads > 0, spreads, 1)
    counts = np.bincount(scene.parts[0].predicted, minlength=groups.max() + 1)[groups]
    rows: list[list[Any]] = [
        ["share", *(f"{weight:.1%}" for weight in weights)],
        ["rows assigned", *(f"{count:,}" for count in counts)],
    ]
    if scene.model.is_classifier:
        fits = [f"{each.n_components}, {each.covariance_type}" for each in scene.model.mixtures]
        rows.append(
            ["components", *("" if group in scene.rare else fits[group] for group in groups)]
        )
    for j, name in enumerate(scene.names):
        if scene.clustering and (levels := scene.levels(j)):
            shares = scene.clustering.shares(j).T
            named = zip(levels.values(), shares, shares - (shares @ weights)[:, None], strict=True)
            for level, own, excess in named:
                cells = (Cell(f"{p:.0%}", _heat(3 * z)) for p, z in zip(own, excess, strict=True))
                rows.append([f"{name}: {level}", *cells])
            continue
        figures = zip(means[:, j], pooled.sds[:, j], scores[:, j], strict=True)
        rows.append([name, *(Cell(mean_and_sd(m, sd), _heat(z)) for m, sd, z in figures)])
    return Table.of(["", *(_group(scene, group) for group in groups)], rows)


def confusion(scene: Scene, rows: Rows) -> Table:
    """A row for each label, and a column for each group that rows were put in."""
    groups = scene.components.pooled().groups
    labelled = rows.groups != NO_LABEL
    counts = pd.crosstab(rows.groups[labelled], rows.predicted[labelled])
    right = {(group, group): _MARKED for group in groups if group not in scene.rare}
    body = [
        [
            scene.group_name(truth) if truth in scene.rare else scene.labels[truth],
            *(Cell(f"{n:,}", right.get((truth, group))) for group, n in found.items()),
        ]
        for truth, found in counts.reindex(columns=groups, fill_value=0).iterrows()
    ]
    return Table.of([scene.label_name or "label", *(_group(scene, g) for g in groups)], body)


def intervals(scene: Scene, bootstrap: Any) -> Table:
    rows = []
    for cluster, kind, name, *figures in bootstrap.table().itertuples(index=False):
        decimals = decimals_for(figures[1], digits=2)
        first = _group(scene, cluster) if kind == "weight" else ""
        words = f"{kind} of {name}" if kind != "weight" else kind
        rows.append([first, words, *(number(figure, decimals) for figure in figures)])
    return Table.of(["", "parameter", "estimate", "standard error", "lower", "upper"], rows)


def outliers(scene: Scene, rows: Rows, row_labels: Sequence[Any]) -> Table:
    """The least probable first, each with the cell that is farthest from every component."""
    flagged = np.flatnonzero(rows.outlying)
    scores = queries.ask(queries.score_samples, scene.model, rows.values[flagged])
    means, sds = scene.components.means, np.maximum(scene.components.sds, 1e-100)
    listed = scene.names if len(scene.names) <= _WIDEST_LISTED else []
    body = []
    for position in np.argsort(scores, kind="stable")[:MOST_OUTLIERS]:
        values = rows.values[row := flagged[position]]
        distances = np.nan_to_num(np.abs(values - means) / sds)
        odd = distances[np.linalg.norm(distances, axis=1).argmin()].argmax()
        cells = [
            Cell(scene.levels(j).get(v, _value(v)), _MARKED if j == odd else None)
            for j, v in enumerate(values)
        ]
        shown = cells if listed else [scene.names[odd], cells[odd]]
        body.append([row_labels[row], *shown, number(scores[position], 1)])
    return Table.of(["row", *(listed or ["most unusual column", "its value"]), "log-density"], body)


def _group(scene: Scene, group: int) -> Cell:
    name = scene.group_name(group) if scene.model.is_classifier else f"cluster {group}"
    return Cell(name, swatch=scene.colour(group))


def _heat(score: float) -> str:
    return tint("#d6604d" if score > 0 else "#4393c3", 0.45 * min(abs(score) / 1.5, 1))


def _value(cell: float) -> str:
    return "" if np.isnan(cell) else f"{cell:,.0f}" if 1e5 <= abs(cell) < 1e15 else f"{cell:,.6g}"
