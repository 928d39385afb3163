"""The clusters of a table as it comes."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin

from gaussmix.engines import queries
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.adapter import Scorer, WithCutoffs, warn_if_unconverged
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.validation import parameters, tables
from gaussmix.estimators.validation.checks import check_fittable, unchanged_on_failure
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.progress import progress_bar
from gaussmix.fitting.tasks.clusters.fit import Clusterer
from gaussmix.model.arguments import (
    AUTO,
    BOOLEAN,
    COVARIANCE_TYPE,
    NONE,
    check,
    integer,
)
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.statistics import Array


@dataclass(eq=False, repr=False)
class MixtureClustering(ClusterMixin, WithCutoffs, Scorer):
    """Find the clusters of a table with numbers, categories, skew, zeros and blanks.

    Each column gets a model that suits it, and a cluster is one or more components of a mixture.
    All results are in the original units and levels.

    Parameters
    ----------
    n_clusters : int, optional
        By default it is chosen, and is 1 if the table has no groups.
    merge : bool
        False keeps one component a cluster, as in latent class and latent profile analysis.
    column_kinds : dict or str, optional
        "number", "skewed", "inflated", "category" or "ignored": for some columns, by name or
        position, or for them all. The others are chosen.
    covariance_type : str
        As in `GaussianMixture`. "auto" tries four families, or low rank on a wide table.
    random_state, weights_are, n_jobs, device
        As in `GaussianMixture`. The search works on the CPU.
    verbose : int
        1 shows a progress bar on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        The cluster of each training row; the largest is 0. Lazy for lazy rows, and not saved.
    n_clusters_ : int
    weights_ : array of shape (n_clusters_,)
    column_kinds_ : dict
        From each column's name to its kind.
    results_ : DataFrame
        Every mixture tried, as in `GaussianMixtureSearch`, on the rows that the search saw.
    model_ : FittedClustering
        The fit as a plain value.
    """

    n_clusters: int | None = None
    _: KW_ONLY
    merge: bool = True
    column_kinds: Mapping[Any, str] | str | None = None
    covariance_type: str = "auto"
    random_state: Any = None
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None
    verbose: int = 0

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """X is a DataFrame or an array, of any size. y is ignored."""
        self._check_parameters()
        with unchanged_on_failure(self):
            rows = tables.code_training(X, self.column_kinds)
            self.fit_coded(rows, y, sample_weight)
            self._rows = rows.X
            self.labels_ = self._coded_labels()
        return self

    def fit_coded(self, rows: tables.Coded, y: Any, sample_weight: Any) -> Self:
        """For a table whose words have been replaced by their positions. It sets no `labels_`."""
        engine = open_engine(self, rows.X, sample_weight, reset=True, min_rows=2)
        check_fittable(self, engine, self.n_clusters or 1, may_be_blank=True)
        with progress_bar("Clustering", bool(self.verbose)) as report:
            model = Clusterer(
                engine,
                self.n_clusters,
                bool(self.merge),
                rows.kinds,
                rows.n_words,
                self.covariance_type,
                parameters.generator(self.random_state),
                report,
            ).fit()
        self._adopt(
            replace(model, words=rows.words or {}, left_out=rows.left_out, columns=self._columns)
        )
        warn_if_unconverged(model.numbers)
        return self

    @property
    def model_(self) -> FittedClustering:
        shared = self._provenance()
        return replace(self._model, **shared)

    def rows_of(self, X: Any) -> Any:
        """X as `model_` takes it: in its columns, with a position in place of each word."""
        return tables.code_like(X, self.model_)

    def with_clusters(self, n_clusters: int) -> Self:
        """A copy with another cut of the same fit, into at most as many as it has components."""
        other = copy.copy(self)
        other._adopt(self.model_.with_clusters(n_clusters))
        other.n_clusters = n_clusters
        if "labels_" in vars(self):
            other.labels_ = other._coded_labels()
        return other

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        return self._ask(queries.score, X, sample_weight)

    aic, bic = GaussianMixture.aic, GaussianMixture.bic

    def impute(self, X: Any) -> Any:
        """X with each blank replaced by a typical value, or the likeliest level, for its row."""
        filled, model = self._ask(queries.impute, X), self.model_
        if is_lazy(filled):
            return filled
        filled = tables.decoded(filled, model)
        if not (isinstance(X, pd.DataFrame) and set(model.names) <= set(X.columns)):
            return filled
        blanks = self.rows_of(X).isna().to_numpy().T
        own = zip(model.names, blanks, strict=True)
        return X.assign(**{n: tables.filled(X[n], m, filled[n]) for n, m in own if m.any()})

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Draw independent rows, and the cluster of each. New ones on each call."""
        model = self.model_
        check("sample", "n_samples", n_samples, integer(1))
        self._n_samplings += 1
        is_seeded = isinstance(self.random_state, Integral)
        seed = (
            np.random.default_rng([self.random_state, self._n_samplings])
            if is_seeded
            else self.random_state
        )
        rows, clusters = queries.sample(model, int(n_samples), parameters.generator(seed))
        return tables.decoded(rows, model), clusters

    def _adopt(self, model: FittedClustering) -> None:
        self._check_parameters()
        self._model, self._n_samplings = model, 0
        self.n_clusters_, self.weights_ = model.n_clusters, model.weights
        self.column_kinds_, self.results_ = model.column_kinds, pd.DataFrame(model.ranking.table)

    def _coded_labels(self) -> Any:
        return queries.predict(self.model_, open_engine(self, self._rows, reset=False))

    def _check_parameters(self) -> None:
        parameters.check_parameters(
            self,
            n_clusters=NONE | integer(1),
            merge=BOOLEAN,
            column_kinds=tables.COLUMN_KINDS,
            covariance_type=COVARIANCE_TYPE | AUTO,
        )
