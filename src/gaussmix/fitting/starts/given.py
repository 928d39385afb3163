"""Starts other than our own search: the user's, and scikit-learn's `init_params`."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from gaussmix.fitting.em.em import EM, Fit, Start
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.protocol import Kind
from gaussmix.model.statistics import Array, Moments, diagonals

INIT_PARAMS = ("auto", "kmeans", "k-means++", "random", "random_from_data")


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


def begin(initialiser: Initialiser, em: EM, settings: Settings, given: Given) -> Start:
    """The start that these options describe."""
    count, kind, (values, weights) = settings.n_components, em.kind, initialiser.profile.rows
    if (mixture := given.mixture) is not None:
        return mixture
    start: Any
    if given.labels is not None:
        groups = (given.labels == k for k in range(count))
        start = moments_of_groups(initialiser.profile, groups, kind)
    elif given.means is not None:
        space = initialiser.standardised
        cells = space.cells((given.means - space.centre) * space.whitener)
        start = _shared_among_twins(kind.moments_of(values, weights, cells, count), given.means)
    elif settings.init_params != "auto":
        start = _classic_start(initialiser, kind, count, settings.init_params)
    elif settings.is_stepping:
        start = initialiser.start(kind, count)
    else:
        start = initialiser.best(em if em.fixed is None else replace(em, fixed=None), count)
    if settings.fixed is None and all(part is None for part in given[:3]):
        return start
    fit = start if isinstance(start, Fit) else replace(em, fixed=None).estimate(start)
    if fit.is_singular and given.covariances is None:
        return fit
    if given.means is None and given.labels is None and not fit.is_singular:
        fit = fit.reordered(_pairing(given, fit.components))
    weights = fit.moments.scaled_to(1).counts if given.weights is None else given.weights
    means = fit.components.means if given.means is None else given.means
    if given.covariances is not None:
        return Mixture.of(weights, means, given.covariances)
    return fit.components._replace(means=means.copy()).reweighted(weights)


def _shared_among_twins(cells: Moments, means: Array) -> Moments:
    """Components with one mean take equal shares of its cell, each twice as wide as the last."""
    _, first, groups = np.unique(means, axis=0, return_index=True, return_inverse=True)
    twins = groups.ravel()[:, None] == groups.ravel()
    cells = cells.take(first[groups.ravel()])
    centres = np.where(cells.counts[:, None] > 0, cells.means, means)
    variances = 4.0 ** np.tril(twins, -1).sum(axis=1).clip(max=20)
    shares = variances / (twins @ variances)
    return cells.weighted(shares)._replace(counts=cells.counts / twins.sum(axis=1), means=centres)


def _pairing(given: Given, found: Mixture) -> Array:
    """For each given weight and covariance, the cluster that it suits, all in all, the best."""
    scores = np.zeros((len(found.weights),) * 2)
    if given.weights is not None:
        scores += np.log(np.maximum(given.weights, 1e-300))[:, None]
    if given.covariances is not None:
        own = Mixture.of(np.ones(len(scores)), found.means, given.covariances)
        scores += own.constants[:, None] - own.spreads_of(found.covariances) / 2
    return scipy.optimize.linear_sum_assignment(scores * found.weights, maximize=True)[1]


def _classic_start(initialiser: Initialiser, kind: Kind, count: int, method: str) -> Moments:
    rng, profile, space = initialiser.rng, initialiser.profile, initialiser.unscaled
    values, weights = profile.rows
    if method == "random":
        shares = rng.random((count, len(values)))
        table = profile.of_table(values, weights)
        return moments_of_groups(table, shares / shares.sum(axis=0), kind)
    if method == "random_from_data":
        seeds = rng.choice(len(values), count, replace=False, p=weights / weights.sum())
    else:
        seeds = space.seeds(count, rng, trials=2 + int(np.log(count)))
    cells = space.cells(space.points[seeds].astype(float), 300 if method == "kmeans" else 1)
    moments = kind.moments_of(values, weights, cells, count)
    if method == "kmeans":
        return moments
    return moments._replace(means=np.where(np.isnan(values[seeds]), moments.means, values[seeds]))


def moments_of_groups(profile: DataProfile, memberships: Iterable[Any], kind: Kind) -> Moments:
    """One component per array of memberships of all the rows, wherever they lie."""
    engine, (centre, scale, *_), groups = profile.engine, profile.columns, []
    moments: Any
    overall = Mixture.of(np.ones(1), centre[None], (scale**2 + profile.floors)[None, None])
    for membership in memberships:
        rows, guess, moments = engine.reweighted(membership), overall, None
        # The second pass is about the group's own mean; with blanks, each is a step of EM.
        for _ in range(6 if engine.extent.any_blank else 2):
            probe = kind.probing(guess, moments)
            moments = probe.centred(rows.e_step(probe))
            variances = diagonals(moments.scatters) / max(moments.counts[0], 1e-300)
            variances = variances[:, None] + 1e-12 * overall.covariances
            guess = Mixture.of(guess.weights, moments.means, variances)
        groups.append(moments)
    return kind.adopted(groups[0].joined(*groups))


def in_canonical_order(fit: Fit) -> Fit:
    """By the first column's mean, then the next where those agree to a thousandth of an sd."""
    if fit.is_singular:
        return fit
    means, sds = fit.components.means, np.sqrt(np.abs(fit.moments.pooled_variances()))
    firsts = means[:, 0].tolist()
    order = sorted(range(len(firsts)), key=firsts.__getitem__)
    least = 2e-3 * (sds[0] + 1e-9 * (max(firsts) - min(firsts)))
    if all(firsts[b] - firsts[a] > least for a, b in itertools.pairwise(order)):
        return fit if order == sorted(order) else fit.reordered(np.array(order))
    gaps = means - means.min(axis=0)
    keys = np.rint(1000 * gaps / (sds + 1e-9 * gaps.max(axis=0) + 1e-300)).tolist()
    return fit.reordered(np.array(sorted(range(len(keys)), key=keys.__getitem__)))
