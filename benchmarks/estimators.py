"""The variational mixture, the classifier and the regressor, beside their peers."""

import importlib.util
from functools import partial

import numpy as np
import sklearn.mixture

from benchmarks import iteration
from benchmarks.timing import (
    heading,
    ms,
    per_iteration,
    row,
    seconds,
    shape_name,
    timed,
    timed_peer,
    times,
)
from gaussmix import BayesianGaussianMixture, GaussianMixtureClassifier, GaussianMixtureRegressor
from tests.generators import clusters
from tests.reference import REFERENCE, data_set, split_rows


def variational():
    heading("Milliseconds per iteration", "shape", "EM", "variational", "ratio")
    for shape in iteration.HEADLINE[1:]:
        X, options = iteration.problem(*shape)
        labels = clusters_of(X, options)
        shared = {
            name: options[name] for name in ("n_components", "covariance_type", "reg_covar", "tol")
        }
        model = BayesianGaussianMixture(max_iter=1, accelerate=False, warm_start=True, **shared)
        model.fit(X, init_labels=labels)
        mine = per_iteration(
            lambda passes, X=X, model=model: model.set_params(max_iter=passes).fit(X)
        )
        em = iteration.ours(X, options)
        row(shape_name(*shape), ms(em), ms(mine), f"{mine / em:.2f}×")

    heading(
        "Default fit of 4 clusters with K = 10, ms",
        "shape",
        "gaussmix",
        "scikit-learn",
        "ratio",
        "clusters found",
    )
    for d, spread in [(1, 12), (8, 6)]:
        X, _ = clusters(3, 100_000, d, 4, spread=spread)
        mine, model = timed(lambda X=X: BayesianGaussianMixture(10, random_state=0).fit(X))
        cls = sklearn.mixture.BayesianGaussianMixture
        peer, rival = timed_peer(lambda X=X, cls=cls: cls(n_components=10, random_state=0).fit(X))
        found = " and ".join(str((fitted.weights_ > 0.01).sum()) for fitted in (model, rival))
        row(f"100,000 × {d}", ms(mine), ms(peer), times(peer / mine), found)


def clusters_of(X, options):
    return iteration.GaussianMixture(max_iter=0, **options).fit_predict(X)


def classifier():
    heading(
        "Classifier, 4 components a class: ratio to scikit-learn's mixtures",
        "shape",
        "fit",
        "predict",
    )
    for n, d, n_classes in [(100_000, 2, 2), (200_000, 10, 3), (1_000_000, 5, 4)]:
        X, y = clusters(1, n, d, 4 * n_classes)
        y %= n_classes

        def fit_peers(X=X, y=y, n_classes=n_classes):
            mixtures = [
                sklearn.mixture.GaussianMixture(4, random_state=0) for _ in range(n_classes)
            ]
            return [mixture.fit(X[y == c]) for c, mixture in enumerate(mixtures)]

        model = GaussianMixtureClassifier(4, covariance_type="full", random_state=0)
        mine, (peer, mixtures) = (
            seconds(lambda X=X, y=y, m=model: m.fit(X, y)),
            timed_peer(fit_peers),
        )
        predicting = timed_peer(
            lambda X=X, ms=mixtures: np.argmax([m.score_samples(X) for m in ms], 0)
        )[0]
        ratios = peer / mine, predicting / seconds(lambda X=X, m=model: m.predict(X))
        row(f"{n:,} × {d}, {n_classes} classes", *map(times, ratios))
    if REFERENCE.is_dir():
        heading("Wrong test rows, by default", "data", "gaussmix, seeds 0 to 4", "mclust")
        for name, theirs in [("wdbc", 9), ("banknote", 1)]:
            (X, y, _), (train, test) = data_set(name), split_rows(f"data/{name}_split.csv")
            models = (
                GaussianMixtureClassifier(random_state=s).fit(X.iloc[train], y.iloc[train])
                for s in range(5)
            )
            row(
                name, [int((m.predict(X.iloc[test]) != y.iloc[test]).sum()) for m in models], theirs
            )


def regressor():
    if not importlib.util.find_spec("gmr"):
        print("\ngmr is not installed, so the regressor has no peer.")
        return
    from gmr.sklearn import GaussianMixtureRegressor as Peer

    heading("Regressor on 100,000 rows: ratio to gmr", "inputs, targets, K", "fit", "predict")
    for d, n_targets, k in [(1, 1, 3), (4, 2, 5), (10, 1, 8)]:
        table, _ = clusters(2, 100_000, d + n_targets, k)
        X, y = np.ascontiguousarray(table[:, :d]), table[:, d:]
        mine, peer = GaussianMixtureRegressor(k, random_state=0), Peer(k, random_state=0)
        mine.fit(X, y).predict(X)  # Loads and compiles.
        ratios = [
            timed_peer(partial(theirs, *data))[0] / seconds(partial(ours, *data))
            for ours, theirs, data in [
                (mine.fit, peer.fit, (X, y)),
                (mine.predict, peer.predict, [X]),
            ]
        ]
        row(f"{d}, {n_targets}, {k}", *map(times, ratios))


def main():
    variational()
    classifier()
    regressor()
