"""Where a fit for regression departs from one for clustering. The targets are the last columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.columns import Columns
from gaussmix.fitting.models import as_model, em_of
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.choice import fit_or_search
from gaussmix.fitting.selection.search import MOST_COMPONENTS
from gaussmix.fitting.settings import Settings
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.components.protocol import Kind
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array, dense


def fit_joint(
    engine: Engine,
    n_inputs: int,
    sizes: Sequence[int] | None,
    covariance_type: str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: int = 0,
) -> tuple[FittedMixture, bool]:
    """The mixture of inputs and targets, and whether it is the largest of several tried."""
    look = partial(RegressionProfile, engine, rng=rng, n_inputs=n_inputs)
    joint = fit_or_search(engine, look, sizes, covariance_type, settings, rng, verbose)
    if settings.noise == "auto" and joint.noise_weight:
        joint = _without_needless_noise(look(joint.components.shape), joint, settings)
    tried = sizes or (1, MOST_COMPONENTS)
    return joint, min(tried) < max(tried) == joint.n_components


class RegressionProfile(DataProfile):
    """Its regulariser leaves one component as good as least squares."""

    def __init__(
        self, engine: Engine, shape: tuple[int, ...], rng: np.random.Generator, n_inputs: int
    ) -> None:
        super().__init__(engine, shape, rng)
        self.n_inputs = n_inputs

    @cached_property
    def columns(self) -> Columns:
        """Blurring an input by its floor would flatten the slopes, so the floors are lowered."""
        centre, scale, floors, (values, at_values) = super().columns
        points, weights = np.nan_to_num((self.rows[0] - centre) / scale), self.rows[1]
        correlations = (points.T * weights) @ points / weights.sum() + 1e-6 * np.eye(len(scale))
        most = scale**2 / np.linalg.inv(correlations).diagonal() / 4
        return Columns(
            centre, scale, floors.clip(max=most), np.stack([values, at_values.clip(max=most)])
        )

    def regulariser(self, reg_covar: float | None, kind: Kind) -> Regulariser:
        """Pseudo-counts make a ridge regression, so they are as many as cross-validation wants."""
        regulariser, rows = super().regulariser(reg_covar, kind), self.total
        needed = kind.rows_needed(self.engine.n_columns)[1]
        if rows >= needed or self.extent.any_blank:
            return regulariser
        points = (self.rows[0] - self.columns.centre) / self.columns.scale
        points, copies = np.unique(points, axis=0, return_inverse=True)  # left out together
        weights = np.bincount(copies.ravel(), self.rows[1])
        inputs, targets = np.hsplit(points * np.sqrt(weights)[:, None], [self.n_inputs])
        ridge = _best_ridge(inputs, targets, weights, needed - rows)
        return regulariser._replace(top_up=regulariser.top_up * (rows + ridge) / needed)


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


def _without_needless_noise(
    profile: RegressionProfile, joint: FittedMixture, settings: Settings
) -> FittedMixture:
    """A fit that learns from the noise's rows too, if it predicts the other rows as well.

    Then they are no typos but rare inputs, such as a category, of which nothing else tells.
    """
    settings = replace(
        settings, n_components=joint.n_components, kind=kind_named(joint.covariance_type)
    )
    regulariser, clusters = profile.regulariser(settings.reg_covar, settings.kind), joint.components
    em = em_of(replace(joint, noise=None), settings, regulariser)
    rival = em.finish(profile.engine, clusters, settings.stop(profile))
    if rival.is_singular:
        return joint
    is_ordinary = profile.sample.evaluate(joint.density, Output.LABELS) < joint.n_components
    score = _conditional_likelihood(profile.sample.reweighted(is_ordinary), profile)
    chance = rival.moments.chance_gain / 2
    as_good = score(clusters) - score(rival.mixture) < chance
    return as_model(em, rival, joint.covariance_type, profile) if as_good else joint


def _conditional_likelihood(rows: Engine, profile: RegressionProfile) -> Callable[[Mixture], float]:
    """Up to a constant: the joint one, less one in which all components agree on the targets."""
    (centre, scale, *_), first = profile.columns, profile.n_inputs
    alike = np.diag(scale**2)

    def score(joint: Mixture) -> float:
        means, covariances = joint.means.copy(), dense(joint.covariances).copy()
        means[:, first:] = centre[first:]
        covariances[:, first:], covariances[:, :, first:] = alike[first:], alike[:, first:]
        inputs_alone = Mixture.of(joint.weights, means, covariances)
        return rows.log_likelihood(joint)[0] - rows.log_likelihood(inputs_alone)[0]

    return score
