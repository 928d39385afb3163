"""A model fitted again, at its own size and family, to resamples of its rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from gaussmix.engines import threads
from gaussmix.engines.base import Engine
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.fit import Fitter
from gaussmix.fitting.inference.assignment import Assignment
from gaussmix.fitting.inference.bootstrap import resampling_factors
from gaussmix.fitting.models import em_of
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import Settings, tolerable_gap
from gaussmix.fitting.starts.given import Given
from gaussmix.fitting.tasks.clusters.again import Again
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.composite import FittedTransform
from gaussmix.model.fitted import FittedMixture, Model
from gaussmix.model.fixed import fixed_mask
from gaussmix.model.margin import Margin
from gaussmix.model.statistics import Array

Result = TypeVar("Result")
Measure = Callable[[Model, Array], Result]  # of a refit, and how often it drew each row


class Refits(ABC):
    """Of at most `most_rows`, drawn at random. The columns' transforms stay as they were fitted."""

    used: Array  # the cluster that each of a nearby refit's stands for

    def __init__(self, rows: Assignment, most_rows: int, rng: np.random.Generator) -> None:
        self.model, self._rng = rows.model, rng
        self.positions, self.values, weights = rows.rows.sample(most_rows, rng)
        is_whole = rows.rows.extent.n_rows <= most_rows
        self.weights = weights if is_whole else weights / weights.mean()
        self.share = self.weights.sum() / rows.weights.sum()  # that these are of all the rows
        self._are_counts = is_whole and rows.rows.weights_are == "counts"
        self._rows = rows.rows.holding(inner_rows(self.model, self.values), self.weights)

    @staticmethod
    def of(rows: Assignment, most_rows: int, rng: np.random.Generator) -> "Refits":
        if rows.model.is_classifier:
            raise ValueError("A classifier's classes are given, so there are no clusters to refit.")
        kind = _OfClustering if isinstance(rows.model, FittedClustering) else _OfMixture
        return kind(rows, most_rows, rng)

    @property
    def work(self) -> int:
        """Of one refit, roughly: cells × components."""
        return self.values.size * self.model.mixtures[0].in_use.sum()

    def afresh(self, count: int, measure: Measure[Result]) -> list[Result]:
        """From starts of their own, so they may find other clusters."""
        return self._each(count, self._afresh, measure)

    def nearby(self, count: int, measure: Measure[Result]) -> list[Result]:
        """From the model itself, so that its clusters keep their numbers."""
        return self._each(count, lambda factors, _: self._nearby(factors), measure)

    @abstractmethod
    def _afresh(self, factors: Array, rng: np.random.Generator) -> Model | None:
        """None if the fit is singular."""

    @abstractmethod
    def _nearby(self, factors: Array) -> Model | None: ...

    def _each(
        self,
        count: int,
        fit: Callable[[Array, np.random.Generator], Model | None],
        measure: Measure[Result],
    ) -> list[Result]:
        def replicate(rng: np.random.Generator) -> list[Result]:
            (factors,) = resampling_factors(self.weights, self._are_counts, 1, rng)
            return [measure(refit, factors)] if (refit := fit(factors, rng)) else []

        results: list[Result] = []
        streams = threads.random_streams(self._rng, count)
        threads.for_each(replicate, streams, self._rows.n_jobs, results.extend)
        if len(results) < max(2, count / 2):
            raise TooFewRefits(
                f"Only {len(results)} of {count} resamples could be fitted: the rows are too few, "
                "or reg_covar is too small."
            )
        return results


class TooFewRefits(ValueError):
    """Most were singular."""


