"""How often each cluster comes back in refits to resamples (Hennig, 2007), and how it overlaps."""

import numpy as np
import pandas as pd

from gaussmix.engines import queries
from gaussmix.fitting.inference.assignment import Assignment, confusion
from gaussmix.fitting.inference.refits import Refits
from gaussmix.model.fitted import Model
from gaussmix.model.statistics import Array
from gaussmix.model.summary import in_words

STABLE, OVERLAPPING, DOUBTFUL, UNSTABLE, UNTESTED = (
    "stable",
    "overlapping",
    "doubtful",
    "unstable",
    "too few rows",
)
_TRUSTED, _DOUBTED = 0.75, 0.6  # Hennig's limits on the mean Jaccard similarity
_LEAST_POSTERIOR = 0.7  # the usual one in latent class analysis
_MOST_ROWS = 100_000
# Of a check that nobody asked for.
_BRIEF_ROWS, _BRIEF_WORK, _BRIEF_REPLICATES = 5_000, 2e6, (5, 20)
_BRIEF_CLUSTERS = 80  # in all the refits together: each costs a start, however few the rows


def stability(rows: Assignment, n_replicates: int, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each cluster that has rows."""
    return _table(rows, Refits.of(rows, _MOST_ROWS, rng), n_replicates)


def brief_stability(rows: Assignment) -> pd.DataFrame:
    """From a bounded amount of work, and always the same resamples."""
    refits = Refits.of(rows, _BRIEF_ROWS, np.random.default_rng(0))
    affordable = min(_BRIEF_WORK / refits.work, _BRIEF_CLUSTERS / len(refits.used))
    return _table(rows, refits, int(np.clip(affordable, *_BRIEF_REPLICATES)))


def _table(rows: Assignment, refits: Refits, n_replicates: int) -> pd.DataFrame:
    labels, count = rows.labels[refits.positions], len(rows.groups)

    def similarities(refit: Model, factors: Array) -> Array:
        found = queries.ask(queries.predict, refit, refits.values)
        return _best_jaccard(labels, found, refits.weights * (factors > 0), count)

    jaccards = pd.DataFrame(refits.afresh(n_replicates, similarities))
    mixed = confusion(rows.labels, rows.probabilities, rows.weights)
    mixed /= np.where(rows.sizes > 0, rows.sizes, 1)[:, None]
    others = np.where(np.eye(count), -1, mixed)
    table = pd.DataFrame(
        {
            "size": rows.sizes,
            "jaccard": jaccards.mean(),
            "dissolved": (jaccards <= 0.5).sum() / jaccards.count(),
            "mean_posterior": mixed.diagonal(),
            "nearest": others.argmax(axis=1),
            "overlap": others.max(axis=1).clip(0),
        }
    ).rename_axis("cluster")
    jaccard, unsure = table["jaccard"], table["mean_posterior"] < _LEAST_POSTERIOR
    tests = jaccard.isna(), jaccard < _DOUBTED, jaccard < _TRUSTED, unsure
    table["verdict"] = np.select(tests, [UNTESTED, UNSTABLE, DOUBTFUL, OVERLAPPING], STABLE)
    table.attrs = {
        "n_replicates": len(jaccards),
        "n_rows": len(labels),
        "is_sample": refits.share < 0.999,
    }
    return table[rows.sizes > 0].reset_index()


def verdict(table: pd.DataFrame) -> str:
    """The table in a sentence or two."""
    faults = {
        UNSTABLE: "Not to be trusted: {} did not come back in refits to resamples of the rows.",
        DOUBTFUL: "Treat with caution: {} came back only in part.",
        OVERLAPPING: "Many rows of {} could as well belong to another.",
        UNTESTED: "There were too few rows of {} in the sample to tell.",
    }
    said = []
    for fault, words in faults.items():
        if named := table.loc[table["verdict"] == fault, "cluster"].tolist():
            said.append(
                words.format("the clusters" if len(named) == len(table) else in_words(named))
            )
    return " ".join(said) or "Every cluster came back in refits to resamples of the rows."


def _best_jaccard(labels: Array, found: Array, weights: Array, count: int) -> Array:
    """Of each cluster with its closest match, on the rows of a resample; NaN if it has none."""
    width = found.max() + 1
    both = np.bincount(labels * width + found, weights, count * width).reshape(count, width)
    sizes = both.sum(axis=1)
    either = sizes[:, None] + both.sum(axis=0) - both
    return np.where(sizes > 0, (both / np.where(either > 0, either, 1)).max(axis=1), np.nan)
