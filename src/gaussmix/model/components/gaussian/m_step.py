"""The M-step: from moments to the most likely mixture."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaussmix import _numba
from gaussmix._numba.jit import addressed, apply, compiled_trifle, leaf, method
from gaussmix.model import regularisation
from gaussmix.model.components.gaussian import families
from gaussmix.model.components.gaussian.families import EQUAL, Family
from gaussmix.model.components.gaussian.mixture import Mixture, factorise
from gaussmix.model.components.weights import (
    COVARIANCE,
    EMPTY_COUNT,
    MEAN,
    WEIGHT,
    update_weights,
    weights_penalty,
)
from gaussmix.model.linalg import assign
from gaussmix.model.regularisation import Regulariser, Shrinkage
from gaussmix.model.sharing import shared
from gaussmix.model.statistics import Array, Moments


class MStepSettings(NamedTuple):
    """Everything that one run's M-step needs. It writes to the axes and the shrinkage."""

    family: Family
    estimate: Callable[[Family, Array, Array, Array], None]
    axes: Array  # two sets `side_by_side`: the latest, and those of the last accepted pass
    regulariser: Regulariser
    shrinkage: Shrinkage
    weight_prior: float
    fixed: Array  # (K, 3) booleans: what keeps its value in the mixture
    noisy: bool  # whether the last component is the noise

    @method
    def keep_or_undo(self, accepted: bool) -> None:
        """Shared axes are only refined, so from a rejected step's the likelihood could fall."""
        source, target = (0, 1) if accepted else (1, 0)
        for i in range(self.axes.shape[1] if self.family.orientation == EQUAL else 0):
            assign(self.axes[target, i], 1.0, self.axes[source, i])


@functools.cache
def estimator_for(turns_axes: bool) -> Callable[..., None]:
    """Compiled apart, so that the four usual families never wait for the other ten."""
    from gaussmix.model.components.gaussian import orientation  # It loads Numba.

    function = orientation.turned_covariances if turns_axes else families.plain_covariances
    family, matrices = Family.named("full"), np.empty((0, 0, 0))
    return _numba.compiler.Specialised.like(function, family, np.empty(0), matrices, matrices)


def n_parameters(
    family: Family, n_components: int, d: int, noisy: bool, fixed: Array | None
) -> int:
    """How many numbers the update is free to choose."""
    free = [n_components] * 3 if fixed is None else (~fixed).sum(axis=0).tolist()
    in_covariances = family.n_parameters(free[COVARIANCE], d) if free[COVARIANCE] else 0
    return max(0, free[WEIGHT] + noisy - 1) + free[MEAN] * d + in_covariances


@addressed
def m_step(settings: MStepSettings, moments: Moments, mixture: Mixture) -> float:
    """Update the mixture in place. Returns the objective's penalty, or NaN if it is singular."""
    n_components, height, d = moments.scatters.shape
    fixed, regulariser, shrinkage = settings.fixed, settings.regulariser, settings.shrinkage
    update_weights(settings.weight_prior, fixed, settings.noisy, moments.counts, mixture.weights)
    free, n_free = np.empty(n_components, np.int64), 0
    for k in range(n_components):
        for j in range(0 if fixed[k, MEAN] else d):
            mixture.means[k, j] = moments.means[k, j]
        free[n_free] = k
        n_free += not fixed[k, COVARIANCE]
    counts, scatters = np.empty(n_free), np.empty((n_free, height, d))
    floors = np.empty((n_free, d))
    if shrinkage.mode != regularisation.HELD:
        regularisation.aim(shrinkage, regulariser, moments, free[:n_free])
    for f in range(n_free):
        regularisation.floors_at(regulariser, mixture.means[free[f]], floors[f])
        if shrinkage.mode == regularisation.PROXIMAL:
            regularisation.lower_floors_to(mixture.whiteners[free[f]], floors[f])

    # Floors come in only if the plain estimate breaks them, so a healthy fit never meets them.
    for floored in (False, True):
        for f in range(n_free):
            k, scatter = free[f], scatters[f]
            counts[f] = moments.counts[k] + EMPTY_COUNT
            _scatter_about(moments, k, mixture.means[k], scatter)
            regularisation.add_ridges(regulariser, counts[f], scatter)
            regularisation.add_pseudo_counts(shrinkage, k, mixture.covariances[k], scatter)
            counts[f] += shrinkage.strengths[k]
            if floored and not regularisation.raise_to_floors(
                regulariser, floors[f], counts[f], scatter
            ):
                return np.nan
        if n_free:
            settings.estimate(settings.family, counts, scatters, settings.axes[0])
        for f in range(n_free):
            assign(mixture.covariances[free[f]], 1.0, scatters[f])
        definite = sound = factorise(mixture)
        for f in range(n_free):
            sound &= regularisation.above_floors(mixture.whiteners[free[f]], floors[f])
        if sound or regulariser.relative_ridge == 0:
            break
    return (
        penalty(shrinkage, settings.weight_prior, fixed, settings.noisy, mixture)
        if definite
        else np.nan
    )


def m_step_by_component(settings: MStepSettings, moments: Moments, mixture: Mixture) -> float:
    """The same for wide covariances that share nothing, so that threads can take one each."""
    prior, fixed, noisy, shrinkage = (
        settings.weight_prior,
        settings.fixed,
        settings.noisy,
        settings.shrinkage,
    )
    if shrinkage.mode == regularisation.FREE:
        free = np.flatnonzero(~fixed[:, COVARIANCE])
        regularisation.aim(shrinkage, settings.regulariser, moments, free)
    update_weights(prior, fixed, noisy, moments.counts, weights := mixture.weights.copy())
    mixture.weights[:] = 1.0

    def alone(k: int) -> float:
        own = slice(k, k + 1)
        held = shrinkage._replace(mode=regularisation.HELD, strengths=shrinkage.strengths[own])
        part = settings._replace(shrinkage=held, weight_prior=0.0, fixed=fixed[own], noisy=False)
        views = (type(whole)(*(field[own] for field in whole)) for whole in (moments, mixture))
        return apply(m_step, part, *views)

    total = sum(shared(alone, range(len(weights))))
    with np.errstate(divide="ignore"):
        mixture.weights[:], mixture.constants[:] = weights, mixture.constants + np.log(weights)
    return total + weights_penalty(prior, fixed, noisy, weights)


@compiled_trifle
def penalty(
    shrinkage: Shrinkage, weight_prior: float, fixed: Array, noisy: bool, mixture: Mixture
) -> float:
    """What shrinkage and the weights' prior add to the log-likelihood, to make the objective.

    It takes the settings' parts, since Numba is slow to type the whole when it comes from Python.
    """
    prior = weights_penalty(weight_prior, fixed, noisy, mixture.weights)
    return regularisation.shrinkage_penalty(shrinkage, mixture) + prior


@leaf
def _scatter_about(moments: Moments, k: int, mean: Array, out: Array) -> None:
    height, d = out.shape
    own = moments.means[k]
    for i in range(height):
        for j in range(d):
            other = j if height == 1 else i
            offset = (own[other] - mean[other]) * (own[j] - mean[j])
            out[i, j] = moments.scatters[k, i, j] + moments.counts[k] * offset
