"""Learning from unlabelled rows too: from which starts, and which result to keep."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from gaussmix.engines.base import Engine
from gaussmix.engines.queries import log_joint, log_posteriors
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.models import as_model
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.choice import fit_or_search
from gaussmix.fitting.settings import Settings, tolerable_gap
from gaussmix.fitting.tasks.classes import semi_supervised_em
from gaussmix.fitting.tasks.classes.rows import ClassPlan
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.criteria import Criteria
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.statistics import Array, Moments

_MOST_PER_CLASS = 6  # on average, where the sizes are "auto"


def learn_from_unlabelled(
    profile: DataProfile,
    plans: Sequence[ClassPlan],
    supervised: list[FittedMixture],
    unknown: Engine,
    priors: Array | None,
    settings: Settings,
    rng: np.random.Generator,
) -> list[FittedMixture]:
    """Run EM from the labelled rows' fit and from a clustering of all rows. BIC chooses."""
    parts, densities = [plan.rows for plan in plans], [each.density for each in supervised]
    whole = _cluster_all(profile, plans, settings, rng)
    owner = _owners_of(whole.components, parts, plans, densities)
    labelled = [(each.covariance_type, each.components) for each in supervised]
    clustered = [
        (whole.covariance_type if kind == "auto" else kind, whole.components.take(owner == code))
        if code in owner
        else labelled[code]
        for code, (*_, kind) in enumerate(plans)
    ]

    def run(starts: list[tuple[str, Mixture]]) -> _SemiSupervised:
        families = [profile.suited(kind_named(kind, settings.rank)) for kind, _ in starts]
        ems = [EM(f, profile.regulariser(settings.reg_covar, f), whole.noise) for f in families]
        moments = [start.moments(profile.extent.total_weight) for _, start in starts]
        return _fit_with_unlabelled(profile, ems, moments, parts, unknown, priors)

    outcomes = [(run(starts), starts) for starts in (clustered, labelled)]
    best, starts = min(outcomes, key=lambda outcome: outcome[0].bic)
    fits = zip(best.ems, best.fits, starts, best.totals, strict=True)
    return [as_model(em, fit, kind, profile, total) for em, fit, (kind, _), total in fits]


def _cluster_all(
    profile: DataProfile, plans: Sequence[ClassPlan], settings: Settings, rng: np.random.Generator
) -> FittedMixture:
    """Into any number of components that the classes could have between them."""
    fewest, most = len(plans), _MOST_PER_CLASS * len(plans)
    if len(choices := [plan.sizes for plan in plans if plan.sizes]) == len(plans):
        fewest, most = sum(map(min, choices)), sum(map(max, choices))
    sizes = [min(size, profile.extent.n_rows) for size in range(fewest, most + 1)]
    kinds = {plan.covariance_type for plan in plans}
    kind = kinds.pop() if len(kinds) == 1 else "auto"
    look = functools.partial(DataProfile, profile.engine, rng=rng, whole=profile)
    return fit_or_search(profile.engine, look, sizes, kind, settings, rng)


def _owners_of(
    clusters: Mixture,
    parts: Sequence[Engine],
    plans: Sequence[ClassPlan],
    supervised: Sequence[Mixture],
) -> Array:
    """The class of each cluster, by the labelled rows in it. Each gets at least its least size."""
    votes, count = np.array([part.e_step(clusters).counts for part in parts]), len(clusters.weights)
    # A cluster without labelled rows goes to the class that it lies nearest to.
    centres = parts[0].holding(clusters.means, np.ones(count))
    nearness = log_posteriors(centres, log_joint(centres, supervised, np.ones(len(parts))))[0]
    votes += 0.01 * votes.sum(axis=1).min() / count * np.exp(nearness)
    slots = np.repeat(np.arange(len(parts)), [min(plan.sizes or [1]) for plan in plans])
    filled, chosen = scipy.optimize.linear_sum_assignment(
        votes[slots] - votes.max(axis=0), maximize=True
    )
    result = votes.argmax(axis=0)
    result[chosen] = slots[filled]
    return result


class _SemiSupervised(NamedTuple):
    ems: Sequence[EM]
    fits: list[Fit]
    totals: Array  # each class's weight in rows
    bic: float


def _fit_with_unlabelled(
    profile: DataProfile,
    ems: Sequence[EM],
    starts: Sequence[Moments],
    parts: Sequence[Engine],
    unknown: Engine,
    fixed_priors: Array | None,
) -> _SemiSupervised:
    """Each class's share of the objective goes by its weight."""
    whole, stop = profile.extent.total_weight, Stop(Settings.max_iter, gap=tolerable_gap(profile))
    begun = [em.run_start(start, whole) for em, start in zip(ems, starts, strict=True)]
    rows = semi_supervised_em.PartlyLabelled(parts, unknown)
    runs, log_likelihood = semi_supervised_em.run(begun, rows, fixed_priors, stop)
    totals = np.array([run.moments.counts.sum() for run in runs])
    fits = [
        em.fit_of(run._replace(trace=[share * t for t in run.trace]))
        for em, run, share in zip(ems, runs, totals / totals.sum(), strict=True)
    ]
    n_parameters = sum(
        em.n_parameters(fit.n_components, unknown.n_columns)
        for em, fit in zip(ems, fits, strict=True)
    )
    bic = Criteria(log_likelihood, whole, n_parameters).bic
    return _SemiSupervised(ems, fits, totals, bic)
