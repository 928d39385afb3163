"""The fields of a model file. msgspec checks their types and ranges, and `Shape` their sizes.

A field stands for the attribute of the same name in the value that its record holds. So an
optional field is one line here, with a default, and one line in model/fitted.py.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, get_args

import msgspec
import numpy as np
from msgspec import Meta, field

from gaussmix.model import calibration, clusters, encoding, fitted, projection, statistics, tables
from gaussmix.model.arguments import COVARIANCE_TYPE, check, float_array, one_of, proportions
from gaussmix.model.components.gaussian import layouts, variational
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named, layouts_of
from gaussmix.model.components.low_rank.sketch import Sketch
from gaussmix.model.criteria import CRITERIA
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array, diagonals
from gaussmix.persistence import options

Sizes = Mapping[str, tuple[int, ...]]
Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)]

_TINY = math.ulp(0)


class Shape(NamedTuple):
    """Of an array of finite floats. The estimator's record says what each axis stands for."""

    axes: str
    least: float = -math.inf


class Record(msgspec.Struct, kw_only=True):
    """`of` and `value` are given only the fields that the file lays out in a way of its own."""

    holds: ClassVar[Callable[..., Any]]

    @classmethod
    def of(cls, value: Any, **given: Any) -> Self:
        others = (name for name in cls.__struct_fields__ if name not in given)
        return cls(**given, **{name: record_of(getattr(value, name)) for name in others})

    def value(self, **given: Any) -> Any:
        holds = type(self).holds
        others = (_parameters(holds) & set(self.__struct_fields__)) - set(given)
        return holds(**given, **{name: _value_of(getattr(self, name)) for name in others})

    def fields(self) -> dict[str, Any]:
        """Under the names that they have in the file."""
        config, names = self.__struct_config__, self.__struct_encode_fields__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | dict(zip(names, msgspec.structs.astuple(self), strict=True))

    def check_arrays(self, sizes: Sizes, prefix: str = "") -> None:
        shapes = _shapes(type(self))
        for name, item in self.fields().items():
            if isinstance(item, Record) and not isinstance(item, Estimator):
                item.check_arrays(sizes, f"{prefix}{name}.")
            elif name in shapes and item is not None:
                shape = sum((sizes[axis] for axis in shapes[name].axes.split()), ())
                within = (float_array(item, shape, prefix + name) >= shapes[name].least).all()
                _require(within, prefix + name, "out of range")


class Moments(Record):
    holds = statistics.Moments
    counts: Annotated[Array, Shape("K+noise", 0)]
    means: Annotated[Array, Shape("K+noise d")]
    scatters: Annotated[Array, Shape("K+noise matrix")]
    factors: Annotated[Array | None, Shape("K+noise rank d")] = None

    @classmethod
    def of(cls, value: Any, **_: Any) -> Self:
        return super().of(value, factors=value.factors if isinstance(value, Sketch) else None)

    def value(self, **_: Any) -> Any:
        if self.factors is None:
            return super().value()
        return Sketch(self.counts, self.means, self.scatters[:, 0], self.factors)


class Noise(Record):
    holds = Mixture
    weight: Annotated[float, Meta(ge=0, le=1)]
    mean: Annotated[Array, Shape("d")]
    variances: Annotated[Array, Shape("d", _TINY)]
    inverse_sds: Annotated[Array, Shape("d", _TINY)]
    log_constant: float | None = None  # if it has no weight

    def __post_init__(self) -> None:
        _require(self.log_constant is not None or not self.weight, "log_constant", "missing")

    @classmethod
    def of(cls, value: Mixture, **_: Any) -> Self:
        weight, mean, variances, inverse_sds, constant = (part[0] for part in value)
        return cls(weight, mean, variances[0], inverse_sds[0], constant if weight else None)

    def value(self, **_: Any) -> Mixture:
        constant = self.log_constant if self.weight else -math.inf
        parts = self.weight, self.mean, [self.variances], [self.inverse_sds], constant
        return Mixture(*(np.array([part], float) for part in parts))


