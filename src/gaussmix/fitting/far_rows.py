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
        profile, em = self.profile, self.em
        remote = outliers.remote_rows(profile, self.kind, clean)
        far, noisy = remote.far_weight, None
        is_a_group = far > 0 and remote.is_a_group(clean, profile.floors)
        are_few = 0 < far <= few_share(profile.extent.n_rows) * profile.total
        if (
            self.may_add_noise
            and are_few
            and (remote.has_gap or not (is_a_group or remote.is_a_tail))
        ):
            noisy = replace(em, noise=profile.noise(far / profile.total))
        is_a_group &= self.count > 1
        rivals, starts = self._rivals(clean, remote, is_a_group, has_isolated)
        starts.append(start if has_isolated and not self.may_rearrange else clean)
        options = [(noisy, one) for one in starts if noisy]
        if not (noisy and remote.has_gap and far < SMALLEST_CLUSTER and not is_a_group):
            stretched = [] if is_a_group and remote.has_gap else [start]
            options[:0] = [(em, one) for one in stretched + rivals or [start]]
        if len(options) == 1:
            return options[0]
        # BIC charges for the noise's weight. A component that a group displaces must earn its keep.
        price = np.log(profile.total) / 2 + is_a_group * self.initialiser.price(clean)
        trials = fit_together(profile.engine, options, self.short)
        prices = [price * (option[0] is noisy) for option in options]
        best = int(np.argmax(np.subtract([trial.objective for trial in trials], prices)))
        return options[best][0], trials[best] if self.may_rearrange else options[best][1]

    def _rivals(
        self, clean: Fit, remote: Remote, is_a_group: bool, has_isolated: bool
    ) -> tuple[list[Start], list[Start]]:
        """Starts that give a component to the far rows, or to a cluster too rare for the sample.

        Those in the second list leave some far rows for the noise.
        """
        profile, rows, plain = self.profile, self.initialiser, list[Start]()
        if not self.may_rearrange:
            return [self.begin(rows)] if has_isolated else [], []
        if is_a_group:
            values, weights, _ = (field[remote.distances > outliers.FAR] for field in remote)
            group = self.kind.moments_of(values, weights, np.zeros(len(values), np.intp), 1)
            rest = self.kind.merged(clean.moments, self.count - 1, profile.floors)[0]
            plain.append(rest.joined(rest.scaled_to(profile.total - weights.sum()), group))
        enriched = outliers.enriched(profile, remote, share=0.25)  # which no start can overlook
        if not ((enriched or has_isolated > is_a_group) and rows.has_a_spare(self.kind, clean)):
            return plain, []
        rows = Initialiser(enriched, rows.rng) if enriched else rows
        plain.append(rival := rows.start(self.kind, self.count, BY_LIKELIHOOD))
        others = self._without(rows, outliers.lone_rows(rows.profile, self.em.estimate(rival)))
        return plain, [] if others is rows else [others.start(self.kind, self.count, BY_LIKELIHOOD)]

    def _cleaned(self, rows: Initialiser, fit: Fit) -> Fit:
        """The fit as it would be without any far rows: with noise, which takes them off it."""
        if fit.is_singular or not self.may_add_noise or self.em.noise is not None:
            return fit
        suspects, took_one = outliers.suspects(rows.profile, self.kind, fit)
        if not suspects.any():
            return fit
        start: Start = fit
        if (
            took_one
            and (others := self._without(rows, outliers.if_few(rows.profile, suspects))) is not rows
        ):
            start = self._settled(others, self.begin(others))
        noisy = replace(self.em, noise=rows.profile.noise(min(suspects.mean(), 0.5)))
        clean = noisy.fit(rows.sample, start, self.short)
        return clean._replace(mixture=clean.components)

    def _settled(self, rows: Initialiser, start: Start) -> Fit:
        return start if isinstance(start, Fit) else self.em.fit(rows.sample, start, self.short)

    def _without(self, rows: Initialiser, mask: Array) -> Initialiser:
        if not (self.may_add_noise and mask.any() and (~mask).sum() >= self.count):
            return rows
        return Initialiser(rows.profile.keeping(~mask), rows.rng)
