"""Learning the scaling and the principal axes that go in front of another model."""

from typing import Any

import numpy as np

from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.model.projection import Projection

_MAP_CELLS = 2**22  # of rows that are not in memory, the sample from which the map is learned


def fit_projection(
    engine: Any, scaling: str | None, n_axes: int | None
) -> tuple[Projection, float]:
    """The map, and what it takes from the rows' log-likelihood."""
    size = engine.n_rows if type(engine) is CpuEngine else _MAP_CELLS // engine.n_columns
    _, rows, weights = engine.sample(size, np.random.default_rng(0))
    if n_axes and n_axes > (most := min(engine.n_columns, len(rows) - 1)):
        raise ValueError(
            f"pca={n_axes} is too many: {len(rows)} rows of {engine.n_columns} "
            f"columns have at most {most} principal axes."
        )
    projection = Projection.of(rows, weights, scaling, n_axes)
    return projection, engine.weighted_sum(projection.log_density_shift)