class Stream(Record):
    holds = fitted.Stream
    moments: Moments
    ridge: Annotated[Array, Shape("matrix")]
    relative_ridge: NotNegative
    floors: Annotated[Array, Shape("d", 0)] = field(name="variance_floors")
    order: Annotated[Array, Shape("d")] = field(name="floor_order")
    top_up: NotNegative = field(name="row_weight")
    point_masses: Array = field(default_factory=lambda: np.empty((2, 0)))

    def __post_init__(self) -> None:
        is_order = sorted(self.order.flat) == list(range(self.order.size))
        _require(is_order, "floor_order", "not an order of the columns")
        masses, d = self.point_masses, self.order.size
        is_whole = not masses.size or (masses.shape[::2] == (2, d) and np.isfinite(masses).all())
        _require(is_whole, "point_masses", "not values and floors for each column")

    @classmethod
    def of(cls, value: fitted.Stream, **_: Any) -> Self:
        return super().of(value.regulariser, moments=record_of(value.moments))

    def value(self, **_: Any) -> fitted.Stream:
        d, order = self.order.size, self.order.astype(np.intp)
        # Version 1 scaled the top-up by weights that average under 1.
        top_up = max(1.0, self.top_up) if self.relative_ridge else 0.0
        repeats = self.point_masses.reshape(2, -1, d), np.empty((0, d + 1))
        own = self.ridge, self.relative_ridge, self.floors, order, top_up, *repeats
        return super().value(regulariser=Regulariser(*own))


class Prior(Record):
    holds = variational.Priors
    stick_breaking: bool
    concentration: NotNegative = field(name="weight_concentration")
    mean: Annotated[Array, Shape("d")]
    mean_precision: NotNegative
    degrees_of_freedom: NotNegative
    scatter: Annotated[Array, Shape("matrix")] = field(name="covariance")


class Posterior(Record):
    holds = fitted.Posterior
    weight_concentration: Annotated[Array, Shape("sticks K", _TINY)]
    mean_precision: Annotated[Array, Shape("K", _TINY)]
    degrees_of_freedom: Annotated[Array, Shape("untied", _TINY)]


class Results(Record):
    holds = dict
    n_components: list[Count]
    covariance_type: list[str]
    log_likelihood: Array
    n_parameters: list[int | float | None]  # Whole numbers stay so, unless one is missing.
    aic: Array
    bic: Array
    icl: Array
    status: list[str]
    # Version 1 lacks these.
    sabic: Array | None = None
    caic: Array | None = None
    entropy: Array | None = None
    smallest_share: Array | None = None
    least_posterior: Array | None = None

    def __post_init__(self) -> None:
        for name, column in self.value().items():
            _require(np.shape(column) == (len(self.status),), name, "not as long as 'status'")
        _require(fitted.OK in self.status, "status", "never 'ok'")

    def value(self, **_: Any) -> dict[str, Array]:
        return {
            name: np.array(column, float if None in column else None)
            for name, column in self.fields().items()
            if column is not None
        }


class Axes(Record):
    holds = projection.Axes
    centre: Annotated[Array, Shape("d")]
    directions: Annotated[Array, Shape("axes d")]
    variances: Annotated[Array, Shape("axes", 0)]
    residual_variance: Positive
    residual_median: NotNegative
    residual_spread: NotNegative


class Calibration(Record):
    holds = calibration.Calibration
    slope: Positive
    power: Positive
    remoteness: Array

    def __post_init__(self) -> None:
        steps = self.remoteness
        is_rising = steps.ndim == 1 and len(steps) > 1 and (np.diff(steps) >= 0).all()
        _require(is_rising and 0 < steps[0] <= steps[-1] < math.inf, "remoteness", "not rising")


class Column(Record):
    holds = encoding.Column
    power: tuple[float, float, Annotated[float, Meta(ge=0, le=1)]] | None  # edge, unit, exponent
    spike: float | tuple[float, ...] | None
    levels: tuple[float, ...]
    words: tuple[str, ...] | None = None
    leader: Count | None = None
    lookup: tuple[Count, ...] = ()

    def __post_init__(self) -> None:
        _require(self.power[1] if self.power else self.spike is None, "power", "of no unit")
        _require((np.diff(self.spikes) > 0).all(), "spike", "not in order")
        is_category = self.power is None and (np.diff(self.levels) > 0).all()
        _require(is_category or not self.levels, "levels", "not those of a category, in order")
        is_listed = not self.words or set(self.levels) <= set(range(len(self.words)))
        _require(is_listed, "words", "not one for each level")

    @property
    def spikes(self) -> tuple[float, ...]:
        return (self.spike,) if isinstance(self.spike, float) else self.spike or ()

    @classmethod
    def of(cls, value: encoding.Column, **given: Any) -> Self:
        spike = value.spikes[0] if len(value.spikes) == 1 else value.spikes or None
        return super().of(value, power=value.power, spike=spike, **given)

    def value(self, **_: Any) -> encoding.Column:
        return super().value(power=self.power and encoding.Power(*self.power), spikes=self.spikes)


