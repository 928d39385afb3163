"""Several mixtures at once, one per class: their fits, tiny classes, and unlabelled rows."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.engines.base import Engine
from gaussmix.engines.queries import log_joint, log_posteriors
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.models import as_model
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import progress_bar
from gaussmix.fitting.selection.choice import fit_or_search
from gaussmix.fitting.selection.search import FIRST_SIZES
from gaussmix.fitting.settings import Settings, tolerable_gap
from gaussmix.fitting.tasks import unlabelled
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.criteria import Criteria
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.statistics import Array, Moments
from gaussmix.model.tails import SMALLEST_CLUSTER

_MOST_CLUSTERS_PER_CLASS = 6  # on average, when "auto" clusters all the rows together


class ClassPlan(NamedTuple):
    label: Any
    rows: Engine
    sizes: Sequence[int] | None  # None leaves the choice to us
    covariance_type: str  # or "auto"


def fit_classifier(
    engine: Engine,
    plans: Sequence[ClassPlan],
    unknown: Engine | None,
    priors: Array | None,
    settings: Settings,
    rng: np.random.Generator,
    verbose: int = 0,
) -> tuple[list[FittedMixture], Array]:
    """Each class's mixture and prior. `engine` has all the rows, and `unknown` any unlabelled."""
    profile, mixtures = DataProfile(engine, (1, 1, engine.n_columns), rng), []
    floors = floors_by_class(profile, [plan.rows for plan in plans], rng)
    with progress_bar("Fitting", bool(verbose)) as report:
        for code, plan in enumerate(plans):
            report(code, len(plans), f"class {code + 1} of {len(plans)}")
            look = functools.partial(_class_profile, profile, plan.rows, floors[code], rng)
            with naming_class(plan):
                sizes = plan.sizes or sizes_worth_trying(look((1, 1, engine.n_columns)))
                sizes = [min(size, plan.rows.extent.n_rows) for size in sizes]
                mixtures.append(
                    fit_or_search(plan.rows, look, sizes, plan.covariance_type, settings, rng)
                )
    if unknown is not None:
        return _learn_from_unlabelled(profile, plans, mixtures, unknown, priors, settings, rng)
    totals = np.array([plan.rows.extent.total_weight for plan in plans])
    return mixtures, totals / totals.sum() if priors is None else priors


def _class_profile(
    whole: DataProfile,
    rows: Engine,
    floors: Array,
    rng: np.random.Generator,
    shape: tuple[int, ...],
) -> DataProfile:
    profile = DataProfile(rows, shape, rng, whole)
    profile.floors = np.maximum(whole.floors, floors)
    return profile


@contextmanager
def naming_class(plan: ClassPlan) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In class {plan.label!r}: {error}") from None


def _learn_from_unlabelled(
    profile: DataProfile,
    plans: Sequence[ClassPlan],
    supervised: list[FittedMixture],
    unknown: Engine,
    priors: Array | None,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[list[FittedMixture], Array]:
    """Run EM from the labelled rows' fit and from a clustering of all rows. BIC chooses."""
    whole, parts = _cluster_all(profile, plans, settings, rng), [plan.rows for plan in plans]
    least = [min(plan.sizes or [1]) for plan in plans]
    owner = owners(whole.components, parts, least, [each.density for each in supervised])
    labelled = [(each.covariance_type, each.components) for each in supervised]
    clustered = [
        (whole.covariance_type if kind == "auto" else kind, whole.components.take(owner == code))
        if code in owner
        else labelled[code]
        for code, (*_, kind) in enumerate(plans)
    ]

    def run(starts: list[tuple[str, Mixture]]) -> SemiSupervised:
        families = [profile.suited(kind_named(kind, settings.rank)) for kind, _ in starts]
        ems = [EM(f, profile.regulariser(settings.reg_covar, f), whole.noise) for f in families]
        moments = [start.moments(profile.extent.total_weight) for _, start in starts]
        return fit_with_unlabelled(profile, ems, moments, parts, unknown, priors)

    outcomes = [(run(starts), starts) for starts in (clustered, labelled)]
    best, starts = min(outcomes, key=lambda outcome: outcome[0].bic)
    fits = zip(best.ems, best.fits, starts, best.totals, strict=True)
    return [
        as_model(em, fit, kind, profile, total) for em, fit, (kind, _), total in fits
    ], best.priors


def _cluster_all(
    profile: DataProfile, plans: Sequence[ClassPlan], settings: Settings, rng: np.random.Generator
) -> FittedMixture:
    """Into any number of components that the classes could have between them."""
    fewest, most = len(plans), _MOST_CLUSTERS_PER_CLASS * len(plans)
    if len(choices := [plan.sizes for plan in plans if plan.sizes]) == len(plans):
        fewest, most = sum(map(min, choices)), sum(map(max, choices))
    sizes = [min(size, profile.extent.n_rows) for size in range(fewest, most + 1)]
    kinds = {plan.covariance_type for plan in plans}
    kind = kinds.pop() if len(kinds) == 1 else "auto"
    look = functools.partial(DataProfile, profile.engine, rng=rng, whole=profile)
    return fit_or_search(profile.engine, look, sizes, kind, settings, rng)


def floors_by_class(
    profile: DataProfile, parts: Sequence[Engine], rng: np.random.Generator
) -> list[Array]:
    """A class of a few rows says little of its own spread, so it borrows the others'."""
    rows = np.array([part.extent.total_weight for part in parts])
    tiny, pooled = rows < SMALLEST_CLUSTER, profile.columns.scale**2
    if tiny.any() and not tiny.all():
        solid = (part for part, small in zip(parts, tiny, strict=True) if not small)
        scales = [DataProfile(part, (1, 1, part.n_columns), rng).columns.scale for part in solid]
        pooled = np.average(np.square(scales), axis=0, weights=rows[~tiny])
    pooled = np.where(profile.dead_columns, 0.0, pooled)
    return [pooled / max(count, 1) * small for count, small in zip(rows, tiny, strict=True)]


def sizes_worth_trying(rows: DataProfile) -> range:
    """On a handful of rows BIC would make a cluster of each pair, or of each row's copies."""
    ample = max(FIRST_SIZES) * SMALLEST_CLUSTER
    count = ample if rows.total >= ample else rows.count_distinct_rows(ample)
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
    ems: Sequence[EM]
    fits: list[Fit]
    priors: Array
    totals: Array  # each class's weight in rows
    bic: float


def fit_with_unlabelled(
    profile: DataProfile,
    ems: Sequence[EM],
    starts: Sequence[Moments],
    parts: Sequence[Engine],
    unknown: Engine,
    fixed_priors: Array | None,
) -> SemiSupervised:
    """Each class's share of the objective goes by its weight."""
    whole, stop = profile.extent.total_weight, Stop(Settings.max_iter, gap=tolerable_gap(profile))
    begun = [em.run_start(start, whole) for em, start in zip(ems, starts, strict=True)]
    rows = unlabelled.PartlyLabelled(parts, unknown)
    runs, priors, log_likelihood = unlabelled.run(begun, rows, fixed_priors, stop)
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
    return SemiSupervised(ems, fits, priors, totals, bic)
