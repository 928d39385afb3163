"""Stepwise online EM (Cappé and Moulines, 2009): one update per batch, from running moments."""

from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.climb import Status
from gaussmix.fitting.learner import Fit, Learner
from gaussmix.fitting.procedure import Settings
from gaussmix.fitting.survey import Survey
from gaussmix.model.mixture import Mixture
from gaussmix.model.regularisation import Guards
from gaussmix.model.statistics import Moments, Statistics
from gaussmix.model.update import MEAN

# A batch counts this many times its share of the rows so far. That forgets the sums taken under
# early, poor mixtures, and still averages over about half of the rows.
_RECENCY = 4.0


class Stream(NamedTuple):
    """What a stream has taught so far, beyond the mixture itself."""

    moments: Moments  # of the clusters and any noise, scaled to all the rows so far
    guards: Guards


def resumed(
    stream: Stream | None, mixture: Mixture, n_rows: float, batch: Survey, settings: Settings
) -> Stream:
    """The stream ready for this batch; begun anew if there is none, or the model was edited."""
    learned = (
        slice(settings.n_components)
        if settings.fixed is None
        else np.flatnonzero(~settings.fixed[:, MEAN])
    )
    if stream is None or not np.array_equal(stream.moments.means[learned], mixture.means[learned]):
        # A model given by its parameters weighs as much as one batch.
        total = n_rows * batch.row_weight if n_rows < np.inf else batch.extent.total_weight
        return Stream(mixture.moments(total), _guards(batch, mixture, settings))
    if settings.reg_covar is not None or not stream.guards.row_weight:
        return stream._replace(guards=_guards(batch, mixture, settings))
    floors = stream.guards.floors
    if (floors * mixture.sharpness()).max() > 0.01:  # They matter, so see if the rows are finer.
        finer = np.where(batch.constant_columns, np.inf, _guards(batch, mixture, settings).floors)
        return stream._replace(guards=stream.guards._replace(floors=np.minimum(floors, finer)))
    return stream


def _guards(batch: Survey, mixture: Mixture, settings: Settings) -> Guards:
    """A few rows look coarsely rounded, so their floors may not exceed what the model has shown."""
    with np.errstate(invalid="ignore"):  # A column may be blank throughout a batch.
        guards = batch.guards(settings.reg_covar, settings.family)
    return guards._replace(floors=np.fmin(guards.floors, 1 / mixture.sharpness().max(axis=0)))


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
    status = fit.status if fit.is_singular else Status.CONVERGED
    return stream._replace(moments=moments), fit._replace(
        status=status, trace=[float(new.log_likelihood[0])]
    )
