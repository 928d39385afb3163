"""Choosing K and the family: explore the grid on a sample, then judge it on all the rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.fitting import outliers, rounding
from gaussmix.fitting.em.em import EM, Fit, Start, fit_together
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.fit import Procedure, Settings
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.grid import Cell, Grid
from gaussmix.fitting.starts import given as starts
from gaussmix.fitting.starts.given import Given
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.criteria import Criteria
from gaussmix.model.fitted import OK

DEFAULT_SIZES = tuple(range(1, 10))
TOO_FEW_ROWS, DEGENERATE = "too few rows", "degenerate"
_CHEAP_ROWS = 20_000  # Up to here, every cell is climbed to its optimum.


class Verdict(NamedTuple):
    status: str
    evidence: Criteria | None = None
    score: float = np.inf  # the criterion, less what the cell gained by sitting on rounded values


class Selection:
    """Cells must be the `simplest_equal` of their kind, so that none is fitted twice."""

    def __init__(
        self,
        profile: DataProfile,
        cells: Iterable[Cell],
        settings: Settings,
        criterion: str,
        rng: np.random.Generator,
    ) -> None:
        self.profile, self.settings, self.criterion, self.rng = profile, settings, criterion, rng
        self.stop = settings.stop(profile)
        self.verdicts = {cell: Verdict(TOO_FEW_ROWS) for cell in cells}
        self.cells = sorted(
            c for c in self.verdicts if profile.has_rows_for(*c, settings.reg_covar)
        )
        self.fits: dict[Cell, Fit] = {}

    def run(self, report: Callable[[int, int, str], None]) -> Cell | None:
        """Fill in `verdicts` and `fits`, and return the winner if any cell is sound."""
        if not self.cells:
            return None
        self.pilot = None if self.settings.noise is False else self._noisy_pilot()
        self._explore(self.profile, report)
        if self.profile.is_sampled and self._score(best := self._leader()) < np.inf:
            remote = outliers.remote_rows(self.profile, best.family, self.grid.fits[best])
            if enriched := outliers.enriched(self.profile, remote):
                self._explore(enriched, report)
        if (winner := self._polish_the_winner()) is not None:
            self._discredit_those_ahead_of(winner)
        return winner

    def _noisy_pilot(self) -> Mixture | None:
        """One model, with room for rare clusters, decides on noise. None if it needs none."""
        profile = self.profile
        d, rows = profile.engine.n_columns, profile.extent.n_rows
        dense = rows > 16 * (d + 1) and not all(cell.family.is_diagonal for cell in self.cells)
        family = Family.named("full" if dense else "diag")
        count = max(1, min(self.cells[-1].n_components, rows // (4 * family.rows_needed(d))))
        pilot = replace(self.settings, n_components=count, family=family, reg_covar=None)
        em, start = Procedure(profile, pilot, self.rng).choose_start(Given())
        return None if em.noise is None else em.fit(profile.engine, start, Stop(1)).mixture

    def _explore(self, profile: DataProfile, report: Callable[[int, int, str], None]) -> None:
        """Fit the grid to this survey's sample and judge it. A cell keeps any better verdict."""
        noise = keep = None
        if self.pilot is not None:
            noise = self.profile.noise(self.pilot.weights[-1])
            keep = profile.sample.evaluate(self.pilot, Output.LABELS) < len(self.pilot.weights) - 1
            keep = keep if keep.sum() >= self.cells[-1].n_components else None
        families, reg_covar = {cell.family for cell in self.cells}, self.settings.reg_covar
        learners = {f: EM.on(self.profile, f, reg_covar, noise=noise) for f in families}
        self.grid = Grid(
            Initialiser(profile, self.rng, keep, strict=True), learners, self.criterion
        )
        sizes = sorted({cell.n_components for cell in self.cells})
        for done, size in enumerate(sizes):
            report(done, len(sizes) + 2, f"{size} components")
            self.grid.explore(size, [family for count, family in self.cells if count == size])
        report(len(sizes), len(sizes) + 2, "the contenders")
        self.grid.work_down()
        self.grid.deepen()
        report(len(sizes) + 1, len(sizes) + 2, "all the rows")
        earlier = [(cell, self.verdicts[cell], fit) for cell, fit in self.fits.items()]
        self._judge_all()
        for cell, verdict, fit in earlier:
            if verdict.score <= self._score(cell):
                self.verdicts[cell], self.fits[cell] = verdict, fit

    def _judge_all(self) -> None:
        """Score every cell on all the rows. On many rows, only contenders go on climbing."""
        cheap = self.profile.extent.n_rows <= _CHEAP_ROWS
        passes, climbing = self.stop.max_passes if cheap else 1, self.grid.fits
        while climbing and passes <= self.stop.max_passes:
            self._judge(climbing, passes)
            best, passes = self._score(self._leader()), 2 * passes + 4
            climbing = {c: self.fits[c] for c in self.cells if self._best_hope(c) <= best < np.inf}

    def _best_hope(self, cell: Cell) -> float:
        """The score if more climbing gained several times what the last passes did."""
        fit, found = self.fits[cell], self.verdicts[cell].evidence
        if found is None or fit.status != Status.OUT_OF_PASSES:
            return np.inf
        scale = found.total_weight / self.profile.extent.total_weight
        lately = found.log_likelihood - scale * fit.trace[len(fit.trace) // 2]
        return self._score(cell) - 8 * max(lately, scale * self.stop.gap)

    def _judge(self, begun: Mapping[Cell, Start], passes: int) -> None:
        climbs = [(self.grid.learners[cell.family], start) for cell, start in begun.items()]
        fits = fit_together(self.profile.engine, climbs, self.stop._replace(max_passes=passes))
        self._record(dict(zip(begun, fits, strict=True)))

    def _record(self, fits: dict[Cell, Fit]) -> None:
        self.fits |= fits
        self.verdicts |= dict.fromkeys(fits, Verdict(DEGENERATE))
        whole = {cell: fit for cell, fit in fits.items() if not fit.is_singular}
        scores = self.profile.engine.likelihoods_of_each([fit.mixture for fit in whole.values()])
        for (cell, fit), (total, weight, hard) in zip(whole.items(), scores, strict=True):
            found = self.profile.evidence(total, weight, self.grid.n_parameters(cell), hard)
            score = getattr(found, self.criterion)
            if self.settings.reg_covar is None:
                floors, extent = self.profile.floors, self.profile.extent
                score += (
                    2 * found.total_weight * rounding.overstatement(fit.clusters, floors, extent)
                )
            sound = self.grid.is_sound(cell, fit)
            self.verdicts[cell] = Verdict(OK, found, score) if sound else Verdict(DEGENERATE, found)

    def _score(self, cell: Cell) -> float:
        return self.verdicts[cell].score

    def _leader(self) -> Cell:
        return min(self.cells, key=self._score)

    def _polish_the_winner(self) -> Cell | None:
        polished: set[Cell] = set()
        while self._score(best := self._leader()) < np.inf:
            if best in polished:
                return best
            em = self.grid.learners[best.family]
            fit = em.finish(self.profile.engine, self.fits[best], self.stop)
            self._record({best: starts.in_canonical_order(fit)})
            polished.add(best)
        return None

    def _discredit_those_ahead_of(self, winner: Cell) -> None:
        """A cell that lost despite a better criterion owes it to spikes on rounded values."""
        best = getattr(self.verdicts[winner].evidence, self.criterion)
        for cell, (status, found, _) in self.verdicts.items():
            if status == OK and getattr(found, self.criterion) < best:
                self.verdicts[cell] = Verdict(DEGENERATE, found)
