"""All that fitting asks of a kind of component. gaussian/kind.py is the one to copy.

A kind chooses its own types of mixture and of moments. Both are named tuples of arrays over the
components, which the engines and the loop of EM read through their methods.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeGuard

import numpy as np

from gaussmix.model.components.gaussian.splitting import Cut, Group
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Array

Mixture = Any  # gaussian/mixture.py and low_rank/mixture.py show the methods that it needs
Moments = Any  # likewise statistics.py and low_rank/sketch.py


def is_moments(start: Any) -> TypeGuard[Moments]:
    """Every kind's begin with the counts, and its mixture with the weights."""
    return start._fields[0] == "counts"


class Constraints(NamedTuple):
    """What an M-step has to respect, besides the rows."""

    regulariser: Regulariser
    noise: Mixture | None = None  # one diagonal component, of which only the weight is learned
    weight_prior: float = 0.0
    fixed: Array | None = None  # (K, 3): whether each weight, mean and covariance keeps its value


class MStep(Protocol):
    """A kind's M-step under some constraints. It gives the fields of a run's start."""

    def from_moments(self, moments: Moments) -> tuple[Any, ...]:
        """For a run that begins with an M-step. The moments may be another kind's."""

    def from_mixture(self, mixture: Mixture, total: float, mode: int) -> tuple[Any, ...]:
        """For a run that begins with an E-step on so many rows. The mixture includes any noise."""

    def pseudo_counts(self, settings: Any) -> Array:
        """(K,): how many a run with these settings gives each component."""


class Kind(Protocol):
    """A hashable value."""

    @property
    def has_correlations(self) -> bool:
        """Whether a component has a whole matrix, which linear relations would make singular."""

    @property
    def is_round(self) -> bool:
        """Whether the columns share a variance, so that their units matter."""

    @property
    def is_flat(self) -> bool:
        """Whether a component is a thin sheet, whose rows a start should find as neighbours."""

    @property
    def stages(self) -> "Sequence[Kind]":
        """Simpler kinds, through which a start should pass on its way to this one."""

    def suited_to(self, sample: Callable[[], Array]) -> "Kind":
        """With whatever it leaves to the table settled, from some of its rows."""

    def of(self, mixture: Mixture) -> "Kind":
        """With whatever it leaves to a fit settled, so that its parameters can be counted."""

    def simplest_equal(self, n_components: int, d: int) -> "Kind":
        """The kind that stands for all those that coincide with this one at this size."""

    def shape(self, n_components: int, d: int) -> tuple[int, int, int]:
        """Of the scatters. It sizes samples and batches."""

    def n_parameters(self, n_components: int, d: int, noisy: bool, fixed: Array | None) -> int: ...

    def rows_needed(self, d: int) -> tuple[int, int]:
        """For a sound estimate: by each component, and by all of them together."""

    def differences(self, other: Any) -> int:
        """In how many ways two kinds differ. A search starts a kind from its neighbours' fits."""

    def tail_limits(self, rows: Array, d: int, rate: float, blanks: bool) -> Array:
        """As in `tails.tail_limits`."""

    def m_step(self, constraints: Constraints) -> MStep: ...

    def moments_of(self, values: Array, weights: Array, labels: Array, count: int) -> Moments:
        """Of the groups 0..count − 1 of some rows."""

    def adopted(self, moments: Moments) -> Moments:
        """Those of another kind's fit, in this kind's form."""

    def probing(self, diagonal: Mixture, moments: Moments | None) -> Mixture:
        """Much the same density, whose pass yields this kind's moments, or refines these."""

    def merged(
        self, moments: Moments, count: int, floors: Array, groups: list[int] | None = None
    ) -> tuple[Moments, float]:
        """Merge down to `count`, never within a group. Also the likelihood lost, estimated."""

    def cuts(
        self, groups: Sequence[Group], floors: Array, rng: np.random.Generator, most: int = 1
    ) -> list[list[Cut]]:
        """The most promising ways to cut each group of rows in two."""