class TableColumns(Record):
    """Of the table in front of a classifier."""

    holds = tables.FittedTableClassifier
    columns: tuple[str, ...] | None
    column_models: Annotated[list[Column], Meta(min_length=1)]
    left_out: dict[str, str]

    def __post_init__(self) -> None:
        named = self.columns is None or len(self.columns) == len(self.column_models)
        _require(named, "columns", "not one name for each column")

    @classmethod
    def of(cls, value: Any, **_: Any) -> Self:
        return cls(columns=value.columns, **_column_fields(value))


class Estimator(Record, tag_field="estimator"):
    """Its class has the name of the estimator, which is its tag in the file."""

    n_columns: Annotated[int, Meta(ge=1)]
    columns: tuple[str, ...] | None = field(default=None)
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        named = self.columns is None or len(self.columns) == self.n_columns
        _require(named, "columns", "not one name for each column")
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
    residual_variances: Annotated[Array | None, Shape("d", _TINY)] = None
    n_rows: Positive | None = None
    weights_are: Literal["counts", "relative"] | None = None
    converged: bool
    lower_bounds: list[float]
    n_samplings: Count

    def __post_init__(self) -> None:
        check(type(self).__name__, "covariance_type", self.covariance_type, COVARIANCE_TYPE)
        _require(self.weights.size, "weights", "empty")
        for name, array in self._arrays().items():
            _require(array is not None, name, "missing")
        super().__post_init__()
        proportions(self.weights, self.weights.size)
        for name in sorted(self._arrays().keys() & {"covariances", "precisions_cholesky"}):
            matrices = layouts.from_public(
                getattr(self, name), self.covariance_type, *self.means.shape
            )
            _require(diagonals(matrices).min() > 0, name, "not positive on its diagonal")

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

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        shifts, covariances = value.unfloored or (None, None)
        return super().of(value, unfloored_shifts=shifts, unfloored_covariances=covariances)

    def value(self, **_: Any) -> fitted.FittedMixture:
        if self.unfloored_covariances is None:
            return super().value()
        shifts = 0 * self.means if self.unfloored_shifts is None else self.unfloored_shifts
        return super().value(unfloored=fitted.Unfloored(shifts, self.unfloored_covariances))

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
    holds = fitted.FittedSearch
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
        criterion, table = value.ranking
        results = Results(*map(table.get, Results.__struct_fields__))
        return super().of(value, {"criterion": criterion}, results=results)

    def value(self, **_: Any) -> fitted.FittedSearch:
        return super().value(ranking=fitted.Ranking(self.criterion, self.results.value()))


class GaussianMixtureClassifier(Estimator, kw_only=True):
    holds = fitted.FittedClassifier
    classes: list[str | bool | int | float]
    class_dtype: str
    priors: Array
    mixtures: Annotated[list[GaussianMixture], Meta(min_length=1)]
    calibration: Calibration | None = None
    table: TableColumns | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        proportions(self.priors, count := len(self.mixtures), "priors")
        _require(len(self.classes) == count, "classes", "not as long as 'mixtures'")
        for code, mixture in enumerate(self.mixtures):
            _require_width(mixture, f"mixtures[{code}]", self.n_columns)
            _require(mixture.n_rows or not self.calibration, f"mixtures[{code}].n_rows", "missing")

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
        own = _column_values(self.table.column_models)
        model = self.table.value(inner=inner, options=inner.options, **own)
        _require(len(tables.indicator_names(model)) == self.n_columns, "table", "of another width")
        return model


class GaussianMixtureRegressor(Estimator, kw_only=True):
    holds = fitted.FittedRegressor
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
    holds = fitted.FittedTransform
    offsets: Annotated[Array, Shape("d")]
    scales: Annotated[Array, Shape("d", _TINY)]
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

    def value(self, **_: Any) -> fitted.FittedTransform:
        axes = _value_of(self.axes)
        return super().value(projection=projection.Projection(self.offsets, self.scales, axes))


