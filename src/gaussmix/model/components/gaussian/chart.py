"""Gaussian moments and natural parameters as flat vectors, for the acceleration."""

from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix._numba.jit import leaf, method
from gaussmix.model.linalg import add_multiple, dot, precision_of, unsigned
from gaussmix.model.statistics import Array, Moments, row_of


class Chart(NamedTuple):
    """Per component: the count, the sums, and the lower triangle of the squares."""

    size: int
    counts: Array  # (K,): where they stand
    anchors: Array  # (K, d): the fixed points about which the sums are taken
    work: Array  # (d + 1, d) or (2, d)

    @classmethod
    def of(cls, n_components: int, height: int, d: int) -> Self:
        each = 1 + d + (d if height == 1 else d * (d + 1) // 2)
        size, anchors = n_components * each, np.empty((n_components, d))
        return cls(size, np.arange(0, size, each), anchors, np.empty((height + 1, d)))

    @method
    def has_moved(self, point: Moments, mixture: Any, is_new: bool) -> bool:
        """Far from its anchor a scatter would lose its digits, so then the anchors follow."""
        n_components, height, d = point.scatters.shape
        for k in range(n_components):
            for j in range(d):
                gap = point.means[k, j] - self.anchors[k, j]
                is_new |= not abs(gap * mixture.whiteners[k, row_of(j, height), j]) < 100
        for k in range(n_components if is_new else 0):
            for j in range(d):
                self.anchors[k, j] = point.means[k, j]
        return is_new

    @method
    def flatten(self, point: Moments, image: Moments, mixture: Any, flat: Array) -> None:
        for k in range(len(self.counts)):
            at, anchor = self.counts[k], self.anchors[k]
            _flatten(point, k, anchor, self.work[-1], flat[0, at:])
            _flatten(image, k, anchor, self.work[-1], flat[1, at:])
            _natural_parameters(mixture, k, anchor, self.work, flat[2, at:])

    @method
    def unflatten(self, flat: Array, moments: Moments) -> None:
        n_components, height, d = moments.scatters.shape
        for k in range(n_components):
            own, gaps, scatter = flat[self.counts[k] :], self.work[-1], moments.scatters[k]
            moments.counts[k] = count = own[0]
            for j in range(d):
                gaps[j] = own[1 + j] / count if count > 0 else 0.0
                moments.means[k, j] = self.anchors[k, j] + gaps[j]
            for i in range(height):
                squares = own[1 + d + i * (i + 1) // 2 :]
                for j in range(unsigned(i + 1 if height > 1 else d)):
                    scatter[i, j] = squares[j] - count * gaps[j] * (
                        gaps[i] if height > 1 else gaps[j]
                    )
                for j in range(unsigned(i)):
                    scatter[j, i] = scatter[i, j]


@leaf
def _flatten(moments: Moments, k: int, anchor: Array, gaps: Array, flat: Array) -> None:
    scatter, count = moments.scatters[k], moments.counts[k]
    (height, d), flat[0] = scatter.shape, count
    for j in range(d):
        gaps[j] = moments.means[k, j] - anchor[j]
        flat[1 + j] = count * gaps[j]
    for i in range(height):
        squares = flat[1 + d + i * (i + 1) // 2 :]
        for j in range(unsigned(i + 1 if height > 1 else d)):
            squares[j] = scatter[i, j] + count * gaps[j] * (gaps[i] if height > 1 else gaps[j])


@leaf
def _natural_parameters(mixture: Any, k: int, anchor: Array, work: Array, flat: Array) -> None:
    """The coefficients of the flat statistics in the component's log-density."""
    _, height, d = mixture.whiteners.shape
    precision, gaps, pull = work[:height], work[height], flat[1:]
    precision_of(mixture.whiteners[k], precision)
    for i in range(d):
        gaps[i] = mixture.means[k, i] - anchor[i]
        row = row_of(i, height)
        squares = flat[1 + d + (i * (i + 1) // 2 if height > 1 else i) :]
        pull[i] = dot(precision[row], gaps, row) + precision[row, i] * gaps[i]
        add_multiple(pull, gaps[i], precision[row], row)
        for j in range(unsigned(row)):
            squares[j] = -precision[row, j]
        squares[row] = -precision[row, i] / 2
    flat[0] = mixture.constants[k] - dot(pull, gaps, d) / 2
