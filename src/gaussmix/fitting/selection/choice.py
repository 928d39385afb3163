"""The best mixture among some sizes and covariance types, as a value."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gaussmix.engines.base import Engine, Output
from gaussmix.fitting.fit import Fitter
from gaussmix.fitting.models import as_model
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import progress_bar, watching_runs
from gaussmix.fitting.selection.grid import Cell
from gaussmix.fitting.selection.search import FIRST_SIZES, TOO_FEW_ROWS, Search, Verdict
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.starts.given import Given
from gaussmix.model.arguments import check_model_size
from gaussmix.model.components.gaussian.families import NAMES
from gaussmix.model.components.kinds import kind_named
from gaussmix.model.composite import FittedSearch
from gaussmix.model.criteria import Clarity
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.ranking import Ranking


class NoSoundModel(ValueError):
    """Every cell of a search is degenerate or has too few rows."""


def largest_shape(
    engine: Engine, sizes: Sequence[int] | None, types: Sequence[str]
) -> tuple[int, int, int]:
    """Of the covariances in a search. The sample is sized for it."""
    n_rows, d = engine.extent.n_rows, engine.n_columns
    kinds = [kind for kind in map(kind_named, types) if kind.rows_needed(d)[1] <= 2 * n_rows]
    count = min(max(sizes or FIRST_SIZES), n_rows)
    shape = max((kind.shape(count, d) for kind in kinds), default=(count, 1, d))
    check_model_size(shape)
    return shape


def search(
    profile: DataProfile,
    sizes: Sequence[int] | None,
    types: Sequence[str],
    criterion: str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: int = 0,
    reported: bool = False,
    thorough: bool = False,
) -> FittedSearch:
    """A `reported` ranking has each cell's `Clarity`. If `thorough`, losers are fitted in full."""
    with progress_bar("Searching", bool(verbose)) as report:
        done = Search(profile, sizes, types, criterion, settings, rng, report)
        winner = done.run(thorough)
    if winner is None:
        raise NoSoundModel(
            "No model in the grid can be fitted: each is degenerate or has too few rows. "
            "Include fewer components or simpler covariance types."
        )
    first, verdicts = sizes or FIRST_SIZES, {}
    for size in sorted({*first, *(cell.n_components for cell in done.verdicts)}):
        for name in types:
            if (cell := done.cell(size, name)) in done.verdicts or size in first:
                verdicts[size, name] = done.verdicts.get(cell, Verdict(TOO_FEW_ROWS))
    name = next(name for size, name in verdicts if done.cell(size, name) == winner)
    clarity = _clarities(done) if reported else {}
    ranked = sorted(verdicts, key=lambda key: verdicts[key].score)
    cells = [(*key, verdicts[key].criteria, verdicts[key].status) for key in ranked]
    return FittedSearch(
        as_model(done.grid.ems[winner.kind], done.fits[winner], name, profile),
        Ranking.of(criterion, cells, [clarity.get(done.cell(*key), Clarity()) for key in ranked]),
    )


def fit_or_search(
    engine: Engine,
    profile_for: Callable[[tuple[int, int, int]], DataProfile],
    sizes: Sequence[int] | None,
    covariance_type: str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: int = 0,
) -> FittedMixture:
    """The mixture inside another model. Several sizes, or the type "auto", are searched by BIC."""
    sizes, is_auto = sizes and sorted(set(map(int, sizes))), covariance_type == "auto"
    if sizes is None or len(sizes) > 1 or is_auto:
        types = NAMES if is_auto else [covariance_type]
        profile = profile_for(largest_shape(engine, sizes, types))
        try:
            return search(profile, sizes, types, "bic", settings, rng, verbose).best
        except NoSoundModel:  # Few rows: what was asked for stands, regularised.
            sizes = [min(sizes[0] if sizes else 1, engine.extent.n_rows)]
            covariance_type = "diag" if is_auto else covariance_type
    settings = replace(
        settings, n_components=sizes[0], kind=kind_named(covariance_type, settings.rank)
    )
    shape = settings.kind.shape(sizes[0], engine.n_columns)
    check_model_size(shape)
    profile = profile_for(shape)
    with watching_runs(verbose) as watch:
        fitter = Fitter(profile, settings, rng, watch)
        return as_model(fitter.em, fitter.fit(Given()), covariance_type, profile)


def _clarities(done: Search) -> dict[Cell, Clarity]:
    rows, weights = done.profile.sample, done.profile.rows[1]
    return {
        cell: Clarity.of(rows.evaluate(fit.components, Output.RESPONSIBILITIES), weights)
        for cell, fit in done.fits.items()
        if not fit.is_singular
    }
