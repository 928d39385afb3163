"""The maximum-likelihood mixture."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gaussmix.engines import queries
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.scikit_learn import PEERS
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.checks import naming_cells
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.specs.mixture import MixtureSpec
from gaussmix.fitting.streaming import streamed
from gaussmix.model.arguments import FAMILY, check, float_array, proportions
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.fitted import FittedMixture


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
class GaussianMixture(ConditionableMixture, MixtureSpec):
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

    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn from one more batch of a stream, by one step of online EM.

        The first batch is fitted in full. Shuffled rows give the best fit.
        """
        self.check_parameters()
        first = not self.__sklearn_is_fitted__()
        if first:
            self.fit(X, sample_weight=sample_weight)
        model = self._resumable()
        settings = parameters.settings_of(self, self.n_components, self.covariance_type)
        with naming_cells(model.columns):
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
