"""Several mixtures at once, one per class: Bayes' rule, tiny classes, and unlabelled rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.search import DEFAULT_SIZES
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Moments
from gaussmix.model.tails import SMALLEST_CLUSTER

_MOST_ROUNDS = 1000


def log_joint(engine: Engine, densities: Sequence[Mixture], priors: Array) -> Any:
    """(C, n): the log of each class's prior times its density."""
    with np.errstate(divide="ignore"):
        pairs = zip(densities, np.log(priors).tolist(), strict=True)
    scores = [
        engine.evaluate(mixture, Output.LOG_DENSITY) + log_prior for mixture, log_prior in pairs
    ]
    return engine.namespace.stack(scores)


def log_posteriors(engine: Engine, scores: Any) -> tuple[Any, Any]:
    """`log_joint` normalised over the classes, and each row's normaliser."""
    xp = engine.namespace
    peak = xp.amax(scores, 0)
    scores = scores - peak
    log_mass = xp.log(xp.exp(scores).sum(0))
    return scores - log_mass, peak + log_mass


def floors_by_class(
    profile: DataProfile, parts: Sequence[Engine], rng: np.random.Generator
) -> list[Array]:
    """A class of a few rows says little of its own spread, so it borrows the others'."""
    rows = np.array([part.extent.total_weight / profile.row_weight for part in parts])
    tiny, pooled = rows < SMALLEST_CLUSTER, profile.centre_and_scale[1] ** 2
    if tiny.any() and not tiny.all():
        solid = (part for part, small in zip(parts, tiny, strict=True) if not small)
        scales = [
            DataProfile(part, (1, 1, part.n_columns), rng).centre_and_scale[1] for part in solid
        ]
        pooled = np.average(np.square(scales), axis=0, weights=rows[~tiny])
    pooled = np.where(profile.constant_columns, 0.0, pooled)
    return [pooled / max(count, 1) * small for count, small in zip(rows, tiny, strict=True)]


def sizes_worth_trying(rows: DataProfile) -> range:
    """On a handful of rows BIC would make a cluster of each pair, or of each row's copies."""
    ample = max(DEFAULT_SIZES) * SMALLEST_CLUSTER
    count = ample if rows.counted_rows >= ample else rows.count_distinct_rows(ample)
    return range(1, 1 + max(1, count // SMALLEST_CLUSTER))


def owners(
    clusters: Mixture, parts: Sequence[Engine], sizes: Sequence[int], supervised: Sequence[Mixture]
) -> Array:
    """The class of each cluster, by the labelled rows in it. Class c gets at least sizes[c]."""
    votes = np.array([part.e_step(clusters).counts for part in parts])
    # A cluster without labelled rows goes to the class that it lies nearest to.
    centres = parts[0].holding(clusters.means, np.ones(len(clusters.weights)))
    scores = log_joint(centres, supervised, np.ones(len(parts)))
    votes += (
        0.01
        * votes.sum(axis=1).min()
        / len(clusters.weights)
        * np.exp(log_posteriors(centres, scores)[0])
    )
    slots = np.repeat(np.arange(len(parts)), sizes)
    filled, chosen = linear_sum_assignment(votes[slots] - votes.max(axis=0), maximize=True)
    result = votes.argmax(axis=0)
    result[chosen] = slots[filled]
    return result


class SemiSupervised(NamedTuple):
    fits: list[Fit]
    priors: Array
    totals: Array  # each class's weight in rows
    bic: float


def fit_with_unlabelled(
    profile: DataProfile,
    learners: Sequence[EM],
    starts: Sequence[Moments],
    parts: Sequence[Engine],
    unknown: Engine,
    fixed_priors: Array | None,
) -> SemiSupervised:
    """EM in which a labelled row is shared within its class, and any other among all classes."""
    fits = [
        em.fit(profile.engine, start, Stop(0)) for em, start in zip(learners, starts, strict=True)
    ]
    totals = np.array([start.counts.sum() for start in starts])
    labelled = np.array([part.extent.total_weight for part in parts])
    trace: list[float] = []
    tolerance = 1e-3 * profile.tolerable_gap
    status = Status.OUT_OF_PASSES
    while status != Status.CONVERGED and len(trace) < _MOST_ROUNDS:
        priors = totals / totals.sum() if fixed_priors is None else fixed_priors
        scaled = [
            fit.mixture.dense().reweighted(fit.mixture.weights * p)
            for fit, p in zip(fits, priors, strict=True)
        ]
        shared = unknown.e_step(Mixture.joined(*scaled))
        ends = np.cumsum([len(mixture.weights) for mixture in scaled])
        objective = shared.log_likelihood[0] + labelled @ np.log(np.maximum(priors, 1e-300))
        for code, (em, part) in enumerate(zip(learners, parts, strict=True)):
            mixture = fits[code].mixture
            own = part.e_step(mixture.dense())
            objective += own.log_likelihood[0]
            own.absorb(shared.take(slice(ends[code] - len(mixture.weights), ends[code])))
            moments = own.moments(mixture.means)
            totals[code] = moments.counts.sum()
            fits[code] = em.update(
                moments.diagonal() if em.family.is_diagonal else moments, mixture
            )
            if fits[code].is_singular:
                return SemiSupervised(fits, priors, totals, np.inf)
        if trace and abs(objective - trace[-1]) < tolerance:
            status = Status.CONVERGED
        trace.append(float(objective))
    priors = totals / totals.sum() if fixed_priors is None else fixed_priors
    shares = totals / totals.sum()
    pairs = zip(fits, shares, strict=True)
    fits = [fit._replace(status=status, trace=[share * t for t in trace]) for fit, share in pairs]
    n_parameters = sum(
        em.n_parameters(fit.n_components, unknown.n_columns)
        for em, fit in zip(learners, fits, strict=True)
    )
    evidence = profile.evidence(trace[-1], profile.extent.total_weight, n_parameters)
    return SemiSupervised(fits, priors, totals, evidence.bic)
