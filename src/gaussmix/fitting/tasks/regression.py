"""Where a fit for regression departs from one for clustering. The targets are the last columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array, dense


class RegressionProfile(DataProfile):
    """Its guards leave one component as good as least squares."""

    def __init__(
        self, engine: Engine, shape: tuple[int, ...], rng: np.random.Generator, n_inputs: int
    ) -> None:
        super().__init__(engine, shape, rng)
        self.n_inputs = n_inputs

    @cached_property
    def floors(self) -> Array:
        """Blurring an input by its floor would flatten the slopes, so the floors are lowered."""
        points, weights, scale = self._points, self.rows[1], self.centre_and_scale[1]
        correlations = (points.T * weights) @ points / weights.sum() + 1e-6 * np.eye(len(scale))
        return np.minimum(super().floors, scale**2 / np.linalg.inv(correlations).diagonal() / 4)

    def regulariser(self, reg_covar: float | None, family: Family) -> Regulariser:
        """Imaginary rows make a ridge regression, so they are as many as cross-validation wants."""
        regulariser, rows = super().regulariser(reg_covar, family), self.counted_rows
        needed = family.total_rows_needed(self.engine.n_columns)
        if rows >= needed or self.extent.any_blank:
            return regulariser
        points, copies = np.unique(self._points, axis=0, return_inverse=True)  # left out together
        weights = np.bincount(copies.ravel(), self.rows[1] / self.row_weight)
        inputs, targets = np.hsplit(points * np.sqrt(weights)[:, None], [self.n_inputs])
        ridge = _best_ridge(inputs, targets, weights, needed - rows)
        return regulariser._replace(row_weight=regulariser.row_weight * (rows + ridge) / needed)

    @cached_property
    def _points(self) -> Array:
        centre, scale = self.centre_and_scale
        return np.nan_to_num((self.rows[0] - centre) / scale)


def _best_ridge(inputs: Array, targets: Array, weights: Array, most: float) -> float:
    """The penalty, up to `most`, with the least leave-one-out error on centred, weighted rows."""
    penalties, shares = np.geomspace(most, 1e-4, 30), weights / weights.sum()
    axes, spreads, _ = np.linalg.svd(inputs, full_matrices=False)
    errors = []
    for penalty in penalties:
        kept = axes * (spreads**2 / (spreads**2 + penalty))
        unexplained = np.maximum(1 - shares - (kept * axes).sum(axis=1), 1e-12)[:, None]
        errors.append(np.square((targets - kept @ (axes.T @ targets)) / unexplained).sum())
    return float(penalties[np.argmin(errors)])


def without_needless_noise(
    profile: RegressionProfile, em: EM, density: Mixture, clusters: Mixture, stop: Stop
) -> Fit | None:
    """A fit that learns from the noise's rows too, if it predicts the other rows as well.

    Then they are no typos but rare inputs, such as a category, of which nothing else tells.
    """
    rival = replace(em, noise=None).finish(profile.engine, clusters, stop)
    if rival.is_singular:
        return None
    is_ordinary = profile.sample.evaluate(density, Output.LABELS) < len(clusters.weights)
    score = _conditional_likelihood(profile.sample.reweighted(is_ordinary), profile)
    chance = rival.moments.chance_gain * profile.row_weight / 2
    return rival if score(clusters) - score(rival.mixture) < chance else None


def _conditional_likelihood(rows: Engine, profile: RegressionProfile) -> Callable[[Mixture], float]:
    """Up to a constant: the joint one, less one in which all components agree on the targets."""
    (centre, scale), first = profile.centre_and_scale, profile.n_inputs
    alike = np.diag(scale**2)

    def score(joint: Mixture) -> float:
        means, covariances = joint.means.copy(), dense(joint.covariances).copy()
        means[:, first:] = centre[first:]
        covariances[:, first:], covariances[:, :, first:] = alike[first:], alike[:, first:]
        inputs_alone = Mixture.of(joint.weights, means, covariances)
        return rows.log_likelihood(joint)[0] - rows.log_likelihood(inputs_alone)[0]

    return score
