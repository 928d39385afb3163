"""A first look at the data: a sample to search on, and what the columns themselves imply."""

from functools import cached_property

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.model.criteria import Evidence
from gaussmix.model.families import Family
from gaussmix.model.mixture import Mixture
from gaussmix.model.regularisation import Guards
from gaussmix.model.statistics import Array

# The variance, relative to the columns', of a direction in which the rows do not vary at all.
_NULL_VARIANCE = 1e-6
_MANY_COPIES = 5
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


class Survey:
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
    def tolerable_gap(self) -> float:
        """How far short of its optimum, in total nats, a fit may stop by default."""
        return max(0.1 * self.row_weight, self.extent.total_weight / 1e6)

    def evidence(
        self, total: float, weight: float, n_parameters: int, classified: float = np.nan
    ) -> Evidence:
        """Weights that sum to under two rows would make BIC reward parameters: count rows then."""
        unit = self.row_weight if self.extent.total_weight < 2 else 1.0
        return Evidence(total / unit, weight / unit, n_parameters, classified / unit)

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
        """No density can exceed one per step between recorded values: variance ≥ step² / 2π."""
        lowest, highest = self.extent.lowest, self.extent.highest
        columns = self.sorted_columns
        steps = columns[:, 1:] - columns[:, :-1]
        real = steps > 4 * np.finfo(float).eps * np.abs(columns[:, 1:])  # not mere rounding
        step = np.minimum(steps.min(axis=1, where=real, initial=np.inf), highest - lowest)
        for j in np.flatnonzero((steps == 0).mean(axis=1) > 0.5) if steps.size else ():
            step[j] = max(step[j], _grid_step(columns[j]))
        floors = np.maximum(step**2 / (2 * np.pi), 1e-280)
        if self.constant_columns.any():
            varying = self.centre_and_scale[1][~self.constant_columns]
            floors[self.constant_columns] = _NULL_VARIANCE * min(varying, default=1.0) ** 2
        return floors

    @cached_property
    def centre_and_scale(self) -> tuple[Array, Array]:
        return centre_and_scale(*self.rows, self.extent.lowest, self.extent.highest)

    @cached_property
    def null_directions(self) -> Array:
        """(m, d): the exact linear relations among the standardised columns, constants aside."""
        values, d = self.rows[0], self.engine.n_columns
        if self.extent.any_blank:
            values = values[~np.isnan(values).any(axis=1)]
        varying = np.flatnonzero((values != values[:1]).any(axis=0))
        if len(values) <= 2 * d or len(varying) < 2:
            return np.empty((0, d))
        centre, scale = (field[varying] for field in self.centre_and_scale)
        standardised = (values[:, varying] - centre) / scale
        standardised -= standardised.mean(axis=0)
        if np.linalg.eigvalsh(standardised.T @ standardised)[0] > 1e-8 * len(values):
            return np.empty((0, d))
        # Clusters a million widths apart look collinear too, so only rounding error may remain.
        _, spreads, directions = np.linalg.svd(standardised, full_matrices=False)
        rounding = np.finfo(self.engine.dtype).eps * (np.abs(centre) / scale + 1)
        exact = spreads / np.sqrt(len(values)) < 2 * np.abs(directions) @ rounding + 1e-14
        return directions[exact] @ np.eye(d)[varying]

    @cached_property
    def null_ridge(self) -> Array:
        """One small variance, the same for every component, along each null direction."""
        directions = self.null_directions * self.centre_and_scale[1]
        return _NULL_VARIANCE * np.einsum("ni,nj->ij", directions, directions)

    def guards(self, reg_covar: float | None, family: Family) -> Guards:
        """scikit-learn's plain ridge for a number, or ours for None."""
        d = self.engine.n_columns
        if reg_covar is not None:
            return Guards.textbook(family.matrix_shape(1, d)[1:], reg_covar)
        ridge = np.zeros((1, d)) if family.is_diagonal else self.null_ridge
        order = np.argsort(self.floors / self.centre_and_scale[1] ** 2, kind="stable")
        # A row informs a covariance only where both of its cells are there.
        observed = np.mean(~np.isnan(self.rows[0])) if self.extent.any_blank else 1.0
        relative = _RELATIVE_RIDGE_WITH_BLANKS if self.extent.any_blank else _RELATIVE_RIDGE
        row_weight = self.row_weight / max(float(observed), 0.1) ** (1 if family.is_diagonal else 2)
        return Guards(ridge, relative, self.floors, order, row_weight)

    def without_blur(self) -> "Survey":
        """Lower the floors until one component is plain least squares, as a regression needs."""
        centre, scale = self.centre_and_scale
        points = np.nan_to_num((self.rows[0] - centre) / scale)
        correlations = points.T @ points / len(points) + 1e-6 * np.eye(len(scale))
        self.floors = np.minimum(self.floors, scale**2 / np.linalg.inv(correlations).diagonal() / 4)
        return self

    def of_part(
        self,
        engine: Engine,
        shape: tuple[int, ...],
        rng: np.random.Generator,
        floors: Array | float = 0.0,
    ) -> "Survey":
        """For some rows like these. Parts share the whole's guards, so their densities compare."""
        part = Survey(engine, shape, rng)
        part.floors, part.row_weight = np.maximum(self.floors, floors), self.row_weight
        if shape[1] == shape[2]:
            part.null_ridge = self.null_ridge
        return part

    def of_table(self, values: Array, weights: Array) -> "Survey":
        """For a small table of rows like these, all of which are then its sample."""
        table = Survey(self.engine.holding(values, weights), None, self._rng)
        table.floors, table.row_weight = self.floors, self.row_weight
        return table

    def noise(self, share: float) -> Mixture:
        """One broad, diagonal Gaussian over the range of the data."""
        lowest, highest = self.extent.lowest, self.extent.highest
        variances = np.maximum(((highest - lowest) / 2) ** 2, self.floors)
        return Mixture.of(np.array([share]), (lowest + highest)[None] / 2, variances[None, None])

    def overstatement(self, mixture: Mixture) -> float:
        """How much of the mean log-likelihood comes of reading rounded values as exact.

        A narrow component centred on a recorded value gives the values that the column can take
        probabilities (density × step) that add up to more than one.
        """
        sharpness = mixture.sharpness() * self.floors  # 1 at the floor
        coarse = (sharpness.max(axis=0) > 0.2) & ~self.constant_columns
        if not coarse.any():
            return 0.0
        step, lowest = np.sqrt(2 * np.pi * self.floors[coarse]), self.extent.lowest[coarse]
        means, last = (
            (mixture.means[:, coarse] - lowest) / step,
            (self.extent.highest[coarse] - lowest) / step,
        )
        levels = means.round() + np.arange(-3, 4)[:, None, None]
        chances = np.sqrt(sharpness[:, coarse]) * np.exp(
            -np.pi * sharpness[:, coarse] * (levels - means) ** 2
        )
        mass = chances.sum(axis=0, where=(levels >= 0) & (levels < last + 0.5))
        return float(mixture.weights @ np.log(np.maximum(mass, 1)).sum(axis=1))

    @cached_property
    def repeats(self) -> Engine | None:
        """The sampled rows that occur far more often than most, weighted by their share."""
        values, weights = self.rows
        mixer = np.sqrt(np.arange(2, 2 + values.shape[1])) / self.centre_and_scale[1]
        keys = np.einsum("nj,j->n", values, mixer)
        _, first, groups = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
        totals = np.bincount(groups, weights)
        if totals.max() < _MANY_COPIES * self.row_weight:
            return None
        often = totals >= _MANY_COPIES * max(self.row_weight, np.median(totals))
        return (
            self.engine.holding(values[first[often]], totals[often] / totals.sum())
            if often.any()
            else None
        )

    def count_distinct_rows(self, enough: int) -> int:
        """Of the sample; any count from `enough` up may be returned as `enough`."""
        columns = self.sorted_columns
        if (columns[:, 1:] > columns[:, :-1]).sum(axis=1).max() + 1 >= enough:
            return enough
        return len(np.unique(np.nan_to_num(self.rows[0], nan=np.inf), axis=0))


