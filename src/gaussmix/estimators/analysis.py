"""What an analyst hands in: profiles, stability and the table of fits."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.uncertainty import TooFewRows, likelihood_ratio_test
from gaussmix.fitting.inference import profiles, sizes
from gaussmix.fitting.inference import stability as resampling
from gaussmix.fitting.inference.assignment import Assignment
from gaussmix.fitting.inference.refits import inner_rows
from gaussmix.fitting.specs import parameters
from gaussmix.model.arguments import check, integer
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.fitted import Model


def describe(model: Any, table: Any, *, sample_weight: Any = None) -> pd.DataFrame:
    """Profile each cluster from the rows that are assigned to it.

    Parameters
    ----------
    model : a fitted mixture, search, clustering or classifier
    table : DataFrame or array
        The model's columns, and any others. Dates, names and free text are skipped.

    Returns
    -------
    DataFrame
        A row for each cluster in each `column`, or in each `level` of a category. The columns that
        best tell the clusters apart come first.

        - `size`, `count`: the cluster's rows, and those of them that have a value here.
        - `median`, `q1`, `q3`, `mean`, `sd` and `zeros`, a share, of numbers; `share` of a level.
        - `bch_mean`, `bch_se`: where the column was not `fitted`, the mean or the share corrected
          for misclassification, and its standard error.
        - `contrast`: from -1, every row is below all other clusters' rows, to 1 (Cliff's delta).
        - `separation`: from 0 to 1, how much the column alone says of a row's cluster.
    """
    return profiles.describe(Assignment(model, table, sample_weight))


def stability(
    model: Any,
    table: Any,
    n_replicates: int = 100,
    *,
    sample_weight: Any = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """How often each cluster comes back when the model is fitted afresh to resamples of its rows.

    The refits keep the number of clusters and the family. They use at most 100,000 rows.

    Parameters
    ----------
    model, table
        As in `describe`, but not a classifier.
    random_state : optional
        The model's by default.

    Returns
    -------
    DataFrame
        A row for each `cluster` that has rows.

        - `jaccard`: the mean similarity to its closest match in a refit, from 0 to 1.
        - `dissolved`: the share of the refits in which that was at most 0.5.
        - `mean_posterior`: its rows' mean probability of belonging to it.
        - `nearest`, `overlap`: the cluster that takes most of the rest, and how much.
        - `verdict`: "unstable" if `jaccard` is under 0.6, "doubtful" under 0.75, "overlapping" if
          `mean_posterior` is under 0.7, and otherwise "stable".
    """
    check("stability", "n_replicates", n_replicates, integer(2))
    rows = Assignment(model, table, sample_weight)
    return resampling.stability(rows, int(n_replicates), _generator(rows.model, random_state))


def fit_table(
    model: Any,
    table: Any,
    n_replicates: int = 0,
    *,
    sample_weight: Any = None,
    random_state: Any = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """A row for each K that was tried, in order, in the model's own covariance family.

    Each K is fitted in full, since a search gives little work to those that cannot win. K counts
    components, so for latent classes use `MixtureClustering(merge=False)`.

    Parameters
    ----------
    model : a fitted `GaussianMixtureSearch`, `GaussianMixture` or `MixtureClustering`
    table, sample_weight
        What the model was fitted to. Other columns are ignored.
    n_replicates : int
        If given, `p_value` is that of the bootstrap likelihood-ratio test of K against K − 1.
    random_state : optional
        The model's by default.
    verbose : int
        1 shows the tests' progress on standard error.

    Returns
    -------
    DataFrame
        With the columns of `results_`. `entropy` is relative: 1 if every row's class is certain.
        `smallest_share` and `least_posterior`, the lowest mean probability in a class, are of the
        rows that each class is assigned.
    """
    check("fit_table", "n_replicates", n_replicates, integer(0))
    rows = Assignment(model, table, sample_weight)
    tried, rng = sizes.sizes_tried(rows.model), _generator(rows.model, random_state)
    smaller = [size - 1 for size in tried if n_replicates and size > 1]
    fits = sizes.fit_sizes(rows, sorted({*tried, *smaller}), rng)
    found = sizes.tabulate(rows, {size: fits[size] for size in tried})
    if n_replicates:
        nulls = (fits.get(size - 1, (None,))[0] for size in tried)
        found["p_value"] = [_p_value(null, rows, n_replicates, rng, verbose) for null in nulls]
    return found


def _p_value(
    null: Model | None, rows: Assignment, n_replicates: int, rng: np.random.Generator, verbose: int
) -> float:
    if null is None:
        return np.nan
    if isinstance(null, FittedClustering):
        return sizes.test_classes(null, rows, n_replicates, rng)
    own, ridge = null.mixtures[0], rows.model.mixtures[0].options.get("reg_covar", "auto")
    reading = {"weights_are": rows.rows.weights_are or "auto", "n_jobs": rows.rows.n_jobs}
    estimator = GaussianMixture.from_model(replace(own, columns=None), reg_covar=ridge, **reading)
    arguments = estimator, inner_rows(null, rows.values), n_replicates
    try:
        test = likelihood_ratio_test(
            *arguments, sample_weight=rows.weights, random_state=rng, verbose=verbose
        )
    except TooFewRows:
        return np.nan
    return test.p_value


def _generator(model: Model, random_state: Any) -> np.random.Generator:
    own = model.unmapped.options.get("random_state")
    return parameters.generator(own if random_state is None else random_state)
