"""The search for the best optimum on a sample: several short starts, then split-and-merge repair."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from gaussmix.fitting import kmeans
from gaussmix.fitting.climb import Status, Stop
from gaussmix.fitting.kmeans import Space
from gaussmix.fitting.learner import Fit, Learner
from gaussmix.fitting.splitting import CHANCE_GAIN, Splitter, with_splits
from gaussmix.fitting.survey import Survey, centre_and_scale
from gaussmix.model.families import IDENTITY, Family
from gaussmix.model.merging import merged
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array, Moments, diagonals

import os, json

T = dict(
    short=15, gap=3.0, starts=4, lloyd=8, slack=2.0, singles=2, trials=2, rounds=8
) | json.loads(os.environ.get("T", "{}"))


class Explorer:
    def __init__(self, survey: Survey, rng: np.random.Generator, keep: Array | None = None) -> None:
        """`keep` picks the rows of the survey's sample to use; all of them by default."""
        self.survey, self.rng = survey, rng
        self.values, self.weights = survey.rows
        self.sample, self._columns = survey.sample, survey.centre_and_scale
        if keep is not None:
            self.values, self.weights = self.values[keep], self.weights[keep]
            self.sample = survey.engine.holding(self.values, self.weights)
            lowest, highest = np.nan_to_num(self.sample.extent[:2], posinf=0.0, neginf=0.0)
            self._columns = centre_and_scale(self.values, self.weights, lowest, highest)
        self.splitter = Splitter(self.sample, self.values, self.weights, survey.floors, rng)
        self.short = Stop(T["short"], gap=T["gap"] * survey.row_weight)

    def best(self, learner: Learner, n_components: int) -> Fit:
        if n_components == 1:
            return learner.fit(self.sample, self.whole(learner.family), self.short)
        first = learner.fit(self.sample, self.start(learner.family, n_components, 0), self.short)
        if self._is_clear_cut(first):
            return first
        starts = [self.start(learner.family, n_components, turn) for turn in range(1, T["starts"])]
        fits = learner.fit_each(self.sample, starts, self.short)
        return self.repair(learner, self.winner(learner, [first, *fits]))

    def whole(self, family: Family) -> Moments:
        """The moments of all the rows, as one component."""
        metric = self.standardised.metric
        return kmeans.cells(self.sample, metric.means, metric, family.is_diagonal)

    def start(self, family: Family, n_components: int, turn: int) -> Moments:
        """Turns alternate between two metrics, and between merging many cells and making just K."""
        space = self._whitened if turn % 2 and not family.is_diagonal else self.standardised
        if turn % 2 and family.shape == IDENTITY:
            space = self.unscaled
        most = len(self.values) // (family.matrix_shape(1, self.sample.n_columns)[1] + 2)
        count = n_components if turn % 4 >= 2 else max(n_components, min(3 * n_components, most))
        centres = space.centres(
            space.seeds(count, self.rng, trials=T["trials"]), max_passes=T["lloyd"]
        )
        cells = kmeans.cells(self.sample, centres, space.metric, family.is_diagonal)
        return merged(cells, n_components, self.survey.floors)[0]

    def repair(self, learner: Learner, fit: Fit) -> Fit:
        """Move components from where they are least needed to where they are most."""
        for _ in range(T["rounds"]):
            if fit.status == Status.OUT_OF_PASSES:
                fit = learner.fit(self.sample, fit, self.short._replace(max_passes=40))
            if fit.status == Status.SINGULAR:
                break
            moves = list(self._moves(fit))
            rival = self.winner(learner, [fit, *learner.fit_each(self.sample, moves, self.short)])
            if rival is fit:
                break
            fit = rival
        return fit

    def winner(self, learner: Learner, fits: Iterable[Fit]) -> Fit:
        """The first of the best. Without our guards, a degenerate fit wins only among its like."""
        best, best_rank = None, (False, -np.inf)
        for fit in fits:
            sound = fit.status != Status.SINGULAR and (
                learner.guards.row_weight > 0 or not self.is_degenerate(learner.family, fit)
            )
            if best is None or (sound, fit.objective - self.short.gap / 30) > best_rank:
                best, best_rank = fit, (sound, fit.objective)
        assert best is not None
        return best

    def is_degenerate(self, family: Family, fit: Fit) -> bool:
        """Whether a component rests on too few rows, or is narrower than the data's resolution."""
        fewest = family.rows_needed(self.sample.n_columns) / 2 * self.survey.row_weight
        sharpness = fit.clusters.sharpness() * self.survey.floors
        narrow = sharpness[:, ~self.survey.constant_columns] > 100
        return bool(fit.moments.counts.min() < 0.9 * fewest or narrow.any())

    def _is_clear_cut(self, fit: Fit) -> bool:
        """Whether each component looks Gaussian, and none could be spared."""
        if fit.status != Status.CONVERGED:
            return False
        splits = self.splitter.splits(fit)
        gain = splits[0].gain if splits else 0.0
        loss = merged(fit.moments, fit.n_components - 1, self.survey.floors)[1]
        return gain < CHANCE_GAIN * self.survey.row_weight and loss > 2 * gain + self._slack(fit)

    def _slack(self, fit: Fit) -> float:
        """About twice what a component's own parameters gain, wherever it is put."""
        _, height, d = fit.moments.scatters.shape
        return T["slack"] * self.survey.row_weight * (d * (height + 3) / 4 + 3)

    def _moves(self, fit: Fit) -> Iterable[Moments]:
        splits, floors = self.splitter.splits(fit), self.survey.floors
        count, slack = fit.n_components, self._slack(fit)
        batches = [[split] for split in splits[: T["singles"]]]
        batches += [
            splits[:size] for size in (2, 4, 8, 16, 64, 256) if size <= min(len(splits), count / 3)
        ]
        for batch in batches:
            parts, parents = with_splits(fit.moments, batch)
            start, loss = merged(parts, count, floors, parents)
            gain = sum(split.gain for split in batch)
            if loss < (2 * gain + slack if len(batch) == 1 else gain):
                yield start
            elif len(batch) > 1:
                return

    @cached_property
    def unscaled(self) -> Space:
        scale = self._columns[1][~self.survey.constant_columns]
        variance = np.mean(scale**2) if len(scale) else 1.0
        return self._space(np.full((1, 1, self.sample.n_columns), variance))

    @cached_property
    def standardised(self) -> Space:
        return self._space(self._columns[1][None, None] ** 2 + self._squared_steps)

    @cached_property
    def _whitened(self) -> Space:
        points, variances = self.standardised.points, self.standardised.metric.covariances[0, 0]
        n, d = points.shape
        correlations = (points.T * (self.weights / self.weights.sum())) @ points
        # Few rows cannot pin down many angles.
        correlations += np.diag((d / n) ** 2 + 1e-6 + self._squared_steps / variances)
        return self._space((correlations * np.sqrt(np.outer(variances, variances)))[None])

    @property
    def _squared_steps(self) -> Array:
        """Added to the metrics' variances, or a yes/no column would look like two tight clusters."""
        return 2 * np.pi * self.survey.floors

    def _space(self, covariance: Array) -> Space:
        metric = Mixture.of(np.ones(1), self._columns[0][None], covariance)
        return Space.of(self.sample, self.values, self.weights, metric)
