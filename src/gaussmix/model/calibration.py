"""What held-out rows showed of a classifier: how sure it may be, and how far its rows stray."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from gaussmix.model.statistics import Array

USUAL_POWER = 3.0


class Calibration(NamedTuple):
    """A class that is g nats behind the best gets the odds (1 + slope g / power) ** −power.

    That is exp(−slope g) nearby and a power law far off, as if the tails were Student's.
    """

    slope: float
    power: float
    # The remoteness that half of new rows exceed, a quarter, and so on. The last ratio continues.
    remoteness: Array

    def limits(self, d: int, rate: float) -> Array:
        """(d + 1,): the squared distance that a new row exceeds at this rate, by observed cells."""
        logs, place = np.log(self.remoteness), -np.log2(rate) - 1
        beyond = max(0.0, place - len(logs) + 1) * (logs[-1] - logs[-2])
        within = np.interp(place, np.arange(len(logs)), logs) + np.log(min(1.0, 2 - 2 * rate))
        return yardsticks(d) * np.exp(min(within + beyond, 500.0))


def log_odds(xp: Any, scores: Any, slope: float, power: float) -> Any:
    """Of each class against the best, from log joint densities of shape (C, n)."""
    return -power * xp.log1p((xp.amax(scores, 0) - scores) * (slope / power))


def fit_odds(scores: Array, codes: Array, weights: Array) -> tuple[float, float]:
    """The likeliest slope and power, from the scores and the classes of held-out rows."""
    gaps, rows = scores.max(axis=0) - scores, np.arange(len(codes))
    usual = np.log([1.0, USUAL_POWER])

    def loss(logs: Array) -> tuple[float, Array]:
        slope, power = np.exp(logs)
        ratios = gaps * (slope / power)
        log_odds, by_slope = -power * np.log1p(ratios), -power * ratios / (1 + ratios)
        odds = np.exp(log_odds)
        errors = odds * (weights / (totals := odds.sum(axis=0)))
        errors[codes, rows] -= weights
        gradient = [(errors * by_slope).sum(), (errors * (log_odds - by_slope)).sum()]
        # A unit normal prior on the logs keeps both finite where no row was misplaced.
        cost = weights @ (np.log(totals) - log_odds[codes, rows])
        return cost + ((logs - usual) ** 2).sum() / 2, gradient + logs - usual

    found = scipy.optimize.minimize(
        loss, usual, jac=True, method="L-BFGS-B", bounds=[(-12, 12)] * 2
    )
    slope, power = np.exp(found.x).tolist()
    return slope, power


def yardsticks(d: int) -> Array:
    """The unit of remoteness for each number of observed cells: a Gaussian's 99th percentile."""
    return scipy.special.chdtri(np.arange(d + 1).clip(1), 0.01)


def halvings(values: Array, weights: Array) -> Array:
    """The quantiles as far as some 2√n rows lie beyond, and then a Pareto tail (Hill 1975)."""
    order = np.argsort(-values, kind="stable")
    logs, beyond = np.log(values[order].clip(1e-6)), np.cumsum(weights[order]) / weights.sum()
    rates = 0.5 ** np.arange(1, max(2, round(np.log2(len(values)) / 2)))
    knots = np.interp(rates, beyond, logs)
    excess = weights[order] @ (logs - knots[-1]).clip(0) / (weights.sum() * rates[-1])
    return np.exp(np.append(knots, knots[-1] + excess * np.log(2)))
