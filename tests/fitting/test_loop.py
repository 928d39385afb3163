"""The loop knows no kind of component: here it fits counts, with an M-step in plain NumPy."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from gaussmix.engines.base import EStep
from gaussmix.fitting.em import loop
from gaussmix.fitting.em.step import Status, Stop


class Sums(NamedTuple):
    table: np.ndarray  # (2, K): rows and events
    log_likelihood: np.ndarray

    def assign(self, other):
        self.table[:] = other.table


class Chart(NamedTuple):
    size: int
    counts: np.ndarray

    def has_moved(self, point, mixture, is_new):
        return False

    def flatten(self, point, image, mixture, flat):
        flat[:] = point.table.ravel(), image.table.ravel(), mixture.natural.ravel()

    def unflatten(self, flat, moments):
        moments.table.flat = flat


class Poissons(NamedTuple):
    natural: np.ndarray  # (2, K): log weight − rate, and log rate

    def new_statistics(self):
        return Sums(np.zeros_like(self.natural), np.zeros(1))

    def centre(self, statistics, moments):
        moments.assign(statistics)

    def chart(self):
        return Chart(self.natural.size, np.arange(self.natural.shape[1]))


class Uncharted(Poissons):
    def chart(self):
        return None


class Counts(EStep):
    n_columns = 1

    def __init__(self, events):
        self.features = np.column_stack([np.ones(len(events)), events])

    def e_step(self, mixture, *, hard=False):
        scores = self.features @ mixture.natural
        return Sums(self.features.T @ softmax(scores, 1), logsumexp(scores, 1).sum(keepdims=True))


class Settings(NamedTuple):
    unused: float = 0.0

    def keep_or_undo(self, accepted):
        pass


def m_step(settings, moments, mixture):
    if moments.table.min() <= 0:
        return np.nan
    rows, events = moments.table
    mixture.natural[:] = np.log(rows / rows.sum()) - events / rows, np.log(events / rows)
    return 0.0


def fit(seed, kind, stop):
    rng = np.random.default_rng(seed)
    rows = Counts(rng.poisson(rng.choice([2.0, 4.0], 2000)))
    moments = Sums(np.array([[1000.0, 1000], [1000, 9000]]), np.zeros(1))
    start = loop.RunStart(m_step, Settings(), kind(np.zeros((2, 2))), moments)
    (result,) = loop.run([rows], [start], stop)
    assert not start.mixture.natural.any()
    return result


@pytest.mark.parametrize("seed", range(3))
def test_acceleration_reaches_the_same_optimum_sooner(seed):
    stop = Stop(5000, change=1e-8)
    quick, plain = fit(seed, Poissons, stop), fit(seed, Poissons, stop._replace(accelerate=False))
    assert quick.status == plain.status == Status.CONVERGED
    assert_allclose(quick.objective, plain.objective, atol=1e-5)
    assert len(quick.trace) < len(plain.trace) / 3
    assert np.diff(quick.trace).min() >= 0


def test_a_kind_without_a_chart_takes_plain_steps():
    found, plain = fit(0, Uncharted, Stop(70)), fit(0, Poissons, Stop(70, accelerate=False))
    assert (found.status, len(found.trace)) == (Status.OUT_OF_PASSES, 70)
    assert_array_equal(found.trace, plain.trace)
