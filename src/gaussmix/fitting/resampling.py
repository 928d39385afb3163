"""Bootstrap replicates. Each has its own random stream, so threads never change the result."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.engines import threads
from gaussmix.engines.base import Engine
from gaussmix.fitting.explorer import Explorer
from gaussmix.fitting.learner import Fit, Learner
from gaussmix.fitting.procedure import Settings
from gaussmix.fitting.splitting import with_splits
from gaussmix.fitting.survey import Survey
from gaussmix.model import distribution
from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array

Result = TypeVar("Result")


def replicate(
    one: Callable[[np.random.Generator], Result],
    count: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    report: Callable[[int, int, str], None],
) -> list[Result]:
    results: list[Result] = []

    def collect(result: Result) -> None:
        results.append(result)
        report(len(results), count, f"replicate {len(results)} of {count}")

    threads.for_each(one, rng.spawn(count), n_jobs, collect)
    return results


def refit_reweighted(
    survey: Survey,
    learner: Learner,
    settings: Settings,
    clusters: Mixture,
    weights: Array | None,
    rng: np.random.Generator,
) -> Mixture | None:
    """The clusters of one resample of the rows, in the order of `clusters`; None if singular."""
    engine, n_draws = survey.engine, round(survey.extent.total_weight / survey.row_weight)
    if weights is None:
        factors = np.bincount(rng.integers(engine.n_rows, size=n_draws), minlength=engine.n_rows)
    else:
        drawn = rng.multinomial(n_draws, weights / weights.sum()) * survey.row_weight
        factors = np.divide(drawn, weights, out=np.zeros(len(weights)), where=weights > 0)
    fit = learner.fit(engine.reweighted(factors), clusters, settings.stop(survey))
    if fit.is_singular:
        return None
    return fit.clusters.take(_matching(clusters, fit.clusters))


def _matching(original: Mixture, found: Mixture) -> Array:
    """Pair the components so that each is as likely as can be under its original."""
    whiteners, gaps = original.whiteners, found.means - original.means[:, None]
    if original.shape[1] == 1:
        precisions, whitened = whiteners**2, gaps * whiteners
    else:
        precisions, whitened = whiteners.swapaxes(1, 2) @ whiteners, gaps @ whiteners.swapaxes(1, 2)
    costs = (whitened**2).sum(axis=2) + np.einsum("aij,bij->ab", precisions, found.covariances)
    return linear_sum_assignment(costs)[1]


def likelihood_ratio(
    survey: Survey, learner: Learner, settings: Settings, null: Mixture, rng: np.random.Generator
) -> float:
    """Twice the gain from one more component than `null`, by the same steps on any rows.

    The test's level rests on those steps being the same, not on their finding the best optimum.
    """
    engine, stop, explorer = survey.engine, settings.stop(survey), Explorer(survey, rng)
    smaller = learner.fit(engine, null, stop)
    if smaller.is_singular:
        return np.nan
    starts = [
        with_splits(smaller.moments, [split])[0] for split in explorer.splitter.splits(smaller)[:2]
    ]
    starts.append(explorer.start(learner.family, smaller.n_components + 1, 2))
    best: Fit = explorer.winner(learner, learner.fit_each(explorer.sample, starts, explorer.short))
    return max(0.0, 2 * (learner.fit(engine, best, stop).objective - smaller.objective))


def simulated(
    survey: Survey, mixture: Mixture, blanks: Array | None, rng: np.random.Generator
) -> Survey:
    """As many rows as the survey's, drawn from the mixture, with blanks like the real ones."""
    size = round(survey.extent.total_weight / survey.row_weight)
    values = distribution.draw(mixture, size, rng)[0]
    if blanks is not None:
        values[blanks[np.arange(size) % len(blanks)]] = np.nan
    engine: Engine = survey.engine.holding(values, np.full(size, survey.row_weight))
    return survey.of_part(engine, mixture.shape, rng)
