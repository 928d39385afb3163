"""Exact handling of blank cells on one tile, with components along the vector lanes.

Under a component with precision P, a row's blank cells m are Gaussian given the others: their
covariance is the inverse of P[m, m], and their mean is the completion nearest to the component.
So the ordinary kernels serve once the blanks are filled per component. The density lacks only a
term in det P[m, m], and the sums only that covariance. Rows in a run with the same blanks
share the inversion.
"""

import math
from typing import NamedTuple

import numpy as np

from gaussmix._numba import simd
from gaussmix._numba.jit import helper, leaf, variable
from gaussmix._numba.simd import REGISTER_BYTES, add_to, load, store
from gaussmix.engines.cpu import densities
from gaussmix.engines.cpu.sums import Totals
from gaussmix.engines.cpu.tiles import round_up, scratch
from gaussmix.model.components.gaussian.mixture import LOG_2PI, Mixture
from gaussmix.model.linalg import precision_of, unsigned
from gaussmix.model.statistics import Array, row_of

_LANES = REGISTER_BYTES // 8


class Blanks(NamedTuple):
    """The last axis of each float array runs over the components."""

    means: Array  # (d, K)
    precisions: Array  # (d d, K), or (d, K) if diagonal
    variances: Array  # (d, K) of a cell that is the only blank, or of any if diagonal
    terms: Array  # (d, K): what such a cell adds to the distance
    spreads: Array  # like precisions: the summed covariances of the blank cells
    rows: Array  # the tile's incomplete rows
    ends: Array  # the cells of incomplete row r are ends[r] .. ends[r + 1] − 1
    cell_rows: Array
    cell_columns: Array
    fills: Array  # (cells, K)
    per_row: Array  # (incomplete rows, K): first the density's term, later the responsibility
    inverse: Array  # (m m, lanes) for the row in hand
    pulls: Array  # (m, lanes) likewise


@helper
def new_blanks(mixture: Mixture, length: int) -> Blanks:
    n_components, height, d = mixture.whiteners.shape
    width, like = round_up(n_components, _LANES), mixture.means
    blanks = Blanks(
        scratch(d, width, like),
        scratch(height * d, width, like),
        scratch(d, width, like),
        scratch(d, width, like),
        scratch(height * d, width, like),
        np.empty(length, np.int64),
        np.zeros(length + 1, np.int64),
        np.empty(length * d + 1, np.uint64),
        np.empty(length * d + 1, np.uint64),
        np.empty((length * d, width)),
        scratch(length, width, like),
        scratch(height * d, _LANES, like),
        scratch(d, _LANES, like),
    )
    precision = np.empty((height, d))
    for k in range(width):  # Spare lanes repeat the last component.
        if k < n_components:
            precision_of(mixture.whiteners[k], precision)
        for j in range(d):
            blanks.means[j, k] = mixture.means[min(k, n_components - 1), j]
            own = precision[row_of(j, height), j]
            blanks.variances[j, k], blanks.terms[j, k] = 1 / own, math.log(own) - LOG_2PI
            for i in range(height):
                value = precision[0, j] if height == 1 else precision[max(i, j), min(i, j)]
                blanks.precisions[i * d + j, k] = value
    return blanks


@leaf
def _locate(columns: Array, count: int, blanks: Blanks) -> int:
    """List the tile's blank cells, and return how many rows hold any."""
    n_rows = n_cells = counted = unsigned(0)
    for t in range(count):  # Free of branches, which random blanks would defeat.
        for j in range(len(columns)):
            blanks.cell_rows[n_cells], blanks.cell_columns[n_cells] = t, j
            n_cells += unsigned(math.isnan(columns[j, t]))
        blanks.rows[n_rows], blanks.ends[n_rows + unsigned(1)] = t, n_cells
        n_rows, counted = n_rows + unsigned(n_cells > counted), n_cells
    return variable(n_rows)


@leaf
def _invert_block(blanks: Blanks, cells: Array, k: int, out: Array) -> None:
    """Put the inverse of P[cells, cells] in `blanks.inverse`, and its pivots in `out`."""
    m, d, inverse = len(cells), len(blanks.means), blanks.inverse
    for a in range(m):
        for b in range(m):
            entry = np.int64(cells[a]) * d + np.int64(cells[b])
            store(inverse, (a * m + b, 0), load(blanks.precisions, (entry, k)))
    for p in range(m):  # Gauss-Jordan, in place.
        pivot = load(inverse, (p * m + p, 0))
        store(out, (p, 0), pivot)
        reciprocal = 1 / pivot
        store(inverse, (p * m + p, 0), simd.filled(pivot, 1))
        for b in range(m):
            store(inverse, (p * m + b, 0), load(inverse, (p * m + b, 0)) * reciprocal)
        for a in range(m):
            if a != p:
                factor = load(inverse, (a * m + p, 0)) * -1
                store(inverse, (a * m + p, 0), simd.filled(pivot, 0))
                for b in range(m):
                    add_to(inverse, (a * m + b, 0), factor * load(inverse, (p * m + b, 0)))


@leaf
def _end_of_run(blanks: Blanks, first: int, n_rows: int) -> int:
    """The next incomplete row whose blanks differ. A single blank has no inversion to share."""
    ends, columns, last = blanks.ends, blanks.cell_columns, first + 1
    m = ends[last] - ends[first]
    while m > 1 and last < n_rows and ends[last + 1] - ends[last] == m:
        for cell in range(ends[last], ends[last + 1]):
            if columns[cell] != columns[cell - m]:
                return last
        last += 1
    return last


