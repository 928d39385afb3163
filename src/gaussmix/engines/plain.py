"""The E-step in whole-array operations of NumPy or PyTorch, for any kind of component.

This is the readable statement of what the tuned kernels compute. It compiles nothing, and works
in float64 wherever the rows lie.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from gaussmix.engines.base import LARGEST_VALUE, Output, UnusableCell
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Statistics

_LOWEST = float(np.finfo(float).min)


class Conditioned(Protocol):
    """What K components say of n rows, given the rows' observed cells."""

    log_densities: Any  # (K, n), with the log of the component's weight
    distances: Any  # (K, n), squared

    def completions(self) -> Any:
        """(K, n, d): the rows, with each blank replaced by its conditional mean."""

    def weighted_sums(self, responsibilities: Any) -> list[Any]:
        """Arrays that add over the rows. The responsibilities, (K, n), hold the rows' weights."""


class PlainPass:
    """One mixture applied to arrays of the library `xp` that lie on `device`.

    No array but the result grows with the rows: each has about `most_cells` cells at most.
    Rows may be of any real type; an infinite or huge cell raises `UnusableCell`.
    """

    def __init__(
        self, mixture: Mixture, xp: Any = np, device: Any = "cpu", most_cells: int = 2**18
    ) -> None:
        self.mixture, self.xp, self.device, self.most_cells = mixture, xp, device, most_cells

    def e_step(self, rows: Any, weights: Any = None, hard: bool = False) -> Statistics:
        return self.statistics(self.sums(rows, weights, hard))

    @np.errstate(over="ignore", invalid="ignore")
    def sums(self, rows: Any, weights: Any, hard: bool) -> list[Any]:
        """The components' sums and then the log-likelihood, still on the device."""
        totals: list[Any] = []
        for positions, _, conditioned in self._batches(rows):
            responsibilities, log_densities = self._posterior(conditioned, hard)
            if weights is not None:
                responsibilities *= weights[positions]
                log_densities *= weights[positions]
            sums = [*conditioned.weighted_sums(responsibilities), log_densities.sum().reshape(1)]
            totals = added(totals, sums)
        return totals

    def statistics(self, sums: list[Any]) -> Statistics:
        on_host = (np.asarray(self.xp.asarray(field, device="cpu")) for field in sums)
        return self.mixture.statistics(*on_host)

    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(self, rows: Any, output: Output, limits: Any = None) -> Any:
        xp, shape = self.xp, result_shape(self.mixture, output, *rows.shape)
        dtype = xp.int64 if output == Output.LABELS else xp.float64
        result = xp.empty(shape, dtype=dtype, device=self.device)
        for positions, n_observed, conditioned in self._batches(rows):
            if output == Output.REMOTENESS:
                found = xp.amin(conditioned.distances / limits[n_observed, :, None], axis=0)
            elif output == Output.LABELS:
                found = self._scores(conditioned).argmax(axis=0)
            elif output == Output.LOG_DENSITY:
                found = self._posterior(conditioned)[1]
            elif output == Output.RESPONSIBILITIES:
                found = self._posterior(conditioned)[0].mT
            else:
                given = self._float64(rows[positions])
                terms = self._posterior(conditioned)[0][:, :, None] * conditioned.completions()
                found = xp.where(xp.isnan(given), terms.sum(axis=0), given)
            result[positions] = found
        return result

    def _posterior(self, conditioned: Conditioned, hard: bool = False) -> tuple[Any, Any]:
        """The responsibilities, (K, n), and each row's log-density."""
        xp, scores = self.xp, self._scores(conditioned)
        peaks = xp.amax(scores, axis=0)
        if hard:
            components = xp.arange(len(scores), device=self.device)
            return self._float64(scores.argmax(axis=0) == components[:, None]), peaks
        densities = xp.exp(scores - peaks)
        totals = densities.sum(axis=0)
        return densities / totals, peaks + xp.log(totals)

    def _scores(self, conditioned: Conditioned) -> Any:
        """Log-densities, kept finite where a distance has overflowed or a component is dead."""
        return self.xp.nan_to_num(conditioned.log_densities, nan=_LOWEST)

    def _batches(self, rows: Any) -> Iterator[tuple[Any, int, Conditioned]]:
        """Rows with equally many observed cells: their positions, that number, and the rest."""
        xp, d = self.xp, self.mixture.means.shape[1]  # Any further columns are categories.
        for block in self._slices(*rows.shape):
            values = self._float64(rows[block])
            check_cells(xp, values, block.start)
            n_missing = xp.isnan(values[:, :d]).sum(axis=1)
            for m in xp.unique(n_missing).tolist():
                (alike,) = xp.where(n_missing == m)
                for batch in self._slices(len(alike), self.mixture.cells_per_row(m)):
                    chosen = alike[batch]
                    yield block.start + chosen, d - m, self._condition(values[chosen], m)

    @functools.cached_property
    def _condition(self) -> Callable[[Any, int], Conditioned]:
        return self.mixture.conditioner(self.xp, self.device)

    def _slices(self, n: int, cells_per_row: int) -> Iterator[slice]:
        length = max(1, self.most_cells // cells_per_row)
        return (slice(start, start + length) for start in range(0, n, length))

    def _float64(self, array: Any) -> Any:
        return self.xp.asarray(array, dtype=self.xp.float64, device=self.device)


def added(totals: list[Any], sums: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(totals, sums, strict=True)] if totals else sums


def result_shape(mixture: Mixture, output: Output, n: int, d: int) -> tuple[int, ...]:
    shapes = {Output.RESPONSIBILITIES: (n, len(mixture.weights)), Output.COMPLETED: (n, d)}
    return shapes.get(output, (n,))


def check_cells(xp: Any, values: Any, first_row: int) -> None:
    """Raise for the first unusable cell of a float64 block."""
    unusable = abs(values) > LARGEST_VALUE
    if unusable.any():
        row, column = xp.argwhere(unusable)[0].tolist()
        raise UnusableCell(first_row + row, column, float(values[row, column]))
