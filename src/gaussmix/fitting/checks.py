"""What a fit checks of its rows, and what it tells the user."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gaussmix.engines.base import Engine, UnusableCell
from gaussmix.engines.queries import explained
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.arguments import check_model_size
from gaussmix.model.components.kinds import LOW_RANK, kind_named

Names = Sequence[Any] | None  # of the columns, for messages

_UNCONVERGED = (
    "Best performing initialization did not converge. Try different init parameters, "
    "or increase max_iter, tol, or check for degenerate data."
)


class DegenerateDataWarning(UserWarning):
    """The data hold less than their shape suggests. The fit allows for it."""


class SearchLimitWarning(UserWarning):
    """The best model has the most components tried, so more might be better still."""


class Estimate(NamedTuple):
    """A fitted value. Its warnings wait, so that one that is raised does not lose the fit."""

    model: Any
    remarks: Sequence[Warning] = ()

    def warn(self, unconverged: type[Warning] = UserWarning) -> None:
        for remark in self.remarks:
            warnings.warn(remark, stacklevel=3)
        # A fit that was allowed no iteration has no bounds, and is not expected to converge.
        if any(each.lower_bounds and not each.converged for each in self.model.mixtures):
            warnings.warn(_UNCONVERGED, unconverged, stacklevel=3)


def check_rank(rank: Any, engine: Engine) -> int | None:
    """None if it is to be chosen."""
    if not isinstance(rank, Integral):
        return None
    if int(rank) >= (d := engine.n_columns):
        raise ValueError(f"rank={rank} must be less than the number of columns, which is {d}.")
    return int(rank)


def check_fittable(
    engine: Engine,
    names: Names,
    n_components: int = 1,
    covariance_type: str = "diag",
    rank: Any = None,
    may_be_blank: bool = False,
) -> None:
    rank = check_rank(rank, engine) if covariance_type == LOW_RANK else None
    check_model_size(kind_named(covariance_type, rank).shape(n_components, engine.n_columns))
    with naming_cells(names):
        extent = engine.extent
    if extent.n_rows < n_components:
        raise ValueError(
            "Expected n_samples >= n_components but got "
            f"n_components = {n_components}, n_samples = {extent.n_rows}"
        )
    if (spans := extent.highest - extent.lowest).min() >= 1e-100:
        return
    if not may_be_blank and len(blank := np.flatnonzero(spans < 0)):
        raise ValueError(f"Every cell is blank in {_in_words(names, blank)} of X.")
    if len(tiny := np.flatnonzero((spans > 0) & (spans < 1e-100))):
        raise ValueError(f"Values in {_in_words(names, tiny)} differ by under 1e-100: rescale.")


def degeneracies(
    profile: DataProfile, names: Names, n_components: int, has_correlations: bool
) -> list[Warning]:
    findings = []
    if len(constant := profile.dead_columns.nonzero()[0]):
        varies = (profile.extent.highest > profile.extent.lowest)[constant].any()
        dust = ", but for what looks like rounding: rescale any that is real" * bool(varies)
        findings.append(f"X has one value throughout {_in_words(names, constant)}{dust}.")
    if has_correlations and len(relations := profile.relations.exact):
        involved = np.flatnonzero(np.abs(relations).max(axis=0) > 1e-4)
        findings.append(f"In X, {_in_words(names, involved)} are linearly dependent.")
    if (
        not profile.is_sampled
        and (count := profile.count_distinct_rows(n_components)) < n_components
    ):
        findings.append(f"X has only {count} distinct rows for {n_components} components.")
    return [DegenerateDataWarning(f"{finding} The fit allows for it.") for finding in findings]


@contextmanager
def naming_cells(names: Names) -> Iterator[None]:
    """Turn an engine's complaint about a cell into the user's terms."""
    try:
        yield
    except UnusableCell as cell:
        raise explained(cell, _in_words(names, [cell.column])) from None


def _in_words(names: Names, columns: Any) -> str:
    """Such as "column 3" or "columns 'a', 'b'". A regressor's targets follow the named ones."""
    listed = [
        str(j) if names is None else repr(names[j]) if j < len(names) else f"{j - len(names)} of y"
        for j in columns
    ]
    return f"column{'s' * (len(listed) > 1)} {', '.join(listed)}"
