"""A clustering fitted again, to other rows or at another size. Columns and family are kept."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.tasks.clusters import choice
from gaussmix.fitting.tasks.clusters.candidates import SHORT, Candidate, Table
from gaussmix.fitting.tasks.clusters.fit import CLASS_STARTS, TO_THE_END, Clusterer
from gaussmix.fitting.tasks.clusters.valleys import numbers_of
from gaussmix.model.clusters import FittedClustering

_FEW_STARTS, _BRIEF = 4, Stop(100, 0.1)  # for each of many resamples


class Again(Clusterer):
    def __init__(self, model: FittedClustering, rows: Engine, rng: np.random.Generator) -> None:
        self.model, family = model, model.numbers.covariance_type
        merge = bool(model.options.get("merge", True))
        super().__init__(rows, model.n_clusters, merge, {}, {}, family, rng, lambda *_: None)

    @cached_property
    def table(self) -> Table:
        return self._table(self.model.encoding, self._sample())

    def afresh(self) -> FittedClustering:
        size, count = self.model.numbers.n_components, self.model.n_clusters
        if size == count:
            return self._cut(self.best(size), count)
        groups = (self.table.neighbours.groups(size) for _ in range(_FEW_STARTS))
        candidates = self.table.run(size, [(self.covariance_type, labels) for labels in groups])
        return self._cut(choice.best_for(candidates, count), count)

    def nearby(self, rows: Engine) -> FittedClustering:
        """From the model itself, on these encoded rows."""
        model, stop = self.model, SHORT if self.merge else TO_THE_END
        found = self.table.em(self.covariance_type).fit(rows, model.density, stop).mixture
        numbers = replace(model.numbers, components=numbers_of(found).reweighted(found.weights))
        refit = replace(model, numbers=numbers, chances=getattr(found, "chances", model.chances))
        vars(refit)["cluster_of"] = model.cluster_of  # or they would be renumbered by their sizes
        return refit

    def of_size(self, size: int) -> FittedClustering:
        """With one component a cluster."""
        effort = (1, _BRIEF) if self.merge else (CLASS_STARTS, TO_THE_END)
        return self._cut(self.best(size, *effort), size)

    def best(self, size: int, n_starts: int = _FEW_STARTS, stop: Stop = _BRIEF) -> Candidate:
        return self.table.best(size, self.covariance_type, n_starts, stop, self.rng)

    def _cut(self, chosen: Candidate, count: int) -> FittedClustering:
        return self._model(chosen, count, self.model.ranking)
