"""Run the benchmarks named on the command line, or all of them."""

import importlib
import platform
import sys
import warnings

import sklearn
from threadpoolctl import threadpool_info

from gaussmix.engines.threads import thread_count

ALL = ["iteration", "wide", "scoring", "footprint", "defaults", "real", "search", "estimators"]
ALL += ["clusters", "classes", "analysis", "uncertainty", "features", "peers", "tables", "cli"]
ALL += ["starting", "plots", "large"]


def main():
    if unknown := set(sys.argv[1:]) - set(ALL):
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose among: {' '.join(ALL)}")
    warnings.simplefilter("ignore")
    sys.stdout.reconfigure(line_buffering=True)
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"{platform.machine()}, {thread_count(None)} threads, BLAS kernels {kernels}")
    print(f"scikit-learn {sklearn.__version__}")
    for name in sys.argv[1:] or ALL:
        print(f"\n# {name}")
        importlib.import_module(f"benchmarks.{name}").main()


main()
