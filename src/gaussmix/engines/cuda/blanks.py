"""Rows with blank cells, in batched float64 PyTorch.

Under a component with precision P, a row's blank cells m are Gaussian given the others: their
covariance is the inverse of P[m, m], and their mean is the completion nearest to the component.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gaussmix.engines.cuda.layout import Components
from gaussmix.model.components.gaussian.mixture import LOG_2PI

_MOST_CELLS = 2**24  # in any one intermediate array


class Completion:
    """Some rows as each component would complete them. Arrays are (K, rows, ...)."""

    def __init__(self, values: Tensor, components: Components, precisions: Tensor) -> None:
        """With full covariances, all the rows must have equally many blanks."""
        means, whiteners, _ = components
        self._blank = blank = values.isnan()
        self.n_observed = (~blank).sum(dim=1)
        self.gaps = (values - means[:, None]).masked_fill_(blank, 0.0)
        self._precisions, self._diagonal = precisions, whiteners.shape[1] == 1
        if self._diagonal:
            log_determinants = precisions[:, 0].log() @ blank.double().T
            whitened = self.gaps * whiteners
        else:
            log_determinants = self._condition()
            whitened = self.gaps @ whiteners.mT
        self.distances = whitened.square_().sum(dim=2)
        # What turns the density of a completed row into that of its observed cells.
        self.terms = log_determinants - LOG_2PI * blank.double().sum(dim=1)

    def moments(self, shares: Tensor) -> list[Tensor]:
        """The counts, sums and squares."""
        weighted = shares[..., None] * self.gaps
        if self._diagonal:
            spreads = (shares @ self._blank.double())[:, None] / self._precisions
            squares = (weighted * self.gaps).sum(dim=1, keepdim=True) + spreads
        else:
            # A product with one-hot rows adds in a fixed order, as atomic adds would not.
            (count, _, d), cells = self.gaps.shape, self._cells
            lines = shares.new_zeros((count, *cells.shape, d))
            spreads = shares[..., None, None] * self._spreads
            lines.scatter_(3, cells[:, None].expand_as(spreads), spreads)
            places = one_hot(cells.flatten(), d).double()
            squares = _outer_sums(weighted, self.gaps) + _outer_sums(places, lines.flatten(1, 2))
            squares = (squares + squares.mT) / 2
        return [shares.sum(dim=1), weighted.sum(dim=1), squares]

    def _condition(self) -> Tensor:
        """Fill the blanks' gaps, and return log det P[m, m]."""
        count, n, _ = self.gaps.shape
        self._cells = cells = self._blank.nonzero()[:, 1].view(n, -1)
        self._spreads, log_determinants = _invert(
            self._precisions[:, cells[:, :, None], cells[:, None, :]]
        )
        index = cells.expand(count, -1, -1)
        pulls = (self.gaps @ self._precisions).gather(2, index)
        self.gaps.scatter_(2, index, -(self._spreads * pulls[:, :, None]).sum(dim=3))
        return log_determinants


def completions(values: Tensor, components: Components) -> Iterator[tuple[Tensor, Completion]]:
    """The incomplete rows in batches: their positions, and their completion."""
    whiteners = components.whiteners
    count, height, d = whiteners.shape
    precisions = whiteners**2 if height == 1 else whiteners.mT @ whiteners
    blank = values.isnan()
    kinds = blank.any(dim=1) if height == 1 else blank.sum(dim=1, dtype=torch.int32)
    for n_blanks in filter(None, kinds.unique().tolist()):
        batch = max(1, _MOST_CELLS // (count * d * n_blanks))
        for positions in (kinds == n_blanks).nonzero()[:, 0].split(batch):
            yield positions, Completion(values[positions], components, precisions)


def _outer_sums(a: Tensor, b: Tensor) -> Tensor:
    """aᵀb, in stretches of rows: a single long, thin product would leave most of the card idle."""
    n, d = a.shape[-2:]
    stretch = min(n, max(512, 4 * d))
    a, b = (pad(rows, (0, 0, 0, -n % stretch)).unflatten(-2, (-1, stretch)) for rows in (a, b))
    return (a.mT @ b).sum(dim=-3)


def _invert(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Inverses and log-determinants by Gauss-Jordan, which suits millions of tiny matrices."""
    log_determinants = matrices.new_zeros(matrices.shape[:-2])
    for p in range(matrices.shape[-1]):
        pivots, column = matrices[..., p, p, None].clone(), matrices[..., p].clone()
        log_determinants += pivots[..., 0].log()
        matrices[..., p] = 0.0
        matrices[..., p, p] = 1.0
        row = matrices[..., p, :] / pivots
        matrices.addcmul_(column[..., None], row[..., None, :], value=-1)
        matrices[..., p, :] = row
    return matrices, log_determinants
