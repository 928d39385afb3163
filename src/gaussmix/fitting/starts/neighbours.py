"""Groups of rows that chains of neighbours hold together: spectral clustering through landmarks.

On many columns a cluster is a long, thin sheet, which k-means cuts across (Chen and Cai, 2011).
"""

import numpy as np
import scipy

from gaussmix.fitting.starts.kmeans import Space

_LANDMARKS, _ROWS_EACH, _MOST_CELLS = 512, 4, 2**21
_LINKS, _DECAY = 5, 0.7  # from a row to its nearest landmarks
_STEPS = 5  # of a random walk, in which the differences within a group fade


def embedded(space: Space, count: int, rng: np.random.Generator) -> Space | None:
    """The rows in coordinates where so many groups would be round. None if they are too few."""
    (points, weights, *_), n = space, len(space.points)
    size = min(
        max(min(_LANDMARKS, _MOST_CELLS // points.shape[1]), 2 * _LINKS * count), n // _ROWS_EACH
    )
    if size < _LINKS * count:
        return None
    landmarks = points[rng.choice(n, size, replace=False)]
    space.cells(landmarks)  # One pass averages away some of each landmark's noise.
    # By rank: weights by distance would let any tight handful of rows pass for a cluster.
    strengths, nearest = np.tile(_DECAY ** np.arange(_LINKS), n), space.nearest(landmarks, _LINKS)
    links = scipy.sparse.csr_array(
        (strengths, nearest.ravel(), _LINKS * np.arange(n + 1)), (n, size)
    )
    links = links.multiply(np.maximum(weights @ links, 1e-300) ** -0.5).tocsr()
    shared = (links.T @ links.multiply(weights[:, None])).toarray()
    values, vectors = scipy.linalg.eigh(shared, subset_by_index=(size - 2 * count, size - 1))
    coordinates = links @ vectors * (values / values[-1]) ** _STEPS
    coordinates /= np.maximum(np.linalg.norm(coordinates, axis=1, keepdims=True), 1e-300)
    return Space(coordinates, weights, np.zeros(2 * count), np.ones(2 * count))
