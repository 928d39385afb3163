"""Stepwise online EM (Cappé and Moulines, 2009): one update per batch, from running moments."""

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.fit import Settings
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.m_step import MEAN
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.fitted import Stream
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Statistics

# A batch counts this many times its share of the rows so far. That forgets the sums taken under
# early, poor mixtures, and still averages over about half of the rows.
_RECENCY = 4.0


def resumed(
    stream: Stream | None, mixture: Mixture, n_rows: float, batch: DataProfile, settings: Settings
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
        return Stream(mixture.moments(total), _regulariser(batch, mixture, settings))
    if settings.reg_covar is not None or not stream.regulariser.row_weight:
        return stream._replace(regulariser=_regulariser(batch, mixture, settings))
    floors = stream.regulariser.floors
    if (floors * mixture.sharpness()).max() > 0.01:  # They matter, so see if the rows are finer.
        finer = np.where(
            batch.constant_columns, np.inf, _regulariser(batch, mixture, settings).floors
        )
        return stream._replace(
            regulariser=stream.regulariser._replace(floors=np.minimum(floors, finer))
        )
    return stream


def _regulariser(batch: DataProfile, mixture: Mixture, settings: Settings) -> Regulariser:
    """A few rows look coarsely rounded, so their floors may not exceed what the model has shown."""
    with np.errstate(invalid="ignore"):  # A column may be blank throughout a batch.
        regulariser = batch.regulariser(settings.reg_covar, settings.family)
    return regulariser._replace(
        floors=np.fmin(regulariser.floors, 1 / mixture.sharpness().max(axis=0))
    )


def step(em: EM, stream: Stream, mixture: Mixture, batch: Engine) -> tuple[Stream, Fit]:
    """The fit's objective is the batch's log-likelihood before the update."""
    counts, means, scatters = stream.moments
    past = Statistics(counts.copy(), np.zeros_like(means), scatters.copy(), np.zeros(1))
    past.move_origins(mixture.means - means)
    new = batch.e_step(mixture)
    seen, weight = counts.sum(), batch.extent.total_weight
    share = _RECENCY * weight / (seen + _RECENCY * weight)
    blend = (
        (seen + weight) * ((1 - share) / seen * old + share / weight * fresh)
        for old, fresh in zip(past, new, strict=True)
    )
    moments = Statistics(*blend).moments(mixture.means)
    fit = em.update(moments, mixture)
    status = fit.status if fit.is_singular else Status.CONVERGED
    return stream._replace(moments=moments), fit._replace(
        status=status, trace=[float(new.log_likelihood[0])]
    )
