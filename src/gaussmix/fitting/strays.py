"""What becomes of rows far from every cluster: a component of their own, the noise, or nothing."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import outliers
from gaussmix.fitting.em.em import EM, Fit, Start, fit_together
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER, few_share

Option = tuple[EM, Start]


def start_allowing_for_strays(
    profile: DataProfile,
    em: EM,
    begin: Callable[[DataProfile, Array | None], Start],
    *,
    may_add_noise: bool,
    may_rearrange: bool,
) -> Option:
    """`begin(survey, keep)` makes the start from those of its sampled rows, or from them all."""
    total, family = profile.extent.total_weight, em.family
    short = Stop(12, gap=30 * profile.tolerable_gap)

    def settled(rows: Engine, begun: Start) -> Fit:
        return begun if isinstance(begun, Fit) else em.fit(rows, begun, short)

    start = clean_start = begin(profile, None)
    rough = clean = settled(profile.sample, start)
    suspects = homeless = np.zeros(profile.sample.n_rows, bool)
    if may_add_noise and not rough.is_singular:
        suspects, homeless = outliers.suspects(profile, family, rough)
    ordinary = profile.sample.reweighted(~suspects) if suspects.any() else profile.sample
    if suspects.any() and (~suspects).sum() >= rough.n_components:
        clean_start = begin(profile, ~suspects)
        clean = settled(ordinary, clean_start)
    if clean.is_singular or not (suspects.any() or profile.is_sampled):
        return em, start

    def costs_a_cluster() -> bool:
        """Whether the ordinary rows would pay for another component, had the suspects none."""
        (with_all, weight), (with_fewer, _) = map(
            ordinary.log_likelihood, (clean.mixture, rough.mixture)
        )
        price = clean.moments.chance_gain * np.log(profile.counted_rows) * profile.row_weight
        # The suspects' share of the weights is not a cost to the others.
        return with_all + weight * np.log1p(-suspects.mean()) - with_fewer > price

    remote = outliers.remote_rows(profile, family, clean)
    options, far = [(em, start)], remote.far_weight
    if may_add_noise and 0 < far <= few_share(profile.extent.n_rows) * total:
        noisy = replace(em, noise=profile.noise(far / total))
        options.append((noisy, clean_start))
        if homeless.any() and (homeless != suspects).any():  # a rare cluster, and outliers too
            options.append((noisy, begin(profile, ~homeless)))
        # Too few rows to be a cluster, or a code such as 9999, which the likelihood would prize.
        too_few = far < SMALLEST_CLUSTER * profile.row_weight
        if remote.has_gap and (too_few or (remote.share_a_value and costs_a_cluster())):
            del options[0]
    if may_rearrange and (enriched := outliers.enriched(profile, remote)):
        liberties = {"may_add_noise": may_add_noise, "may_rearrange": False}
        rival = start_allowing_for_strays(enriched, em, begin, **liberties)
        if rival[0] is not em or options[0][0] is em:  # Noise, once due, stays.
            options.append(rival)
    if len(options) == 1:
        return options[0]

    def bic(option: Option, fit: Fit) -> float:
        # Noise that takes much more than the far rows is eating a heavy tail.
        absorbed = total - fit.moments.counts.sum()
        if option[0].noise is not em.noise and not remote.has_gap and absorbed > 2 * far:
            return np.inf
        n_parameters = option[0].n_parameters(fit.n_components, profile.engine.n_columns)
        return profile.evidence(fit.objective, total, n_parameters).bic

    trials = fit_together(profile.engine, options, short)
    best = int(np.argmin(list(map(bic, options, trials))))
    return options[best][0], trials[best] if may_rearrange else options[best][1]
