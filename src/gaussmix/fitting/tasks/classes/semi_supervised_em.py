"""Semi-supervised EM: a labelled row is shared within its class, and any other among all classes.

To the loop, the classes' mixtures together are the parameters of one more kind.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussmix._numba.jit import apply
from gaussmix.engines.base import Engine, EStep
from gaussmix.fitting.em import loop
from gaussmix.fitting.em.loop import RunResult, RunStart
from gaussmix.fitting.em.step import Stop
from gaussmix.model.statistics import Array


def run(
    starts: Sequence[RunStart], rows: "PartlyLabelled", priors: Array | None, stop: Stop
) -> tuple[list[RunResult], float]:
    """From each class's moments: its result, and the log-likelihood."""
    m_steps, settings, mixtures, moments, *_ = zip(*starts, strict=True)
    classes = _Classes(mixtures, np.ones(len(starts)))
    together = _Settings(m_steps, settings, priors)
    start = RunStart(_m_step, together, classes, _Sums(moments, np.zeros(1)))  # type: ignore[arg-type]
    end: Any = loop.run([rows], [start], stop)[0]
    each = zip(end.settings.each, end.mixture.mixtures, end.moments.each, strict=True)
    fitted = rows.e_step(end.mixture).log_likelihood[0] if end.objective > -np.inf else -np.inf
    return [RunResult(*own, *end[3:]) for own in each], fitted


class _Settings(NamedTuple):
    m_steps: tuple[Any, ...]
    each: tuple[Any, ...]
    priors: Array | None  # if they are held

    def keep_or_undo(self, accepted: bool) -> None:
        for own in self.each:
            if own.axes.size:  # Numba is slow to type the whole.
                own.keep_or_undo(accepted)


class _Sums(NamedTuple):
    each: tuple[Any, ...]  # class's statistics or moments
    log_likelihood: Array

    def assign(self, other: "_Sums") -> None:
        for mine, theirs in zip(self.each, other.each, strict=True):
            mine.assign(theirs)


class _Classes(NamedTuple):
    mixtures: tuple[Any, ...]
    priors: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mixtures[0].shape

    def new_statistics(self) -> None:
        return None

    def centre(self, statistics: _Sums, moments: _Sums) -> None:
        for mixture, *own in zip(self.mixtures, statistics.each, moments.each, strict=True):
            mixture.centre(*own)

    def chart(self) -> "_Charts | None":
        if not all(charts := tuple(mixture.chart() for mixture in self.mixtures)):
            return None
        bounds = np.cumsum([0, *(chart.size for chart in charts)])
        counts = np.hstack([chart.counts + bounds[c] for c, chart in enumerate(charts)])
        return _Charts(bounds[-1], counts, charts, bounds)


class _Charts(NamedTuple):
    size: int
    counts: Array
    each: tuple[Any, ...]
    bounds: Array

    def has_moved(self, point: _Sums, classes: _Classes, is_new: bool) -> bool:
        parts = zip(self.each, point.each, classes.mixtures, strict=True)
        return sum(chart.has_moved(*own, is_new) for chart, *own in parts) > 0

    def flatten(self, point: _Sums, image: _Sums, classes: _Classes, flat: Array) -> None:
        for c, chart in enumerate(self.each):
            own = np.empty((3, chart.size))
            chart.flatten(point.each[c], image.each[c], classes.mixtures[c], own)
            own[2, chart.counts] += _log(classes.priors[c])
            flat[:, self.bounds[c] : self.bounds[c + 1]] = own

    def unflatten(self, flat: Array, moments: _Sums) -> None:
        for c, chart in enumerate(self.each):
            chart.unflatten(flat[self.bounds[c] :], moments.each[c])


def _m_step(settings: _Settings, moments: _Sums, classes: _Classes) -> float:
    m_steps, each, priors = settings
    totals = np.array([own.counts.sum() for own in moments.each])
    classes.priors[:] = totals / totals.sum() if priors is None else priors
    return sum(map(apply, m_steps, each, moments.each, classes.mixtures))


class PartlyLabelled(EStep):
    def __init__(self, parts: Sequence[Engine], unknown: Engine) -> None:
        self.parts, self.unknown, self.n_columns = parts, unknown, unknown.n_columns
        self.n_jobs = unknown.n_jobs

    def e_step(self, mixture: Any, *, hard: bool = False) -> Any:
        pairs = list(zip(*mixture, strict=True))
        scaled = [own.reweighted(own.weights * prior) for own, prior in pairs]
        shared, each, first = self.unknown.e_step(joined := scaled[0].joined(*scaled)), [], 0
        for part, (own, prior) in zip(self.parts, pairs, strict=True):
            each.append(sums := part.e_step(own))
            sums.absorb(own.share_of(shared.take(slice(first, first + len(own.weights))), joined))
            shared.log_likelihood[0] += sums.log_likelihood[0] + part.extent.total_weight * _log(
                prior
            )
            first += len(own.weights)
        return _Sums(tuple(each), shared.log_likelihood)

    def resolution(self) -> float:
        return sum(rows.resolution() for rows in (*self.parts, self.unknown))


def _log(prior: float) -> float:
    """A prior of zero may be given for a class that has rows."""
    return np.log(max(prior, 1e-300))
