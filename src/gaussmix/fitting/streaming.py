"""Stepwise online EM (Cappé and Moulines, 2009): one update per batch, from running moments."""

from dataclasses import replace

import numpy as np
import scipy

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.em.em import EM
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.fit import MOVED
from gaussmix.fitting.models import as_model, em_of
from gaussmix.fitting.outliers import tails_of
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.starts.initialiser import Initialiser
from gaussmix.fitting.unfloored import SharedRows, is_blurred
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.weights import MEAN
from gaussmix.model.fitted import FittedMixture, Stream
from gaussmix.model.regularisation import FREE, PROXIMAL, Regulariser
from gaussmix.model.statistics import Moments
from gaussmix.model.tails import SMALLEST_CLUSTER

# A component's new rows count this many times their share of its rows so far. That forgets the
# sums taken under early, poor mixtures, and still averages over about half of the rows.
_RECENCY = 4.0
_WORTH_OF_A_ROW = 10.0  # in nats, at most, of giving a far row a component


def streamed(model: FittedMixture, batch: Engine, settings: Settings, learn: bool) -> FittedMixture:
    """After one step. Without `learn`, the model has just been fitted to this batch."""
    mixture = model.density
    profile = DataProfile(batch, mixture.shape, np.random.default_rng(0))
    n_rows = model.n_rows if model.n_rows < np.inf else profile.total  # if it was built by hand
    stream = _resumed(model, n_rows * batch.weight_unit, profile, settings)
    if not learn:
        return replace(model, stream=stream)
    # The stream's moments are in the units of the user's weights, so that batches compare.
    unit, em = stream.moments.counts.sum() / n_rows, em_of(model, settings, stream.regulariser)
    past, new = stream.moments.scaled_to(n_rows), batch.e_step(mixture)
    weight, log_likelihood = profile.total * batch.weight_unit / unit, float(new.log_likelihood[0])
    expected = mixture.weights @ np.nan_to_num(mixture.constants, neginf=0.0) - batch.n_columns / 2
    has_moved = log_likelihood / profile.total < expected - MOVED
    if has_moved and (moments := _with_newcomers(em, model, past, profile, weight)):
        fit = em.update(moments, mixture, FREE)
    else:
        if model.unfloored and is_blurred(profile, mixture):
            new = SharedRows(batch, mixture).e_step(_without_floors(model))
        moments = _blended(past, mixture.centred(new).scaled_to(weight))
        fit = em.update(moments, mixture, PROXIMAL)
    status = fit.status if fit.is_singular else Status.CONVERGED
    fit = fit._replace(status=status, trace=[log_likelihood])
    stream = stream._replace(moments=em.kind.adopted(moments).scaled_to(unit * (n_rows + weight)))
    model = as_model(em, fit, model.covariance_type, profile, profile.total)
    return replace(model, stream=stream, n_rows=n_rows + weight)


def _without_floors(model: FittedMixture) -> Mixture:
    """The density with the rows' own covariances, about the model's means."""
    own = model.components if (sharp := model.sharp) is None else sharp
    return replace(model, components=own._replace(means=model.components.means)).density


def _blended(past: Moments, new: Moments) -> Moments:
    """The counts add up. In the means and scatters, the new rows weigh more."""
    boost = (past.counts + new.counts) / np.maximum(past.counts + _RECENCY * new.counts, 1e-300)
    return past.weighted(boost).pooled_with(new.weighted(_RECENCY * boost))


def _with_newcomers(
    em: EM, model: FittedMixture, past: Moments, batch: DataProfile, weight: float
) -> Moments | None:
    """If some rows lie beyond every tail: their components and the old ones, merged down to K."""
    mixture, count, sample = model.density, model.n_components, batch.sample
    limits = tails_of(batch, em.kind, past.counts.clip(past.counts.mean()))
    is_far, weights = sample.evaluate(mixture, Output.REMOTENESS, limits) > 1, batch.rows[1]
    share = weights[is_far].sum() / weights.sum()
    if em.fixed is not None or is_far.sum() < SMALLEST_CLUSTER:
        return None
    near = mixture.centred(sample.reweighted(~is_far).e_step(mixture))
    past = _blended(past, near.scaled_to((1 - share) * weight))
    far = Initialiser(batch.keeping(is_far), np.random.default_rng(0))
    newcomers = far.start(em.kind, min(count, is_far.sum() // SMALLEST_CLUSTER))
    both = past.joined(past.take(slice(count)), newcomers.scaled_to(share * weight))
    merged, loss = em.kind.merged(both, count, em.regulariser.floors)
    # A few codes or typos must not cost a cluster, however far away they lie.
    if loss > _WORTH_OF_A_ROW * share * weight + past.counts.mean() / 5:
        return None
    gaps = (past.means[:count, None] - merged.means) ** 2 / (both.pooled_variances() + batch.floors)
    places = scipy.optimize.linear_sum_assignment(
        np.sqrt(gaps.sum(axis=2)) * past.counts[:count, None]
    )[1]
    return past.joined(merged.take(places), past.take(slice(count, None)))


def _resumed(model: FittedMixture, total: float, batch: DataProfile, settings: Settings) -> Stream:
    """The stream ready for this batch; begun anew if there is none, or the model was edited."""
    stream, mixture, fixed = model.stream, model.density, settings.fixed
    learned = slice(model.n_components) if fixed is None else np.flatnonzero(~fixed[:, MEAN])
    if stream is None or not np.array_equal(stream.moments.means[learned], mixture.means[learned]):
        return Stream(_without_floors(model).moments(total), _regulariser(batch, settings))
    old = stream.regulariser
    if settings.reg_covar is not None or old.is_textbook:
        return stream._replace(regulariser=_regulariser(batch, settings))
    is_coarse = (old.floors * mixture.sharpness()).max() > 0.01
    if not (is_coarse or old.ridge.any()):
        return stream
    new, floors, ridge = _regulariser(batch, settings), old.floors, old.ridge
    if is_coarse:  # These rows may be finer.
        floors = np.minimum(floors, np.where(batch.dead_columns, np.inf, new.floors))
    if batch.total > 2 * len(floors):  # A column that was dead or dependent may have come to life.
        kept = batch.dead_columns | new.ridge.any(axis=0)
        ridge = ridge * (kept if len(ridge) == 1 else np.outer(kept, kept))
    return stream._replace(regulariser=old._replace(floors=floors, ridge=ridge))


def _regulariser(batch: DataProfile, settings: Settings) -> Regulariser:
    """What a batch pastes says nothing of the next, nor what a small one holds constant."""
    with np.errstate(invalid="ignore"):  # A column may be blank throughout a batch.
        regulariser = batch.regulariser(settings.reg_covar, settings.kind)
    is_ample = regulariser.is_textbook or batch.total >= SMALLEST_CLUSTER
    ridge = regulariser.ridge if is_ample else 0 * regulariser.ridge
    floors = np.nan_to_num(regulariser.floors, posinf=0.0)
    return regulariser._replace(ridge=ridge, floors=floors, pasted_rows=regulariser.pasted_rows[:0])
