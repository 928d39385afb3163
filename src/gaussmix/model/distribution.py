"""A mixture as a probability distribution."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from gaussmix._numba.jit import compiled, unless_brief
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.linalg import unsigned
from gaussmix.model.statistics import Array, diagonals

_STRIP = 256

IMPOSSIBLE = 1e4  # a squared distance


def sampler(
    mixture: Mixture | LowRankMixture,
) -> Callable[[Array, Array, np.random.Generator], None]:
    """A function that writes independent rows, and the component of each."""
    if isinstance(mixture, LowRankMixture):
        return mixture.fill
    weights, means, covariances = mixture[:3]
    factors = np.sqrt(covariances) if mixture.shape[1] == 1 else np.linalg.cholesky(covariances)
    bounds, transposed = weights.cumsum(), factors if mixture.shape[1] == 1 else factors.mT.copy()

    def write(rows: Array, labels: Array, rng: np.random.Generator) -> None:
        place = unless_brief(_place, len(rows) * (len(means) + 3 * factors[0].size))
        place(
            bounds, means, transposed, rng.random(len(rows)), rng.standard_normal(out=rows), labels
        )

    return write


def conditional(mixture: Any, given: Array, point: Array, targets: Array) -> Any:
    if isinstance(mixture, LowRankMixture):
        return mixture.conditional(given, point, targets)
    return Regression.of(mixture, given, targets).given(point)


def sharp_conditional(floored: Any, sharp: Any, given: Array, point: Array, targets: Array) -> Any:
    """With the slopes of a mixture without floors, and no weight where it rules `point` out.

    Its densities serve for no more than that, since it overstates a repeated value's.
    """
    if not (possible := sharp.marginal(given).distances_from(point) < IMPOSSIBLE).any():
        return conditional(floored, given, point, targets)
    inputs = floored.marginal(given)
    scores = np.where(possible, inputs.constants - inputs.distances_from(point) / 2, -np.inf)
    return conditional(sharp, given, point, targets).reweighted(scipy.special.softmax(scores))


@functools.partial(compiled, allocates=False, fastmath=False)  # the same bits as uncompiled
def _place(
    bounds: Array, means: Array, factors: Array, uniforms: Array, rows: Array, labels: Array
) -> None:
    """Move each row of standard normals to the component that its uniform picks."""
    n_components, height, d = factors.shape
    for i in range(len(rows)):
        row, mark, k = rows[i], uniforms[i] * bounds[-1], 0
        for other in range(unsigned(n_components - 1)):  # A search would mispredict its branches.
            k += bounds[other] <= mark
        labels[i] = k
        for j in range(d - 1, -1, -1):
            normal, factor = row[j], factors[k, j if height > 1 else 0]
            row[j] = means[k, j] + factor[j] * normal
            for later in range(unsigned(j + 1), unsigned(height)):
                row[later] += factor[later] * normal


class Regression(NamedTuple):
    """Under each component, the targets are linear in the given columns, plus Gaussian error."""

    inputs: Mixture  # the marginal of the given columns
    means: Array  # (K, targets)
    slopes: Array  # (K, given, targets)
    residuals: Array  # (K, targets, targets), or their diagonals

    @classmethod
    def of(cls, mixture: Mixture, given: Array, targets: Array) -> Self:
        inputs, (_, means, residuals, *_) = mixture.marginal(given), mixture.marginal(targets)
        if mixture.shape[1] == 1 or not len(given):
            return cls(inputs, means, np.zeros((len(means), len(given), len(targets))), residuals)
        whitened = inputs.whiteners @ mixture.covariances[:, given][:, :, targets]
        explained = whitened.swapaxes(1, 2) @ whitened
        residuals = residuals - (explained + explained.swapaxes(1, 2)) / 2
        return cls(inputs, means, inputs.whiteners.swapaxes(1, 2) @ whitened, residuals)

    def given(self, point: Array) -> Mixture:
        """The targets' mixture where the given columns have these values."""
        scores = self.inputs.constants - self.inputs.distances_from(point) / 2
        means = self.means + np.einsum("kg,kgt->kt", point - self.inputs.means, self.slopes)
        return Mixture.of(scipy.special.softmax(scores), means, self.residuals)

    def write_mean_and_sd(self, rows: Array, shares: Array, out: Array) -> None:
        """Fill (n, 1 or 2, targets), from the rows and their responsibilities under `inputs`."""
        rows = np.require(rows, float, ("C", "W"))
        slopes = np.ascontiguousarray(self.slopes.mT)
        variances = np.array(diagonals(self.residuals), order="C")
        mix = unless_brief(_mix_regressions, 3 * len(rows) * (slopes.size + 2 * self.means.size))
        mix(rows, shares, self.inputs.means, self.means, slopes, variances, out)


