"""One whole EM iteration, beside scikit-learn's from the same start."""

import numpy as np
import sklearn.mixture

from benchmarks.timing import (
    geometric_mean,
    heading,
    ms,
    per_iteration,
    row,
    seconds,
    shape_name,
    timed_peer,
    times,
)
from gaussmix import GaussianMixture
from tests.generators import draw, full_start, random_parameters

HEADLINE = [
    (4_800, 2, 4, "full"),
    (1_000_000, 2, 8, "full"),
    (200_000, 8, 16, "full"),
    (100_000, 32, 16, "full"),
    (20_000, 128, 8, "full"),
    (100_000, 39, 256, "diag"),
    (500_000, 16, 16, "diag"),
]
CORNERS = [
    (100_000, 32, 16, "tied"),
    (500_000, 16, 16, "spherical"),
    (500_000, 1, 2, "full"),
    (50_000, 1, 500, "full"),
    (200_000, 9, 2, "full"),
    (20_000, 13, 300, "full"),
    (20_000, 200, 2, "full"),
    (20_000, 200, 40, "full"),
    (20_000, 200, 2, "tied"),
    (20_000, 50, 200, "tied"),
    (50_000, 200, 2, "diag"),
    (20_000, 200, 500, "diag"),
    (100_000, 70, 3, "spherical"),
    (20_000, 200, 500, "spherical"),
    (300, 5, 3, "full"),
    (2_000, 100, 4, "diag"),
]


def problem(n, d, k, kind, spread=6.0):
    """Overlapping clusters, and the options for plain EM from their true parameters."""
    rng = np.random.default_rng([n, d, k])
    truth = random_parameters(rng, k, d, kind, spread)
    options = {"n_components": k, "covariance_type": kind, "reg_covar": 1e-6, "tol": 0}
    return draw(rng, n, *truth)[0], options | full_start(*truth, kind)


def ours(X, options, **more):
    options = options | more | {"accelerate": False}
    return per_iteration(lambda passes: GaussianMixture(max_iter=passes, **options).fit(X))


def theirs(X, options):
    cls = sklearn.mixture.GaussianMixture
    return per_iteration(lambda passes: cls(max_iter=passes, **options).fit(X), timed_peer)


def compare(title, shapes, ceiling):
    heading(title, "rows × columns, K, type", "gaussmix", "scikit-learn", "ratio", "of the ceiling")
    ratios = []
    for n, d, k, kind in shapes:
        X, options = problem(n, d, k, kind)
        mine, peer = ours(X, options), theirs(X, options)
        # Two dense products with the features [1, x, x xᵀ]; ours skips negligible rows.
        features = {"full": (d + 1) * (d + 2) / 2, "tied": d + 1 + d * d / 2 / k}.get(
            kind, 2 * d + 1
        )
        share = 4 * n * k * features / mine / ceiling
        ratios.append(peer / mine)
        row(shape_name(n, d, k, kind), ms(mine), ms(peer), times(ratios[-1]), f"{share:.0%}")
    print(f"\ngeometric mean {times(geometric_mean(ratios))}, least {times(min(ratios))}")


def main():
    square = np.random.default_rng(0).random((2000, 2000))
    ceiling = 2 * 2000**3 / seconds(lambda: square @ square)
    print(f"matrix-product ceiling: {ceiling / 1e9:.0f} GFLOP/s")
    compare("Milliseconds per iteration, float64", HEADLINE, ceiling)
    compare("Other types, and the corners", CORNERS, ceiling)

    heading(
        "Threads and float32",
        "shape",
        "2 threads against 1",
        "float32 against float64",
        "its log-likelihood, relative",
    )
    for shape in [*HEADLINE[1:], CORNERS[0]]:
        X, options = problem(*shape)
        narrow, two = X.astype(np.float32), ours(X, options, n_jobs=2)
        model = GaussianMixture(max_iter=5, accelerate=False, **options)
        error = abs(model.fit(narrow).lower_bound_ / model.fit(X).lower_bound_ - 1)
        speedups = ours(X, options, n_jobs=1) / two, two / ours(narrow, options, n_jobs=2)
        row(shape_name(*shape), *(f"{ratio:.2f}×" for ratio in speedups), f"{error:.0e}")
