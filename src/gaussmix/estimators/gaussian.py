"""The maximum-likelihood mixture."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.estimators import layouts
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.progress import watching_runs
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import (
    check_not_singular,
    unchanged_on_failure,
    warn_about_data,
)
from gaussmix.estimators.validation.fixed import check_has_values, fixed_mask
from gaussmix.estimators.validation.host import naming_cells
from gaussmix.estimators.validation.inputs import open_engine, start_labels
from gaussmix.fitting.em import streaming
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.em.streaming import Stream
from gaussmix.fitting.fit import Procedure, Settings
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.starts.given import Given
from gaussmix.model.components.gaussian.m_step import n_parameters
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.criteria import Criteria
from gaussmix.model.regularisation import Regulariser


class GaussianMixture(BaseMixture):
    """A Gaussian mixture fitted by EM. It stands in for scikit-learn's class of the same name.

    NaN and masked cells are blanks, which every method handles exactly.

    Parameters
    ----------
    n_components : int
    covariance_type : str
        "full", "tied", "diag", "spherical", or one of the 14 three-letter families such as "VEV".
    tol : float, optional
        Stop when the mean log-likelihood changes by less than this. By default, stop within
        max(0.1, n / 1e6) nat, in total, of the optimum.
    reg_covar : float or "auto"
        A number is added to every variance. "auto" guards only the covariances that need it,
        in a way that does not depend on the units.
    max_iter : int
        The most passes over the rows in the final climb.
    n_init : int
        How many times to start. The default search seldom needs more than one.
    init_params : str
        "auto" tries several starts and repairs the best. "kmeans", "k-means++", "random" and
        "random_from_data" make one start each.
    weights_init : array of shape (K,), optional
    means_init : array of shape (K, d), optional
        Component i starts at mean i.
    precisions_init : array shaped like `precisions_`, optional
    random_state : int, RandomState or Generator, optional
    warm_start : bool
        Carry on from the last fit.
    verbose : int
        1 shows a progress bar on standard error; 2 adds the change in the objective.
    verbose_interval : int
        Iterations between updates of the bar's text.
    accelerate : bool
        Extrapolate EM's steps, keeping only the leaps that raise the objective.
    noise : bool or "auto"
        Add a broad background component. "auto" does so when a few rows lie far beyond any
        plausible tail.
    weight_prior : float
        Imaginary rows for each component's weight: (n_k + a) / (n + K a).
    fixed : str, list of str or dict, optional
        Any of "weights", "means" and "covariances", to hold at their starting values. A dict such
        as {"means": [0, 2]} holds them for those components only. The values come from the
        matching `*_init` parameter, or from `init_labels`.
    n_jobs : int, optional
        Threads; by default all that the process may use. It never changes the result.
    device : str, optional
        "cuda" moves host data to the GPU. By default, rows are processed where they lie.

    Attributes
    ----------
    weights_ : array of shape (K,)
        They sum to 1, with or without noise.
    means_ : array of shape (K, d)
    covariances_, precisions_, precisions_cholesky_ : array
        Of shape (d, d) for "tied", (K, d) for "diag", (K,) for "spherical", else (K, d, d).
    noise_weight_ : float
        The share of the density that is background; 0 without a noise component.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The objective per row at the last pass: the log-likelihood, less any penalty.
    lower_bounds_ : list of float
        The same after each pass.
    n_parameters_ : int
    n_features_in_ : int
    feature_names_in_ : array of shape (d,)
        Only if X had column names.
    """

    _stream: Stream | None = None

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
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        noise: bool | Literal["auto"] = "auto",
        weight_prior: float = 0.0,
        fixed: str | Collection[str] | Mapping[str, Any] | None = None,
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
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.accelerate = accelerate
        self.noise = noise
        self.weight_prior = weight_prior
        self.fixed = fixed
        self.n_jobs = n_jobs
        self.device = device

    @classmethod
    def from_parameters(
        cls,
        weights: Any,
        means: Any,
        covariances: Any,
        covariance_type: str = "full",
        **options: Any,
    ) -> Self:
        """A fitted mixture with these parameters, shaped like the attributes.

        Other options, such as `random_state`, go to the constructor.
        """
        if np.ndim(means) != 2:
            raise ValueError(f"means should have the shape (K, d), but got {np.shape(means)}")
        count, d = np.shape(means)
        model = cls(count, covariance_type=covariance_type, **options)
        parameters.check_parameters(model)
        mixture = Mixture.of(
            parameters.proportions(weights, count),
            parameters.float_array(means, (count, d), "means"),
            layouts.definite_matrices(covariances, covariance_type, count, d, "covariance"),
        )
        model._adopt_parameters(mixture)
        return model

    def fit(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, init_labels: Any = None
    ) -> Self:
        """Fit the mixture to the rows of X, of shape (n, d). y is ignored.

        Parameters
        ----------
        sample_weight : array of shape (n,), optional
            Frequencies: a weight of 2 is the row twice.
        init_labels : array of shape (n,), optional
            Start from this partition into K groups, numbered in sorted order. -1 leaves a row out.
        """
        parameters.check_parameters(self)
        resuming = self.warm_start and self.__sklearn_is_fitted__() and init_labels is None
        with unchanged_on_failure(self):
            profile, rng = self._profile(X, sample_weight, reset=not resuming)
            self._fit_profile(profile, rng, init_labels, resuming)
        if self.reg_covar == "auto":
            warn_about_data(self, profile, self.n_components, self._family.is_diagonal)
        self._warn_if_unconverged()
        return self

    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn from one more batch of a stream, by one step of online EM.

        The first batch is fitted in full, so it should show every cluster. Shuffle the rows.
        """
        parameters.check_parameters(self)
        first = not self.__sklearn_is_fitted__()
        if first:
            self.fit(X, sample_weight=sample_weight)
        self._check_resumable()
        mixture, settings = self._density(), self._settings()
        with naming_cells(self):
            batch = open_engine(self, X, sample_weight, reset=False)
            profile = DataProfile(batch, mixture.shape, np.random.default_rng(0))
        self._stream = streaming.resumed(self._stream, mixture, self._n_rows, profile, settings)
        if not first:
            em = self._em(self._stream.regulariser)
            stream, fit = streaming.step(em, self._stream, mixture, batch)
            self._adopt_fit(fit, batch.extent.total_weight, 1.0)
            self._stream, self._n_rows = stream, stream.moments.counts.sum() / profile.row_weight
        return self

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on these rows. Lower is better."""
        return self._evidence(X, sample_weight).aic

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        return self._evidence(X, sample_weight).bic

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """The integrated completed likelihood: BIC plus a cost for overlap. Lower is better."""
        return self._evidence(X, sample_weight, classified=True).icl

    @property
    def n_parameters_(self) -> int:
        count, d = np.shape(self.means_)
        return n_parameters(self._family, count, d, self._noise is not None, fixed_mask(self))

    def _n_parameters(self) -> int:
        """Private in scikit-learn, but its users call it for want of `n_parameters_`."""
        return self.n_parameters_

    def _evidence(self, X: Any, sample_weight: Any, classified: bool = False) -> Criteria:
        mixture = self._density()
        with naming_cells(self):
            engine = open_engine(self, X, sample_weight, reset=False)
            if not classified:
                return Criteria(*engine.log_likelihood(mixture), self.n_parameters_)
            total, weight, hard = engine.likelihoods_of_each([mixture])[0]
        return Criteria(total, weight, self.n_parameters_, hard)

    def _settings(self) -> Settings:
        noise: Any = "auto" if self.noise == "auto" else bool(self.noise)
        own = {
            "noise": noise,
            "weight_prior": float(self.weight_prior),
            "fixed": fixed_mask(self),
        }
        return replace(super()._settings(), **own)

    def _em(self, regulariser: Regulariser) -> EM:
        """EM that carries on from the fitted model."""
        return EM(
            self._family, regulariser, self._noise, float(self.weight_prior), fixed_mask(self)
        )

    def _given(self, engine: Engine, init_labels: Any) -> Given:
        count, d = self.n_components, engine.n_columns
        given = Given(labels=start_labels(init_labels, engine, count))
        if self.weights_init is not None:
            given = given._replace(weights=parameters.proportions(self.weights_init, count))
        if self.means_init is not None:
            given = given._replace(
                means=parameters.float_array(self.means_init, (count, d), "means")
            )
        if self.precisions_init is not None:
            precisions = layouts.definite_matrices(
                self.precisions_init, self.covariance_type, count, d, "precision"
            )
            given = given._replace(covariances=layouts.inverses(precisions))
        return given

    def _earlier_fit(self) -> Fit:
        self._check_resumable()
        mixture, previous = self._density(), getattr(self, "lower_bound_", -np.inf)
        moments = self._clusters().moments(1.0)
        return Fit(mixture, moments, previous, Status.CONVERGED, [], np.zeros(mixture.shape[0]))

    def _fit_profile(
        self,
        profile: DataProfile,
        rng: np.random.Generator,
        init_labels: Any = None,
        resuming: bool = False,
    ) -> Self:
        given, settings = self._given(profile.engine, init_labels), self._settings()
        if settings.fixed is not None and not resuming:
            check_has_values(settings.fixed, given)
        with watching_runs(self.verbose, self.verbose_interval) as watch:
            procedure = Procedure(profile, settings, rng, watch)
            fit = procedure.resume(self._earlier_fit()) if resuming else procedure.fit(given)
        return self._adopt_fit(fit, profile.extent.total_weight, profile.row_weight)

    def _adopt_fit(self, fit: Fit, total_weight: float, row_weight: float) -> Self:
        check_not_singular(fit.status)
        self._adopt_parameters(fit.mixture)
        self._n_rows = total_weight / row_weight
        self._record_climb(fit.status, fit.trace, total_weight)
        return self

    def _adopt_parameters(self, mixture: Mixture) -> None:
        self.n_features_in_, self._stream = mixture.shape[2], None
        self._adopt(mixture, self.n_components)
        self._record_climb(Status.CONVERGED, [], 1.0)
