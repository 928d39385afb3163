"""From a fit to the value that users hold, and from that value back to EM."""

from dataclasses import replace

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.em import streaming
from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.loop import RunResult
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.fit import Settings
from gaussmix.fitting.profile import DataProfile
from gaussmix.model.components.gaussian.mixture import LOG_2PI
from gaussmix.model.fitted import FittedMixture, Posterior
from gaussmix.model.regularisation import Regulariser

SINGULAR_FIT = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data. The default, "
    "reg_covar='auto', fits such data."
)


def as_model(
    fit: Fit, covariance_type: str, profile: DataProfile, weight: float | None = None
) -> FittedMixture:
    """`weight` is that of the rows behind the fit, if they are not all the profile's."""
    if fit.is_singular:
        raise ValueError(SINGULAR_FIT)
    whole = profile.extent.total_weight
    weight = whole if weight is None else weight
    return FittedMixture.of(
        fit.mixture,
        fit.n_components,
        covariance_type,
        n_rows=profile.counted_rows * (weight / whole),
        converged=fit.status == Status.CONVERGED,
        lower_bounds=[objective / weight for objective in fit.trace],
    )


def as_variational_model(
    run: RunResult, covariance_type: str, profile: DataProfile
) -> FittedMixture:
    if run.status == Status.SINGULAR:
        raise ValueError(SINGULAR_FIT)
    rule, freedom = run.settings, run.settings.degrees_of_freedom
    return FittedMixture.of(
        run.mixture,
        len(freedom),
        covariance_type,
        n_rows=profile.counted_rows,
        converged=run.status == Status.CONVERGED,
        lower_bounds=[bound + rows_constant(profile) for bound in run.trace],
        prior=rule.priors,
        posterior=Posterior(
            rule.concentrations if rule.priors.stick_breaking else rule.concentrations[0],
            rule.mean_precisions,
            freedom[0] if covariance_type == "tied" else freedom,
        ),
        moments=run.moments,
    )


def rows_constant(profile: DataProfile) -> float:
    """What scikit-learn leaves out of its variational bound for the rows, and so we do."""
    return profile.extent.total_weight * profile.engine.n_columns * LOG_2PI / 2


def as_fit(model: FittedMixture) -> Fit:
    """To resume from. Its objective is per row."""
    density, moments = model.density, model.components.moments(1.0)
    return Fit(density, moments, model.lower_bound, Status.CONVERGED, [], 0 * density.weights)


def em_of(model: FittedMixture, settings: Settings, regulariser: Regulariser) -> EM:
    """EM that carries on from the model."""
    return EM(model.family, regulariser, model.noise, settings.weight_prior, settings.fixed)


def streamed(model: FittedMixture, batch: Engine, settings: Settings, learn: bool) -> FittedMixture:
    """After one step of online EM. Without `learn`, the model has been fitted to this batch."""
    density = model.density
    profile = DataProfile(batch, density.shape, np.random.default_rng(0))
    stream = streaming.resumed(model.stream, density, model.n_rows, profile, settings)
    if not learn:
        return replace(model, stream=stream)
    stream, fit = streaming.step(em_of(model, settings, stream.regulariser), stream, density, batch)
    n_rows = profile.counted_rows * (stream.moments.counts.sum() / batch.extent.total_weight)
    return replace(as_model(fit, model.covariance_type, profile), stream=stream, n_rows=n_rows)
