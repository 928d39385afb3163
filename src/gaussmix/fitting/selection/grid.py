"""A grid of sizes and families on the sample, whose cells lend each other their fits as starts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.fitting.em.em import EM, Fit, Start, fit_together
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.starts.initialiser import N_STARTS, Initialiser
from gaussmix.fitting.starts.splits import with_splits
from gaussmix.model.components.gaussian.families import IDENTITY, Family
from gaussmix.model.components.gaussian.merging import merged
from gaussmix.model.statistics import Moments

_CONTENTION, _MOST_CONTENDERS = 25.0, 6  # how far behind, and how many, get the whole search


class Cell(NamedTuple):
    n_components: int
    family: Family


class Grid:
    """`fits` holds the best fit so far of each cell that has been explored."""

    def __init__(
        self, initialiser: Initialiser, learners: dict[Family, EM], criterion: str
    ) -> None:
        self.initialiser, self.learners = initialiser, learners
        self.fits: dict[Cell, Fit] = {}
        self._criterion = "aic" if criterion == "aic" else "bic"  # BIC stands in for ICL.
        self._scores: dict[Cell, float] = {}  # of those fits; infinite unless they are sound
        self._cross_terms: dict[Cell, tuple[Fit, Moments]] = {}

    def explore(self, size: int, families: Sequence[Family]) -> None:
        """Fit the cells of one K: from common starts, from the K below, and from each other."""
        initialiser, cells = self.initialiser, [Cell(size, family) for family in families]
        freest = max(families, key=lambda family: family[::-1])
        if size == 1:
            whole = initialiser.whole(freest)
            self._try([(cell, whole) for cell in cells])
            return
        light = self._is_far_past_the_best(size)
        common = [initialiser.start(freest, size, 0)]
        if not light:
            round_shape = freest._replace(shape=IDENTITY)
            common += [initialiser.start(freest, size, 1), initialiser.start(round_shape, size, 3)]
        below = self._ranked(cell for cell in self.fits if cell.n_components == size - 1)
        for smaller in below[: 1 if light else 2]:
            fit = self.fits[smaller]._replace(moments=self._lend(smaller, freest))
            common += [
                with_splits(fit.moments, [s])[0] for s in initialiser.splitter.splits(fit)[:1]
            ]
        brief = initialiser.short._replace(max_passes=15)
        self._try([(cell, start) for cell in cells for start in common], brief)
        if not light:
            unfinished = [cell for cell in cells if self.fits[cell].status == Status.OUT_OF_PASSES]
            self._try([(cell, self.fits[cell]) for cell in unfinished])
            self._borrow(cells, cells, most=3)

    def work_down(self) -> None:
        """Start each cell from its family's fit with one more component."""
        floors = self.initialiser.profile.floors
        for size in sorted({cell.n_components for cell in self.fits} - {1}, reverse=True):
            if self._is_far_past_the_best(size):
                continue
            tasks = [
                (Cell(size, family), merged(fit.moments, size, floors)[0])
                for (larger, family), fit in self.fits.items()
                if larger == size + 1 and Cell(size, family) in self.fits and not fit.is_singular
            ]
            self._try(tasks)

    def deepen(self) -> None:
        """Give the contenders the whole search, and the cells behind them what it finds."""
        initialiser, deepened = (
            self.initialiser,
            {cell for cell in self.fits if cell.n_components == 1},
        )
        for _ in range(2):
            ranked = self._ranked(self.fits)
            contenders = [
                cell
                for cell in ranked[:_MOST_CONTENDERS]
                if cell not in deepened
                and self._scores[cell] < self._scores[ranked[0]] + _CONTENTION
            ]
            deepened.update(contenders)
            turns = [(cell, turn) for cell in contenders for turn in range(N_STARTS)]
            self._try([(c, initialiser.start(c.family, c.n_components, turn)) for c, turn in turns])
            for cell in contenders:
                self._keep(cell, initialiser.repair(self.learners[cell.family], self.fits[cell]))
            self._borrow(ranked[: 3 * _MOST_CONTENDERS], contenders, most=_MOST_CONTENDERS)

    def is_sound(self, cell: Cell, fit: Fit) -> bool:
        return not self.initialiser.is_degenerate(self.learners[cell.family], fit)

    def n_parameters(self, cell: Cell) -> int:
        d = self.initialiser.sample.n_columns
        return self.learners[cell.family].n_parameters(cell.n_components, d)

    def _is_far_past_the_best(self, size: int) -> bool:
        """Such sizes get fewer starts. Should one turn out well, `deepen` makes that up."""
        ranked = self._ranked(self.fits)
        return bool(ranked) and size > max(5, ranked[0].n_components + 2)

    def _borrow(self, cells: list[Cell], lenders: list[Cell], most: int) -> None:
        """Start each cell from the best fits of the families nearest to its own."""
        tasks, ranked = [], self._ranked(lenders)
        for cell in cells:
            others = [c for c in ranked if c != cell and c.n_components == cell.n_components]
            others.sort(key=lambda other: sum(map(int.__ne__, cell.family, other.family)))
            tasks += [(cell, self._lend(other, cell.family)) for other in others[:most]]
        self._try(tasks)

    def _lend(self, cell: Cell, borrower: Family) -> Moments:
        """The cell's moments, with the cross terms that a diagonal fit never summed if needed."""
        fit = self.fits[cell]
        if borrower.is_diagonal or not cell.family.is_diagonal:
            return fit.moments
        if cell not in self._cross_terms or self._cross_terms[cell][0] is not fit:
            statistics = self.initialiser.sample.e_step(fit.mixture.dense())
            moments = statistics.moments(fit.mixture.means).take(slice(cell.n_components))
            self._cross_terms[cell] = fit, moments
        return self._cross_terms[cell][1]

    def _try(self, tasks: Sequence[tuple[Cell, Start]], stop: Stop | None = None) -> None:
        """Climb from each start, and keep each cell's best fit."""
        climbs = [(self.learners[cell.family], start) for cell, start in tasks]
        found = fit_together(self.initialiser.sample, climbs, stop or self.initialiser.short)
        rivals: dict[Cell, list[Fit]] = {}
        for (cell, start), fit in zip(tasks, found, strict=True):
            held = self.fits.get(cell)
            rivals.setdefault(cell, [] if held is None or held is start else [held]).append(fit)
        for cell, fits in rivals.items():
            self._keep(cell, self.initialiser.winner(self.learners[cell.family], fits))

    def _ranked(self, cells: Iterable[Cell]) -> list[Cell]:
        """The sound ones, best first."""
        return sorted((c for c in cells if self._scores[c] < np.inf), key=self._scores.__getitem__)

    def _keep(self, cell: Cell, fit: Fit) -> None:
        total = self.initialiser.sample.extent.total_weight
        rough = self.initialiser.profile.evidence(fit.objective, total, self.n_parameters(cell))
        self.fits[cell] = fit
        self._scores[cell] = getattr(rough, self._criterion) if self.is_sound(cell, fit) else np.inf