def _grid_step(column: Array) -> float:
    """The step between the commonest values, if most other rows lie on their grid too; or 0.

    The smallest gap alone would be fooled by one typo, or by blanks filled with the mean.
    """
    values, counts = np.unique(column[column == column], return_counts=True)
    common = np.argsort(-counts, kind="stable")
    others = counts * (values != values[common[0]])
    for top in (2, 3) if len(values) > 2 else ():
        step = np.diff(np.sort(values[common[:top]])).min()
        places = (values - values[common[0]]) / step
        if others[np.abs(places - places.round()) < 1e-4].sum() >= 0.8 * others.sum():
            return step
    return 0.0


def centre_and_scale(
    values: Array, weights: Array, lowest: Array, highest: Array
) -> tuple[Array, Array]:
    """Each column's mean and sd, or a stand-in from its range where the rows give none."""
    middle = (lowest + highest) / 2
    gaps = values.T - middle[:, None]
    seen = (gaps == gaps) * weights
    np.copyto(gaps, 0.0, where=seen == 0)
    seen /= np.maximum(seen.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    shift = np.einsum("jn,jn->j", gaps, seen)
    gaps -= shift[:, None]
    scale = np.sqrt(np.einsum("jn,jn,jn->j", gaps, gaps, seen))
    span = np.where(highest > lowest, highest - lowest, 1.0)
    return middle + shift, np.where(scale > 1e-14 * span, scale, span)
