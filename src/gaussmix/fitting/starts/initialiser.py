"""The search for the best optimum on a sample: short starts, then split-and-merge repair."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from gaussmix.fitting.columns import centre_and_scale
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.starts import kmeans
from gaussmix.fitting.starts.kmeans import Space
from gaussmix.fitting.starts.splits import Splitter, with_splits
from gaussmix.model.components.gaussian.families import IDENTITY, Family
from gaussmix.model.components.gaussian.merging import merged
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.gaussian.splitting import GAUSSIAN_GAIN
from gaussmix.model.statistics import Array, Moments, dense
from gaussmix.model.tails import SMALLEST_CLUSTER

N_STARTS, SHORT_PASSES = 4, 20
_MOST_REPAIRS = 8
_MANY = 32  # With more components every start errs somewhere, and only wholesale repair pays.


class Initialiser:
    def __init__(
        self,
        profile: DataProfile,
        rng: np.random.Generator,
        keep: Array | None = None,
        strict: bool = False,
    ) -> None:
        """`keep` picks the sampled rows to use. If `strict`, sound fits beat degenerate ones."""
        self.profile, self.rng, self.strict = profile, rng, strict
        self.values, self.weights = profile.rows
        self.sample, self._columns = profile.sample, profile.centre_and_scale
        if keep is not None:
            self.values, self.weights = self.values[keep], self.weights[keep]
            self.sample = profile.engine.holding(self.values, self.weights)
            lowest, highest = np.nan_to_num(self.sample.extent[:2], posinf=0.0, neginf=0.0)
            self._columns = centre_and_scale(self.values, self.weights, lowest, highest)
        self.splitter = Splitter(self.sample, self.values, self.weights, profile.floors, rng)
        self.short = Stop(SHORT_PASSES, gap=profile.row_weight)

    def best(self, em: EM, n_components: int) -> Fit:
        family, sample = em.family, self.sample
        if n_components == 1:
            return em.fit(sample, self.whole(family), self.short)
        fit = em.fit(sample, self.start(family, n_components, 0), self.short)
        if not self._is_clear_cut(fit):
            turns = range(1, N_STARTS) if sample.n_columns > 1 else [2]  # The metrics coincide.
            turns = turns if n_components <= _MANY else []
            starts = [self.start(family, n_components, turn) for turn in turns]
            fit = self.winner(em, [fit, *em.fit_each(sample, starts, self.short)])
            fit = self.repair(em, fit)
        return self._loosened(em, fit)

    def whole(self, family: Family) -> Moments:
        """The moments of all the rows, as one component."""
        metric = self.standardised.metric
        return kmeans.cells(self.sample, metric.means, metric, family.is_diagonal)

    def start(self, family: Family, n_components: int, turn: int) -> Moments:
        """Each of four turns has its own metric. Two merge 3K cells, and two make just K."""
        space = self._whitened if turn % 2 and not family.is_diagonal else self.standardised
        if turn % 2 and family.shape == IDENTITY:
            space = self.unscaled
        elif turn % 4 == 2:
            space = self._sharp
        most = len(self.values) // (family.matrix_shape(1, self.sample.n_columns)[1] + 2)
        count = (
            n_components
            if turn % 4 >= 2
            else max(n_components, min(3 * n_components, n_components + 512, most))
        )
        centres = space.centres(space.seeds(count, self.rng, trials=2), max_passes=6)
        cells = kmeans.cells(self.sample, centres, space.metric, family.is_diagonal)
        return merged(cells, n_components, self.profile.floors)[0]

    def repair(self, em: EM, fit: Fit) -> Fit:
        """Move components from where they are least needed to where they are most."""
        for _ in range(_MOST_REPAIRS):
            if fit.status == Status.OUT_OF_PASSES:
                fit = em.fit(self.sample, fit, self.short._replace(max_passes=40))
            if fit.is_singular:
                break
            rivals = em.fit_each(self.sample, list(self.moves(fit)), self.short)
            if (best := self.winner(em, [fit, *rivals])) is fit and rivals:
                best = self._regrown(em, fit)
            if best is fit:
                break
            fit = best
        return fit

    def moves(self, fit: Fit) -> Iterator[Moments]:
        """Starts that split some components and merge as many others, where that might pay."""
        splits, count = self.splitter.splits(fit), fit.n_components
        batches = [[split] for split in splits[: 2 if count > _MANY else min(2 + count // 3, 7)]]
        batches += [splits[: 2**n] for n in range(1, 10) if 2**n <= min(len(splits), count / 3)]
        for batch in batches:
            parts, parents = with_splits(fit.moments, batch)
            start, loss = merged(parts, count, self.profile.floors, parents)
            gain = sum(split.gain for split in batch)
            if loss < (self._affordable_loss(fit, gain) if len(batch) == 1 else gain):
                yield start
            elif len(batch) > 1:
                return

    def winner(self, em: EM, fits: Iterable[Fit]) -> Fit:
        """The first of the best. Without our guards to weigh spikes down, it is always strict."""
        strict = self.strict or not em.regulariser.row_weight
        ranked = sorted(enumerate(fits), key=lambda f: f[0] * self.short.gap / 100 - f[1].objective)
        sound = (fit for _, fit in ranked if not (strict and self.is_degenerate(em, fit)))
        return next(sound, ranked[0][1])

    def is_degenerate(self, em: EM, fit: Fit) -> bool:
        """Whether a component rests on too few rows, or has collapsed where it should not."""
        counts, row = (
            fit.moments.counts.tolist(),
            self.profile.row_weight,
        )  # Lists are quicker here.
        if fit.is_singular or any(fit.spikes.tolist()):
            return True
        least, needed = min(counts) / row, em.family.rows_needed(self.sample.n_columns)
        if em.regulariser.row_weight:
            average = sum(counts) / len(counts) / row
            return least < max(needed, min(SMALLEST_CLUSTER, average / 2)) - 0.5
        sharpness = fit.clusters.sharpness() * self.profile.floors
        narrow = sharpness[:, ~self.profile.constant_columns] > 100
        return bool(least < needed / 2 - 0.5 or narrow.any())

    def _regrown(self, em: EM, fit: Fit) -> Fit:
        """The last resort, where there are too many moves to try: split all, climb, merge back."""
        if not 8 <= fit.n_components <= _MANY:
            return fit
        parts = with_splits(fit.moments, self.splitter.splits(fit))[0]
        grown = em.fit(self.sample, parts, self.short._replace(max_passes=10))
        if grown.is_singular:
            return fit
        start = merged(grown.moments, fit.n_components, self.profile.floors)[0]
        return self.winner(em, [fit, em.fit(self.sample, start, self.short)])

    def _loosened(self, em: EM, fit: Fit) -> Fit:
        """With few rows per parameter, a covariance bends to keep whichever rows it began with.

        Starting again with the correlations halved lets those rows go where they belong.
        """
        moments, height = fit.moments, fit.mixture.shape[1]
        ample = moments.counts.min() > 10 * height * self.profile.row_weight
        if fit.is_singular or height < 3 or ample:
            return fit
        scatters = (moments.scatters + dense(moments.diagonal().scatters)) / 2
        rival = em.fit(self.sample, moments._replace(scatters=scatters), self.short)
        return self.winner(em, [fit, rival])

    def _is_clear_cut(self, fit: Fit) -> bool:
        """Whether each component looks Gaussian, and none could be spared."""
        if fit.status != Status.CONVERGED:
            return False
        gain = max((split.gain for split in self.splitter.splits(fit)), default=0.0)
        loss = merged(fit.moments, fit.n_components - 1, self.profile.floors)[1]
        return gain < GAUSSIAN_GAIN * self.profile.row_weight and loss > self._affordable_loss(
            fit, gain
        )

    def _affordable_loss(self, fit: Fit, gain: float) -> float:
        """Both figures are estimates, so a move is tried even if it seems to lose a little."""
        return 2 * gain + fit.moments.chance_gain * self.profile.row_weight

    @cached_property
    def unscaled(self) -> Space:
        scale = self._columns[1][~self.profile.constant_columns]
        variance = np.mean(scale**2) if len(scale) else 1.0
        return self._space(np.full((1, 1, self.sample.n_columns), variance))

    @cached_property
    def standardised(self) -> Space:
        return self._space(self._columns[1][None, None] ** 2 + self._squared_steps)

    @cached_property
    def _sharp(self) -> Space:
        """Standardised with no allowance for rounding, in case a yes/no column is the clusters."""
        if (self._squared_steps < 0.01 * self._columns[1] ** 2).all():
            return self.standardised
        return self._space(self._columns[1][None, None] ** 2)

    @cached_property
    def _whitened(self) -> Space:
        points, variances = self.standardised.points, self.standardised.metric.covariances[0, 0]
        n, d = points.shape
        correlations = (points.T * (self.weights / self.weights.sum())) @ points
        # Few rows cannot pin down many angles.
        correlations += np.diag((d / n) ** 2 + 1e-6 + self._squared_steps / variances)
        sds = np.sqrt(variances)
        return self._space((correlations * np.outer(sds, sds))[None])

    @property
    def _squared_steps(self) -> Array:
        """Added to the variances, or a yes/no column would look like two tight clusters."""
        return 2 * np.pi * self.profile.floors

    def _space(self, covariance: Array) -> Space:
        metric = Mixture.of(np.ones(1), self._columns[0][None], covariance)
        return Space.of(self.sample, self.values, self.weights, metric)
