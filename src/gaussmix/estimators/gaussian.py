"""The maximum-likelihood mixture."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np

from gaussmix.engines import queries
from gaussmix.engines.base import Engine
from gaussmix.estimators.adapter import warn_if_unconverged
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.scikit_learn import PEERS
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import unchanged_on_failure, warn_about_data
from gaussmix.estimators.validation.host import naming_cells
from gaussmix.estimators.validation.inputs import open_engine, start_labels
from gaussmix.fitting.fit import Fitter
from gaussmix.fitting.models import as_fit, as_model
from gaussmix.fitting.progress import watching_runs
from gaussmix.fitting.starts.given import Given
from gaussmix.fitting.streaming import streamed
from gaussmix.model.arguments import FAMILY, check, float_array, proportions
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.fixed import FIXABLE
from gaussmix.model.statistics import Array

_STARTS = "weights_init", "means_init", "precisions_init"  # of what is `FIXABLE`


class ConditionableMixture(BaseMixture):
    """A mixture of some of the columns is a `GaussianMixture`, however the whole was fitted."""

    def marginal(self, columns: Any) -> "GaussianMixture":
        """The fitted mixture of some of the columns, given by name or by position."""
        return self._derived(self.model_.marginal(columns))

    def conditional(self, values: Mapping[Any, float], noise: bool = True) -> "GaussianMixture":
        """The fitted mixture of the other columns, given {column name or position: value}.

        Parameters
        ----------
        noise : bool
            False leaves out any noise component, which spans the range of the outliers and so
            can set the quantiles.
        """
        return self._derived(self.model_.conditional(dict(values), noise))

    def _derived(self, model: FittedMixture) -> "GaussianMixture":
        # With this model's seed, all would draw alike.
        seed = None if self.random_state is None else int(self._next_generator().integers(2**63))
        machine = {"n_jobs": self.n_jobs, "device": self.device}
        return GaussianMixture.from_model(model, random_state=seed, **machine)


@PEERS[0].register
@dataclass(eq=False, repr=False)
class GaussianMixture(ConditionableMixture):
    """A Gaussian mixture fitted by EM. It stands in for scikit-learn's class of the same name.

    NaN and masked cells are blanks, which every method handles exactly.

    Parameters
    ----------
    n_components : int
    covariance_type : str
        "full", "tied", "diag", "spherical", or one of the 14 three-letter families such as "VEV".
        On many columns, "lowrank": a few directions for each component, and a shared residual.
    rank : int or "auto"
        How many directions, for "lowrank". "auto" chooses up to 16 from the rows.
    tol : float, optional
        Stop when the mean log-likelihood changes by less than this. By default, stop within
        max(0.1, n / 1e6) nat, in total, of the optimum, or with p > 100 parameters once a pass
        gains under (p − 100) / 4 nats.
    reg_covar : float or "auto"
        A number is added to every variance. "auto" steadies only the covariances that need it,
        in a way that does not depend on the units.
    max_iter : int
        The most passes over the rows in the final run.
    n_init : int
        How many times to start. The default search seldom needs more than one.
    init_params : str
        "auto" joins k-means cells, and searches further if that leaves a component to spare.
        "kmeans", "k-means++", "random" and "random_from_data" make one start each.
    weights_init : array of shape (K,), optional
    means_init : array of shape (K, d), optional
        Component i starts at mean i.
    precisions_init : array shaped like `precisions_`, optional
    random_state : int, RandomState or Generator, optional
    warm_start : bool
        Carry on from the last fit. With `max_iter` under 20, each pass is one plain step of EM.
    verbose : int
        1 shows a progress bar on standard error; 2 adds the change in the objective.
    verbose_interval : int
        Iterations between updates of the bar's text.
    accelerate : bool
        Extrapolate EM's steps, keeping only those that raise the objective.
    noise : bool or "auto"
        Add a broad background component. "auto" does so when a few rows lie far beyond any
        plausible tail.
    weight_prior : float
        Pseudo-counts for each component's weight: (n_k + a) / (n + K a).
    fixed : str, list of str or dict, optional
        Any of "weights", "means" and "covariances", to hold at their starting values. A dict such
        as {"means": [0, 2]} holds them for those components only. The values come from the
        matching `*_init` parameter, or from `init_labels`.
    weights_are : {"auto", "counts", "relative"}
        How to read `sample_weight`. A count of 2 is the row twice. Relative weights stand for
        their effective number of rows, (Σw)² / Σw². "auto" takes whole numbers for counts.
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
        For "lowrank" they are worked out each time they are read.
    loadings_ : array of shape (K, d, rank)
    residual_variances_ : array of shape (d,)
        Only for "lowrank". Covariance k is loadings_[k] @ loadings_[k].T, plus these on its
        diagonal.
    noise_weight_ : float
        The share of the density that is background; 0 without a noise component.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The objective per row at the last pass: the log-likelihood, less any penalty.
    lower_bounds_ : list of float
        The same after each pass.
    n_parameters_ : int
    model_ : FittedMixture
        All of these as one plain value.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,)
        Only if X had column names.
    """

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
        check(cls.__name__, "covariance_type", covariance_type, FAMILY)
        components = Mixture.of(
            proportions(weights, count),
            float_array(means, (count, d), "means"),
            layouts.definite_matrices(covariances, covariance_type, count, d, "covariance"),
        )
        return cls.from_model(FittedMixture(components, covariance_type, options=options))

    def fit(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, init_labels: Any = None
    ) -> Self:
        """Fit the mixture to the rows of X, of shape (n, d). y is ignored.

        Parameters
        ----------
        sample_weight : array of shape (n,), optional
            Counts, or relative weights: see `weights_are`.
        init_labels : array of shape (n,), optional
            Start from this partition into K groups, numbered in sorted order. -1 leaves a row out.
        """
        parameters.check_parameters(self)
        settings = parameters.settings_of(self, self.n_components, self.covariance_type)
        resuming = self.warm_start and self.__sklearn_is_fitted__() and init_labels is None
        with unchanged_on_failure(self):
            profile, rng = self._profile(X, sample_weight, reset=not resuming)
            given = self._given(profile.engine, init_labels)
            if settings.fixed is not None and not resuming:
                _check_has_values(settings.fixed, given)
            with watching_runs(self.verbose, self.verbose_interval) as watch:
                fitter = Fitter(profile, settings, rng, watch)
                fit = fitter.resume(as_fit(self._resumable())) if resuming else fitter.fit(given)
            self._adopt(model := as_model(fitter.em, fit, self.covariance_type, profile))
        if self.reg_covar == "auto":
            warn_about_data(
                self, profile, self.n_components, not model.component_kind.has_correlations
            )
        warn_if_unconverged(model)
        return self

    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn from one more batch of a stream, by one step of online EM.

        The first batch is fitted in full. Shuffled rows give the best fit.
        """
        parameters.check_parameters(self)
        first = not self.__sklearn_is_fitted__()
        if first:
            self.fit(X, sample_weight=sample_weight)
        model = self._resumable()
        settings = parameters.settings_of(self, self.n_components, self.covariance_type)
        with naming_cells(self):
            batch = open_engine(self, X, sample_weight, reset=False)
            self._adopt(streamed(model, batch, settings, learn=not first))
        return self

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on these rows. Lower is better."""
        return self._ask(queries.criteria, X, sample_weight).aic

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        return self._ask(queries.criteria, X, sample_weight).bic

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """The integrated completed likelihood: BIC plus a cost for overlap. Lower is better."""
        return self._ask(queries.criteria, X, sample_weight, classified=True).icl

    @property
    def n_parameters_(self) -> int:
        return self.model_.n_parameters

    def _n_parameters(self) -> int:
        """Private in scikit-learn, but its users call it for want of `n_parameters_`."""
        return self.n_parameters_

    def _given(self, engine: Engine, init_labels: Any) -> Given:
        count, d = self.n_components, engine.n_columns
        given = Given(labels=start_labels(init_labels, engine, count))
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


def _check_has_values(fixed: Array, given: Given) -> None:
    """A start that we chose from the data is nothing to hold."""
    for name, start, held, values in zip(FIXABLE, _STARTS, fixed.T, given, strict=False):
        if held.any() and values is None and given.labels is None:
            raise ValueError(
                f"fixed holds the {name} at their starting values, so give {start} or init_labels."
            )
