"""Filling the cache of machine code: ahead of a first fit, or for `gaussmix compile`."""

import atexit
import gc
import subprocess
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import gaussmix
from gaussmix._numba import jit
from gaussmix.cli.terminal import note
from gaussmix.engines import threads
from gaussmix.engines.base import Output
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.model.components.gaussian.m_step import estimator_for
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.components.protocol import Constraints
from gaussmix.model.regularisation import FREE, Regulariser

_OBJECTS_PER_COLLECTION = 200_000  # The compiler makes millions, and keeps many.


def start_helper() -> None:
    """Numba compiles on one core, so a second process does what a fit needs last."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if threads.thread_count(None) > 1:
        command = sys.executable, "-P", "-c", f"import {__name__} as own; own.later_half()"
        nowhere = subprocess.DEVNULL
        atexit.register(subprocess.Popen(command, stdin=nowhere, stderr=nowhere).kill)


def later_half() -> None:
    """In the order in which a search comes to them."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    rows, kind = CpuEngine(np.eye(2)), kind_named("full")
    _ = rows.extent  # Later it would take a kernel, which a small fit does without.
    estimator_for(turns_axes=False)
    mixture = Mixture.of_whiteners(np.ones(2) / 2, np.eye(2), *[np.stack([np.eye(2)] * 2)] * 2)
    moments = mixture.centred(rows.e_step(mixture))
    kind.merged(moments, 1, np.ones(2))
    rows.evaluate(mixture, Output.LABELS)
    plain = Constraints(Regulariser.textbook((2, 2), 0.0))
    kind.m_step(plain).from_mixture(mixture, 2.0, FREE)
    estimator_for(turns_axes=True)


def compile_all() -> None:
    from joblib import Parallel, delayed

    first, *others = _jobs()
    _exercise(*first)  # All the others need most of this.
    Parallel(threads.thread_count(None))(delayed(_exercise)(*job) for job in others)
    note("Everything for the CPU is compiled.")


def _jobs() -> Iterator[tuple[Any, Any, Any]]:
    """An estimator, X and y for each kind of kernel."""
    rng, mixture = np.random.default_rng(0), gaussmix.GaussianMixture
    y = rng.integers(2, size=4000)
    wide = rng.normal(size=(len(y), 200)) + 3 * y[:, None]
    narrow, holes = wide[:300, :2].copy(), np.where(rng.random(wide.shape) < 0.02, np.nan, wide)
    codes = np.column_stack([y, rng.integers(3, size=len(y))])[:300]
    yield gaussmix.GaussianMixtureSearch([1, 2, 3]), narrow, None
    yield mixture(2), holes[:300, :2], None
    for table in (wide, holes):
        for dtype in (np.float64, np.float32):
            for kind in ("diag", "full", "lowrank"):
                own = mixture(3, covariance_type=kind, rank=2, max_iter=3)
                yield own, table.astype(dtype), None
    for table in (narrow, holes[:300, :2]):
        yield gaussmix.BayesianGaussianMixture(3), table, None
    yield gaussmix.GaussianMixtureRegressor(2), narrow, wide[:300, 2]
    yield gaussmix.GaussianMixtureClassifier(1, unlabelled=-1), narrow, np.r_[-1, y[1:300]]
    for table in (np.column_stack([codes, narrow]), codes):
        kinds = dict.fromkeys(range(2), "category")
        yield gaussmix.MixtureClustering(2, column_kinds=kinds), table, None


def _exercise(estimator: Any, X: Any, y: Any) -> None:
    jit.from_now_on()
    with warnings.catch_warnings(action="ignore"):
        estimator.set_params(random_state=0).fit(X, y).predict(X)
        if isinstance(estimator, gaussmix.GaussianMixture):
            estimator.partial_fit(X, sample_weight=np.ones(len(X))).marginal([0]).sample()
