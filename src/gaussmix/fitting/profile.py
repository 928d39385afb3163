"""A first look at the data: a sample to search on, and the regulariser that it calls for."""

from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np

from gaussmix._numba import jit
from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.columns import Columns, summarise
from gaussmix.fitting.dust import dead_columns
from gaussmix.fitting.relations import Relations, find_relations, may_have_copies, pasted_rows
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.protocol import Kind
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array

# Of a dead column, in any fit; and of an exact relation, relative to its columns' variances.
_NULL_VARIANCE = 1e-6
# Enough to keep a factorisation meaningful, and too little to move a healthy fit. Blanks are
# filled through the precision, which costs more digits.
_RELATIVE_RIDGE, _RELATIVE_RIDGE_WITH_BLANKS = 1e-10, 1e-7
_MOST_SORTED_CELLS = 2**22
_BINS = 256  # With half as many, real columns lose 0.003 nat a held-out row.


def sample_size(n_rows: int, shape: tuple[int, ...]) -> int:
    """Enough rows to see each component's shape, and few enough to cost only some passes."""
    n_components, height, d = shape
    # Even for diagonal covariances, a mean on too few rows per column clings to its first rows.
    each = 16 * (max(height, d // 10) + 2)
    size = max(4096, min(n_rows // 16, 16384), n_components * each)
    return size if 3 * size < n_rows else n_rows


class DataProfile:
    """Everything is computed on first use, so a fit from a given start pays for none of it."""

    def __init__(
        self,
        engine: Engine,
        shape: tuple[int, ...] | None,
        rng: np.random.Generator,
        whole: "DataProfile | None" = None,
    ) -> None:
        """The sample is sized for scatters of this shape. Without one, it is every row.

        Some rows of a `whole` share its floors and ridges, so that their densities compare.
        """
        jit.from_now_on()
        self.engine, self.extent, self._rng, self._whole = engine, engine.extent, rng, whole
        self._size = sample_size(self.extent.n_rows, shape) if shape else self.extent.n_rows
        self.is_sampled = self._size < self.extent.n_rows
        self._sorted_columns: list[tuple[slice, Array]] = []  # if one block holds them all
        self.total = self.extent.total_weight  # how many rows the weights stand for
        self._regularisers: dict[Hashable, Regulariser] = {}

    @property
    def whole(self) -> "DataProfile":
        return self if self._whole is None else self._whole.whole

    def of_table(self, values: Array, weights: Array) -> "DataProfile":
        """For a small table of rows like these, all of which are then its sample."""
        values = values.astype(self.engine.dtype, copy=False)
        return DataProfile(self.engine.holding(values, weights), None, self._rng, self)

    def keeping(self, mask: Array) -> "DataProfile":
        """For some of the sampled rows."""
        return self.of_table(self.rows[0][mask], self.rows[1][mask])

    def binned(self, n_components: int) -> "DataProfile":
        """One long column as the means of bins: of equal rows, and cut again at its widest gaps."""
        (values, weights), count = self.rows, max(_BINS, 16 * n_components)
        if values.shape[1] > 1 or (n := np.count_nonzero(values == values)) <= 4 * count:
            return self
        order = values[:, 0].argsort()[:n]
        column, weights = values[order, 0], weights[order]
        is_first = np.arange(n) % (n // count) == 0
        is_first[1:][np.diff(column).argpartition(-count)[-count:]] = True
        (firsts,) = is_first.nonzero()
        sizes = np.add.reduceat(weights, firsts)
        return self.of_table((np.add.reduceat(column * weights, firsts) / sizes)[:, None], sizes)

    def has_rows_for(self, n_components: int, kind: Kind, reg_covar: float | None) -> bool:
        """Whether such a model could rest on the rows, and not on its regulariser."""
        each, overall = kind.rows_needed(self.engine.n_columns)
        needed = max(n_components * each, overall)
        needed = max(needed if reg_covar is None else needed // 2, 2 * n_components - 1)
        return self.extent.n_rows >= n_components and self.total >= needed

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        """The sample's values and weights. Sampled rows weigh one row each, on average."""
        _, values, weights = self.engine.sample(self._size, self._rng)
        return values, weights / weights.mean() if self.is_sampled else weights

    def completed(self, mixture: Mixture) -> tuple[Array, Array]:
        """The `rows`, with each blank at its conditional mean."""
        if not self.extent.any_blank:
            return self.rows
        values = self.sample.evaluate(mixture, Output.COMPLETED)
        return values.astype(float, copy=False), self.rows[1]

    @cached_property
    def sample(self) -> Engine:
        values, weights = self.rows
        if len(values) == self.engine.n_rows and type(self.engine.values) is np.ndarray:
            values = self.engine.values  # spares float32 rows another copy
        sample = self.engine.holding(values.astype(self.engine.dtype, copy=False), weights)
        if not self.is_sampled:
            vars(sample)["extent"] = self.extent
        return sample

    def sorted_columns(self) -> Iterable[tuple[slice, Array]]:
        """Blocks of the sample's columns, (columns, rows), each in order with its blanks last."""
        (n, d), kept = self.rows[0].shape, self._sorted_columns
        step = max(1, _MOST_SORTED_CELLS // n)
        spans = (slice(first, first + step) for first in range(0, d, step))
        blocks = ((span, self._sorted(span)) for span in spans)
        if step >= d and not kept:
            kept += blocks
        return kept or blocks

    def _sorted(self, columns: slice) -> Array:
        ordered = np.array(self.rows[0].T[columns], self.engine.dtype, order="C")
        ordered.sort(axis=1)
        return ordered.astype(float, copy=False)

    @cached_property
    def columns(self) -> Columns:
        values, weights = self.rows
        alike = weights.min() == weights.max()
        blocks = (
            (ordered, weights[None] if alike else weights[np.argsort(values.T[span], axis=1)])
            for span, ordered in self.sorted_columns()
        )
        return summarise(blocks)

    @cached_property
    def dead_columns(self) -> Array:
        if self._whole is not None:
            return self.whole.dead_columns
        eps = float(np.finfo(self.engine.dtype).eps)
        return dead_columns(self.extent, eps, lambda: self.rows[0])

    @cached_property
    def floors(self) -> Array:
        """The least variance of each column."""
        return np.where(self.dead_columns, self._dead_variances / 2, self.whole.columns.floors)

    @cached_property
    def relations(self) -> Relations:
        if self._whole is not None:
            return self.whole.relations
        values, eps = self.rows[0], float(np.finfo(self.engine.dtype).eps)
        if self.extent.any_blank:
            values = values[~np.isnan(values).any(axis=1)]
        return find_relations(values, self.columns, ~self.dead_columns, eps)

    def suited(self, kind: Kind) -> Kind:
        return kind.suited_to(lambda: self.whole.rows[0])

    def regulariser(self, reg_covar: float | None, kind: Kind) -> Regulariser:
        """scikit-learn's plain ridge for a number, or ours for None."""
        key = reg_covar, kind.has_correlations, kind.is_round and bool(self.dead_columns.any())
        if key not in self._regularisers:
            self._regularisers[key] = self._regulariser(reg_covar, kind)
        return self._regularisers[key]

    def _regulariser(self, reg_covar: float | None, kind: Kind) -> Regulariser:
        d, blanks = self.engine.n_columns, self.extent.any_blank
        if reg_covar is not None:
            return Regulariser.textbook((d if kind.has_correlations else 1, d), reg_covar)
        _, scale, _, point_masses = self.whole.columns
        floors, ridge = self.floors, self._dead_variances[None]
        if kind.is_round and not self.dead_columns.all():  # The live columns lend their variance.
            floors, ridge = np.where(self.dead_columns, floors.min(), floors), 0 * ridge
        coarseness = floors / scale**2
        if kind.has_correlations:
            exact, of_totals = self.relations
            ridge = np.diag(ridge[0])
            if len(exact):
                ridge += _NULL_VARIANCE * (exact * scale).T @ (exact * scale)
            floors, coarseness = np.maximum(floors, of_totals), coarseness + (of_totals > 0) * 1e9
        # A row informs a covariance only where both of its cells are there.
        observed = max(float(np.mean(~np.isnan(self.rows[0]))), 0.1) if blanks else 1.0
        # With relative weights, a row or two may count for several.
        is_uneven = self.whole.engine.weights_are == "relative"
        heaviest = float(np.clip(self.rows[1].max(), 1, 4)) if is_uneven else 1.0
        return Regulariser(
            ridge,
            _RELATIVE_RIDGE_WITH_BLANKS if blanks else _RELATIVE_RIDGE,
            floors,
            coarseness.argsort(kind="stable"),
            heaviest * observed ** (-2 if kind.has_correlations else -1),
            point_masses,
            self._pasted_rows,
        )

    def noise(self, share: float) -> Mixture:
        """One broad, diagonal Gaussian over the range of the data."""
        lowest, highest = self.extent.lowest, self.extent.highest
        variances = (
            np.maximum(((highest - lowest) / 2) ** 2, self.floors) + self._dead_variances / 2
        )
        return Mixture.of(np.array([share]), (lowest + highest)[None] / 2, variances[None, None])

    def count_distinct_rows(self, enough: int) -> int:
        """Of the sample; any count from `enough` up may be returned as `enough`."""
        blocks = (each for _, block in self.sorted_columns() for each in (block[:1], block))
        if any(((each[:, 1:] > each[:, :-1]).sum(axis=1) >= enough).any() for each in blocks):
            return enough
        return len(np.unique(np.nan_to_num(self.rows[0], nan=np.inf), axis=0))

    @cached_property
    def _dead_variances(self) -> Array:
        """They depend on nothing that differs between two samples, so that fits agree."""
        if not (dead := self.dead_columns).any():
            return np.zeros(len(dead))
        whole = self.whole
        values = np.where(dead, whole.columns.centre, 0.0)
        variances = dead * _NULL_VARIANCE * np.maximum(1, _NULL_VARIANCE * values**2)
        # Among pixels or counts it is one more column of the usual value, whose others are unseen.
        spans, usual = (whole.extent.highest - whole.extent.lowest)[~dead], values[dead][0]
        is_common = (
            np.count_nonzero((whole.rows[0] == usual) & ~dead) > len(whole.rows[0]) * len(spans) / 4
        )
        if is_common and 2 * np.median(spans) > spans.max():
            variances[dead & (values == usual)] = (spans.max() / 2) ** 2 / (2 * np.pi)
        return variances

    @cached_property
    def _pasted_rows(self) -> Array:
        _, first_block = next(iter(self.sorted_columns()))
        if not may_have_copies(first_block[0], self.rows[1]):
            return np.empty((0, self.engine.n_columns + 1))
        return pasted_rows(*self.rows, np.where(self.dead_columns, np.inf, self.columns.scale))
