"""The rows' own means and covariances, where floors have flattened a fit's slopes."""

import numpy as np

from gaussmix.engines.base import Engine, EStep, Output
from gaussmix.fitting.em import loop
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.step import Status, Stop
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.fitted import Unfloored
from gaussmix.model.statistics import Statistics

_MOST_CELLS = 2**22  # of rows and responsibilities in memory
_STOP = Stop(200, 0.1)
_LOW_RANK_STOP = Stop(5, 0.1)  # Later passes creep towards residuals of zero, and impute no better.


def unfloored(em: EM, fit: Fit, profile: DataProfile, has_all_rows: bool) -> Unfloored | None:
    """None if no floor binds."""
    regulariser, components = em.regulariser, fit.components
    if not isinstance(components, Mixture | LowRankMixture):
        return None
    if em.fixed is not None or not fit.trace or not regulariser.may_bind(components):
        return None
    if (is_low_rank := isinstance(components, LowRankMixture)) and not _is_floored(em, components):
        return None
    sharp = EM(em.kind, regulariser.sharpened(profile.dead_columns))
    if (own := sharp.estimate(fit.moments)).is_singular:
        return None
    if not is_low_rank and np.allclose(own.mixture.covariances, components.covariances, 1e-5, 0):
        return None
    # Low-rank moments hold only the directions that mattered beside the floors.
    needs_rows = is_low_rank or is_blurred(profile, components)
    if needs_rows and has_all_rows and fit.status == Status.CONVERGED:
        rows = SharedRows(profile.engine, fit.mixture)
        stop = _LOW_RANK_STOP if is_low_rank else _STOP
        again = sharp.fit_of(loop.run([rows], [sharp.run_start(own, profile.total)], stop)[0])
        own = own if again.is_singular else again
    return Unfloored.of(own.mixture, components.means)


def _is_floored(em: EM, components: LowRankMixture) -> bool:
    """With one residual for all the columns, as pixels have, leaving floors out gains nothing."""
    return not em.kind.is_round and bool(
        (components.residuals < 1.01 * em.regulariser.floors).any()
    )


def is_blurred(profile: DataProfile, floored: Mixture) -> bool:
    """Whether an E-step would complete blanks along the flattened slopes."""
    return profile.extent.any_blank and isinstance(floored, Mixture) and floored.shape[1] > 1


class SharedRows(EStep):
    """Rows that keep their responsibilities under one mixture, while another completes them.

    Without its floors, a mixture would hand every repeated value to a single component.
    """

    def __init__(self, engine: Engine, floored: Mixture) -> None:
        size = _MOST_CELLS // (engine.n_columns + len(floored.weights))
        rows = engine.holding(*engine.sample(size, np.random.default_rng(0))[1:])
        shares = rows.evaluate(floored, Output.RESPONSIBILITIES)
        self._parts = [rows.reweighted(own) for own in shares.T.copy()]
        self.n_columns = rows.n_columns

    def e_step(self, mixture: Mixture, *, hard: bool = False) -> Statistics:
        parts = (self._parts[k].e_step(mixture.take([k])) for k in range(len(mixture.weights)))
        counts, sums, squares, logs = map(np.concatenate, zip(*parts, strict=True))
        return Statistics(counts, sums, squares, logs.sum(keepdims=True))
