"""One mixture for each class. `GaussianMixtureClassifier` describes the options."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.checks import Estimate, Names, check_fittable, check_rank
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.tasks.classes.columns import encoding_for
from gaussmix.fitting.tasks.classes.fit import fit_classifier
from gaussmix.fitting.tasks.classes.rows import ClassPlan, naming_class
from gaussmix.model.arguments import (
    AUTO,
    COVARIANCE_TYPE,
    Allowed,
    check,
    integer,
    listed,
    one_of,
    one_or_several,
    proportions,
)
from gaussmix.model.components.kinds import LOW_RANK
from gaussmix.model.composite import FittedClassifier
from gaussmix.model.statistics import Array
from gaussmix.model.tables import FittedTableClassifier, TableModel, Variables, indicator_names


@dataclass(eq=False, repr=False)
class ClassifierSpec:
    n_components: int | Iterable[int] | Literal["auto"] | Mapping[Any, Any] = "auto"
    _: KW_ONLY
    covariance_type: str | Mapping[Any, str] = "auto"
    rank: int | Literal["auto"] = "auto"
    priors: Any = None
    unlabelled: Any = None
    column_kinds: Mapping[Any, str] | str | None = None
    reg_covar: float | Literal["auto"] = "auto"
    noise: bool | Literal["auto"] = "auto"
    random_state: Any = None
    verbose: int = 0
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None

    def check_parameters(self) -> None:
        parameters.check_parameters(
            self,
            n_components=_or_by_class(one_or_several(integer(1)) | AUTO),
            covariance_type=_or_by_class(COVARIANCE_TYPE | AUTO),
        )

    def fit_engine(
        self, engine: Engine, names: Any, variables: Variables | None, classes: Array, codes: Any
    ) -> Estimate:
        """`codes` holds each row's position in `classes`, or -1 if it is unlabelled."""
        check_fittable(engine, names, may_be_blank=variables is not None)
        rng = parameters.generator(self.random_state)
        if variables is None:
            return Estimate(self._fit(engine, names, classes, codes, rng))
        kinds, words, left_out = variables
        encoding = encoding_for(engine, kinds, variables.n_words, rng)
        table = {"columns": names, "encoding": encoding, "words": words, "left_out": left_out}
        engine = engine.through(encoding.with_indicators)
        inner = self._fit(engine, indicator_names(TableModel(**table)), classes, codes, rng)
        return Estimate(FittedTableClassifier(inner=inner, **table))

    def _fit(
        self, engine: Engine, names: Names, classes: Array, codes: Any, rng: np.random.Generator
    ) -> FittedClassifier:
        """A class whose rows have no weight is left out."""
        parts = [engine.subset(codes == code) for code in range(len(classes))]
        classes = classes[[part.extent.n_rows > 0 for part in parts]]
        if not (parts := [part for part in parts if part.extent.n_rows]):
            raise ValueError("Every labelled row has a sample_weight of zero.")
        labels, unknown = classes.tolist(), None
        sizes, types = (
            self._by_class(name, labels) for name in ("n_components", "covariance_type")
        )
        sizes = [None if AUTO.accepts(k) else listed(k) for k in sizes]
        plans = list(map(ClassPlan, labels, parts, sizes, types))
        if {LOW_RANK, "auto"} & set(types):
            check_rank(self.rank, engine)
        for plan in plans:
            with naming_class(plan):
                check_fittable(plan.rows, names)
        if self.unlabelled is not None and (unlabelled := codes < 0).any():
            unknown = engine.subset(unlabelled)
        priors, settings = self._priors(labels), parameters.settings_of(self)
        return fit_classifier(engine, classes, plans, unknown, priors, settings, rng, self.verbose)

    def _by_class(self, name: str, labels: list[Any]) -> list[Any]:
        if not isinstance(value := getattr(self, name), Mapping):
            return [value] * len(labels)
        if missing := [label for label in labels if label not in value]:
            raise ValueError(f"{name} has no entry for class {missing[0]!r}.")
        return [value[label] for label in labels]

    def _priors(self, labels: list[Any]) -> Array | None:
        given, count = self.priors, len(labels)
        if isinstance(given, str):
            check(type(self).__name__, "priors", given, one_of("uniform"))
            return np.full(count, 1 / count)
        given = self._by_class("priors", labels) if isinstance(given, Mapping) else given
        return None if given is None else proportions(given, count, "priors")


def _or_by_class(allowed: Allowed) -> Allowed:
    return allowed | Allowed(
        "a dict of them by class",
        lambda value: isinstance(value, Mapping) and all(map(allowed.accepts, value.values())),
    )
