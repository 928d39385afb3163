"""One estimator fitted to each of many tables.

A small fit is mostly Python, which threads cannot share, so other processes help. They take a
second or two to start, and meanwhile the caller's own process works through the tables.
"""

import copy
import math
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from pickle import PicklingError
from typing import Any, NamedTuple

import joblib
import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import get_tags

from gaussmix.engines import threads
from gaussmix.engines.cuda import is_on_gpu
from gaussmix.engines.dask import is_lazy
from gaussmix.estimators.adapter import Adapter
from gaussmix.estimators.validation.tables import Coded
from gaussmix.model.arguments import InvalidParameterError

_WORTH_HELP, _CHUNK = 0.5, 0.05  # seconds of fitting
_MOST_CELLS = 2**20  # A larger table keeps the threads busy, and is dear to send.
_MOST_NAMED = 10


class Outcome(NamedTuple):
    fitted: Any  # or None
    remarks: list[tuple[type[Warning], str]]  # its warnings, and why it failed


def fit_each(estimator: Any, tables: Any, *, sample_weights: Any = None) -> Any:
    """A fitted copy of the estimator for each table, on the cores that its `n_jobs` allows.

    Each equals `clone(estimator).fit(table)`. A table that cannot be fitted gets None, and a
    `FitFailedWarning` gives its place and the cause. Other warnings name their tables too.

    Parameters
    ----------
    estimator : an estimator of gaussmix that needs no y
    tables : iterable of tables, or a dict of them
        They may differ in their rows and columns. A vector is a table of one column.
    sample_weights : a `sample_weight` for each table, likewise in a list or a dict

    Returns
    -------
    A list in the order of the tables, or a dict with their keys.
    """
    if not isinstance(estimator, Adapter):
        raise TypeError(f"fit_each takes a gaussmix estimator, not {estimator!r}.")
    if get_tags(estimator).target_tags.required:
        raise TypeError(f"fit_each passes no y, so it cannot fit {estimator!r}.")
    if isinstance(tables, str) or hasattr(tables, "columns"):
        raise TypeError("fit_each takes several tables. For a table's columns, pass dict(table).")
    keyed = tables if isinstance(tables, Mapping) else dict(enumerate(tables))
    if sample_weights is None:
        sample_weights = dict.fromkeys(keyed)
    elif not isinstance(sample_weights, Mapping):
        sample_weights = dict(enumerate(sample_weights))
    if sample_weights.keys() != keyed.keys():
        raise ValueError("sample_weights should have one entry for each of the tables.")
    found = outcomes(estimator, [(table, sample_weights[key]) for key, table in keyed.items()])
    for category, text in remarks(keyed, found, "table"):
        warnings.warn(text.capitalize()[0] + text[1:], category, stacklevel=2)
    fitted = [outcome.fitted for outcome in found]
    return dict(zip(keyed, fitted, strict=True)) if keyed is tables else fitted


def remarks(
    places: Iterable[Any], found: Sequence[Outcome], noun: str
) -> list[tuple[type[Warning], str]]:
    """Each distinct one once, with the places that it concerns."""
    concerned = defaultdict(list)
    for place, outcome in zip(places, found, strict=True):
        for remark in dict.fromkeys(outcome.remarks):
            concerned[remark].append(repr(place))
    return [
        (category, f"{noun}{'s' * (len(own) > 1)} {', '.join(own[:_MOST_NAMED])}{more}: {text}")
        for (category, text), own in concerned.items()
        for more in [f" and {len(own) - _MOST_NAMED:,} more" * (len(own) > _MOST_NAMED)]
    ]


def outcomes(estimator: Any, jobs: Sequence[tuple[Any, Any]]) -> list[Outcome]:
    """For pairs of a table and its weights."""
    blank, found = clone(estimator), dict[int, Outcome]()
    settings = getattr(blank, "estimator", None) or blank
    n_helpers = threads.threads_for(len(jobs), settings.n_jobs) - 1
    queue = deque(i for i, (table, _) in enumerate(jobs) if _can_travel(table, settings.device))
    spent: list[float] = []
    # The first fit may have compiled, so it says nothing of the pace.
    while queue and (len(spent) < 2 or not n_helpers or spent[-1] * len(queue) < _WORTH_HELP):
        start, i = time.perf_counter(), queue.popleft()
        found[i] = _fit(blank, *jobs[i])
        spent.append(time.perf_counter() - start)
    if queue and joblib.effective_n_jobs(2) > 1:  # A daemon, such as a pool's, can have no child.
        found |= _shared_out(blank, jobs, queue, math.ceil(_CHUNK / min(spent)), n_helpers)
    return [found[i] if i in found else _fit(blank, *job) for i, job in enumerate(jobs)]


def _shared_out(
    blank: Any, jobs: Sequence[tuple[Any, Any]], queue: deque[int], size: int, n_helpers: int
) -> dict[int, Outcome]:
    pool: Executor = get_reusable_executor(n_helpers, timeout=300)
    # Two for each helper, so that the next is on its way. An empty one shows that it has started.
    sent: dict[Future[list[Outcome]], list[int]] = {
        pool.submit(_fit_serially, blank, []): [] for _ in range(2 * n_helpers)
    }
    found: dict[int, Outcome] = {}
    while queue:
        i = queue.popleft()
        (found[i],) = _fit_serially(blank, [jobs[i]])
        for done in [future for future in sent if future.done()]:
            found |= _collected(done, sent.pop(done))
            length = min(size, len(queue) // (2 * n_helpers + 2))
            if chunk := [queue.pop() for _ in range(length)]:
                sent[pool.submit(_fit_serially, blank, [jobs[i] for i in chunk])] = chunk
    for future, chunk in sent.items():
        found |= _collected(future, chunk)
    return found


def _collected(future: Future[list[Outcome]], chunk: list[int]) -> dict[int, Outcome]:
    """Tables that cannot be pickled, such as open HDF5 datasets, are left to the caller."""
    if not chunk or isinstance(future.exception(), PicklingError):
        return {}
    return dict(zip(chunk, future.result(), strict=True))


def _can_travel(table: Any, device: str | None) -> bool:
    is_elsewhere = device == "cuda" or is_lazy(table) or is_on_gpu(table)
    return not is_elsewhere and math.prod(getattr(table, "shape", ())) <= _MOST_CELLS


def _fit_serially(blank: Any, jobs: Sequence[tuple[Any, Any]]) -> list[Outcome]:
    with threads.serially():
        return [_fit(blank, *job) for job in jobs]


def _fit(blank: Any, table: Any, weights: Any) -> Outcome:
    fitted = copy.copy(blank)  # Cloning would take a fifth of a small fit.
    for name, value in vars(blank).items():
        if not (value is None or isinstance(value, str | int | float)):
            setattr(fitted, name, copy.deepcopy(value))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if isinstance(table, Coded):
                fitted.fit_coded(table, None, weights)
            else:
                fitted.fit(_as_table(table), sample_weight=weights)
        except InvalidParameterError:
            raise
        except (ValueError, TypeError, OSError, OverflowError) as error:
            return Outcome(None, [(FitFailedWarning, f"not fitted. {error}")])
    return Outcome(fitted, [(each.category, str(each.message)) for each in caught])


def _as_table(table: Any) -> Any:
    if hasattr(table, "to_frame") and not hasattr(table, "columns"):
        return table.to_frame()
    if isinstance(table, list | tuple):
        table = np.asarray(table)
    return table[:, None] if getattr(table, "ndim", 2) == 1 else table
