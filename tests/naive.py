"""A slow, obvious oracle. It imports nothing from the package."""

import numpy as np


def log_joint(X, weights, means, covariances):
    """log(weight × density of the observed cells), for each row and component."""
    result = np.empty((len(X), len(weights)))
    for i, row in enumerate(X):
        seen = ~np.isnan(row)
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            block, gap = covariance[np.ix_(seen, seen)], (row - mean)[seen]
            distance = gap @ np.linalg.solve(block, gap)
            result[i, k] = -0.5 * (distance + np.linalg.slogdet(2 * np.pi * block)[1])
    return result + np.log(weights)


def distances(X, means, covariances):
    """Squared Mahalanobis distances of the observed cells, for each row and component."""
    ones, at_mean = np.ones(len(means)), np.where(np.isnan(X), np.nan, 0.0)
    peaks = log_joint(at_mean, ones, np.zeros_like(means), covariances)
    return 2 * (peaks - log_joint(X, ones, means, covariances))


def log_density(X, *parameters):
    return np.logaddexp.reduce(log_joint(X, *parameters), axis=1)


def responsibilities(X, *parameters):
    return np.exp(log_joint(X, *parameters) - log_density(X, *parameters)[:, None])


def complete(row, mean, covariance):
    """The conditional mean and covariance of row − mean, given the observed cells."""
    blank = np.isnan(row)
    gap, spread = row - mean, np.zeros_like(covariance)
    cross = covariance[np.ix_(~blank, blank)]
    slopes = np.linalg.solve(covariance[np.ix_(~blank, ~blank)], cross).T
    gap[blank] = slopes @ gap[~blank]
    spread[np.ix_(blank, blank)] = covariance[np.ix_(blank, blank)] - slopes @ cross
    return gap, spread


def e_step(X, row_weights, weights, means, covariances, hard=False):
    """Counts, sums and squares about the given means, and the log-likelihood."""
    joint = log_joint(X, weights, means, covariances)
    scores = joint.max(axis=1) if hard else np.logaddexp.reduce(joint, axis=1)
    shares = np.eye(len(weights))[joint.argmax(axis=1)] if hard else np.exp(joint - scores[:, None])
    shares *= row_weights[:, None]
    sums, squares = np.zeros_like(means), np.zeros_like(covariances)
    for row, row_shares in zip(X, shares, strict=True):
        for k, share in enumerate(row_shares):
            gap, spread = complete(row, means[k], covariances[k])
            sums[k] += share * gap
            squares[k] += share * (np.outer(gap, gap) + spread)
    return shares.sum(axis=0), sums, squares, scores @ row_weights


def impute(X, weights, means, covariances):
    shares = responsibilities(X, weights, means, covariances)
    components = list(zip(means, covariances, strict=True))
    return np.array(
        [
            row_shares @ [mean + complete(row, mean, cov)[0] for mean, cov in components]
            for row, row_shares in zip(X, shares, strict=True)
        ]
    )
