"""What is kept of a scatter S too large to form: its diagonal, and a few factors F with FᵀF ⪯ S.

A pass yields PS for the mixture's projections P. Nyström's factors agree with S on P and fall
short of it elsewhere, so a mixture that suits them better suits S better too. Each pass is then
one step of subspace iteration, and the likelihood never falls.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.model.statistics import Array, Moments, Statistics, diagonals, taken


class Sketch(NamedTuple):
    counts: Array  # (K,)
    means: Array  # (K, d)
    squares: Array  # (K, d): the scatters' diagonals
    factors: Array  # (K, q, d)

    @classmethod
    def of(cls, statistics: Statistics, origins: Array, projections: Array) -> Self:
        """From sums about `origins`."""
        counts, sums, squares, _ = statistics
        shifts = sums / np.maximum(counts, 1e-300)[:, None]
        products = squares[:, 1:] - (projections @ sums[..., None]) * shifts[:, None]
        factors = inverse_roots(products @ projections.mT) @ products
        diagonal = np.maximum(squares[:, 0] - sums * shifts, 0.0)
        return cls(counts.copy(), origins + shifts, diagonal, factors)

    @classmethod
    def of_rows(cls, gaps: Array, weights: Array, rank: int, scale: Any = 1.0) -> Self:
        """Of one group's rows, which it overwrites, by subspace iteration in units of `scale`."""
        blank, count = np.isnan(gaps), weights.sum()
        gaps[blank], seen = 0.0, np.maximum(np.einsum("n,nd->d", weights, ~blank), 1e-300)
        mean = weights @ gaps / seen
        gaps -= mean
        gaps[blank] = 0.0  # A blank lies at the mean.
        gaps *= np.sqrt(weights)[:, None]
        squares, factors = (
            np.einsum("nd,nd->d", gaps, gaps) * count / seen,
            probes(rank, len(mean)) * scale,
        )
        for _ in range(3 if rank else 0):
            projected = factors / scale**2 @ gaps.T
            factors = inverse_roots(projected @ projected.T) @ projected @ gaps
            factors = principal(factors, scale)[1]
        return cls(np.array([count]), mean[None], squares[None], factors[None])

    @classmethod
    def of_moments(cls, moments: Moments) -> Self:
        """Of a Gaussian's dense or diagonal ones."""
        counts, means, scatters = moments
        squares, factors = diagonals(scatters), scatters[:, :0]
        if scatters.shape[1] > 1:
            factors = inverse_roots(scatters) @ scatters
        return cls(counts, means, squares, factors)

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        rank = max(part.factors.shape[1] for part in parts)
        fields = ((*part[:3], padded(part.factors, rank)) for part in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    @property
    def chance_gain(self) -> float:
        """As for `Moments`."""
        _, rank, d = self.factors.shape
        return d * (rank + 1) + 6

    @property
    def scatters(self) -> Array:
        """Their diagonals, in the form that `Moments` has."""
        return self.squares[:, None]

    def take(self, components: Any) -> "Sketch":
        return taken(self, components)

    def assign(self, other: "Sketch") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[:] = theirs

    def pooled_variances(self) -> Array:
        return self.squares.sum(axis=0) / (self.counts.sum() or 1.0)

    def weighted(self, ratios: Any) -> "Sketch":
        counts, means, squares, factors = self
        roots = np.sqrt(ratios)[..., None, None]
        return Sketch(counts * ratios, means, squares * ratios[..., None], factors * roots)

    def scaled_to(self, total_weight: float) -> "Sketch":
        return self.weighted(np.float64(total_weight) / (self.counts.sum() or 1.0))

    def diagonal(self) -> Moments:
        return Moments(self.counts, self.means, self.squares[:, None].copy())

    def dense(self) -> Moments:
        scatters, columns = self.factors.mT @ self.factors, np.arange(self.means.shape[1])
        scatters[:, columns, columns] = np.maximum(self.squares, diagonals(scatters))
        return Moments(self.counts, self.means, scatters)

    def about(self, origins: Array) -> "Sketch":
        """With the scatters taken about other points, which costs one more factor."""
        offsets = np.sqrt(self.counts)[:, None] * (self.means - origins)
        factors = np.concatenate([self.factors, offsets[:, None]], axis=1)
        return Sketch(self.counts, origins, self.squares + offsets**2, factors)

    def pooled_with(self, other: "Sketch") -> "Sketch":
        """Each component together with the same one of the other."""
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1e-300)
        means = self.means + share[:, None] * (other.means - self.means)
        a, b = self.about(means), other.about(means)
        return Sketch(counts, means, a.squares + b.squares, np.hstack([a.factors, b.factors]))

    def truncated(self, rank: int, scale: Array) -> "Sketch":
        """With so many factors: the largest, in units of `scale`."""
        return self._replace(factors=padded(principal(self.factors, scale)[1][:, :rank], rank))


def principal(factors: Array, scale: Array) -> tuple[Array, Array]:
    """The same FᵀF from factors orthogonal in these units, after their falling squared lengths."""
    scaled = factors / scale
    lengths, turns = np.linalg.eigh(scaled @ scaled.mT)
    return np.maximum(lengths[..., ::-1], 0.0), turns[..., ::-1].mT @ factors


def inverse_roots(grams: Array) -> Array:
    """R with RGRᵀ = I, but for rows of zeros where G is singular, as it is on few rows."""
    squares = grams.diagonal(0, -2, -1)  # Those of a single row round to either side of zero.
    sizes = np.sqrt(np.where(squares > 1e-300, squares, np.inf))[..., None]
    values, vectors = np.linalg.eigh(np.clip(grams / sizes / sizes.mT, -1, 1))
    return (vectors / sizes).mT / np.sqrt(np.where(values > 1e-10, values, np.inf))[..., None]


def probes(rank: int, d: int) -> Array:
    """Fixed, unrelated directions of about unit length, from which subspace iteration sets out."""
    return np.random.default_rng(0).standard_normal((rank, d)) / np.sqrt(d)


def padded(factors: Array, rank: int) -> Array:
    count, own, d = factors.shape
    return np.concatenate([factors, np.zeros((count, rank - own, d))], axis=1)
