"""Threads, forks, interrupts and installs."""

import _thread
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from gaussmix import GaussianMixture, GaussianMixtureSearch
from gaussmix.engines.threads import map_in_threads, thread_count
from gaussmix.fitting.em import loop
from tests.generators import clusters

X, _ = clusters(0, 40_000, 6, 5)


def fitted_means(n_jobs=None):
    return GaussianMixture(5, random_state=0, n_jobs=n_jobs).fit(X).means_


def test_the_same_seed_gives_the_same_bits_for_any_n_jobs():
    for n_jobs in (2, 3, -1):
        assert_array_equal(fitted_means(n_jobs), fitted_means(1))
    one, three = (
        GaussianMixtureSearch(range(4, 8), ["VEV", "diag"], random_state=0, n_jobs=n)
        for n in (1, 3)
    )
    assert one.fit(X[:3000]).results_.equals(three.fit(X[:3000]).results_)


def test_fits_run_in_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        for means in pool.map(fitted_means, [2] * 4):
            assert_array_equal(means, fitted_means(1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_run_after_a_fork():
    expected = fitted_means(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fitted_means, [2]).get(120), expected)


def test_the_default_thread_count_obeys_native_limits(monkeypatch):
    with threadpool_limits(1):
        assert thread_count(None) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda item: 1 / (item - 37), range(100), n_jobs=4)


@pytest.mark.parametrize("n_rows", [300, len(X)])
def test_an_interrupt_stops_an_endless_fit(n_rows, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit it ignored.
    catch_up, once = loop._Stack.catch_up, threading.Lock()

    def interrupting(stack, span):
        is_running = catch_up(stack, span)
        if len(stack.traces[span][-1]) > 100 and once.acquire(blocking=False):
            _thread.interrupt_main()
        return is_running

    monkeypatch.setattr(loop._Stack, "catch_up", interrupting)
    model = GaussianMixture(5, tol=0, max_iter=10**12)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:n_rows])
    assert not hasattr(model, "n_features_in_")


def run_script(script):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)


def test_fits_run_after_the_main_thread_has_ended():
    done = run_script("""
import atexit, threading
from tests.estimators.test_processes import fitted_means
def fit():
    threading.main_thread().join()
    print(fitted_means(2).sum())
threading.Thread(target=fit).start()
atexit.register(lambda: print(fitted_means(2).sum()))
""")
    assert done.stdout.split() == [str(fitted_means(1).sum())] * 2, done.stderr


def test_the_work_is_done_once_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert map_in_threads(abs, range(100), n_jobs=64) == list(range(100))


def test_it_runs_where_no_folder_is_writable():
    # Permissions do not bind root, so the cache's own test of a folder is made to fail instead.
    script = """
import tempfile
def refuse(*arguments, **keywords):
    raise PermissionError
tempfile.TemporaryFile = refuse
import numpy as np
from gaussmix.model.components.gaussian.mixture import Mixture, factorise
from gaussmix._numba import jit
jit.from_now_on()
print(Mixture.of(np.ones(1), np.zeros((1, 1)), np.full((1, 1, 1), 4.0)).whiteners.item())
print(factorise.dispatcher.stats.cache_path)
"""
    done = run_script(script)
    assert done.stdout.split() == ["0.5", "None"], done.stderr
    assert "compiling" in done.stderr
