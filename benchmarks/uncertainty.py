"""The bootstrap and the likelihood-ratio test: their honesty, and their speed beside mclust's."""

from functools import partial

from benchmarks.timing import heading, mclust_seconds, row, seconds, times
from gaussmix import GaussianMixture, bootstrap, likelihood_ratio_test
from tests.reference import REFERENCE, data_set
from tests.simulations import coverage, rejection_rate

# Its test runs K = 1 against 2, and then on up to maxG.
MCLUST = {
    "bootstrap, K = 2": (bootstrap, [2], "MclustBootstrap(fit, nboot=999, verbose=FALSE)"),
    "test, 1 against 2": (
        likelihood_ratio_test,
        [1],
        'mclustBootstrapLRT(X, "VVV", 999, maxG=1, verbose=FALSE)',
    ),
    "and 2 against 3": (
        likelihood_ratio_test,
        [1, 2],
        'mclustBootstrapLRT(X, "VVV", 999, maxG=2, verbose=FALSE)',
    ),
}


def main():
    weights, means, covariances = coverage(n_tables=300, n_replicates=399)
    print(f"95% intervals on 300 tables cover: weights {weights:.1%}, means {means:.1%}, ", end="")
    print(f"covariances {covariances:.1%}")
    print(f"The 5% test on 400 tables rejects {rejection_rate(400, 39, 0.05):.1%}")
    if not REFERENCE.is_dir():
        return
    X = data_set("faithful")[0]
    setup = (
        f'X <- read.csv("{REFERENCE}/data/faithful.csv"); fit <- Mclust(X, 2, "VVV", verbose=FALSE)'
    )
    heading("999 replicates on faithful, seconds", "job", "gaussmix", "mclust", "ratio")
    for name, (function, sizes, call) in MCLUST.items():
        models = [GaussianMixture(size, random_state=0).fit(X) for size in sizes]
        mine, peer = (
            sum(seconds(partial(function, model, X)) for model in models),
            mclust_seconds(setup, call),
        )
        row(name, f"{mine:.2f}", *((f"{peer:.2f}", times(peer / mine)) if peer else ("", "")))
