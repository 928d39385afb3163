"""The clusters of a table as it comes."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from gaussmix.engines import queries
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.adapter import Scorer, WithCutoffs
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.validation import tables
from gaussmix.estimators.validation.checks import unchanged_on_failure
from gaussmix.estimators.validation.columns import names_of
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.specs.clustering import ClusteringSpec
from gaussmix.model.arguments import check, integer
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.statistics import Array


@dataclass(eq=False, repr=False)
class MixtureClustering(ClusterMixin, WithCutoffs, Scorer, ClusteringSpec):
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

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """X is a DataFrame or an array, of any size. y is ignored."""
        self.check_parameters()
        with unchanged_on_failure(self):
            rows = tables.code_training(X, self.column_kinds)
            self.fit_coded(rows, y, sample_weight)
            self._rows = rows.X
            self.labels_ = self._coded_labels()
        return self

    def fit_coded(self, rows: tables.Coded, y: Any, sample_weight: Any) -> Self:
        """For a table whose words have been replaced by their positions. It sets no `labels_`."""
        engine = open_engine(self, rows.X, sample_weight, reset=True, min_rows=2)
        found = self.fit_engine(engine, names_of(self), rows.variables)
        self._adopt(found.model)
        found.warn(ConvergenceWarning)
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
        rows, clusters = queries.sample(model, int(n_samples), self._next_generator())
        return tables.decoded(rows, model), clusters

    def _adopt(self, model: FittedClustering) -> None:
        self.check_parameters()
        self._model, self._n_samplings = model, 0
        self.n_clusters_, self.weights_ = model.n_clusters, model.weights
        self.column_kinds_ = self.model_.column_kinds  # under the columns' names
        self.results_ = pd.DataFrame(model.ranking.table)

    def _coded_labels(self) -> Any:
        return queries.predict(self.model_, open_engine(self, self._rows, reset=False))