@leaf
def _condition(columns: Array, n_rows: int, blanks: Blanks) -> None:
    """Find each blank cell's conditional mean, and each row's term of the distance."""
    d, means, precisions, pulls = len(columns), blanks.means, blanks.precisions, blanks.pulls
    diagonal, inverse, last = len(precisions) == d, blanks.inverse, variable(0)
    while last < n_rows:
        first, last = last, _end_of_run(blanks, last, n_rows)
        cells = blanks.cell_columns[blanks.ends[first] : blanks.ends[first + 1]]
        m = len(cells)
        for k in range(0, blanks.fills.shape[1], _LANES):
            zero = simd.filled(load(means, (0, k)), 0)
            term, coupled = zero, m > 1 and not diagonal
            if coupled:
                _invert_block(blanks, cells, k, pulls)
            for a in range(m):
                if coupled:
                    term += simd.log(load(pulls, (a, 0))) - LOG_2PI
                else:
                    term += load(blanks.terms, (cells[a], k))
            for r in range(first, last):
                t, at = blanks.rows[r], blanks.ends[r]
                store(blanks.per_row, (r, k), term)
                for b in range(0 if diagonal else m):
                    pull = zero
                    for j in range(d):
                        gap = load(means, (j, k)) - columns[j, t]
                        gap = simd.if_greater(gap, -np.inf, gap, 0)  # NaN fails the comparison.
                        pull += gap * load(precisions, (np.int64(cells[b]) * d + j, k))
                    store(pulls, (b, 0), pull)
                for a in range(m):
                    filled = load(means, (cells[a], k))
                    for b in range(m if coupled else 0):
                        filled += load(pulls, (b, 0)) * load(inverse, (a * m + b, 0))
                    if not (coupled or diagonal):
                        filled += load(pulls, (0, 0)) * load(blanks.variances, (cells[a], k))
                    store(blanks.fills, (at + a, k), filled)


@leaf
def fill(blanks: Blanks, n_rows: int, k: int, tile: Array, by_column: bool) -> None:
    """Complete the tile as component k would."""
    first = blanks.cell_columns if by_column else blanks.cell_rows
    second = blanks.cell_rows if by_column else blanks.cell_columns
    for cell in range(blanks.ends[n_rows]):
        tile[first[cell], second[cell]] = blanks.fills[cell, k]


@leaf
def measure(tile: densities.Tile, count: int, whiteners: Array, blanks: Blanks) -> int:
    """Put the distances of the observed cells in the table. Returns the incomplete rows' count."""
    n_rows = _locate(tile.columns, count, blanks)
    _condition(tile.columns, n_rows, blanks)
    step = 1 if n_rows else len(whiteners)
    for k in range(0, len(whiteners), step):
        fill(blanks, n_rows, k, tile.columns, n_rows > 0)
        densities.measure(tile, count, whiteners, k, k + step)
    return n_rows


@leaf
def fill_with_expectations(blanks: Blanks, n_rows: int, shares: Array, columns: Array) -> None:
    for cell in range(blanks.ends[n_rows]):
        t, expectation = blanks.cell_rows[cell], 0.0
        for k in range(len(shares)):
            expectation += shares[k, t] * blanks.fills[cell, k]
        columns[blanks.cell_columns[cell], t] = expectation


@leaf
def rescale(blanks: Blanks, n_rows: int, limits: Array, table: Array) -> None:
    """Scale the distances of incomplete rows, so that the limits for complete rows apply."""
    d = len(blanks.means)
    for r in range(n_rows):
        n_observed = d - (blanks.ends[r + 1] - blanks.ends[r])
        for k in range(len(table)):
            table[k, blanks.rows[r]] *= limits[d, k] / limits[n_observed, k]


@leaf
def add_terms(blanks: Blanks, n_rows: int, table: Array) -> None:
    """Adjust the distances, so that they give the density of the observed cells alone."""
    for r in range(n_rows):
        t = np.uint64(blanks.rows[r])
        for k in range(len(table)):
            table[k, t] += blanks.per_row[r, k]


@leaf
def add_spreads(blanks: Blanks, n_rows: int, shares: Array) -> None:
    """Add the conditional covariances of the blank cells, weighted by responsibility."""
    d = len(blanks.means)
    stride = 1 if len(blanks.precisions) == d else d + 1  # along the diagonal
    for r in range(n_rows):
        t = np.uint64(blanks.rows[r])
        for k in range(len(shares)):
            blanks.per_row[r, k] = shares[k, t]
    last = variable(0)
    while last < n_rows:
        first, last = last, _end_of_run(blanks, last, n_rows)
        cells = blanks.cell_columns[blanks.ends[first] : blanks.ends[first + 1]]
        m = len(cells)
        for k in range(0, len(shares), _LANES):
            share = load(blanks.per_row, (first, k))
            for r in range(first + 1, last):
                share += load(blanks.per_row, (r, k))
            if m == 1 or stride == 1:
                for j in cells:
                    add_to(
                        blanks.spreads,
                        (np.int64(j) * stride, k),
                        share * load(blanks.variances, (j, k)),
                    )
            elif simd.positive_lanes(share):
                _invert_block(blanks, cells, k, blanks.pulls)
                for a in range(m):
                    for b in range(a + 1):
                        entry = np.int64(cells[a]) * d + np.int64(cells[b])
                        spread = share * load(blanks.inverse, (a * m + b, 0))
                        add_to(blanks.spreads, (entry, k), spread)


@leaf
def flush_spreads(blanks: Blanks, totals: Totals) -> None:
    d = len(blanks.means)
    for k in range(len(totals.counts)):
        for entry in range(len(blanks.spreads)):
            totals.squares[k, entry // d, entry % d] += blanks.spreads[entry, k]
