"""What a fitted model says of some rows. Results are in the engine's own kind of array.

A search answers as its best mixture, and a regressor as its joint one.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gaussmix.engines.base import LARGEST_VALUE, Engine, Output, UnusableCell
from gaussmix.engines.choice import engine_on
from gaussmix.engines.cpu import draws, regression
from gaussmix.engines.cpu.mapped import host_engine
from gaussmix.engines.cuda import on_host
from gaussmix.model.arguments import FRACTION, check
from gaussmix.model.calibration import log_odds
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.composite import FittedClassifier, FittedRegressor, FittedTransform, Mapped
from gaussmix.model.criteria import Criteria
from gaussmix.model.distribution import IMPOSSIBLE
from gaussmix.model.fitted import FittedMixture, Model
from gaussmix.model.margin import Margin
from gaussmix.model.statistics import Array
from gaussmix.model.tables import FittedTableClassifier, TableModel
from gaussmix.model.tails import THICKEST_HAZE, solid_clusters

_CELLS_AT_ONCE = 2**20


def engine_for(model: Model, values: Any) -> Engine:
    """For rows in host memory, on the model's device. A map and a regression work on the CPU."""
    device = None if model.targets else model.options.get("device")
    return engine_on(device, np.asarray(values), None, "auto", model.unmapped.options.get("n_jobs"))


def ask(query: Callable[..., Any], model: Model, values: Any, **options: Any) -> Any:
    """One of the questions below, about rows in host memory. The answer is there too."""
    try:
        return on_host(query(model, engine_for(model, values), **options))
    except UnusableCell as cell:
        raise explained(cell, f"column {model.names[cell.column]!r}") from None


def predict(model: Model, rows: Engine) -> Any:
    """Each row's most probable component or class."""
    match model:
        case FittedClustering():
            return rows.by_blocks(lambda block: predict_proba(model, block).argmax(axis=1))
        case FittedTransform() | FittedTableClassifier():
            return _after_map(predict, model, rows)
        case FittedClassifier(classes=names):
            return rows.by_blocks(
                lambda block: block.look_up(names, _class_scores(model, block).argmax(0))
            )
    return rows.evaluate(model.mixtures[0].responsible, Output.LABELS)


def predict_proba(model: Model, rows: Engine) -> Any:
    match model:
        case FittedClustering():
            return _by_runs(functools.partial(_cluster_shares, model), rows)
        case FittedTransform() | FittedTableClassifier():
            return _after_map(predict_proba, model, rows)
        case FittedClassifier():
            return rows.by_blocks(
                lambda block: block.namespace.exp(predict_log_proba(model, block))
            )
    return rows.evaluate(model.mixtures[0].responsible, Output.RESPONSIBILITIES)


def predict_by_cutoff(model: Model, rows: Engine) -> Any:
    margin = Margin.with_cutoffs(model)
    return rows.by_blocks(lambda block: margin.labels(block.usable_rows()[:, 0]))


def confidence(model: Model, rows: Engine) -> Any:
    """The probability of what `predict` says. Unlike `predict_proba`, it allows for the noise."""
    if isinstance(model, Mapped):
        return _after_map(confidence, model, rows)
    if isinstance(model, FittedClustering):
        return rows.by_blocks(lambda block: predict_proba(model, block).max(axis=1))
    if model.is_classifier or (mixture := model.mixtures[0]).noise is None:
        return rows.namespace.amax(predict_proba(model, rows), 1)
    return rows.namespace.amax(rows.evaluate(mixture.density, Output.RESPONSIBILITIES)[:, :-1], 1)


def predict_log_proba(model: Any, rows: Engine) -> Any:
    if isinstance(model, Mapped):
        return _after_map(predict_log_proba, model, rows)
    return rows.by_blocks(lambda block: log_posteriors(block, _class_scores(model, block))[0].T)


