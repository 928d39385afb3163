"""A whole fit of a classifier."""

from collections.abc import Sequence

import numpy as np

from gaussmix._blas import one_thread
from gaussmix.engines.base import Engine
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import progress_bar
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.tasks.classes.chosen import fit_for_prediction
from gaussmix.fitting.tasks.classes.named import fit_as_named
from gaussmix.fitting.tasks.classes.rows import ClassPlan
from gaussmix.model.composite import FittedClassifier
from gaussmix.model.statistics import Array


def fit_classifier(
    engine: Engine,
    classes: Array,
    plans: Sequence[ClassPlan],
    unknown: Engine | None,
    priors: Array | None,
    settings: Settings,
    rng: np.random.Generator,
    verbose: int = 0,
) -> FittedClassifier:
    """`engine` has all the rows, and `unknown` any unlabelled ones."""
    whole, calibration = DataProfile(engine, (1, 1, engine.n_columns), rng), None
    with progress_bar("Fitting", bool(verbose)) as report:
        if all(plan.covariance_type == "auto" for plan in plans):
            with one_thread():
                found = fit_for_prediction(whole, plans, unknown, settings, rng, report)
            mixtures, calibration = found
        else:
            mixtures = fit_as_named(whole, plans, unknown, priors, settings, rng, report)
    totals = np.array([mixture.n_rows for mixture in mixtures])
    priors = totals / totals.sum() if priors is None else priors
    return FittedClassifier(classes, priors, mixtures, calibration)
