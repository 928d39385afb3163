"""Classes with a named covariance type: the likeliest mixture of each, with its size by BIC."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.em import loop
from gaussmix.fitting.models import as_model
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import Report
from gaussmix.fitting.selection.choice import fit_or_search
from gaussmix.fitting.selection.search import FIRST_SIZES
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.tasks.classes.rows import ClassPlan, LabelledRows, naming_class, normalised
from gaussmix.fitting.tasks.classes.semi_supervised import learn_from_unlabelled
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.statistics import Array, Moments
from gaussmix.model.tails import SMALLEST_CLUSTER


def fit_as_named(
    whole: DataProfile,
    plans: Sequence[ClassPlan],
    unknown: Engine | None,
    priors: Array | None,
    settings: Settings,
    rng: np.random.Generator,
    report: Report,
) -> list[FittedMixture]:
    is_tied, mixtures = all(plan.covariance_type == "tied" for plan in plans), []
    for code, plan in enumerate(plans):
        report(code, len(plans), f"class {code + 1} of {len(plans)}")
        look = functools.partial(_class_profile, whole, plans, plan, rng)
        n_rows = plan.rows.extent.n_rows
        sizes = plan.sizes or range(1, 1 + max(1, min(FIRST_SIZES[-1], n_rows // SMALLEST_CLUSTER)))
        with naming_class(plan):
            sizes = [min(size, n_rows) for size in sizes]
            mixtures.append(
                fit_or_search(plan.rows, look, sizes, plan.covariance_type, settings, rng)
            )
    if unknown is not None:
        mixtures = learn_from_unlabelled(whole, plans, mixtures, unknown, priors, settings, rng)
    return _pooled(whole, plans, mixtures, unknown, settings) if is_tied else mixtures


def _class_profile(
    whole: DataProfile,
    plans: Sequence[ClassPlan],
    plan: ClassPlan,
    rng: np.random.Generator,
    shape: tuple[int, ...],
) -> DataProfile:
    """A few rows a component say little of a class's spread, so it borrows the largest one's."""
    profile = DataProfile(plan.rows, shape, rng, whole)
    if profile.total < SMALLEST_CLUSTER * min(plan.sizes or [1]):
        largest = max((each.rows for each in plans), key=lambda part: part.extent.total_weight)
        is_ample = largest.extent.total_weight >= SMALLEST_CLUSTER
        lender = DataProfile(largest, shape, rng, whole) if is_ample else whole
        variances = np.where(whole.dead_columns, 0.0, lender.columns.scale**2)
        profile.floors = np.maximum(whole.floors, variances / max(profile.total, 1))
    return profile


def _pooled(
    whole: DataProfile,
    plans: Sequence[ClassPlan],
    mixtures: Sequence[FittedMixture],
    unknown: Engine | None,
    settings: Settings,
) -> list[FittedMixture]:
    """One covariance for every component of every class (Hastie and Tibshirani 1996)."""
    owners = np.repeat(np.arange(len(plans)), [each.n_components for each in mixtures])
    noises = [*(each.noise for each in mixtures), mixtures[0].noise]
    rows = LabelledRows([*(plan.rows for plan in plans), unknown], owners, noises)
    start = Moments.joined(*(each.components.moments(each.n_rows) for each in mixtures))
    settings = replace(settings, n_components=len(owners), kind=kind_named("tied"), noise=False)
    em, stop = settings.em(whole), settings.stop(whole)._replace(accelerate=False)
    fit = em.fit_of(loop.run([rows], [em.run_start(start, whole.total)], stop)[0])
    joint = as_model(em, fit, "tied", whole, whole.total)
    totals = whole.total * np.bincount(owners, joint.components.weights)
    return [
        replace(
            joint,
            components=normalised(joint.components.take(owners == code)),
            noise=own.noise,
            n_rows=own.n_rows if unknown is None else totals[code],
            unfloored=None,
        )
        for code, own in enumerate(mixtures)
    ]
