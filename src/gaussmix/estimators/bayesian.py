"""The variational mixture, which finds its own number of clusters."""

from typing import Any, Literal, Self

import numpy as np

from gaussmix.estimators import layouts
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.progress import watching_runs
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import (
    check_not_singular,
    unchanged_on_failure,
    warn_about_data,
)
from gaussmix.estimators.validation.inputs import start_labels
from gaussmix.fitting.em.loop import RunResult
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.tasks.variational import ChosenPriors, VariationalProcedure
from gaussmix.model.components.gaussian.families import ALIASES
from gaussmix.model.components.gaussian.mixture import LOG_2PI, Mixture
from gaussmix.model.components.gaussian.variational import Priors, expected_log_weights, vagueness


class BayesianGaussianMixture(BaseMixture):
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
    accelerate, n_jobs, device
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_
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

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.accelerate = accelerate
        self.n_jobs = n_jobs
        self.device = device

    def fit(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, init_labels: Any = None
    ) -> Self:
        """As `GaussianMixture.fit`. From `init_labels`, no component is merged, split or moved."""
        optional = parameters.POSITIVE | parameters.NONE
        parameters.check_parameters(
            self,
            covariance_type=parameters.one_of(*ALIASES),
            weight_concentration_prior_type=parameters.one_of(
                "dirichlet_process", "dirichlet_distribution"
            ),
            weight_concentration_prior=optional,
            mean_precision_prior=optional,
            degrees_of_freedom_prior=optional,
        )
        resuming = self.warm_start and self.__sklearn_is_fitted__() and init_labels is None
        with unchanged_on_failure(self):
            profile, rng = self._profile(X, sample_weight, reset=not resuming)
            labels = start_labels(init_labels, profile.engine, self.n_components)
            chosen, constant = self._chosen_priors(), _rows_constant(profile)
            with watching_runs(self.verbose, self.verbose_interval) as watch:
                procedure = VariationalProcedure(profile, self._settings(), rng, watch)
                if resuming:
                    self._check_resumable()
                    kept = (
                        old if new is None else new
                        for new, old in zip(chosen, self._priors, strict=True)
                    )
                    climb = procedure.resume(
                        Priors._make(kept), self._moments, self.lower_bound_ - constant
                    )
                else:
                    climb = procedure.fit(chosen, labels)
            check_not_singular(climb.status)
        self._adopt_posterior(climb, profile)
        self._record_climb(climb.status, [bound + constant for bound in climb.trace], 1.0)
        if self.reg_covar == "auto":
            warn_about_data(self, profile, 1, self._family.is_diagonal)
        self._warn_if_unconverged()
        return self

    def _responsible(self) -> Mixture:
        clusters = self._clusters()
        count, _, d = clusters.shape
        concentrations = np.array(self.weight_concentration_, float, ndmin=2)
        if concentrations.shape[1] != count or len(self.mean_precision_) != count:
            raise ValueError("The posterior's attributes do not all describe the same components.")
        offsets, freedoms = np.empty(count), np.broadcast_to(self.degrees_of_freedom_, count)
        expected_log_weights(len(concentrations) == 2, concentrations, offsets)
        offsets += [
            vagueness(*pair, d) for pair in zip(freedoms, self.mean_precision_, strict=True)
        ]
        unweighted = clusters.reweighted(np.ones(count))
        return clusters._replace(constants=unweighted.constants + offsets)

    def _chosen_priors(self) -> ChosenPriors:
        d, kind = self.n_features_in_, self.covariance_type
        freedom, mean, scatter = (
            self.degrees_of_freedom_prior,
            self.mean_prior,
            self.covariance_prior,
        )
        if freedom is not None and freedom <= d - 1:
            raise ValueError(
                "The parameter 'degrees_of_freedom_prior' should be greater than "
                f"{d - 1}, but got {freedom:.3f}."
            )
        if mean is not None:
            mean = parameters.float_array(mean, (d,), "means")
        if scatter is not None:
            shape = layouts.public_shape(kind, 1, d)
            one = parameters.float_array(
                scatter, shape[kind != "tied" :], f"{kind} covariance_prior"
            )
            scatter = layouts.definite_matrices(one.reshape(shape), kind, 1, d, "precision")[
                0
            ].copy()
        concentration, precision, freedom = (
            None if number is None else float(number)
            for number in (self.weight_concentration_prior, self.mean_precision_prior, freedom)
        )
        stick_breaking = self.weight_concentration_prior_type == "dirichlet_process"
        return ChosenPriors(stick_breaking, concentration, mean, precision, freedom, scatter)

    def _adopt_posterior(self, climb: RunResult, profile: DataProfile) -> None:
        rule, priors, tied = climb.rule, climb.rule.priors, self.covariance_type == "tied"
        self._adopt(climb.mixture, self.n_components)
        self._adopt_priors(priors)
        self._moments = climb.moments
        self._n_rows = profile.counted_rows
        first, second = rule.concentrations
        self.weight_concentration_ = (first, second) if priors.stick_breaking else first
        self.mean_precision_ = rule.mean_precisions
        self.degrees_of_freedom_ = rule.degrees_of_freedom[0] if tied else rule.degrees_of_freedom

    def _adopt_priors(self, priors: Priors) -> None:
        self._priors, tied = priors, self.covariance_type == "tied"
        self.weight_concentration_prior_ = priors.concentration
        self.mean_prior_, self.mean_precision_prior_ = priors.mean, priors.mean_precision
        self.degrees_of_freedom_prior_ = priors.degrees_of_freedom
        scatter = layouts.to_public(priors.scatter[None], self.covariance_type)
        self.covariance_prior_ = scatter if tied else scatter[0]


def _rows_constant(profile: DataProfile) -> float:
    """What scikit-learn leaves out of its bound for the rows, and so we do."""
    return profile.extent.total_weight * profile.engine.n_columns * LOG_2PI / 2