@compiled
def _mix_regressions(
    rows: Array,
    shares: Array,
    origins: Array,
    means: Array,
    slopes: Array,
    variances: Array,
    out: Array,
) -> None:
    n_components, n_targets, n_given = slopes.shape
    # A few hundred rows at a time, transposed, so that the innermost loops run along the rows.
    columns, predictions = np.empty((n_given, _STRIP)), np.empty((n_components, _STRIP))
    mean, variance = np.empty(_STRIP), np.empty(_STRIP)
    for start in range(0, len(rows), _STRIP):
        strip, own, results = rows[start:], shares[start:], out[start:]
        count = unsigned(min(_STRIP, len(strip)))
        for g in range(n_given):
            for i in range(count):
                columns[g, i] = strip[i, g]
        for t in range(n_targets):
            mean[:], variance[:] = 0.0, 0.0
            for k in range(n_components):
                prediction = predictions[k]
                prediction[:] = means[k, t]
                for g in range(n_given):
                    slope, origin = slopes[k, t, g], origins[k, g]
                    for i in range(count):
                        prediction[i] += slope * (columns[g, i] - origin)
                for i in range(count):
                    mean[i] += own[i, k] * prediction[i]
            for i in range(count):
                results[i, 0, t] = mean[i]
            if out.shape[1] == 1:
                continue
            for k in range(n_components):
                for i in range(count):
                    variance[i] += own[i, k] * (
                        variances[k, t] + (predictions[k, i] - mean[i]) ** 2
                    )
            for i in range(count):
                results[i, 1, t] = np.sqrt(variance[i])


def cdf(mixture: Mixture, x: Array) -> Array:
    """Of a mixture with one column."""
    result = np.zeros(x.shape)
    for weight, mean, scale in zip(
        mixture.weights, mixture.means.flat, mixture.whiteners.flat, strict=True
    ):
        result += weight * scipy.special.ndtr((x - mean) * scale)
    return np.minimum(result, 1.0)


def ppf(mixture: Mixture, q: Array) -> Array:
    """The inverse of `cdf`, by bisection between the components' own quantiles."""
    upper = q > 0.5
    result, mirrored = np.empty(q.shape), mixture._replace(means=-mixture.means)
    # The upper half is the mirror image's lower half, where the probabilities keep their digits.
    result[~upper], result[upper] = (
        _lower_ppf(mixture, q[~upper]),
        -_lower_ppf(mirrored, 1 - q[upper]),
    )
    return result


def _lower_ppf(mixture: Mixture, q: Array) -> Array:
    z, low, high = scipy.special.ndtri(q), np.full(q.shape, np.inf), np.full(q.shape, -np.inf)
    for mean, scale in zip(mixture.means.flat, mixture.whiteners.flat, strict=True):
        low, high = np.minimum(low, mean + z / scale), np.maximum(high, mean + z / scale)
    for _ in range(64):
        middle = (low + high) / 2
        below = cdf(mixture, middle) < q
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return high
