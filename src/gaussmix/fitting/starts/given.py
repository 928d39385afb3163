"""Starts other than our own search: the user's, and scikit-learn's `init_params`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.engines.base import Engine
from gaussmix.fitting.em.em import EM, Fit, Start
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.starts import kmeans
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Moments, dense, diagonals

INIT_PARAMS = ("auto", "kmeans", "k-means++", "random", "random_from_data")
UNSEARCHED = "unsearched"  # the first start of "auto", as it is


class Given(NamedTuple):
    """Whatever the user fixed of the start."""

    weights: Array | None = None
    means: Array | None = None
    covariances: Array | None = None
    labels: Any = None  # 0..K − 1 for each row, or -1 for none

    @property
    def mixture(self) -> Mixture | None:
        if self.weights is None or self.means is None or self.covariances is None:
            return None
        return Mixture.of(self.weights, self.means, self.covariances)

    @property
    def is_empty(self) -> bool:
        return all(part is None for part in self)

    @property
    def is_complete(self) -> bool:
        return self.labels is not None or all(part is not None for part in self[:3])


def begin(
    initialiser: Initialiser, em: EM, n_components: int, init_params: str, given: Given
) -> Start:
    """The start that these options describe."""
    diagonal = em.family.is_diagonal
    start: Moments | Fit
    if given.labels is not None:
        groups = (given.labels == k for k in range(n_components))
        start = moments_of_groups(initialiser.profile.engine, groups, initialiser, diagonal)
    elif given.means is not None:
        cells = kmeans.cells(
            initialiser.sample, given.means, initialiser.standardised.metric, diagonal
        )
        start = _shared_among_twins(cells, given.means)
    elif init_params == "auto":
        start = initialiser.best(em, n_components)
    elif init_params == UNSEARCHED:
        start = initialiser.start(em.family, n_components, 0)
    else:
        start = classic_start(initialiser, n_components, init_params, diagonal)
    if all(part is None for part in given[:3]):
        return start
    fit = start if isinstance(start, Fit) else em.fit(initialiser.sample, start, Stop(0))
    if fit.is_singular and given.covariances is None:
        return fit
    if given.means is None and given.labels is None and not fit.is_singular:
        fit = fit.reordered(_pairing(given, fit.clusters))
    derived = fit.moments.counts / fit.moments.counts.sum(), *fit.clusters[1:3]
    return Mixture.of(*(a if a is not None else b for a, b in zip(given, derived, strict=False)))


def _shared_among_twins(cells: Moments, means: Array) -> Moments:
    """Components with one mean take equal shares of its cell, each twice as wide as the last."""
    _, first, groups = np.unique(means, axis=0, return_index=True, return_inverse=True)
    twins = groups.ravel()[:, None] == groups.ravel()
    counts, centres, scatters = cells.take(first[groups.ravel()])
    variances = 4.0 ** np.tril(twins, -1).sum(axis=1).clip(max=20)
    shares = variances / (twins @ variances)
    return Moments(counts / twins.sum(axis=1), centres, scatters * shares[:, None, None])


def _pairing(given: Given, found: Mixture) -> Array:
    """For each given weight and covariance, the cluster that it suits, all in all, the best."""
    scores = np.zeros((len(found.weights),) * 2)
    if given.weights is not None:
        scores += np.log(np.maximum(given.weights, 1e-300))[:, None]
    if given.covariances is not None:
        own = Mixture.of(np.ones(len(scores)), found.means, given.covariances)
        scores += own.constants[:, None] - own.spreads_of(found.covariances) / 2
    return linear_sum_assignment(scores * found.weights, maximize=True)[1]


def classic_start(
    initialiser: Initialiser, n_components: int, method: str, diagonal: bool
) -> Moments:
    rng, sample = initialiser.rng, initialiser.sample
    if method == "random":
        shares = rng.random((n_components, sample.n_rows))
        return moments_of_groups(sample, shares / shares.sum(axis=0), initialiser, diagonal)
    space = initialiser.unscaled
    if method == "random_from_data":
        chances = initialiser.weights / initialiser.weights.sum()
        seeds = rng.choice(sample.n_rows, n_components, replace=False, p=chances)
    else:
        seeds = space.seeds(n_components, rng, trials=2 + int(np.log(n_components)))
    # A blank's stand-in variance has to be in its own column's units.
    metric = initialiser.standardised.metric if sample.extent.any_blank else space.metric
    if method == "kmeans":
        return kmeans.cells(sample, space.centres(seeds, 300), metric, diagonal)
    centres = space.in_data_units(space.points[seeds])
    return kmeans.cells(sample, centres, metric, diagonal)._replace(means=centres)


def moments_of_groups(
    engine: Engine, memberships: Iterable[Any], initialiser: Initialiser, diagonal: bool
) -> Moments:
    """One component per array of row memberships."""
    metric = initialiser.standardised.metric
    groups = []
    for membership in memberships:
        rows, guess = engine.reweighted(membership), metric
        # The second pass is about the group's own mean; with blanks, each is a step of EM.
        for _ in range(6 if engine.extent.any_blank else 2):
            moments = rows.e_step(guess if diagonal else guess.dense()).moments(guess.means)
            variances = diagonals(moments.scatters) / max(moments.counts[0], 1e-300)
            variances = variances[:, None] + 1e-12 * metric.covariances
            guess = Mixture.of(guess.weights, moments.means, variances)
        groups.append(moments)
    return Moments.joined(*groups)


def has_twins(mixture: Mixture) -> bool:
    """Whether two components coincide: a saddle that EM leaves slowly, or never."""
    weights, means, covariances = mixture[:3]
    if len(weights) < 2:
        return False
    sds = np.sqrt(diagonals(covariances))
    order = np.argsort((means / sds.mean(axis=0)).sum(axis=1))  # Twins end up side by side.
    gaps = (np.abs(np.diff(means[order], axis=0)) / sds[order[1:]]).max(axis=1)
    for i in np.flatnonzero(gaps < 0.1):
        pair = order[i : i + 2]
        first, second = dense(covariances[pair]) / np.outer(sds[pair[0]], sds[pair[0]])
        if np.abs(first - second).max() < 0.1:
            return True
    return False


def in_canonical_order(fit: Fit) -> Fit:
    """By the first column's mean, then the next where those agree to a thousandth of an sd."""
    if fit.is_singular:
        return fit
    weights, means, covariances = fit.clusters[:3]
    keys = (means - means.min(axis=0)) / np.sqrt(weights @ diagonals(covariances))
    return fit.reordered(np.lexsort(keys.round(3).T[::-1]))
