"""The records of what several estimators, or some fits of one, hold."""

import math
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta, field

from gaussmix.model import calibration, encoding, fitted, projection, ranking, statistics, tables
from gaussmix.model.components.gaussian import variational
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.low_rank.sketch import Sketch
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array
from gaussmix.persistence.records import (
    RECORDS,
    TINY,
    Count,
    NotNegative,
    Positive,
    Record,
    Shape,
    record_of,
    require,
)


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


RECORDS[Sketch] = Moments


class Noise(Record):
    holds = Mixture
    weight: Annotated[float, Meta(ge=0, le=1)]
    mean: Annotated[Array, Shape("d")]
    variances: Annotated[Array, Shape("d", TINY)]
    inverse_sds: Annotated[Array, Shape("d", TINY)]
    log_constant: float | None = None  # if it has no weight

    def __post_init__(self) -> None:
        require(self.log_constant is not None or not self.weight, "log_constant", "missing")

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
        require(is_order, "floor_order", "not an order of the columns")
        masses, d = self.point_masses, self.order.size
        is_whole = not masses.size or (masses.shape[::2] == (2, d) and np.isfinite(masses).all())
        require(is_whole, "point_masses", "not values and floors for each column")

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
    weight_concentration: Annotated[Array, Shape("sticks K", TINY)]
    mean_precision: Annotated[Array, Shape("K", TINY)]
    degrees_of_freedom: Annotated[Array, Shape("untied", TINY)]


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
            require(np.shape(column) == (len(self.status),), name, "not as long as 'status'")
        require(ranking.OK in self.status, "status", "never 'ok'")

    @classmethod
    def of(cls, value: Any, **_: Any) -> Self:
        return cls(*map(value.table.get, cls.__struct_fields__))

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
        require(is_rising and 0 < steps[0] <= steps[-1] < math.inf, "remoteness", "not rising")


class Column(Record):
    holds = encoding.Column
    power: tuple[float, float, Annotated[float, Meta(ge=0, le=1)]] | None  # edge, unit, exponent
    spike: float | tuple[float, ...] | None
    levels: tuple[float, ...]
    words: tuple[str, ...] | None = None
    leader: Count | None = None
    lookup: tuple[Count, ...] = ()
    bands: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        require(self.power[1] if self.power else self.spike is None, "power", "of no unit")
        require((np.diff(self.spikes) > 0).all(), "spike", "not in order")
        require((np.diff(np.ravel(self.bands)) >= 0).all(), "bands", "not in order")
        is_category = self.power is None and (np.diff(self.levels) > 0).all()
        require(is_category or not self.levels, "levels", "not those of a category, in order")
        is_listed = not self.words or set(self.levels) <= set(range(len(self.words)))
        require(is_listed, "words", "not one for each level")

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
        require(named, "columns", "not one name for each column")

    @classmethod
    def of(cls, value: Any, **_: Any) -> Self:
        return cls(columns=value.columns, **column_fields(value))


def column_fields(value: tables.TableModel) -> dict[str, Any]:
    columns = enumerate(value.encoding.columns)
    models = [Column.of(c, words=value.words.get(j)) for j, c in columns]
    return {"column_models": models, "left_out": dict(value.left_out)}


def column_values(models: list[Column]) -> dict[str, Any]:
    words = {j: column.words for j, column in enumerate(models) if column.words is not None}
    found = encoding.Encoding([column.value() for column in models])
    sizes = {j: len(c.levels) for j, c in enumerate(models) if c.leader is None or c.bands}
    for j, leader in found.leaders.items():
        lookup, bands = models[j].lookup, models[j].bands
        size = len(bands) * (leader in found.powers) if bands else sizes.get(leader)
        is_whole = 0 < len(lookup) == size
        require(is_whole and max(lookup) < len(models[j].levels), "lookup", "not of the levels")
    return {"encoding": found, "words": words}
