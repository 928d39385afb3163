"""From a fit to the value that users hold, and from that value back to EM."""

from gaussmix.fitting.em.em import EM, Fit
from gaussmix.fitting.em.loop import RunResult
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.unfloored import unfloored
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
    em: EM, fit: Fit, covariance_type: str, profile: DataProfile, weight: float | None = None
) -> FittedMixture:
    """`weight` is that behind the trace, if the fit rests on other rows than the profile's."""
    if fit.is_singular:
        raise ValueError(SINGULAR_FIT)
    own = unfloored(em, fit, profile, has_all_rows=weight is None)
    weight = profile.total if weight is None else weight
    return FittedMixture.of(
        fit.mixture,
        fit.n_components,
        covariance_type,
        n_rows=weight,
        weights_are=profile.whole.engine.weights_are,
        converged=fit.status == Status.CONVERGED,
        lower_bounds=[objective / weight for objective in fit.trace],
        unfloored=own,
    )


def as_variational_model(
    run: RunResult, covariance_type: str, profile: DataProfile
) -> FittedMixture:
    if run.status == Status.SINGULAR:
        raise ValueError(SINGULAR_FIT)
    settings, freedom = run.settings, run.settings.degrees_of_freedom
    concentrations = settings.concentrations
    return FittedMixture.of(
        run.mixture,
        len(freedom),
        covariance_type,
        n_rows=profile.total,
        weights_are=profile.whole.engine.weights_are,
        converged=run.status == Status.CONVERGED,
        lower_bounds=[bound + rows_constant(profile) for bound in run.trace],
        prior=settings.priors,
        posterior=Posterior(
            concentrations if settings.priors.stick_breaking else concentrations[0],
            settings.mean_precisions,
            freedom[0] if covariance_type == "tied" else freedom,
        ),
        moments=run.moments,
    )


def rows_constant(profile: DataProfile) -> float:
    """What scikit-learn leaves out of its variational bound for the rows, and so we do."""
    return profile.total * profile.engine.n_columns * LOG_2PI / 2


def as_fit(model: FittedMixture) -> Fit:
    """To resume from. Its objective is per row."""
    density, moments = model.density, model.components.moments(1.0)
    return Fit(density, moments, model.lower_bound, Status.CONVERGED, [])


def em_of(model: FittedMixture, settings: Settings, regulariser: Regulariser) -> EM:
    """EM that carries on from the model."""
    return EM(model.component_kind, regulariser, model.noise, settings.weight_prior, settings.fixed)
