"""A first run with an empty cache, and many small fits."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import sklearn.mixture
from joblib.externals.loky import get_reusable_executor
from numpy.random import default_rng
from threadpoolctl import threadpool_limits

import gaussmix
from benchmarks.real import REAL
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
    columns = "a loop", "`fit_each`, first call", "later calls", "scikit-learn", "ratio"
    title = "Many small fits, seconds; the peer's from a tenth of the tables"
    heading(title, "job", *columns, "on one thread", "ratio")
    for name, k, count, n, d in MANY:
        tables = [clusters(seed, n, d, min(k, 3))[0] for seed in range(count)]
        compare(f"{count:,} of {n:,} × {d}, `{name}({k})`", name, k, tables)
        if (REAL / "cards.csv.gz").exists():
            cards, rng = pd.read_csv(REAL / "cards.csv.gz").select_dtypes("number"), default_rng(0)
            real = [column.dropna().to_numpy(float) for _, column in cards.items()]
            tables = [rng.permutation(real[i % len(real)])[:n, None] for i in range(count)]
            compare("as many from the columns of `cards`", name, k, tables)


def compare(job, name, k, tables):
    classes = getattr(gaussmix, name), getattr(sklearn.mixture, name)
    ours, peer = (cls(n_components=k, random_state=0) for cls in classes)
    loop = seconds(lambda: list(map(ours.fit, tables)), most=2)
    get_reusable_executor().shutdown()  # A first call has to start the other processes.
    first, later = (seconds(lambda: gaussmix.fit_each(ours, tables), most=most) for most in (1, 3))
    figures = [f"{each:.2f}" for each in (loop, first, later)]
    for limit in (None, 1):
        with threadpool_limits(limit):
            theirs = 10 * seconds(lambda: list(map(peer.fit, tables[: len(tables) // 10])), most=1)
        figures += [f"{theirs:.2f}", times(theirs / later)]
    row(job, *figures)


def main():
    many_fits()
    first_runs()
