"""The table of fits that a paper reports: every K of one family, each at its own optimum."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gaussmix.engines import queries, threads
from gaussmix.fitting.inference.assignment import Assignment
from gaussmix.fitting.inference.refits import around, inner_rows, settings_of
from gaussmix.fitting.inference.size_test import MOST_SIMULATED_CELLS
from gaussmix.fitting.models import as_model
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.search import TOO_FEW_ROWS, Search
from gaussmix.fitting.tasks.clusters.again import Again
from gaussmix.model.arguments import AUTO
from gaussmix.model.clusters import FittedClustering
from gaussmix.model.criteria import REPORTED, Clarity
from gaussmix.model.fitted import Model
from gaussmix.model.ranking import OK, Ranking
from gaussmix.model.statistics import Array

Fits = Mapping[int, tuple[Model | None, str]]  # by size: a model if there is one, and its status

_COLUMNS = ["covariance_type", "log_likelihood", "n_parameters", *REPORTED, *Clarity._fields]


def sizes_tried(model: Model) -> list[int]:
    """With any below the best that an open-ended search stepped over."""
    own, asked = model.mixtures[0].n_components, model.unmapped.options.get("n_components")
    sizes = set(model.ranking.table["n_components"].tolist() if model.ranking else [own])
    return sorted(sizes.union(range(1, own) if AUTO.accepts(asked) else ()))


def fit_sizes(rows: Assignment, sizes: list[int], rng: np.random.Generator) -> Fits:
    """At its own size, the model stands for itself."""
    model, mixture = rows.model, rows.model.mixtures[0]
    if model.is_classifier or mixture.posterior or mixture.options.get("fixed"):
        raise ValueError(
            "A table of fits compares sizes by their likelihood, so it takes neither a classifier, "
            "a variational fit nor fixed parameters."
        )
    if abs((total := rows.weights.sum()) - mixture.n_rows) > 0.5:
        raise ValueError(
            "The table and the weights must be what the model was fitted to, but they count as "
            f"{total:,.0f} rows, not {mixture.n_rows:,.0f}."
        )
    found: dict[int, tuple[Model | None, str]] = dict.fromkeys(sizes, (None, TOO_FEW_ROWS))
    if isinstance(model, FittedClustering):
        again, own = Again(model, rows.rows, rng), mixture.n_components
        for size in sizes:
            if size != own and again.table.has_rows_for(size, mixture.covariance_type):
                found[size] = replace(again.of_size(size), options=model.options), OK
        model = model.with_clusters(own)
    elif sizes != [mixture.n_components]:
        engine = rows.rows.holding(inner_rows(model, rows.values), rows.weights)
        settings, family = settings_of(mixture), mixture.covariance_type
        profile = DataProfile(engine, settings.kind.shape(sizes[-1], engine.n_columns), rng)
        search = Search(profile, sizes, [family], "bic", settings, rng, lambda *_: None)
        search.run(thorough=True)
        for cell, fit in search.fits.items():
            em, status = search.grid.ems[cell.kind], search.verdicts[cell].status
            refit = None if fit.is_singular else around(model, as_model(em, fit, family, profile))
            found[cell.n_components] = refit, status
    return found | {mixture.n_components: (model, OK)}


def test_classes(
    null: FittedClustering, rows: Assignment, n_replicates: int, rng: np.random.Generator
) -> float:
    """The p-value of one class more. Every table goes through the same steps, as in `SizeTest`."""
    are_counts = rows.rows.weights_are == "counts"
    copies = rows.weights.round().astype(int) if are_counts else 1 * (rows.weights > 0)
    if copies.sum() * null.n_columns > MOST_SIMULATED_CELLS:
        raise ValueError(f"The test is limited to {MOST_SIMULATED_CELLS:,} cells: test a sample.")
    real = rows.values.repeat(copies, axis=0)
    weights = np.ones(len(real)) if are_counts else rows.weights.repeat(copies)

    def gain(values: Array, rng: np.random.Generator) -> float:
        again = Again(null, rows.rows.holding(values, weights), rng)
        smaller, larger = (again.best(null.n_clusters + more).fit.objective for more in (0, 1))
        return larger - smaller

    def simulated(rng: np.random.Generator) -> float:
        return gain(np.where(np.isnan(real), np.nan, queries.sample(null, len(real), rng)[0]), rng)

    observed, gains = gain(real, rng), list[float]()
    streams = threads.random_streams(rng, n_replicates)
    threads.for_each(simulated, streams, rows.rows.n_jobs, gains.append)
    return (1 + sum(each >= observed for each in gains)) / (1 + n_replicates)


def tabulate(rows: Assignment, fits: Fits) -> pd.DataFrame:
    family, cells, clarities = rows.model.mixtures[0].covariance_type, [], []
    for size, (model, status) in fits.items():
        found, clarity = None, Clarity()
        if model is not None:
            found = queries.criteria(model, rows.rows, classified=True)
            clarity = Clarity.of(queries.predict_proba(model, rows.rows), rows.weights)
        cells.append((size, family, found, status))
        clarities.append(clarity)
    table = pd.DataFrame(Ranking.of("bic", cells, clarities).table)
    return table[["n_components", *_COLUMNS, "status"]]
