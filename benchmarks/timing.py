"""Clocks and Markdown tables for the benchmarks."""

import shutil
import subprocess
import time

import numpy as np
from threadpoolctl import threadpool_limits


def timed(job, budget=0.5, most=9):
    """The best time in seconds over as many runs as the budget allows, and the last result."""
    time.sleep(0.05)  # Idle BLAS threads spin for a while, on cores that the job needs.
    times = []
    # A short job gets a second run whatever the budget, since its first may have compiled.
    while len(times) < most and sum(times) < (budget if len(times) > 1 else max(budget, 3)):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def seconds(job, **limits):
    return timed(job, **limits)[0]


def timed_peer(job, **limits):
    """A peer's native threads can slow a short job down, so it also gets to try just one."""
    best, result = timed(job, **limits)
    if best < 0.2:
        with threadpool_limits(1):
            best = min(best, seconds(job, **limits))
    return best, result


def per_iteration(fit, clock=timed, most=200):
    """Seconds per iteration: the difference between a longer and a shorter `fit(iterations)`."""
    fit(1)  # Loads and compiles.
    short = clock(lambda: fit(1), budget=2.0, most=3)[0]
    extra = int(np.clip(0.5 / short, 3, most))
    return (clock(lambda: fit(1 + extra), budget=2.0, most=5)[0] - short) / extra


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def heading(title, *columns):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


def ms(duration):
    return f"{duration * 1e3:,.0f}" if duration >= 0.1 else f"{duration * 1e3:.3g}"


def times(ratio):
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×"


def shape_name(n, d, k, kind):
    return f"{n:,} × {d}, {k}, {kind}"


def mclust_seconds(setup, call):
    """The best of up to five runs of an R call, or None where R or mclust is absent."""
    if not shutil.which("Rscript"):
        return None
    script = f"""suppressMessages(library(mclust)); {setup}; spent <- c()
    while (length(spent) < 5 && sum(spent) < 2) {{
        start <- Sys.time(); {call}; spent <- c(spent, as.double(Sys.time() - start, "secs"))
    }}
    cat(min(spent))"""
    done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True)
    return float(done.stdout) if done.returncode == 0 else None
