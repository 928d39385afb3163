"""From the names that users give to kinds of component."""

from types import ModuleType

from gaussmix.model.components.gaussian import layouts as gaussian_layouts
from gaussmix.model.components.gaussian.families import NAMES, Family
from gaussmix.model.components.gaussian.kind import Gaussian
from gaussmix.model.components.low_rank import layouts as low_rank_layouts
from gaussmix.model.components.low_rank.kind import LowRank
from gaussmix.model.components.protocol import Kind

LOW_RANK = "lowrank"


def kind_named(covariance_type: str, rank: int | None = None) -> Kind:
    return LowRank(rank) if covariance_type == LOW_RANK else Gaussian(Family.named(covariance_type))


def types_to_search(d: int) -> list[str]:
    """All that suit so many columns. The others would take minutes, and seldom have the rows."""
    families = ((name, Family.named(name)) for name in NAMES)
    return [
        name
        for name, family in families
        if d <= (80 if family.turns_axes else 200) or family.is_diagonal
    ] + [LOW_RANK] * (d >= 32)


def layouts_of(covariance_type: str) -> ModuleType:
    """It has the `NAMES` of the arrays that users see, `attributes` and `from_attributes`."""
    return low_rank_layouts if covariance_type == LOW_RANK else gaussian_layouts
