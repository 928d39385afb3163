"""What both kinds of mixture can do, whichever way they were fitted."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from gaussmix.engines import queries
from gaussmix.engines.cpu import draws
from gaussmix.estimators.adapter import Clusterer, Scorer
from gaussmix.estimators.scikit_learn import StandIn, attributes
from gaussmix.estimators.validation.checks import unchanged_on_failure
from gaussmix.estimators.validation.columns import names_of
from gaussmix.estimators.validation.inputs import open_engine, start_labels
from gaussmix.fitting.specs import parameters
from gaussmix.model import distribution
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.gaussian.variational import Priors
from gaussmix.model.components.kinds import layouts_of
from gaussmix.model.fitted import FittedMixture, Posterior, Stream, Unfloored
from gaussmix.model.statistics import Array, Moments

_DENSE = "covariances_", "precisions_", "precisions_cholesky_"


class BaseMixture(DensityMixin, Clusterer, Scorer, StandIn):
    """As in scikit-learn, scoring reads `precisions_cholesky_` and sampling `covariances_`.

    A model that is built by hand may have just one of them. A subclass adds a specification.
    """

    n_components: int
    covariance_type: str
    weights_: Array
    means_: Array

    noise_weight_ = 0.0
    _noise: Mixture | None = None
    _stream: Stream | None = None
    _prior: Priors | None = None
    _moments: Moments | None = None
    _unfloored: Unfloored | None = None
    _floored: tuple[Array, ...] = ()  # the covariances or loadings that they go with
    _n_rows = np.inf
    _weights_are: str | None = None
    _fitted_type: str | None = None

    @classmethod
    def from_model(cls, model: FittedMixture, **defaults: Any) -> Self:
        """A fitted estimator around a `model_`. The model's own options override `defaults`."""
        own = {"n_components": model.n_components, "covariance_type": model.covariance_type}
        estimator = super().from_model(model.with_options(**own), **defaults)
        if model.options:  # They may come from a file.
            parameters.check_parameters(estimator)
        return estimator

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
        self.check_parameters()
        self._refuse_overridden_steps()
        resuming = self.warm_start and self.__sklearn_is_fitted__() and init_labels is None
        with unchanged_on_failure(self):
            engine = open_engine(self, X, sample_weight, reset=not resuming, min_rows=2)
            labels = start_labels(init_labels, engine, self.n_components)
            earlier = self._resumable() if resuming else None
            found = self.fit_engine(engine, names_of(self), labels, earlier)
            self._adopt(found.model)
        found.warn(ConvergenceWarning)
        return self

    @property
    def model_(self) -> FittedMixture:
        """The fitted model as a plain value, which later changes to the estimator leave alone."""
        shared, own = self._provenance(), self.__dict__
        self._refuse_overridden_steps()
        layouts = layouts_of(self.covariance_type)
        arrays: list[Any] = [getattr(self, f"{name}_", None) for name in layouts.NAMES]
        components = layouts.from_attributes(self.covariance_type, *arrays)
        # There is no count yet if the attributes were set by hand.
        if own.setdefault("n_features_in_", d := components.means.shape[1]) != d:
            raise ValueError(f"means_ should have {self.n_features_in_} columns.")
        is_edited = not all(map(np.array_equal, self._floored, arrays[2:]))
        return FittedMixture(
            components,
            self.covariance_type,
            noise=self._noise,
            unfloored=None if is_edited else self._unfloored,
            n_rows=self._n_rows,
            weights_are=self._weights_are,
            converged=bool(own.get("converged_", True)),
            lower_bounds=tuple(own.get("lower_bounds_", ())),
            n_samplings=self._n_samplings,
            stream=self._stream,
            prior=self._prior,
            posterior=self._posterior(),
            moments=self._moments,
            **shared,
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        return self._ask(queries.score, X, sample_weight)

    def impute(self, X: Any) -> Any:
        """X as an array, with each blank replaced by its mean given the row's other cells.

        The noise plays no part: its mean is the middle of a range that the outliers set.
        """
        return self._ask(queries.impute, X)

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
        model = self.model_
        if not (isinstance(n_samples, Integral) and n_samples >= 1):
            raise ValueError(
                f"Invalid value for 'n_samples': {n_samples} . "
                "The sampling requires at least one sample."
            )
        return queries.sample(model, int(n_samples), self._next_generator(), component)

    def cdf(self, x: Any) -> Any:
        """For a mixture of one column, the probability of a value up to x. Shaped like x."""
        return draws.elementwise(distribution.cdf, self._one_column("cdf"), x, self.n_jobs)

    def ppf(self, q: Any) -> Any:
        """For a mixture of one column, the quantiles at the probabilities q. Shaped like q."""
        mixture, q = self._one_column("ppf"), np.asarray(q, float)
        if not ((q >= 0) & (q <= 1)).all():
            raise ValueError("q must hold probabilities, from 0 to 1.")
        return draws.elementwise(distribution.ppf, mixture, q, self.n_jobs)

    def __getattr__(self, name: str) -> Any:
        """A low-rank model works out its d × d matrices only for whoever reads them."""
        if name in _DENSE and "loadings_" in vars(self):
            return attributes(self.model_.components.dense(), "full")[name]
        return object.__getattribute__(self, name)  # for its error, which may be "not fitted"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_")

    def _posterior(self) -> Posterior | None:
        return None

    def _adopt(self, model: FittedMixture) -> None:
        for name in (*_DENSE, "loadings_", "residual_variances_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes(model.components, model.covariance_type))
        self.noise_weight_, self._noise = model.noise_weight, model.noise
        self.converged_, self.lower_bounds_ = model.converged, list(model.lower_bounds)
        self.n_iter_, self.lower_bound_ = len(self.lower_bounds_), model.lower_bound
        self._n_rows, self._weights_are = model.n_rows, model.weights_are
        self._n_samplings = model.n_samplings
        self._stream, self._prior, self._moments = model.stream, model.prior, model.moments
        self._fitted_type, self._unfloored = model.covariance_type, model.unfloored
        names = layouts_of(model.covariance_type).NAMES[2:] if model.unfloored else ()
        self._floored = tuple(getattr(self, f"{name}_").copy() for name in names)

    def _resumable(self) -> FittedMixture:
        changed = self._fitted_type not in (None, self.covariance_type)
        if "loadings_" in vars(self):
            changed |= self.rank not in ("auto", self.loadings_.shape[2])
        if changed or len(self.weights_) != self.n_components:
            raise ValueError(
                "rank, n_components or covariance_type has changed since the last fit, so it "
                "cannot be carried on. Fit a fresh estimator, or set warm_start=False."
            )
        return self.model_

    def _one_column(self, method: str) -> Mixture:
        model = self.model_
        if model.n_columns != 1:
            raise ValueError(
                f"{method} needs a mixture of one column: call marginal(column) first."
            )
        return model.density.dense()
