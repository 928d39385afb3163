"""A fitted clustering as a plain value: column models, components, and the tree that joins them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from gaussmix.model.components.mixed import MixedMixture
from gaussmix.model.encoding import AS_IT_IS
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.ranking import Ranking
from gaussmix.model.statistics import Array
from gaussmix.model.tables import TableModel


class Tree(NamedTuple):
    """The joins that make one cluster of K components, in order."""

    pairs: Array  # (K − 1, 2): a component of each of the two groups
    costs: Array  # (K − 1,): how clear the valley between them was

    def cut(self, n_clusters: int) -> Array:
        """The cluster of each component, from 0."""
        groups = np.arange(len(self.pairs) + 1)
        for first, second in self.pairs[: len(groups) - n_clusters].tolist():
            groups[groups == groups[second]] = groups[first]
        return np.unique(groups, return_inverse=True)[1]


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedClustering(TableModel):
    numbers: FittedMixture  # of the encoded numbers, if only of none
    chances: Array  # (K, levels), as in `MixedMixture`
    tree: Tree
    n_clusters: int
    ranking: Ranking = field()  # on the rows that the search saw, in the original units

    kind = "MixtureClustering"

    @property
    def mixtures(self) -> Sequence[FittedMixture]:
        return (self.numbers,)

    @property
    def n_groups(self) -> int:
        return self.n_clusters

    @property
    def n_parameters(self) -> int:
        in_chances = self.chances.size - len(self.chances) * len(self.encoding.n_levels)
        return self.numbers.n_parameters + in_chances + self.encoding.n_parameters

    @cached_property
    def density(self) -> Any:
        """The mixture of the encoded rows."""
        if not self.encoding.n_levels:
            return self.numbers.components
        bounds = np.cumsum([0, *self.encoding.n_levels.values()])
        return MixedMixture(self.chances, bounds, self.numbers.components)

    @cached_property
    def cluster_of(self) -> Array:
        """For each component. The largest cluster is 0."""
        groups = self.tree.cut(self.n_clusters)
        sizes = np.bincount(groups, self.numbers.components.weights)
        return np.argsort(np.argsort(-sizes.round(9), kind="stable"))[groups]

    @cached_property
    def members(self) -> Array:
        """(K, clusters): 1 where a component belongs to a cluster."""
        return np.eye(self.n_clusters)[self.cluster_of]

    @property
    def weights(self) -> Array:
        return self.numbers.components.weights @ self.members

    def only(self, group: int) -> Self:
        own = self.members[:, group] * self.numbers.components.weights
        components = self.numbers.components.reweighted(own / own.sum())
        return replace(self, numbers=replace(self.numbers, components=components))

    def with_clusters(self, count: int) -> Self:
        """Another cut of the same tree."""
        if count not in range(1, self.numbers.n_components + 1):
            raise ValueError(
                f"This fit has {self.numbers.n_components} components, so it can be cut into 1 to "
                f"{self.numbers.n_components} clusters; not {count!r}. Fit again for more."
            )
        return replace(self, n_clusters=int(count)).with_options(n_clusters=int(count))

    def chances_in(self, column: int) -> Array:
        """(K, levels) of a category; of an inflated column, off and then on each spike."""
        if (own := self.encoding.columns[column]).leader is not None:
            led = self._between(own.leader, own.cuts) if own.bands else self.chances_in(own.leader)
            return led @ np.eye(own.n_levels)[list(own.lookup)]
        return self.chances[:, self.density.spans[list(self.encoding.n_levels).index(column)]]

    def _between(self, column: int, cuts: Array) -> Array:
        """(K, cuts + 1): the chance of each stretch of a number."""
        _, means, sds = self.numbers_in(column)
        encoded = self.encoding.powers[column].forward(cuts)
        below = scipy.special.ndtr((encoded[:, None] - means) / sds).T
        if spikes := self.encoding.columns[column].spikes:
            chances = self.chances_in(column)
            below = chances[:, :1] * below + chances[:, 1:] @ np.less_equal.outer(spikes, cuts)
        return np.diff(below, prepend=0, append=1)

    def numbers_in(self, column: int) -> tuple[Array, Array, Array]:
        """Each component's weight off any spike, and its encoded mean and sd."""
        components, i = self.numbers.components, list(self.encoding.powers).index(column)
        share = self.chances_in(column)[:, 0] if column in self.encoding.n_levels else 1.0
        return components.weights * share, components.means[:, i], components.variances[:, i] ** 0.5

    def quantiles(self, column: int, shares: Sequence[float]) -> Array:
        """(clusters, shares) of a column of numbers, apart from any spike."""
        weights, means, sds = self.numbers_in(column)
        grid = np.sort(means + sds * np.linspace(-4, 4, 81)[:, None], axis=None)
        below = (weights * scipy.special.ndtr((grid[:, None] - means) / sds)) @ self.members
        found = [np.interp(np.multiply(shares, own[-1]), own, grid) for own in below.T]
        power, encoded = self.encoding.powers[column], np.array(found)
        if power != AS_IT_IS:  # A floor's width would take them past the column's edge, at 0.
            encoded[encoded * power.unit < 0] = 0.0
        return power.back(encoded)

    def densities(self, column: int, x: Array) -> Array:
        """(clusters, x): each one's part of a column's density. Levels and spikes have none."""
        if (power := self.encoding.columns[column].power) is None:
            return np.zeros((self.n_clusters, len(x)))
        weights, means, sds = self.numbers_in(column)
        logs = power.log_slopes(x)[:, None] - ((power.forward(x)[:, None] - means) / sds) ** 2 / 2
        return (np.exp(logs) * weights / (sds * np.sqrt(2 * np.pi)) @ self.members).T

    def shares(self, column: int) -> Array:
        """(clusters, levels), as in `chances_in`."""
        weighted = self.members.T * self.numbers.components.weights
        return weighted @ self.chances_in(column) / self.weights[:, None]
