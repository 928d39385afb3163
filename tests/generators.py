"""Seeded mixtures for the tests and the benchmarks."""

import numpy as np


def random_parameters(rng, n_components, d, covariance_type="full", spread=6.0):
    """Weights, means and (K, d, d) covariances; means lie about 1.4 × `spread` sds apart."""
    means = rng.normal(0, spread / np.sqrt(d), (n_components, d))
    variances = rng.uniform(0.5, 1.5, (n_components, d)) ** 2
    if covariance_type == "spherical":
        variances[:] = variances[:, :1]
    covariances = variances[:, :, None] * np.eye(d)
    if covariance_type in ("full", "tied"):
        axes = np.linalg.qr(rng.standard_normal((n_components, d, d)))[0]
        covariances = axes @ covariances @ axes.transpose(0, 2, 1)
        covariances = (covariances + covariances.transpose(0, 2, 1)) / 2
    if covariance_type == "tied":
        covariances[:] = covariances[0]
    return np.full(n_components, 1 / n_components), means, covariances


def draw(rng, n, weights, means, covariances):
    labels = rng.choice(len(weights), n, p=weights)
    X = rng.standard_normal((n, means.shape[1]))
    for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        X[labels == k] = mean + X[labels == k] @ np.linalg.cholesky(covariance).T
    return X, labels


def clusters(seed, n, d, n_components, covariance_type="full", spread=6.0):
    rng = np.random.default_rng(seed)
    return draw(rng, n, *random_parameters(rng, n_components, d, covariance_type, spread))


def uneven_mixture(seed):
    """2..20 columns and components, with uneven weights, sizes and shapes. Returns X, labels."""
    rng = np.random.default_rng(seed)
    d, n_components = rng.integers(2, 21, 2)
    spread = rng.uniform(4, 9) * n_components ** (1 / d)
    _, means, covariances = random_parameters(rng, n_components, d, spread=spread)
    stretches = np.eye(d) + rng.normal(0, 0.4 / np.sqrt(d), covariances.shape)
    covariances = stretches @ covariances @ stretches.transpose(0, 2, 1)
    covariances *= rng.lognormal(0, 0.7, (n_components, 1, 1))
    sizes = 4 * (d + 1) + 300 * n_components * rng.dirichlet(np.ones(n_components))
    return draw(rng, int(sizes.sum()), sizes / sizes.sum(), means, covariances)


def with_blanks(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def compact(covariances, covariance_type):
    """(K, d, d) matrices in the shape that scikit-learn uses for the type."""
    diagonals = covariances.diagonal(axis1=1, axis2=2)
    shapes = {"tied": covariances[0], "diag": diagonals, "spherical": diagonals[:, 0]}
    return shapes.get(covariance_type, covariances).copy()


def full_start(weights, means, covariances, covariance_type):
    """The three *_init arguments."""
    precisions = np.linalg.inv(covariances)
    precisions = compact((precisions + precisions.transpose(0, 2, 1)) / 2, covariance_type)
    return {"weights_init": weights, "means_init": means, "precisions_init": precisions}


def sheets(seed, n=900, d=40, k=3, rank=3, apart=12.0):
    """Rows near k flats, with their labels and residual variances."""
    rng = np.random.default_rng(seed)
    means, loadings = rng.normal(0, apart / (2 * d) ** 0.5, (k, d)), rng.normal(size=(k, rank, d))
    y, residuals = rng.integers(k, size=n), rng.uniform(0.3, 2, d)
    signal = means[y] + np.einsum("nq,nqd->nd", rng.normal(size=(n, rank)), loadings[y])
    return signal + rng.normal(size=(n, d)) * np.sqrt(residuals), y, residuals
