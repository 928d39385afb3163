"""Rows on disk, on Dask workers and in a stream. Needs Linux, and 10 GB free in TMPDIR."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.timing import heading, ms, row, seconds
from gaussmix import GaussianMixture
from gaussmix.engines.threads import for_each, map_in_threads
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.model.components.gaussian.mixture import Mixture
from tests.generators import draw, random_parameters

ON_DISK, ON_WORKERS, STREAMED = 100_000_000, 20_000_000, 10_000_000
COLUMNS, COMPONENTS, BLOCK, BATCH = 8, 16, 1_000_000, 10_000
TRUTH = random_parameters(np.random.default_rng(0), COMPONENTS, COLUMNS)

DEFAULT_FIT = f"""
import sys
from gaussmix import GaussianMixture
print(GaussianMixture({COMPONENTS}, random_state=0).fit(sys.argv[1]).n_iter_)
"""


def block(number):
    return draw(np.random.default_rng([1, number]), BLOCK, *TRUTH)[0].astype(np.float32)


def in_memory(n_rows):
    return np.concatenate(map_in_threads(block, range(n_rows // BLOCK), None))


def write_npy(path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (ON_DISK, COLUMNS)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for_each(block, range(ON_DISK // BLOCK), None, file.write)


def write_parquet(path, rows):
    names = [f"x{j}" for j in range(COLUMNS)]
    parts = (pl.DataFrame(part, names, orient="row") for part in np.split(rows, ON_DISK // BLOCK))
    schema = dict.fromkeys(names, pl.Float32)
    pl.io.plugins.register_io_source(lambda *_: parts, schema=schema).sink_parquet(path)


def watched(*arguments):
    """Python's output, seconds, and peak megabytes outside the page cache, read every 5 ms."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.005)
        if process.returncode:
            sys.exit(f"{arguments} failed")
        return process.stdout.read(), time.perf_counter() - start, peak / 1e6


def passes_over(rows):
    """A job that makes one pass. The update that ends an iteration does not depend on the rows."""
    engine, mixture = open_engine(GaussianMixture(n_jobs=2), rows, reset=True), Mixture.of(*TRUTH)
    _ = engine.extent
    return lambda: engine.e_step(mixture)


def iteration(rows, runs=5):
    return seconds(passes_over(rows), budget=np.inf, most=runs)


def on_disk(folder):
    array, table = folder / "rows.npy", folder / "rows.parquet"
    write_npy(array)
    rows = np.load(array, mmap_mode="r")
    GaussianMixture(COMPONENTS).fit(rows[:BLOCK])  # so that no process below has to compile
    passes, duration, peak = watched("-c", DEFAULT_FIT, array)
    title = f"{ON_DISK:,} × {COLUMNS} float32 on disk"
    row(
        f"{title}, default fit",
        f"{peak:.0f} MB; {duration:.0f} s, {int(passes)} iterations",
        "500 MB",
    )

    tenth = ON_DISK // 10
    whole, part = iteration(rows, runs=2), iteration(rows[:tenth])
    copied = iteration(np.array(rows[:tenth]))
    per_row = f"{whole / ON_DISK * 1e9:.1f} ns against {copied / tenth * 1e9:.1f} ns"
    row("an iteration per row, against memory", f"{whole / 10 / copied:.2f}×; {per_row}", "1.3×")
    row(
        "ten times the rows on disk",
        f"{whole / part:.1f}×; {ms(whole)} ms against {ms(part)} ms",
        "11×",
    )

    write_parquet(table, rows)
    del rows
    array.unlink()
    output, duration, peak = watched("-m", "gaussmix", "fit", table, "-k", COMPONENTS, "--json")
    assert json.loads(output)["n_rows"] == ON_DISK
    row("the same as Parquet, `gaussmix fit`", f"{peak:.0f} MB; {duration:.0f} s", "1,500 MB")


def on_workers():
    import dask
    import dask.array as da
    from distributed import Client

    def lazy(n_rows):
        parts = [
            da.from_delayed(dask.delayed(block)(number), (BLOCK, COLUMNS), np.float32)
            for number in range(n_rows // BLOCK)
        ]
        return da.concatenate(parts).persist()

    def bytes_in(job):
        """Every byte on the loopback interface, the cluster's heartbeats included."""
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        job()
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before

    threads = iteration(in_memory(ON_WORKERS))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback):
        rows = lazy(ON_WORKERS)
        workers, part = iteration(rows), iteration(lazy(ON_WORKERS // 10))
        job = passes_over(rows)
        sent = np.median([bytes_in(job) for _ in range(3)])
        idle = da.random.default_rng(0).normal(size=(20_000, COLUMNS), chunks=(40, COLUMNS))
        overhead = iteration(idle.persist(), runs=3) / idle.npartitions
    title = f"two Dask workers against two threads, {ON_WORKERS:,} rows"
    row(title, f"{workers / threads:.2f}×; {ms(workers)} ms against {ms(threads)} ms", "1.3×")
    row("ten times the rows on Dask", f"{workers / part:.1f}×; against {ms(part)} ms", "11×")
    row(f"traffic per iteration, {rows.npartitions} partitions", f"{sent / 1e3:.0f} kB", "")
    row("scheduling per iteration and partition", f"{ms(overhead)} ms", "")


def in_a_stream():
    rows, model = in_memory(STREAMED), GaussianMixture(COMPONENTS, random_state=0)
    start = time.perf_counter()
    for batch in np.split(rows, STREAMED // BATCH):
        model.partial_fit(batch)
    duration = time.perf_counter() - start
    gap = GaussianMixture(COMPONENTS, random_state=0).fit(rows).score(rows) - model.score(rows)
    title = f"one pass over {STREAMED:,} rows in batches of {BATCH:,}, behind the batch fit"
    row(title, f"{gap:.6f} nat per row; {duration:.1f} s", "0.001")


def main():
    heading(f"{COLUMNS} columns, K = {COMPONENTS}, full", "measure", "result", "at most")
    with tempfile.TemporaryDirectory() as folder:
        on_disk(Path(folder))
    on_workers()
    in_a_stream()
