"""What becomes of rows far from every cluster: a component of their own, the noise, or nothing."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import outliers
from gaussmix.fitting.climb import Stop
from gaussmix.fitting.explorer import Explorer
from gaussmix.fitting.learner import Fit, Learner, Start, fit_together
from gaussmix.fitting.survey import Survey
from gaussmix.model.statistics import Array
from gaussmix.model.tails import FEW, SMALLEST_CLUSTER


def start_allowing_for_strays(
    survey: Survey,
    learner: Learner,
    begin: Callable[[Array | None], Start],
    rng: np.random.Generator,
    *,
    may_add_noise: bool,
    may_rearrange: bool,
) -> tuple[Learner, Start]:
    """`begin(keep)` makes the start from those of the sampled rows, or from them all."""
    total, family = survey.extent.total_weight, learner.family
    short = Stop(12, gap=30 * survey.tolerable_gap)

    def settled(rows: Engine, begun: Start) -> Fit:
        return begun if isinstance(begun, Fit) else learner.fit(rows, begun, short)

    start = clean_start = begin(None)
    clean, suspects = settled(survey.sample, start), np.zeros(1, bool)
    if may_add_noise and not clean.is_singular:
        suspects = outliers.suspects(survey, family, clean)
    if suspects.any() and (~suspects).sum() >= clean.n_components:
        clean_start = begin(~suspects)
        clean = settled(survey.sample.reweighted(~suspects), clean_start)
    if clean.is_singular or not (suspects.any() or survey.is_sampled):
        return learner, start

    remote = outliers.remote_rows(survey, family, clean)
    options, far = [(learner, start)], remote.far_weight
    if may_rearrange and survey.is_sampled and len(remote.weights) >= SMALLEST_CLUSTER:
        rearranged = Explorer(survey, rng).with_rare_clusters(clean, remote, clean.n_components)
        options.append((learner, rearranged))
    if may_add_noise and 0 < far <= FEW * total:
        options.append((replace(learner, noise=survey.noise(far / total)), clean_start))
        if remote.has_gap and far < SMALLEST_CLUSTER * survey.row_weight:
            return options[-1]
    if len(options) == 1:
        return options[0]

    def bic(option: tuple[Learner, Start], fit: Fit) -> float:
        # Noise that takes much more than the far rows is eating a heavy tail.
        absorbed = total - fit.moments.counts.sum()
        if option[0].noise is not learner.noise and not remote.has_gap and absorbed > 2 * far:
            return np.inf
        n_parameters = option[0].n_parameters(fit.n_components, survey.engine.n_columns)
        return survey.evidence(fit.objective, total, n_parameters).bic

    trials = fit_together(survey.engine, options, short)
    best = int(np.argmin(list(map(bic, options, trials))))
    return options[best][0], trials[best] if may_rearrange else options[best][1]
