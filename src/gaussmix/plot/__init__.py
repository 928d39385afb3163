"""Pictures of fitted mixtures, and a report. Each plot draws on `ax` and returns it."""

from gaussmix.plot._clusters import clusters, pairs, scatter3d
from gaussmix.plot._histogram import histogram
from gaussmix.plot._maps import decision_regions, density
from gaussmix.plot._overview import overview
from gaussmix.plot._profiles import profiles
from gaussmix.plot._regression import regression
from gaussmix.plot._report import report
from gaussmix.plot._scores import convergence, covariance_types, criteria
from gaussmix.plot._tree import tree

__all__ = [
    "clusters",
    "convergence",
    "covariance_types",
    "criteria",
    "decision_regions",
    "density",
    "histogram",
    "overview",
    "pairs",
    "profiles",
    "regression",
    "report",
    "scatter3d",
    "tree",
]
