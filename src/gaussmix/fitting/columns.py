"""What a sample's columns show one by one: their scale, and how coarsely they were recorded.

No density can exceed one per step between recorded values, so the least variance that a column
can have, its floor, is step² / 2π. A repeated value is evidence of a probability, not of a
density, so it has a step of its own: the reach that takes in as many other rows as it has
copies, or half of them all. A component then gains no more from it than from a yes/no column.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import compiled, leaf
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER

_MOST_POINT_MASSES = 16
_ON_A_GRID = 0.8  # the share of rows on repeated values above which the others are typos
_STANDS_OUT = 8  # times the copies of its two neighbours: more than the mode of a rounded cluster
_ROUNDING = 4 * np.finfo(float).eps


class Columns(NamedTuple):
    centre: Array  # (d,)
    scale: Array  # the sd; 1 where the rows give none
    floors: Array
    point_masses: Array  # as in `Regulariser`


def summarise(blocks: Iterable[tuple[Array, Array]]) -> Columns:
    """From (columns, rows) values, each column in order, and weights like them or for them all."""
    parts, n_masses = [], 0
    for ordered, weights in blocks:
        parts.append((np.zeros((3, len(ordered))), np.zeros((2, _MOST_POINT_MASSES, len(ordered)))))
        n_masses = max(
            n_masses, _summarise(ordered, np.array(weights, float, order="C"), *parts[-1])
        )
    figures, masses = (np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))
    masses[1] *= masses[1] / (2 * np.pi)
    floors = np.maximum(figures[2] ** 2 / (2 * np.pi), 1e-280)
    return Columns(figures[0], figures[1], floors, masses[:, :n_masses].copy())


@compiled
def _summarise(ordered: Array, weights: Array, figures: Array, masses: Array) -> int:
    """Write each column's mean, sd and step, and its point masses with their steps."""
    levels, copies = np.empty(ordered.shape[1]), np.empty(ordered.shape[1])
    commonest, steps, most = np.empty(_MOST_POINT_MASSES, np.int64), np.empty(masses.shape[1]), 0
    for j in range(len(ordered)):
        count = _tally(ordered[j], weights[j % len(weights)], levels, copies)
        total, shift, square, step = 1e-300, 0.0, 0.0, np.inf if count > 1 else 0.0
        middle = levels[count // 2] if count else 0.0
        for i in range(count):
            gap = levels[i] - middle
            total, shift = total + copies[i], shift + copies[i] * gap
            square += copies[i] * gap * gap
            step = min(step, levels[i] - levels[i - 1]) if i else step
        variance = square / total - (shift / total) ** 2
        figures[0, j], figures[1, j] = middle + shift / total, variance**0.5 if variance > 0 else 1

        n_repeated = _find_commonest(copies, count, commonest)
        for m in range(n_repeated):
            own = copies[commonest[m]]
            steps[m] = _reach(levels[:count], copies, commonest[m], min(own, (total - own) / 2))
        # One typo would spoil the smallest gap. The commonest value says nothing of a grid.
        for m in range(1, n_repeated):
            covered = 0.0
            for other in range(1, n_repeated):
                covered += copies[commonest[other]] * (steps[other] >= steps[m])
            if covered >= _ON_A_GRID * (total - copies[commonest[0]]):
                step = max(step, steps[m])
        figures[2, j], n_masses = step, 0
        for m in range(n_repeated):
            if steps[m] > 1.01 * step:
                masses[0, n_masses, j], masses[1, n_masses, j] = levels[commonest[m]], steps[m]
                n_masses += 1
        most = max(most, n_masses)
    return most


@leaf
def _tally(ordered: Array, weights: Array, levels: Array, copies: Array) -> int:
    """Write the distinct values and the weight of each. Returns their number."""
    count = 0
    for i in range(len(ordered)):
        value = ordered[i]
        if count and value - levels[count - 1] <= _ROUNDING * abs(value):
            copies[count - 1] += weights[i]
        elif value == value:
            levels[count], copies[count] = value, weights[i]
            count += 1
    return count


@leaf
def _find_commonest(copies: Array, count: int, commonest: Array) -> int:
    """Write the positions of the values with many copies, the commonest first."""
    found = 0
    for i in range(count):
        if copies[i] >= SMALLEST_CLUSTER:
            place, found = found, min(found + 1, len(commonest))
            while place and copies[commonest[place - 1]] < copies[i]:
                commonest[min(place, found - 1)] = commonest[place - 1]
                place -= 1
            if place < found:
                commonest[place] = i
    return found


@leaf
def _reach(levels: Array, copies: Array, own: int, wanted: float) -> float:
    """How far from one value so many other rows lie; or its neighbours, if it is like them."""
    below, above, reach, found = own - 1, own + 1, 0.0, 0.0
    while below >= 0 or above < len(levels):
        down = levels[own] - levels[below] if below >= 0 else np.inf
        up = levels[above] - levels[own] if above < len(levels) else np.inf
        reach, found = min(down, up), found + copies[below if down < up else above]
        below, above = below - (down < up), above + (down >= up)
        if found >= wanted or (above - below <= 4 and found >= copies[own] / _STANDS_OUT):
            break
    return reach
