"""The report's tables, as plain text in cells."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaussmix.engines import queries
from gaussmix.fitting.inference.profiles import lines, title
from gaussmix.fitting.inference.stability import STABLE
from gaussmix.model.ranking import Ranking
from gaussmix.model.summary import (
    cutoff_rows,
    decimals_for,
    fit_rows,
    mean_and_sd,
    number,
    ranking_rows,
    significant,
    stability_rows,
)
from gaussmix.plot._scene import NO_LABEL, Rows, Scene
from gaussmix.plot._style import tint

MOST_OUTLIERS, MOST_COLUMNS = 100, 40
_SIDE_BY_SIDE = 4
_MOST_RANKED = 10
_WIDEST_LISTED = 8
_MARKED = "#fdeab8"


class Cell(NamedTuple):
    text: str
    beneath: str = ""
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
    return Table.of(header, [[Cell(text, background=_MARKED) for text in best], *others])


def overview(scene: Scene, profiles: pd.DataFrame, stability: pd.DataFrame | None) -> Table:
    """A line for each group."""
    sizes, said = profiles.groupby("cluster")["size"].first(), lines(profiles)
    header, rows = ["", "rows", "share", "what sets it apart"], []
    for group, size in sizes[sizes > 0].items():
        rows.append([_group(scene, group), f"{size:,.0f}", f"{size / sizes.sum():.1%}"])
        rows[-1].append(said.get(group, ""))
        if scene.model.is_classifier:
            fit = scene.model.mixtures[group]
            header[4:] = ["components"]
            rows[-1].append(
                f"{fit.n_components}, {fit.covariance_type}" * (group not in scene.rare)
            )
        elif stability is not None:
            header[4:] = ["verdict"]
            rows[-1] += map(_verdict, stability.loc[stability["cluster"] == group, "verdict"])
    return Table.of(header, rows)


def profiles(scene: Scene, described: pd.DataFrame) -> Iterator[Table]:
    """A few groups to a table, so that all of each is in view."""
    shown = described["column"].isin(described["column"].unique()[:MOST_COLUMNS])
    for part in _in_parts(described[shown]):
        groups = part["cluster"].unique()
        rows = _by_column(part, lambda row: Cell(*_figures(row), background=_heat(row.contrast)))
        yield Table.of(["", *(_group(scene, group) for group in groups)], rows)


def corrected(scene: Scene, described: pd.DataFrame) -> Iterator[Table]:
    """The columns that were not fitted."""
    others = described[~described["fitted"]]
    for part in _in_parts(others[others["column"].isin(others["column"].unique()[:MOST_COLUMNS])]):
        header = ["", *(_group(scene, group) for group in part["cluster"].unique())]
        yield Table.of(header, _by_column(part, _corrected_mean))


def stability(scene: Scene, found: pd.DataFrame) -> Table:
    header, *rows = stability_rows(found.to_dict("records"))
    return Table.of(header, [[_group(scene, int(r[0])), *r[1:-1], _verdict(r[-1])] for r in rows])


def fits(found: pd.DataFrame) -> Table:
    header, *rows = fit_rows(found.to_dict("records"))
    return Table.of(header, rows)


def cutoffs(found: pd.DataFrame) -> Table:
    header, *rows = cutoff_rows(found.to_dict("records"))
    return Table.of(header, rows)


def confusion(scene: Scene, rows: Rows) -> Table:
    """A row for each label, and a column for each group that rows were put in."""
    groups = scene.components.pooled().groups
    labelled = rows.groups != NO_LABEL
    counts = pd.crosstab(rows.groups[labelled], rows.predicted[labelled])
    right = {(group, group): _MARKED for group in groups if group not in scene.rare}
    body = [
        [
            scene.group_name(truth) if truth in scene.rare else scene.labels[truth],
            *(Cell(f"{n:,}", background=right.get((truth, group))) for group, n in found.items()),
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
            Cell(scene.levels(j).get(v, _value(v)), background=_MARKED if j == odd else None)
            for j, v in enumerate(values)
        ]
        shown = cells if listed else [scene.names[odd], cells[odd]]
        body.append([row_labels[row], *shown, number(scores[position], 1)])
    return Table.of(["row", *(listed or ["most unusual column", "its value"]), "log-density"], body)


def name_of(scene: Scene, group: int) -> str:
    return scene.group_name(group) if scene.model.is_classifier else f"{scene.noun} {group}"


def _group(scene: Scene, group: int) -> Cell:
    return Cell(name_of(scene, group), swatch=scene.colour(group))


def _in_parts(described: pd.DataFrame) -> Iterator[pd.DataFrame]:
    groups = described.loc[described["size"] > 0, "cluster"].unique()
    for some in np.array_split(groups, -(-len(groups) // _SIDE_BY_SIDE)) if len(groups) else ():
        yield described[described["cluster"].isin(some)]


def _by_column(part: pd.DataFrame, cell: Callable[[Any], Any]) -> list[list[Any]]:
    count, found = part["cluster"].nunique(), list(part.itertuples())
    return [
        [title(found[i].column, found[i].level), *map(cell, found[i : i + count])]
        for i in range(0, len(found), count)
    ]


def _figures(row: Any) -> tuple[str, str]:
    if not row.count:
        return "", ""
    if not pd.isna(row.level):
        return f"{row.share:.1%}", ""
    spread = row.q3 - row.q1 or row.sd
    median, low, high = (significant(each, spread) for each in (row.median, row.q1, row.q3))
    zeros = f", {row.zeros:.0%} zero" * (row.zeros >= 0.05)
    return f"{median} ({low} to {high})", mean_and_sd(row.mean, row.sd) + zeros


def _corrected_mean(row: Any) -> str:
    if np.isnan(row.bch_mean):
        return ""
    if not pd.isna(row.level):
        return f"{row.bch_mean:z.1%} ({100 * row.bch_se:.1f})"
    decimals = decimals_for(row.bch_se, digits=2)
    return f"{number(row.bch_mean, decimals)} ({number(row.bch_se, decimals)})"


def _verdict(word: str) -> Cell:
    return Cell(word, background=None if word == STABLE else _MARKED)


def _heat(contrast: float) -> str:
    return tint("#d6604d" if contrast > 0 else "#4393c3", 0.45 * np.nan_to_num(contrast) ** 2)


def _value(cell: float) -> str:
    return "" if np.isnan(cell) else f"{cell:,.0f}" if 1e5 <= abs(cell) < 1e15 else f"{cell:,.6g}"
