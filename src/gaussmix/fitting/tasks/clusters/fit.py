"""A whole clustering: model the columns, fit many mixtures to a sample, and choose a cut of one."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gaussmix.engines.base import Engine, Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.progress import Report
from gaussmix.fitting.tasks.clusters import choice, columns, followers
from gaussmix.fitting.tasks.clusters.candidates import Candidate, Table, by_bic
from gaussmix.fitting.tasks.clusters.neighbours import Neighbours, unbinned, without_copies
from gaussmix.fitting.tasks.clusters.valleys import numbers_of
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.components.kinds import LOW_RANK
from gaussmix.model.criteria import Clarity, Criteria
from gaussmix.model.encoding import Encoding
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.ranking import OK, Ranking

SIZES = 1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32, 45, 64, 90
_FAMILIES = "full", "tied", "diag", "EEI"  # whose fits do not depend on the columns' units
_MOST_MEANS, _LEAST_LIMIT = 270, 16  # numbers in all the means; components that any table may have
_SAMPLED_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 160_000, 4096, 10_000
_LAST_PASSES = Stop(10, 1.0)  # over all the rows, where the search saw a sample
_MOST_CLASSES, CLASS_STARTS, TO_THE_END = 20, 20, Stop(10_000, 0.1)
_MOST_IN_FULL, _FINALISTS = 80_000, 5  # cells times families; models
_ROUGH = 3, Stop(60, 1.0, 0.02)
_TOO_CLOSE = 2.0  # nats between runs that may yet change places
# Without joins the likelihood is the textbook's, so the pseudo-count only keeps chances off zero.
_PSEUDO_COUNTS = {True: 1.0, False: 1e-4}


@dataclass
class Clusterer:
    engine: Engine
    n_clusters: int | None
    merge: bool
    kinds: Mapping[int, str]  # of some columns
    n_words: Mapping[int, int]  # of those that hold text
    covariance_type: str
    rng: np.random.Generator
    report: Report

    def fit(self) -> FittedClustering:
        self.report(0, 4, "the columns")
        sample = self._sample()
        distinct = without_copies(sample.values, sample.weights) if self.merge else None
        if distinct and len(distinct[0]) >= (self.n_clusters or 1):
            sample = sample.holding(*distinct)
        encoding = self._encoding(sample)
        if (
            self.merge
            and (rows := unbinned(encoding, sample.values, sample.weights, self.rng)) is not None
        ):
            sample = sample.holding(rows, np.ones(len(rows)))
        table = self._table(encoding, sample)
        if self.merge:
            candidates = self._mixtures(table)
            self.report(2, 4, "the clusters")
            count = self.n_clusters or choice.count_clusters(candidates)
            chosen = choice.best_for(candidates, count)
        else:
            chosen = min(candidates := self._classes(table), key=by_bic)
            count = chosen.size
        if (n_filled := len(np.unique(chosen.clusters(count)))) < (self.n_clusters or 0):
            message = f"The rows fill only {n_filled} of the {count} clusters. Ask for fewer."
            warnings.warn(message, stacklevel=4)
        self.report(3, 4, "all the rows")
        return self._model(chosen, count, _ranking(candidates, sample))

    def _sample(self) -> CpuEngine:
        size = min(_SAMPLED_CELLS // self.engine.n_columns, _MOST_SAMPLED)
        size = max(size, _FEWEST_SAMPLED, 64 * (self.n_clusters or 1))
        _, values, weights = self.engine.sample(size, self.rng)
        is_whole = self.engine.extent.n_rows <= size
        return CpuEngine(values, weights / (1 if is_whole else weights.mean()), self.engine.n_jobs)

    def _encoding(self, sample: CpuEngine) -> Encoding:
        """Skew may be that of a group, or come of mixing groups. A first mixture tells which."""
        rows = sample.values, sample.weights
        encoding = columns.first_encoding(*rows, self.kinds, self.n_words)
        # Tests that seldom disagree are just what latent class analysis is for.
        stray = followers.STRAY if self.merge else 0.0
        encoding = followers.with_followers(encoding, *rows, self.kinds, stray)
        if not encoding.n_parameters:
            return encoding
        table = self._table(encoding, sample)
        pilots = table.forward_search(
            [size for size in SIZES if size <= _LEAST_LIMIT], ["diag"], table.fit
        )
        if not pilots:
            return encoding
        return columns.with_powers(encoding, *rows, min(pilots, key=by_bic).labels, self.kinds)

    def _table(self, encoding: Encoding, sample: CpuEngine) -> Table:
        neighbours = Neighbours(encoding, sample, self.rng)
        return Table(encoding, sample, neighbours, _PSEUDO_COUNTS[self.merge])

    def _mixtures(self, table: Table) -> list[Candidate]:
        given = self.n_clusters or 1
        limit = max(_MOST_MEANS // table.rows.n_columns, _LEAST_LIMIT, 2 * given)

        def fit(size: int, types: list[str]) -> list[Candidate]:
            self.report(1, 4, f"{size} components")
            return table.fit(size, types)

        sizes = sorted({given, *(size for size in SIZES if size <= limit)})
        found = table.forward_search(sizes, self._types(table), fit, least=1.5 * given)
        return found if any(each.size >= given for each in found) else self._thin(table)

    def _classes(self, table: Table) -> list[Candidate]:
        """Each model at its highest likelihood; in a large search, only the most promising."""
        margin = _TOO_CLOSE if self.n_clusters else 0.0  # It would not change the choice of a size.
        types = self._types(table)
        is_large = not self.n_clusters and table.rows.values.size * len(types) > _MOST_IN_FULL

        def best(size: int, name: str, is_rough: bool) -> Candidate:
            self.report(1, 4, f"{size} components")
            effort = _ROUGH if is_rough else (CLASS_STARTS, TO_THE_END)
            return table.best(size, name, *effort, self.rng, margin)

        sizes = [self.n_clusters] if self.n_clusters else range(1, _MOST_CLASSES + 1)
        found = table.forward_search(
            sizes, types, lambda k, own: [best(k, t, is_large) for t in own]
        )
        for each in sorted(found, key=by_bic)[:_FINALISTS] if is_large else ():
            again = best(each.size, each.covariance_type, False)
            found[found.index(each)] = min(each, again, key=by_bic)
        return found or self._thin(table)

    def _thin(self, table: Table) -> list[Candidate]:
        """With too few rows for any model, what was asked for stands, regularised."""
        return table.fit(self.n_clusters or 1, self._types(table)[-1:])

    def _types(self, table: Table) -> Sequence[str]:
        d = len(table.encoding.powers)
        if not d:
            return ["diag"]
        if self.covariance_type != "auto":
            return [self.covariance_type]
        return [LOW_RANK] if d > columns.WIDE else _FAMILIES if d > 1 else _FAMILIES[2:]

    def _model(self, chosen: Candidate, n_clusters: int, ranking: Ranking) -> FittedClustering:
        table, fit, extent = chosen.table, chosen.fit, self.engine.extent
        if table.rows.n_rows < extent.n_rows:
            stop = (
                _LAST_PASSES if self.merge else TO_THE_END._replace(gap=extent.total_weight / 1e4)
            )
            rows = self.engine.through(table.encoding.forward)
            whole = table.em(chosen.covariance_type).fit(rows, fit, stop)
            fit = fit if whole.is_singular else whole
        numbers = FittedMixture(
            numbers_of(fit.mixture).copy().reweighted(fit.mixture.weights.copy()),
            chosen.covariance_type,
            n_rows=extent.total_weight,
            weights_are=self.engine.weights_are,
            converged=self.merge or fit.status == Status.CONVERGED,
        )
        return FittedClustering(
            encoding=table.encoding,
            numbers=numbers,
            chances=getattr(fit.mixture, "chances", np.empty((chosen.size, 0))),
            tree=chosen.valleys.tree,
            n_clusters=n_clusters,
            ranking=ranking,
        )


def _ranking(candidates: Sequence[Candidate], sample: CpuEngine) -> Ranking:
    table, rows = candidates[0].table, []
    shift = sample.weighted_sum(table.encoding.log_jacobians)
    scores = table.rows.likelihoods_of_each([each.fit.mixture for each in candidates])
    for each, (total, weight, hard) in zip(candidates, scores, strict=True):
        count = table.em(each.covariance_type).n_parameters_of(each.fit)
        found = Criteria(total + shift, weight, count + table.encoding.n_parameters, hard + shift)
        rows.append((each.size, each.covariance_type, found, OK))
    order = np.argsort([row[2].bic for row in rows], kind="stable")
    shares = (
        table.rows.evaluate(candidates[i].fit.mixture, Output.RESPONSIBILITIES) for i in order
    )
    clarities = [Clarity.of(each, sample.weights) for each in shares]
    return Ranking.of("bic", [rows[i] for i in order], clarities)
