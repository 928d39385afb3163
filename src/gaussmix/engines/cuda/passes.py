"""One mixture applied to blocks of rows, by the fastest kernels that are accurate for it."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from gaussmix.engines.base import Extent, Output
from gaussmix.engines.cuda import narrow, sums
from gaussmix.engines.cuda.blanks import Completion, completions
from gaussmix.engines.cuda.distances import CentredDistances
from gaussmix.engines.cuda.layout import Components, downloaded, field_sizes, new_table
from gaussmix.engines.cuda.products import Products
from gaussmix.engines.cuda.rows import Rows
from gaussmix.engines.cuda.shares import Shares
from gaussmix.engines.precision import float32_resolution, rounding_terms, shapes_suit_float32
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Statistics


class Pass:
    def __init__(self, mixture: Mixture, rows: Rows) -> None:
        self._extent = extent = rows.extent
        single = rows.dtype == torch.float32 and not extent.any_blank
        single = single and shapes_suit_float32(mixture, extent)
        self._dtype = torch.float32 if single else torch.float64
        # What all the constants share would only take digits from their differences.
        self._level = float(mixture.constants[mixture.weights.argmax()])
        self._mixture = mixture._replace(constants=mixture.constants - self._level)
        self._components = Components.of(self._mixture, rows.device)
        self._jitter = 0.0
        self._crowded: bool | None = None

    @property
    def table_width(self) -> int:
        """In float32s for each row."""
        return self._mixture.shape[0] * self._dtype.itemsize // 4

    def resolution(self, extent: Extent) -> float:
        if self._dtype == torch.float64:
            return 0.0
        return float32_resolution(extent) + self._jitter * extent.total_weight

    def e_step(self, values: Tensor, weights: Tensor | None, hard: bool) -> Tensor:
        """A block's flat statistics. Those of all the blocks, summed, go to `statistics`."""
        if not self._extent.any_blank:
            return self._add_up_complete(values, weights, hard)
        total = self._components.means.new_zeros(sum(field_sizes(self._mixture.shape)))
        for positions, completion in self._batches(values):
            part = None if weights is None else weights[positions]
            if completion is None:
                total += self._add_up_complete(values[positions], part, hard)
            else:
                shares = self._shares_of_incomplete(completion, part, hard)
                fields = *completion.moments(shares.dense()), shares.log_densities.sum()
                total += torch.cat([field.flatten() for field in fields])
        return total

    def statistics(self, flat: Tensor) -> Statistics:
        count, _, d = shape = self._mixture.shape
        terms = np.full(count, self._level)
        if self._dtype == torch.float32:  # before the transfer, while the card is still busy
            terms += rounding_terms(self._mixture)
        counts, firsts, seconds, total = np.split(
            downloaded(flat), np.cumsum(field_sizes(shape)[:-1])
        )
        total += counts @ terms
        return Statistics(counts, firsts.reshape(count, d), seconds.reshape(shape), total)

    def evaluate(self, values: Tensor, output: Output, limits: Tensor | None = None) -> Tensor:
        if not self._extent.any_blank:
            return self._evaluate(values, None, output, limits)
        places, results = zip(
            *(
                (positions, self._evaluate(values[positions], completion, output, limits))
                for positions, completion in self._batches(values)
            ),
            strict=True,
        )
        return torch.cat(results)[torch.cat(places).argsort()]

    @functools.cached_property
    def _constants(self) -> Tensor:
        return self._components.constants.to(self._dtype)

    @functools.cached_property
    def _distances(self) -> Callable[[Tensor], Tensor]:
        if self._dtype == torch.float32:
            products = Products.if_accurate(self._mixture, self._components, self._extent)
            if products is not None:
                self._jitter = products.jitter
                return products
        return CentredDistances(self._components, self._dtype)

    def _batches(self, values: Tensor) -> Iterator[tuple[Tensor, Completion | None]]:
        """The positions of the complete rows, and then of each batch of the others."""
        if len(complete := (~values.isnan().any(dim=1)).nonzero()[:, 0]):
            yield complete, None
        yield from completions(values, self._components)

    def _add_up_complete(self, values: Tensor, weights: Tensor | None, hard: bool) -> Tensor:
        if narrow.is_narrow(self._mixture.shape):
            return narrow.e_step(values, weights, self._components, self._dtype, hard)
        shares = Shares.of(self._distances(values), self._constants, len(values), weights, hard)
        means, height = self._components.means, self._mixture.shape[1]
        if self._crowded is None:  # The first block speaks for all: asking stalls the card.
            expandable = height == 1 and not hard and isinstance(self._distances, Products)
            self._crowded = expandable and sums.is_crowded(shares)
        if self._crowded:
            return sums.add_up_crowded(values, shares, means)
        return sums.e_step(values, shares, means, height)

    def _shares_of_incomplete(
        self, completion: Completion, weights: Tensor | None, hard: bool
    ) -> Shares:
        count, n = completion.distances.shape
        table = new_table(count, n, completion.distances)
        table[:, :n] = completion.distances + completion.terms
        return Shares.of(table, self._constants, n, weights, hard)

    def _evaluate(
        self, values: Tensor, completion: Completion | None, output: Output, limits: Tensor | None
    ) -> Tensor:
        n, hard = len(values), output == Output.LABELS
        if output == Output.REMOTENESS:
            assert limits is not None
            if completion is not None:
                return (completion.distances / limits[completion.n_observed].T).amin(dim=0)
            table = self._distances(values)[:, :n]
            return table.div_(limits[-1, :, None].to(table.dtype)).amin(dim=0).clamp_(min=0)
        if completion is not None:
            shares = self._shares_of_incomplete(completion, None, hard)
        elif output == Output.COMPLETED:
            return values
        else:
            shares = Shares.of(self._distances(values), self._constants, n, None, hard)
        if shares.labels is not None:
            return shares.labels[:n]
        if output == Output.LOG_DENSITY:
            return shares.log_densities + self._level
        if output == Output.RESPONSIBILITIES:
            return shares.dense().T
        assert completion is not None
        fills = completion.gaps + self._components.means[:, None]
        return torch.where(values.isnan(), (shares.dense()[..., None] * fills).sum(dim=0), values)
