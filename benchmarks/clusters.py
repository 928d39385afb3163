"""`MixtureClustering`: agreement with labels, exact latent classes, and speed.

StepMix is compared if it is installed: `pip install stepmix`.
"""

import importlib.util
import itertools
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.timing import heading, ms, per_iteration, row, timed, timed_peer, times
from gaussmix import MixtureClustering
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.fitting.em.em import EM
from gaussmix.fitting.em.step import Stop
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.components.mixed import Mixed
from gaussmix.model.regularisation import Regulariser
from tests.reference import REFERENCE

REAL, SEEDS = REFERENCE.parent / "real", 3
TARGETS = {"shapes": (0.88, 0.80), "tables": (0.72, 0.65)}
LIKELIHOODS = {  # from poLCA's manual, for 2 classes and up
    "carcinoma": [-317.2568, -293.705, -289.2858],
    "gss82": [-2783.268, -2754.545, -2746.621],
    "election": [-17344.92, -16714.66],
}


def once(job):
    return timed(job, budget=0, most=1)


def labelled_sets():
    titles = "number given (target)", "chosen (target)", "best peer", "mean s", "slowest s"
    heading(f"Mean ARI over {SEEDS} seeds", "sets", *titles)
    for folder, targets in TARGETS.items():
        found = []
        for path, seed in itertools.product(sorted(REAL.glob(f"{folder}/*.csv*")), range(SEEDS)):
            y = (X := pd.read_csv(path)).pop("label").to_numpy()
            scored = (y != 0) | (folder == "tables")  # Among the shapes, 0 marks noise.
            for count in len(set(y[scored])), None:
                spent, labels = once(
                    partial(MixtureClustering(count, random_state=seed).fit_predict, X)
                )
                found.append((adjusted_rand_score(y[scored], labels[scored]), spent))
        scores, spent = np.reshape(found, (-1, SEEDS, 2, 2)).T
        spent = np.median(spent, axis=1)  # The first seed may compile.
        peers = pd.read_csv(REAL / folder / "peers.tsv", sep="\t", index_col=0).mean()
        best = " / ".join(f"{peers.filter(like=each).max():.2f}" for each in ("given", "chosen"))
        ours = (f"{own.mean():.3f} ({target})" for own, target in zip(scores, targets, strict=True))
        row(folder, *ours, best, f"{spent.mean():.2f}", f"{spent.max():.2f}")


def latent_classes():
    heading("merge=False beside the exact likelihood", "table", "K", "ours less exact", "s")
    for name, likelihoods in LIKELIHOODS.items():
        X = pd.read_csv(REAL / "latent" / f"{name}.csv").iloc[:, :12].dropna()
        for count, exact in enumerate(likelihoods, 2):
            spent, model = once(
                partial(MixtureClustering(count, merge=False, random_state=0).fit, X)
            )
            row(name, count, f"{model.score(X) * len(X) - exact:z.3f}", f"{spent:.2f}")


def cards():
    X = pd.read_csv(REAL / "cards.csv.gz")
    spent, models = zip(
        *(once(partial(MixtureClustering(random_state=s).fit, X)) for s in range(SEEDS)),
        strict=True,
    )
    pairs = itertools.combinations((model.labels_ for model in models), 2)
    heading("cards.csv.gz", "clusters", "least ARI between seeds (target 0.9)", "s (target 10)")
    least = min(itertools.starmap(adjusted_rand_score, pairs))
    row([model.n_clusters_ for model in models], f"{least:.2f}", f"{np.median(spent):.1f}")


def million_rows():
    rng = np.random.default_rng(0)
    group = rng.integers(5, size=1_000_000)
    X = rng.normal(size=(len(group), 10)) + 2.5 * rng.normal(size=(5, 10))[group]
    X[:, :3] = np.exp(X[:, :3] / 2)
    X[:, 3] *= rng.random(len(X)) < 0.6
    X[:, 9] = (group + (rng.random(len(X)) < 0.2)) % 3
    spent, labels = once(partial(MixtureClustering(random_state=0).fit_predict, X))
    heading("1,000,000 × 10, with skew, zeros and a category", "ARI", "s (target 30)")
    row(f"{adjusted_rand_score(group, labels):.3f}", f"{spent:.1f}")


def categorical_iteration(n=100_000, d=20, count=8, n_levels=4):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([1] * n_levels, (count, d))[rng.integers(count, size=n)]
    codes = (rng.random((n, d, 1)) > chances.cumsum(axis=2)).sum(axis=2)
    rows, kind = CpuEngine(codes.astype(float)), Mixed(kind_named("diag"), (n_levels,) * d, 1e-4)
    start = kind.moments_of(rows.values, np.ones(n), rng.integers(count, size=n), count)
    em = EM(kind, Regulariser.textbook((1, 0), 0.0))
    ours = per_iteration(lambda passes: em.fit(rows, start, Stop(passes)))
    heading(f"One iteration on {n:,} × {d} categories, K = {count}", "ms", "StepMix", "target 20×")
    if not importlib.util.find_spec("stepmix"):
        return row(ms(ours), "not installed", "")
    from stepmix import StepMix

    options = {"measurement": "categorical", "abs_tol": 0, "rel_tol": 0, "progress_bar": 0}
    theirs = per_iteration(lambda n: StepMix(count, max_iter=n, **options).fit(codes), timed_peer)
    return row(ms(ours), ms(theirs), times(theirs / ours))


def main():
    if REAL.exists():
        labelled_sets()
        latent_classes()
        cards()
    million_rows()
    categorical_iteration()
