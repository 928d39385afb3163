"""What every estimator shares: it holds a fitted value, and turns users' data into an engine."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gaussmix import persistence
from gaussmix._files import StrPath
from gaussmix.engines import queries
from gaussmix.estimators.validation.columns import names_of
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.fitting.checks import naming_cells
from gaussmix.fitting.inference.assignment import Assignment
from gaussmix.fitting.inference.refits import cutoff_intervals
from gaussmix.fitting.specs.parameters import generator, options_of
from gaussmix.model.arguments import check, integer
from gaussmix.model.fitted import HoldsModel
from gaussmix.model.margin import Cutoff, Margin
from gaussmix.model.summary import Summary, summarise


class Adapter(HoldsModel, BaseEstimator):
    """`model_` is made from the public attributes on each call, so editing them edits the model.

    Each estimator is a dataclass of its parameters, which most inherit from a specification.
    """

    n_features_in_: int
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _n_samplings = 0

    @classmethod
    def from_model(cls, model: Any, **defaults: Any) -> Self:
        """A fitted estimator around a `model_`. The model's own options override `defaults`."""
        taken = {name: defaults[name] for name in defaults.keys() & cls.__dataclass_fields__}
        estimator = cls(**taken | dict(model.options))
        estimator.n_features_in_ = model.n_columns
        if model.columns is not None:
            estimator.feature_names_in_ = np.array(model.columns, object)
        estimator._adopt(model)
        return estimator

    def summary(self) -> Summary:
        """A printable table of each component's weight, means and standard deviations.

        It includes a search's runners-up and a classifier's priors, in the original units.
        """
        return summarise(self.model_)

    def save(self, path: StrPath) -> None:
        """Write the fitted model as JSON, without any rows, for `gaussmix.load`."""
        persistence.save(self.model_, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _adopt(self, model: Any) -> None:
        """Set the fitted attributes, apart from those about the columns."""
        raise NotImplementedError

    def _provenance(self) -> dict[str, Any]:
        """The fields that every `Model` has. Raises `NotFittedError`."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        options = options_of(self)
        options.pop("estimator", None)  # It has a model of its own.
        return {"columns": names_of(self), "options": options}

    def _next_generator(self) -> np.random.Generator:
        """A new stream on each call, and the same series of them for the same seed."""
        if not isinstance(self.random_state, Integral):
            return generator(self.random_state)
        self._n_samplings += 1
        return np.random.default_rng([int(self.random_state), self._n_samplings])

    def _ask(self, query: Callable[..., Any], X: Any, weights: Any = None, **options: Any) -> Any:
        model = self.model_
        with naming_cells(model.columns):
            return query(model, open_engine(self, self.rows_of(X), weights, reset=False), **options)


class Scorer(Adapter):
    """An estimator that puts rows into components or classes, and gives them a density."""

    def predict(self, X: Any) -> Any:
        """Each row's most probable component or class, of shape (n,)."""
        return self._ask(queries.predict, X)

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each component or class, of shape (n, K)."""
        return self._ask(queries.predict_proba, X)

    def score_samples(self, X: Any) -> Any:
        """The log-density of each row's observed cells, of shape (n,), in the original units."""
        return self._ask(queries.score_samples, X)

    def is_outlier(self, X: Any, rate: float = 0.001) -> Any:
        """Which rows lie beyond the tail of every component, as booleans of shape (n,).

        A component that only holds stray rows does not count. After PCA, rows that lie far from
        the principal axes are outliers too.

        Parameters
        ----------
        rate : float
            At most this share of new rows from the clusters or classes are flagged.
        """
        return self._ask(queries.is_outlier, X, rate=rate)


class WithCutoffs(Adapter):
    def cutoffs(
        self, X: Any = None, n_replicates: int = 999, *, sample_weight: Any = None
    ) -> pd.DataFrame:
        """For one column, the thresholds between neighbouring clusters, in the original units.

        Each puts the fewest rows on the wrong side, by the model. It is infinite if none does
        better than calling every reading the same.

        Parameters
        ----------
        X, sample_weight : optional
            What the model was fitted to, for a 95% bootstrap interval from `n_replicates`.

        Returns
        -------
        DataFrame
            A row for each, from the lowest up: the clusters `below` and `above` it, the `cutoff`,
            its `sensitivity` and `specificity` if all the clusters above are positive, and with X
            the interval's `lower` and `upper` ends.
        """
        table = pd.DataFrame(
            Margin.with_cutoffs(model := self.model_).cutoffs(), columns=Cutoff._fields
        )
        if X is not None:
            check("cutoffs", "n_replicates", n_replicates, integer(2))
            rng = generator(model.unmapped.options.get("random_state"))
            rows = Assignment(self, X, sample_weight)
            table["lower"], table["upper"] = cutoff_intervals(rows, n_replicates, rng)
        return table

    def predict_by_cutoff(self, X: Any) -> Any:
        """For one column, the cluster between whose `cutoffs` each reading lies; -1 for a blank.

        Unlike `predict`, it never gives the lowest readings to a higher cluster that is wider.
        """
        return self._ask(queries.predict_by_cutoff, X)


class Clusterer(WithCutoffs):
    def fit_predict(self, X: Any, y: Any = None, **fit_arguments: Any) -> Any:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, y, **fit_arguments).predict(X)
