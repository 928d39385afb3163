"""The likelihood ratio of one more component, on the real rows and on simulated ones.

The test's level rests on every table going through the same steps, not on their finding the best
optimum. Its power rests on their finding a good one.
"""

import itertools
import math
from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np

from gaussmix.fitting.em.em import Fit
from gaussmix.fitting.inference.bootstrap import Resampler
from gaussmix.fitting.inference.simulation import Simulator
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.fitting.starts.splits import Splitter, ranked_splits, with_splits
from gaussmix.model.statistics import Moments

Item = TypeVar("Item")

MOST_SIMULATED_CELLS = 50_000_000
_N_STARTS = 6
_BRIEF_PASSES = 50  # A needless component goes on finding crumbs for hundreds.


class SizeTest(Resampler):
    """Each result is the ratio on a table drawn from the model."""

    def batch(self, count: int, rng: np.random.Generator) -> list[float]:
        return self.ratios(self._simulator.tables(count, rng), rng)

    def ratios(self, tables: list[DataProfile], rng: np.random.Generator) -> list[float]:
        """Twice each table's gain from one more component; NaN if the smaller fit is singular."""
        em, engines = self.em, [table.engine for table in tables]
        smaller = self.refits(engines)
        starts = [em.run_start(fit, self.total) for fit in self._grown(tables, smaller, rng)]
        brief = self.stop._replace(max_passes=_BRIEF_PASSES)
        larger = em.fit_to_each(engines, starts, brief)
        ratios = []
        for table, null, fit in zip(tables, smaller, larger, strict=True):
            gain = max(0.0, fit.objective - null.objective)
            # Such a gain is rare under the model, so it can be given the whole search.
            if self._bic_price < gain < np.inf:
                start = Initialiser(table, rng, strict=True).best(em, fit.n_components)
                rival = em.fit(table.engine, start, self.stop)
                gain = max(gain, rival.objective - null.objective)
            ratios.append(np.nan if null.is_singular else 2 * gain)
        return ratios

    def _grown(
        self, tables: list[DataProfile], fits: list[Fit], rng: np.random.Generator
    ) -> list[Fit]:
        """Each fit's best split after a short run on the sample; itself, if it has none."""
        em, initialiser = self.em, Initialiser(self.profile, rng, strict=True)
        options, total = self._splits(tables, fits, rng), tables[0].rows[1].sum()
        samples = [table.sample for table, own in zip(tables, options, strict=True) for _ in own]
        starts = [em.run_start(start, total) for own in options for start in own]
        tried = em.fit_to_each(samples, starts, initialiser.short(em, fits[0].n_components + 1))
        return [
            initialiser.winner(em, rivals) if rivals else fit
            for rivals, fit in zip(_in_groups(tried, map(len, options)), fits, strict=True)
        ]

    def _splits(
        self, tables: list[DataProfile], fits: list[Fit], rng: np.random.Generator
    ) -> list[list[Moments]]:
        floors, count = self.profile.floors, len(self.components.weights)
        groups = [
            group
            for table, fit in zip(tables, fits, strict=True)
            for _, group in Splitter(table, rng).groups(fit)
        ]
        cuts = self.em.kind.cuts(groups, floors, rng, math.ceil(_N_STARTS / count))
        return [
            [with_splits(fit.moments, [split])[0] for split in ranked_splits(own)[:_N_STARTS]]
            for fit, own in zip(fits, _in_groups(cuts, [count] * len(fits)), strict=True)
        ]

    @cached_property
    def _simulator(self) -> Simulator:
        weights = self.weights
        kept = np.ones(self.n_rows) if self.are_frequencies else weights[weights > 0]
        return Simulator(self.profile, self.start.mixture, kept)

    @cached_property
    def _bic_price(self) -> float:
        """The gain at which BIC would take the extra component."""
        count, _, d = self.components.shape
        added = self.em.n_parameters(count + 1, d) - self.em.n_parameters(count, d)
        return added * math.log(self.total) / 2


def _in_groups(items: Iterable[Item], sizes: Iterable[int]) -> list[list[Item]]:
    rest = iter(items)
    return [list(itertools.islice(rest, size)) for size in sizes]
