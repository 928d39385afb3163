"""A first run with an empty cache, and many small fits."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sklearn.mixture

import gaussmix
from benchmarks.timing import heading, row, seconds, times
from gaussmix.io import write_table
from tests.generators import clusters

FIRST_RUNS = [
    "fit table.csv --model m.json",
    "cluster table.csv",
    "predict m.json table.csv --out out.csv",
    "sample m.json --out out.csv",
    "show m.json",
    "compile",
]
# The class, K, and the tables: how many, and their rows and columns.
MANY = [("GaussianMixture", 2, 2000, 400, 2), ("BayesianGaussianMixture", 10, 200, 5000, 1)]


def first_runs():
    heading("800 × 2 with an empty cache", "command", "seconds", "functions compiled")
    with tempfile.TemporaryDirectory() as folder:
        X, _ = clusters(0, 800, 2, 2)
        write_table(Path(folder, "table.csv"), {"a": X[:, 0], "b": X[:, 1]})
        for i, line in enumerate(FIRST_RUNS):
            cache, start = Path(folder, f"cache{i}"), time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "gaussmix", *line.split()],
                check=True,
                capture_output=True,
                cwd=folder,
                env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
            )
            taken = time.perf_counter() - start
            row(f"`{line.split()[0]}`", f"{taken:.1f}", len(list(cache.rglob("*.nbc"))))


def many_fits():
    columns = "a loop", "`fit_each`, first call", "later calls", "scikit-learn's loop", "ratio"
    heading("Many small fits, seconds; the peer's from a tenth of the tables", "job", *columns)
    for name, k, count, n, d in MANY:
        tables = [clusters(seed, n, d, min(k, 3))[0] for seed in range(count)]
        classes = getattr(gaussmix, name), getattr(sklearn.mixture, name)
        ours, peer = (cls(n_components=k, random_state=0) for cls in classes)
        loop = seconds(lambda ours=ours, tables=tables: list(map(ours.fit, tables)), most=2)
        first, later = (
            seconds(lambda ours=ours, tables=tables: gaussmix.fit_each(ours, tables), most=most)
            for most in (1, 3)
        )
        theirs = 10 * seconds(
            lambda peer=peer, some=tables[::10]: list(map(peer.fit, some)), most=1
        )
        figures = (f"{each:.2f}" for each in (loop, first, later, theirs))
        row(f"{count:,} of {n:,} × {d}, `{name}({k})`", *figures, times(theirs / later))


def main():
    many_fits()
    first_runs()
