"""Choosing K and the family: a grid of cells that lend each other their best fits as starts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting import outliers, starts
from gaussmix.fitting.climb import Status, Stop
from gaussmix.fitting.explorer import N_STARTS, Explorer
from gaussmix.fitting.learner import Fit, Learner, Start, fit_together
from gaussmix.fitting.procedure import Procedure, Settings
from gaussmix.fitting.splitting import with_splits
from gaussmix.fitting.starts import Given
from gaussmix.fitting.survey import Survey
from gaussmix.model.criteria import Evidence
from gaussmix.model.families import IDENTITY, Family
from gaussmix.model.merging import merged
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Moments
from gaussmix.model.tails import SMALLEST_CLUSTER

OK, TOO_FEW_ROWS, DEGENERATE = "ok", "too few rows", "degenerate"
_CONTENTION, _MOST_CONTENDERS = 25.0, 6  # how far behind, and how many, get the whole search
_CHEAP_ROWS = 20_000  # Up to here, every cell is climbed to its optimum.


class Cell(NamedTuple):
    n_components: int
    family: Family


class Verdict(NamedTuple):
    status: str
    fit: Fit | None = None
    evidence: Evidence | None = None
    overstated: float = 0.0  # nats


def evidence(engine: Engine, mixture: Mixture, n_parameters: int, classified: bool) -> Evidence:
    if not classified:
        return Evidence(*engine.log_likelihood(mixture), n_parameters)
    total, weight, hard = engine.likelihoods_of_each([mixture])[0]
    return Evidence(total, weight, n_parameters, hard)


class Selection:
    """Cells must be the `simplest_equal` of their kind, so that none is fitted twice."""

    def __init__(
        self,
        survey: Survey,
        cells: Iterable[Cell],
        settings: Settings,
        criterion: str,
        rng: np.random.Generator,
        report: Callable[[int, int, str], None],
    ) -> None:
        self.survey, self.settings, self.criterion = survey, settings, criterion
        self.rng, self.report, self.stop = rng, report, settings.stop(survey)
        self.verdicts = {cell: Verdict(TOO_FEW_ROWS) for cell in cells}
        self.cells = sorted(filter(self._has_enough_rows, self.verdicts))
        self.fits: dict[Cell, Fit] = {}
        self._dense_moments: dict[int, tuple[Fit, Moments]] = {}

    def run(self) -> Cell | None:
        """Fill in `verdicts`, and return the winner if any cell is sound."""
        if not self.cells:
            return None
        self._prepare()
        sizes = sorted({cell.n_components for cell in self.cells})
        for done, size in enumerate(sizes):
            self.report(done, len(sizes) + 2, f"{size} components")
            self._explore([cell for cell in self.cells if cell.n_components == size])
        self.report(len(sizes), len(sizes) + 2, "the contenders")
        self._deepen()
        self.report(len(sizes) + 1, len(sizes) + 2, "all the rows")
        self._judge_all()
        if self.survey.is_sampled:
            self._look_for_rare_clusters()
        winner = self._polish_the_winner()
        if winner is not None:
            self._discredit_those_ahead_of(winner)
        return winner

    def _has_enough_rows(self, cell: Cell) -> bool:
        (count, family), d, extent = cell, self.survey.engine.n_columns, self.survey.extent
        needed = max(count * family.rows_needed(d), family.total_rows_needed(d))
        if self.settings.reg_covar is not None:
            needed //= 2
        rows = extent.total_weight / self.survey.row_weight
        return extent.n_rows >= count and rows >= max(needed, 2 * count - 1)

    def _prepare(self) -> None:
        """Settle once whether there is noise, on a model with room for rare clusters."""
        survey, settings = self.survey, self.settings
        noise, keep = None, None
        if settings.noise is not False:
            d, rows = survey.engine.n_columns, survey.extent.n_rows
            dense = rows > 16 * (d + 1) and not all(cell.family.is_diagonal for cell in self.cells)
            family = Family.named("full" if dense else "diag")
            count = max(1, min(self.cells[-1].n_components, rows // (4 * family.rows_needed(d))))
            pilot = replace(settings, n_components=count, family=family, reg_covar=None)
            learner, start = Procedure(survey, pilot, self.rng).choose_start(Given())
            if (noise := learner.noise) is not None and isinstance(start, Fit):
                mixture = learner.fit(survey.sample, start, Stop(1)).mixture
                keep = survey.sample.evaluate(mixture, Output.LABELS) < count
        self.explorer = Explorer(survey, self.rng, keep)
        self.explorer.strict = True
        families = {cell.family for cell in self.cells}
        self.learners = {
            f: Learner.on(survey, f, settings.reg_covar, noise=noise) for f in families
        }

    def _explore(self, cells: list[Cell]) -> None:
        """Fit the cells of one K on the sample: from common starts, and then from each other."""
        explorer, size = self.explorer, cells[0].n_components
        general = max((cell.family for cell in cells), key=lambda family: family[::-1])
        if size == 1:
            self._try([(cell, explorer.whole(general)) for cell in cells], explorer.short)
            return
        common = [explorer.start(general, size, turn) for turn in range(2)]
        common.append(explorer.start(general._replace(shape=IDENTITY), size, 3))
        smaller = [cell for cell in self.fits if cell.n_components == size - 1]
        for cell in self._ranked(smaller)[:2]:
            common += self._grown(self.fits[cell], general)
        brief = explorer.short._replace(max_passes=15)
        self._try([(cell, start) for cell in cells for start in common], brief)
        self._try([(cell, self.fits[cell]) for cell in cells], explorer.short)
        self._borrow(cells, cells)

    def _grown(self, fit: Fit, family: Family, most: int = 1) -> list[Moments]:
        """Starts with one component more."""
        if fit.status == Status.SINGULAR:
            return []
        fit = fit._replace(moments=self._moments(fit, family))
        splits = self.explorer.splitter.splits(fit)[:most]
        return [with_splits(fit.moments, [split])[0] for split in splits]

    def _borrow(self, cells: list[Cell], lenders: list[Cell], most: int = 3) -> None:
        """Start each cell from the best fits of the families nearest to its own."""
        tasks = []
        ranked = self._ranked(lenders)
        for cell in cells:
            others = [
                other
                for other in ranked
                if other != cell and other.n_components == cell.n_components
            ]
            others.sort(key=lambda other: sum(map(int.__ne__, cell.family, other.family)))
            for other in others[:most]:
                tasks.append((cell, self._moments(self.fits[other], cell.family)))
        self._try(tasks, self.explorer.short)

    def _deepen(self) -> None:
        """Work down from each larger K, and then give the contenders the whole search."""
        explorer = self.explorer
        for size in sorted({cell.n_components for cell in self.cells}, reverse=True)[:-1]:
            tasks = [
                (cell, merged(larger.moments, size - 1, self.survey.floors)[0])
                for cell in self.cells
                if cell.n_components == size - 1 > 1
                and (larger := self.fits.get(cell._replace(n_components=size)))
                and larger.status != Status.SINGULAR
            ]
            self._try(tasks, explorer.short)
        deepened: set[Cell] = set()
        for _ in range(2):
            ranked = self._ranked(self.cells)
            near = (
                self._rough_score(ranked[0]) + _CONTENTION * self.survey.row_weight if ranked else 0
            )
            contenders = [
                cell
                for cell in ranked[:_MOST_CONTENDERS]
                if cell not in deepened and cell.n_components > 1 and self._rough_score(cell) < near
            ]
            deepened.update(contenders)
            self._try(
                [
                    (cell, explorer.start(cell.family, cell.n_components, turn))
                    for cell in contenders
                    for turn in range(N_STARTS)
                ],
                explorer.short,
            )
            for cell in contenders:
                self.fits[cell] = explorer.repair(self.learners[cell.family], self.fits[cell])
            self._borrow(ranked[: 3 * _MOST_CONTENDERS], contenders, most=_MOST_CONTENDERS)

    def _try(self, tasks: Sequence[tuple[Cell, Start]], stop: Stop) -> None:
        """Climb on the sample, and keep each cell's best fit."""
        climbs = [(self.learners[cell.family], start) for cell, start in tasks]
        rivals: dict[Cell, list[Fit]] = {}
        for (cell, start), fit in zip(
            tasks, fit_together(self.explorer.sample, climbs, stop), strict=True
        ):
            held = self.fits.get(cell)
            rivals.setdefault(cell, [] if held is None or held is start else [held]).append(fit)
        for cell, fits in rivals.items():
            self.fits[cell] = self.explorer.winner(self.learners[cell.family], fits)

    def _moments(self, fit: Fit, family: Family) -> Moments:
        """The fit's moments, with the cross terms that a diagonal fit never summed if needed."""
        if family.is_diagonal or fit.mixture.shape[1] == fit.mixture.shape[2]:
            return fit.moments
        if id(fit) not in self._dense_moments:
            moments = self.explorer.sample.statistics(fit.mixture.dense()).moments(
                fit.mixture.means
            )
            self._dense_moments[id(fit)] = fit, moments.take(slice(fit.n_components))
        return self._dense_moments[id(fit)][1]

    def _ranked(self, cells: Iterable[Cell]) -> list[Cell]:
        """Those whose fit on the sample is sound, best first."""
        sound = (
            c
            for c in cells
            if not self.explorer.is_degenerate(self.learners[c.family], self.fits[c])
        )
        return sorted(sound, key=self._rough_score)

    def _rough_score(self, cell: Cell) -> float:
        total = self.explorer.sample.extent.total_weight
        rough = Evidence(self.fits[cell].objective, total, self._n_parameters(cell))
        return rough.aic if self.criterion == "aic" else rough.bic

    def _n_parameters(self, cell: Cell) -> int:
        learner = self.learners[cell.family]
        return learner.n_parameters(cell.n_components, self.survey.engine.n_columns)

    def _judge_all(self) -> None:
        """Score every cell on all the rows. On many rows, only contenders go on climbing."""
        if self.survey.extent.n_rows <= _CHEAP_ROWS:
            self._judge([(cell, self.fits[cell]) for cell in self.cells], self.stop)
            return
        passes, climbing = 1, self.cells
        while climbing and passes <= self.stop.max_passes:
            self._judge(
                [(c, self.fits[c]) for c in climbing], self.stop._replace(max_passes=passes)
            )
            best, passes = min(map(self._score, self.cells)), 2 * passes + 4
            climbing = [
                cell
                for cell in climbing
                if self._score(cell) - 2 * self._hope(cell) <= best < np.inf
            ]

    def _hope(self, cell: Cell) -> float:
        """A generous guess at what more climbing could gain: many times the last passes' gain."""
        _, fit, found, _ = self.verdicts[cell]
        if fit is None or found is None or fit.status != Status.OUT_OF_PASSES:
            return -np.inf
        return 4 * max(found.log_likelihood - fit.trace[len(fit.trace) // 2], self.stop.gap)

    def _judge(self, tasks: Sequence[tuple[Cell, Start]], stop: Stop) -> None:
        climbs = [(self.learners[cell.family], start) for cell, start in tasks]
        fits = fit_together(self.survey.engine, climbs, stop)
        self._record({cell: fit for (cell, _), fit in zip(tasks, fits, strict=True)})

    def _record(self, fits: dict[Cell, Fit]) -> None:
        self.fits |= fits
        self.verdicts |= dict.fromkeys(fits, Verdict(DEGENERATE))
        whole = {cell: fit for cell, fit in fits.items() if fit.status != Status.SINGULAR}
        scores = self.survey.engine.likelihoods_of_each([fit.mixture for fit in whole.values()])
        for (cell, fit), (total, weight, hard) in zip(whole.items(), scores, strict=True):
            sound = not self.explorer.is_degenerate(self.learners[cell.family], fit)
            found = Evidence(total, weight, self._n_parameters(cell), hard)
            guarded = self.settings.reg_covar is None
            overstated = self.survey.overstatement(fit.clusters) if guarded else 0.0
            self.verdicts[cell] = Verdict(OK if sound else DEGENERATE, fit, found, overstated)

    def _score(self, cell: Cell) -> float:
        """The criterion, without what the cell gained by sitting on rounded values."""
        status, _, found, overstated = self.verdicts[cell]
        return getattr(found, self.criterion) + 2 * overstated if status == OK else np.inf

    def _look_for_rare_clusters(self) -> None:
        """Offer the next K the rows that the winner leaves unexplained, while that helps."""
        while True:
            best = min(self.cells, key=self._score)
            larger = [c for c in self.cells if c.n_components == best.n_components + 1]
            if not larger or self._score(best) == np.inf:
                return
            cell = min(larger, key=lambda c: (c.family != best.family, self._score(c)))
            remote = outliers.remote_rows(self.survey, best.family, self.fits[best])
            if len(remote.weights) < SMALLEST_CLUSTER:
                return
            before, score = (self.verdicts[cell], self.fits[cell]), self._score(cell)
            start = self.explorer.with_rare_clusters(self.fits[best], remote, cell.n_components)
            self._judge([(cell, start)], self.stop._replace(max_passes=12))
            if not self._score(cell) < score:
                self.verdicts[cell], self.fits[cell] = before
            if not self._score(cell) < self._score(best):
                return

    def _discredit_those_ahead_of(self, winner: Cell) -> None:
        """A cell that lost despite a better criterion owes it to spikes on rounded values."""
        best = getattr(self.verdicts[winner].evidence, self.criterion)
        for cell, verdict in self.verdicts.items():
            if verdict.status == OK and getattr(verdict.evidence, self.criterion) < best:
                self.verdicts[cell] = verdict._replace(status=DEGENERATE)

    def _polish_the_winner(self) -> Cell | None:
        polished: set[Cell] = set()
        while (best := min(self.cells, key=self._score)) not in polished:
            if self._score(best) == np.inf:
                return None
            fit = self.learners[best.family].finish(self.survey.engine, self.fits[best], self.stop)
            self._record({best: starts.in_canonical_order(fit)})
            polished.add(best)
        return best if self._score(best) < np.inf else None
