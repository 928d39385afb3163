"""A mixture as a probability distribution."""

import numpy as np

from gaussmix.model.mixture import Mixture
from gaussmix.model.statistics import Array


def draw(mixture: Mixture, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Independent rows, and the component of each."""
    weights, means, covariances = mixture[:3]
    labels = rng.choice(len(weights), size, p=weights / weights.sum())
    rows = rng.standard_normal((size, means.shape[1]))
    if covariances.shape[1] == 1:
        rows *= np.sqrt(covariances[:, 0])[labels]
    else:
        order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))
        for covariance, members in zip(covariances, np.split(order, ends[:-1]), strict=False):
            if len(members):
                rows[members] = rows[members] @ np.linalg.cholesky(covariance).T
    rows += means[labels]
    return rows, labels
