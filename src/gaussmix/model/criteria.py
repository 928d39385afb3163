"""Information criteria, of which lower is better, and how well components sort the rows."""

import math
from typing import NamedTuple

import numpy as np

from gaussmix.model.statistics import Array

CRITERIA = ("bic", "aic", "icl")  # that a search can go by
REPORTED = ("aic", "bic", "sabic", "caic", "icl")


class Criteria(NamedTuple):
    """How well a mixture explains some rows."""

    log_likelihood: float
    total_weight: float
    n_parameters: int
    classified_log_likelihood: float = math.nan  # with each row in its most probable component

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self.total_weight) - 2 * self.log_likelihood

    @property
    def sabic(self) -> float:
        """Sclove's BIC, adjusted for the size of the sample."""
        return self.bic + self.n_parameters * math.log((1 + 2 / self.total_weight) / 24)

    @property
    def caic(self) -> float:
        return self.bic + self.n_parameters

    @property
    def icl(self) -> float:
        """BIC plus the cost of unsure assignments (Biernacki, Celeux and Govaert, 2000)."""
        return self.bic + 2 * (self.log_likelihood - self.classified_log_likelihood)


class Clarity(NamedTuple):
    """Of the assignment of each row to its most probable class."""

    entropy: float = math.nan  # relative: 1 if every row is certain, 0 if none can be told
    smallest_share: float = math.nan
    least_posterior: float = math.nan  # a class's mean, over the rows that are assigned to it

    @classmethod
    def of(cls, probabilities: Array, weights: Array) -> "Clarity":
        count, labels = probabilities.shape[1], probabilities.argmax(axis=1)
        if count == 1:
            return cls(1.0, 1.0, 1.0)
        sizes = np.bincount(labels, weights, count)
        sure = np.bincount(labels, weights * probabilities[np.arange(len(labels)), labels], count)
        nats = -(weights @ (probabilities * np.log(probabilities + 1e-37))).sum() / sizes.sum()
        least = (sure[sizes > 0] / sizes[sizes > 0]).min()
        return cls(1 - nats / math.log(count), sizes.min() / sizes.sum(), least)
