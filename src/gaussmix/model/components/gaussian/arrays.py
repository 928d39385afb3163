"""Gaussian components on a batch of rows, in whole-array operations of NumPy or PyTorch.

Under a component with precision P, a row's blank cells m are Gaussian given the others: their
covariance is the inverse of P[m, m], and their mean is the completion nearest to the component.
So the formulas for complete rows serve once each component has filled the blanks. The density
lacks only a term in det P[m, m], and the sums only that covariance.
"""

import functools
import math
from typing import Any

from gaussmix.model.statistics import Array


class Gaussians:
    """A mixture's parameters as float64 arrays of the library `xp`, where the rows will lie."""

    def __init__(self, xp: Any, device: Any, *parameters: Array) -> None:
        placed = (xp.asarray(field.copy(), device=device) for field in parameters)
        self.xp, (self.means, self.whiteners, self.constants) = xp, placed
        self.is_diagonal = self.whiteners.shape[1] == 1

    @functools.cached_property
    def precisions(self) -> Any:
        return self.whiteners**2 if self.is_diagonal else self.whiteners.mT @ self.whiteners

    def __call__(self, rows: Any, n_missing: int) -> "Conditioned":
        return Conditioned(self, rows, n_missing)


class Conditioned:
    """The components given the observed cells of n rows, each of which has m blanks."""

    def __init__(self, gaussians: Gaussians, rows: Any, m: int) -> None:
        self._gaussians, self._m, xp = gaussians, m, gaussians.xp
        missing, whiteners = xp.isnan(rows), gaussians.whiteners
        self._gaps = gaps = rows - gaussians.means[:, None]  # (K, n, d)
        log_determinants = self._fill(missing) if m else 0.0
        whitened = gaps * whiteners if gaussians.is_diagonal else gaps @ whiteners.mT
        self.distances = (whitened * whitened).sum(axis=2)
        self.log_densities = gaussians.constants[:, None] - (self.distances + log_determinants) / 2

    def completions(self) -> Any:
        return self._gaussians.means[:, None] + self._gaps

    def weighted_sums(self, responsibilities: Any) -> list[Any]:
        """The counts, and the expected sums and squares about the means."""
        weighted = responsibilities[:, :, None] * self._gaps
        if self._gaussians.is_diagonal:
            squares = (weighted * self._gaps).sum(axis=1)[:, None]
        else:
            squares = _outer_sums(weighted, self._gaps)
        if self._m:
            squares += self._covariances_of_blanks(responsibilities)
        if not self._gaussians.is_diagonal:
            squares = (squares + squares.mT) / 2
        return [responsibilities.sum(axis=1), weighted.sum(axis=1), squares]

    def _fill(self, missing: Any) -> Any:
        """Give the blanks their conditional means, and return log det (P[m, m] / 2π)."""
        xp, precisions, gaps = self._gaussians.xp, self._gaussians.precisions, self._gaps
        self._cells = rows, columns = [index.reshape(-1, self._m) for index in xp.where(missing)]
        gaps[:, rows, columns] = 0.0
        if self._gaussians.is_diagonal:
            self._missing = xp.asarray(missing, dtype=xp.float64, device=gaps.device)
            return xp.log(precisions[:, 0] / math.tau) @ self._missing.mT
        self._covariances = precisions[:, columns[:, :, None], columns[:, None, :]]  # (K, n, m, m)
        log_determinants = _invert(xp, self._covariances)
        pulls = (gaps @ precisions)[:, rows, columns]
        gaps[:, rows, columns] = -(self._covariances * pulls[:, :, None]).sum(axis=3)
        return log_determinants - self._m * math.log(math.tau)

    def _covariances_of_blanks(self, responsibilities: Any) -> Any:
        """Summed over the rows, each in the place of its columns."""
        if self._gaussians.is_diagonal:
            return (responsibilities @ self._missing)[:, None] / self._gaussians.precisions
        # A product with one-hot rows adds in a fixed order, as a card's atomic adds would not.
        xp, (count, n, d), (rows, columns) = self._gaussians.xp, self._gaps.shape, self._cells
        like = {"dtype": xp.float64, "device": self._gaps.device}
        lines = xp.zeros((count, n, self._m, d), **like)
        lines.mT[:, rows, columns] = responsibilities[:, :, None, None] * self._covariances
        return _outer_sums(xp.eye(d, **like)[columns.reshape(-1)], lines.reshape(count, -1, d))


def _outer_sums(a: Any, b: Any) -> Any:
    """aᵀb, in stretches of rows: a single long, thin product would leave most of a card idle."""
    n, d = a.shape[-2:]
    stretch = min(n, max(512, 4 * d))
    end = n - n % stretch
    left, right = (x[..., :end, :].reshape(*x.shape[:-2], -1, stretch, d) for x in (a, b))
    return (left.mT @ right).sum(axis=-3) + a[..., end:, :].mT @ b[..., end:, :]


def _invert(xp: Any, matrices: Any) -> Any:
    """In place, by Gauss-Jordan, which suits millions of tiny matrices. Returns their log det."""
    log_determinants = 0.0
    for p in range(matrices.shape[-1]):
        column = 1.0 * matrices[..., p]  # a copy
        log_determinants += xp.log(column[..., p])
        matrices[..., p] = 0.0
        matrices[..., p, p] = 1.0
        row = matrices[..., p, :] / column[..., p, None]
        matrices -= column[..., None] * row[..., None, :]
        matrices[..., p, :] = row
    return log_determinants
