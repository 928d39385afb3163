"""From many mixtures, one and a cut of its tree. docs/clusters.md gives the measurements."""

from collections.abc import Sequence

import numpy as np

from gaussmix.fitting.tasks.clusters.candidates import Candidate, by_bic
from gaussmix.fitting.tasks.clusters.valleys import DEEPEST
from gaussmix.model.statistics import Array

_N_AVERAGED = 8  # mixtures. Each ripples over flat ground, but in its own places.
_RIPPLE, _SIGNIFICANT = 0.3, 5.0  # nats that are left of that; and as in `Valleys.costs`
_LEAST_COST, _LEAST_LEAK = 8.0, 0.003  # below these, a ratio is chance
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
    ranked = sorted(candidates, key=by_bic)
    _, depths, sizes = ranked[0].valleys_in(ranked[:_N_AVERAGED])
    if not ((np.minimum(depths, DEEPEST) - _RIPPLE) * np.sqrt(sizes) > _SIGNIFICANT).any():
        return 1
    costs = np.sort(np.append(ranked[0].valleys.costs, 0))[::-1]
    most = max(1, int(np.sum(costs > _LEAST_COST / 2)))
    leaks = np.maximum.accumulate([_worst_leak(candidates, k) for k in range(2, most + 3)])
    gaps = -_steps(costs[: most + 1] + _LEAST_COST) + _steps(leaks + _LEAST_LEAK)
    return 2 + int(gaps.argmax())


def _cuts(candidates: Sequence[Candidate], n_clusters: int) -> dict[Candidate, float]:
    return {c: c.leaks(n_clusters).sum() for c in candidates if c.size >= n_clusters}


def _worst_leak(candidates: Sequence[Candidate], n_clusters: int) -> float:
    cuts = _cuts(candidates, n_clusters)
    return min(cuts, key=cuts.__getitem__).leaks(n_clusters).max() if cuts else 1.0


def _steps(values: Array) -> Array:
    return np.diff(np.log(values))
