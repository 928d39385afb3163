"""The seam between the mathematics and the rows: what every engine provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics

# Sums of the squares of anything larger would overflow.
LARGEST_VALUE = 1e140


class Output(IntEnum):
    """What `Engine.evaluate` can say of each row."""

    LOG_DENSITY = 0
    LABELS = 1
    RESPONSIBILITIES = 2  # (n, K)
    COMPLETED = 3  # (n, d): the rows, with each blank replaced by its conditional mean
    REMOTENESS = 4  # the least, over k, of squared distance / limits[observed cells, k]


class Extent(NamedTuple):
    """What one look at all the rows shows. Rows without weight are left out."""

    lowest: Array  # per column; +inf where every cell is blank
    highest: Array
    any_blank: bool
    n_rows: int
    total_weight: float


class Picked(NamedTuple):
    """Some of an engine's rows, in host memory. They may be the user's own array."""

    positions: Array
    values: Array  # float64
    weights: Array


class Likelihoods(NamedTuple):
    """Weighted sums over the rows, under one mixture."""

    total: float
    total_weight: float
    classified: float  # with each row in its most probable component


class UnusableCell(ValueError):
    """A cell is infinite or too large. Callers that know the column's name say more."""

    def __init__(self, row: Any, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value


class Stack(Protocol):
    """Runs of EM whose arrays share a leading axis, with the compiled step that follows a pass."""

    states: Any  # Each member has a `mixture`.
    like: Mixture
    traces: list[list[float]]  # one for each run
    most_passes: int  # between two calls of `catch_up`
    m_step: Any
    advance: Any  # (m_step, state, statistics, whether there was a pass) -> whether it wants one

    def catch_up(self, span: slice) -> bool:
        """True if any of these runs has yet to end."""


class EStep(ABC):
    """All that the loop of EM asks of the rows."""

    n_columns: int
    n_jobs: int | None = None

    @abstractmethod
    def e_step(self, mixture: Mixture, *, hard: bool = False) -> Statistics:
        """One pass. With `hard`, each row goes wholly to its most probable component."""

    def e_step_of_each(self, mixtures: Sequence[Mixture]) -> list[Statistics]:
        """Engines on which reading the rows is the main cost share one pass among the mixtures."""
        return [self.e_step(mixture) for mixture in mixtures]

    def resolution(self) -> float:
        """How far rounding can move the total log-likelihood of a pass, beyond float64's."""
        return 0.0

    def stack_key(self, mixture: Mixture, alone: bool) -> Hashable:
        """Equal for runs that can share a stack; None where a pass outweighs Python's overhead."""
        return None

    def run_stacks(self, stacks: Sequence[Stack], rows: Sequence[list[Any]]) -> None:
        """Take runs that have a `stack_key` to their ends. `rows` holds the engine of each."""
        raise NotImplementedError


class Engine(EStep):
    """Rows with optional frequency weights, wherever they lie. NaN marks a blank cell."""

    values: Any  # (n, d), in the engine's own kind of array
    n_rows: int
    dtype: np.dtype[Any]  # float32 or float64: the precision in which the rows were given
    weights: Any  # None or empty if the rows have none
    weights_are: str | None = None  # the user's: "counts", or "relative" and so rescaled
    weight_unit = 1.0  # the weight, as it was given, that counts as one row

    @property
    @abstractmethod
    def extent(self) -> Extent:
        """Computed once. Raises `UnusableCell`."""

    @abstractmethod
    def evaluate(self, mixture: Mixture, output: Output, limits: Array | None = None) -> Any:
        """One result per row, in the engine's own kind of array. Raises `UnusableCell`."""

    @abstractmethod
    def log_likelihood(self, mixture: Mixture) -> tuple[float, float]:
        """The weighted sum of the rows' log-densities, and the sum of their weights."""

    def likelihoods_of_each(self, mixtures: Sequence[Mixture]) -> list[Likelihoods]:
        """What the information criteria need. The pass is shared as in `e_step_of_each`."""
        return [
            Likelihoods(*self.log_likelihood(mixture), float(hard.log_likelihood[0]))
            for mixture in mixtures
            for hard in [self.e_step(mixture, hard=True)]
        ]

    def by_blocks(self, work: Callable[[Any], Any]) -> Any:
        """`work(engine)` gives a result per row. Rows not all in memory come a block at a time."""
        return work(self)

    def usable_rows(self) -> Array:
        """All of them at once, as float64 in host memory. Raises `UnusableCell`."""
        rows = np.asarray(self.on_host(self.values), np.float64, "C")
        _ = self.holding(rows, None).extent
        return rows

    def converted(self, convert: Callable[[Array], Array]) -> Any:
        """`convert(usable_rows())` as input for an estimator, no more in memory than the rows."""
        return convert(self.usable_rows())

    def through(self, convert: Callable[[Array], Array]) -> "Engine":
        """An engine for `converted` rows, with the same weights."""
        has_weights = self.weights is not None and len(self.weights)
        weights = self.on_host(self.weights) if has_weights else None
        engine = self.holding(self.converted(convert), weights)
        engine.weights_are = self.weights_are
        return engine

    @abstractmethod
    def weighted_sum(self, work: Callable[[Array], Array]) -> float:
        """Of one number per row, which `work` makes of `usable_rows()`."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Picked:
        """About `size` rows, drawn in proportion to weight and reweighted to stand for them all.

        If no more rows than that have weight, exactly those rows with their own weights.
        """

    @abstractmethod
    def remote_rows(self, mixture: Mixture, limits: Array, most: int) -> Picked:
        """The rows with weight whose remoteness exceeds 1: at most `most`, the remotest first."""

    @abstractmethod
    def reweighted(self, factors: Any) -> "Engine":
        """The same rows, with each weight multiplied by its factor."""

    @abstractmethod
    def holding(self, values: Array, weights: Array | None) -> "Engine":
        """An engine that suits these few rows from host memory. Its results are NumPy arrays."""

    def subset(self, mask: Any) -> "Engine":
        """The rows in a boolean mask. An engine may copy them, where that makes passes cheaper."""
        return self.reweighted(mask)

    @property
    def namespace(self) -> Any:
        """The module whose functions take the results of `evaluate`."""
        return np

    def on_host(self, array: Any) -> Any:
        """A per-row array that came with the rows, as something NumPy can read."""
        return array

    def look_up(self, table: Array, positions: Any) -> Any:
        """table[positions], for positions in the engine's own kind of array."""
        return table[positions]
