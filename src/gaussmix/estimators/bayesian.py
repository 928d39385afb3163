"""The variational mixture, which finds its own number of clusters."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np

from gaussmix._files import StrPath
from gaussmix.estimators.adapter import warn_if_unconverged
from gaussmix.estimators.gaussian import ConditionableMixture
from gaussmix.estimators.scikit_learn import PEERS
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import unchanged_on_failure, warn_about_data
from gaussmix.estimators.validation.inputs import start_labels
from gaussmix.fitting.models import as_variational_model, rows_constant
from gaussmix.fitting.progress import watching_runs
from gaussmix.fitting.tasks.variational import ChosenPriors, VariationalFitter
from gaussmix.model.arguments import NONE, POSITIVE, float_array, one_of
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.components.gaussian.families import ALIASES
from gaussmix.model.components.gaussian.variational import Priors
from gaussmix.model.fitted import FittedMixture, Posterior


@PEERS[1].register
@dataclass(eq=False, repr=False)
class BayesianGaussianMixture(ConditionableMixture):
    """A Gaussian mixture by variational inference. It stands in for scikit-learn's class.

    Components that the data do not support are emptied, but keep their slots. Scores and samples
    come from the Gaussian mixture of the fitted attributes; `predict_proba` is variational.

    Parameters
    ----------
    n_components : int
        The most clusters to allow.
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float, optional
        Stop when the total bound changes by less than this. The default is `GaussianMixture`'s.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, optional
        1 / n_components by default. Larger values favour more clusters.
    mean_precision_prior : float, optional
        By default a typical cluster's variance over the whole table's.
    mean_prior : array of shape (d,), optional
        The table's mean by default.
    degrees_of_freedom_prior : float, optional
        2 (d + 1) by default, or d for one component.
    covariance_prior : array shaped like one component's covariance, optional
        By default a typical cluster's covariance times the degrees of freedom.
    reg_covar, max_iter, n_init, init_params, random_state, warm_start, verbose, verbose_interval
        As in `GaussianMixture`.
    accelerate, weights_are, n_jobs, device
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_, model_
        As in `GaussianMixture`.
    lower_bound_, lower_bounds_
        The variational bound, summed over the rows, without its constant terms.
    weight_concentration_ : array of shape (K,), or a pair of them for the Dirichlet process
    mean_precision_ : array of shape (K,)
    degrees_of_freedom_ : array of shape (K,), or a float for "tied"
    weight_concentration_prior_, mean_precision_prior_, mean_prior_, degrees_of_freedom_prior_
        The priors used.
    covariance_prior_
        The prior used.
    """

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

    def fit(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, init_labels: Any = None
    ) -> Self:
        """As `GaussianMixture.fit`. From `init_labels`, no component is merged, split or moved."""
        optional = POSITIVE | NONE
        parameters.check_parameters(
            self,
            covariance_type=one_of(*ALIASES),
            weight_concentration_prior_type=one_of("dirichlet_process", "dirichlet_distribution"),
            weight_concentration_prior=optional,
            mean_precision_prior=optional,
            degrees_of_freedom_prior=optional,
        )
        resuming = self.warm_start and self.__sklearn_is_fitted__() and init_labels is None
        with unchanged_on_failure(self):
            profile, rng = self._profile(X, sample_weight, reset=not resuming)
            labels = start_labels(init_labels, profile.engine, self.n_components)
            settings = parameters.settings_of(self, self.n_components, self.covariance_type)
            chosen = self._chosen_priors()
            with watching_runs(self.verbose, self.verbose_interval) as watch:
                procedure = VariationalFitter(profile, settings, rng, watch)
                if resuming and self._prior and self._moments:
                    pairs = zip(chosen, self._prior, strict=True)
                    priors = Priors._make(old if new is None else new for new, old in pairs)
                    previous = self._resumable().lower_bound - rows_constant(profile)
                    run = procedure.resume(priors, self._moments, previous)
                else:
                    run = procedure.fit(chosen, labels)
            self._adopt(model := as_variational_model(run, self.covariance_type, profile))
        if self.reg_covar == "auto":
            warn_about_data(self, profile, 1, not model.component_kind.has_correlations)
        warn_if_unconverged(model)
        return self

    def save(self, path: StrPath) -> None:
        """As `GaussianMixture.save`."""
        if self.model_.prior is None:
            raise ValueError("Attributes that were set by hand have no prior to save with them.")
        super().save(path)

    def _chosen_priors(self) -> ChosenPriors:
        d, kind = self.n_features_in_, self.covariance_type
        freedom, mean = self.degrees_of_freedom_prior, self.mean_prior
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

    def _posterior(self) -> Posterior | None:
        if "mean_precision_" not in vars(self):  # Only the components were set, by hand.
            return None
        arrays = self.weight_concentration_, self.mean_precision_, self.degrees_of_freedom_
        return Posterior(*(np.array(each, float) for each in arrays))

    def _adopt(self, model: FittedMixture) -> None:
        if (prior := model.prior) is None or model.posterior is None:
            raise ValueError("This model is not variational: GaussianMixture takes it.")
        super()._adopt(model)
        concentration, self.mean_precision_, freedom = map(np.array, model.posterior)
        self.weight_concentration_ = tuple(concentration) if prior.stick_breaking else concentration
        self.degrees_of_freedom_ = freedom[()]  # a scalar if tied
        self.weight_concentration_prior_ = prior.concentration
        self.mean_prior_, self.mean_precision_prior_ = prior.mean, prior.mean_precision
        self.degrees_of_freedom_prior_ = prior.degrees_of_freedom
        scatter = layouts.to_public(prior.scatter[None], model.covariance_type)
        self.covariance_prior_ = scatter if model.covariance_type == "tied" else scatter[0]
