"""What categories add to a pass. model/components/mixed.py states the same in array operations.

A level picks one line of a table, with an entry for each component. So here, unlike in the rest of
a tile, the vector unit runs along the components.
"""

from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import compiled, helper, leaf, variable
from gaussmix._numba.simd import REGISTER_BYTES, add_to, filled, load, store
from gaussmix.engines.cpu import densities, tiles
from gaussmix.engines.cpu.densities import WEIGHT
from gaussmix.engines.cpu.tiles import Block, round_up, scratch
from gaussmix.model.components.mixed import MixedMixture
from gaussmix.model.linalg import unsigned
from gaussmix.model.statistics import Array, Statistics

_LANES = REGISTER_BYTES // 8


class Levels(NamedTuple):
    """The last line of both tables is a blank's."""

    bounds: Array
    costs: Array  # (levels + 1, K padded): minus twice the log of each chance
    tallies: Array

    @classmethod
    def of(cls, mixture: MixedMixture) -> "Levels":
        count, n_levels = mixture.chances.shape
        costs, tallies = np.zeros((2, n_levels + 1, -(-count // _LANES) * _LANES))
        costs[:-1, :count] = -2 * np.log(mixture.chances.T)
        return cls(mixture.bounds, costs, tallies)


class Work(NamedTuple):
    lines: Array  # (rows, categories): each cell's line in the tables
    by_row: Array  # (rows, K padded)
    by_component: Array  # (K padded, rows)


@helper
def new_work(levels: Levels, length: int) -> Work:
    width, like = levels.costs.shape[1], levels.costs
    lines = np.empty((length, len(levels.bounds) - 1), np.uint32)
    return Work(lines, scratch(length, width, like), scratch(width, length, like))


@leaf
def add_terms(codes: Array, levels: Levels, work: Work, table: Array) -> None:
    """Add to the distances of a tile."""
    (count, n_categories), (size, width), bounds = codes.shape, levels.costs.shape, levels.bounds
    for t in range(unsigned(count)):
        for j in range(unsigned(n_categories)):
            line = codes[t, j] + bounds[j]
            work.lines[t, j] = np.int32(line if line >= 0 else size - 1.0)
    for k in range(0, width, _LANES):
        for t in range(unsigned(count)):
            total = filled(load(levels.costs, (0, k)), 0)
            for j in range(unsigned(n_categories)):
                total += load(levels.costs, (np.int64(work.lines[t, j]), k))
            store(work.by_row, (np.int64(t), k), total)
    tiles.transpose(work.by_row[:count, :width], work.by_component)
    for k in range(len(table)):
        for t in range(unsigned(count)):
            table[k, t] += work.by_component[k, t]


@leaf
def tally(count: int, levels: Levels, work: Work, table: Array) -> None:
    """Add the responsibilities of that tile to its rows' levels."""
    tiles.transpose(table[:, :count], work.by_row)
    for k in range(0, levels.costs.shape[1], _LANES):
        for t in range(unsigned(count)):
            shares = load(work.by_row, (np.int64(t), k))
            for j in range(unsigned(work.lines.shape[1])):
                add_to(levels.tallies, (np.int64(work.lines[t, j]), k), shares)


@compiled
def e_step(rows: Block, constants: Array, levels: Levels, hard: bool, out: Statistics) -> None:
    """The whole pass, for rows that have no numbers."""
    length = min(256, round_up(len(rows.values), 64))
    table = scratch(len(constants), length, levels.costs)
    per_row = scratch(variable(2), length, levels.costs)
    work = new_work(levels, length)
    for start in range(0, len(rows.values), length):
        count = min(length, len(rows.values) - start)
        tiles.load_weights(rows.weights, start, count, per_row[WEIGHT])
        add_terms(rows.values[start : start + count], levels, work, table)
        out.log_likelihood[0] += densities.assign(table, count, constants, hard, per_row)
        tally(count, levels, work, table)
        for k in range(len(constants)):
            for t in range(unsigned(length)):
                table[k, t] = 0.0
    for k in range(len(constants)):  # Each row has a level or a blank in every category.
        for line in range(len(levels.tallies)):
            out.counts[k] += levels.tallies[line, k] / work.lines.shape[1]
