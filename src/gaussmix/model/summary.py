"""Fitted models as plain text."""

import math
from collections.abc import Sequence

import numpy as np
from rich.cells import cell_len

from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.fitted import (
    FittedClassifier,
    FittedMixture,
    FittedSearch,
    FittedTransform,
    Model,
    Ranking,
)

_COMPONENTS_PER_TABLE, _MOST_RANKED = 5, 6


class Summary(str):
    """Text that shows as it prints, at a prompt or in a notebook too."""

    __slots__ = ()
    __repr__ = str.__str__


def decimals_for(spread: float, digits: int = 3) -> int:
    """The decimal places that show so many digits of a spread."""
    return max(0, digits - 1 - math.floor(math.log10(spread))) if spread > 0 else digits


def number(value: float, decimals: int) -> str:
    return f"{value:.5g}" if decimals > 8 or abs(value) >= 1e15 else f"{value:z,.{decimals}f}"


def mean_and_sd(mean: float, sd: float) -> str:
    return " ± ".join(number(value, decimals_for(sd)) for value in (mean, sd))


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table with its first column to the left and the others to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = (pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True))
        lines.append("   ".join([row[0] + pads[0], *rest]).rstrip())
    return "\n".join(lines)


def summarise(model: Model) -> Summary:
    """Any model's components, in the original units, after what there is to say of the whole."""
    parts = [_components(model, mixture) for mixture in model.mixtures]
    match model.unmapped:
        case FittedClassifier(classes=classes, priors=priors):
            described = zip(classes, priors, parts, strict=True)
            parts = [f"Class {name}, prior {p:.3f}\n{text}" for name, p, text in described]
        case FittedSearch(best=best, is_at_limit=True):
            parts.append(limit_note(best.n_components))
    if model.ranking:
        parts.insert(0, _ranking(model.ranking))
    if note := weights_note(model):
        parts.insert(0, note)
    if isinstance(model, FittedTransform) and (steps := _steps(model)):
        parts.insert(0, f"Fitted after {' and '.join(steps)}; shown in the original units.")
    return Summary("\n\n".join(parts))


def weights_note(model: Model) -> str:
    """How the weights of the training rows were read, if they had any."""
    reading, n_rows = model.mixtures[0].weights_are, sum(each.n_rows for each in model.mixtures)
    if reading == "relative":
        return f"The weights were read as relative: they stand for {n_rows:,.0f} rows in effect."
    return f"The weights were read as counts, of {n_rows:,.10g} rows in all." if reading else ""


def limit_note(size: int) -> str:
    return f"The best model has the most components tried, {size}: try more."


def ranking_rows(ranking: Ranking, most: int) -> list[list[str]]:
    """A header and the top of a search's results. Families that coincide are shown once."""
    name, sound = ranking.criterion, ranking.sound()
    rows = [["rank", "K", "covariance", "log-likelihood", "parameters", name.upper(), "behind"]]
    distinct: dict[tuple[float, ...], str] = {}
    for cell in sound:
        figures = cell["n_components"], cell["log_likelihood"], cell["n_parameters"], cell[name]
        distinct.setdefault(figures, cell["covariance_type"])
    for rank, ((size, *scores), family) in enumerate(list(distinct.items())[:most], 1):
        behind = scores[-1] - sound[0][name]
        cells = map(format, (*scores, behind), (",.2f", ",.0f", ",.2f", ",.2f"))
        rows.append([str(rank), str(size), family, *cells])
    return rows


def _ranking(ranking: Ranking) -> str:
    heading = f"Best of {ranking.n_models} models by {ranking.criterion.upper()} (lower is better)"
    if unsound := ranking.n_models - len(ranking.sound()):
        heading += f"; {unsound} were degenerate or had too few rows"
    return f"{heading}\n\n{aligned(ranking_rows(ranking, _MOST_RANKED))}"


def _steps(model: FittedTransform) -> list[str]:
    steps = [f"{scale} scaling"] if (scale := model.options.get("scale")) else []
    if model.projection.axes:
        steps.append(f"PCA to {model.inner.n_columns} of {model.n_columns} dimensions")
    return steps


def _components(model: Model, mixture: FittedMixture) -> str:
    count, weights = mixture.n_components, mixture.components.weights
    size = f"{count} component{'s' * (count > 1)}"
    heading = f"{mixture.kind}: {size}, {mixture.covariance_type} covariance"
    if isinstance(mixture.components, LowRankMixture):
        heading += f" of rank {mixture.components.rank}"
    if not mixture.converged:
        heading += " (not converged)"
    used = np.flatnonzero(weights >= 0.99 / mixture.n_rows)
    if 0 < len(used) < count:
        heading += f"\n{count - len(used)} of them hold no rows, and are not shown."
    else:
        used = np.arange(count)
    if mixture.noise_weight:
        heading += f"\n{100 * mixture.noise_weight:.2g}% of the rows are background noise."
    means, variances = model.means_of(mixture), model.variances_of(mixture)
    sds, tables = np.sqrt(variances), []
    for first in range(0, len(used), _COMPONENTS_PER_TABLE):
        shown = used[first : first + _COMPONENTS_PER_TABLE]
        rows = [["cluster", *map(str, shown)], ["weight", *(f"{weights[k]:.3f}" for k in shown)]]
        for j, name in enumerate([*model.names, *model.targets]):
            rows.append([name, *(mean_and_sd(means[k, j], sds[k, j]) for k in shown)])
        tables.append(aligned(rows))
    return "\n\n".join([heading, *tables])
