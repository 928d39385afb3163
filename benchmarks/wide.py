"""Hundreds of columns and more: low-rank components, and dense covariances."""

import subprocess
import sys

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks import iteration
from benchmarks.real import REAL
from benchmarks.timing import heading, ms, per_iteration, row, seconds, shape_name, timed, times
from gaussmix import GaussianMixture
from tests.generators import full_start

SEEDS = 5
LEAST_ARI = {"digits": 0.78, "images": 0.50, "text": 0.65}
MEMORY = """
import resource, time
from benchmarks.wide import flats
from gaussmix import GaussianMixture
X, start = flats(2000, 20_000, 5, 4)[0], time.perf_counter()
GaussianMixture(5, covariance_type="lowrank", random_state=0).fit(X)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"2,000 × 20,000, K = 5: {time.perf_counter() - start:.1f} s, {peak:.0f} MB for the process")
"""


def flats(n, d, k, rank):
    rng, labels = np.random.default_rng(0), np.arange(n) % k
    X, directions = rng.normal(size=(n, d)), rng.normal(0, 0.3, (k, rank + 1, d))
    for x, label in zip(X, labels, strict=True):
        x += np.r_[1, rng.normal(size=rank)] @ directions[label]
    return X, labels


def labelled():
    found = {"digits": load_digits(return_X_y=True)}
    for name in ("images", "text") if REAL.exists() else ():
        with np.load(REAL / "arrays" / f"{name}.npz") as file:
            found[name] = file["X"].astype(float if name == "images" else "f4"), file["y"]
    return found


def clustering(tables):
    heading("Low rank, K given", "table", "ARI", "target", "rank", "ms", "KMeans' ARI", "its ms")
    for name, (X, y) in tables.items():
        k, results = len(np.unique(y)), []
        for seed in range(SEEDS):
            ours = GaussianMixture(k, covariance_type="lowrank", random_state=seed)
            for model in ours, KMeans(k, n_init=10, random_state=seed):
                spent = timed(lambda model=model, X=X: model.fit(X), budget=0.1, most=2)[0]
                results.append((adjusted_rand_score(y, model.predict(X)), spent))
        (ari, spent), (peer, its) = np.reshape(results, (SEEDS, 2, 2)).mean(axis=0)
        rank = ours.loadings_.shape[2]
        row(name, f"{ari:.2f}", LEAST_ARI[name], rank, ms(spent), f"{peer:.2f}", ms(its))


def low_rank_iteration(n=20_000, d=768, k=32, rank=8):
    (X, labels), square = flats(n, d, k, rank), np.random.default_rng(0).random((2000, 2000))
    model = GaussianMixture(k, covariance_type="lowrank", rank=rank, noise=False, reg_covar=0.0)
    model.fit(X, init_labels=labels).set_params(warm_start=True, tol=0)
    spent = per_iteration(lambda passes: model.set_params(max_iter=passes).fit(X), most=15)
    share = 2 * n * k * d * rank / spent / (2 * 2000**3 / seconds(lambda: square @ square))
    print(f"\n{shape_name(n, d, k, f'rank {rank}')}: {ms(spent)} ms an iteration,", end=" ")
    print(f"{share:.0%} of the matrix product's rate")


def from_classes(X, y, kind):
    """The options for plain EM from the classes' own Gaussians."""
    groups = [X[y == label].astype(float) for label in np.unique(y)]
    covariances = np.array([np.cov(g.T) for g in groups]) + 1e-6 * np.eye(X.shape[1])
    covariances[:] = covariances.mean(axis=0) if kind == "tied" else covariances
    weights, means = np.full(len(groups), 1 / len(groups)), np.array([g.mean(0) for g in groups])
    options = {"n_components": len(groups), "covariance_type": kind, "reg_covar": 1e-6, "tol": 0}
    return options | full_start(weights, means, covariances, kind)


def dense_iteration(tables):
    columns = "gaussmix", "scikit-learn", "ratio", "2 threads against 1"
    heading("Dense covariances, ms per iteration", "table", *columns)
    shapes = (20_000, 128, 8, "full"), (10_000, 256, 16, "full")
    problems = {shape_name(*shape): iteration.problem(*shape) for shape in shapes}
    for kind in ("full", "tied") if "text" in tables else ():
        problems[f"text, 20, {kind}"] = tables["text"][0], from_classes(*tables["text"], kind)
    for name, (X, options) in problems.items():
        one, two = (iteration.ours(X, options, n_jobs=n_jobs) for n_jobs in (1, 2))
        peer = iteration.theirs(X, options)
        row(name, ms(two), ms(peer), times(peer / two), f"{one / two:.2f}×")


def main():
    clustering(tables := labelled())
    low_rank_iteration()
    subprocess.run([sys.executable, "-c", MEMORY], check=True)
    dense_iteration(tables)