class MixtureClustering(Estimator, kw_only=True):
    holds = clusters.FittedClustering
    column_models: list[Column]
    left_out: dict[str, str]
    n_clusters: Annotated[int, Meta(ge=1)]
    weights: Annotated[Array, Shape("K")]
    numbers: GaussianMixture | None
    chances: Annotated[Array, Shape("K levels", _TINY)]
    joins: list[tuple[Count, Count]]
    join_costs: Annotated[Array, Shape("joins", 0)]
    results: Results

    def __post_init__(self) -> None:
        super().__post_init__()
        proportions(self.weights, count := self.weights.size)
        _require(len(self.column_models) == self.n_columns, "column_models", "of another length")
        d, numbers = len(self._encoding().powers), self.numbers
        _require(numbers.means.shape == (count, d) if numbers else not d, "numbers", "misshapen")
        _require(self.n_clusters <= count, "n_clusters", "more than the components")
        is_sized = len(self.joins) == count - 1 and np.max(self.joins, initial=0) < count
        _require(is_sized and not self._tree().cut(1).any(), "joins", "not a tree")

    def sizes(self) -> Sizes:
        levels = sum(self._encoding().n_levels.values())
        return {"K": (self.weights.size,), "joins": (self.weights.size - 1,), "levels": (levels,)}

    @classmethod
    def of(cls, value: Any, parameters: Mapping[str, Any] = {}, **given: Any) -> Self:
        return super().of(
            value,
            **_column_fields(value),
            weights=value.numbers.components.weights,
            numbers=record_of(value.numbers) if value.numbers.n_columns else None,
            joins=value.tree.pairs.tolist(),
            join_costs=value.tree.costs,
            results=Results(*(value.ranking.table[name] for name in Results.__struct_fields__)),
        )

    def value(self, **_: Any) -> clusters.FittedClustering:
        none = np.empty((self.weights.size, 1, 0))
        without = fitted.FittedMixture(
            Mixture.of_whiteners(self.weights, none[:, 0], none, none), "diag"
        )
        return super().value(
            **_column_values(self.column_models),
            numbers=self.numbers.value() if self.numbers else without,
            tree=self._tree(),
            ranking=fitted.Ranking("bic", self.results.value()),
        )

    def _encoding(self) -> encoding.Encoding:
        return _column_values(self.column_models)["encoding"]

    def _tree(self) -> clusters.Tree:
        return clusters.Tree(np.array(self.joins, np.intp).reshape(-1, 2), self.join_costs)


Document = Inner | GaussianMixtureRegressor | TransformedMixture | MixtureClustering
_ESTIMATORS = {record.__name__: record for record in get_args(Document)}
_PARTS = {part.holds: part for part in Record.__subclasses__() if part is not Estimator}
_PARTS[Sketch] = Moments


def model_in(document: dict[str, Any]) -> fitted.Model:
    """Errors name the faulty field."""
    return msgspec.convert(
        document, Document, dec_hook=lambda _, cells: np.array(cells, float)
    ).value()


def record_of(value: Any) -> Any:
    if isinstance(value, fitted.Model):
        return _ESTIMATORS[value.kind].of(value)
    if type(value) in _PARTS:
        return _PARTS[type(value)].of(value)
    return [record_of(item) for item in value] if isinstance(value, list | tuple) else value


def _column_fields(value: tables.TableModel) -> dict[str, Any]:
    columns = enumerate(value.encoding.columns)
    models = [Column.of(c, words=value.words.get(j)) for j, c in columns]
    return {"column_models": models, "left_out": dict(value.left_out)}


def _column_values(models: list[Column]) -> dict[str, Any]:
    words = {j: column.words for j, column in enumerate(models) if column.words is not None}
    found = encoding.Encoding([column.value() for column in models])
    for j, leader in found.leaders.items():
        lookup, is_category = models[j].lookup, leader in found.n_levels.keys() - found.powers
        is_whole = is_category and len(lookup) == found.n_levels[leader]
        _require(is_whole and max(lookup) < len(models[j].levels), "lookup", "not of the levels")
    return {"encoding": found, "words": words}


def _value_of(item: Any) -> Any:
    if isinstance(item, Record):
        return item.value()
    return [_value_of(each) for each in item] if isinstance(item, list) else item


def _require(condition: Any, name: str, fault: str) -> None:
    if not condition:
        raise ValueError(f"the field {name!r} is {fault}")


def _require_width(part: Estimator, name: str, n_columns: int) -> None:
    _require(part.n_columns == n_columns, f"{name}.n_columns", f"not {n_columns}")


@functools.cache
def _parameters(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


@functools.cache
def _shapes(record: type[Record]) -> dict[str, Shape]:
    """By the field's name in the file."""
    notes = (
        (each.encode_name, get_args(each.type)[-1:]) for each in msgspec.structs.fields(record)
    )
    return {name: note for name, last in notes for note in last if isinstance(note, Shape)}
