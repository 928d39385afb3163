"""K components by maximum likelihood. `GaussianMixture` describes the options."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.checks import Estimate, Names, check_fittable, degeneracies
from gaussmix.fitting.fit import Fitter
from gaussmix.fitting.models import as_fit, as_model
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import watching_runs
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.starts.given import Given
from gaussmix.model.arguments import FAMILY, check, float_array, proportions
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.fixed import FIXABLE
from gaussmix.model.statistics import Array

_STARTS = "weights_init", "means_init", "precisions_init"  # of what is `FIXABLE`


@dataclass(eq=False, repr=False)
class MixtureSpec:
    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "full"
    rank: int | Literal["auto"] = "auto"
    tol: float | None = None
    reg_covar: float | Literal["auto"] = "auto"
    max_iter: int = 1000
    n_init: int = 1
    init_params: str = "auto"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    random_state: Any = None
    warm_start: bool = False
    verbose: int = 0
    verbose_interval: int = 10
    accelerate: bool = True
    noise: bool | Literal["auto"] = "auto"
    weight_prior: float = 0.0
    fixed: str | Collection[str] | Mapping[str, Any] | None = None
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None

    def check_parameters(self) -> None:
        parameters.check_parameters(self)

    def fit_engine(
        self, engine: Engine, names: Names, labels: Any = None, earlier: FittedMixture | None = None
    ) -> Estimate:
        """From any partition in `labels`, or carrying on from an `earlier` model."""
        count, covariance_type = self.n_components, self.covariance_type
        settings = parameters.settings_of(self, count, covariance_type)
        profile, rng = profile_for(self, engine, names)
        given = self._given(engine.n_columns, labels)
        if settings.fixed is not None and not earlier:
            _check_has_values(settings.fixed, given)
        with watching_runs(self.verbose, self.verbose_interval) as watch:
            fitter = Fitter(profile, settings, rng, watch)
            fit = fitter.resume(as_fit(earlier)) if earlier else fitter.fit(given)
        model = as_model(fitter.em, fit, covariance_type, profile)
        if self.reg_covar != "auto":
            return Estimate(model)
        return Estimate(model, degeneracies(profile, names, count, settings.kind.has_correlations))

    def _given(self, d: int, labels: Any) -> Given:
        count, given = self.n_components, Given(labels=labels)
        if self.weights_init is not None:
            given = given._replace(weights=proportions(self.weights_init, count))
        if self.means_init is not None:
            given = given._replace(means=float_array(self.means_init, (count, d), "means"))
        if self.precisions_init is not None:
            check("a fit from precisions_init", "covariance_type", self.covariance_type, FAMILY)
            precisions = layouts.definite_matrices(
                self.precisions_init, self.covariance_type, count, d, "precision"
            )
            given = given._replace(covariances=layouts.inverses(precisions))
        return given


def profile_for(spec: Any, engine: Engine, names: Names) -> tuple[DataProfile, np.random.Generator]:
    """For a specification of one size and one covariance type."""
    count, covariance_type = spec.n_components, spec.covariance_type
    check_fittable(engine, names, count, covariance_type, vars(spec).get("rank"))
    rng = parameters.generator(spec.random_state)
    return DataProfile(engine, kind_named(covariance_type).shape(count, engine.n_columns), rng), rng


def _check_has_values(fixed: Array, given: Given) -> None:
    """A start that we chose from the data is nothing to hold."""
    for name, start, held, values in zip(FIXABLE, _STARTS, fixed.T, given, strict=False):
        if held.any() and values is None and given.labels is None:
            raise ValueError(
                f"fixed holds the {name} at their starting values, so give {start} or init_labels."
            )
