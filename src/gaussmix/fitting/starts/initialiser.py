"""The default start, on a sample: k-means cells joined into components, and a search if need be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting.em.em import EM, Fit, Start
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import FEW_PARAMETERS, SHORT_PASSES, negligible_gain
from gaussmix.fitting.soundness import is_degenerate
from gaussmix.fitting.starts import neighbours
from gaussmix.fitting.starts.kmeans import Space
from gaussmix.fitting.starts.splits import Splitter, with_splits
from gaussmix.model.components.protocol import Kind
from gaussmix.model.statistics import Array, Moments

# The starts, in turn: cells joined by Ward's method; whitened or standardised cells joined where
# that loses the least likelihood; and just K whitened cells.
BY_WARD, WHITENED, BY_LIKELIHOOD, UNJOINED = TURNS = range(4)
_CELLS_EACH, _LLOYD_PASSES = 3, 10
_MOST_REPAIRS, _STAGE = 8, Stop(4, gap=1.0)
_MANY = 32  # With more components every start errs somewhere, and only repair pays.
_COMMON_UNIT = 10  # So many columns' worth of like spreads are pixels, an embedding or the like.


class Initialiser:
    def __init__(
        self, profile: DataProfile, rng: np.random.Generator, strict: bool = False
    ) -> None:
        """If `strict`, sound fits beat degenerate ones."""
        self.profile, self.rng, self.strict = profile, rng, strict
        self.sample, self.splitter = profile.sample, Splitter(profile, rng)

    def best(self, em: EM, n_components: int) -> Start:
        """The first start; or, if it leaves a component to spare, the best that a search finds."""
        start = self.start(em.kind, n_components)
        if n_components > 1 or self.profile.extent.any_blank:
            start = self._through_stages(em, start)
        if n_components == 1 or not self.can_judge(em, n_components):
            return start
        fit = em.fit(self.sample, start, self.short(em, n_components, comparing=False))
        # A component that stands in for the noise is to spare, though it would merge with none.
        if em.noise is None and not self.has_a_spare(em.kind, fit):
            return fit
        turns = TURNS[1:] if n_components <= _MANY else ()
        starts = [self.start(em.kind, n_components, turn) for turn in turns]
        rivals = em.fit_each(self.sample, [fit, *starts], self.short(em, n_components))
        return self.repair(em, self.winner(em, rivals))

    def _through_stages(self, em: EM, start: Moments) -> Moments:
        """They also fill the blanks, which at a column's mean would hide all but a few factors."""
        fit, count = None, len(start.counts)
        for kind in em.kind.stages:
            fit = replace(em, kind=kind).fit(self.sample, fit.moments if fit else start, _STAGE)
        if fit is None or fit.is_singular:
            return start
        labels = self.sample.evaluate(fit.components, Output.LABELS)
        return em.kind.moments_of(*self.profile.completed(fit.components), labels, count)

    def short(self, em: EM, n_components: int, comparing: bool = True) -> Stop:
        n_parameters = em.n_parameters(n_components, self.sample.n_columns)
        return Stop(SHORT_PASSES, 1.0, negligible_gain(n_parameters, comparing))

    def can_judge(self, em: EM, n_components: int) -> bool:
        """With more parameters than rows, the likelihood prefers the start that overfits most."""
        n_parameters = em.n_parameters(n_components, self.sample.n_columns)
        return n_parameters - FEW_PARAMETERS < self.profile.total

    def has_a_spare(self, kind: Kind, fit: Fit) -> bool:
        """Whether two components could be one, as when another covers two clusters."""
        if fit.is_singular or fit.n_components == 1:
            return fit.is_singular
        loss = kind.merged(fit.moments, fit.n_components - 1, self.profile.floors)[1]
        return loss < self.price(fit)

    def price(self, fit: Fit) -> float:
        """Generously, what BIC charges for a component."""
        return fit.moments.chance_gain * np.log(2 + fit.moments.counts.sum()) / 2

    def start(self, kind: Kind, n_components: int, turn: int = BY_WARD) -> Moments:
        values, weights = self.profile.rows
        if n_components == 1:
            return kind.moments_of(values, weights, np.zeros(len(values), np.intp), 1)
        space = self.natural if turn == BY_WARD else self.standardised
        if turn == BY_WARD and kind.is_flat:
            space = neighbours.embedded(space, n_components, self.rng) or space
        if turn in (WHITENED, UNJOINED) and (kind.is_round or kind.has_correlations):
            space = self.unscaled if kind.is_round else self._whitened
        count = 0 if turn == UNJOINED else min(_CELLS_EACH * n_components, n_components + 512)
        rows_each = 2 + (0 if turn == BY_WARD else kind.shape(1, values.shape[1])[1])
        count = max(n_components, min(count, len(values) // rows_each))
        centres = space.points[space.seeds(count, self.rng, trials=2)].astype(float)
        cells = space.cells(centres, _LLOYD_PASSES)
        if turn == BY_WARD:
            groups = space.joined(centres, cells, n_components)
            return kind.moments_of(values, weights, groups, n_components)
        moments = kind.moments_of(values, weights, cells, count)
        return kind.merged(moments, n_components, self.profile.floors)[0]

    def repair(self, em: EM, fit: Fit) -> Fit:
        """Move components from where they are least needed to where they are most."""
        short = self.short(em, fit.n_components)
        for _ in range(_MOST_REPAIRS):
            if fit.status == Status.OUT_OF_PASSES:
                fit = em.fit(self.sample, fit, short)
            if fit.is_singular:
                break
            rivals = em.fit_each(self.sample, list(self.moves(em.kind, fit)), short)
            best = self.winner(em, [fit, *rivals])
            gain, fit = best.objective - fit.objective, best
            if gain <= short.gap + short.change:
                break
        return fit

    def moves(self, kind: Kind, fit: Fit) -> Iterator[Moments]:
        """Starts that split some components and merge as many others, where that might pay."""
        splits, count = self.splitter.splits(kind, fit), fit.n_components
        batches = [[split] for split in splits[: min(2 + count // 3, 7)]]
        batches += [splits[: 2**n] for n in range(1, 10) if 2**n <= min(len(splits), count / 3)]
        for batch in batches:
            parts, parents = with_splits(fit.moments, batch)
            start, loss = kind.merged(parts, count, self.profile.floors, parents)
            gain = sum(split.gain for split in batch)
            # Both figures are estimates, so a single move is tried even if it seems to lose.
            if loss < (2 * gain + fit.moments.chance_gain if len(batch) == 1 else gain):
                yield start
            elif len(batch) > 1:
                return

    def winner(self, em: EM, fits: Sequence[Fit]) -> Fit:
        """The first of the best. Without our regulariser to weigh spikes down, it is strict."""
        strict = self.strict or em.regulariser.is_textbook
        if len(fits) == 1:
            return fits[0]
        price = np.log(2 + self.profile.total) / 2  # Low-rank fits may differ in size.
        ranked = sorted(
            enumerate(fits),
            key=lambda f: f[0] / 100 + price * em.n_parameters_of(f[1]) - f[1].objective,
        )
        sound = (fit for _, fit in ranked if not (strict and is_degenerate(self.profile, em, fit)))
        return next(sound, ranked[0][1])

    @cached_property
    def natural(self) -> Space:
        """Where the columns share a unit, the quiet ones are noise that scaling would amplify."""
        sds = self._sds
        shared = sds.sum() ** 2 > _COMMON_UNIT * (sds @ sds)
        return self.unscaled if shared else self.standardised

    @cached_property
    def unscaled(self) -> Space:
        sds = self._sds
        return Space.of(self.profile, (sds > 0) / (np.sqrt(np.mean(sds**2)) or 1.0))

    @cached_property
    def standardised(self) -> Space:
        return Space.of(self.profile, (self._sds > 0) / np.sqrt(self._sds**2 + self._squared_steps))

    @cached_property
    def _whitened(self) -> Space:
        points, weights, _, scales = self.standardised
        correlations = (points.T * (weights / weights.sum())) @ points
        # Few rows cannot pin down many angles.
        blur = (len(scales) / len(points)) ** 2 + np.full(len(scales), 1e-6)
        factor = np.linalg.cholesky(correlations + np.diag(blur))
        return Space.of(self.profile, np.linalg.inv(factor) * scales)

    @cached_property
    def _sds(self) -> Array:
        return np.where(self.profile.dead_columns, 0.0, self.profile.columns.scale)

    @property
    def _squared_steps(self) -> Array:
        """Added to the variances, or a yes/no column would look like two tight clusters."""
        return 2 * np.pi * self.profile.floors
