"""What becomes of rows far from every cluster: a component of their own, the noise, or nothing."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import outliers
from gaussmix.fitting.climb import Stop
from gaussmix.fitting.learner import Fit, Learner, Start, fit_together
from gaussmix.fitting.survey import Survey
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER, few_share

Option = tuple[Learner, Start]


def start_allowing_for_strays(
    survey: Survey,
    learner: Learner,
    begin: Callable[[Survey, Array | None], Start],
    *,
    may_add_noise: bool,
    may_rearrange: bool,
) -> Option:
    """`begin(survey, keep)` makes the start from those of its sampled rows, or from them all."""
    total, family = survey.extent.total_weight, learner.family
    short = Stop(12, gap=30 * survey.tolerable_gap)

    def settled(rows: Engine, begun: Start) -> Fit:
        return begun if isinstance(begun, Fit) else learner.fit(rows, begun, short)

    start = clean_start = begin(survey, None)
    rough = clean = settled(survey.sample, start)
    suspects = homeless = np.zeros(survey.sample.n_rows, bool)
    if may_add_noise and not rough.is_singular:
        suspects, homeless = outliers.suspects(survey, family, rough)
    ordinary = survey.sample.reweighted(~suspects) if suspects.any() else survey.sample
    if suspects.any() and (~suspects).sum() >= rough.n_components:
        clean_start = begin(survey, ~suspects)
        clean = settled(ordinary, clean_start)
    if clean.is_singular or not (suspects.any() or survey.is_sampled):
        return learner, start

    def costs_a_cluster() -> bool:
        """Whether the ordinary rows would pay for another component, had the suspects none."""
        (with_all, weight), (with_fewer, _) = map(
            ordinary.log_likelihood, (clean.mixture, rough.mixture)
        )
        price = clean.moments.chance_gain * np.log(survey.counted_rows) * survey.row_weight
        # The suspects' share of the weights is not a cost to the others.
        return with_all + weight * np.log1p(-suspects.mean()) - with_fewer > price

    remote = outliers.remote_rows(survey, family, clean)
    options, far = [(learner, start)], remote.far_weight
    if may_add_noise and 0 < far <= few_share(survey.extent.n_rows) * total:
        noisy = replace(learner, noise=survey.noise(far / total))
        options.append((noisy, clean_start))
        if homeless.any() and (homeless != suspects).any():  # a rare cluster, and outliers too
            options.append((noisy, begin(survey, ~homeless)))
        # Too few rows to be a cluster, or a code such as 9999, which the likelihood would prize.
        too_few = far < SMALLEST_CLUSTER * survey.row_weight
        if remote.has_gap and (too_few or (remote.share_a_value and costs_a_cluster())):
            del options[0]
    if may_rearrange and (enriched := outliers.enriched(survey, remote)):
        liberties = {"may_add_noise": may_add_noise, "may_rearrange": False}
        rival = start_allowing_for_strays(enriched, learner, begin, **liberties)
        if rival[0] is not learner or options[0][0] is learner:  # Noise, once due, stays.
            options.append(rival)
    if len(options) == 1:
        return options[0]

    def bic(option: Option, fit: Fit) -> float:
        # Noise that takes much more than the far rows is eating a heavy tail.
        absorbed = total - fit.moments.counts.sum()
        if option[0].noise is not learner.noise and not remote.has_gap and absorbed > 2 * far:
            return np.inf
        n_parameters = option[0].n_parameters(fit.n_components, survey.engine.n_columns)
        return survey.evidence(fit.objective, total, n_parameters).bic

    trials = fit_together(survey.engine, options, short)
    best = int(np.argmin(list(map(bic, options, trials))))
    return options[best][0], trials[best] if may_rearrange else options[best][1]
