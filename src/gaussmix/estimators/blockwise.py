"""A mixture's draws, probabilities and regressions on many rows, in blocks shared among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gaussmix.engines.base import Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.threads import map_in_threads, random_streams
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.distribution import Regression, Sampler
from gaussmix.model.statistics import Array

_BLOCK_CELLS = 2**17  # so that a block stays in the cache
_BLOCK_VALUES = 2**13


def draw(
    mixture: Mixture, size: int, rng: np.random.Generator, n_jobs: int | None
) -> tuple[Array, Array]:
    """Independent rows, and the component of each. Every block has its own random stream."""
    sampler, d = Sampler.of(mixture), mixture.shape[2]
    rows, labels, step = np.empty((size, d)), np.empty(size, np.intp), 1 + _BLOCK_CELLS // d
    blocks = [slice(start, start + step) for start in range(0, size, step)]
    streams = random_streams(rng, len(blocks))

    def fill(i: int) -> None:
        sampler.fill(rows[blocks[i]], labels[blocks[i]], streams[i])

    map_in_threads(fill, range(len(blocks)), n_jobs)
    return rows, labels


def apply(
    function: Callable[[Mixture, Array], Array], mixture: Mixture, x: Any, n_jobs: int | None
) -> Any:
    """A function of each value of x, shaped like x."""
    values = np.asarray(x, float)
    blocks = np.array_split(values.ravel(), 1 + values.size // _BLOCK_VALUES)
    results = map_in_threads(lambda block: function(mixture, block), blocks, n_jobs)
    return np.concatenate(results).reshape(values.shape)[()]


def predictions(joint: Mixture, with_sd: bool, engine: CpuEngine) -> Array:
    """(n, 1 or 2, targets): the means, and perhaps the sds, given each row's observed cells."""
    values, d = engine.values, engine.n_columns
    targets = np.arange(d, joint.shape[2])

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
