"""From the names that users give to kinds of component."""

from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.components.gaussian.kind import Gaussian
from gaussmix.model.components.protocol import Kind


def kind_named(covariance_type: str) -> Kind:
    return Gaussian(Family.named(covariance_type))


def simplest_equal(covariance_type: str, n_components: int, d: int) -> Kind:
    """The kind that stands for all those that coincide with this one at this size."""
    return Gaussian(Family.named(covariance_type).simplest_equal(n_components, d))
