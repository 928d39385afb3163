"""Covariance families: from scatters to covariances, plus a count of parameters.

Celeux and Govaert (1995) write a covariance as volume × orientation · shape · orientationᵀ. Each
of the three is Equal across components, Varies, or is the Identity, and the initials name the
family. All 14 come from two steps: choose the axes, and choose the variances along them.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from gaussmix._numba.jit import addressed, helper
from gaussmix.model.linalg import add_multiple, assign
from gaussmix.model.statistics import Array

IDENTITY, EQUAL, VARIES = range(3)
_DIAGONAL_NAMES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI")
NAMES = (*_DIAGONAL_NAMES, "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
ALIASES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV"}

_MOST_RESCALINGS = 50
LANES = 8  # components whose axes are turned at once


class Family(NamedTuple):
    volume: int
    shape: int
    orientation: int

    @classmethod
    @functools.cache
    def named(cls, name: str) -> "Family":
        return cls(*map("IEV".index, ALIASES.get(name, name)))

    @property
    def is_diagonal(self) -> bool:
        return self.orientation == IDENTITY

    @property
    def turns_axes(self) -> bool:
        """Whether the estimate needs the covariances' axes, and so `turned_covariances`."""
        return not self.is_diagonal and not self.volume == self.shape == self.orientation

    def matrix_shape(self, n_components: int, d: int) -> tuple[int, int, int]:
        return n_components, 1 if self.is_diagonal else d, d

    @functools.lru_cache(2048)  # noqa: B019 (there are only 14)
    def n_parameters(self, n_components: int, d: int) -> int:
        copies = (0, 1, n_components)
        return (
            copies[self.volume]
            + copies[self.shape] * (d - 1)
            + copies[self.orientation] * d * (d - 1) // 2
        )

    def rows_needed(self, d: int) -> int:
        """Twice the fewest rows on which a component's own parameters are not singular."""
        if VARIES not in self:
            return 0
        own_directions = not self.is_diagonal and VARIES in (self.shape, self.orientation)
        return 2 * (d + 1) if own_directions else 4

    def total_rows_needed(self, d: int) -> int:
        """The same for all the components together."""
        return 0 if self.is_diagonal else 2 * (d + 1)

    def simplest_equal(self, n_components: int, d: int) -> "Family":
        """The family that stands for all those that coincide with this one at this size."""
        if d == 1:
            return Family(self.volume if n_components > 1 else EQUAL, IDENTITY, IDENTITY)
        return self if n_components > 1 else Family(*(min(part, EQUAL) for part in self))


def side_by_side(axes: Array, n_components: int) -> Array:
    """Two sets of these (d, d) axes for each component, as `turned_covariances` takes them."""
    both = np.empty((2, *axes.shape, math.ceil(n_components / LANES) * LANES))
    both[:] = axes[..., None]
    return both


@addressed
def plain_covariances(family: Family, counts: Array, scatters: Array, axes: Array) -> None:
    """Overwrite the scatters with covariances, in a family that needs no axes."""
    n_components, height, d = scatters.shape
    if height == 1:
        best_variances(family, counts, scatters.reshape(n_components, d))
    elif family.volume == VARIES:
        for k in range(n_components):
            assign(scatters[k], 1 / counts[k], scatters[k])
    else:
        total = counts[0]
        for k in range(1, n_components):
            total += counts[k]
            for i in range(d):
                add_multiple(scatters[0, i], 1.0, scatters[k, i], d)
        for k in range(n_components - 1, -1, -1):
            assign(scatters[k], 1 / total, scatters[0])


@helper
def best_variances(family: Family, counts: Array, spreads: Array) -> None:
    """Overwrite the (K, d) scatters along the axes with the most likely variances."""
    n_components, d = spreads.shape
    total = 0.0
    volumes, shape = np.empty(n_components), np.empty(d)
    for k in range(n_components):
        total += counts[k]
        volumes[k] = 1.0
    if family.shape == VARIES:
        volume = 0.0
        for k in range(n_components if family.volume == EQUAL else 0):
            log_size = 0.0
            for j in range(d):
                log_size += np.log(spreads[k, j])
            volumes[k] = math.exp(log_size / d)
            volume += volumes[k] / total
        for k in range(n_components):
            factor = volume / volumes[k] if family.volume == EQUAL else 1 / counts[k]
            for j in range(d):
                spreads[k, j] *= factor
        return
    for _ in range(_MOST_RESCALINGS):  # The shape given the volumes, then the volumes given it.
        mean = 0.0
        for j in range(d):
            shape[j] = 0.0
            for k in range(n_components):
                shape[j] += spreads[k, j] / (volumes[k] * total)
            mean += shape[j] / d
        for j in range(d if family.shape == IDENTITY else 0):
            shape[j] = mean
        change = 0.0
        for k in range(n_components if family.volume == VARIES else 0):
            volume = 0.0
            for j in range(d):
                volume += spreads[k, j] / (shape[j] * counts[k] * d)
            change += abs(volume / volumes[k] - 1)
            volumes[k] = volume
        if not change > 1e-8 or family.shape == IDENTITY:
            break
    for k in range(n_components):
        for j in range(d):
            spreads[k, j] = volumes[k] * shape[j]
