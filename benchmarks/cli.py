"""The command line in fresh processes, beside the fastest script that does the same job."""

import compileall
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.timing import heading, row, seconds, times
from gaussmix import io
from tests.generators import clusters

TABLES = {
    "plain": (800, 2, 2),
    "small": (200, 4, 3),
    "medium": (20_000, 5, 4),
    "large": (1_000_000, 8, 8),
}
IMPORTS = "import gaussmix.cli.clustering, gaussmix.plot"
PYTHON = """
import joblib, pandas as pd
from sklearn.mixture import GaussianMixture
def read(): table = pd.read_csv("{table}.csv"); return table.drop(columns="y"), table["y"]
"""
R = """suppressMessages(library(mclust)); set.seed(0)
X <- read.csv("{table}.csv"); y <- X$y; X$y <- NULL
"""
PEER_FIT = """X, _ = read()
model = GaussianMixture({k}, random_state=0).fit(X)
print(model.weights_, model.means_, model.bic(X))
joblib.dump(model, "peer.joblib")
"""
PEER_PREDICT = """(X, y), model = read(), joblib.load("peer.joblib")
shares, scores = model.predict_proba(X), model.score_samples(X)
added = dict(cluster=shares.argmax(1), probability=shares.max(1), log_density=scores)
X.assign(y=y, **added, outlier=scores < -25).to_csv("peer.csv", index=False)
"""
PEER_SAMPLE = """rows, labels = joblib.load("peer.joblib").sample({n})
pd.DataFrame(rows).assign(cluster=labels).to_csv("peer.csv", index=False)
"""
# Its test always begins at 1 against 2, which is less work than our 2 against 3.
PEER_BOOTSTRAP = """fit <- Mclust(X, 2, "VVV"); summary(MclustBootstrap(fit, 199), "ci")
mclustBootstrapLRT(X, "VVV", 199, maxG=1)"""
# The name, our arguments, the peer, its script, and the tables on which it ends within minutes.
JOBS = [
    ("fit -k K", "fit {table}.csv --exclude y -k {k} --model m.json", PYTHON, PEER_FIT, "large"),
    ("predict", "predict m.json {table}.csv --out out.csv", PYTHON, PEER_PREDICT, "large"),
    ("sample", "sample m.json -n {n} --out out.csv", PYTHON, PEER_SAMPLE, "large"),
    ("show", "show m.json", PYTHON, 'print(vars(joblib.load("peer.joblib")))', "large"),
    ("fit", "fit {table}.csv --exclude y", R, "summary(Mclust(X))", "medium"),
    ("classify", "classify {table}.csv --label y", R, "summary(MclustDA(X, y))", "medium"),
    (
        "fit -k 2 --bootstrap 199",
        "fit {table}.csv --exclude y -k 2 --bootstrap 199",
        R,
        PEER_BOOTSTRAP,
        "medium",
    ),
]


def timed(folder, *command):
    return seconds(
        lambda: subprocess.run(command, check=True, capture_output=True, cwd=folder),
        budget=6,
        most=5,
    )


def gaussmix(folder, line):
    """The first run may compile, which is measured elsewhere."""
    command = sys.executable, "-m", "gaussmix", *line.split()
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    return timed(folder, *command)


def compare(folder, table, line, preamble, script):
    n, d, k = TABLES[table]
    ours = gaussmix(folder, line.format(table=table, n=n, k=k))
    code = (preamble + script).format(table=table, n=n, k=k)
    if preamble is R and not shutil.which("Rscript"):
        return f"{n:,} × {d}", f"{ours:.1f}", "", ""
    peer, *command = (
        ("mclust", "Rscript", "-e") if preamble is R else ("scikit-learn", sys.executable, "-c")
    )
    theirs = timed(folder, *command, code)
    return f"{n:,} × {d}", f"{ours:.2f}", f"{theirs:.2f} {peer}", times(theirs / ours)


def main():
    compileall.compile_dir(Path(io.__file__).parents[1], quiet=1)  # as pip does for the peer
    with tempfile.TemporaryDirectory() as folder:
        for name, (n, d, k) in TABLES.items():
            X, y = clusters(n, n, d, k)
            table = pd.DataFrame(X.round(6)).add_prefix("x").assign(y=y)
            io.write_table(Path(folder, f"{name}.csv"), table)
        imports = timed(folder, sys.executable, "-c", f"import os; {IMPORTS}; os._exit(0)")
        report = gaussmix(folder, "fit small.csv --exclude y --report report.html")
        heading("Seconds, best of up to five", "job", "gaussmix")
        row("`--help`", f"{gaussmix(folder, '--help'):.2f}")
        row("the imports of `fit --report`", f"{imports:.2f}")
        row("`fit --report` with a search on 200 × 4, beyond those", f"{report - imports:.2f}")
        heading("Seconds, imports included", "job", "table", "gaussmix", "peer", "ratio")
        for is_small in (True, False):
            for name, *job, larger in JOBS:
                smaller = "plain" if PYTHON in job else "small"
                row(f"`{name}`", *compare(folder, smaller if is_small else larger, *job))
