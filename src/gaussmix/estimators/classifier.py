"""One mixture per class, joined by Bayes' rule."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from gaussmix.engines.base import Engine
from gaussmix.engines.cuda import on_host
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.kinds import core
from gaussmix.estimators.model_files import Saveable
from gaussmix.estimators.progress import progress_bar
from gaussmix.estimators.search import fit_or_search
from gaussmix.estimators.summary import Summary
from gaussmix.estimators.validation import parameters
from gaussmix.estimators.validation.checks import (
    AcceptsBlanks,
    check_fittable,
    unchanged_on_failure,
)
from gaussmix.estimators.validation.columns import share_columns
from gaussmix.estimators.validation.host import host_array, is_labelled, naming_cells, row_weights
from gaussmix.estimators.validation.inputs import lazy, open_engine, row_labels
from gaussmix.fitting.em.em import EM
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.tasks import classes
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array

_AUTO = parameters.one_of("auto")
_SIZE = parameters.one_or_several(parameters.integer(1)) | _AUTO
_TYPE = parameters.COVARIANCE_TYPE | _AUTO
_label_vector = functools.partial(column_or_1d, warn=True)
_MOST_CLUSTERS_PER_CLASS = 6  # on average, when "auto" clusters all the rows together


def _or_by_class(allowed: parameters.Allowed) -> parameters.Allowed:
    return allowed | parameters.Allowed(
        "a dict of them by class",
        lambda value: isinstance(value, Mapping) and all(map(allowed.accepts, value.values())),
    )


class GaussianMixtureClassifier(Saveable, AcceptsBlanks, ClassifierMixin, BaseEstimator):
    """A classifier that models each class's density as a Gaussian mixture.

    Parameters
    ----------
    n_components : int, list of int, "auto", or a dict of them by class
        A list is searched by BIC, and "auto" is 1..9, or fewer for a class of under 45 rows.
        A class never gets more components than it has rows.
    covariance_type : str, "auto", or a dict of them by class
        "auto" chooses among the 14 families by BIC.
    priors : "uniform", array of shape (C,) or dict by class, optional
        The classes' frequencies by default.
    unlabelled : label, optional
        The value of y, such as -1, that marks a row of unknown class. Those rows are learned from
        too, by semi-supervised EM.
    reg_covar, noise, random_state, verbose, n_jobs, device
        As in `GaussianMixture`.

    Attributes
    ----------
    classes_ : array of shape (C,)
    priors_ : array of shape (C,)
    estimators_ : list of GaussianMixture
        One for each class, in the order of `classes_`.
    """

    def __init__(
        self,
        n_components: int | Iterable[int] | Literal["auto"] | Mapping[Any, Any] = "auto",
        *,
        covariance_type: str | Mapping[Any, str] = "auto",
        priors: Any = None,
        unlabelled: Any = None,
        reg_covar: float | Literal["auto"] = "auto",
        noise: bool | Literal["auto"] = "auto",
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.priors = priors
        self.unlabelled = unlabelled
        self.reg_covar = reg_covar
        self.noise = noise
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X, of shape (n, d), and their labels y. Weights are frequencies."""
        parameters.check_parameters(
            self, n_components=_or_by_class(_SIZE), covariance_type=_or_by_class(_TYPE)
        )
        with unchanged_on_failure(self):
            engine = open_engine(self, X, sample_weight, reset=True)
            codes = self._encode(y, engine)
            check_fittable(self, engine, 1, Family.named("diag"))
            rng = parameters.generator(self.random_state)
            profile = DataProfile(engine, (1, 1, engine.n_columns), rng)
            parts = [engine.subset(codes == code) for code in range(len(self.classes_))]
            parts = self._keep_classes_with_weight(parts)
            totals = np.array([part.extent.total_weight for part in parts])
            self.priors_ = self._chosen_priors(totals)
            self._fit_classes(profile, parts, rng)
            if self.unlabelled is not None and (unknown := codes < 0).any():
                self._learn_from_unlabelled(profile, parts, engine.subset(unknown), rng)
        for estimator in self.estimators_:
            share_columns(self, estimator)
            estimator._warn_if_unconverged()
        return self

    def predict(self, X: Any) -> Any:
        """Each row's most probable class."""
        check_is_fitted(self)
        names = self.classes_
        return self._from_log_joint(X, lambda rows, scores: rows.look_up(names, scores.argmax(0)))

    def predict_log_proba(self, X: Any) -> Any:
        """The log of each class's posterior probability, of shape (n, C)."""
        return self._from_log_joint(X, lambda *joint: classes.log_posteriors(*joint)[0].T)

    def predict_proba(self, X: Any) -> Any:
        """Each class's posterior probability, of shape (n, C)."""
        return self._from_log_joint(
            X, lambda rows, scores: rows.namespace.exp(classes.log_posteriors(rows, scores)[0]).T
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows whose class is predicted rightly."""
        marker = core(self).unlabelled
        if is_lazy(X):
            return lazy().accuracy(self, X, y, sample_weight, marker)
        predicted, truth = on_host(self.predict(X)), _label_vector(host_array(y))
        weights = row_weights(sample_weight, len(predicted))
        check_consistent_length(predicted, truth)
        known = is_labelled(truth, marker)
        truth = truth if known.all() else np.array(truth[known].tolist())
        weights = None if weights is None else weights[known]
        return accuracy_score(truth, predicted[known], sample_weight=weights)

    def score_samples(self, X: Any) -> Any:
        """The log-density of each row, over all the classes."""
        return self._from_log_joint(X, lambda *joint: classes.log_posteriors(*joint)[1])

    def is_outlier(self, X: Any, rate: float = 0.001) -> Any:
        """Which rows fit no class. At most `rate` of the new rows from a class are flagged."""
        check_is_fitted(self)
        return functools.reduce(operator.and_, (e.is_outlier(X, rate) for e in self.estimators_))

    def summary(self) -> Summary:
        """Each class's prior and mixture."""
        check_is_fitted(self)
        described = zip(self.classes_, self.priors_, self.estimators_, strict=True)
        return Summary(
            "\n\n".join(f"Class {name}, prior {p:.3f}\n{e.summary()}" for name, p, e in described)
        )

    def _from_log_joint(self, X: Any, finish: Callable[[Engine, Any], Any]) -> Any:
        check_is_fitted(self)
        densities, priors = [estimator._density() for estimator in self.estimators_], self.priors_
        with naming_cells(self):
            return open_engine(self, X, reset=False).by_blocks(
                lambda rows: finish(rows, classes.log_joint(rows, densities, priors))
            )

    def _encode(self, y: Any, engine: Engine) -> Any:
        """Set `classes_`, and return each row's position in it, or -1 if it is unlabelled."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y, rows, spread = row_labels(engine, y, "y", _label_vector)
        if len(y) != len(rows):
            raise ValueError(f"X has {engine.n_rows} rows, but y has {len(y)} labels.")
        known = is_labelled(y, self.unlabelled)
        if (blank := pd.isna(y) & known).any():
            raise ValueError(
                f"Input y contains NaN: row {rows[blank.argmax()]} has no label. "
                "To learn from such rows, pass unlabelled=np.nan."
            )
        codes = np.full(len(y), -1, np.int32)
        codes[known], names = pd.factorize(y[known], sort=True)
        if not len(names):
            raise ValueError("Every row of y is unlabelled.")
        self.classes_ = np.array(names.tolist()) if known.sum() < len(y) else names
        if self.classes_.dtype.kind == "f":
            check_classification_targets(self.classes_)
        return spread(codes)

    def _keep_classes_with_weight(self, parts: list[Engine]) -> list[Engine]:
        present = [part.extent.n_rows > 0 for part in parts]
        if not any(present):
            raise ValueError("Every labelled row has a sample_weight of zero.")
        self.classes_ = self.classes_[present]
        return [part for part, kept in zip(parts, present, strict=True) if kept]

    def _by_class(self, name: str) -> list[Any]:
        value, names = getattr(self, name), self.classes_.tolist()
        if not isinstance(value, Mapping):
            return [value] * len(names)
        if missing := [label for label in names if label not in value]:
            raise ValueError(f"{name} has no entry for class {missing[0]!r}.")
        return [value[label] for label in names]

    def _chosen_priors(self, totals: Array) -> Array:
        if self.priors is None:
            return totals / totals.sum()
        if isinstance(self.priors, str):
            uniform = parameters.one_of("uniform")
            parameters.check(type(self).__name__, "priors", self.priors, uniform)
            return np.full(len(totals), 1 / len(totals))
        given = self._by_class("priors") if isinstance(self.priors, Mapping) else self.priors
        return parameters.proportions(given, len(totals), "priors")

    def _fit_classes(
        self, profile: DataProfile, parts: list[Engine], rng: np.random.Generator
    ) -> None:
        plans = zip(self._by_class("n_components"), self._by_class("covariance_type"), strict=True)
        floors = classes.floors_by_class(profile, parts, rng)
        self.estimators_: list[GaussianMixture] = []
        with progress_bar("Fitting", bool(self.verbose)) as report:
            for code, (size, kind) in enumerate(plans):
                name, part = self.classes_.tolist()[code], parts[code]
                report(code, len(parts), f"class {code + 1} of {len(parts)}")
                look = functools.partial(profile.of_part, part, rng=rng, floors=floors[code])
                try:
                    check_fittable(self, part, 1, Family.named("diag"))
                    if _AUTO.accepts(size):
                        size = classes.sizes_worth_trying(look((1, 1, part.n_columns)))
                    sizes = _at_most(size, part.extent.n_rows)
                    self.estimators_.append(fit_or_search(self, sizes, kind, part, look, rng))
                except ValueError as error:
                    raise ValueError(f"In class {name!r}: {error}") from None

    def _learn_from_unlabelled(
        self, profile: DataProfile, parts: list[Engine], unknown: Engine, rng: np.random.Generator
    ) -> None:
        """Run EM from the labelled rows' fit and from a clustering of all rows. BIC chooses."""
        supervised = [(each.covariance_type, each._clusters()) for each in self.estimators_]
        clustered, noise = self._named_clusters(profile, parts, rng)
        reg_covar = self.estimators_[0]._settings().reg_covar
        priors = None if self.priors is None else self.priors_

        def climb(starts: list[tuple[str, Mixture]]) -> classes.SemiSupervised:
            families = [Family.named(kind) for kind, _ in starts]
            learners = [EM(f, profile.regulariser(reg_covar, f), noise) for f in families]
            moments = [start.moments(profile.extent.total_weight) for _, start in starts]
            return classes.fit_with_unlabelled(profile, learners, moments, parts, unknown, priors)

        outcomes = [(climb(starts), starts) for starts in (clustered, supervised)]
        best, starts = min(outcomes, key=lambda outcome: outcome[0].bic)
        self.priors_ = best.priors
        for code, (estimator, fit) in enumerate(zip(self.estimators_, best.fits, strict=True)):
            estimator.set_params(n_components=fit.n_components, covariance_type=starts[code][0])
            estimator._adopt_fit(fit, best.totals[code], profile.row_weight)

    def _named_clusters(
        self, profile: DataProfile, parts: list[Engine], rng: np.random.Generator
    ) -> tuple[list[tuple[str, Mixture]], Mixture | None]:
        """Cluster all the rows, and let the labelled ones give each class its type and clusters."""
        sizes, kinds = self._by_class("n_components"), self._by_class("covariance_type")
        whole = fit_or_search(
            self,
            _at_most(_total_size(sizes), profile.extent.n_rows),
            kinds[0] if len(set(kinds)) == 1 else "auto",
            profile.engine,
            functools.partial(profile.of_part, profile.engine, rng=rng),
            rng,
        )
        least = [1 if _AUTO.accepts(size) else min(parameters.listed(size)) for size in sizes]
        densities = [estimator._density() for estimator in self.estimators_]
        owners = classes.owners(whole._clusters(), parts, least, densities)
        starts = [
            (whole.covariance_type if kind == "auto" else kind, whole._clusters().take(own))
            if (own := owners == code).any()
            else (estimator.covariance_type, estimator._clusters())
            for code, (estimator, kind) in enumerate(zip(self.estimators_, kinds, strict=True))
        ]
        return starts, whole._noise


def _at_most(size: Any, n_rows: int) -> list[int]:
    """A size or several, cut down to what these rows can fill."""
    return sorted({min(count, n_rows) for count in parameters.listed(size)})


def _total_size(sizes: list[Any]) -> range:
    """The numbers of components that the classes could have between them."""
    if any(map(_AUTO.accepts, sizes)):
        return range(len(sizes), _MOST_CLUSTERS_PER_CLASS * len(sizes) + 1)
    choices = list(map(parameters.listed, sizes))
    return range(sum(map(min, choices)), sum(map(max, choices)) + 1)
