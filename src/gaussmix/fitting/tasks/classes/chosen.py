"""The default classifier: chosen and calibrated on held-out rows, and then fitted to them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.engines.base import Engine
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.progress import Report
from gaussmix.fitting.settings import Settings
from gaussmix.fitting.tasks.classes.folds import Estimate, Fold
from gaussmix.fitting.tasks.classes.named import fit_as_named
from gaussmix.fitting.tasks.classes.rows import ClassPlan, LabelledRows, normalised
from gaussmix.fitting.tasks.classes.sample import Sample
from gaussmix.fitting.tasks.classes.space import MILD, Shrinkage, Space
from gaussmix.fitting.tasks.classes.trial import Trial
from gaussmix.model.calibration import Calibration
from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.components.kinds import LOW_RANK
from gaussmix.model.fitted import FittedMixture
from gaussmix.model.statistics import Array
from gaussmix.model.tails import SMALLEST_CLUSTER

_SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_PATIENCE = 3  # sizes in a row that gain nothing
_PASSES_WITH_BLANKS = 3


class Choice(NamedTuple):
    cost: float
    trial: Trial
    shrinkage: Shrinkage

    @classmethod
    def of(cls, estimates: Sequence[Estimate], start: Shrinkage) -> "Choice":
        shrinkage = (trial := Trial(estimates)).descend(start)
        return cls(trial.cost(shrinkage), trial, shrinkage)


def fit_for_prediction(
    table: DataProfile,
    plans: Sequence[ClassPlan],
    unknown: Engine | None,
    settings: Settings,
    rng: np.random.Generator,
    report: Report,
) -> tuple[list[FittedMixture], Calibration | None]:
    parts = [plan.rows for plan in plans] + ([] if unknown is None else [unknown])
    sample, totals = Sample.of(parts, len(plans), rng), [part.extent.total_weight for part in parts]
    far = sample.far_rows(table) & (settings.noise is not False)
    far_shares, sample = sample.shares_of(far), sample.take(~far)
    noises = [table.noise(max(s, 1 / (1 + n))) for s, n in zip(far_shares, totals, strict=True)]

    folds = _folds(sample, table.engine, len(plans), rng)
    best = _best_size(folds, plans, rng, report)
    rivals = _rivals(best, plans, settings, rng, report)
    best = min([*rivals, best], key=lambda choice: choice.cost)

    fold, _, owners, has_unlabelled = best.trial.whole
    used = [*parts[: len(plans)], unknown if has_unlabelled else None]
    rows = LabelledRows(used, owners, () if settings.noise is False else noises)
    n_passes = _PASSES_WITH_BLANKS if table.extent.any_blank else int(Sample.leaves_out(parts))
    mixture = _on_all_rows(best, rows, n_passes, settings.reg_covar or 0.0)
    if has_unlabelled:
        totals = (table.total * np.bincount(owners, mixture.weights)).tolist()

    kind = "tied" if best.shrinkage.pooling == np.inf else "full"
    mixtures = [
        FittedMixture(
            normalised(mixture.take(owners == code)),
            kind if fold.space.axes is None else LOW_RANK,
            noises[code] if far_shares[code] or settings.noise is True else None,
            n_rows=totals[code],
        )
        for code in range(len(plans))
    ]
    observed = np.count_nonzero(~np.isnan(sample.values), axis=1)
    return mixtures, best.trial.calibration(best.shrinkage, observed, table.engine.n_columns)


def _folds(sample: Sample, like: Engine, n_classes: int, rng: np.random.Generator) -> list[Fold]:
    """In the space where one component a class predicts best. The first holds nothing out."""
    rows = like.holding(sample.values.astype(like.dtype, copy=False), sample.weights)
    dealt = sample.folds
    held = [np.zeros(len(dealt), bool), *(dealt == fold for fold in np.unique(dealt[dealt >= 0]))]

    def folds_in(space: Space) -> list[Fold]:
        scaled = sample._replace(values=space.scaled(sample.values))
        return [Fold(scaled, space, mask, n_classes, like.n_jobs) for mask in held]

    def loss(folds: list[Fold]) -> float:
        trial = Trial([fold.fit(fold.k_means([1] * n_classes, rng)) for fold in folds])
        return trial.loss(MILD)

    spaces = Space.candidates(DataProfile(rows, None, rng), sample, rng)
    return min(map(folds_in, spaces), key=loss) if len(spaces) > 1 else folds_in(spaces[0])


def _best_size(
    folds: Sequence[Fold], plans: Sequence[ClassPlan], rng: np.random.Generator, report: Report
) -> Choice:
    """The classes step up their sizes together, each as far as its rows allow."""
    rows_each = max(SMALLEST_CLUSTER, folds[0].points.shape[1] / 2)
    ladders = [
        sorted({min(size, rows.n_rows) for size in plan.sizes})
        if plan.sizes
        else [1, *(size for size in _SIZES if size * rows_each <= rows.n_rows)]
        for plan, rows in zip(plans, folds[0].classes, strict=True)
    ]
    leaders, shrinkage, last_gain = list[Choice](), MILD, 0
    for step in range(n_steps := max(map(len, ladders))):
        sizes = [ladder[min(step, len(ladder) - 1)] for ladder in ladders]
        report(step, n_steps, f"{sum(sizes)} components")
        choice = Choice.of([fold.fit(fold.k_means(sizes, rng)) for fold in folds], shrinkage)
        shrinkage = choice.shrinkage
        if not leaders or choice.cost < leaders[0].cost:
            leaders, last_gain = [choice], step
        if step - last_gain == _PATIENCE:
            break
    return leaders[0]


def _rivals(
    best: Choice,
    plans: Sequence[ClassPlan],
    settings: Settings,
    rng: np.random.Generator,
    report: Report,
) -> Iterator[Choice]:
    """Components that k-means cannot find in the labelled rows. The folds only refit them."""
    estimates, shrinkage = best.trial.estimates, best.shrinkage
    whole, *_ = folds = [each.fold for each in estimates]
    table = DataProfile(whole.rows(~whole.held), None, rng)
    plain = replace(settings, reg_covar=None, noise=False)

    def by_bic(kind: str, unknown: Engine | None) -> tuple[Mixture, Array]:
        classes = zip(plans, whole.classes, strict=True)
        own = [plan._replace(rows=rows, covariance_type=kind) for plan, rows in classes]
        found = fit_as_named(table, own, unknown, None, plain, rng, report)
        owners = np.repeat(np.arange(len(found)), [each.n_components for each in found])
        return Mixture.joined(*(each.components.dense() for each in found)), owners

    if whole.space.axes is None:  # Those that cross or nest need the rows for full matrices.
        mixture, owners = by_bic("full", None)
        if len(owners) > len(plans):
            yield Choice.of([fold.refit(mixture, owners) for fold in folds], MILD)
    if whole.unknown is not None:
        start = whole.partition(*by_bic("auto", whole.unknown))
        yield Choice.of([fold.fit(start) for fold in folds], shrinkage)
        starts = (e.fold.partition(e.mixture(shrinkage), e.owners) for e in estimates)
        yield Choice.of(list(map(Fold.fit, folds, starts)), shrinkage)


def _on_all_rows(choice: Choice, rows: LabelledRows, n_passes: int, reg_covar: float) -> Mixture:
    """A mixture of the columns. It is shrunk just as much as the one that was calibrated."""
    space, moments = choice.trial.whole.fold.space, choice.trial.whole.moments
    mixture = space.lifted(*space.estimate(moments, choice.shrinkage), reg_covar)
    for _ in range(n_passes):
        moments = space.moments(rows.e_step(mixture), mixture).scaled_to(moments.counts.sum())
        mixture = space.lifted(*space.estimate(moments, choice.shrinkage), reg_covar)
    return mixture
