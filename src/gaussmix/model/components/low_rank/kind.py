"""Low-rank components as a `Kind` (Tipping and Bishop 1999; Ghahramani and Hinton 1996)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from gaussmix.model import tails
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.gaussian.splitting import Cut, Group
from gaussmix.model.components.low_rank.m_step import LowRankMStep, estimate, gains, settled
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.components.low_rank.sketch import Sketch, padded, probes
from gaussmix.model.components.protocol import Constraints
from gaussmix.model.statistics import Array

MOST_RANK = 16  # that is chosen unasked


@dataclass(frozen=True)
class LowRank:
    rank: int | None = None  # None is chosen from the rows that a run starts from
    is_round: bool = False  # one residual variance for all the columns, or else one for each

    has_correlations, is_flat = False, True

    def suited_to(self, sample: Callable[[], Array]) -> "LowRank":
        """Pixels and counts mostly repeat a value. A variance for each such column would make the
        quietest the most telling, so they get one for all, if they share a scale."""
        rows = (values := sample())[:: 1 + len(values) // 256]
        ranges = np.fmax.reduce(rows) - np.fmin.reduce(rows)
        if not (live := ranges > 0).any():
            return self
        is_tied = np.mean((rows[1:] == rows[:-1])[:, live]) > 0.2
        low, high = np.quantile(ranges[live], [0.5, 1])
        return replace(self, is_round=bool(is_tied and high < 4 * low))

    def of(self, mixture: LowRankMixture) -> "LowRank":
        return LowRank(max(mixture.rank, 1), bool(np.ptp(mixture.residuals[0]) == 0))

    @property
    def stages(self) -> list["LowRank"]:
        """Given many directions at once, a component would fit whatever rows it began with."""
        return [replace(self, rank=rank) for rank in (2, 4, 8) if rank < (self.rank or MOST_RANK)]

    def simplest_equal(self, n_components: int, d: int) -> "LowRank":
        return self

    def shape(self, n_components: int, d: int) -> tuple[int, int, int]:
        return n_components, self._most(d) + 1, d

    def n_parameters(self, n_components: int, d: int, noisy: bool, fixed: Array | None) -> int:
        weights, means, _ = [n_components] * 3 if fixed is None else (~fixed).sum(axis=0).tolist()
        rank = self._most(d)
        spread = n_components * (d * rank - rank * (rank - 1) // 2) + (1 if self.is_round else d)
        return max(0, weights + noisy - 1) + means * d + spread

    def rows_needed(self, d: int) -> tuple[int, int]:
        return 2 * (min(self.rank or 1, d) + 1), 0

    def differences(self, other: Any) -> int:
        return 0 if isinstance(other, LowRank) else 3

    def tail_limits(self, rows: Array, d: int, rate: float, blanks: bool) -> Array:
        return tails.low_rank_limits(self._most(d), rows, d, rate, blanks)

    def m_step(self, constraints: Constraints) -> LowRankMStep:
        return LowRankMStep(self, self.rank is None, constraints)

    def moments_of(self, values: Array, weights: Array, labels: Array, count: int) -> Sketch:
        groups = [np.flatnonzero(labels == k) for k in range(count)]
        flat = Sketch.joined(*(Sketch.of_rows(values[g], weights[g], 0) for g in groups))
        scale, most = self._scale(flat), self._most(values.shape[1])
        sketch = Sketch.joined(
            *(Sketch.of_rows(values[g], weights[g], most, scale) for g in groups)
        )
        return sketch if self.rank else self.adopted(sketch)

    def adopted(self, moments: Any) -> Sketch:
        sketch = moments if isinstance(moments, Sketch) else Sketch.of_moments(moments)
        if sketch.factors.shape[1] > (most := self._most(sketch.means.shape[1])):
            sketch = sketch.truncated(most, self._scale(sketch, most))
        if self.rank or not most:
            return sketch._replace(factors=padded(sketch.factors, most))
        rank, residuals = settled(sketch, None, self.is_round)
        return sketch.truncated(max(rank, 1), np.sqrt(residuals))

    def probing(self, diagonal: Mixture, moments: Sketch | None) -> LowRankMixture:
        weights, means, variances = diagonal.weights, diagonal.means, diagonal.variances[0]
        rank = self._most(len(variances))
        loadings = probes(rank, len(variances))[None] * np.sqrt(variances)
        if moments is not None:
            loadings = estimate(moments, rank, variances)[0]
        return LowRankMixture.of(weights, means, loadings, variances)

    def merged(
        self, moments: Sketch, count: int, floors: Array, groups: list[int] | None = None
    ) -> tuple[Sketch, float]:
        moments = moments if isinstance(moments, Sketch) else self.adopted(moments)
        rank, lost = moments.factors.shape[1], 0.0
        scale = np.sqrt(self._scale(moments, rank) ** 2 + floors)
        owners = np.array(range(len(moments.counts)) if groups is None else groups)
        while (size := len(owners)) > count:
            # Ward's cost is a bound that is quick to find, so only the pairs that it ranks first
            # are merged on trial.
            counts, points = moments.counts + 1e-300, moments.means / scale
            costs = scipy.spatial.distance.cdist(points, points, "sqeuclidean") / np.add.outer(
                1 / counts, 1 / counts
            )
            first, second = np.nonzero(np.triu(owners[:, None] != owners))
            nearest = np.argsort(costs[first, second], kind="stable")[:size]
            first, second = first[nearest], second[nearest]
            unions = moments.take(first).pooled_with(moments.take(second))
            apart = _scores(moments, rank, scale)
            losses = apart[first] + apart[second] - _scores(unions, rank, scale)
            lost += losses[best := losses.argmin()]
            others = np.setdiff1d(np.arange(size), [first[best], second[best]])
            moments = Sketch.joined(
                moments.take(others), unions.take([best]).truncated(rank, scale)
            )
            owners = np.append(owners[others], owners.max() + 1)
        return moments, lost

    def cuts(
        self, groups: Sequence[Group], floors: Array, rng: np.random.Generator, most: int = 1
    ) -> list[list[Cut]]:
        return [self._cuts(group, floors) if len(group.values) > 3 else [] for group in groups]

    def _cuts(self, group: Group, floors: Array) -> list[Cut]:
        """Two means, from either side of the longest axis. Blanks have been filled."""
        values, weights, _ = group
        whole = self.moments_of(values, weights, np.zeros(len(values)), 1)
        rank = whole.factors.shape[1]
        scale = np.sqrt(self._scale(whole, rank) ** 2 + floors)
        points = (values - whole.means) / scale
        sides = points @ (whole.factors[0, 0] / scale if rank else np.ones(1)) > 0
        for _ in range(4):
            if sides.all() or not sides.any():
                return []
            a, b = (np.average(points[own], 0, weights[own]) for own in (sides, ~sides))
            sides = points @ (a - b) > (a @ a - b @ b) / 2
        halves = replace(self, rank=rank).moments_of(values, weights, sides, 2)
        return [Cut(_scores(halves, rank, scale).sum() - _scores(whole, rank, scale)[0], halves)]

    def _scale(self, sketch: Sketch, rank: int = 0) -> Array:
        return np.sqrt(settled(sketch, rank, self.is_round)[1])

    def _most(self, d: int) -> int:
        return min(self.rank or MOST_RANK, d - 1)


def _scores(sketch: Sketch, rank: int, scale: Array) -> Array:
    """Each component's best log-likelihood, less a constant for each row, given the residuals."""
    distances = (sketch.squares / scale**2).sum(axis=1)
    own = gains(sketch, scale)[:, :rank].sum(axis=1)
    return scipy.special.xlogy(sketch.counts, sketch.counts) + own - distances / 2
