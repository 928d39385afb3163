"""Stepwise online EM (Cappé and Moulines, 2009): one update per batch, from running moments."""

from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.learner import Fit, Learner
from gaussmix.model.mixture import Mixture
from gaussmix.model.regularisation import Guards
from gaussmix.model.statistics import Moments, Statistics

# A batch counts this many times its share of the rows so far. That forgets the sums taken under
# early, poor mixtures, and still averages over about half of the rows.
_RECENCY = 4.0


class Stream(NamedTuple):
    """What a stream has taught so far, beyond the mixture itself."""

    moments: Moments  # of the clusters and any noise, scaled to all the rows so far
    guards: Guards


def step(learner: Learner, stream: Stream, mixture: Mixture, batch: Engine) -> tuple[Stream, Fit]:
    """The fit's objective is the batch's log-likelihood before the update."""
    counts, means, scatters = stream.moments
    past = Statistics(counts.copy(), np.zeros_like(means), scatters.copy(), np.zeros(1))
    past.move_origins(mixture.means - means)
    new = batch.statistics(mixture)
    seen, weight = counts.sum(), batch.extent.total_weight
    share = _RECENCY * weight / (seen + _RECENCY * weight)
    blend = (
        (seen + weight) * ((1 - share) / seen * old + share / weight * fresh)
        for old, fresh in zip(past, new, strict=True)
    )
    moments = Statistics(*blend).moments(mixture.means)
    fit = learner.update(moments, mixture)
    return stream._replace(moments=moments), fit._replace(trace=[float(new.log_likelihood[0])])