def score_samples(model: Model, rows: Engine) -> Any:
    """The log-density of each row's observed cells."""
    match model:
        case FittedTransform() | TableModel():
            return _by_runs(functools.partial(_log_densities, model), rows)
        case FittedClassifier():
            densities = [mixture.density for mixture in model.mixtures]
            return rows.by_blocks(
                lambda block: log_posteriors(block, log_joint(block, densities, model.priors))[1]
            )
    return rows.evaluate(model.mixtures[0].density, Output.LOG_DENSITY)


def component_log_densities(model: FittedMixture, rows: Engine) -> Any:
    """(n, K), without their weights."""
    each = map(model.unweighted.take, np.arange(model.n_components)[:, None])
    return rows.namespace.stack([rows.evaluate(one, Output.LOG_DENSITY) for one in each], 1)


def score(model: Model, rows: Engine) -> float:
    """The mean log-density under a model of one mixture."""
    total, weight = _log_likelihood(model, rows)
    return total / weight


def is_outlier(model: Model, rows: Engine, rate: float = 0.001) -> Any:
    """Which rows lie beyond the tail of every component, or far from the principal axes."""
    check("is_outlier", "rate", rate, FRACTION)
    if isinstance(model, FittedClustering):
        return _by_runs(functools.partial(_has_odd_numbers, model, rate), rows)
    if isinstance(model, FittedTableClassifier):
        return _after_map(functools.partial(is_outlier, rate=rate), model, rows)
    if isinstance(model, FittedTransform):

        def flags(values: Array) -> Array:
            beyond = is_outlier(model.inner, _mapped(model, values), rate)
            return beyond | model.projection.is_remote(values, rate)

        return rows.by_blocks(lambda block: flags(block.usable_rows()))
    if isinstance(model, FittedClassifier) and model.calibration:
        limits = model.calibration.limits(model.n_columns, rate)
        beyond = (_beyond_limits(mixture, rows, limits) for mixture in model.mixtures)
    else:
        beyond = (_beyond_tails(mixture, rows, rate) for mixture in model.mixtures)
    return functools.reduce(operator.and_, beyond)


def impute(model: FittedMixture | FittedClustering, rows: Engine) -> Any:
    if isinstance(model, FittedClustering):
        return _by_runs(functools.partial(_filled, model), rows)
    if (sharp := model.sharp) is None:
        return rows.evaluate(model.components, Output.COMPLETED)
    return rows.by_blocks(functools.partial(_completed_without_floors, model.components, sharp))


def _completed_without_floors(floored: Mixture, sharp: Mixture, rows: Engine) -> Any:
    """As in `sharp_conditional`: the sharp slopes, and the floored shares where they can be."""
    shares, filled, total = rows.evaluate(floored, Output.RESPONSIBILITIES), 0.0, 0.0
    limits, xp = np.full((rows.n_columns + 1, 1), IMPOSSIBLE), rows.namespace
    first = rows.evaluate(floored, Output.COMPLETED)  # Sums about it keep observed cells exact.
    for k in range(len(sharp.weights)):
        own = sharp.take([k]).reweighted(np.ones(1))
        is_possible = rows.evaluate(own, Output.REMOTENESS, limits) < 1
        share = (shares[:, k] * (is_possible + 1e-12))[:, None]
        filled = filled + share * (rows.evaluate(own, Output.COMPLETED) - first)
        total = total + share
    return xp.asarray(first + filled / total, dtype=first.dtype)


def project(model: FittedTransform, rows: Engine) -> Any:
    return rows.by_blocks(lambda block: model.projection.forward(block.usable_rows()))


def regress(model: FittedRegressor, rows: Engine, with_sd: bool) -> Any:
    """(n, 1 or 2, targets): their conditional means, and perhaps their sds. Not on a GPU."""
    joint = model.joint.components
    return rows.by_blocks(functools.partial(regression.predictions, joint, with_sd))


