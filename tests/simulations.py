"""Repeated experiments on known mixtures, for the tests and, at greater length, the benchmark."""

import numpy as np

from gaussmix import GaussianMixture, bootstrap, likelihood_ratio_test
from tests.generators import draw

TRUTH = (
    np.array([0.4, 0.6]),
    np.array([[0.0, 0.0], [3.5, 2.0]]),
    np.array([[[1.0, 0.3], [0.3, 0.8]], [[1.2, -0.4], [-0.4, 1.0]]]),
)


def fitted_tables(n_tables, n_rows):
    for seed in range(n_tables):
        X, _ = draw(np.random.default_rng(seed), n_rows, *TRUTH)
        yield GaussianMixture(2, random_state=seed).fit(X), X


def coverage(n_tables, n_replicates):
    """How often 95% intervals hold the true weights, means and covariances."""
    covered = []
    for model, X in fitted_tables(n_tables, 600):
        pairs = zip(bootstrap(model, X, n_replicates).intervals(), TRUTH, strict=True)
        covered.append([np.mean((low <= true) & (true <= high)) for (low, high), true in pairs])
    return np.mean(covered, axis=0)


def rejection_rate(n_tables, n_replicates, level):
    """How often the test rejects the true size."""
    tables = fitted_tables(n_tables, 200)
    return np.mean([likelihood_ratio_test(*pair, n_replicates).p_value <= level for pair in tables])
