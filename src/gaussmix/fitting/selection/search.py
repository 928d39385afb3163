"""Choosing K and the kind: explore the grid on a sample, then judge it on all the rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting import outliers, rounding
from gaussmix.fitting.em.em import EM, Fit, Start, fit_together
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.fit import Fitter
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.grid import Cell, Grid
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.starts.given import Given, in_canonical_order
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.criteria import Criteria
from gaussmix.model.ranking import OK
from gaussmix.model.tails import SMALLEST_CLUSTER

FIRST_SIZES = tuple(range(1, 10))
_GROWTH, MOST_COMPONENTS = 1.25, 128  # of an open-ended search
TOO_FEW_ROWS, DEGENERATE = "too few rows", "degenerate"


class Verdict(NamedTuple):
    status: str
    criteria: Criteria | None = None
    score: float = np.inf  # the criterion, less what the cell gained by sitting on rounded values


@dataclass
class Search:
    profile: DataProfile
    sizes: Sequence[int] | None  # in order; None goes on for as long as the criterion improves
    covariance_types: Sequence[str]
    criterion: str
    settings: Settings
    rng: np.random.Generator
    report: Callable[[int, int, str], None]

    def __post_init__(self) -> None:
        self.verdicts: dict[Cell, Verdict] = {}
        self.fits: dict[Cell, Fit] = {}
        first, rank = self.sizes or FIRST_SIZES, self.settings.rank
        self._kinds = {n: self.profile.suited(kind_named(n, rank)) for n in self.covariance_types}
        self._rows_of_cells = [cells for cells in map(self._cells, first) if cells]

    def cell(self, size: int, covariance_type: str) -> Cell:
        return Cell(
            size, self._kinds[covariance_type].simplest_equal(size, self.profile.engine.n_columns)
        )

    def run(self, thorough: bool = False) -> Cell | None:
        """Fill in `verdicts` and `fits`, and return the winner if any cell is sound."""
        if not self._rows_of_cells:
            return None
        profile = self.profile
        pilot = None if self.settings.noise is False else self._noisy_pilot()
        self._explore(profile, pilot)
        if profile.is_sampled and self._score(best := self._leader()) < np.inf:
            remote = outliers.remote_rows(profile, best.kind, self.grid.fits[best])
            if best.n_components < self._largest and (other := outliers.enriched(profile, remote)):
                self._explore(other, pilot)
        if thorough:
            self._fit_in_full()
        return self._polish_the_winner()

    def _cells(self, size: int) -> list[Cell]:
        """Those that the rows can support."""
        cells = dict.fromkeys(self.cell(size, name) for name in self.covariance_types)
        return [c for c in cells if self.profile.has_rows_for(*c, self.settings.reg_covar)]

    @property
    def _largest(self) -> int:
        return max(cell.n_components for cell in self.grid.fits)

    def _noisy_pilot(self) -> Mixture | None:
        """One model, with room for rare clusters, decides on noise. None if it needs none."""
        profile, largest = self.profile, self._rows_of_cells[-1][0].n_components
        d, rows = profile.engine.n_columns, profile.extent.n_rows
        correlated = any(cell.kind.has_correlations for cell in self._rows_of_cells[-1])
        kind = kind_named("full" if correlated and rows > 16 * (d + 1) else "diag")
        count = min(largest, max(3, rows // (4 * kind.rows_needed(d)[0])))
        pilot = replace(self.settings, n_components=count, kind=kind, reg_covar=None)
        em, start = Fitter(profile, pilot, self.rng).choose_start(Given())
        one_pass = pilot.stop(profile)._replace(max_passes=1)
        return None if em.noise is None else em.fit(profile.engine, start, one_pass).mixture

    def _explore(self, rows: DataProfile, pilot: Mixture | None) -> None:
        """Fit the grid to these rows' sample and judge it. A cell keeps any better verdict."""
        profile, noise, n_steps = self.profile, None, len(self._rows_of_cells) + 2
        if pilot is not None:
            noise = profile.noise(pilot.weights[-1])
            keep = rows.sample.evaluate(pilot, Output.LABELS) < len(pilot.weights) - 1
            if keep.sum() >= self._rows_of_cells[-1][0].n_components:
                rows = rows.keeping(keep)
        kinds = {cell.kind for cells in self._rows_of_cells for cell in cells}
        ems = {k: EM(k, profile.regulariser(self.settings.reg_covar, k), noise) for k in kinds}
        self.grid = Grid(Initialiser(rows, self.rng, strict=True), ems, self.criterion)
        for done, cells in enumerate(self._rows_of_cells):
            self.report(done, n_steps, f"{cells[0].n_components} components")
            self.grid.explore(cells)
        if self.sizes is None:
            self._grow(lambda size: self.report(n_steps - 2, n_steps, f"{size} components"))
        self.report(n_steps - 2, n_steps, "the leaders")
        self.grid.deepen()
        self.report(n_steps - 1, n_steps, "all the rows")
        earlier = [(cell, self.verdicts[cell], fit) for cell, fit in self.fits.items()]
        self._judge_all()
        for cell, verdict, fit in earlier:
            if verdict.score <= self._score(cell):
                self.verdicts[cell], self.fits[cell] = verdict, fit

    def _grow(self, report: Callable[[int], None]) -> None:
        """Take growing steps while the best size is near the largest, then single ones about it."""
        grid = self.grid
        while (size := self._largest) < MOST_COMPONENTS:
            if math.ceil(_GROWTH * grid.best.n_components) < size:
                if not self._look_ahead(size):
                    break
                continue
            below = {cell.kind for cell in grid.fits if cell.n_components == size}
            report(size := min(math.ceil(_GROWTH * size), MOST_COMPONENTS))
            cells = grid.lively([cell for cell in self._cells(size) if cell.kind in below])
            if not cells or size > grid.sample.n_rows:
                break
            grid.explore(cells)
        former = None
        while (best := grid.best) != former and best.n_components >= FIRST_SIZES[-1]:
            report(best.n_components)
            if former is None or best.kind != former.kind:
                grid.share_the_best(self._cells(best.n_components))
            for step in (-1, 1):
                cell = Cell(grid.best.n_components + step, grid.best.kind)
                if cell != former and cell in self._cells(min(cell.n_components, MOST_COMPONENTS)):
                    grid.step_to(cell)
            former = best

    def _look_ahead(self, size: int) -> bool:
        """Whether the simplest kind wins at a multiple of this size.

        Many plain clusters look like one cloud until there are nearly enough components.
        """
        most = min(MOST_COMPONENTS, self.grid.sample.n_rows // SMALLEST_CLUSTER)
        while (size := 2 * size) <= most and (cells := self._cells(size)):
            if self.grid.probe(
                min(cells, key=lambda c: (c.kind.is_round, self.grid.n_parameters(c)))
            ):
                return True
        return False

    def _judge_all(self) -> None:
        """Score every cell on all the rows. Unless they are few, only contenders go on running."""
        most, running = self.settings.max_iter, self.grid.fits
        passes = most if self.grid.is_cheap and not self.profile.is_sampled else 1
        while running and passes <= most:
            self._judge(running, passes)
            best, passes = self._score(self._leader()), 2 * passes + 4
            running = {c: fit for c, fit in self.fits.items() if self._hope(c) <= best < np.inf}

    def _fit_in_full(self) -> None:
        """Each cell runs to its end, and so does a start of its own. The better stays."""
        self._judge(dict(self.fits), self.settings.max_iter)
        for done, (cell, fit) in enumerate(list(self.fits.items())):
            self.report(done, len(self.fits), f"{cell.n_components} components in full")
            verdict, em = self.verdicts[cell], self.grid.ems[cell.kind]
            start = self.grid.initialiser.best(em, cell.n_components)
            self._judge({cell: start}, self.settings.max_iter)
            if verdict.score <= self._score(cell):
                self.verdicts[cell], self.fits[cell] = verdict, fit

    def _hope(self, cell: Cell) -> float:
        """The score if more passes gained several times what the last ones did."""
        fit, found = self.fits[cell], self.verdicts[cell].criteria
        if found is None or fit.status != Status.OUT_OF_PASSES:
            return np.inf
        return self._score(cell) - 8 * max(1, found.log_likelihood - fit.trace[len(fit.trace) // 2])

    def _judge(self, begun: Mapping[Cell, Start], passes: int) -> None:
        runs = [(self.grid.ems[cell.kind], start) for cell, start in begun.items()]
        stop = self._stop(min(begun, key=self.grid.n_parameters))._replace(max_passes=passes)
        self._record(dict(zip(begun, fit_together(self.profile.engine, runs, stop), strict=True)))

    def _stop(self, cell: Cell) -> Stop:
        return replace(self.settings, **cell._asdict()).stop(self.profile, comparing=True)

    def _record(self, fits: dict[Cell, Fit]) -> None:
        self.fits |= fits
        self.verdicts |= dict.fromkeys(fits, Verdict(DEGENERATE))
        profile, whole = self.profile, {c: fit for c, fit in fits.items() if not fit.is_singular}
        scores = profile.engine.likelihoods_of_each([fit.mixture for fit in whole.values()])
        for (cell, fit), (total, weight, hard) in zip(whole.items(), scores, strict=True):
            found = Criteria(total, weight, self.grid.ems[cell.kind].n_parameters_of(fit), hard)
            score = getattr(found, self.criterion)
            if self.settings.reg_covar is None:
                score += 2 * weight * rounding.overstatement(fit.components, profile)
            sound = self.grid.is_sound(cell, fit)
            self.verdicts[cell] = Verdict(OK, found, score) if sound else Verdict(DEGENERATE, found)

    def _score(self, cell: Cell) -> float:
        return self.verdicts[cell].score

    def _leader(self) -> Cell:
        return min(self.verdicts, key=self._score)

    def _polish_the_winner(self) -> Cell | None:
        polished: set[Cell] = set()
        while self._score(best := self._leader()) < np.inf:
            if best in polished:
                return best
            em = self.grid.ems[best.kind]
            fit = em.finish(self.profile.engine, self.fits[best], self._stop(best))
            self._record({best: in_canonical_order(fit)})
            polished.add(best)
        return None
