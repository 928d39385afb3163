"""The command line in fresh processes, beside a pandas and scikit-learn script for the same job."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import heading, row, seconds, times
from gaussmix.io import write_table

ROWS, COLUMNS, CLUSTERS = 1_000_000, 8, 8
IMPORTS = "import gaussmix.cli.clustering, gaussmix.estimators.search, gaussmix.plot"
PEER_FIT = f"""
import joblib, pandas as pd
from sklearn.mixture import GaussianMixture
X = pd.read_csv("{{folder}}/large.csv")
model = GaussianMixture({CLUSTERS}, random_state=0).fit(X)
print(model.weights_, model.means_, model.bic(X))
joblib.dump(model, "{{folder}}/peer.joblib")
"""
PEER_PREDICT = """
import joblib, pandas as pd
model, X = joblib.load("{folder}/peer.joblib"), pd.read_csv("{folder}/large.csv")
shares, scores = model.predict_proba(X), model.score_samples(X)
X.assign(
    cluster=shares.argmax(axis=1),
    probability=shares.max(axis=1),
    log_density=scores,
    outlier=scores < -25,
).to_csv("{folder}/peer.csv", index=False)
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return seconds(
        lambda: subprocess.run(command, check=True, capture_output=True), budget=5, most=5
    )


def gaussmix(*arguments):
    return python("-m", "gaussmix", *arguments)


def write_clusters(path, n_rows, n_columns, n_clusters):
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 3, (n_clusters, n_columns))
    values = centres[rng.integers(n_clusters, size=n_rows)] + rng.normal(size=(n_rows, n_columns))
    write_table(path, pd.DataFrame(values.round(6)).add_prefix("x"))


def time_small_jobs(folder):
    write_clusters(folder / "small.csv", 200, 4, 3)
    job = "fit", folder / "small.csv", "--report", folder / "report.html"
    gaussmix(*job)  # Compiling is measured elsewhere.
    whole, imports = gaussmix(*job), python("-c", IMPORTS)
    heading("Seconds, best of up to five", "job", "gaussmix")
    row("`--help`", f"{gaussmix('--help'):.2f}")
    row("`fit --help`", f"{gaussmix('fit', '--help'):.2f}")
    row("the imports of `fit --report`", f"{imports:.2f}")
    row("`fit --report` with a search on 200 × 4, beyond those", f"{whole - imports:.2f}")


def time_large_jobs(folder):
    data, model = folder / "large.csv", folder / "model.json"
    write_clusters(data, ROWS, COLUMNS, CLUSTERS)
    jobs = {
        f"`fit -k {CLUSTERS} --model`": (PEER_FIT, ["fit", data, "-k", CLUSTERS, "--model", model]),
        "`predict --out`": (PEER_PREDICT, ["predict", model, data, "--out", folder / "out.csv"]),
    }
    title = f"Seconds for a {ROWS:,} × {COLUMNS} CSV file, imports included"
    heading(title, "job", "gaussmix", "pandas and scikit-learn", "ratio")
    for name, (script, arguments) in jobs.items():
        ours, theirs = gaussmix(*arguments), python("-c", script.format(folder=folder.as_posix()))
        row(name, f"{ours:.1f}", f"{theirs:.1f}", times(theirs / ours))


def main():
    with tempfile.TemporaryDirectory() as folder:
        time_small_jobs(Path(folder))
        time_large_jobs(Path(folder))


if __name__ == "__main__":
    main()
