"""What a fresh process pays: compiling, loading, memory, and the wait after Ctrl-C."""

import os
import subprocess
import sys
import tempfile

from benchmarks.timing import heading, row

START = """
import time, numpy as np
from gaussmix import GaussianMixture
rng = np.random.default_rng(0)
"""
FIRST_FIT = """
X = rng.normal(size=(500, 3)) + 6 * rng.integers(2, size=(500, 1))
start = time.perf_counter()
GaussianMixture(2).fit(X).predict(X)
print(f"{time.perf_counter() - start:.2f} s")
"""
LARGE = """
X, centres = rng.normal(size=(10_000_000, 8)), rng.normal(0, 3, (32, 8))
for block in np.array_split(X, 1000):
    block += centres[rng.integers(32, size=len(block))]
GaussianMixture(2).fit(X[:1000])
"""
MEMORY = """
import resource
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
GaussianMixture(32, random_state=0).fit(X).score(X)
print(f"{(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024:.0f} MB")
"""
INTERRUPT = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
threading.Timer(2, os.kill, [os.getpid(), signal.SIGINT]).start()
start = time.perf_counter()
try:
    GaussianMixture(200, tol=0).fit(X)
except KeyboardInterrupt:
    print(f"{time.perf_counter() - start - 2:.2f} s")
"""


def run(script, **environment):
    command = [sys.executable, "-c", START + script]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def main():
    heading("A fresh process", "measure", "result")
    with tempfile.TemporaryDirectory() as cache:
        row("first fit ever, compiling", run(FIRST_FIT, NUMBA_CACHE_DIR=cache))
        row(
            "first fit in a later process, after the imports", run(FIRST_FIT, NUMBA_CACHE_DIR=cache)
        )
    row("memory beyond the input, default fit, 10,000,000 × 8, K = 32", run(LARGE + MEMORY))
    row("from Ctrl-C to the end of a fit on those rows, K = 200", run(LARGE + INTERRUPT))
