"""The best mixture among some sizes and covariance types, as a value."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.fit import Procedure, Settings
from gaussmix.fitting.models import as_model
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import progress_bar, watching_runs
from gaussmix.fitting.selection.grid import Cell
from gaussmix.fitting.selection.search import Selection, Verdict
from gaussmix.fitting.starts.given import Given
from gaussmix.model.arguments import check_model_size
from gaussmix.model.components.gaussian.families import NAMES, Family
from gaussmix.model.fitted import OK, FittedMixture, FittedSearch, Ranking

_FIGURES = "log_likelihood", "n_parameters", "aic", "bic", "icl"


class NoSoundModel(ValueError):
    """Every cell of a search is degenerate or has too few rows."""


def largest_shape(
    engine: Engine, sizes: Sequence[int], types: Sequence[str]
) -> tuple[int, int, int]:
    """Of the covariances in a search. The sample is sized for it."""
    n_rows, d = engine.extent.n_rows, engine.n_columns
    families = [f for f in map(Family.named, types) if f.total_rows_needed(d) <= 2 * n_rows]
    count = min(max(sizes), n_rows)
    shape = max((f.matrix_shape(count, d) for f in families), default=(count, 1, d))
    check_model_size(shape)
    return shape


def search(
    profile: DataProfile,
    sizes: Sequence[int],
    types: Sequence[str],
    criterion: str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: int = 0,
) -> FittedSearch:
    d = profile.engine.n_columns
    grid = {
        (size, name): Cell(size, Family.named(name).simplest_equal(size, d))
        for size in sizes
        for name in types
    }
    with progress_bar("Searching", bool(verbose)) as report:
        selection = Selection(profile, grid.values(), settings, criterion, rng)
        winner = selection.run(report)
    if winner is None:
        raise NoSoundModel(
            "No model in the grid can be fitted: each is degenerate or has too few rows. "
            "Include fewer components or simpler covariance types."
        )
    name = next(name for (_, name), cell in grid.items() if cell == winner)
    verdicts = {key: selection.verdicts[cell] for key, cell in grid.items()}
    return FittedSearch(
        as_model(selection.fits[winner], name, profile), _ranking(verdicts, criterion)
    )


def fit_or_search(
    engine: Engine,
    profile_for: Callable[[tuple[int, int, int]], DataProfile],
    sizes: Sequence[int],
    covariance_type: str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: int = 0,
) -> FittedMixture:
    """The mixture inside another model. Several sizes, or the type "auto", are searched by BIC."""
    sizes, is_auto = sorted(set(map(int, sizes))), covariance_type == "auto"
    if len(sizes) > 1 or is_auto:
        types = NAMES if is_auto else [covariance_type]
        profile = profile_for(largest_shape(engine, sizes, types))
        try:
            return search(profile, sizes, types, "bic", settings, rng, verbose).best
        except NoSoundModel:  # Few rows: what was asked for stands, and the guards make it fit.
            sizes = [min(sizes[0], engine.extent.n_rows)]
            covariance_type = "diag" if is_auto else covariance_type
    settings = replace(settings, n_components=sizes[0], family=Family.named(covariance_type))
    shape = settings.family.matrix_shape(sizes[0], engine.n_columns)
    check_model_size(shape)
    profile = profile_for(shape)
    with watching_runs(verbose) as watch:
        fit = Procedure(profile, settings, rng, watch).fit(Given())
    return as_model(fit, covariance_type, profile)


def _ranking(verdicts: dict[tuple[int, str], Verdict], criterion: str) -> Ranking:
    names = "n_components", "covariance_type", *_FIGURES, "status"
    rows = [
        (*key, *(getattr(found, figure, np.nan) for figure in _FIGURES), status)
        for key, (status, found, _) in verdicts.items()
    ]
    score = names.index(criterion)
    rows.sort(key=lambda row: row[score] if row[-1] == OK else np.inf)
    return Ranking(criterion, dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
