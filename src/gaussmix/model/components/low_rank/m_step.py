"""From a sketch to the likeliest loadings given the residual, and then the residual given them."""

from typing import Any, NamedTuple

import numpy as np

from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.components.low_rank.sketch import Sketch, principal, probes
from gaussmix.model.components.protocol import Constraints, Kind
from gaussmix.model.components.weights import MEAN, update_weights, weights_penalty
from gaussmix.model.statistics import Array

# A direction that explains nothing yet keeps this share of the residual, so that passes turn it.
_TRACE = 1e-8
_LEAST_RESIDUAL = 1e-6  # of a column's variance; the distances are a difference of sums
_SLOWEST = 1e-3  # Dividing by less would amplify rounding.
_SETTLING_STEPS = 5
# In nats, of a parameter. The longest direction in pure noise gains up to 1 for each of its own.
_PRICE = 1.5


class Settings(NamedTuple):
    is_round: bool
    ridge: Array
    floors: Array
    least_residual: float
    weight_prior: float
    fixed: Array
    noisy: bool


class LowRankMStep:
    def __init__(self, kind: Kind, is_open: bool, constraints: Constraints) -> None:
        """If the rank `is_open`, a sketch keeps its own."""
        self._kind, self._is_open, self._constraints = kind, is_open, constraints

    def from_moments(self, moments: Any) -> tuple[Any, ...]:
        sketch = (
            moments
            if self._is_open and isinstance(moments, Sketch)
            else self._kind.adopted(moments)
        )
        (count, rank, d), (regulariser, noise, *_) = sketch.factors.shape, self._constraints
        residuals = settled(sketch, rank, self._kind.is_round)[1] + regulariser.floors
        blank = np.zeros((count, rank, d))
        mixture = LowRankMixture.of(np.ones(count), sketch.means, blank, residuals)
        if noise is not None:
            mixture = mixture.with_component(noise)
            sketch = Sketch.joined(sketch, mixture.take([-1]).moments(sketch.counts.sum()))
        return m_step, self._settings(mixture), mixture, sketch

    def from_mixture(self, mixture: Any, total: float, mode: int) -> tuple[Any, ...]:
        own = self._settings(mixture)
        cost = weights_penalty(own.weight_prior, own.fixed, own.noisy, mixture.weights)
        return m_step, own, mixture, mixture.moments(total), cost

    def pseudo_counts(self, settings: Settings) -> Array:
        """None are needed: the shared residual keeps even an empty component sound."""
        return np.zeros(len(settings.fixed))

    def _settings(self, mixture: LowRankMixture) -> Settings:
        regulariser, noise, prior, held = self._constraints
        fixed, noisy = np.zeros((len(mixture.weights), 3), bool), noise is not None
        fixed[: len(fixed) - noisy] = False if held is None else held
        least = 0.0 if regulariser.is_textbook else _LEAST_RESIDUAL
        floors = regulariser.floors
        return Settings(
            self._kind.is_round, regulariser.ridge[0], floors, least, prior, fixed, noisy
        )


def m_step(settings: Settings, sketch: Sketch, mixture: LowRankMixture) -> float:
    """Update the mixture in place. Returns the objective's penalty, or NaN if it is singular."""
    is_round, ridge, floors, least, prior, fixed, noisy = settings
    update_weights(prior, fixed, noisy, sketch.counts, mixture.weights)
    own = slice(len(fixed) - noisy)
    sketch = sketch.take(own)
    if (held := fixed[own, MEAN]).any():
        sketch = sketch.about(np.where(held[:, None], mixture.means[own], sketch.means))
    loadings, left = estimate(sketch, mixture.rank, old := mixture.residuals[0])
    # EM's own step shrinks with the residual, and so creeps towards a small one (a Heywood case).
    # This multiplicative one never lowers the likelihood either (Févotte and Idier 2011).
    pace = _pooled(_unexplained(sketch.counts, loadings, old), is_round).clip(_SLOWEST)
    residuals = old + (_pooled(left + ridge, is_round) - _pooled(old, is_round)) / pace
    floors = np.maximum(floors, least * sketch.pooled_variances())
    residuals = np.maximum(_pooled(residuals, is_round), _pooled(floors, is_round))
    if not residuals.min() > 0:
        return np.nan
    try:
        fitted = LowRankMixture.of(mixture.weights[own], sketch.means, loadings, residuals)
    except np.linalg.LinAlgError:
        return np.nan
    for mine, new in zip(mixture, fitted, strict=True):
        mine[own] = new
    return weights_penalty(prior, fixed, noisy, mixture.weights)


def estimate(sketch: Sketch, rank: int, residuals: Array) -> tuple[Array, Array]:
    """The loadings for these residuals, and the residuals that they leave."""
    scale, counts = np.sqrt(residuals), np.maximum(sketch.counts, 1e-300)
    lengths, factors = (field[:, :rank] for field in principal(sketch.factors, scale))
    is_seen = (lengths > 1e-12 * lengths[:, :1]) & (lengths > 1e-100)
    directions = factors / np.sqrt(np.where(is_seen, lengths, 1.0))[..., None]
    if not is_seen.all():
        directions = np.where(is_seen[..., None], directions, probes(rank, len(scale)) * scale)
    loadings = directions * np.sqrt(np.maximum(lengths / counts[:, None] - 1, _TRACE))[..., None]
    explained = np.einsum("k,kd->d", counts, np.einsum("kqd,kqd->kd", loadings, loadings))
    return loadings, sketch.pooled_variances() - explained / counts.sum()


def settled(sketch: Sketch, rank: int | None, is_round: bool) -> tuple[int, Array]:
    """The rank, unless it is given, and the residuals, from the sketch alone.

    The residuals fall from the whole variances, so that no direction is taken for noise's sake.
    """
    variances = _pooled(sketch.pooled_variances(), is_round)
    residuals = variances = np.where(variances > 0, variances, 1e-100)
    found = rank or 0
    for _ in range(_SETTLING_STEPS if rank != 0 and sketch.factors.size else 0):
        found = rank or _best_rank(sketch, residuals)
        left = estimate(sketch, min(found, sketch.factors.shape[1]), residuals)[1]
        residuals = np.maximum(_pooled(left, is_round), _LEAST_RESIDUAL * variances)
    return found, residuals


def gains(sketch: Sketch, scale: Array) -> Array:
    """(K, q): what each direction adds to the log-likelihood, beside residuals of this scale."""
    counts = sketch.counts[:, None] + 1e-300
    spreads = np.maximum(principal(sketch.factors, scale)[0] / counts, 1.0)
    return counts * (spreads - 1 - np.log(spreads)) / 2


def _unexplained(counts: Array, loadings: Array, residuals: Array) -> Array:
    """Each residual over its column's variance given the others, for orthogonal loadings."""
    squares = loadings**2 / residuals
    shares = counts[:, None] / counts.sum() / (1 + squares.sum(axis=2))
    return 1 - np.einsum("kq,kqd->d", shares, squares)


def _best_rank(sketch: Sketch, residuals: Array) -> int:
    count, most, d = sketch.factors.shape
    profits = gains(sketch, np.sqrt(residuals)).sum(axis=0) - _PRICE * count * (d - np.arange(most))
    spare = max(1, int(sketch.counts.sum() / (2 * count)) - 1)  # The residual needs half the rows.
    return 1 + int(profits[:spare].cumsum().argmax())


def _pooled(variances: Array, is_round: bool) -> Array:
    return np.full_like(variances, variances.mean()) if is_round else variances
