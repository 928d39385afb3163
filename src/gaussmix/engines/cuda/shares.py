"""From a table of distances to each row's log-density and each component's share of it."""

from typing import NamedTuple, Self

import torch
import triton
import triton.language as tl
from torch import Tensor


class Shares(NamedTuple):
    """Component k's weighted share of a row is exp(its score − the row's peak) × the row's scale.

    With hard assignments it is the scale for the row's label, and nothing for the others.
    """

    table: Tensor
    constants: Tensor
    peaks: Tensor  # infinite for a row without weight
    scales: Tensor
    labels: Tensor | None  # -1 for a row without weight
    log_densities: Tensor  # times the weights, in float64

    @classmethod
    def of(
        cls, table: Tensor, constants: Tensor, n: int, weights: Tensor | None, hard: bool
    ) -> Self:
        count, stride = table.shape
        shares = cls(
            table,
            constants,
            table.new_empty(stride),
            table.new_empty(stride, dtype=torch.float64),
            table.new_empty(stride, dtype=torch.int32) if hard else None,
            table.new_empty(n, dtype=torch.float64),
        )
        rows, group = (128, 4) if count < 64 else (64, 16)
        sizes = stride, count, n, rows, group
        _normalise[(stride // rows,)](*shares, weights, *sizes, num_warps=1)
        return shares

    def dense(self, most: int | None = None) -> Tensor:
        """Soft shares as (K, n), or of only so many rows."""
        n = len(self.log_densities[:most])
        scores = torch.add(self.constants[:, None], self.table[:, :n], alpha=-0.5)
        scores = scores.nan_to_num_(nan=torch.finfo(scores.dtype).min)
        return scores.sub_(self.peaks[:n]).exp_().mul_(self.scales[:n].to(scores.dtype))


@triton.jit
def scores_of(distances: tl.tensor, constants: tl.tensor) -> tl.tensor:
    """Log-densities, kept finite where a distance has overflowed or a component is dead."""
    wide: tl.constexpr = distances.dtype == tl.float64
    lowest = tl.full(
        (), -1.7976931348623157e308 if wide else -3.4028234663852886e38, distances.dtype
    )
    scores = constants - 0.5 * distances
    return tl.where(scores > lowest, scores, lowest)


@triton.jit
def weights_of(weights: tl.tensor, rows: tl.tensor, n: tl.tensor) -> tl.tensor:
    return (rows < n).to(tl.float64) if weights is None else tl.load(weights + rows, rows < n, 0.0)


@triton.jit(do_not_specialize=["n_components", "n"])
def _normalise(
    table: tl.tensor,
    constants: tl.tensor,
    peaks: tl.tensor,
    scales: tl.tensor,
    labels: tl.tensor,
    log_densities: tl.tensor,
    weights: tl.tensor,
    stride: tl.tensor,
    n_components: tl.tensor,
    n: tl.tensor,
    ROWS: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    peak = tl.full((ROWS,), -float("inf"), table.dtype.element_ty)
    mass = tl.zeros((ROWS,), tl.float64)
    best = tl.zeros((ROWS,), tl.int32)
    for first in range(0, n_components, GROUP):
        k = first + tl.arange(0, GROUP)[:, None]
        distances = tl.load(table + k * stride + rows[None, :], k < n_components, 0.0)
        scores = scores_of(distances, tl.load(constants + k, k < n_components, 0.0))
        scores = tl.where(k < n_components, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 0))
        if labels is None:
            mass = mass * tl.exp(peak - higher) + tl.sum(tl.exp(scores - higher[None, :]), 0)
        else:
            leader = tl.min(tl.where(scores == higher[None, :], k, n_components), 0)
            best = tl.where(higher > peak, leader, best)
        peak = higher
    weight = weights_of(weights, rows, n)
    if labels is not None:
        mass += 1
        tl.store(labels + rows, tl.where(weight > 0, best, -1))
    tl.store(peaks + rows, tl.where(weight > 0, peak, float("inf")))
    tl.store(scales + rows, weight / mass)
    tl.store(log_densities + rows, weight * (peak + tl.log(mass)), rows < n)