def criteria(model: Model, rows: Any, classified: bool = False) -> Criteria:
    """The log-likelihood of a model of one mixture, and what follows from it.

    ICL needs `classified`, which costs another pass. A map's own parameters are not counted.
    """
    (mixture,) = model.mixtures
    if not classified:
        return Criteria(*_log_likelihood(model, rows), model.n_parameters)
    if isinstance(model, FittedTransform):
        total, weight = _log_likelihood(model, rows)
        hard = total + rows.weighted_sum(lambda X: _log_confidence(mixture, _mapped(model, X)))
    elif isinstance(model, FittedClustering):
        total, weight = _log_likelihood(model, rows)
        hard = total + rows.weighted_sum(lambda X: np.log(_cluster_shares(model, X).max(axis=1)))
    else:
        total, weight, hard = rows.likelihoods_of_each([mixture.density])[0]
    return Criteria(total, weight, model.n_parameters, hard)


def sample(
    model: Model, size: int, rng: np.random.Generator, component: int | None = None
) -> tuple[Array, Array]:
    """Independent rows, and each one's class or component. The noise is component -1."""
    match model:
        case FittedClustering():
            return _sample_table(model, size, rng)
        case FittedTableClassifier():
            points, labels = sample(model.inner, size, rng)
            return model.encoding.from_indicators(points), labels
        case FittedTransform():
            points, labels = sample(model.inner, size, rng, component)
            return model.projection.back_with_residuals(points, rng), labels
        case FittedClassifier():
            codes = rng.choice(len(model.classes), size, p=model.priors)
            rows = np.empty((size, model.n_columns))
            for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
                rows[codes == code] = sample(model.mixtures[code], int(count), rng)[0]
            return rows, model.classes[codes]
    density, count = model.mixtures[0].density, model.mixtures[0].n_components
    if component is not None:
        if np.ndim(component) or component not in range(count):
            raise ValueError(f"component must be in 0..{count - 1}, not {component!r}.")
        density = density._replace(weights=1.0 * (np.arange(len(density.weights)) == component))
    rows, labels = draws.draw(density, size, rng, model.options.get("n_jobs"))
    return rows, np.where(labels < count, labels, -1)


def log_joint(rows: Engine, densities: Sequence[Mixture], priors: Array) -> Any:
    """(C, n): the log of each class's prior times its density."""
    with np.errstate(divide="ignore"):
        pairs = zip(densities, np.log(priors).tolist(), strict=True)
    scores = [rows.evaluate(mixture, Output.LOG_DENSITY) + prior for mixture, prior in pairs]
    return rows.namespace.stack(scores)


def log_posteriors(rows: Engine, scores: Any) -> tuple[Any, Any]:
    """`log_joint` normalised over the classes, and each row's normaliser."""
    xp = rows.namespace
    peak = xp.amax(scores, 0)
    scores = scores - peak
    log_mass = xp.log(xp.exp(scores).sum(0))
    return scores - log_mass, peak + log_mass


def explained(cell: UnusableCell, column: str) -> ValueError:
    """The error that any of these questions may raise, in the user's terms."""
    return ValueError(
        "Input X contains infinity or a value too large for dtype('float64'): "
        f"row {cell.row}, {column} is {cell.value:g}. "
        f"Values must lie within ±{LARGEST_VALUE:g}; use NaN for a blank."
    )


def _class_scores(model: FittedClassifier, rows: Engine) -> Any:
    """(C, n): each class's log-probability, up to a constant for each row."""
    densities, xp = [mixture.density for mixture in model.mixtures], rows.namespace
    if model.calibration is None:
        return log_joint(rows, densities, model.priors)
    # It holds for the classes' own frequencies, from which other priors shift the odds.
    shares = np.array([mixture.n_rows for mixture in model.mixtures])
    odds = log_odds(xp, log_joint(rows, densities, shares), *model.calibration[:2])
    with np.errstate(divide="ignore"):
        shifts = np.log(model.priors / shares).tolist()
    return xp.stack([own + shift for own, shift in zip(odds, shifts, strict=True)])


def _beyond_limits(mixture: FittedMixture, rows: Engine, limits: Array) -> Any:
    limits = np.repeat(limits[:, None], mixture.n_components, axis=1)
    return rows.evaluate(mixture.components, Output.REMOTENESS, limits) > 1


