"""A grid of sizes and kinds on the sample, whose cells lend each other their fits as starts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.fitting.em.em import EM, Fit, Start, fit_together
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.settings import SHORT_PASSES, negligible_gain
from gaussmix.fitting.soundness import is_degenerate
from gaussmix.fitting.starts.initialiser import TURNS, UNJOINED, WHITENED, Initialiser
from gaussmix.fitting.starts.splits import with_splits
from gaussmix.model.components.protocol import Kind
from gaussmix.model.criteria import Criteria
from gaussmix.model.statistics import Moments

_REACH = 150.0  # how far behind the best criterion a kind may be, and still get starts of its own
_LEADERS = 3
# On so small a table, poor optima are many and the whole search is quick.
_FEW_ROWS, _FEW_CELLS = 2**11, 2**15


class Cell(NamedTuple):
    n_components: int
    kind: Kind


class Grid:
    """`fits` holds the best fit so far of each cell that has been explored."""

    def __init__(self, initialiser: Initialiser, ems: dict[Kind, EM], criterion: str) -> None:
        self.initialiser, self.ems, self.sample = initialiser, ems, initialiser.sample
        self.is_cheap = self.sample.n_rows <= min(_FEW_ROWS, _FEW_CELLS / self.sample.n_columns)
        self.fits: dict[Cell, Fit] = {}
        self._criterion = "aic" if criterion == "aic" else "bic"  # BIC stands in for ICL.
        self._scores: dict[Cell, float] = {}  # of those fits; infinite unless they are sound
        self._cross_terms: dict[Cell, tuple[Fit, Moments]] = {}

    @property
    def best(self) -> Cell:
        return min(self._scores, key=self._scores.__getitem__)

    def lively(self, cells: Sequence[Cell]) -> list[Cell]:
        """Those of one size whose kind was near the best at the size before."""
        below = self._below(cells[0].n_components) if cells else []
        if not below or (size := below[0].n_components) == 1:
            return list(cells)
        reach, leaders = self._scores[below[0]] + _REACH, [cell.kind for cell in below[:2]]
        scores = (self._scores.get(Cell(size, cell.kind), -np.inf) for cell in cells)
        return [c for c, own in zip(cells, scores, strict=True) if own < reach or c.kind in leaders]

    def explore(self, cells: Sequence[Cell]) -> None:
        """Fit the cells of one K: from common starts, from the K below, and from each other."""
        initialiser, size = self.initialiser, cells[0].n_components
        lively = self.lively(cells) or list(cells)
        freest = max(lively, key=self.n_parameters).kind
        common: list[Moments | None] = [initialiser.start(freest, size)]
        # Sizes far past the best get fewer starts.
        thorough = 1 < size <= max(5, self.best.n_components + 2 if self.fits else 0)
        if thorough := thorough and self.is_cheap:
            common += [initialiser.start(freest, size, turn) for turn in (WHITENED, UNJOINED)]
        common += [self._resized(cell, size, freest) for cell in self._below(size)[: 1 + thorough]]
        self._try([(cell, start) for cell in lively for start in common if start])
        if thorough:
            self._borrow(lively, lively)
        self._borrow([cell for cell in cells if cell not in lively], lively, SHORT_PASSES // 4)

    def probe(self, cell: Cell) -> bool:
        """Keep a quick fit of this cell only if it is the best so far."""
        self._try([(cell, self.initialiser.start(cell.kind, cell.n_components))], SHORT_PASSES // 4)
        if self.best != cell:
            del self.fits[cell], self._scores[cell]
        return cell in self.fits

    def step_to(self, cell: Cell) -> None:
        """Fit a cell from the best one, which has a component more or less."""
        if start := self._resized(self.best, cell.n_components, cell.kind):
            self._try([(cell, start)])

    def share_the_best(self, cells: Sequence[Cell]) -> None:
        self._borrow(cells, [self.best])

    def deepen(self) -> None:
        """Repair the leaders. On a small table they first get every start."""
        leaders = [cell for cell in self._ranked(self.fits)[:_LEADERS] if cell.n_components > 1]
        turns = [(cell, turn) for cell in leaders for turn in TURNS if self.is_cheap]
        self._try([(c, self.initialiser.start(c.kind, c.n_components, turn)) for c, turn in turns])
        for cell in leaders[: None if self.is_cheap else 1]:
            self._offer(cell, self.initialiser.repair(self.ems[cell.kind], self.fits[cell]))

    def is_sound(self, cell: Cell, fit: Fit) -> bool:
        return not is_degenerate(self.initialiser.profile, self.ems[cell.kind], fit)

    def n_parameters(self, cell: Cell) -> int:
        return self.ems[cell.kind].n_parameters(cell.n_components, self.sample.n_columns)

    def _below(self, size: int) -> list[Cell]:
        """The sound cells of the next size down, best first."""
        below = max((c.n_components for c in self.fits if c.n_components < size), default=0)
        return self._ranked(cell for cell in self.fits if cell.n_components == below)

    def _resized(self, cell: Cell, size: int, kind: Kind) -> Moments | None:
        """The cell's fit, split or merged to this size, if it can be."""
        fit = self.fits[cell]._replace(moments=self._lend(cell, kind))
        if size < cell.n_components:
            return kind.merged(fit.moments, size, self.initialiser.profile.floors)[0]
        splits, needed = (
            self.initialiser.splitter.splits(kind, fit),
            kind.rows_needed(self.sample.n_columns)[0],
        )
        splits.sort(key=lambda split: split.halves.counts.min() < needed)  # thin halves last
        splits = splits[: size - cell.n_components]
        is_enough = len(splits) == size - fit.n_components
        return kind.adopted(with_splits(fit.moments, splits)[0]) if is_enough else None

    def _borrow(
        self, cells: Sequence[Cell], lenders: list[Cell], passes: int = SHORT_PASSES
    ) -> None:
        """Start each cell from the best fit of the kinds nearest to its own."""
        tasks, ranked = [], sorted(lenders, key=self._scores.__getitem__)
        for cell in cells:
            others = [c for c in ranked if c != cell and c.n_components == cell.n_components]
            others.sort(key=lambda c: (self._scores[c] == np.inf, cell.kind.differences(c.kind)))
            tasks += [(cell, self._lend(other, cell.kind)) for other in others[:1]]
        self._try(tasks, passes)

    def _lend(self, cell: Cell, borrower: Kind) -> Moments:
        """The cell's moments, with the cross terms that a diagonal fit never summed if needed."""
        fit = self.fits[cell]
        if fit.is_singular or cell.kind.has_correlations or not borrower.has_correlations:
            return borrower.adopted(fit.moments)
        if cell not in self._cross_terms or self._cross_terms[cell][0] is not fit:
            moments = self.sample.e_step(fit.mixture.dense()).moments(fit.mixture.means)
            self._cross_terms[cell] = fit, moments.take(slice(cell.n_components))
        return self._cross_terms[cell][1]

    def _try(self, tasks: Sequence[tuple[Cell, Start]], passes: int = SHORT_PASSES) -> None:
        """A short run from each start. Each cell keeps its best fit."""
        fewest = min(map(self.n_parameters, {cell for cell, _ in tasks}), default=0)
        runs = [(self.ems[cell.kind], start) for cell, start in tasks]
        stop = Stop(passes, 1.0, negligible_gain(fewest, comparing=True))
        rivals: dict[Cell, list[Fit]] = {}
        for (cell, _), fit in zip(tasks, fit_together(self.sample, runs, stop), strict=True):
            rivals.setdefault(cell, []).append(fit)
        for cell, fits in rivals.items():
            for fit in sorted(fits, key=lambda fit: -fit.objective):  # which spares most checks
                self._offer(cell, fit)

    def _ranked(self, cells: Iterable[Cell]) -> list[Cell]:
        """The sound ones, best first."""
        return sorted((c for c in cells if self._scores[c] < np.inf), key=self._scores.__getitem__)

    def _offer(self, cell: Cell, fit: Fit) -> None:
        """A cell keeps its best sound fit, or else its likeliest."""
        total, held = self.sample.extent.total_weight, self.fits.get(cell)
        rough = Criteria(fit.objective, total, self.ems[cell.kind].n_parameters_of(fit))
        score, to_beat = getattr(rough, self._criterion), self._scores.get(cell, np.inf)
        if score < to_beat and self.is_sound(cell, fit):
            self.fits[cell], self._scores[cell] = fit, score
        elif to_beat == np.inf and (held is None or fit.objective > held.objective):
            self.fits[cell], self._scores[cell] = fit, np.inf
