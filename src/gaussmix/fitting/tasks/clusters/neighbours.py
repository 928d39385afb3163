"""The rows of a sample as points, and the graph that links each to its nearest neighbours.

The likelihood says which mixture is the best density. This graph says which of several partitions
leaves the fewest neighbours apart, whatever mixtures they came from.
"""

from functools import cached_property

import numpy as np
import scipy

from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.threads import threads_for
from gaussmix.fitting.starts.kmeans import Space
from gaussmix.model.encoding import AS_IT_IS, FEW_VALUES, Column, Encoding, Power
from gaussmix.model.statistics import Array

_NEIGHBOURS = 15
_MOST_AXES = 32
_ROWS_A_BIN = 10  # on average, in a histogram
_MOSTLY_DISTINCT = 0.75  # of the rows. A resample has 0.63.
_SPARSE = 0.1  # the chance that a row has a twin, if its columns are independent
_FEWEST_COPIES = 2048  # of rows that stand for more, as the counts of a histogram do


class Neighbours:
    def __init__(self, encoding: Encoding, sample: CpuEngine, rng: np.random.Generator) -> None:
        self._rng, self._n_jobs = rng, sample.n_jobs
        self.rows = _copies(sample.weights)  # the row that each point stands for
        values = sample.values[self.rows]
        numbers = [
            _standardised(_off_the_spikes(encoding.columns[j], values[:, j], rng), power, rng)[
                :, None
            ]
            for j, power in encoding.powers.items()
        ]
        categories, spikes = list[Array](), list[Array]()
        for j, count in encoding.n_levels.items():
            marks = _one_hot(encoding.columns[j].codes(values[:, j]), count)
            (spikes if j in encoding.powers else categories).append(marks)
        related = _related(categories, numbers) + _related(spikes, categories)
        points, self.has_categories = np.hstack(numbers + related or categories), bool(related)
        if points.shape[1] > _MOST_AXES:
            points = points @ np.linalg.eigh(points.T @ points)[1][:, -_MOST_AXES:]
        self.points = points
        self.reach = (_NEIGHBOURS / len(points)) ** (1 / points.shape[1])  # of a link, in widths

    def groups(self, count: int) -> Array:
        """A label for each point: k-means cells, joined by Ward's method."""
        points, d = self.points, self.points.shape[1]
        if count == 1:
            return np.zeros(len(points), np.intp)
        space = Space(points, np.ones(len(points)), np.zeros(d), np.ones(d))
        n_cells = max(count, min(3 * count, len(points) // 2))
        centres = points[space.seeds(n_cells, self._rng, trials=2)]
        return space.joined(centres, space.cells(centres, 6), count)

    def links(self, labels: Array, count: int) -> Array:
        """(count, count): the weight of the links between groups of the sample's rows."""
        (others, strengths), labels = self._graph, labels[self.rows]
        pairs = labels[:, None] * count + labels[others]
        table = np.bincount(pairs.ravel(), strengths.ravel(), count**2).reshape(count, count)
        return table + table.T

    @cached_property
    def _graph(self) -> tuple[Array, Array]:
        """A link weakens with its length, on the local scale (Zelnik-Manor and Perona 2004)."""
        count = max(1, min(_NEIGHBOURS, len(self.points) // 4))
        # A loose search is three times as quick on real tables, and finds 99% of the nearest.
        tree = scipy.spatial.cKDTree(self.points, leafsize=32, balanced_tree=False)
        found = tree.query(
            self.points, count + 1, eps=0.5, workers=threads_for(tree.n, self._n_jobs)
        )
        lengths, others = (each[:, 1:] for each in found)
        reach = lengths[:, -1] + 1e-9
        return others, 3 * np.exp(-2 * lengths**2 / (reach[:, None] * reach[others]))


def leaks(links: Array, groups: Array) -> Array:
    """The share of each cluster's links that leave it. Their sum is the normalised cut."""
    members = np.eye(groups.max() + 1)[groups]
    between = members.T @ links @ members
    totals = between.sum(axis=1) + 1  # So a cluster without rows leaks entirely.
    return 1 - between.diagonal() / totals


def without_copies(values: Array, weights: Array) -> tuple[Array, Array] | None:
    """The distinct rows, with a mean weight of 1, if rounding cannot explain their repeats.

    A copy is no new evidence, and a few of them would pass for a tight group.
    """
    cells = np.where(np.isnan(values), np.inf, values)
    distinct, first, which = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    if (count := len(first)) > _MOSTLY_DISTINCT * weights.sum():
        return None
    tallies = (np.unique(column, return_counts=True)[1] for column in distinct.T)
    ties = [np.sum((each / count) ** 2) for each in tallies if len(each) > FEW_VALUES]
    if count * np.prod(ties) > _SPARSE:
        return None
    order = first.argsort()
    return values[first[order]], np.bincount(which, weights)[order] * count / weights.sum()


def unbinned(
    encoding: Encoding, values: Array, weights: Array, rng: np.random.Generator
) -> Array | None:
    """Rows that fill the bins, if the table is a histogram. Each bin would take a component."""
    if not encoding.powers or _ROWS_A_BIN * len(np.unique(values, axis=0)) > weights.sum():
        return None
    rows = values[_copies(weights)]
    for j in encoding.powers:
        spread = _unrounded(encoding.columns[j].amounts(rows[:, j]), rng)
        rows[:, j] = np.where(np.isnan(spread), rows[:, j], spread)
    return rows


def _copies(weights: Array) -> Array:
    """Positions, repeated in proportion to the weights."""
    size = max(len(weights), round(min(weights.sum(), _FEWEST_COPIES)))
    return np.searchsorted(weights.cumsum(), (np.arange(size) + 0.5) * weights.sum() / size)


def _off_the_spikes(column: Column, cells: Array, rng: np.random.Generator) -> Array:
    """Their rows borrow the nearest amounts, or they would look like tight groups of their own."""
    amounts = cells[~np.isnan(column.amounts(cells))]
    for spike in column.spikes if len(amounts) else ():
        nearest = amounts[np.argsort(np.abs(amounts - spike))[: 1 + len(amounts) // 4]]
        cells = np.where(cells == spike, rng.choice(nearest, len(cells)), cells)
    return cells


def _standardised(cells: Array, power: Power, rng: np.random.Generator) -> Array:
    """Columns that share a unit are only centred. A blank is at the centre."""
    own = cells if power == AS_IT_IS else _unrounded(power.forward(cells), rng)
    there = own[~np.isnan(own)]
    if not len(there):
        return np.zeros(len(own))
    return np.nan_to_num(own - there.mean()) / (1.0 if power == AS_IT_IS else there.std() or 1.0)


def _unrounded(cells: Array, rng: np.random.Generator) -> Array:
    """A repeated value spreads halfway to its neighbours, or rounding would leave gaps."""
    there, spread = ~np.isnan(cells), cells.copy()
    levels, codes, copies = np.unique(cells[there], return_inverse=True, return_counts=True)
    if len(levels) > 1:
        gaps = np.pad(np.diff(levels), 1, "edge")
        most = np.minimum(gaps[:-1], gaps[1:]) * (copies > 1)  # A wider gap is a real one.
        below, above = np.minimum(gaps[:-1] / 2, most), np.minimum(gaps[1:] / 2, most)
        spread[there] += rng.uniform(-below[codes], above[codes])
    return spread


def _one_hot(codes: Array, count: int) -> Array:
    """Centred. Two levels lie as far apart as two standardised numbers do on average."""
    there = ~np.isnan(codes)[:, None]
    marks = codes[:, None] == np.arange(count)
    return (marks - marks.sum(axis=0) / max(1, there.sum())) * there


def _related(categories: list[Array], others: list[Array]) -> list[Array]:
    """Those that BIC finds associated with another column. Any other would split every group."""
    if not categories:
        return []
    blocks = categories + others
    widths, table = np.array([block.shape[1] for block in blocks]), np.hstack(blocks)
    n, starts, freedom = len(table), widths.cumsum() - widths, np.maximum(widths - 1, 1)
    table *= np.repeat(np.sqrt(freedom / widths), widths) / (table.std(axis=0) + 1e-12)
    squares = (table[:, : widths[: len(categories)].sum()].T @ table) ** 2 / n
    chi_squares = np.add.reduceat(np.add.reduceat(squares, starts[: len(categories)]), starts, 1)
    np.fill_diagonal(chi_squares, 0)
    prices = np.outer(freedom[: len(categories)], freedom) * np.log(n) + 2 * np.log(
        len(blocks) ** 2
    )
    return [c for c, kept in zip(categories, (chi_squares > prices).any(1), strict=True) if kept]
