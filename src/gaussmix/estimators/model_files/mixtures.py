"""The fields of the two kinds of mixture. Each `describe` has its `restore` below it."""

import math
from typing import Any

import numpy as np

from gaussmix.estimators import layouts
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.bayesian import BayesianGaussianMixture
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.model_files.records import Record
from gaussmix.estimators.validation import parameters
from gaussmix.fitting.em.step import Status
from gaussmix.fitting.em.streaming import Stream
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.gaussian.variational import Priors
from gaussmix.model.regularisation import Regulariser
from gaussmix.model.statistics import Moments, diagonals

Fields = dict[str, Any]


def describe_gaussian(model: GaussianMixture) -> Fields:
    return _describe_mixture(model) | {
        "noise": model._noise and _describe_noise(model._noise),
        "stream": model._stream and _describe_stream(model._stream),
    }


def restore_gaussian(model: GaussianMixture, record: Record) -> None:
    count, height, d = _restore_mixture(model, record)
    if record.has("noise"):
        model._noise = _restore_noise(record.record("noise"), d)
        model.noise_weight_ = float(model._noise.weights[0])
    if record.has("stream"):
        shape = count + record.has("noise"), height, d
        model._stream = _restore_stream(record.record("stream"), shape)


def describe_bayesian(model: BayesianGaussianMixture) -> Fields:
    priors = model._priors
    return _describe_mixture(model) | {
        "prior": {
            "stick_breaking": priors.stick_breaking,
            "weight_concentration": priors.concentration,
            "mean": priors.mean,
            "mean_precision": priors.mean_precision,
            "degrees_of_freedom": priors.degrees_of_freedom,
            "covariance": priors.scatter,
        },
        "posterior": {
            "weight_concentration": model.weight_concentration_,
            "mean_precision": model.mean_precision_,
            "degrees_of_freedom": model.degrees_of_freedom_,
        },
        "moments": _describe_moments(model._moments),
    }


def restore_bayesian(model: BayesianGaussianMixture, record: Record) -> None:
    count, height, d = shape = _restore_mixture(model, record)
    prior, posterior = record.record("prior"), record.record("posterior")
    priors = Priors(
        prior.get("stick_breaking", bool),
        prior.number("weight_concentration", 0),
        prior.array("mean", (d,)),
        prior.number("mean_precision", 0),
        prior.number("degrees_of_freedom", 0),
        prior.array("covariance", (height, d)),
    )
    tied, sticks = model.covariance_type == "tied", priors.stick_breaking
    model._adopt_priors(priors)

    concentration = posterior.positive("weight_concentration", (2, count) if sticks else (count,))
    model.weight_concentration_ = tuple(concentration) if sticks else concentration
    model.mean_precision_ = posterior.positive("mean_precision", (count,))
    freedom = posterior.positive("degrees_of_freedom", () if tied else (count,))
    model.degrees_of_freedom_ = freedom[()]  # a scalar if tied
    model._moments = _restore_moments(record.record("moments"), shape)


def _describe_mixture(model: BaseMixture) -> Fields:
    clusters, kind = model._clusters(), model.covariance_type
    return {
        "weights": clusters.weights,
        "means": clusters.means,
        "covariances": layouts.to_public(clusters.covariances, kind),
        "precisions_cholesky": layouts.to_public(layouts.transposes(clusters.whiteners), kind),
        "n_rows": model._n_rows if math.isfinite(model._n_rows) else None,
        "converged": bool(model.converged_),
        "lower_bounds": model.lower_bounds_,
        "n_samplings": model._n_draws,
    }


def _restore_mixture(model: BaseMixture, record: Record) -> tuple[int, ...]:
    """Returns the shape of the model's matrices."""
    parameters.check_parameters(model)
    weights, kind = record.proportions("weights"), model.covariance_type
    count, d = len(weights), model.n_features_in_
    shape = layouts.public_shape(kind, count, d)
    covariances, factors = (
        layouts.from_public(record.array(name, shape), kind, count, d)
        for name in ("covariances", "precisions_cholesky")
    )
    for name, matrices in (("covariances", covariances), ("precisions_cholesky", factors)):
        if diagonals(matrices).min() <= 0:
            raise record.fault(name, "not positive on its diagonal")
    means = record.array("means", (count, d))
    clusters = Mixture.of_whiteners(weights, means, covariances, layouts.transposes(factors))
    model._adopt(clusters, count)
    status = Status.CONVERGED if record.get("converged", bool) else Status.OUT_OF_PASSES
    model._record_climb(status, record.array("lower_bounds", None).tolist(), 1.0)
    model._n_rows = record.number("n_rows", 0) if record.has("n_rows") else math.inf
    model._n_draws = record.count("n_samplings")
    return clusters.shape


def _describe_noise(noise: Mixture) -> Fields:
    return {
        "weight": noise.weights[0],
        "mean": noise.means[0],
        "variances": noise.covariances[0, 0],
        "inverse_sds": noise.whiteners[0, 0],
        "log_constant": noise.constants[0] if noise.weights[0] else None,
    }


def _restore_noise(record: Record, d: int) -> Mixture:
    weight = record.number("weight", 0)
    if weight > 1:
        raise record.fault("weight", "out of range")
    return Mixture(
        np.array([weight]),
        record.array("mean", (d,))[None],
        record.positive("variances", (d,))[None, None],
        record.positive("inverse_sds", (d,))[None, None],
        np.array([record.number("log_constant") if weight else -np.inf]),
    )


def _describe_stream(stream: Stream) -> Fields:
    regulariser = stream.regulariser
    return {
        "moments": _describe_moments(stream.moments),
        "ridge": regulariser.ridge,
        "relative_ridge": regulariser.relative_ridge,
        "variance_floors": regulariser.floors,
        "floor_order": regulariser.order,
        "row_weight": regulariser.row_weight,
    }


def _restore_stream(record: Record, shape: tuple[int, ...]) -> Stream:
    d = shape[2]
    order = record.array("floor_order", (d,))
    if sorted(order) != list(range(d)):
        raise record.fault("floor_order", "not an order of the columns")
    regulariser = Regulariser(
        record.array("ridge", shape[1:]),
        record.number("relative_ridge", 0),
        record.array("variance_floors", (d,), 0),
        order.astype(np.intp),
        record.number("row_weight", 0),
    )
    return Stream(_restore_moments(record.record("moments"), shape), regulariser)


def _describe_moments(moments: Moments) -> Fields:
    return {"counts": moments.counts, "means": moments.means, "scatters": moments.scatters}


def _restore_moments(record: Record, shape: tuple[int, ...]) -> Moments:
    return Moments(
        record.array("counts", shape[:1], 0),
        record.array("means", shape[::2]),
        record.array("scatters", shape),
    )
