"""A first look at the data: a sample to search on, and what the columns themselves imply."""

from functools import cached_property

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting import columns, rounding
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.criteria import Criteria
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array

# The variance, relative to the columns', of a direction in which the rows do not vary at all.
_NULL_VARIANCE = 1e-6
# Enough to keep a factorisation meaningful, and too little to move a healthy fit. Blanks are
# filled through the precision, which costs more digits.
_RELATIVE_RIDGE, _RELATIVE_RIDGE_WITH_BLANKS = 1e-10, 1e-7


def sample_size(n_rows: int, shape: tuple[int, ...]) -> int:
    """Enough rows to see each component's shape, and few enough to cost only some passes."""
    n_components, height, d = shape
    # Even for diagonal covariances, a mean on too few rows per column clings to its first rows.
    each = 16 * (max(height, d // 10) + 2)
    size = max(4096, min(n_rows // 16, 16384), n_components * each)
    return size if 2 * size < n_rows else n_rows


class DataProfile:
    """Everything is computed on first use, so a fit from a given start pays for none of it."""

    def __init__(
        self, engine: Engine, shape: tuple[int, ...] | None, rng: np.random.Generator
    ) -> None:
        """The sample is sized for covariances of this shape. Without one, it is every row."""
        self.engine, self.extent, self._rng = engine, engine.extent, rng
        self._size = sample_size(self.extent.n_rows, shape) if shape else self.extent.n_rows
        self.is_sampled = self._size < self.extent.n_rows
        # Weights that average under 1 cannot be counts of rows, so they are taken as proportions.
        self.row_weight = min(1.0, self.extent.total_weight / self.extent.n_rows)

    @property
    def counted_rows(self) -> float:
        """How many rows the weights amount to."""
        return self.extent.total_weight / self.row_weight

    @property
    def tolerable_gap(self) -> float:
        """How far short of its optimum, in total nats, a fit may stop by default."""
        return max(0.1 * self.row_weight, self.extent.total_weight / 1e6)

    def has_rows_for(self, n_components: int, family: Family, reg_covar: float | None) -> bool:
        """Whether such a model could rest on the rows, and not on its guards."""
        d = self.engine.n_columns
        needed = max(n_components * family.rows_needed(d), family.total_rows_needed(d))
        needed = max(needed if reg_covar is None else needed // 2, 2 * n_components - 1)
        return self.extent.n_rows >= n_components and self.counted_rows >= needed

    def evidence(
        self, total: float, weight: float, n_parameters: int, classified: float = np.nan
    ) -> Criteria:
        """Weights that sum to under two rows would make BIC reward parameters: count rows then."""
        unit = self.row_weight if self.extent.total_weight < 2 else 1.0
        return Criteria(total / unit, weight / unit, n_parameters, classified / unit)

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        """The sample's values and weights. Sampled rows weigh one row each, on average."""
        _, values, weights = self.engine.sample(self._size, self._rng)
        return values, weights * (self.row_weight / weights.mean() if self.is_sampled else 1.0)

    @cached_property
    def sample(self) -> Engine:
        return self.engine.holding(*self.rows)

    @cached_property
    def sorted_columns(self) -> Array:
        """(d, rows): each column of the sample in order, with its blanks last."""
        return np.sort(self.rows[0].T, axis=1)

    @cached_property
    def constant_columns(self) -> Array:
        return self.extent.lowest == self.extent.highest

    @cached_property
    def floors(self) -> Array:
        """The least variance of each column."""
        floors = rounding.floors_of(self.sorted_columns, self.extent)
        if self.constant_columns.any():
            varying = self.centre_and_scale[1][~self.constant_columns]
            floors[self.constant_columns] = _NULL_VARIANCE * min(varying, default=1.0) ** 2
        return floors

    @cached_property
    def centre_and_scale(self) -> tuple[Array, Array]:
        return columns.centre_and_scale(*self.rows, self.extent.lowest, self.extent.highest)

    @cached_property
    def null_directions(self) -> Array:
        """(m, d): the exact linear relations among the standardised columns, constants aside."""
        values = self.rows[0]
        if self.extent.any_blank:
            values = values[~np.isnan(values).any(axis=1)]
        return columns.null_directions(values, *self.centre_and_scale, self.engine.dtype)

    @cached_property
    def null_ridge(self) -> Array:
        """One small variance, the same for every component, along each null direction."""
        directions = self.null_directions * self.centre_and_scale[1]
        return _NULL_VARIANCE * np.einsum("ni,nj->ij", directions, directions)

    def regulariser(self, reg_covar: float | None, family: Family) -> Regulariser:
        """scikit-learn's plain ridge for a number, or ours for None."""
        d = self.engine.n_columns
        if reg_covar is not None:
            return Regulariser.textbook(family.matrix_shape(1, d)[1:], reg_covar)
        ridge = np.zeros((1, d)) if family.is_diagonal else self.null_ridge
        order = np.argsort(self.floors / self.centre_and_scale[1] ** 2, kind="stable")
        # A row informs a covariance only where both of its cells are there.
        observed = np.mean(~np.isnan(self.rows[0])) if self.extent.any_blank else 1.0
        relative = _RELATIVE_RIDGE_WITH_BLANKS if self.extent.any_blank else _RELATIVE_RIDGE
        row_weight = self.row_weight / max(float(observed), 0.1) ** (1 if family.is_diagonal else 2)
        return Regulariser(ridge, relative, self.floors, order, row_weight)

    def of_part(
        self,
        engine: Engine,
        shape: tuple[int, ...],
        rng: np.random.Generator,
        floors: Array | float = 0.0,
    ) -> "DataProfile":
        """For some rows like these. Parts share the whole's guards, so their densities compare."""
        part = DataProfile(engine, shape, rng)
        part.floors, part.row_weight = np.maximum(self.floors, floors), self.row_weight
        if shape[1] == shape[2]:
            part.null_ridge = self.null_ridge
        return part

    def of_table(self, values: Array, weights: Array) -> "DataProfile":
        """For a small table of rows like these, all of which are then its sample."""
        table = DataProfile(self.engine.holding(values, weights), None, self._rng)
        table.floors, table.row_weight = self.floors, self.row_weight
        return table

    def noise(self, share: float) -> Mixture:
        """One broad, diagonal Gaussian over the range of the data."""
        lowest, highest = self.extent.lowest, self.extent.highest
        variances = np.maximum(((highest - lowest) / 2) ** 2, self.floors)
        return Mixture.of(np.array([share]), (lowest + highest)[None] / 2, variances[None, None])

    @cached_property
    def repeats(self) -> Engine | None:
        """The sampled rows that occur far more often than most, weighted by their share."""
        found = columns.repeated_rows(*self.rows, self.centre_and_scale[1], self.row_weight)
        return self.engine.holding(*found) if found else None

    def count_distinct_rows(self, enough: int) -> int:
        """Of the sample; any count from `enough` up may be returned as `enough`."""
        ordered = self.sorted_columns
        if (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1).max() + 1 >= enough:
            return enough
        return len(np.unique(np.nan_to_num(self.rows[0], nan=np.inf), axis=0))
