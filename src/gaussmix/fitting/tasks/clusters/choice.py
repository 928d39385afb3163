"""From many mixtures, one and a cut of its tree. docs/clusters.md gives the measurements."""

from collections.abc import Sequence

import numpy as np
import scipy

from gaussmix.fitting.tasks.clusters.candidates import Candidate, by_bic
from gaussmix.fitting.tasks.clusters.valleys import DEEPEST, numbers_of
from gaussmix.model.matching import adjusted_rand_index

_N_AVERAGED = 8  # mixtures. Each ripples over flat ground, but in its own places.
_RIPPLE = 0.2  # nats that are left of that
_CHANCE = 3.0  # a valley's cost, which is like a z-score
_CLEAR = 2.5  # nats. A deeper valley makes its two sides no more surely clusters.
_LEAST_LEAK = 0.1  # times the squared reach of a link, since short links seldom cross any cut
_MOST_LEAK = 0.2  # of its links, for a group to count as a cluster
_FINER = 0.25  # Groups nest, and the widest gap is usually that of the coarsest.
_ALIKE, _AGREED = 0.95, 1.2  # an adjusted Rand index, and what it adds to a gap
_FEWEST_FOR_A_HULL = 500  # rows. Around fewer it is tight enough to beat any mixture.
_AS_GOOD = 1.05


def best_for(candidates: Sequence[Candidate], n_clusters: int) -> Candidate:
    """If BIC asks for no more components than there are clusters, each is one."""
    plain = [each for each in candidates if each.size == n_clusters]
    if plain and min(candidates, key=by_bic).size <= n_clusters:
        return min(plain, key=by_bic)
    cuts = _cuts(candidates, n_clusters)
    least = min(cuts.values())
    return min((each for each, cut in cuts.items() if cut <= _AS_GOOD * least), key=by_bic)


def count_clusters(candidates: Sequence[Candidate]) -> int:
    """Where one cluster more would have a far shallower valley, and part far more neighbours."""
    best, *others = sorted(candidates, key=by_bic)[:_N_AVERAGED]
    valleys = best.valleys_in([best, *others])
    depths, sizes = np.minimum(valleys.depths, DEEPEST), (valleys.sizes - 1).clip(0)
    if not ((depths - _RIPPLE) * np.sqrt(sizes) > _CHANCE).any() or _is_flat(best):
        return 1
    costs = np.sort(np.append(valleys._replace(depths=depths.clip(max=_CLEAR)).costs, 0))[::-1]
    counts = np.arange(2, 3 + max(1, int(np.sum(costs > _CHANCE))))
    leaks = np.maximum.accumulate([_worst_leak(candidates, k) for k in counts.tolist()])
    floor = _LEAST_LEAK * best.table.neighbours.reach**2
    gaps = np.diff(np.log((leaks + floor) / (costs[: len(counts)] + _CHANCE)))
    gaps += _FINER * np.log(counts[:-1])
    gaps += [_AGREED * (k == best.size or _agree(candidates, k)) for k in counts[:-1].tolist()]
    return int(counts[np.where(leaks[:-1] < _MOST_LEAK, gaps, -np.inf).argmax()])


def _is_flat(best: Candidate) -> bool:
    """Whether a uniform box or hull explains the numbers better, and no category has a say."""
    if not (numbers := best.table.numbers) or best.table.neighbours.has_categories:
        return False
    (values, weights), (lowest, highest, *_) = numbers.rows, numbers.extent
    sides = highest - lowest + np.sqrt(2 * np.pi * numbers.floors)  # with a step for rounding
    uniform = -(weights @ ~np.isnan(values)) @ np.log(sides)
    is_solid = not (numbers.extent.any_blank or len(numbers.relations.exact))
    if is_solid and len(sides) in (2, 3) and len(values) > _FEWEST_FOR_A_HULL:
        hull = scipy.spatial.ConvexHull((values - lowest) / sides, qhull_options="QJ")
        # A new row falls outside as often as an old one is a vertex (Efron 1965).
        volume = hull.volume / max(1 - len(hull.vertices) / len(values), 1e-9)
        uniform -= weights.sum() * np.log(min(volume, 1.0))
    return bool(uniform > numbers.engine.log_likelihood(numbers_of(best.fit.mixture))[0])


def _agree(candidates: Sequence[Candidate], count: int) -> bool:
    """Whether most of the next best cuts are the best one again. If not, the seed would decide."""
    cuts = _cuts(candidates, count)
    first, *others = (c.clusters(count) for c in sorted(cuts, key=cuts.__getitem__)[:4])
    tables = (np.bincount(first * count + each, minlength=count**2) for each in others)
    alike = [adjusted_rand_index(table.reshape(count, count)) > _ALIKE for table in tables]
    return 2 * sum(alike) > len(alike)


def _cuts(candidates: Sequence[Candidate], n_clusters: int) -> dict[Candidate, float]:
    return {c: c.leaks(n_clusters).sum() for c in candidates if c.size >= n_clusters}


def _worst_leak(candidates: Sequence[Candidate], n_clusters: int) -> float:
    cuts = _cuts(candidates, n_clusters)
    return min(cuts, key=cuts.__getitem__).leaks(n_clusters).max() if cuts else 1.0
