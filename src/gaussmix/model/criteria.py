"""Information criteria. Lower is better."""

import math
from typing import NamedTuple

CRITERIA = ("bic", "aic", "icl")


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
    def icl(self) -> float:
        """BIC plus the cost of unsure assignments (Biernacki, Celeux and Govaert, 2000)."""
        return self.bic + 2 * (self.log_likelihood - self.classified_log_likelihood)