def _beyond_tails(mixture: FittedMixture, rows: Engine, rate: float) -> Any:
    solid, behind = solid_clusters(mixture.components, mixture.n_rows, THICKEST_HAZE)
    limits = mixture.component_kind.tail_limits(behind, mixture.n_columns, rate, True)
    return rows.evaluate(solid, Output.REMOTENESS, limits) > 1


def _after_map(query: Callable[[Model, Engine], Any], model: Mapped, rows: Engine) -> Any:
    return rows.by_blocks(lambda block: query(model.inner, _mapped(model, block.usable_rows())))


def _mapped(model: Any, values: Array) -> Engine:
    if isinstance(model, FittedTableClassifier):
        return engine_for(model.inner, model.encoding.with_indicators(values))
    return engine_for(model.inner, model.projection.forward(values))


def _log_densities(model: Any, values: Array) -> Array:
    if isinstance(model, FittedClustering):
        encoded = _encoded(model, values).evaluate(model.density, Output.LOG_DENSITY)
        return encoded + model.encoding.log_jacobians(values)
    inner = score_samples(model.inner, _mapped(model, values))
    if isinstance(model, FittedTableClassifier):
        return inner + model.encoding.log_jacobians(values)
    return inner + model.projection.log_density_shift(values)


def _log_likelihood(model: Model, rows: Any) -> tuple[float, float]:
    """The weighted sum of the rows' log-densities, and the sum of their weights."""
    if isinstance(model, FittedTransform | FittedClustering):
        return rows.weighted_sum(functools.partial(_log_densities, model)), rows.extent.total_weight
    return rows.log_likelihood(model.mixtures[0].density)


def _log_confidence(mixture: FittedMixture, rows: Engine) -> Array:
    return np.log(rows.evaluate(mixture.density, Output.RESPONSIBILITIES).max(axis=1))


def _by_runs(work: Callable[[Array], Array], rows: Engine) -> Any:
    """`work` on so few rows at a time that its arrays stay small."""

    def in_block(block: Engine) -> Array:
        values = block.usable_rows()
        runs = np.array_split(values, min(len(values), 1 + values.size // _CELLS_AT_ONCE))
        return np.concatenate(list(map(work, runs)))

    return rows.by_blocks(in_block)


def _encoded(model: FittedClustering, values: Array, n_columns: int | None = None) -> Engine:
    encoded = model.encoding.forward(values)[:, :n_columns]
    return host_engine(encoded, None, model.options.get("n_jobs"))


def _cluster_shares(model: FittedClustering, values: Array) -> Array:
    return _encoded(model, values).evaluate(model.density, Output.RESPONSIBILITIES) @ model.members


def _has_odd_numbers(model: FittedClustering, rate: float, values: Array) -> Array:
    if not (d := model.numbers.n_columns):
        return np.zeros(len(values), bool)
    return _beyond_tails(model.numbers, _encoded(model, values, d), rate)


def _filled(model: FittedClustering, values: Array) -> Array:
    """A number gets its mean on the encoded scale, and a category its likeliest level."""
    rows, density = _encoded(model, values), model.density
    completed = rows.evaluate(density, Output.COMPLETED)
    if model.encoding.n_levels:
        chances = rows.evaluate(density, Output.RESPONSIBILITIES) @ model.chances
        spans = zip(model.encoding.n_levels, density.spans, strict=True)
        for i, (j, span) in enumerate(spans, model.numbers.n_columns):
            likeliest = (chances[:, span] + model.encoding.possible(j, values)).argmax(axis=1)
            completed[:, i] = np.where(np.isnan(known := rows.values[:, i]), likeliest, known)
    return np.where(np.isnan(values), model.encoding.back(completed, values), values)


def _sample_table(
    model: FittedClustering, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    numbers, owners = sample(model.numbers, size, rng)
    codes = [
        (rng.random((size, 1)) > model.chances_in(j).cumsum(axis=1)[owners, :-1]).sum(axis=1)
        for j in model.encoding.n_levels
    ]
    return model.encoding.back(np.column_stack([numbers, *codes])), model.cluster_of[owners]
