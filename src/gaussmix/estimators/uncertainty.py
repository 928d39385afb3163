"""How sure a fit is: bootstrap intervals for its parameters, and a test of its size."""

import copy
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gaussmix.estimators.adapter import Adapter
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.search import GaussianMixtureSearch
from gaussmix.estimators.validation.host import row_weights
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.checks import check_fittable
from gaussmix.fitting.inference.bootstrap import Resampler, Reweighter
from gaussmix.fitting.inference.size_test import MOST_SIMULATED_CELLS, SizeTest
from gaussmix.fitting.models import SINGULAR_FIT, em_of
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import progress_bar
from gaussmix.fitting.specs import parameters
from gaussmix.model.arguments import FAMILY, FRACTION, check, integer
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.composite import FittedTransform
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.statistics import Array, diagonals
from gaussmix.model.summary import Summary, aligned, decimals_for, number

Kind = TypeVar("Kind", bound=Resampler)


class TooFewRows(ValueError):
    """The larger model of a test would rest on its regularisation."""


class Parameters(NamedTuple):
    """Arrays shaped like `weights_`, `means_` and `covariances_`, perhaps with a leading axis."""

    weights: Array
    means: Array
    covariances: Array


@dataclass(frozen=True)
class Bootstrap:
    """The parameters of a model refitted to resamples of its rows.

    Attributes
    ----------
    model : GaussianMixture
    replicates : Parameters
        With a leading axis over the replicates. Components are in the model's order.
    """

    model: GaussianMixture
    replicates: Parameters

    @property
    def standard_errors(self) -> Parameters:
        return Parameters(*(values.std(axis=0, ddof=1) for values in self.replicates))

    def intervals(self, level: float = 0.95) -> Parameters:
        """Percentile intervals, with a leading axis of two: the lower and the upper ends."""
        check("intervals", "level", level, FRACTION)
        ends = (1 - level) / 2, (1 + level) / 2
        return Parameters(
            *(np.quantile(v, ends, axis=0, method="weibull") for v in self.replicates)
        )

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each weight, mean and variance.

        The columns are cluster, parameter, column, estimate, standard_error, lower and upper.
        """
        model, names = self.model, self.model.model_.names
        estimates = Parameters(model.weights_, model.means_, model.covariances_)
        ends = (Parameters(*end) for end in zip(*self.intervals(level), strict=True))
        labels = [
            ("weight", ""),
            *((kind, name) for kind in ("mean", "variance") for name in names),
        ]
        table = pd.DataFrame(
            [(k, *label) for k in range(len(model.weights_)) for label in labels],
            columns=["cluster", "parameter", "column"],
        )
        columns = "estimate", "standard_error", "lower", "upper"
        for column, values in zip(columns, (estimates, self.standard_errors, *ends), strict=True):
            matrices = layouts.from_public(
                values.covariances, model.covariance_type, *model.means_.shape
            )
            table[column] = np.column_stack(
                [values.weights, values.means, diagonals(matrices)]
            ).ravel()
        return table

    def summary(self, level: float = 0.95) -> Summary:
        """`table` as text."""
        rows = [["cluster, parameter", "estimate", "standard error", "lower", "upper"]]
        for k, kind, name, *figures in self.table(level).itertuples(index=False):
            decimals = decimals_for(figures[1], digits=2)
            rows.append([f"{k} {kind} {name}", *(number(figure, decimals) for figure in figures)])
        return Summary(f"{self.heading(level)}\n\n{aligned(rows)}")

    def heading(self, level: float = 0.95) -> str:
        """A title for `table`."""
        count, needed = len(self.replicates.weights), math.ceil(round(2 / (1 - level), 6)) - 1
        caveat = f" (too narrow: they need at least {needed})" if count < needed else ""
        if self.model.model_.mixtures[0].unfloored is not None:
            caveat += "; some variances are floors, not the rows' spread"
        return f"{100 * level:g}% intervals from {count} bootstrap replicates{caveat}"


@dataclass(frozen=True)
class LikelihoodRatioTest:
    """A test of `n_components` against one more. A small p-value speaks for the larger model.

    Attributes
    ----------
    statistic : float
        Twice the gain in log-likelihood.
    replicates : array
        The statistic on tables drawn from the smaller model.
    """

    n_components: int
    statistic: float
    replicates: Array

    @property
    def p_value(self) -> float:
        return float(1 + (self.replicates >= self.statistic).sum()) / (1 + len(self.replicates))

    def summary(self) -> Summary:
        """The result, and its reading at the 5% level."""
        verdict = "There is no evidence for one more cluster at the 5% level."
        if self.p_value <= 0.05:
            verdict = "The data speak for one more cluster at the 5% level."
        elif len(self.replicates) < 19:
            verdict = "A verdict at the 5% level needs at least 19 replicates."
        return Summary(
            f"K = {self.n_components} against {self.n_components + 1}: likelihood ratio "
            f"{self.statistic:.2f}, p = {self.p_value:.3g} ({len(self.replicates)} replicates).\n"
            + verdict
        )


def bootstrap(
    model: Any,
    X: Any,
    n_replicates: int = 999,
    *,
    sample_weight: Any = None,
    random_state: Any = None,
    verbose: int = 0,
) -> Bootstrap:
    """Refit a model to resamples of the rows X, by reweighting them.

    Parameters
    ----------
    model : fitted GaussianMixture or GaussianMixtureSearch
    X, sample_weight
        What the model was fitted to.
    random_state : optional
        The model's by default.
    verbose : int
        1 shows a progress bar on standard error.
    """
    model, resampler, rng = _prepare(
        Reweighter, model, X, n_replicates, sample_weight, random_state
    )
    with progress_bar("Bootstrap", bool(verbose)) as report:
        found = resampler.run(n_replicates, rng, model.n_jobs, report)
    fits = [
        (m.weights, m.means, layouts.to_public(m.covariances, model.covariance_type))
        for m in found
        if m
    ]
    if len(fits) < max(2, 0.9 * n_replicates):
        raise ValueError(
            f"Only {len(fits)} of {n_replicates} resamples could be fitted. Use reg_covar='auto'."
        )
    return Bootstrap(copy.deepcopy(model), Parameters(*map(np.array, zip(*fits, strict=True))))


def likelihood_ratio_test(
    model: Any,
    X: Any,
    n_replicates: int = 999,
    *,
    sample_weight: Any = None,
    random_state: Any = None,
    verbose: int = 0,
) -> LikelihoodRatioTest:
    """Test the model's K against K + 1, on tables simulated from it (McLachlan, 1987).

    The parameters are those of `bootstrap`.
    """
    model, test, rng = _prepare(SizeTest, model, X, n_replicates, sample_weight, random_state)
    profile, n_rows = test.profile, test.n_rows
    if test.em.fixed is not None:
        raise ValueError("The test adds a component, so it cannot hold parameters fixed.")
    if not profile.has_rows_for(model.n_components + 1, test.em.kind, None):
        raise TooFewRows(
            f"The test needs more than {n_rows:,} rows to fit {model.n_components + 1} components "
            f"with {model.covariance_type} covariance; on so few it would reject too often."
        )
    if n_rows * model.n_features_in_ > MOST_SIMULATED_CELLS:
        raise ValueError(
            f"The test simulates tables of {n_rows:,.0f} rows, the sum of the weights, and is "
            f"limited to {MOST_SIMULATED_CELLS:,} cells. Test a sample of the rows."
        )
    (statistic,) = test.ratios([profile], rng)
    if np.isnan(statistic):
        raise ValueError(SINGULAR_FIT)
    with progress_bar("Testing", bool(verbose)) as report:
        found = np.array(test.run(n_replicates, rng, model.n_jobs, report))
    return LikelihoodRatioTest(model.n_components, statistic, found[~np.isnan(found)])


def _prepare(
    kind: type[Kind], model: Any, X: Any, n_replicates: int, sample_weight: Any, random_state: Any
) -> tuple[GaussianMixture, Kind, np.random.Generator]:
    check_is_fitted(model)
    if isinstance(model, GaussianMixtureSearch):
        model = model.best_estimator_
    if not isinstance(model, GaussianMixture):
        is_mapped = isinstance(model, Adapter) and isinstance(model.model_, FittedTransform)
        hint = " Pass its estimator_ and project(X)." * is_mapped
        raise TypeError(
            "The bootstrap takes a GaussianMixture or a GaussianMixtureSearch, "
            f"not a {type(model).__name__}.{hint}"
        )
    check("the bootstrap", "n_replicates", n_replicates, integer(2))
    fitted, engine = model.model_, open_engine(model, X, sample_weight, reset=False)
    check("a model to resample", "covariance_type", fitted.covariance_type, FAMILY)
    count = fitted.n_components
    check_fittable(engine, fitted.columns, count, fitted.covariance_type)
    rng = parameters.generator(model.random_state if random_state is None else random_state)
    profile = DataProfile(engine, fitted.component_kind.shape(count + 1, engine.n_columns), rng)
    settings = parameters.settings_of(model, count, fitted.covariance_type)
    _check_same_rows(fitted, profile, settings.weight_prior)
    em = em_of(fitted, settings, profile.regulariser(settings.reg_covar, settings.kind))
    weights = row_weights(engine.on_host(sample_weight), engine.n_rows)
    counts = None if weights is None else weights / engine.weight_unit
    return model, kind(profile, em, fitted.components, counts), rng


def _check_same_rows(model: FittedMixture, profile: DataProfile, weight_prior: float) -> None:
    """A model that was built by hand, or from a stream, has no rows to compare with."""
    if not (bounds := model.lower_bounds) or model.stream is not None:
        return
    refusal = "X and sample_weight must be what the model was fitted to, but"
    n_rows = profile.total
    if abs(n_rows - model.n_rows) > 0.5:
        raise ValueError(f"{refusal} they count as {n_rows:,.0f} rows, not {model.n_rows:,.0f}.")
    if weight_prior or not model.converged:  # The bound is then no guide to the score.
        return
    total, weight = profile.engine.log_likelihood(model.density)
    # The bound is one update behind the model, and includes the penalty of any pseudo-counts.
    slack, penalty = 0.05 + 2 * np.ptp(bounds[-2:]), 4 * model.n_parameters / n_rows
    if not -slack < total / weight - bounds[-1] < slack + penalty:
        raise ValueError(
            f"{refusal} their mean log-likelihood is {total / weight:.4g}, not {bounds[-1]:.4g}. "
            "Or has the model been edited?"
        )
