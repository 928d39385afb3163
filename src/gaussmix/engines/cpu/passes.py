"""The passes over a block of rows, tile by tile.

Each takes `has_missing`: True where the rows may hold blanks, or None where they do not. Numba
compiles the two apart, so complete data never wait for the code that handles blanks. Likewise
`levels` is None unless categories follow the numbers.
"""

from typing import Any

import numpy as np

from gaussmix._numba.jit import compiled, variable
from gaussmix.engines.base import Output
from gaussmix.engines.cpu import blanks as blank_cells
from gaussmix.engines.cpu import categories, densities, sums, tiles
from gaussmix.engines.cpu.densities import WEIGHT
from gaussmix.engines.cpu.tiles import Block, scratch
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics


@compiled
def e_step(
    rows: Block, mixture: Mixture, hard: bool, out: Statistics, has_missing: Any, levels: Any
) -> None:
    """The statistics of the rows. Tiles are computed in the precision of the mixture's arrays."""
    values, constants = rows.values, mixture.constants
    n_components, height, d = mixture.whiteners.shape
    tile = densities.new_tile(mixture, len(values))
    columns, table, per_row, means = tile.columns, tile.table, tile.per_row, tile.means
    gathering = sums.gathering_pays(n_components, height, d)
    gather = sums.new_gather(tile.length if gathering else 0, d, means)
    totals = sums.new_totals(n_components, height, d)
    if has_missing is not None:
        blanks = blank_cells.new_blanks(mixture, tile.length)
    if levels is not None:
        work = categories.new_work(levels, tile.length)

    out.log_likelihood[0] = 0.0
    for start in range(0, len(values), tile.length):
        count = min(tile.length, len(values) - start)
        tiles.load_weights(rows.weights, start, count, per_row[WEIGHT])
        tiles.transpose(values[start : start + count, :d], columns)
        if gathering:
            tiles.transpose(columns[:, :count], gather.rows)
        if has_missing is None:
            densities.measure(tile, count, mixture.whiteners, 0, n_components)
        else:
            n_incomplete = blank_cells.measure(tile, count, mixture.whiteners, blanks)
            blank_cells.add_terms(blanks, n_incomplete, table)
        if levels is not None:
            categories.add_terms(values[start : start + count, d:], levels, work, table)
        out.log_likelihood[0] += densities.assign(table, count, constants, hard, per_row)
        if levels is not None:
            categories.tally(count, levels, work, table)
        for k in range(n_components):
            choosing = gathering and sums.choosing_pays(table[k], count, height)
            if has_missing is not None:
                filled = gather.rows if choosing else columns
                blank_cells.fill(blanks, n_incomplete, k, filled, not choosing)
            if choosing:
                sums.add_chosen_rows(gather, count, d, table[k], means[k], totals, k)
            else:
                sums.add_all_rows(columns, count, table[k], means[k], totals, k)
        if has_missing is not None:
            blank_cells.add_spreads(blanks, n_incomplete, table)
    if has_missing is not None:
        blank_cells.flush_spreads(blanks, totals)
    sums.report(totals, out)


@compiled
def evaluate(
    values: Array,
    mixture: Mixture,
    output: int,
    limits: Array,
    out: Array,
    has_missing: Any,
    levels: Any,
) -> bool:
    """Write an `Output` for each row. Stops and returns False at a cell that it cannot handle."""
    n_components, d = mixture.means.shape
    tile = densities.new_tile(mixture, len(values))
    columns, table, per_row = tile.columns, tile.table, tile.per_row
    tiles.load_weights(np.empty(0), 0, tile.length, per_row[WEIGHT])
    if has_missing is not None:
        blanks = blank_cells.new_blanks(mixture, tile.length)
    if levels is not None:
        work = categories.new_work(levels, tile.length)

    for start in range(0, len(values), tile.length):
        count = min(tile.length, len(values) - start)
        tiles.transpose(values[start : start + count, :d], columns)
        if not tiles.usable(columns, count, has_missing is not None):
            return False
        if has_missing is None:
            densities.measure(tile, count, mixture.whiteners, 0, n_components)
        else:
            n_incomplete = blank_cells.measure(tile, count, mixture.whiteners, blanks)
            if output == Output.REMOTENESS:
                blank_cells.rescale(blanks, n_incomplete, limits, table)
            else:
                blank_cells.add_terms(blanks, n_incomplete, table)
        if levels is not None:
            categories.add_terms(values[start : start + count, d:], levels, work, table)

        result = densities.answer(tile, count, mixture.constants, output, limits)
        if has_missing is not None:  # noqa: SIM102 (Numba drops only a branch on None alone)
            if output == Output.COMPLETED:
                blank_cells.fill_with_expectations(blanks, n_incomplete, table, columns)
        tiles.transpose(result[:, :count], out[start:])
    return True


@compiled
def widen_range(rows: Block, lowest: Array, highest: Array) -> bool:
    """Widen each column's range to cover the rows that have weight. True if any cell is blank."""
    values, length = rows.values, variable(256)
    columns = scratch(values.shape[1] + 1, length, lowest)
    any_blank = False
    for start in range(0, len(values), length):
        count = min(length, len(values) - start)
        tiles.transpose(values[start : start + count], columns)
        tiles.load_weights(rows.weights, start, count, columns[-1])
        any_blank |= tiles.widen_range(columns[:-1], columns[-1], count, lowest, highest)
    return any_blank
