"""Scoring with a fitted model, beside scikit-learn."""

from functools import partial

import sklearn.mixture

from benchmarks.iteration import HEADLINE, problem
from benchmarks.timing import geometric_mean, heading, row, seconds, shape_name, timed_peer, times
from gaussmix import GaussianMixture

METHODS = ["score_samples", "predict", "predict_proba"]


def main():
    heading(
        "Times faster than scikit-learn", "rows × columns, K, type", *METHODS, "predict, one row"
    )
    ratios = []
    for shape in [*(shape for shape in HEADLINE if shape[0] >= 100_000), (100_000, 32, 16, "tied")]:
        X, options = problem(*shape)
        classes = GaussianMixture, sklearn.mixture.GaussianMixture
        mine, peer = (cls(max_iter=1, **options).fit(X[:20_000]) for cls in classes)

        def ratio(method, rows, most=9, mine=mine, peer=peer):
            theirs = timed_peer(partial(getattr(peer, method), rows), most=most)[0]
            return theirs / seconds(partial(getattr(mine, method), rows), most=most)

        ratios += [ratio(method, X) for method in METHODS]
        row(shape_name(*shape), *map(times, [*ratios[-3:], ratio("predict", X[:1], most=300)]))
    print(f"\ngeometric mean on whole tables {times(geometric_mean(ratios))}")
