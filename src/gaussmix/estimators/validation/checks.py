"""What every estimator checks around a fit, and what it tells the user."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.estimators.validation.columns import columns_in_words
from gaussmix.estimators.validation.host import naming_cells
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.arguments import check_model_size
from gaussmix.model.components.kinds import LOW_RANK, kind_named


class DegenerateDataWarning(UserWarning):
    """The data hold less than their shape suggests. The fit allows for it."""


class SearchLimitWarning(UserWarning):
    """The best model has the most components tried, so more might be better still."""


@contextmanager
def unchanged_on_failure(estimator: Any) -> Iterator[None]:
    """A fit that fails or is interrupted leaves the earlier one whole."""
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def check_target_given(estimator: Any, y: Any) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")


def check_fittable(
    estimator: Any,
    engine: Engine,
    n_components: int = 1,
    covariance_type: str = "diag",
    may_be_blank: bool = False,
) -> None:
    rank, d = vars(estimator).get("rank"), engine.n_columns
    rank = int(rank) if isinstance(rank, Integral) else None
    if covariance_type == LOW_RANK and rank and rank >= d:
        raise ValueError(f"rank={rank} must be less than the number of columns, which is {d}.")
    check_model_size(kind_named(covariance_type, rank).shape(n_components, d))
    with naming_cells(estimator):
        extent = engine.extent
    if extent.n_rows < n_components:
        raise ValueError(
            "Expected n_samples >= n_components but got "
            f"n_components = {n_components}, n_samples = {extent.n_rows}"
        )
    if not may_be_blank and len(blank := np.flatnonzero(extent.lowest > extent.highest)):
        raise ValueError(f"Every cell is blank in {columns_in_words(estimator, blank)} of X.")
    spans = extent.highest - extent.lowest
    if len(tiny := np.flatnonzero((spans > 0) & (spans < 1e-100))):
        raise ValueError(
            f"Values in {columns_in_words(estimator, tiny)} differ by under 1e-100: rescale."
        )


def warn_about_data(
    estimator: Any, profile: DataProfile, n_components: int, diagonal: bool
) -> None:
    findings = []
    if len(constant := np.flatnonzero(profile.dead_columns)):
        findings.append(f"X has one value throughout {columns_in_words(estimator, constant)}.")
    if not diagonal and len(relations := profile.relations.exact):
        involved = np.flatnonzero(np.abs(relations).max(axis=0) > 1e-4)
        findings.append(f"In X, {columns_in_words(estimator, involved)} are linearly dependent.")
    if (
        not profile.is_sampled
        and (count := profile.count_distinct_rows(n_components)) < n_components
    ):
        findings.append(f"X has only {count} distinct rows for {n_components} components.")
    for finding in findings:
        warnings.warn(f"{finding} The fit allows for it.", DegenerateDataWarning, stacklevel=3)
