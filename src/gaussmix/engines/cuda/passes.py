"""One mixture applied to blocks of rows, by the fastest kernels that are accurate for it."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gaussmix.engines.base import Extent, Output
from gaussmix.engines.cuda import narrow, sums
from gaussmix.engines.cuda.distances import CentredDistances
from gaussmix.engines.cuda.layout import Components, downloaded, field_sizes
from gaussmix.engines.cuda.placement import PlacedRows
from gaussmix.engines.cuda.products import Products
from gaussmix.engines.cuda.shares import Shares
from gaussmix.engines.plain import PlainPass, added
from gaussmix.engines.precision import float32_resolution, rounding_terms, shapes_suit_float32
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Statistics

_MOST_CELLS = 2**24  # in any one array of the plain pass


class Pass:
    """Kernels take the complete rows of a Gaussian mixture, and the plain pass all the rest."""

    def __init__(self, mixture: Mixture, rows: PlacedRows) -> None:
        self._any_blank = rows.extent.any_blank
        self._plain = PlainPass(mixture, torch, rows.device, _MOST_CELLS)
        self._kernels = Kernels(mixture, rows) if isinstance(mixture, Mixture) else None
        self._totals: dict[Kernels | PlainPass, list[Tensor]] = {}
        itemsize = self._kernels.dtype.itemsize if self._kernels else 8
        self.table_width = len(mixture.weights) * itemsize // 4  # in float32s for each row

    def resolution(self, extent: Extent) -> float:
        return self._kernels.resolution(extent) if self._kernels else 0.0

    def add(self, values: Tensor, weights: Tensor | None, hard: bool) -> None:
        """Count a block of rows into `statistics`."""
        for method, chosen in self._parts(values):
            found = method.sums(values[chosen], None if weights is None else weights[chosen], hard)
            self._totals[method] = added(self._totals.get(method, []), found)

    def statistics(self) -> Statistics:
        parts = (method.statistics(totals) for method, totals in self._totals.items())
        return functools.reduce(lambda total, part: total.absorb(part), parts)

    def evaluate(self, values: Tensor, output: Output, limits: Tensor | None) -> Tensor:
        parts = self._parts(values)
        found = [method.evaluate(values[chosen], output, limits) for method, chosen in parts]
        if len(found) == 1:
            return found[0]
        return torch.cat(found)[torch.cat([chosen for _, chosen in parts]).argsort()]

    def _parts(self, values: Tensor) -> "list[tuple[Kernels | PlainPass, Tensor | slice]]":
        if not (self._kernels and self._any_blank):
            return [(self._kernels or self._plain, slice(None))]
        incomplete = values.isnan().any(dim=1)
        masks = (self._kernels, ~incomplete), (self._plain, incomplete)
        return [(method, mask.nonzero()[:, 0]) for method, mask in masks if mask.any()]


class Kernels:
    def __init__(self, mixture: Mixture, rows: PlacedRows) -> None:
        self._extent = extent = rows.extent
        single = rows.dtype == torch.float32 and not extent.any_blank
        single = single and shapes_suit_float32(mixture, extent)
        self.dtype = torch.float32 if single else torch.float64
        # What all the constants share would only take digits from their differences.
        self._level = float(mixture.constants[mixture.weights.argmax()])
        self._mixture = mixture._replace(constants=mixture.constants - self._level)
        self._components = Components.of(self._mixture, rows.device)
        self._jitter = 0.0
        self._crowded: bool | None = None

    def resolution(self, extent: Extent) -> float:
        if self.dtype == torch.float64:
            return 0.0
        return float32_resolution(extent) + self._jitter * extent.total_weight

    def sums(self, values: Tensor, weights: Tensor | None, hard: bool) -> list[Tensor]:
        """One tensor of flat statistics."""
        if narrow.is_narrow(self._mixture.shape):
            return [narrow.e_step(values, weights, self._components, self.dtype, hard)]
        shares = Shares.of(self._distances(values), self._constants, len(values), weights, hard)
        means, height = self._components.means, self._mixture.shape[1]
        if self._crowded is None:  # The first block speaks for all: asking stalls the card.
            expandable = height == 1 and not hard and isinstance(self._distances, Products)
            self._crowded = expandable and sums.is_crowded(shares)
        if self._crowded:
            return [sums.add_up_crowded(values, shares, means)]
        return [sums.e_step(values, shares, means, height)]

    def statistics(self, totals: list[Tensor]) -> Statistics:
        count, _, d = shape = self._mixture.shape
        terms = np.full(count, self._level)
        if self.dtype == torch.float32:  # before the transfer, while the card is still busy
            terms += rounding_terms(self._mixture)
        counts, firsts, seconds, total = np.split(
            downloaded(*totals), np.cumsum(field_sizes(shape)[:-1])
        )
        total += counts @ terms
        return Statistics(counts, firsts.reshape(count, d), seconds.reshape(shape), total)

    def evaluate(self, values: Tensor, output: Output, limits: Tensor | None) -> Tensor:
        if output == Output.COMPLETED:
            return values
        n, table = len(values), self._distances(values)
        if output == Output.REMOTENESS:
            assert limits is not None
            return table[:, :n].div_(limits[-1, :, None].to(table.dtype)).amin(dim=0).clamp_(min=0)
        shares = Shares.of(table, self._constants, n, None, output == Output.LABELS)
        if shares.labels is not None:
            return shares.labels[:n]
        if output == Output.LOG_DENSITY:
            return shares.log_densities + self._level
        return shares.dense().T

    @functools.cached_property
    def _constants(self) -> Tensor:
        return self._components.constants.to(self.dtype)

    @functools.cached_property
    def _distances(self) -> Callable[[Tensor], Tensor]:
        if self.dtype == torch.float32:
            products = Products.if_accurate(self._mixture, self._components, self._extent)
            if products is not None:
                self._jitter = products.jitter
                return products
        return CentredDistances(self._components, self.dtype)
