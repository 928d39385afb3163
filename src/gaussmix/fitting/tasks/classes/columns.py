"""The column models in front of a classifier."""

from collections.abc import Mapping

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.tasks.clusters.columns import first_encoding
from gaussmix.model.encoding import Encoding

_SAMPLED = 20_000


def encoding_for(
    engine: Engine, kinds: Mapping[int, str], n_words: Mapping[int, int], rng: np.random.Generator
) -> Encoding:
    """Those of a clustering, without spikes: a class's floors allow for a repeated value."""
    _, values, weights = engine.sample(_SAMPLED, rng)
    columns = first_encoding(values, weights, kinds, n_words).columns
    return Encoding([column._replace(spikes=()) for column in columns])
