"""`describe` beside pandas, the cost of a small report, and the honesty of the intervals."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gaussmix
from benchmarks.timing import heading, row, seconds
from gaussmix import GaussianMixture, plot
from tests.generators import clusters


def by_pandas(model, table):
    labels = model.predict(table[model.feature_names_in_])
    groups = table.groupby(labels)
    zeros = (table == 0).groupby(labels).mean()
    return groups.quantile([0.25, 0.5, 0.75]), groups.agg(["count", "mean", "std"]), zeros


def speed():
    table = pd.DataFrame(clusters(0, 1_000_000, 20, 5)[0]).add_prefix("x")
    heading("1,000,000 × 20, 5 clusters, seconds", "fitted columns", "describe", "pandas groupby")
    for d in 20, 10:
        model = GaussianMixture(5, random_state=0).fit(table.iloc[:20_000, :d])
        jobs = (partial(job, model, table) for job in (gaussmix.describe, by_pandas))
        row(d, *(f"{seconds(job):.2f}" for job in jobs))
    heading("A report on 500 × 8, seconds", "model", "default", "without stability")
    with tempfile.TemporaryDirectory() as folder:
        for kind in GaussianMixture, gaussmix.MixtureClustering:
            for count in 2, 12:
                X = clusters(0, 500, 8, count, spread=3)[0]
                job = partial(plot.report, kind(count, random_state=0).fit(X), X, Path(folder, "r"))
                found = (seconds(partial(job, stability=flag), budget=2) for flag in (True, False))
                row(f"{kind.__name__}({count})", *(f"{each:.2f}" for each in found))


def corrected_means(n_rows, gap, n_tables=200):
    """Three classes, `gap` sds apart in each of five indicators, and 1 sd in the outcome."""
    truth, found = np.arange(3), []
    for rng in map(np.random.default_rng, range(n_tables)):
        classes = rng.choice(3, n_rows, p=[0.25, 0.45, 0.3])
        cells = rng.normal(size=(n_rows, 6)) + np.outer(classes, [gap] * 5 + [1])
        table = pd.DataFrame(cells, columns=[*"abcdey"])
        model = GaussianMixture(3, covariance_type="EEI", random_state=0).fit(table[[*"abcde"]])
        own = gaussmix.describe(model, table).query("column == 'y'")
        plain = abs(own["mean"] - truth) < 1.96 * own["sd"] / own["count"] ** 0.5
        corrected = abs(own["bch_mean"] - truth) < 1.96 * own["bch_se"]
        found.append(
            [gaussmix.fit_table(model, table)["entropy"][0], plain.mean(), corrected.mean()]
        )
    return np.mean(found, axis=0)


def cutoff_coverage(n_tables=200):
    truth = GaussianMixture.from_parameters([0.75, 0.25], [[1], [2.5]], [0.09, 0.49], "spherical")
    point, covered = truth.cutoffs()["cutoff"][0], []
    for seed in range(n_tables):
        X = truth.set_params(random_state=seed).sample(400)[0]
        [found] = GaussianMixture(2, random_state=seed).fit(X).cutoffs(X, 79).itertuples()
        covered.append(found.lower < point < found.upper)
    return np.mean(covered)


def honesty():
    heading("95% intervals of class means, 200 tables", "rows", "entropy", "plain", "corrected")
    for n_rows, gap in (500, 1.6), (500, 1.1), (2000, 1.1), (2000, 0.85):
        entropy, *shares = corrected_means(n_rows, gap)
        row(f"{n_rows:,}", f"{entropy:.2f}", *(f"{share:.1%}" for share in shares))
    print(f"\n95% intervals of a cut-off cover {cutoff_coverage():.1%} of 200 tables of 400 rows")


def main():
    speed()
    honesty()
