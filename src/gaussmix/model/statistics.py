"""What a pass over the rows leaves behind. Everything above the engines works on these alone.

Second moments have the shape (K, d, d), or (K, 1, d) where only their diagonals are needed.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gaussmix._numba.jit import compiled_leaf, leaf, method

Array = NDArray[Any]


class Statistics(NamedTuple):
    """Sums over rows, weighted by responsibility and taken about the mixture's own means.

    Sums about the origin would cancel: at Unix time 1.7e9 no digit of a variance survives.
    """

    counts: Array  # (K,)
    sums: Array  # (K, d)
    squares: Array  # (K, d, d) or (K, 1, d)
    log_likelihood: Array  # (1,): an array, so that compiled code can write to it

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> Self:
        """Empty sums whose second moments have this shape."""
        return cls(*Moments.zeros(shape), np.zeros((*shape[:-3], 1)))

    def absorb(self, other: "Statistics") -> Self:
        """Add the sums of other rows, under the same mixture, in place."""
        for mine, theirs in zip(self, other, strict=True):
            mine += theirs
        return self

    def take(self, components: slice) -> "Statistics":
        """The log-likelihood belongs to no component, so theirs is zero."""
        counts, sums, squares, _ = self
        return Statistics(counts[components], sums[components], squares[components], np.zeros(1))

    def move_origins(self, shifts: Array) -> None:
        """Make these the sums about origins that lie `shifts` further on, in place."""
        _move_origins(self, shifts)

    def moments(self, origins: Array) -> "Moments":
        """These sums, which were taken about `origins`, about their own means."""
        moments = Moments.zeros(self.squares.shape)
        centre(self, origins, moments)
        return moments


class Moments(NamedTuple):
    """Each component's weight in rows, its mean, and its scatter about that mean."""

    counts: Array  # (K,)
    means: Array  # (K, d)
    scatters: Array  # (K, d, d) or (K, 1, d)

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape[:-2]), np.zeros(shape[:-2] + shape[-1:]), np.zeros(shape))

    @classmethod
    def joined(cls, *parts: "Moments") -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, components: Any) -> "Moments":
        return taken(self, components)

    @method
    def assign(self, other: "Moments") -> None:
        n_components, height, d = self.scatters.shape
        for k in range(n_components):
            self.counts[k] = other.counts[k]
            for j in range(d):
                self.means[k, j] = other.means[k, j]
            for i in range(height):
                for j in range(d):
                    self.scatters[k, i, j] = other.scatters[k, i, j]

    @property
    def chance_gain(self) -> float:
        """Generously, the nats that a component's own parameters gain wherever it is put."""
        _, height, d = self.scatters.shape
        return d * (height + 3) / 2 + 6

    def pooled_variances(self) -> Array:
        return diagonals(self.scatters).sum(axis=0) / (self.counts.sum() or 1.0)

    def weighted(self, factors: Any) -> "Moments":
        """As if each component's rows weighed so many times more."""
        return Moments(self.counts * factors, self.means, self.scatters * factors[..., None, None])

    def scaled_to(self, total_weight: float) -> "Moments":
        return self.weighted(np.float64(total_weight) / (self.counts.sum() or 1.0))

    def pooled_with(self, other: "Moments") -> "Moments":
        """Each component together with the same one of the other."""
        total = Statistics(self.counts.copy(), 0 * self.means, self.scatters.copy(), np.zeros(1))
        total.move_origins(other.means - self.means)
        total.counts[:] += other.counts
        total.squares[:] += other.scatters
        return total.moments(other.means)

    def diagonal(self) -> "Moments":
        return self._replace(scatters=np.ascontiguousarray(diagonals(self.scatters)[:, None]))

    def dense(self) -> "Moments":
        return self._replace(scatters=dense(self.scatters))


def taken(fields: Any, components: Any) -> Any:
    """A copy of some components of a named tuple of arrays: by a slice, positions or a mask."""
    if isinstance(components, slice):
        return fields._make([field[components].copy() for field in fields])
    positions = np.asarray(components)
    positions = positions.nonzero()[0] if positions.dtype == bool else positions
    return fields._make([field.take(positions, 0) for field in fields])


def standard(array: Any) -> Array:
    """As compiled code takes it: float64, in C order and writable. Copied only if it is not."""
    is_so = type(array) is np.ndarray and array.flags.carray and array.dtype == float
    return array if is_so else np.array(array, float, order="C")


def diagonals(matrices: Array) -> Array:
    """The (K, d) diagonals of matrices in either form."""
    return matrices[:, 0] if matrices.shape[1] == 1 else matrices.diagonal(axis1=1, axis2=2)


def dense(matrices: Array) -> Array:
    """Matrices in either form as (K, d, d)."""
    return matrices * np.eye(matrices.shape[2]) if matrices.shape[1] == 1 else matrices


@leaf
def row_of(j: int, height: int) -> int:
    """The row that holds entry j of the diagonal, in a matrix of either form."""
    return j if height > 1 else 0


@compiled_leaf
def centre(statistics: Statistics, origins: Array, moments: Moments) -> None:
    """Write the moments that correspond to sums taken about `origins`."""
    counts, sums, squares = statistics.counts, statistics.sums, statistics.squares
    n_components, height, d = squares.shape
    for k in range(n_components):
        moments.counts[k] = counts[k]
        share = 1 / counts[k] if counts[k] > 0 else 0.0
        for j in range(d):
            moments.means[k, j] = origins[k, j] + sums[k, j] * share
        for i in range(height):
            for j in range(d):
                product = sums[k, j if height == 1 else i] * sums[k, j]
                moments.scatters[k, i, j] = squares[k, i, j] - product * share
        for j in range(d):
            # After a long move, rounding can outweigh the variance: keep it from going negative.
            moments.scatters[k, row_of(j, height), j] += 1e-14 * sums[k, j] ** 2 * share


@compiled_leaf
def _move_origins(statistics: Statistics, shifts: Array) -> None:
    n_components, height, d = statistics.squares.shape
    for k in range(n_components):
        count, sums, shift = statistics.counts[k], statistics.sums[k], shifts[k]
        for i in range(height):
            for j in range(d):
                other = j if height == 1 else i
                cross = shift[other] * sums[j] + shift[j] * sums[other]
                statistics.squares[k, i, j] += count * (shift[other] * shift[j]) - cross
        for j in range(d):
            sums[j] -= count * shift[j]
