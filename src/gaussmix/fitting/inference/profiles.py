"""Each cluster's profile, from its rows."""

import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from gaussmix.engines import threads
from gaussmix.fitting.inference.assignment import Assignment
from gaussmix.fitting.inference.bch import Correction
from gaussmix.model.statistics import Array
from gaussmix.model.summary import Trait, setting_apart, significant

Figures = dict[str, Any]  # each with a value for every cluster, or one for all
Correct = Callable[[Array], tuple[Array, Array]]

OTHER = "(other)"
_MOST_LEVELS, _MOST_BINS, _EDGE_ROWS = 30, 32, 2**14
_OF_NUMBERS = "count", "q1", "median", "q3", "mean", "sd", "zeros"
_COLUMNS = ["column", "level", "cluster", "size", *_OF_NUMBERS, "share", "bch_mean", "bch_se"]
_COLUMNS += ["contrast", "separation", "fitted"]


def describe(rows: Assignment) -> pd.DataFrame:
    correct = Correction(rows).means if len(rows.fitted) < rows.frame.shape[1] else None
    profiler = Profiler(rows.labels, rows.groups, rows.weights, rows.rows.n_jobs)
    return profiler.table(rows.frame, rows.fitted, correct)


class Profiler:
    def __init__(
        self, labels: Array, groups: Array, weights: Array, n_jobs: int | None = 1
    ) -> None:
        """`labels` are positions in `groups`."""
        self._labels, self._groups, self._weights = labels, groups, weights
        self._n_jobs, self._is_weighted = n_jobs, bool((weights != 1).any())
        order = np.argsort(labels.astype(np.min_scalar_type(len(groups))), kind="stable")
        self._members = np.split(order, np.bincount(labels, minlength=len(groups)).cumsum()[:-1])

    def table(
        self, frame: pd.DataFrame, fitted: Collection[Any], correct: Correct | None = None
    ) -> pd.DataFrame:
        """As `gaussmix.describe`. `correct` is for the columns that were not fitted."""
        count, blocks = len(self._groups), list[Figures]()
        sizes = np.bincount(self._labels, self._weights, count)

        def profile(cells: pd.Series) -> list[Figures]:
            is_fitted = cells.name in fitted
            own = {
                "column": cells.name,
                "cluster": self._groups,
                "size": sizes,
                "fitted": is_fitted,
            }
            return [own | each for each in self._column(cells, None if is_fitted else correct)]

        threads.for_each(
            profile, [cells for _, cells in frame.items()], self._n_jobs, blocks.extend
        )
        blocks.sort(key=lambda block: -round(block["separation"], 9))
        return pd.DataFrame(
            {
                key: [value for block in blocks for value in _each(block.get(key, np.nan), count)]
                for key in _COLUMNS
            }
        )

    def _column(self, cells: pd.Series, correct: Correct | None) -> Iterator[Figures]:
        cells = cells.infer_objects()
        if cells.dtype.kind in "iuf":
            values = cells.to_numpy(float, na_value=np.nan)
            if (infinite := np.isinf(values)).any():
                warnings.warn(
                    f"Row {cells.index[infinite.argmax()]}, column {cells.name!r} is infinite; "
                    "such cells count as blanks.",
                    stacklevel=1,
                )
                values = np.where(infinite, np.nan, values)
            yield self._numbers(values) | _corrected(correct, values)
        elif cells.dtype.kind in "bO":  # Dates and durations have no profile.
            yield from self._levels(cells, correct)

    def _numbers(self, cells: Array) -> Figures:
        some = cells[:: 1 + len(cells) // _EDGE_ROWS]
        some = np.sort(some[~np.isnan(some)])
        n_bins = min(round(len(some) ** 0.5), _MOST_BINS)
        edges = np.append(
            np.unique(some[np.arange(1, n_bins) * len(some) // (n_bins or 1)]), np.inf
        )
        figures = np.full((len(self._members), len(_OF_NUMBERS)), np.nan)
        bins, figures[:, 0] = np.zeros((len(figures), len(edges))), 0
        for k, members in enumerate(self._members):
            own, weights = self._sorted(cells, members)
            if len(own):
                before = np.append(0, weights.cumsum())
                figures[k] = _summary(own, weights, before)
                bins[k] = np.diff(before[own.searchsorted(edges, "right")], prepend=0)
        found: Figures = dict(zip(_OF_NUMBERS, figures.T, strict=True))
        return found | {"contrast": _contrasts(bins), "separation": _separation(bins)}

    def _sorted(self, cells: Array, members: Array) -> tuple[Array, Array]:
        """Some rows' values in order and their weights, without blanks."""
        own = cells[members]
        if not self._is_weighted:
            own.sort()
            return (own := own[: own.searchsorted(np.inf)]), self._weights[: len(own)]
        kept = np.flatnonzero(~np.isnan(own) & (self._weights[members] > 0))
        kept = kept[own[kept].argsort()]
        return own[kept], self._weights[members[kept]]

    def _levels(self, cells: pd.Series, correct: Correct | None) -> Iterator[Figures]:
        if cells.dtype == object:  # Its cells may be of any types, which need not sort or hash.
            cells = cells.map(str, na_action="ignore")
        codes, found = pd.factorize(cells, sort=True)
        levels, seen = list(map(str, found)), codes >= 0
        if len(levels) > max(2, seen.sum() / 2):  # names, or free text
            return
        if len(levels) > _MOST_LEVELS:
            kept = np.sort(np.argsort(-np.bincount(codes[seen]), kind="stable")[:_MOST_LEVELS])
            codes = np.where(np.isin(codes, kept), kept.searchsorted(codes), len(kept))
            levels = [*(levels[code] for code in kept), OTHER]
        count, width = len(self._groups), len(levels)
        slots = (self._labels * width + codes)[seen]
        bins = np.bincount(slots, self._weights[seen], count * width).reshape(count, width)
        totals = bins.sum(axis=1)
        shared = {"count": totals, "separation": _separation(bins)}
        for code, (level, own) in enumerate(zip(levels, bins.T, strict=True)):
            figures = {"level": level, "share": _ratio(own, totals)}
            figures["contrast"] = _contrasts(np.column_stack([totals - own, own]))
            yield shared | figures | _corrected(correct, np.where(seen, codes == code, np.nan))


def lines(profiles: pd.DataFrame) -> dict[Any, str]:
    """What sets each cluster apart, from the table of `describe`."""
    contrasts = profiles["contrast"]
    telling = profiles[contrasts.notna() & (profiles["level"].isna() | (contrasts > 0))]
    # Of a category, only the level that the cluster favours most.
    best = telling.sort_values("contrast", kind="stable").drop_duplicates(
        ["cluster", "column"], keep="last"
    )
    by_cluster = best.sort_index().groupby("cluster")
    return {k: setting_apart(list(map(_trait, own.itertuples()))) for k, own in by_cluster}


def title(column: Any, level: Any) -> str:
    return str(column) if pd.isna(level) else f"{column}: {level}"


def _trait(row: Any) -> Trait:
    if not pd.isna(row.level):
        return Trait(row.contrast, f"{title(row.column, row.level)} ({row.share:.0%})", False)
    if row.zeros > 0.5 and row.contrast < 0:
        return Trait(row.contrast, f"zero {row.column} ({row.zeros:.0%})", False)
    return Trait(row.contrast, f"{row.column} (median {significant(row.median, row.q3 - row.q1)})")


def _summary(ordered: Array, weights: Array, before: Array) -> tuple[float, ...]:
    """`_OF_NUMBERS`, as pandas would give them if each row were repeated by its weight."""
    total = before[-1]
    ranks = max(total - 1, 0) * np.array([0.25, 0.5, 0.75])
    low, high = (
        ordered.take(before.searchsorted(np.floor(ranks) + step, "right") - 1, mode="clip")
        for step in (0, 1)
    )
    offsets = ordered - low[1]  # so that equal values have no spread at all
    shift = np.einsum("i,i", weights, offsets) / total
    offsets -= shift
    variance = np.einsum("i,i,i", weights, offsets, offsets) / (total - 1) if total > 1 else np.nan
    zeros = before[ordered.searchsorted(0, "right")] - before[ordered.searchsorted(0)]
    return total, *(low + ranks % 1 * (high - low)), low[1] + shift, variance**0.5, zeros / total


def _contrasts(bins: Array) -> Array:
    """Cliff's delta of each cluster against the other rows, from their counts in ordered bins."""
    others = bins.sum(axis=0) - bins
    lower_less_higher = 2 * others.cumsum(axis=1) - others - others.sum(axis=1, keepdims=True)
    return _ratio((bins * lower_less_higher).sum(axis=1), bins.sum(axis=1) * others.sum(axis=1))


def _separation(bins: Array) -> float:
    """The share of the doubt about a row's cluster that its bin removes, beyond chance."""
    sizes, columns, total = bins.sum(axis=1), bins.sum(axis=0), bins.sum()
    if np.count_nonzero(sizes) < 2:
        return 0.0
    doubt, left = -xlogy(sizes, sizes / total).sum(), -np.nansum(xlogy(bins, _ratio(bins, columns)))
    # Miller and Madow's correction: half a nat for each cell that is free to vary.
    chance = (np.count_nonzero(bins) - np.count_nonzero(sizes) - np.count_nonzero(columns) + 1) / 2
    return float(np.clip((doubt - left - chance) / doubt, 0, 1))


def _corrected(correct: Correct | None, cells: Array) -> Figures:
    return dict(zip(("bch_mean", "bch_se"), correct(cells), strict=True)) if correct else {}


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.nan)


def _each(figure: Any, count: int) -> list[Any]:
    return figure.tolist() if isinstance(figure, np.ndarray) else [figure] * count
