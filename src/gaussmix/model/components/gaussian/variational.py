"""The variational update, for Gaussian-Wishart components and Dirichlet or stick-breaking weights.

See Bishop (2006), section 10.2, and Blei and Jordan (2006). The posterior is a function of the
same moments as EM's, and its expected log-density is a Gaussian's with another constant.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import addressed, compiled_leaf, leaf, method
from gaussmix.model import regularisation
from gaussmix.model.components.gaussian.families import EQUAL, Family
from gaussmix.model.components.gaussian.mixture import LOG_2PI, Mixture, factorise
from gaussmix.model.linalg import dot
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array, Moments, row_of


class Priors(NamedTuple):
    stick_breaking: bool
    concentration: float
    mean: Array  # (d,)
    mean_precision: float
    degrees_of_freedom: float
    scatter: Array  # (d, d) or (1, d): the inverse of the Wishart's scale


class PosteriorSettings(NamedTuple):
    """The last three are outputs: the parts of the posterior that the mixture does not hold."""

    family: Family
    estimate: Callable[[Family, Array, Array, Array], None]
    regulariser: Regulariser
    priors: Priors
    concentrations: Array  # (2, K): each stick's Beta, or the Dirichlet's in the first row
    mean_precisions: Array
    degrees_of_freedom: Array

    @method
    def keep_or_undo(self, accepted: bool) -> None:
        """No update depends on the one before."""


@addressed
def update_posterior(settings: PosteriorSettings, moments: Moments, mixture: Mixture) -> float:
    """Update the mixture in place. Returns minus the divergence from the prior, or NaN.

    As in scikit-learn, the prior's own normalising constants are left out.
    """
    counts, means, scatters = moments
    n_components, height, d = scatters.shape
    priors, freedom, covariances = settings.priors, settings.degrees_of_freedom, mixture.covariances
    regulariser, floors, total = settings.regulariser, np.empty(d), 0.0
    for k in range(n_components):
        total += counts[k]
        settings.mean_precisions[k] = precision = priors.mean_precision + counts[k]
        freedom[k] = priors.degrees_of_freedom + counts[k]
        pull = counts[k] * priors.mean_precision / precision
        for j in range(d):
            gap = means[k, j] - priors.mean[j]
            mixture.means[k, j] = means[k, j] - gap * priors.mean_precision / precision
            for i in range(height):
                other = j if height == 1 else i
                between = pull * (gap * (means[k, other] - priors.mean[other]))
                covariances[k, i, j] = priors.scatter[i, j] + scatters[k, i, j] + between
        regularisation.add_ridges(regulariser, counts[k], covariances[k])
        regularisation.floors_at(regulariser, means[k], floors)
        if regulariser.relative_ridge and not regularisation.raise_to_floors(
            regulariser, floors, counts[k], covariances[k]
        ):
            return np.nan
    settings.estimate(settings.family, freedom, covariances, covariances)
    for k in range(n_components):
        mixture.weights[k] = 1.0
        if settings.family.volume == EQUAL:
            freedom[k] = priors.degrees_of_freedom + total / n_components
    if not factorise(mixture):
        return np.nan

    divergence, gap = 0.0, np.empty(d)
    for k in range(n_components):
        nu, beta, whitener = freedom[k], settings.mean_precisions[k], mixture.whiteners[k]
        digammas, log_gammas, spread = _multi_digamma(nu, d), 0.0, 0.0
        for j in range(d):
            log_gammas += math.lgamma((nu - j) / 2)
            gap[j] = mixture.means[k, j] - priors.mean[j]
        for i in range(d):  # E[(mean − prior mean)ᵀ Λ (…)] β₀ + E[tr(prior scatter Λ)]
            row = whitener[row_of(i, height)]
            if height == 1:
                spread += row[i] ** 2 * (priors.mean_precision * gap[i] ** 2 + priors.scatter[0, i])
                continue
            spread += priors.mean_precision * dot(row, gap, i + 1) ** 2
            for j in range(i + 1):
                spread += row[j] * dot(priors.scatter[j], row, i + 1)
        log_scale = -2 * mixture.constants[k] - d * LOG_2PI + d * math.log(nu / 2)
        divergence += (nu - priors.degrees_of_freedom) * digammas / 2 - log_gammas - nu * d / 2
        divergence += (priors.degrees_of_freedom * log_scale + spread) / 2
        divergence += d * (priors.mean_precision / beta - 1 + math.log(beta)) / 2
    concentrations, sticks = settings.concentrations, priors.stick_breaking
    divergence += _update_weights(priors, counts, concentrations, mixture.weights)
    log_weights = np.empty(n_components)
    expected_log_weights(sticks, concentrations, log_weights)
    for k in range(n_components):
        mixture.constants[k] += log_weights[k] + vagueness(
            freedom[k], settings.mean_precisions[k], d
        )
    return -divergence - dot(counts, log_weights, n_components)


@compiled_leaf
def vagueness(degrees_of_freedom: float, mean_precision: float, d: int) -> float:
    """What doubt about a component's mean and precision takes off its expected log-density."""
    log_ratio = _multi_digamma(degrees_of_freedom, d) - d * math.log(degrees_of_freedom / 2)
    return (log_ratio - d / mean_precision) / 2


@compiled_leaf
def expected_log_weights(stick_breaking: bool, concentrations: Array, out: Array) -> None:
    whole = log_stick = 0.0
    for k in range(len(out)):
        whole += concentrations[0, k]
    for k in range(len(out)):
        a = concentrations[0, k]
        if stick_breaking:
            b = concentrations[1, k]
            out[k] = log_stick + _digamma(a) - _digamma(a + b)
            log_stick += _digamma(b) - _digamma(a + b)
        else:
            out[k] = _digamma(a) - _digamma(whole)


@leaf
def _update_weights(priors: Priors, counts: Array, concentrations: Array, weights: Array) -> float:
    """Set the concentrations and expected weights. Returns their log normalising constant."""
    n_components, alpha, later = len(counts), priors.concentration, 0.0
    for k in range(n_components - 1, -1, -1):
        concentrations[0, k] = counts[k] + (1.0 if priors.stick_breaking else alpha)
        concentrations[1, k] = alpha + later
        later += counts[k]
    log_norm = 0.0 if priors.stick_breaking else math.lgamma(later + n_components * alpha)
    stick, mass = 1.0, 0.0
    for k in range(n_components):
        a, b = concentrations[0, k], concentrations[1, k]
        weights[k] = stick * a / (a + b) if priors.stick_breaking else a
        stick *= b / (a + b)
        log_norm -= math.lgamma(a)
        if priors.stick_breaking:
            log_norm += math.lgamma(a + b) - math.lgamma(b)
        mass += weights[k]
    for k in range(n_components):
        weights[k] /= mass
    return log_norm


@leaf
def _multi_digamma(degrees_of_freedom: float, d: int) -> float:
    total = 0.0
    for j in range(d):
        total += _digamma((degrees_of_freedom - j) / 2)
    return total


@leaf
def _digamma(x: float) -> float:
    """By the recurrence up to 12, and then the asymptotic series."""
    if not x > 0:
        return np.nan
    result = 0.0
    while x < 12:
        result -= 1 / x
        x += 1
    y = 1 / (x * x)
    series = y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y * (1 / 240 - y / 132))))
    return result + math.log(x) - 0.5 / x - series
