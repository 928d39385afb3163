"""What every fitted mixture can do, whichever way it was fitted."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gaussmix.engines.base import Output
from gaussmix.engines.cpu.draws import draw, elementwise
from gaussmix.estimators import layouts
from gaussmix.estimators.model_files import Saveable
from gaussmix.estimators.summary import Summary, describe_mixture
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import AcceptsBlanks, check_fittable
from gaussmix.estimators.validation.columns import column_positions, feature_names
from gaussmix.estimators.validation.host import naming_cells
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.fit import Settings
from gaussmix.fitting.profile import DataProfile
from gaussmix.model import distribution
from gaussmix.model.components.gaussian.families import ALIASES, Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array
from gaussmix.model.tails import solid_clusters, tail_limits

if TYPE_CHECKING:
    from gaussmix.estimators.gaussian import GaussianMixture


class BaseMixture(Saveable, AcceptsBlanks, DensityMixin, BaseEstimator):
    """The public attributes are read on each call, so a model can be edited through them.

    As in scikit-learn, scoring reads `precisions_cholesky_` and sampling `covariances_`.
    """

    n_components: int
    covariance_type: str
    random_state: Any
    tol: float | None
    reg_covar: float | str
    max_iter: int
    n_init: int
    init_params: str
    accelerate: bool
    n_jobs: int | None
    n_features_in_: int

    noise_weight_ = 0.0
    _noise: Mixture | None = None
    _n_rows = np.inf  # behind the estimates
    _fitted_type: str | None = None
    _n_draws = 0

    def predict(self, X: Any) -> Any:
        """Each row's most probable component, as an integer array of shape (n,)."""
        return self._evaluate(X, self._responsible(), Output.LABELS)

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of belonging to each component, of shape (n, K)."""
        return self._evaluate(X, self._responsible(), Output.RESPONSIBILITIES)

    def fit_predict(self, X: Any, y: Any = None, **fit_arguments: Any) -> Any:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, y, **fit_arguments).predict(X)

    def score_samples(self, X: Any) -> Any:
        """The log-density of each row's observed cells, of shape (n,)."""
        return self._evaluate(X, self._density(), Output.LOG_DENSITY)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        mixture = self._density()
        with naming_cells(self):
            total, weight = open_engine(self, X, sample_weight, reset=False).log_likelihood(mixture)
        return total / weight

    def impute(self, X: Any) -> Any:
        """X as an array, with each blank replaced by its mean given the row's other cells.

        The noise plays no part: its mean is the middle of a range that the outliers set.
        """
        return self._evaluate(X, self._clusters(), Output.COMPLETED)

    def is_outlier(self, X: Any, rate: float = 0.001) -> Any:
        """Which rows lie beyond the tail of every component, as booleans of shape (n,).

        A component that only holds stray rows does not count.

        Parameters
        ----------
        rate : float
            At most this share of new rows from the clusters are flagged.
        """
        parameters.check("is_outlier", "rate", rate, parameters.FRACTION)
        clusters, rows = solid_clusters(self._clusters(), self._n_rows, thickest_haze=20)
        limits = tail_limits(self._family, rows, clusters.shape[2], rate)
        return self._evaluate(X, clusters, Output.REMOTENESS, limits) > 1

    def sample(self, n_samples: int = 1, component: int | None = None) -> tuple[Array, Array]:
        """Draw independent rows: new ones on each call, and the same series for the same seed.

        Parameters
        ----------
        component : int, optional
            Draw from this component alone.

        Returns
        -------
        X : array of shape (n_samples, d)
        y : array of shape (n_samples,)
            Each row's component, or -1 for the noise.
        """
        mixture = self._density()
        if not (isinstance(n_samples, Integral) and n_samples >= 1):
            raise ValueError(
                f"Invalid value for 'n_samples': {n_samples} . "
                "The sampling requires at least one sample."
            )
        if component is not None:
            if np.ndim(component) or component not in range(len(self.weights_)):
                raise ValueError(
                    f"component must be in 0..{len(self.weights_) - 1}, not {component!r}."
                )
            mixture = mixture._replace(weights=1.0 * (np.arange(mixture.shape[0]) == component))
        rows, labels = draw(mixture, int(n_samples), self._next_generator(), self.n_jobs)
        return rows, np.where(labels < len(self.weights_), labels, -1)

    def marginal(self, columns: Any) -> "GaussianMixture":
        """The fitted mixture of some of the columns, given by name or by position."""
        mixture, kept = self._density(), column_positions(self, columns)
        return self._derived(distribution.marginal(mixture, kept), kept)

    def conditional(self, values: Mapping[Any, float], noise: bool = True) -> "GaussianMixture":
        """The fitted mixture of the other columns, given {column name or position: value}.

        Parameters
        ----------
        noise : bool
            False leaves out any noise component, which spans the range of the outliers and so
            can set the quantiles.
        """
        mixture, values = self._density(), dict(values)
        given = column_positions(self, list(values))
        point = parameters.float_array(list(values.values()), given.shape, "values")
        others = np.setdiff1d(np.arange(mixture.shape[2]), given)
        if not len(others):
            raise ValueError("Every column has a value, so none is left to describe.")
        clusters = distribution.Regression.of(self._clusters(), given, others).given(point)
        # Apart, since far from the clusters its weight rounds to 1.
        if noise and self._noise is not None:
            haze = distribution.Regression.of(mixture, given, others).given(point).take([-1])
            haze = haze.reweighted(haze.weights.clip(0, 1 - 1e-15))
            clusters = clusters.with_component(haze.diagonal())
        return self._derived(clusters, others)

    def cdf(self, x: Any) -> Any:
        """For a mixture of one column, the probability of a value up to x. Shaped like x."""
        return elementwise(distribution.cdf, self._one_column("cdf"), x, self.n_jobs)

    def ppf(self, q: Any) -> Any:
        """For a mixture of one column, the quantiles at the probabilities q. Shaped like q."""
        mixture, q = self._one_column("ppf"), np.asarray(q, float)
        if not ((q >= 0) & (q <= 1)).all():
            raise ValueError("q must hold probabilities, from 0 to 1.")
        return elementwise(distribution.ppf, mixture, q, self.n_jobs)

    def summary(self) -> Summary:
        """A printable table of each component's weight, means and standard deviations."""
        return describe_mixture(self, self._clusters(), feature_names(self))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_")

    @property
    def _family(self) -> Family:
        return Family.named(self.covariance_type)

    def _clusters(self) -> Mixture:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        means = np.asarray(self.means_)
        if np.shape(self.weights_) != means.shape[:1] or means.ndim != 2:
            raise ValueError("weights_ and means_ do not describe the same components.")
        if not hasattr(self, "n_features_in_"):  # The attributes were set by hand.
            self.n_features_in_ = means.shape[1]
        if self.n_features_in_ != means.shape[1]:
            raise ValueError(f"means_ should have {self.n_features_in_} columns.")
        covariances, factors = (
            layouts.from_public(matrices, self.covariance_type, *means.shape)
            for matrices in (self.covariances_, self.precisions_cholesky_)
        )
        if factors.shape[1] > 1 and np.tril(self.precisions_cholesky_, -1).any():
            # Assigned by hand as a lower factor, which scikit-learn accepts too.
            return Mixture.of(
                self.weights_, means, layouts.inverses(factors @ factors.swapaxes(1, 2))
            )
        return Mixture.of_whiteners(self.weights_, means, covariances, layouts.transposes(factors))

    def _density(self) -> Mixture:
        clusters = self._clusters()
        return clusters if self._noise is None else clusters.with_component(self._noise)

    def _responsible(self) -> Mixture:
        """The mixture that shares rows out among the components."""
        return self._clusters()

    def _evaluate(
        self, X: Any, mixture: Mixture, output: Output, limits: Array | None = None
    ) -> Any:
        with naming_cells(self):
            return open_engine(self, X, reset=False).evaluate(mixture, output, limits)

    def _adopt(self, mixture: Mixture, n_components: int) -> None:
        """Set the attributes. A component beyond `n_components` is the noise."""
        noisy = len(mixture.weights) > n_components
        self._noise = mixture.take([-1]).diagonal() if noisy else None
        self.noise_weight_ = float(mixture.weights[-1]) if noisy else 0.0
        weights, means, covariances, whiteners, _ = (field[:n_components] for field in mixture)
        self.weights_ = weights / weights.sum() if noisy else weights.copy()
        self.means_ = means.copy()
        self.covariances_ = layouts.to_public(covariances, self.covariance_type)
        factors = layouts.to_public(layouts.transposes(whiteners), self.covariance_type)
        self.precisions_cholesky_ = factors
        self.precisions_ = (
            factors**2 if self._family.is_diagonal else factors @ factors.swapaxes(-1, -2)
        )
        self._fitted_type, self._n_draws = self.covariance_type, 0

    def _check_resumable(self) -> None:
        changed = self._fitted_type not in (None, self.covariance_type)
        if changed or len(self.weights_) != self.n_components:
            raise ValueError(
                "n_components or covariance_type has changed since the last fit, so it cannot be "
                "carried on. Fit a fresh estimator, or set warm_start=False."
            )

    def _profile(
        self, X: Any, sample_weight: Any, reset: bool
    ) -> tuple[DataProfile, np.random.Generator]:
        engine = open_engine(self, X, sample_weight, reset=reset, min_rows=2)
        check_fittable(self, engine, self.n_components, self._family)
        rng = parameters.generator(self.random_state)
        shape = self._family.matrix_shape(self.n_components, engine.n_columns)
        return DataProfile(engine, shape, rng), rng

    def _settings(self) -> Settings:
        return Settings(
            int(self.n_components),
            self._family,
            self.tol,
            None if self.reg_covar == "auto" else float(self.reg_covar),
            int(self.max_iter),
            self.n_init,
            self.init_params,
            self.accelerate,
        )

    def _next_generator(self) -> np.random.Generator:
        """A new stream on each call, and the same series of them for the same seed."""
        if not isinstance(self.random_state, Integral):
            return parameters.generator(self.random_state)
        self._n_draws += 1
        return np.random.default_rng([int(self.random_state), self._n_draws])

    def _derived(self, mixture: Mixture, columns: Array) -> "GaussianMixture":
        """A fitted mixture of some of the columns. Its last component may be this one's noise."""
        from gaussmix.estimators.gaussian import GaussianMixture

        kind = self.covariance_type
        if kind not in (*ALIASES, "EII", "VII", "EEI", "EEE"):
            # The other constraints do not survive the loss of a column.
            kind = "VVI" if self._family.is_diagonal else "VVV"
        options = {name: getattr(self, name) for name in ("n_jobs", "device")}
        if self.random_state is not None:  # With this model's seed, all would draw alike.
            options["random_state"] = int(self._next_generator().integers(2**63))
        model = GaussianMixture(len(self.weights_), covariance_type=kind, **options)
        model._adopt_parameters(mixture)
        model._n_rows = self._n_rows
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_[columns]
        return model

    def _one_column(self, method: str) -> Mixture:
        mixture = self._density()
        if mixture.shape[2] != 1:
            raise ValueError(
                f"{method} needs a mixture of one column: call marginal(column) first."
            )
        return mixture

    def _record_climb(self, status: Status, trace: list[float], unit: float) -> None:
        """`unit` divides the objective for the attributes."""
        self.converged_ = status == Status.CONVERGED
        self.n_iter_ = len(trace)
        self.lower_bounds_ = [objective / unit for objective in trace]
        self.lower_bound_ = self.lower_bounds_[-1] if trace else -np.inf

    def _warn_if_unconverged(self) -> None:
        if not self.converged_ and self.max_iter:
            warnings.warn(
                "Best performing initialization did not converge. Try different init parameters, "
                "or increase max_iter, tol, or check for degenerate data.",
                ConvergenceWarning,
                stacklevel=3,
            )
