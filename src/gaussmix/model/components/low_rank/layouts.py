"""Between the arrays that users see and the model's own."""

from typing import Any

import numpy as np

from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.statistics import Array

NAMES = "weights", "means", "loadings", "residual_variances"


def attributes(components: LowRankMixture, covariance_type: str) -> dict[str, Array]:
    arrays = *components[:2], components.loadings.mT, components.residuals[0]
    return dict(zip(NAMES, map(np.copy, arrays), strict=True))


def from_attributes(covariance_type: str, *arrays: Any) -> LowRankMixture:
    weights, means, loadings, residuals = (np.asarray(array, float) for array in arrays)
    if (
        loadings.ndim != 3
        or not loadings.shape[:2] == means.shape == weights.shape + residuals.shape
    ):
        raise ValueError(
            "weights_, means_, loadings_ and residual_variances_ should have the shapes "
            "(K,), (K, d), (K, d, rank) and (d,)."
        )
    if not residuals.min() > 0:
        raise ValueError("residual_variances_ should be positive.")
    return LowRankMixture.of(weights, means, loadings.mT, residuals)
