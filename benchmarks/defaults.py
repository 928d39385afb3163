"""The default fit beside scikit-learn's: whether it is right, and what that costs."""

import numpy as np
import sklearn.mixture

from benchmarks import iteration
from benchmarks.timing import geometric_mean, heading, ms, row, shape_name, timed, timed_peer, times
from gaussmix import GaussianMixture
from tests.generators import clusters, uneven_mixture, with_blanks
from tests.hard_inputs import CHECKS

Peer = sklearn.mixture.GaussianMixture
LARGE = [*iteration.HEADLINE[1:4], *iteration.HEADLINE[5:], (300_000, 3, 5, "full")]
LARGE += [(100_000, 1, 3, "full"), (150_000, 20, 6, "tied"), (400_000, 10, 10, "spherical")]
SMALL = [(100, 2, 2, "full"), (150, 4, 3, "full"), (300, 1, 2, "full"), (500, 8, 4, "full")]
SMALL += [(1000, 2, 5, "full"), (1000, 6, 4, "diag"), (2000, 10, 5, "tied"), (5000, 4, 8, "full")]
SMALL += [(5000, 20, 10, "full")]
OVERLAPPING = [
    (5000, 1, 2, "full"),
    (20_000, 2, 3, "full"),
    (50_000, 4, 4, "full"),
    (30_000, 6, 5, "diag"),
]


def is_right(check, cls, seed):
    try:
        check(cls, seed)
    except (AssertionError, ValueError, Warning):
        return False
    return True


def hard_inputs():
    heading("Seeds right, of 20", "input", "gaussmix", "scikit-learn")
    for name, check in CHECKS.items():
        scores = (
            sum(is_right(check, cls, seed) for seed in range(20)) for cls in (GaussianMixture, Peer)
        )
        row(name.replace("_", " "), *scores)
    found = np.zeros(2, int)
    for seed in range(1000, 1100):
        X, y = uneven_mixture(seed)
        truth = GaussianMixture(y.max() + 1).fit(X, init_labels=y).score(X)
        scores = [
            cls(y.max() + 1, random_state=0).fit(X).score(X) for cls in (GaussianMixture, Peer)
        ]
        found += len(X) * (truth - np.array(scores)) < 1
    row("of 100 random mixtures, within 1 nat of EM from the true labels", *found)


def whole_fits(title, shapes):
    heading(title, "rows × columns, K, type", "gaussmix", "scikit-learn", "ratio", "nats ahead")
    ratios = []
    for n, d, k, kind in shapes:
        X, _ = clusters([n, d], n, d, k, kind)
        options = {"n_components": k, "covariance_type": kind, "random_state": 0}
        mine, model = timed(lambda X=X, options=options: GaussianMixture(**options).fit(X))
        peer, rival = timed_peer(lambda X=X, options=options: Peer(**options).fit(X))
        ratios.append(peer / mine)
        ahead = n * (model.score(X) - rival.score(X))
        row(shape_name(n, d, k, kind), ms(mine), ms(peer), times(ratios[-1]), f"{ahead:z,.2f}")
    print(f"\ngeometric mean {times(geometric_mean(ratios))}, least {times(min(ratios))}")


def time_to_the_optimum():
    heading(
        "Overlapping clusters: ms to within 0.1 nat",
        "shape",
        "gaussmix",
        "scikit-learn",
        "its tol",
        "ratio",
    )
    ratios = []
    for n, d, k, kind in OVERLAPPING:
        X, _ = clusters([n, d], n, d, k, kind, spread=2.0)
        options = {"n_components": k, "covariance_type": kind, "random_state": 0}
        mine, model = timed(lambda X=X, options=options: GaussianMixture(**options).fit(X))
        # Its own trace shows the loosest tolerance that gets it that close to its own optimum.
        trace = n * np.array(Peer(tol=1e-10, max_iter=4000, **options).fit(X).lower_bounds_)
        arrival = np.argmax(trace > min(trace[-1], n * model.score(X)) - 0.1)
        tol = np.diff(trace)[: max(arrival, 1)].min() / n * 1.0001
        peer = timed_peer(lambda X=X, o=options, tol=tol: Peer(tol=tol, max_iter=4000, **o).fit(X))[
            0
        ]
        ratios.append(peer / mine)
        row(shape_name(n, d, k, kind), ms(mine), ms(peer), f"{tol:.0e}", times(ratios[-1]))
    print(f"\ngeometric mean {times(geometric_mean(ratios))}")


def blanks():
    heading(
        "A tenth of the cells blank: ms per iteration", "shape", "complete", "with blanks", "ratio"
    )
    for shape in [
        (100_000, 8, 3, "full"),
        (100_000, 8, 8, "full"),
        (100_000, 8, 16, "full"),
        (100_000, 8, 8, "diag"),
    ]:
        X, options = iteration.problem(*shape)
        complete, blank = iteration.ours(X, options), iteration.ours(with_blanks(X, 0.1), options)
        row(shape_name(*shape), ms(complete), ms(blank), times(blank / complete))


def main():
    hard_inputs()
    whole_fits("Default fits on 100,000 rows and up, ms", LARGE)
    whole_fits("Default fits on 100 to 5,000 rows, ms", SMALL)
    time_to_the_optimum()
    blanks()
