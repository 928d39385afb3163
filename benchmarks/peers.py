"""One EM iteration on the CPU beside the other Python packages, for those that are installed."""

import importlib.util
import logging

from benchmarks import iteration
from benchmarks.timing import heading, ms, per_iteration, row, shape_name, times

SHAPES = [
    (3_000, 3, 5, "full"),
    (300_000, 5, 10, "full"),
    (50_000, 48, 12, "full"),
    (200_000, 24, 40, "diag"),
]


def scikit_learn(X, k, kind, start, passes):
    from sklearn.mixture import GaussianMixture

    GaussianMixture(max_iter=passes, **start).fit(X)


def tgmm(X, k, kind, start, passes):
    import torch
    from tgmm import GaussianMixture

    means = torch.tensor(start["means_init"], dtype=torch.float32)
    options = {"covariance_type": kind, "tol": 1e-300, "init_means": means, "device": "cpu"}
    GaussianMixture(k, max_iter=passes, **options).fit(torch.tensor(X, dtype=torch.float32))


def torchgmm(X, k, kind, start, passes):
    import torch
    from torchgmm.bayes import GaussianMixture

    for name in ("torchgmm", "pytorch_lightning"):
        logging.getLogger(name).setLevel(logging.ERROR)
    trainer = {"max_epochs": passes, "min_epochs": passes, "enable_progress_bar": False}
    means = torch.tensor(start["means_init"], dtype=torch.float32)
    model = GaussianMixture(k, covariance_type=kind, init_means=means, trainer_params=trainer)
    model.fit(torch.tensor(X, dtype=torch.float32))


def gmmx(X, k, kind, start, passes):
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    covariances = start["precisions_init"]
    model = GaussianMixtureModelJax.from_squeezed(
        start["means_init"], covariances, start["weights_init"], kind
    )
    jax.block_until_ready(EMFitter(max_iter=passes, tol=0).fit(X, model).log_likelihood)


def pomegranate(X, k, kind, start, passes):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    pairs = zip(start["means_init"], start["precisions_init"], strict=True)
    parts = [Normal(torch.tensor(m).float(), torch.tensor(c).float(), kind) for m, c in pairs]
    GeneralMixtureModel(parts, max_iter=passes, tol=0).fit(torch.tensor(X, dtype=torch.float32))


def main():
    peers = [
        scikit_learn,
        *(f for f in (tgmm, torchgmm, gmmx, pomegranate) if importlib.util.find_spec(f.__name__)),
    ]
    names = (peer.__name__.replace("_", "-") for peer in peers)
    heading(
        "Milliseconds per iteration; PyTorch and JAX in float32",
        "shape",
        "gaussmix",
        "in float32",
        *names,
        "ratios to the fastest",
    )
    for shape in SHAPES:
        # Some peers stop at a standstill whatever their tolerance; heavy overlap puts that off.
        X, start = iteration.problem(*shape, spread=2.0)
        mine, theirs = iteration.ours(X, start), []
        for peer in peers:

            def fit(passes, peer=peer, X=X, shape=shape, start=start):
                peer(X, *shape[2:], start, passes)

            theirs.append(per_iteration(fit, most=8))
        narrow = iteration.ours(X.astype("float32"), start)
        ratios = (times(min(theirs) / time) for time in (mine, narrow))
        row(shape_name(*shape), *map(ms, (mine, narrow, *theirs)), ", ".join(ratios))
