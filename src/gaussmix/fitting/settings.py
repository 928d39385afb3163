"""What the user asked of a fit, and the stop that follows from it."""

from dataclasses import dataclass
from typing import Literal

from gaussmix.fitting.em.em import EM
from gaussmix.fitting.em.step import Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.low_rank.kind import LowRank
from gaussmix.model.components.protocol import Kind
from gaussmix.model.statistics import Array

SHORT_PASSES = 20  # of a run that only has to show where it is heading
_FIRST_NOISE_SHARE = 0.01
# A model with no more parameters than this always runs to its optimum.
FEW_PARAMETERS = 100


@dataclass(frozen=True)
class Settings:
    n_components: int
    kind: Kind
    tol: float | None = None
    reg_covar: float | None = None  # None for ours
    max_iter: int = 1000
    n_init: int = 1
    init_params: str = "auto"
    accelerate: bool = True
    noise: bool | Literal["auto"] = "auto"
    weight_prior: float = 0.0
    fixed: Array | None = None
    rank: int | None = None  # of any low-rank kind that a search or a task goes on to name

    @property
    def is_plain(self) -> bool:
        """With a complete start, this is textbook EM and nothing else."""
        return self.reg_covar is not None and not self.accelerate

    @property
    def is_stepping(self) -> bool:
        """Whoever allows fewer passes than one short run wants those steps, and no search."""
        return self.max_iter < SHORT_PASSES

    def em(self, profile: DataProfile) -> EM:
        noise = profile.noise(_FIRST_NOISE_SHARE) if self.noise is True else None
        regulariser = profile.regulariser(self.reg_covar, kind := profile.suited(self.kind))
        return EM(kind, regulariser, noise, self.weight_prior, self.fixed)

    def stop(self, profile: DataProfile, comparing: bool = False) -> Stop:
        if self.tol is not None:
            return Stop(self.max_iter, change=self.tol * profile.total, accelerate=self.accelerate)
        d = profile.engine.n_columns
        n_parameters = self.kind.n_parameters(self.n_components, d, False, self.fixed)
        gap, change = tolerable_gap(profile), negligible_gain(n_parameters, comparing)
        stop = Stop(self.max_iter, gap, change, self.accelerate)
        return stop.without_creep() if isinstance(self.kind, LowRank) else stop


def tolerable_gap(profile: DataProfile) -> float:
    """How far short of its optimum, in nats over all the rows, a small model may stop."""
    return max(0.1, profile.total / 1e6)


def negligible_gain(n_parameters: int, comparing: bool = False) -> float:
    """Of one pass, in nats. Chance alone is worth half a nat for each parameter.

    Later passes fit the sample and not the population; but rival fits differ by less than that.
    """
    return max(0, n_parameters - FEW_PARAMETERS) / (100 if comparing else 4)
