"""k-means cells on a sample, and Ward's method to join them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import compiled, leaf, reduction, variable
from gaussmix._numba.lapack import inner_products
from gaussmix._numba.simd import STRIP_BYTES, filled, if_greater, load_strip, store
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.linalg import add_multiple, dot, unsigned
from gaussmix.model.statistics import Array

# Seeding costs passes of its own, on one core, so it sees only so many cells, or rows for a seed.
_SEEDING_CELLS, _SEEDING_ROWS_EACH = 2**14, 4
_SCORES_AT_ONCE, _PRODUCTS_AT_ONCE, _WIDE = 2**18, 2**15, 32


class Space(NamedTuple):
    """A sample's rows in coordinates where k-means measures plain distances."""

    points: Array  # blanks are at the centre
    weights: Array
    centre: Array
    whitener: Array  # (d,) or (d, d)

    @classmethod
    def of(cls, profile: DataProfile, whitener: Array) -> "Space":
        (values, weights), centre = profile.rows, profile.columns.centre
        # Wide rows are worth halving, and lose no cluster by it.
        points = np.empty(values.shape, np.float32 if values.shape[1] >= _WIDE else float)
        for rows in _blocks(len(values), 8 * values.shape[1]):
            gaps = values[rows] - centre
            if profile.extent.any_blank:
                gaps[np.isnan(gaps)] = 0.0
            points[rows] = gaps * whitener if whitener.ndim == 1 else gaps @ whitener.T
        return cls(points, weights, centre, whitener)

    def seeds(self, count: int, rng: np.random.Generator, trials: int) -> Array:
        """The rows that greedy k-means++ picks, each the best of so many trials."""
        (n, d), rows = self.points.shape, np.arange(len(self.points))
        if n > 2 * (most := max(_SEEDING_CELLS // max(d, 8), _SEEDING_ROWS_EACH * count)):
            rows = rng.choice(n, most, replace=False)
        columns = np.ascontiguousarray(self.points.take(rows, axis=0).T, float)
        chosen = np.empty(count, np.int64)
        _spread_seeds(columns, self.weights[rows], rng.random((count, trials)), chosen)
        return rows[chosen]

    def cells(self, centres: Array, n_passes: int = 1) -> Array:
        """The cell of each row after Lloyd's iterations, which move the centres in place."""
        points, cells = np.ascontiguousarray(self.points), np.full(len(self.points), -1)
        step = 64 * (min(len(points), _PRODUCTS_AT_ONCE // len(centres)) // 64 + 1)  # whole strips
        work = (np.zeros((len(centres) + 1, n), points.dtype) for n in (points.shape[1], step))
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        _lloyd(points, self.weights, centres, cells, n_passes, sums, sizes, *work)
        return cells

    def nearest(self, centres: Array, count: int) -> Array:
        """Each row's so many nearest centres, in order."""
        towards, n = centres.astype(self.points.dtype), len(self.points)
        offsets = np.einsum("kj,kj->k", towards, towards) / 2
        nearest = np.empty((n, count), np.intp)
        for rows in _blocks(n, len(centres)):
            table = offsets - self.points[rows] @ towards.T
            for i in range(count):
                nearest[rows, i] = table.argmin(axis=1)
                table[np.arange(len(table)), nearest[rows, i]] = np.inf
        return nearest

    def joined(self, centres: Array, cells: Array, count: int) -> Array:
        """The group of each row, once Ward's method has joined the cells into so many."""
        groups = np.arange(len(centres))
        _ward(centres, np.bincount(cells, self.weights, len(centres)), count, groups)
        numbers = (groups == np.arange(len(groups))).cumsum() - 1  # A group is named by its first.
        return numbers[groups][cells]


def _blocks(n_rows: int, width: int) -> Iterator[slice]:
    step = max(64, _SCORES_AT_ONCE // width)
    return (slice(first, first + step) for first in range(0, n_rows, step))


@compiled
def _lloyd(
    points: Array,
    weights: Array,
    centres: Array,
    cells: Array,
    n_passes: int,
    sums: Array,
    sizes: Array,
    towards: Array,
    products: Array,
) -> None:
    """After the first pass few rows change their cell, so only those are added up again."""
    (count, d), step, lightest = centres.shape, products.shape[1], np.inf
    offsets = np.empty(count)
    for _ in range(n_passes):
        for k in range(count):
            for j in range(d):
                towards[k, j] = centres[k, j]
            offsets[k] = dot(towards[k], towards[k], d) / 2
        has_moved = False
        for first in range(0, len(points), step):
            block = points[first : first + step]
            inner_products(towards[:count], block, products)
            _find_nearest(products, offsets, len(block))
            for i in range(first, first + len(block)):
                old, new, weight = cells[i], int(products[count, i - first]), weights[i]
                if old != new:
                    cells[i], has_moved, lightest = new, True, min(lightest, weight)
                    sizes[new] += weight
                    add_multiple(sums[new], weight, points[i], d)
                    if old >= 0:
                        sizes[old] -= weight
                        add_multiple(sums[old], -weight, points[i], d)
        for k in range(count):
            for j in range(d if sizes[k] > lightest / 2 else 0):  # Less is only rounding.
                centres[k, j] = sums[k, j] / sizes[k]
        if not has_moved:
            return


@leaf
def _find_nearest(products: Array, offsets: Array, n_rows: int) -> None:
    """Write each row's cell into the spare last line of the products."""
    for t in range(0, n_rows, STRIP_BYTES // products.itemsize):
        peak = load_strip(products, (0, t)) - offsets[0]
        best = filled(peak, 0)
        for k in range(1, len(offsets)):
            score = load_strip(products, (k, t)) - offsets[k]
            best, peak = if_greater(score, peak, k, best), if_greater(score, peak, score, peak)
        store(products, (len(offsets), t), best)


@compiled
def _ward(centres: Array, sizes: Array, count: int, groups: Array) -> None:
    """Join the pair that adds the least to the sum of squares, until `count` groups are left."""
    n_cells, d = centres.shape
    costs, partners = np.empty(n_cells), np.empty(n_cells, np.int64)
    first, second = variable(-1), variable(-1)
    for n_joined in range(n_cells - count):
        cheapest = variable(0)
        for i in range(n_cells):
            # A join never brings a group nearer to a third, so the other partners stand.
            if groups[i] == i and (not n_joined or i == first or partners[i] in (first, second)):
                costs[i] = np.inf
                for j in range(n_cells):
                    if groups[j] == j and j != i:
                        between = sizes[i] * sizes[j] / (sizes[i] + sizes[j] + 1e-300)
                        cost = between * _distance(centres[i], centres[j])
                        if cost <= costs[i]:
                            costs[i], partners[i] = cost, j
            cheapest = i if groups[i] == i and costs[i] < costs[cheapest] else cheapest
        first, second = min(cheapest, partners[cheapest]), max(cheapest, partners[cheapest])
        sizes[first] += sizes[second]
        share = sizes[second] / (sizes[first] + 1e-300)
        for j in range(d):
            centres[first, j] += share * (centres[second, j] - centres[first, j])
        for i in range(n_cells):
            groups[i] = first if groups[i] == second else groups[i]


@reduction
def _distance(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(unsigned(len(a))):
        total += (a[j] - b[j]) ** 2
    return total


@compiled
def _spread_seeds(columns: Array, weights: Array, uniforms: Array, chosen: Array) -> None:
    n = unsigned(columns.shape[1])
    nearest, trial, kept = np.empty(len(weights)), np.empty(len(weights)), np.empty(len(weights))
    total = 0.0
    for i in range(n):
        nearest[i] = 1.0
        total += weights[i]
    for seed in range(len(chosen)):
        least = np.inf
        for uniform in uniforms[seed, : 1 if seed == 0 else uniforms.shape[1]]:
            row, remaining = 0, uniform * total - weights[0] * nearest[0]
            while remaining >= 0 and row + 1 < len(weights):
                row += 1
                remaining -= weights[row] * nearest[row]
            for i in range(n):
                trial[i] = 0.0
            for j in range(len(columns)):
                origin = columns[j, row]
                for i in range(n):
                    trial[i] += (columns[j, i] - origin) * (columns[j, i] - origin)
            for i in range(n):
                trial[i] = nearest[i] if seed > 0 and nearest[i] < trial[i] else trial[i]
            potential = dot(weights, trial, len(weights))
            if not potential >= least:
                least, chosen[seed], kept, trial = potential, row, trial, kept
        total, nearest, kept = least, kept, nearest
