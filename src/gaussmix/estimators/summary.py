"""Fitted models as plain text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len

from gaussmix.model.components.gaussian.mixture import Mixture
from gaussmix.model.statistics import diagonals

_COMPONENTS_PER_TABLE = 5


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


def describe_mixture(estimator: Any, clusters: Mixture, names: Sequence[str]) -> Summary:
    count = len(clusters.weights)
    heading = (
        f"{type(estimator).__name__}: {count} component{'s' * (count > 1)}, "
        f"{estimator.covariance_type} covariance"
    )
    if not getattr(estimator, "converged_", True):
        heading += " (not converged)"
    used = np.flatnonzero(clusters.weights >= 0.99 / getattr(estimator, "_n_rows", np.inf))
    if 0 < len(used) < count:
        heading += f"\n{count - len(used)} of them hold no rows, and are not shown."
    else:
        used = np.arange(count)
    if estimator.noise_weight_:
        heading += f"\n{100 * estimator.noise_weight_:.2g}% of the rows are background noise."
    sds, tables = np.sqrt(diagonals(clusters.covariances)), []
    for first in range(0, len(used), _COMPONENTS_PER_TABLE):
        shown = used[first : first + _COMPONENTS_PER_TABLE]
        rows = [
            ["cluster", *map(str, shown)],
            ["weight", *(f"{clusters.weights[k]:.3f}" for k in shown)],
        ]
        for j, name in enumerate(names):
            rows.append([name, *(mean_and_sd(clusters.means[k, j], sds[k, j]) for k in shown)])
        tables.append(aligned(rows))
    return Summary("\n\n".join([heading, *tables]))


def ranking_rows(results: Any, criterion: str, most: int) -> list[list[str]]:
    """A header and the top of a search's results. Families that coincide are shown once."""
    sound = results[results["status"] == "ok"]
    top = sound.drop_duplicates(["n_components", "n_parameters", "log_likelihood"]).head(most)
    rows = [
        ["rank", "K", "covariance", "log-likelihood", "parameters", criterion.upper(), "behind"]
    ]
    for rank, row in enumerate(top.to_dict("records"), 1):
        figures = row["log_likelihood"], row["n_parameters"], row[criterion]
        behind = row[criterion] - top[criterion].iloc[0]
        cells = map(format, (*figures, behind), (",.2f", ",.0f", ",.2f", ",.2f"))
        rows.append([str(rank), str(row["n_components"]), row["covariance_type"], *cells])
    return rows


def describe_ranking(results: Any, criterion: str, most: int = 6) -> str:
    heading = f"Best of {len(results)} models by {criterion.upper()} (lower is better)"
    if unsound := (results["status"] != "ok").sum():
        heading += f"; {unsound} were degenerate or had too few rows"
    return f"{heading}\n\n{aligned(ranking_rows(results, criterion, most))}"
