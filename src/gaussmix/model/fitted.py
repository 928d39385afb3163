"""A fitted mixture as a plain value, and what any model can be asked without rows.

Estimators, files, plots and the command line all hold such values. engines/queries.py answers
the questions that need rows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix._numba.jit import unless_brief
from gaussmix.model import distribution
from gaussmix.model.arguments import find_columns, float_array
from gaussmix.model.components.gaussian.families import ALIASES
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.gaussian.variational import Priors, expected_log_weights, vagueness
from gaussmix.model.components.kinds import LOW_RANK, kind_named
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.components.protocol import Kind
from gaussmix.model.fixed import fixed_mask
from gaussmix.model.ranking import Ranking
from gaussmix.model.regularisation import SHARPENING, Regulariser
from gaussmix.model.statistics import Array, Moments

Words = Mapping[int, Sequence[str]]  # of the columns of text; their cells are positions here


class Stream(NamedTuple):
    """What a stream has taught so far, beyond the mixture itself."""

    moments: Moments  # of the clusters and any noise, scaled to the sum of the weights so far
    regulariser: Regulariser


class Unfloored(NamedTuple):
    """The rows' own estimates, whose slopes no floor has flattened."""

    shifts: Array  # of the means: 0 unless there were blanks to complete
    covariances: Array
    loadings: Array | None = None  # of low rank, beside which the covariances are the residuals

    @classmethod
    def of(cls, sharp: Mixture | LowRankMixture, means: Array) -> Self:
        if isinstance(sharp, LowRankMixture):
            return cls(sharp.means - means, sharp.residuals[:, None], sharp.loadings)
        return cls(sharp.means - means, sharp.covariances)


class Posterior(NamedTuple):
    """The parts of a variational posterior that the components do not hold."""

    weight_concentration: Array  # (K,), or (2, K) for stick-breaking
    mean_precision: Array  # (K,)
    degrees_of_freedom: Any  # (K,), or one number if the covariances are tied


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What any fitted model can be asked. A kind may make a field of any `cached_property`."""

    columns: tuple[str, ...] | None = None  # if the table had names
    options: Mapping[str, Any] = field(default_factory=dict)  # the estimator's parameters

    @property
    def kind(self) -> str:
        """The name of the estimator that fits such a model."""
        raise NotImplementedError

    @cached_property
    def mixtures(self) -> "Sequence[FittedMixture]":
        """One for each class, or else just one. Their units are those they were fitted in."""
        raise NotImplementedError

    @property
    def n_columns(self) -> int:
        return self.mixtures[0].components.means.shape[1] - len(self.targets)

    @property
    def names(self) -> list[str]:
        return list(self.columns or (f"x{j}" for j in range(self.n_columns)))

    @property
    def n_parameters(self) -> int:
        """Of a model of one mixture. Those of a scaling or PCA are not counted."""
        return self.mixtures[0].n_parameters

    @property
    def is_classifier(self) -> bool:
        return len(self.classes) > 0

    @property
    def n_groups(self) -> int:
        """How many different answers `predict` can give."""
        return len(self.classes) or self.mixtures[0].n_components

    @cached_property
    def words(self) -> Words | None:
        """None for a model that takes nothing but plain numbers."""
        return None

    def unseen(self, values: Array, words: Words) -> list[str]:
        """A note for each category in which these rows have a level that counts as a blank."""
        return []

    @property
    def unmapped(self) -> "Model":
        """The model beneath any scaling or PCA."""
        return self

    @cached_property
    def ranking(self) -> Ranking | None:
        """A search's, in the original units."""
        return None

    @cached_property
    def classes(self) -> Array:
        """A classifier's: one for each of `mixtures`."""
        return np.empty(0)

    @cached_property
    def priors(self) -> Array:
        """The share of each of `mixtures`."""
        return np.ones(1)

    @cached_property
    def targets(self) -> Sequence[str]:
        """A regressor's. In its mixture they follow the columns."""
        return ()

    def with_options(self, **options: Any) -> Self:
        """Such as `device`, which no file holds."""
        return replace(self, options={**self.options, **options})

    def means_of(self, mixture: "FittedMixture") -> Array:
        """(K, d): those of one of `mixtures`, in the original units."""
        return mixture.components.means

    def covariances_of(self, mixture: "FittedMixture") -> Array:
        """Likewise: (K, d, d), or (K, 1, d) if they are diagonal."""
        return mixture.components.covariances

    def factored(self, mixture: "FittedMixture") -> tuple[Array, Array]:
        """The same as such matrices plus LᵀL, for (K, q, d) loadings L. It spares wide ones."""
        components = mixture.components
        if self.unmapped is self and isinstance(components, LowRankMixture):
            return components.residuals[:, None], components.loadings
        return (matrices := self.covariances_of(mixture)), matrices[:, :0]

    def variances_of(self, mixture: "FittedMixture") -> Array:
        """Likewise: (K, d)."""
        return mixture.components.variances

    def spreads_of(self, mixture: "FittedMixture") -> Array:
        """(K, d): the standard deviations, without what floors have added to them."""
        variances = self.variances_of(mixture)
        if (components := mixture.sharp) is None and mixture.moments is not None:
            counts, _, scatters = mixture.moments  # A variational fit keeps the rows' own.
            own = scatters / np.maximum(counts, 1e-300)[:, None, None]
            components = mixture.components._replace(covariances=own)
        if components is None:
            return np.sqrt(variances)
        sharp = self.variances_of(replace(mixture, components=components))
        return np.sqrt(np.where(sharp > 1.5 * SHARPENING * variances, sharp, 0))


