"""From Dask collections to an engine. Each partition gets the checks that host data get."""

import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gaussmix.engines.choice import engine_on
from gaussmix.engines.dask import is_lazy, partitions
from gaussmix.engines.dask.assignable import Assignable
from gaussmix.engines.dask.engine import DaskEngine
from gaussmix.estimators.validation import host
from gaussmix.estimators.validation.columns import names_of
from gaussmix.estimators.validation.host import Labels, host_values
from gaussmix.fitting.checks import naming_cells
from gaussmix.model.arguments import check_some_weight, heaviest_weight
from gaussmix.model.statistics import Array


def open_lazy(
    estimator: Any, X: Any, sample_weight: Any, *, reset: bool, min_rows: int
) -> DaskEngine:
    """`open_engine` for a Dask array or DataFrame. It computes nothing for a prediction."""
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead: X needs rows × columns.")
    if isinstance(X, da.Array):
        X = partitions.of_whole_rows(X)
    plain = type(X._meta) is np.ndarray and X.dtype.kind in "biuf"
    values = X if plain else _converted(X, _numeric)
    validate_data(estimator, _without_rows(X), reset=reset, skip_check_array=True)
    engine: Any = engine_on(estimator.device, values, None, "auto", estimator.n_jobs)
    engine.explaining = functools.partial(naming_cells, names_of(estimator))
    if reset or min_rows > 1 or values.shape[0] == 0:
        # A stand-in that takes no memory gets the same complaint about too few rows.
        stand_in = np.broadcast_to(0.0, (engine.n_rows, engine.n_columns))
        host_values(BaseEstimator(), stand_in, reset=True, min_rows=min_rows)
    if sample_weight is not None:
        engine.weights = _weights(engine, sample_weight)
    return engine


def with_targets(engine: DaskEngine, y: Any) -> DaskEngine:
    """The same rows, followed by their targets."""
    targets = _per_row(engine, y, "y", host.float_targets)
    like = np.empty((0, engine.n_columns + int(np.prod(targets.shape[1:]))))
    values = partitions.mapped(
        lambda _, *blocks: np.column_stack(blocks), [engine.values, targets], like
    )
    return DaskEngine(values, engine.weights, engine.n_jobs)


def distinct_labels(engine: DaskEngine, y: Any, name: str) -> Labels:
    """Only the distinct labels leave the workers."""
    labels = _one_per_row(engine, y, name)

    def distinct(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        values, rows = map(np.concatenate, zip(*parts, strict=True))
        new = ~pd.Index(values).duplicated()
        return values[new], rows[new]

    values, rows = partitions.reduce(
        lambda first, block: distinct([(block, first + np.arange(len(block)))]),
        distinct,
        [labels],
        dict(enumerate(partitions.starts(labels))),
        engine.n_jobs,
    )

    def spread(codes: Array) -> da.Array:
        def look_up(_: int, block: Array) -> Array:
            return codes[pd.Index(values).get_indexer(pd.Index(block))]

        return engine.kept(partitions.mapped(look_up, [labels], codes))

    typed = pd.Series(values).infer_objects().to_numpy() if values.dtype == object else values
    return Labels(typed, rows, spread)


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any, marker: Any) -> float:
    engine, predicted = _predictions(estimator, X, sample_weight)

    def right_and_labelled(_: int, guess: Array, truth: Array) -> Array:
        right = pd.Series(truth).eq(guess).to_numpy(bool, na_value=False)
        return np.column_stack([right, host.is_labelled(truth, marker)])

    labels = [predicted, _one_per_row(engine, y, "y")]
    marks = partitions.mapped(right_and_labelled, labels, np.empty((0, 2), bool))
    right, labelled = da.average(marks, axis=0, weights=engine.weights).compute()
    return float(right / labelled)


def explained_share(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """R², averaged over the targets, with scikit-learn's rule for a constant one."""
    engine, predicted = _predictions(estimator, X, sample_weight)
    truth = _per_row(engine, y, "y", host.float_targets)
    truth, predicted = (a[:, None] if a.ndim == 1 else a for a in (truth, predicted))
    mean = functools.partial(da.average, axis=0, weights=engine.weights)
    left, whole = dask.compute(mean((truth - predicted) ** 2), mean((truth - mean(truth)) ** 2))
    return float(np.mean(1 - np.divide(left, whole, out=1.0 * (left > 0), where=whole > 0)))


def _predictions(estimator: Any, X: Any, sample_weight: Any) -> tuple[DaskEngine, da.Array]:
    engine = open_lazy(estimator, X, sample_weight, reset=False, min_rows=2)
    predicted = estimator.predict(X)
    return engine, partitions.with_lengths(predicted, engine.values.chunks[0])


def _without_rows(data: Any) -> Any:
    """An array's own `_meta` has no columns either."""
    return np.empty((0, *data.shape[1:]), data.dtype) if isinstance(data, da.Array) else data._meta


def _numeric(block: Any) -> Array:
    return host_values(BaseEstimator(), block, reset=True, min_rows=0)


def _label_array(labels: Any) -> Array:
    """NumPy's type for a nullable or categorical column would vary with each partition's blanks."""
    if pd.api.types.is_extension_array_dtype(getattr(labels, "dtype", None)):
        return labels.astype(object).to_numpy(na_value=np.nan)
    return np.asarray(labels)


def _converted(data: Any, convert: Callable[[Any], Array]) -> da.Array:
    whole = partitions.of_whole_rows(data)
    like = convert(_without_rows(whole))

    def in_partition(partition: int, block: Any) -> Array:
        try:
            return convert(block).astype(like.dtype, copy=False) if len(block) else like
        except (ValueError, TypeError) as error:
            raise type(error)(f"{error} (In partition {partition}.)") from None

    array = partitions.mapped(in_partition, [whole], like)
    return array if isinstance(data, da.Array) else Assignable.of(array, data, in_partition)


def _per_row(engine: DaskEngine, data: Any, name: str, convert: Callable[[Any], Array]) -> da.Array:
    """Lazy or host data that came with the rows, converted and cut like them."""
    if is_lazy(data):
        data = partitions.measured(_converted(data, convert), engine.n_jobs)
    else:
        data = convert(data)
    if data.shape[:1] != (engine.n_rows,):
        raise ValueError(f"X has {engine.n_rows} rows, but {name} has the shape {data.shape}.")
    return engine.aligned(data)


def _one_per_row(engine: DaskEngine, y: Any, name: str) -> da.Array:
    labels = _per_row(engine, y, name, _label_array)
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} should be a 1d array, got an array of shape {labels.shape}.")
    return labels if labels.ndim == 1 else labels[:, 0]


def _weights(engine: DaskEngine, sample_weight: Any) -> da.Array:
    """The one way in for the weights of lazy rows: checked, and cut like the rows."""
    if not is_lazy(sample_weight) and np.ndim(sample_weight) == 0:
        (weight,) = host.row_weights(sample_weight, 1)  # type: ignore[misc]
        sample_weight = da.full(engine.n_rows, weight, chunks=engine.values.chunks[:1])
    weights = _per_row(engine, sample_weight, "sample_weight", lambda w: np.asarray(w, np.float64))
    if weights.ndim != 1:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {weights.shape[:1]}!")
    firsts = dict(enumerate(partitions.starts(weights)))
    found = partitions.collect(heaviest_weight, [weights], firsts, engine.n_jobs)
    check_some_weight(max(found))
    return weights
