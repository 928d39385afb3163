"""Labelled rows: what was asked for each class, and the E-step of all their components at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gaussmix.engines.base import Engine, EStep
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import Array, Statistics


class ClassPlan(NamedTuple):
    label: Any
    rows: Engine
    sizes: Sequence[int] | None  # None leaves the choice to us
    covariance_type: str  # or "auto"


@contextmanager
def naming_class(plan: ClassPlan) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In class {plan.label!r}: {error}") from None


@dataclass(eq=False)
class LabelledRows(EStep):
    """A row is shared among the components of its class; an unlabelled one among them all."""

    parts: Sequence[Engine | None]  # each class's rows, and then the unlabelled ones
    owners: Array  # the class of each component
    noises: Sequence[Mixture | None] = ()  # of each part: they take its far rows, and stay fixed

    def __post_init__(self) -> None:
        self._present = [(code, part) for code, part in enumerate(self.parts) if part is not None]
        self.n_columns = max((part.n_columns for _, part in self._present), default=0)

    def e_step(self, mixture: Mixture, *, hard: bool = False) -> Statistics:
        total = mixture.new_statistics()
        for code, part in self._present:
            (own,) = np.nonzero((self.owners == code) | (code == len(self.parts) - 1))
            density, share = mixture.take(own), 1.0
            if self.noises and (noise := self.noises[code]) is not None:
                density, share = normalised(density).with_component(noise), density.weights.sum()
            sums = part.e_step(density, hard=hard)
            for mine, theirs in zip(total[:3], sums, strict=False):
                mine[own] += theirs[: len(own)]
            total.log_likelihood[:] += sums.log_likelihood + part.extent.total_weight * np.log(
                share
            )
        return total

    def resolution(self) -> float:
        return sum(part.resolution() for _, part in self._present)


def normalised(components: Mixture) -> Mixture:
    return components.reweighted(components.weights / components.weights.sum())