class HoldsModel:
    """An estimator, as the layers beneath the estimators see it."""

    @property
    def model_(self) -> Any:
        """The fitted model as a plain value, which later changes to the estimator leave alone."""
        raise NotImplementedError

    def rows_of(self, X: Any) -> Any:
        """X as `model_` takes it."""
        return X


def value_of(model: object) -> Model:
    """Of a fitted estimator. A value stays as it is."""
    if not isinstance(model, Model | HoldsModel):
        raise ValueError(f"Expected a fitted gaussmix model, not this {type(model).__name__}.")
    return model if isinstance(model, Model) else model.model_


@dataclass(frozen=True, eq=False)
class FittedMixture(Model):
    components: Mixture  # Their weights sum to 1, with or without noise.
    covariance_type: str
    noise: Mixture | None = None  # one broad, diagonal component
    n_rows: float = math.inf  # behind the estimates
    weights_are: str | None = field(default=None, kw_only=True)  # "counts" or "relative", if any
    converged: bool = True
    lower_bounds: Sequence[float] = ()  # the objective after each pass of the last run
    n_samplings: int = 0  # so that the next sample gives new rows
    stream: Stream | None = None
    unfloored: Unfloored | None = None  # if floors have widened the covariances
    # Of a variational fit. The moments are those of its last pass, from which it can resume.
    prior: Priors | None = None
    posterior: Posterior | None = None
    moments: Moments | None = None

    @classmethod
    def of(
        cls, density: Mixture, n_components: int, covariance_type: str, **fields: Any
    ) -> "FittedMixture":
        """A component beyond `n_components` is the noise."""
        components, noise = density.take(slice(n_components)), None
        weights = components.weights
        if len(density.weights) > n_components:
            weights, noise = weights / weights.sum(), density.take([-1]).diagonal()
        return cls(components.reweighted(weights), covariance_type, noise, **fields)

    @property
    def kind(self) -> str:
        return "GaussianMixture" if self.posterior is None else "BayesianGaussianMixture"

    @property
    def mixtures(self) -> "Sequence[FittedMixture]":
        return (self,)

    @property
    def n_components(self) -> int:
        return len(self.components.weights)

    @property
    def component_kind(self) -> Kind:
        return kind_named(self.covariance_type).of(self.components)

    @property
    def noise_weight(self) -> float:
        return 0.0 if self.noise is None else float(self.noise.weights[0])

    @property
    def lower_bound(self) -> float:
        return self.lower_bounds[-1] if self.lower_bounds else -math.inf

    @property
    def n_parameters(self) -> int:
        count, noisy = self.n_components, self.noise is not None
        fixed = fixed_mask(self.options.get("fixed"), count, self.covariance_type)
        return self.component_kind.n_parameters(count, self.n_columns, noisy, fixed)

    @property
    def density(self) -> Mixture:
        """The components and any noise, as one mixture."""
        return self.components if self.noise is None else self.components.with_component(self.noise)

    @property
    def log_weights(self) -> Array:
        """For a variational fit, their expectations."""
        if self.posterior is None:
            with np.errstate(divide="ignore"):
                return np.log(self.components.weights)
        concentrations = np.array(self.posterior.weight_concentration, float, ndmin=2)
        if not concentrations.shape[1] == len(self.posterior.mean_precision) == self.n_components:
            raise ValueError("The posterior's attributes do not all describe the same components.")
        logs = np.empty(self.n_components)
        unless_brief(expected_log_weights, 200 * len(logs))(
            len(concentrations) == 2, concentrations, logs
        )
        return logs

    @property
    def unweighted(self) -> Mixture:
        """Each component with the weight 1. For a variational fit, its expected log-density."""
        components = self.components.reweighted(np.ones(self.n_components))
        if self.posterior is None:
            return components
        _, precisions, freedom = self.posterior
        pairs = zip(np.broadcast_to(freedom, len(precisions)), precisions, strict=True)
        doubt = unless_brief(vagueness, 50 * components.means.size)
        doubts = [doubt(*pair, self.n_columns) for pair in pairs]
        return components._replace(constants=components.constants + doubts)

    @property
    def responsible(self) -> Mixture:
        """The mixture that shares rows out among the components."""
        if self.posterior is None:
            return self.components
        return self.components._replace(constants=self.log_weights + self.unweighted.constants)

    @property
    def in_use(self) -> Array:
        """A mask of the components. A variational fit keeps a slot for each that it has emptied."""
        if self.posterior is None or self.prior is None:
            return self.components.weights > 0
        rows = self.posterior.mean_precision - self.prior.mean_precision
        return rows >= min(0.5, rows.max())

    @property
    def sharp(self) -> Any:
        """The components without their floors; or None, unless those have widened them."""
        if self.unfloored is None:
            return None
        (weights, means, *_), (shifts, covariances, loadings) = self.components, self.unfloored
        if loadings is not None:
            return LowRankMixture.of(weights, means + shifts, loadings, covariances[:, 0])
        return Mixture.of(weights, means + shifts, covariances)

    def marginal(self, columns: Any) -> "FittedMixture":
        kept = self._positions(columns)
        model = self._of_columns(self.density.marginal(kept), kept)
        if (sharp := self.sharp) is None:
            return model
        return replace(model, unfloored=Unfloored.of(sharp.marginal(kept), model.components.means))

    def conditional(self, values: Mapping[Any, float], noise: bool = True) -> "FittedMixture":
        given = self._positions(list(values))
        point = float_array(list(values.values()), given.shape, "values")
        others = np.setdiff1d(np.arange(self.n_columns), given)
        if not len(others):
            raise ValueError("Every column has a value, so none is left to describe.")
        if (sharp := self.sharp) is None:
            density = distribution.conditional(self.components, given, point, others)
        else:
            density = distribution.sharp_conditional(self.components, sharp, given, point, others)
        # Apart, since far from the clusters its weight rounds to 1.
        if noise and self.noise is not None:
            haze = distribution.conditional(self.density, given, point, others).take([-1])
            haze = haze.reweighted(haze.weights.clip(0, 1 - 1e-15))
            density = density.with_component(haze.diagonal())
        return self._of_columns(density, others)

    def _positions(self, columns: Any) -> Array:
        positions = find_columns(columns, self.columns or (), self.n_columns)
        if not positions or len(set(positions)) < len(positions):
            raise ValueError("Name at least one column, and none of them twice.")
        return np.array(positions)

    def _of_columns(self, density: Mixture, kept: Array) -> "FittedMixture":
        kind = self.covariance_type
        if kind not in (*ALIASES, LOW_RANK, "EII", "VII", "EEI", "EEE"):
            # The other constraints do not survive the loss of a column.
            kind = "VVV" if self.component_kind.has_correlations else "VVI"
        columns = self.columns and tuple(self.columns[j] for j in kept)
        return self.of(density, self.n_components, kind, n_rows=self.n_rows, columns=columns)
