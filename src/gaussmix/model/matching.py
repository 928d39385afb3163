"""Naming clusters after known classes."""

from typing import Any

import numpy as np
import scipy

from gaussmix.model.statistics import Array


def match_labels(y_true: Any, y_pred: Any) -> Array:
    """Rename clusters to classes, one to one, so that as many rows as possible agree.

    Parameters
    ----------
    y_true, y_pred : array of shape (n,)
        Labels of any type.

    Returns
    -------
    array of shape (n,)
        `y_pred` in the terms of `y_true`. Each cluster left without a class gets a name of its
        own: the next integers for numeric classes, and otherwise text such as "cluster 3".
    """
    y_true, y_pred = np.asarray(y_true), np.asarray(y_pred)
    if y_true.ndim != 1 or y_true.shape != y_pred.shape:
        raise ValueError(
            f"The labels must be vectors of one length, not {y_true.shape} and {y_pred.shape}."
        )
    classes, truth = np.unique(y_true, return_inverse=True)
    clusters, found = np.unique(y_pred, return_inverse=True)
    table = np.bincount(found * len(classes) + truth, minlength=len(clusters) * len(classes))
    matched, partners = scipy.optimize.linear_sum_assignment(
        table.reshape(len(clusters), len(classes)), maximize=True
    )
    spare = np.setdiff1d(np.arange(len(clusters)), matched)
    names = classes[partners]
    if len(spare) and classes.dtype.kind in "biuf":
        names = np.append(names, int(np.nanmax(classes)) + 1 + np.arange(len(spare)))
    elif len(spare):
        prefix = "cluster "
        while any(str(name).startswith(prefix) for name in classes):
            prefix = "extra " + prefix
        names = np.append(names, [f"{prefix}{cluster}" for cluster in clusters[spare]])
    return names[np.argsort(np.append(matched, spare))][found]


def adjusted_rand_index(counts: Any) -> float:
    """Of two partitions, from the table of how many rows each pair of their groups shares."""
    groups = counts, counts.sum(0), counts.sum(1), counts.sum()
    both, left, right, pairs = (float(np.sum(n * (n - 1.0))) for n in groups)
    if both == left == right:
        return 1.0
    by_chance = left * right / pairs
    return (both - by_chance) / ((left + right) / 2 - by_chance)
