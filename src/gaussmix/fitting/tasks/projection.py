"""Learning the scaling and the principal axes that go in front of another model."""

from typing import Any

import numpy as np

from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.fitting.checks import check_fittable, naming_cells
from gaussmix.model.projection import Projection

_MAP_CELLS = 2**22  # of rows that are not in memory, the sample from which the map is learned


def fit_projection(
    engine: Any, names: Any, scaling: str | None, n_axes: int | None
) -> tuple[Projection, float, Any]:
    """The map, what it takes from the rows' log-likelihood, and any names that survive it."""
    check_fittable(engine, names)
    is_whole = type(engine) is CpuEngine
    size = engine.n_rows if is_whole else _MAP_CELLS // engine.n_columns
    _, rows, weights = engine.sample(size, np.random.default_rng(0))
    if n_axes and n_axes > (most := min(engine.n_columns, len(rows) - 1)):
        raise ValueError(
            f"pca={n_axes} is too many: {len(rows)} rows of {engine.n_columns} "
            f"columns have at most {most} principal axes."
        )
    projection = Projection.of(rows, weights, scaling, n_axes)
    with naming_cells(names):
        shift = engine.weighted_sum(projection.log_density_shift)
    return projection, shift, names if is_whole and not n_axes else None
