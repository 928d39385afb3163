"""Up to K components by variational inference. `BayesianGaussianMixture` describes the options."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from gaussmix.engines.base import Engine
from gaussmix.fitting.checks import Estimate, Names, degeneracies
from gaussmix.fitting.models import as_variational_model, rows_constant
from gaussmix.fitting.progress import watching_runs
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.specs.mixture import profile_for
from gaussmix.fitting.tasks.variational import ChosenPriors, VariationalFitter
from gaussmix.model.arguments import NONE, POSITIVE, float_array, one_of
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.components.gaussian.families import ALIASES
from gaussmix.model.components.gaussian.variational import Priors
from gaussmix.model.fitted import FittedMixture


@dataclass(eq=False, repr=False)
class VariationalSpec:
    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "full"
    tol: float | None = None
    reg_covar: float | Literal["auto"] = "auto"
    max_iter: int = 1000
    n_init: int = 1
    init_params: str = "auto"
    weight_concentration_prior_type: str = "dirichlet_process"
    weight_concentration_prior: float | None = None
    mean_precision_prior: float | None = None
    mean_prior: Any = None
    degrees_of_freedom_prior: float | None = None
    covariance_prior: Any = None
    random_state: Any = None
    warm_start: bool = False
    verbose: int = 0
    verbose_interval: int = 10
    accelerate: bool = True
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None

    def check_parameters(self) -> None:
        optional = POSITIVE | NONE
        parameters.check_parameters(
            self,
            covariance_type=one_of(*ALIASES),
            weight_concentration_prior_type=one_of("dirichlet_process", "dirichlet_distribution"),
            weight_concentration_prior=optional,
            mean_precision_prior=optional,
            degrees_of_freedom_prior=optional,
        )

    def fit_engine(
        self, engine: Engine, names: Names, labels: Any = None, earlier: FittedMixture | None = None
    ) -> Estimate:
        """From any partition in `labels`, or carrying on from an `earlier` model."""
        profile, rng = profile_for(self, engine, names)
        settings = parameters.settings_of(self, self.n_components, self.covariance_type)
        chosen = self._chosen_priors(engine.n_columns)
        with watching_runs(self.verbose, self.verbose_interval) as watch:
            fitter = VariationalFitter(profile, settings, rng, watch)
            if earlier and earlier.prior and earlier.moments:
                pairs = zip(chosen, earlier.prior, strict=True)
                priors = Priors._make(old if new is None else new for new, old in pairs)
                previous = earlier.lower_bound - rows_constant(profile)
                run = fitter.resume(priors, earlier.moments, previous)
            else:
                run = fitter.fit(chosen, labels)
        model = as_variational_model(run, self.covariance_type, profile)
        if self.reg_covar != "auto":
            return Estimate(model)
        return Estimate(model, degeneracies(profile, names, 1, settings.kind.has_correlations))

    def _chosen_priors(self, d: int) -> ChosenPriors:
        kind, freedom, mean = self.covariance_type, self.degrees_of_freedom_prior, self.mean_prior
        if freedom is not None and freedom <= d - 1:
            raise ValueError(
                "The parameter 'degrees_of_freedom_prior' should be greater than "
                f"{d - 1}, but got {freedom:.3f}."
            )
        if mean is not None:
            mean = float_array(mean, (d,), "means")
        if (scatter := self.covariance_prior) is not None:
            shape = layouts.public_shape(kind, 1, d)
            one = float_array(scatter, shape[kind != "tied" :], f"{kind} covariance_prior")
            matrices = layouts.definite_matrices(one.reshape(shape), kind, 1, d, "precision")
            scatter = matrices[0].copy()
        concentration, precision, freedom = (
            None if number is None else float(number)
            for number in (self.weight_concentration_prior, self.mean_precision_prior, freedom)
        )
        stick_breaking = self.weight_concentration_prior_type == "dirichlet_process"
        return ChosenPriors(stick_breaking, concentration, mean, precision, freedom, scatter)
