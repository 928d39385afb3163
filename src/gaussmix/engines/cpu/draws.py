"""A mixture's draws, probabilities and quantiles, in blocks shared among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gaussmix.engines.threads import map_in_threads, random_streams
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.distribution import sampler
from gaussmix.model.statistics import Array

_BLOCK_CELLS = 2**17  # so that a block stays in the cache
_BLOCK_VALUES = 2**13


def draw(
    mixture: Mixture, size: int, rng: np.random.Generator, n_jobs: int | None
) -> tuple[Array, Array]:
    """Independent rows, and the component of each. Every block has its own random stream."""
    write, d = sampler(mixture), mixture.shape[2]
    rows, labels, step = np.empty((size, d)), np.empty(size, np.intp), 1 + _BLOCK_CELLS // max(1, d)
    blocks = [slice(start, start + step) for start in range(0, size, step)]
    streams = random_streams(rng, len(blocks))

    def fill(i: int) -> None:
        write(rows[blocks[i]], labels[blocks[i]], streams[i])

    map_in_threads(fill, range(len(blocks)), n_jobs)
    return rows, labels


def elementwise(
    function: Callable[[Mixture, Array], Array], mixture: Mixture, x: Any, n_jobs: int | None
) -> Any:
    """A function of each value of x, shaped like x."""
    values = np.asarray(x, float)
    blocks = np.array_split(values.ravel(), 1 + values.size // _BLOCK_VALUES)
    results = map_in_threads(lambda block: function(mixture, block), blocks, n_jobs)
    return np.concatenate(results).reshape(values.shape)[()]