class _OfMixture(Refits):
    """A variational fit is refitted by EM, with the components that it uses."""

    def __init__(self, rows: Assignment, most_rows: int, rng: np.random.Generator) -> None:
        super().__init__(rows, most_rows, rng)
        (mixture,) = self.model.mixtures
        self.used = np.flatnonzero(mixture.in_use)
        self._mixture = replace(mixture, components=mixture.components.take(self.used))
        self._settings = settings_of(self._mixture)

    def _afresh(self, factors: Array, rng: np.random.Generator) -> Model | None:
        if self._settings.fixed is not None:  # The fixed values are a start.
            return self._nearby(factors)
        profile = DataProfile(self._rows.reweighted(factors), self._mixture.components.shape, rng)
        return self._as_model(Fitter(profile, self._settings, rng).fit(Given()))

    def _nearby(self, factors: Array) -> Model | None:
        em, stop = self._carrying_on
        return self._as_model(
            em.fit(self._rows.reweighted(factors), self._mixture.components, stop)
        )

    @cached_property
    def _carrying_on(self) -> tuple[EM, Stop]:
        settings, shape = self._settings, self._mixture.components.shape
        profile = DataProfile(self._rows, shape, np.random.default_rng(0))
        regulariser = profile.regulariser(settings.reg_covar, settings.kind)
        stop = Stop(settings.max_iter, tolerable_gap(profile))
        return em_of(self._mixture, settings, regulariser), stop

    def _as_model(self, fit: Fit) -> Model | None:
        if fit.is_singular:
            return None
        family = self._mixture.covariance_type
        return around(self.model, FittedMixture.of(fit.mixture, fit.n_components, family))


class _OfClustering(Refits):
    model: FittedClustering

    def __init__(self, rows: Assignment, most_rows: int, rng: np.random.Generator) -> None:
        super().__init__(rows, most_rows, rng)
        self.used = np.arange(self.model.n_clusters)

    def _afresh(self, factors: Array, rng: np.random.Generator) -> Model | None:
        # A row that is drawn twice counts once, as in Hennig's method: it is not its own neighbour.
        drawn: Engine = self._rows.subset(factors > 0)
        if self._are_counts:
            drawn = drawn.reweighted(factors[factors > 0])
        if drawn.n_rows < self.model.numbers.n_components:
            return None
        return Again(self.model, drawn, rng).afresh()

    def _nearby(self, factors: Array) -> Model | None:
        return self._again.nearby(self._encoded.reweighted(factors))

    @cached_property
    def _again(self) -> Again:
        return Again(self.model, self._rows, np.random.default_rng(0))

    @cached_property
    def _encoded(self) -> Engine:
        encoded = np.ascontiguousarray(self.model.encoding.forward(self.values))
        return self._rows.holding(encoded, self.weights)


def cutoff_intervals(rows: Assignment, n_replicates: int, rng: np.random.Generator) -> Array:
    """(2, cut-offs): the ends of 95% percentile intervals."""
    found = Refits.of(rows, len(rows.values), rng).nearby(
        n_replicates, lambda refit, _: [c.cutoff for c in Margin.with_cutoffs(refit).cutoffs()]
    )
    # Order statistics, since some may be infinite.
    ordered, beyond = np.sort(found, axis=0), max(0, (len(found) + 1) // 40 - 1)
    return ordered[[beyond, -1 - beyond]]


def settings_of(mixture: FittedMixture) -> Settings:
    """Those that define the model. How it was started and stopped is left to the defaults."""
    count, options = mixture.n_components, mixture.options
    ridge = options.get("reg_covar", "auto")
    return Settings(
        count,
        mixture.component_kind,
        reg_covar=None if ridge == "auto" else float(ridge),
        noise=mixture.noise is not None,
        weight_prior=float(options.get("weight_prior", 0)),
        fixed=fixed_mask(options.get("fixed"), count, mixture.covariance_type),
        rank=getattr(mixture.components, "rank", None),
    )


def inner_rows(model: Model, values: Array) -> Array:
    """Behind any scaling or PCA."""
    return model.projection.forward(values) if isinstance(model, FittedTransform) else values


def around(model: Model, mixture: FittedMixture) -> Model:
    """Another mixture, behind the model's scaling or PCA."""
    return replace(model, inner=mixture) if isinstance(model, FittedTransform) else mixture
