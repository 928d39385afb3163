"""Whole EM iterations and whole default fits on a GPU, beside scikit-learn on the same tensors."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # Read on import; scikit-learn needs it for tensors.

import functools
import sys
import warnings
from typing import NamedTuple

import numpy as np
import sklearn
import sklearn.mixture
import torch
import triton
from sklearn.exceptions import ConvergenceWarning

from benchmarks.timing import heading, ms, per_iteration, row, shape_name, timed
from gaussmix import GaussianMixture
from tests.generators import full_start, random_parameters


class Shape(NamedTuple):
    n: int
    d: int
    k: int
    covariance_type: str
    dtype: torch.dtype = torch.float32
    spread: float = 6.0
    blank: float = 0.0

    def __str__(self):
        notes = ", float64" * (self.dtype == torch.float64)
        notes += f", spread {self.spread:g}" * (self.spread != 6)
        notes += f", {self.blank:.0%} blank" * bool(self.blank)
        return shape_name(*self[:4]) + notes


MAIN_SHAPES = [
    Shape(10_000_000, 2, 8, "full"),
    Shape(2_000_000, 16, 32, "full"),
    Shape(1_000_000, 64, 64, "full"),
    Shape(1_000_000, 128, 1024, "diag"),
]
OTHER_SHAPES = [
    Shape(100_000, 8, 16, "full"),
    Shape(5_000_000, 3, 20, "full"),
    Shape(5_000_000, 7, 10, "full"),
    Shape(1_000_000, 39, 256, "diag"),
    Shape(2_000_000, 24, 12, "diag"),
    Shape(1_000_000, 50, 20, "tied"),
    Shape(500_000, 100, 10, "full"),
    Shape(200_000, 300, 8, "full"),
    Shape(200_000, 768, 100, "spherical"),
    Shape(1_000_000, 64, 64, "full", spread=1000),
    Shape(1_000_000, 128, 1024, "diag", spread=1000),
    Shape(1_000_000, 64, 64, "tied", spread=1),
    Shape(1_000_000, 128, 1024, "spherical", spread=1),
    Shape(2_000_000, 16, 32, "full", torch.float64),
    Shape(1_000_000, 64, 64, "full", torch.float64),
    Shape(1_000_000, 16, 8, "full", blank=0.05),
]


def problem(shape):
    """Rows drawn on the card, and the parameters that they follow."""
    rng, generator = np.random.default_rng(0), torch.Generator("cuda").manual_seed(0)
    parameters = random_parameters(rng, shape.k, shape.d, shape.covariance_type, shape.spread)
    means, covariances = (torch.from_numpy(field).cuda() for field in parameters[1:])
    on_card = {"device": "cuda", "generator": generator}
    X = torch.randn(shape.n, shape.d, dtype=torch.float64, **on_card)
    roots = torch.linalg.cholesky(covariances)
    for rows, mean, root in zip(X.tensor_split(shape.k), means, roots, strict=True):
        rows.copy_(mean + rows @ root.T)
    X[torch.rand(X.shape, **on_card) < shape.blank] = torch.nan
    return X[torch.randperm(shape.n, **on_card)].to(shape.dtype), parameters


def iteration_time(estimator, X):
    """A fit needs its last log-likelihood on the host, so it returns only once the card is done."""

    def fit(n_iterations):
        assert estimator(tol=0, max_iter=n_iterations).fit(X).n_iter_ == n_iterations

    fit(2)  # so that every kernel is compiled
    return ms(per_iteration(fit))


@functools.cache
def ceilings():
    """Bytes a second, and for each type the multiply-adds a second at its full accuracy."""

    def per_second(action):
        return 1e3 / triton.testing.do_bench(action, return_mode="median")

    side, rates = 8192, {}
    wide = torch.randn(side, side, device="cuda", dtype=torch.float64)
    half = wide.half()
    rates[torch.float32] = side**3 * per_second(lambda: half @ half) / 3
    rates[torch.float64] = side**3 * per_second(lambda: wide @ wide)
    return 2 * wide.nbytes * per_second(wide.clone), rates


def floors(shape):
    """Seconds for the multiply-adds of the distances alone, and for reading the rows once."""
    bandwidth, rates = ceilings()
    is_full = shape.covariance_type in ("full", "tied")
    per_pair = shape.d * (shape.d + 1) / 2 if is_full else 2 * shape.d
    arithmetic = shape.n * shape.k * per_pair / rates[shape.dtype]
    return arithmetic, shape.n * shape.d * shape.dtype.itemsize / bandwidth


def iteration_row(shape):
    X, parameters = problem(shape)
    start = full_start(*parameters, shape.covariance_type)
    options = {"n_components": shape.k, "covariance_type": shape.covariance_type, "reg_covar": 1e-6}
    ours = functools.partial(GaussianMixture, accelerate=False, **options, **start)
    start = {name: torch.from_numpy(value).to(X) for name, value in start.items()}
    theirs = functools.partial(sklearn.mixture.GaussianMixture, init_params="random", **options)
    peer = by_peer(lambda: iteration_time(functools.partial(theirs, **start), X))
    row(shape, iteration_time(ours, X), peer, *map(ms, floors(shape)))


def fit_row(shape):
    X, _ = problem(shape)
    options = {"covariance_type": shape.covariance_type, "random_state": 0}

    def outcome(model):
        seconds, _ = timed(lambda: model.fit(X), budget=6.0, most=3)
        return f"{seconds:.2f} s, {model.score(X):.4f}"

    # Its default start, k-means, does not take tensors.
    theirs = sklearn.mixture.GaussianMixture(shape.k, init_params="random_from_data", **options)
    row(shape, outcome(GaussianMixture(shape.k, **options)), by_peer(lambda: outcome(theirs)))


def by_peer(measure):
    try:
        with sklearn.config_context(array_api_dispatch=True):
            return measure()
    except (ValueError, torch.OutOfMemoryError):
        return "fails"


def main():
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs an NVIDIA GPU and a CUDA build of PyTorch.")
    warnings.simplefilter("ignore", ConvergenceWarning)
    versions = (f"{module.__name__} {module.__version__}" for module in (torch, triton, sklearn))
    print(torch.cuda.get_device_name(), f"{os.cpu_count()} CPU cores", *versions, sep=", ")
    bandwidth, rates = ceilings()
    tflops = " and ".join(f"{2e-12 * rate:.0f} TFLOP/s in {dtype}" for dtype, rate in rates.items())
    print(f"Ceilings: {bandwidth / 1e12:.2f} TB/s, {tflops}")
    shapes, peer = "rows × columns, K, type", "scikit-learn"
    heading("ms per iteration", shapes, "gaussmix", peer, "arithmetic floor", "bandwidth floor")
    for shape in MAIN_SHAPES + OTHER_SHAPES:
        iteration_row(shape)
    heading("A default fit: time and mean log-likelihood", shapes, "gaussmix", peer)
    for shape in MAIN_SHAPES:
        fit_row(shape)


if __name__ == "__main__":
    main()
