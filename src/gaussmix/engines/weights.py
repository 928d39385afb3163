"""How many rows the user's weights stand for."""

from typing import Any

import numpy as np

from gaussmix.engines.base import Engine


def counted(engine: Engine, sample_weight: Any, reading: str) -> Engine:
    """Relative weights are rescaled to sum to Kish's effective number of rows."""
    if sample_weight is None:
        return engine
    weights = engine.weights
    shares = weights / (heaviest := weights.max())
    figures = (weights != weights.round()).sum(), heaviest * (shares**2).sum() / shares.sum()
    n_fractions, unit = np.asarray(np.stack(figures)).tolist()  # Lazy ones are computed together.
    engine.weights_are = ("relative" if n_fractions else "counts") if reading == "auto" else reading
    if engine.weights_are == "relative":
        engine.weights, engine.weight_unit = weights / unit, unit
    return engine
