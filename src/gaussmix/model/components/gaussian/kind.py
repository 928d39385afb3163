"""Gaussian components of one covariance family, as a `Kind`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussmix.model import regularisation, tails
from gaussmix.model.components.gaussian import merging, splitting
from gaussmix.model.components.gaussian.families import EQUAL, IDENTITY, Family, side_by_side
from gaussmix.model.components.gaussian.groups import moments_of
from gaussmix.model.components.gaussian.m_step import (
    MStepSettings,
    estimator_for,
    m_step,
    m_step_by_component,
    n_parameters,
    penalty,
)
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.protocol import Constraints
from gaussmix.model.components.weights import COVARIANCE, MEAN
from gaussmix.model.linalg import WIDE, eigh
from gaussmix.model.regularisation import FREE, PROXIMAL, Shrinkage
from gaussmix.model.statistics import Array, Moments

_blank_mixture = functools.lru_cache(4)(Mixture.zeros)
_NO_AXES = np.empty((2, 0, 0, 0))


class Gaussian(NamedTuple):
    family: Family

    @property
    def is_flat(self) -> bool:
        return False

    @property
    def stages(self) -> tuple[()]:
        return ()

    @property
    def has_correlations(self) -> bool:
        return not self.family.is_diagonal

    @property
    def is_round(self) -> bool:
        return self.family.shape == IDENTITY

    def suited_to(self, sample: Callable[[], Array]) -> "Gaussian":
        return self

    def of(self, mixture: Mixture) -> "Gaussian":
        return self

    def simplest_equal(self, n_components: int, d: int) -> "Gaussian":
        return Gaussian(self.family.simplest_equal(n_components, d))

    def shape(self, n_components: int, d: int) -> tuple[int, int, int]:
        return self.family.matrix_shape(n_components, d)

    def n_parameters(self, n_components: int, d: int, noisy: bool, fixed: Array | None) -> int:
        return n_parameters(self.family, n_components, d, noisy, fixed)

    def rows_needed(self, d: int) -> tuple[int, int]:
        return self.family.rows_needed(d), self.family.total_rows_needed(d)

    def differences(self, other: Any) -> int:
        return sum(map(int.__ne__, self.family, getattr(other, "family", (-1, -1, -1))))

    def tail_limits(self, rows: Array, d: int, rate: float, blanks: bool) -> Array:
        return tails.tail_limits(self.family, rows, d, rate, blanks)

    def m_step(self, constraints: Constraints) -> "GaussianMStep":
        return GaussianMStep(self.family, constraints)

    def moments_of(self, values: Array, weights: Array, labels: Array, count: int) -> Moments:
        return moments_of(values, weights, labels, self.shape(count, values.shape[1]))

    def adopted(self, moments: Moments) -> Moments:
        return moments.diagonal() if self.family.is_diagonal else moments.dense()

    def probing(self, diagonal: Mixture, moments: Moments | None) -> Mixture:
        return diagonal if self.family.is_diagonal else diagonal.dense()

    def merged(
        self, moments: Moments, count: int, floors: Array, groups: list[int] | None = None
    ) -> tuple[Moments, float]:
        return merging.merged(moments, count, floors, groups)

    def cuts(
        self,
        groups: Sequence[splitting.Group],
        floors: Array,
        rng: np.random.Generator,
        most: int = 1,
    ) -> list[list[splitting.Cut]]:
        return splitting.best_cuts(groups, floors, self.family.is_diagonal, rng, most)


class GaussianMStep:
    def __init__(self, family: Family, constraints: Constraints) -> None:
        self.family, self.constraints = family, constraints
        self._blank_settings: dict[int, MStepSettings] = {}

    def from_moments(self, moments: Moments) -> tuple[Any, ...]:
        diagonal, noise = self.family.is_diagonal, self.constraints.noise
        if diagonal != (moments.scatters.shape[1] == 1) or not isinstance(moments, Moments):
            moments = Gaussian(self.family).adopted(moments)
        mixture = _blank_mixture(moments.scatters.shape)
        if noise is not None:
            noise = noise if diagonal else noise.dense()
            moments = Moments.joined(moments, noise.moments(moments.counts.sum()))
            mixture = Mixture.joined(mixture, noise)
        return self._function(mixture, FREE), self._settings(moments.scatters), mixture, moments

    def from_mixture(self, mixture: Mixture, total: float, mode: int) -> tuple[Any, ...]:
        moments, settings = mixture.moments(total), self._settings(mixture.covariances)
        blank, (_, noise, weight_prior, _) = settings.shrinkage, self.constraints
        shrinkage = Shrinkage(*blank[:2], mode, blank.strengths.copy(), blank.targets.copy())
        free = (~settings.fixed[:, COVARIANCE]).nonzero()[0]
        regularisation.aim(shrinkage, settings.regulariser, moments, free)
        cost = penalty(shrinkage, weight_prior, settings.fixed, noise is not None, mixture)
        return (
            self._function(mixture, mode),
            settings._replace(shrinkage=shrinkage),
            mixture,
            moments,
            cost,
        )

    def pseudo_counts(self, settings: MStepSettings) -> Array:
        return settings.shrinkage.strengths

    def _function(self, mixture: Mixture, mode: int) -> Callable[..., float]:
        count, height, _ = mixture.shape
        is_wide = height >= WIDE and count > 1 and self.family == Family.named("full")
        return m_step_by_component if is_wide and mode != PROXIMAL else m_step

    def _settings(self, matrices: Array) -> MStepSettings:
        """`matrices` are the start's scatters or covariances, from which the axes set out."""
        count, _, d = matrices.shape
        if (settings := self._blank_settings.get(count)) is None:
            settings = self._blank_settings[count] = self._new_settings(count, d)
        if not (settings.axes.size and self.family.orientation == EQUAL):
            return settings
        # Matrices with common axes share them with their sum.
        axes = eigh(matrices[: count - settings.noisy].sum(axis=0))[1].T
        return settings._replace(axes=side_by_side(axes, count))

    def _new_settings(self, count: int, d: int) -> MStepSettings:
        family, (regulariser, noise, weight_prior, held) = self.family, self.constraints
        noisy, turns = noise is not None, family.turns_axes
        fixed = np.zeros((count, 3), bool)
        if held is not None:
            fixed[: count - noisy] = held
        fixed[-1, MEAN] |= noisy
        fixed[-1, COVARIANCE] |= noisy
        axes = side_by_side(np.eye(d), count) if turns else _NO_AXES
        each, overall = family.rows_needed(d), family.total_rows_needed(d)
        least = regulariser.top_up * each, regulariser.top_up * overall
        shrinkage = Shrinkage(*least, FREE, np.zeros(count), np.zeros(d))
        return MStepSettings(
            family, estimator_for(turns), axes, regulariser, shrinkage, weight_prior, fixed, noisy
        )
