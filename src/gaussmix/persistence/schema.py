"""The fields of a model file: a record for each estimator."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta, field

from gaussmix.model import clusters, composite, encoding, fitted, projection, ranking, tables
from gaussmix.model.arguments import COVARIANCE_TYPE, check, one_of, proportions
from gaussmix.model.components.gaussian import layouts
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named, layouts_of
from gaussmix.model.criteria import CRITERIA
from gaussmix.model.statistics import Array, diagonals
from gaussmix.persistence import options
from gaussmix.persistence.parts import (
    Axes,
    Calibration,
    Column,
    Moments,
    Noise,
    Posterior,
    Prior,
    Results,
    Stream,
    TableColumns,
    column_fields,
    column_values,
)
from gaussmix.persistence.records import (
    TINY,
    Count,
    Positive,
    Record,
    Shape,
    Sizes,
    record_of,
    require,
    value_of,
)


class Estimator(Record, tag_field="estimator"):
    """Its class has the name of the estimator, which is its tag in the file."""

    n_columns: Annotated[int, Meta(ge=1)]
    columns: tuple[str, ...] | None = field(default=None)
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        named = self.columns is None or len(self.columns) == self.n_columns
        require(named, "columns", "not one name for each column")
        self.check_arrays({"d": (self.n_columns,), **self.sizes()})

    def sizes(self) -> Sizes:
        return {}

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        written = options.written({**value.options, **parameters})
        return super().of(value, parameters=written, **given)

    def value(self, **given: Any) -> Any:
        return super().value(options=options.read(self.parameters), **given)


class AnyMixture(Estimator, kw_only=True):
    holds = fitted.FittedMixture
    weights: Annotated[Array, Shape("K")]
    means: Annotated[Array, Shape("K d")]
    # The covariance type says which two of these four it has.
    covariances: Annotated[Array | None, Shape("public")] = None
    precisions_cholesky: Annotated[Array | None, Shape("public")] = None
    loadings: Annotated[Array | None, Shape("K d rank")] = None
    residual_variances: Annotated[Array | None, Shape("d", TINY)] = None
    n_rows: Positive | None = None
    weights_are: Literal["counts", "relative"] | None = None
    converged: bool
    lower_bounds: list[float]
    n_samplings: Count

    def __post_init__(self) -> None:
        check(type(self).__name__, "covariance_type", self.covariance_type, COVARIANCE_TYPE)
        require(self.weights.size, "weights", "empty")
        for name, array in self._arrays().items():
            require(array is not None, name, "missing")
        super().__post_init__()
        proportions(self.weights, self.weights.size)
        for name in sorted(self._arrays().keys() & {"covariances", "precisions_cholesky"}):
            matrices = layouts.from_public(
                getattr(self, name), self.covariance_type, *self.means.shape
            )
            require(diagonals(matrices).min() > 0, name, "not positive on its diagonal")

    @property
    def covariance_type(self) -> str:
        return self.parameters.get("covariance_type", "full")

    def sizes(self) -> Sizes:
        kind, count, d = self.covariance_type, self.weights.size, self.n_columns
        return {
            "K": (count,),
            "K+noise": (count,),
            "matrix": (d if kind_named(kind).has_correlations else 1, d),
            "rank": () if self.loadings is None else self.loadings.shape[2:3],
            "public": layouts.public_shape(kind, count, d),
        }

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        return super().of(
            value,
            {"n_components": value.n_components, "covariance_type": value.covariance_type},
            **dict.fromkeys(
                ["covariances", "precisions_cholesky", "loadings", "residual_variances"]
            )
            | layouts_of(value.covariance_type).attributes(value.components, value.covariance_type),
            n_rows=value.n_rows if value.n_rows < math.inf else None,
            **given,
        )

    def value(self, **given: Any) -> fitted.FittedMixture:
        kind = self.covariance_type
        return super().value(
            components=layouts_of(kind).from_attributes(kind, *self._arrays().values()),
            covariance_type=kind,
            n_rows=self.n_rows or math.inf,
            **given,
        )

    def _arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in layouts_of(self.covariance_type).NAMES}


class GaussianMixture(AnyMixture, kw_only=True):
    noise: Noise | None = None
    stream: Stream | None = None
    unfloored_shifts: Annotated[Array | None, Shape("K d")] = None
    unfloored_covariances: Annotated[Array | None, Shape("K matrix")] = None
    unfloored_loadings: Annotated[Array | None, Shape("K rank d")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loadings is not None and self.unfloored_covariances is not None:
            require(self.unfloored_loadings is not None, "unfloored_loadings", "missing")

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        names = (f"unfloored_{name}" for name in fitted.Unfloored._fields)
        return super().of(value, {}, **dict(zip(names, value.unfloored or [None] * 3, strict=True)))

    def value(self, **_: Any) -> fitted.FittedMixture:
        if self.unfloored_covariances is None:
            return super().value()
        shifts = 0 * self.means if self.unfloored_shifts is None else self.unfloored_shifts
        own = fitted.Unfloored(shifts, self.unfloored_covariances, self.unfloored_loadings)
        return super().value(unfloored=own)

    def sizes(self) -> Sizes:
        return {**super().sizes(), "K+noise": (self.weights.size + (self.noise is not None),)}


class BayesianGaussianMixture(AnyMixture, kw_only=True):
    prior: Prior
    posterior: Posterior
    moments: Moments

    def sizes(self) -> Sizes:
        untied = () if self.covariance_type == "tied" else (self.weights.size,)
        sticks = (2,) if self.prior.stick_breaking else ()
        return {**super().sizes(), "sticks": sticks, "untied": untied}


class GaussianMixtureSearch(Estimator, kw_only=True):
    holds = composite.FittedSearch
    best: GaussianMixture
    results: Results

    def __post_init__(self) -> None:
        super().__post_init__()
        check(type(self).__name__, "criterion", self.criterion, one_of(*CRITERIA))
        _require_width(self.best, "best", self.n_columns)

    @property
    def criterion(self) -> str:
        return self.parameters.get("criterion", "bic")

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        own = {"criterion": value.ranking.criterion}
        return super().of(value, own, results=Results.of(value.ranking))

    def value(self, **_: Any) -> composite.FittedSearch:
        return super().value(ranking=ranking.Ranking(self.criterion, self.results.value()))


class GaussianMixtureClassifier(Estimator, kw_only=True):
    holds = composite.FittedClassifier
    classes: list[str | bool | int | float]
    class_dtype: str
    priors: Array
    mixtures: Annotated[list[GaussianMixture], Meta(min_length=1)]
    calibration: Calibration | None = None
    table: TableColumns | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        proportions(self.priors, count := len(self.mixtures), "priors")
        require(len(self.classes) == count, "classes", "not as long as 'mixtures'")
        for code, mixture in enumerate(self.mixtures):
            _require_width(mixture, f"mixtures[{code}]", self.n_columns)
            require(mixture.n_rows or not self.calibration, f"mixtures[{code}].n_rows", "missing")

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        table = TableColumns.of(value) if isinstance(value, tables.TableModel) else None
        value = value.inner if table else value
        classes, dtype = value.classes, value.classes.dtype
        written = classes.astype(str) if dtype.kind in "SmM" else classes
        return super().of(value, classes=written, class_dtype=str(dtype), table=table)

    def value(self, **_: Any) -> fitted.Model:
        try:
            classes = np.array(self.classes, self.class_dtype)
        except (ValueError, TypeError, SyntaxError):
            raise ValueError("the field 'class_dtype' is not the type of 'classes'") from None
        inner = super().value(classes=classes)
        if self.table is None:
            return inner
        own = column_values(self.table.column_models)
        model = self.table.value(inner=inner, options=inner.options, **own)
        require(len(tables.indicator_names(model)) == self.n_columns, "table", "of another width")
        return model


class GaussianMixtureRegressor(Estimator, kw_only=True):
    holds = composite.FittedRegressor
    targets: Annotated[list[str], Meta(min_length=1)]
    flat: bool
    joint: GaussianMixture

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_width(self.joint, "joint", self.n_columns + len(self.targets))


Inner = (
    GaussianMixture | BayesianGaussianMixture | GaussianMixtureSearch | GaussianMixtureClassifier
)


class TransformedMixture(Estimator, kw_only=True):
    holds = composite.FittedTransform
    offsets: Annotated[Array, Shape("d")]
    scales: Annotated[Array, Shape("d", TINY)]
    log_likelihood_shift: float
    axes: Axes | None = field(default=None, name="pca")
    inner: Inner

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.axes is None:
            _require_width(self.inner, "inner", self.n_columns)

    def sizes(self) -> Sizes:
        return {"axes": (self.inner.n_columns,)}

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        offsets, scales, axes = value.projection
        return super().of(value, offsets=offsets, scales=scales, axes=record_of(axes))

    def value(self, **_: Any) -> composite.FittedTransform:
        axes = value_of(self.axes)
        return super().value(projection=projection.Projection(self.offsets, self.scales, axes))


class MixtureClustering(Estimator, kw_only=True):
    holds = clusters.FittedClustering
    column_models: list[Column]
    left_out: dict[str, str]
    n_clusters: Annotated[int, Meta(ge=1)]
    weights: Annotated[Array, Shape("K")]
    numbers: GaussianMixture | None
    chances: Annotated[Array, Shape("K levels", TINY)]
    joins: list[tuple[Count, Count]]
    join_costs: Annotated[Array, Shape("joins", 0)]
    results: Results

    def __post_init__(self) -> None:
        super().__post_init__()
        proportions(self.weights, count := self.weights.size)
        require(len(self.column_models) == self.n_columns, "column_models", "of another length")
        d, numbers = len(self._encoding().powers), self.numbers
        require(numbers.means.shape == (count, d) if numbers else not d, "numbers", "misshapen")
        require(self.n_clusters <= count, "n_clusters", "more than the components")
        is_sized = len(self.joins) == count - 1 and np.max(self.joins, initial=0) < count
        require(is_sized and not self._tree().cut(1).any(), "joins", "not a tree")

    def sizes(self) -> Sizes:
        levels = sum(self._encoding().n_levels.values())
        return {"K": (self.weights.size,), "joins": (self.weights.size - 1,), "levels": (levels,)}

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        return super().of(
            value,
            **column_fields(value),
            weights=value.numbers.components.weights,
            numbers=record_of(value.numbers) if value.numbers.n_columns else None,
            joins=value.tree.pairs.tolist(),
            join_costs=value.tree.costs,
            results=Results.of(value.ranking),
        )

    def value(self, **_: Any) -> clusters.FittedClustering:
        none = np.empty((self.weights.size, 1, 0))
        without = fitted.FittedMixture(
            Mixture.of_whiteners(self.weights, none[:, 0], none, none), "diag"
        )
        return super().value(
            **column_values(self.column_models),
            numbers=self.numbers.value() if self.numbers else without,
            tree=self._tree(),
            ranking=ranking.Ranking("bic", self.results.value()),
        )

    def _encoding(self) -> encoding.Encoding:
        return column_values(self.column_models)["encoding"]

    def _tree(self) -> clusters.Tree:
        return clusters.Tree(np.array(self.joins, np.intp).reshape(-1, 2), self.join_costs)


Document = Inner | GaussianMixtureRegressor | TransformedMixture | MixtureClustering


def model_in(document: dict[str, Any]) -> fitted.Model:
    """Errors name the faulty field."""
    return msgspec.convert(
        document, Document, dec_hook=lambda _, cells: np.array(cells, float)
    ).value()


def _require_width(part: Estimator, name: str, n_columns: int) -> None:
    require(part.n_columns == n_columns, f"{name}.n_columns", f"not {n_columns}")
