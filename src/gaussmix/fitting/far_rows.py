"""What becomes of rows far from every cluster: a component of their own, the noise, or nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gaussmix.fitting import outliers
from gaussmix.fitting.em.em import EM, Fit, Start, fit_together
from gaussmix.fitting.outliers import Remote
from gaussmix.fitting.settings import tolerable_gap
from gaussmix.fitting.starts.initialiser import BY_LIKELIHOOD, Initialiser
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER, few_share

Option = tuple[EM, Start]


@dataclass
class FarRows:
    initialiser: Initialiser
    em: EM
    begin: Callable[[Initialiser], Start]  # makes the start on some rows
    count: int  # of components
    may_add_noise: bool
    may_rearrange: bool  # False if the start is the user's choice

    def __post_init__(self) -> None:
        self.profile, self.kind = self.initialiser.profile, self.em.kind
        short = self.initialiser.short(self.em, self.count, comparing=False)
        self.short = short._replace(max_passes=12, gap=30 * tolerable_gap(self.profile))

    def best_start(self) -> Option:
        """Fit the ordinary rows, and see which of all the rows lie far from that."""
        profile, em = self.profile, self.em
        if not (self.may_add_noise or (self.may_rearrange and profile.is_sampled)):
            return em, self.begin(self.initialiser)
        ordinary = self._without(self.initialiser, outliers.isolated_rows(profile))
        start, has_isolated = self.begin(ordinary), ordinary is not self.initialiser
        if not (has_isolated or ordinary.can_judge(em, self.count)):
            return em, start
        rough = self._settled(ordinary, start)
        clean = self._cleaned(ordinary, rough)
        if clean.is_singular:
            return em, self.begin(self.initialiser)
        start = rough if self.may_rearrange else start
        if not (has_isolated or profile.is_sampled) and clean is rough:
            return em, start
        return self._choose(start, clean, has_isolated)

    def _choose(self, start: Start, clean: Fit, has_isolated: bool) -> Option:
        """Try on all the rows each way of dealing with the far ones."""
        profile, em = self.profile, self.em
        remote = outliers.remote_rows(profile, self.kind, clean)
        group = remote.group(clean, profile.floors)
        wants_a_component = bool(group.any()) and self.count > 1
        favoured = [self._with_group(clean, remote, group)] if wants_a_component else []
        if self.may_rearrange:
            plain, noisy = self._rearranged(clean, remote, has_isolated and not wants_a_component)
            plain, noisy = favoured + plain, [*noisy, clean] + favoured * (not group.all())
        elif has_isolated:
            plain, noisy = (favoured := [self.begin(self.initialiser)]), [start]
        else:
            plain, noisy = [], [clean]
        if not (plain and wants_a_component and remote.has_gap):  # It would only stretch one.
            plain.insert(0, start)

        options = [(em, one) for one in plain]
        if self._may_be_noise(remote, bool(group.all())):
            with_noise = replace(em, noise=profile.noise(remote.far_weight / profile.total))
            n_strays = remote.far_rows[1][~(group & wants_a_component)].sum()
            are_typos = remote.has_gap and 0 < n_strays < SMALLEST_CLUSTER
            options = ([] if are_typos else options) + [(with_noise, one) for one in noisy]
        if len(options) == 1:
            return options[0]
        # BIC charges for the noise's weight. A component that a group displaces must earn its keep.
        favour = wants_a_component * self.initialiser.price(clean)
        prices = [
            np.log(profile.total) / 2 * (own is not em) - favour * any(one is f for f in favoured)
            for own, one in options
        ]
        trials = fit_together(profile.engine, options, self.short)
        best = int(np.argmax(np.subtract([trial.objective for trial in trials], prices)))
        return options[best][0], trials[best] if self.may_rearrange else options[best][1]

    def _may_be_noise(self, remote: Remote, is_a_group: bool) -> bool:
        few = few_share(self.profile.extent.n_rows) * self.profile.total
        are_apart = remote.has_gap or not (is_a_group or remote.is_a_tail)
        return self.may_add_noise and 0 < remote.far_weight <= few and are_apart

    def _with_group(self, clean: Fit, remote: Remote, group: Array) -> Start:
        values, weights = (field[group] for field in remote.far_rows)
        own = self.kind.moments_of(values, weights, np.zeros(len(values), np.intp), 1)
        rest = self.kind.merged(clean.moments, self.count - 1, self.profile.floors)[0]
        return rest.joined(rest.scaled_to(self.profile.total - weights.sum()), own)

    def _rearranged(
        self, clean: Fit, remote: Remote, has_isolated: bool
    ) -> tuple[list[Start], list[Start]]:
        """Starts that give a component to the far rows, or to a cluster too rare for the sample.

        Those in the second list leave some far rows for the noise.
        """
        profile, rows = self.profile, self.initialiser
        enriched = outliers.enriched(profile, remote, share=0.25)  # which no start can overlook
        if not ((enriched or has_isolated) and rows.has_a_spare(self.kind, clean)):
            return [], []
        rows = Initialiser(enriched, rows.rng) if enriched else rows
        rival = rows.start(self.kind, self.count, BY_LIKELIHOOD)
        others = self._without(rows, outliers.lone_rows(rows.profile, self.em.estimate(rival)))
        return [rival], [] if others is rows else [
            others.start(self.kind, self.count, BY_LIKELIHOOD)
        ]

    def _cleaned(self, rows: Initialiser, fit: Fit) -> Fit:
        """The fit as it would be without any far rows: with noise, which takes them off it."""
        if fit.is_singular or not self.may_add_noise or self.em.noise is not None:
            return fit
        suspects, took_a_component = outliers.suspects(rows.profile, self.kind, fit)
        if not suspects.any():
            return fit
        others = self._without(rows, took_a_component & outliers.if_few(rows.profile, suspects))
        if others is not rows:
            fit = self._settled(others, self.begin(others))
        noisy = replace(self.em, noise=rows.profile.noise(min(suspects.mean(), 0.5)))
        clean = noisy.fit(rows.sample, fit, self.short)
        return clean._replace(mixture=clean.components)

    def _settled(self, rows: Initialiser, start: Start) -> Fit:
        return start if isinstance(start, Fit) else self.em.fit(rows.sample, start, self.short)

    def _without(self, rows: Initialiser, mask: Array) -> Initialiser:
        if not (self.may_add_noise and mask.any() and (~mask).sum() >= self.count):
            return rows
        return Initialiser(rows.profile.keeping(~mask), rows.rng)
