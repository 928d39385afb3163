"""The targets' means and sds given each row, under a joint mixture of inputs and targets."""

import numpy as np

from gaussmix._numba.jit import PYTHON_STEP, can_do_without
from gaussmix.engines.base import Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.threads import map_in_threads
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.distribution import Regression
from gaussmix.model.statistics import Array

_BLOCK_CELLS = 2**17  # so that a block stays in the cache


def predictions(joint: Mixture, with_sd: bool, engine: CpuEngine) -> Array:
    """(n, 1 or 2, targets): the means, and perhaps the sds, given each row's observed cells."""
    values, d = engine.values, engine.n_columns
    targets = np.arange(d, joint.shape[2])

    can_do_without(3 * len(values) * joint.means.size * PYTHON_STEP)  # decided once for all blocks

    def given(rows: Array, columns: Array) -> Array:
        return _given(Regression.of(joint, columns, targets), rows, with_sd, engine.n_jobs)

    if not engine.extent.any_blank:
        return given(values, np.arange(d))
    results = np.empty((len(values), 1 + with_sd, len(targets)))
    seen = ~np.isnan(values)
    keys = np.packbits(seen, axis=1)
    order = np.lexsort(keys.T)
    changes = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1))
    for rows in np.split(order, changes + 1):
        columns = np.flatnonzero(seen[rows[0]])
        results[rows] = given(values[np.ix_(rows, columns)], columns)
    return results


def _given(regression: Regression, values: Array, with_sd: bool, n_jobs: int | None) -> Array:
    count, d, n_targets = regression.slopes.shape
    results = np.empty((len(values), 1 + with_sd, n_targets))
    step = max(256, _BLOCK_CELLS // (count + d))

    def fill(start: int) -> None:
        rows = np.asarray(values[start : start + step], np.float64)
        if d:
            shares = CpuEngine(rows, n_jobs=n_jobs).evaluate(
                regression.inputs, Output.RESPONSIBILITIES
            )
        else:
            shares = np.tile(regression.inputs.weights, (len(rows), 1))
        regression.write_mean_and_sd(rows, shares, results[start : start + step])

    map_in_threads(fill, range(0, len(values), step), n_jobs)
    return results
