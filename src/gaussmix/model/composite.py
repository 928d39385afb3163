"""Models that are made of fitted mixtures."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from gaussmix.model.calibration import Calibration
from gaussmix.model.fitted import FittedMixture, Model
from gaussmix.model.projection import Projection
from gaussmix.model.ranking import Ranking
from gaussmix.model.statistics import Array, dense


@dataclass(frozen=True, eq=False)
class FittedSearch(Model):
    best: FittedMixture
    ranking: Ranking = field()

    kind = "GaussianMixtureSearch"

    @property
    def mixtures(self) -> Sequence[FittedMixture]:
        return (self.best,)

    @property
    def is_at_limit(self) -> bool:
        """Whether the best model has the most components tried, so that more might be better."""
        sizes = self.ranking.table["n_components"]
        return bool(sizes.min() < sizes.max() == self.best.n_components)


@dataclass(frozen=True, eq=False)
class FittedClassifier(Model):
    classes: Array = field()
    priors: Array = field()
    mixtures: Sequence[FittedMixture] = field()
    calibration: Calibration | None = None  # Without one, it is Bayes' rule and Gaussian tails.

    kind = "GaussianMixtureClassifier"


@dataclass(frozen=True, eq=False)
class FittedRegressor(Model):
    joint: FittedMixture
    targets: Sequence[str] = field()
    flat: bool = True  # whether y was a vector

    kind = "GaussianMixtureRegressor"

    @property
    def mixtures(self) -> Sequence[FittedMixture]:
        return (self.joint,)


@dataclass(frozen=True, eq=False)
class Mapped(Model):
    """A model that was fitted to some function of the rows."""

    inner: Model

    @property
    def mixtures(self) -> Sequence[FittedMixture]:
        return self.inner.mixtures

    @property
    def classes(self) -> Array:
        return self.inner.classes

    @property
    def priors(self) -> Array:
        return self.inner.priors

    def with_options(self, **options: Any) -> Self:
        return replace(self, inner=self.inner.with_options(**options))


@dataclass(frozen=True, eq=False)
class FittedTransform(Mapped):
    """A mixture, search or classifier of the rows' projection."""

    projection: Projection
    log_likelihood_shift: float  # what the projection took from the training rows'

    kind = "TransformedMixture"

    @property
    def n_columns(self) -> int:
        return len(self.projection.scales)

    @property
    def unmapped(self) -> Model:
        return self.inner

    @cached_property
    def ranking(self) -> Ranking | None:
        return self.inner.ranking and self.inner.ranking.shifted(self.log_likelihood_shift)

    def means_of(self, mixture: FittedMixture) -> Array:
        return self.projection.back(mixture.components.means)

    def covariances_of(self, mixture: FittedMixture) -> Array:
        return self.projection.covariances_back(dense(mixture.components.covariances))

    def variances_of(self, mixture: FittedMixture) -> Array:
        if not self.projection.axes:
            return mixture.components.variances * self.projection.scales**2
        return self.projection.variances_back(dense(mixture.components.covariances))
