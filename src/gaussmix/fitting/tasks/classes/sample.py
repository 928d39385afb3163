"""The rows on which a classifier is chosen: a bounded sample of each class, dealt into folds."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.outliers import isolated_rows
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.statistics import Array

N_FOLDS = 5
_MOST_ROWS, _LEAST_EACH = 8192, 256
_COMMON = 0.05  # A row with this share of its class, in copies, will be met again.
_GAP = 5.0  # times the span of the other rows: a typo or a code, and not a heavy tail


class Sample(NamedTuple):
    """Distinct rows, by class. The labelled ones' weights add up to their effective number."""

    values: Array
    weights: Array
    codes: Array  # C for an unlabelled row
    folds: Array  # -1 for a row that is never held out

    @classmethod
    def of(cls, parts: Sequence[Engine], n_classes: int, rng: np.random.Generator) -> Self:
        """Copies are held out together, so that oversampling cannot flatter a model, and the order
        of the rows does not matter."""
        tables = []
        for code, (part, size) in enumerate(zip(parts, _sizes(parts), strict=True)):
            values, weights = _distinct(*part.sample(size, rng)[1:])
            is_common = _is_common(values, weights)
            rows = np.repeat(np.arange(len(values)), copies := np.where(is_common, N_FOLDS, 1))
            tables.append((values[rows], (weights / copies)[rows], np.full(len(rows), code)))
        values, weights, codes = map(np.concatenate, zip(*tables, strict=True))
        can_spare = (np.bincount(codes)[codes] > 1) & (codes < n_classes)
        folds = np.where(can_spare, np.arange(len(codes)) % N_FOLDS, -1)
        known = weights[codes < n_classes]
        return cls(values, weights * known.sum() / (known @ known), codes, folds)

    @staticmethod
    def leaves_out(parts: Sequence[Engine]) -> bool:
        return sum(_sizes(parts)) < sum(part.extent.n_rows for part in parts)

    def take(self, mask: Array) -> "Sample":
        return Sample(*(field[mask] for field in self))

    def shares_of(self, mask: Array) -> Array:
        """In each class."""
        return np.bincount(self.codes, mask * self.weights) / np.bincount(self.codes, self.weights)

    def far_rows(self, whole: DataProfile) -> Array:
        """Those that a wide gap parts from all the others, unless their class lies there."""
        far = isolated_rows(whole.of_table(self.values, np.ones(len(self.values))), _GAP)
        return far & (np.bincount(self.codes, far) < np.bincount(self.codes) / 2)[self.codes]


def _sizes(parts: Sequence[Engine]) -> list[int]:
    counts = [part.extent.n_rows for part in parts]
    return [min(n, max(_LEAST_EACH, _MOST_ROWS * n // sum(counts))) for n in counts]


def _is_common(values: Array, weights: Array) -> Array:
    """Unless the columns have so few levels that rows must recur, the usual copies say nothing."""
    if not (is_heavy := weights >= max(N_FOLDS, _COMMON * weights.sum())).any():
        return is_heavy
    levels = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)
    is_discrete = np.log(levels).sum() < np.log(weights.sum())
    return is_heavy & (is_discrete | (weights >= N_FOLDS * np.median(weights)))


def _distinct(values: Array, weights: Array) -> tuple[Array, Array]:
    """In the order of a fixed mix of the columns, whatever their units."""
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    shares = (values - lowest) / np.where(highest > lowest, highest - lowest, 1.0)
    mix = np.random.default_rng(0).standard_normal(values.shape[1])
    keys = (np.nan_to_num(shares, copy=False, nan=-1.0) * mix).sum(axis=1)
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    return values[first], np.bincount(groups, weights)
