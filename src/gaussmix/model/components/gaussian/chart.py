"""Gaussian moments and natural parameters as flat vectors, for the acceleration."""

from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix._numba.jit import leaf, method
from gaussmix.model.linalg import precision_of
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
        _flatten(point, self.anchors, flat[0])
        _flatten(image, self.anchors, flat[1])
        _natural_parameters(mixture, self.anchors, self.work, flat[2])

    @method
    def unflatten(self, flat: Array, moments: Moments) -> None:
        n_components, height, d = moments.scatters.shape
        at = 0
        for k in range(n_components):
            mean, anchor, scatter = moments.means[k], self.anchors[k], moments.scatters[k]
            moments.counts[k] = count = flat[at]
            for i in range(d):
                at += 1
                first = flat[at]
                mean[i] = anchor[i] + (first / count if count > 0 else 0.0)
                for j in range(i - row_of(i, height), i + 1):
                    at += 1
                    value = flat[at] - first * (mean[j] - anchor[j])
                    scatter[row_of(i, height), j] = scatter[row_of(j, height), i] = value
            at += 1


@leaf
def _flatten(moments: Moments, anchors: Array, flat: Array) -> None:
    n_components, height, d = moments.scatters.shape
    at = 0
    for k in range(n_components):
        count, mean, anchor = moments.counts[k], moments.means[k], anchors[k]
        flat[at] = count
        for i in range(d):
            flat[at + 1] = first = count * (mean[i] - anchor[i])
            at += 1
            for j in range(i - row_of(i, height), i + 1):
                at += 1
                flat[at] = moments.scatters[k, row_of(i, height), j] + first * (mean[j] - anchor[j])
        at += 1


@leaf
def _natural_parameters(mixture: Any, anchors: Array, work: Array, flat: Array) -> None:
    """The coefficients of the flat statistics in each component's log-density."""
    n_components, height, d = mixture.whiteners.shape
    precision, pull = work[:height], work[height]
    at = 0
    for k in range(n_components):
        mean, anchor = mixture.means[k], anchors[k]
        precision_of(mixture.whiteners[k], precision)
        for i in range(d):
            pull[i] = precision[row_of(i, height), i] * (mean[i] - anchor[i])
            for j in range(row_of(i, height)):
                pull[i] += precision[i, j] * (mean[j] - anchor[j])
                pull[j] += precision[i, j] * (mean[i] - anchor[i])
        constant, flat[at] = at, mixture.constants[k]
        for i in range(d):
            flat[constant] -= pull[i] * (mean[i] - anchor[i]) / 2
            at += 1
            flat[at] = pull[i]
            for j in range(i - row_of(i, height), i + 1):
                at += 1
                flat[at] = -precision[row_of(i, height), j] / (2 if i == j else 1)
        at += 1
