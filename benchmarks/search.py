"""The search beside mclust's, on the reference data."""

from sklearn.metrics import adjusted_rand_score

from benchmarks.timing import geometric_mean, heading, mclust_seconds, row, seconds, timed, times
from gaussmix import GaussianMixture, GaussianMixtureSearch
from tests.generators import clusters
from tests.reference import DATA_SETS, REFERENCE, data_set


def cells_matched(X, mclust):
    """Of the cells with K ≤ 5 that both can fit, how many reach mclust's log-likelihood − 0.1."""
    search = GaussianMixtureSearch(range(1, 6), reg_covar=0, noise=False, random_state=0).fit(X)
    ours = search.results_.set_index(["covariance_type", "n_components"]).log_likelihood.dropna()
    pairs = [
        (ours.get((family.ljust(3, "I"), k)), theirs)
        for family, column in mclust["log_likelihood"].items()
        for k, theirs in enumerate(column[:5], 1)
    ]
    matched = [mine >= theirs - 0.1 for mine, theirs in pairs if None not in (mine, theirs)]
    return sum(matched), len(matched)


def reference_data():
    columns = (
        "ours",
        "mclust's",
        "BIC less mclust's",
        "least rows",
        "ARI",
        "its ARI",
        "stable seeds",
    )
    heading(
        "The default search", "data", *columns, "cells matched", "seconds", "its seconds", "ratio"
    )
    ratios, matched, compared = [], 0, 0
    for name in DATA_SETS:
        X, y, mclust = data_set(name)
        mine, model = timed(
            lambda X=X: GaussianMixtureSearch(random_state=0).fit(X), budget=2, most=5
        )
        best, theirs, stable = model.best_estimator_, mclust["best"], ""
        if len(X) < 300:
            scores = [GaussianMixtureSearch(random_state=seed).fit(X).bic(X) for seed in range(10)]
            stable = f"{sum(score < min(scores) + 2 for score in scores)}/10"
        features = ", ".join(f'"{column}"' for column in X.columns)
        read = f'X <- read.csv("{REFERENCE}/data/{name}.csv", check.names=FALSE)[, c({features})]'
        # mclust takes over 400 seconds on wdbc.
        peer = None if name == "wdbc" else mclust_seconds(read, "Mclust(X, verbose=FALSE)")
        ratios += [peer / mine] if peer else []
        good, cells = cells_matched(X, mclust)
        matched, compared = matched + good, compared + cells
        row(
            name,
            f"{best.covariance_type} {best.n_components}",
            f"{theirs['family']} {theirs['n_components']}",
            f"{model.bic(X) - theirs['bic']:z.1f}",
            f"{best.weights_.min() * len(X):.0f}",
            *(
                ("", "")
                if y is None
                else (f"{adjusted_rand_score(y, model.predict(X)):.2f}", f"{theirs['ari']:.2f}")
            ),
            stable,
            f"{good}/{cells}",
            f"{mine:.2f}",
            *((f"{peer:.2f}", times(peer / mine)) if peer else ("", "")),
        )
    print(f"\ncells matched {matched / compared:.1%}")
    print(f"geometric mean {times(geometric_mean(ratios))}" if ratios else "R's mclust is absent")


def main():
    if REFERENCE.is_dir():
        reference_data()
    else:
        print("The reference data are not in ../shared/reference.")
    heading("1,000,000 × 8, seconds", "true K", "found", "search", "one fit with K = 9", "ratio")
    for size in (4, 9):
        X, _ = clusters(size, 1_000_000, 8, size)
        search, model = timed(lambda X=X: GaussianMixtureSearch(random_state=0).fit(X))
        one = seconds(lambda X=X: GaussianMixture(9, random_state=0).fit(X))
        row(
            size,
            model.best_estimator_.n_components,
            f"{search:.2f}",
            f"{one:.2f}",
            times(search / one),
        )
