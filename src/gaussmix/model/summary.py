"""Fitted models as plain text."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from rich.cells import cell_len

from gaussmix.model.clusters import FittedClustering
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.encoding import IGNORED, KINDS, Column
from gaussmix.model.fitted import (
    FittedClassifier,
    FittedMixture,
    FittedSearch,
    FittedTransform,
    Model,
    Ranking,
)

_COMPONENTS_PER_TABLE, _MOST_RANKED, _MOST_PROFILED = 5, 6, 40
_WIDTH = 98
_NEARLY_ALL = 0.9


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
    if isinstance(model, FittedClustering):
        return Summary("\n\n".join(_clusters(model)))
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


def _clusters(model: FittedClustering) -> Iterator[str]:
    count, mixture, columns = model.n_clusters, model.numbers, model.encoding.columns
    heading = f"{model.kind}: {count} cluster{'s' * (count > 1)}"
    heading += f" of {mixture.n_components} components" * (mixture.n_components > count)
    heading += f", {mixture.covariance_type} covariance" * bool(mixture.n_columns)
    has_none = count == 1 and model.options.get("n_clusters") is None
    yield heading + "\nThe table shows no separate groups." * has_none
    yield column_models(model)
    profile = [
        ["cluster", *map(str, range(count))],
        ["weight", *map("{:.3f}".format, model.weights)],
    ]
    used = [j for j, column in enumerate(columns) if column.kind != IGNORED]
    profile += [row for j in used[:_MOST_PROFILED] for row in _profile(model, j)]
    for first in range(1, count + 1, _COMPONENTS_PER_TABLE):
        yield aligned([[row[0], *row[first : first + _COMPONENTS_PER_TABLE]] for row in profile])
    notes = ["Numbers are the model's medians and quartiles."] * bool(mixture.n_columns)
    if len(used) > _MOST_PROFILED:
        notes.append(f"These are the first {_MOST_PROFILED} of {len(used):,} columns.")
    if notes := notes + _defining_spikes(model):
        yield "\n".join(notes)


def column_models(model: FittedClustering) -> str:
    """A line for each kind of column."""
    found: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for name, column in zip(model.names, model.encoding.columns, strict=True):
        if name not in model.left_out:
            found[column.kind].append(name + _details(column))
    found[IGNORED] += [f"{name} ({reason})" for name, reason in model.left_out.items()]
    lines = ["Column models"]
    for kind, names in found.items():
        more = [f"and {len(names) - _MOST_PROFILED:,} more"] * (len(names) > _MOST_PROFILED)
        for i, name in enumerate(names[:_MOST_PROFILED] + more):
            if i and cell_len(lines[-1] + name) < _WIDTH:
                lines[-1] += f", {name}"
            else:
                lines.append(f"{kind * (not i):<11}{name}")
    return "\n".join(lines)


def _details(column: Column) -> str:
    power, spike, levels = column
    if power is None:
        return f" ({len(levels)} levels)" if levels else " (does not vary)"
    details = [] if spike is None else [f"at {spike:.6g}"]
    if power.exponent != 1:
        shape = f"power {power.exponent:g}" if power.exponent else "log"
        details.append("reflected " * (power.unit < 0) + shape)
    return f" ({', '.join(details)})" * bool(details)


def _profile(model: FittedClustering, j: int) -> Iterator[list[str]]:
    name, (power, spike, _) = model.names[j], model.encoding.columns[j]
    if power is None:
        levels = model.level_names(j)
        yield [name, *(f"{levels[own.argmax()]} {own.max():.0%}" for own in model.shares(j))]
        return
    quartiles = model.quantiles(j, [0.25, 0.5, 0.75])
    cells = [
        "{1} ({0} to {2})".format(*(number(q, decimals_for(own[2] - own[0], 2)) for q in own))
        for own in quartiles
    ]
    if spike is not None:
        on_it = model.shares(j)[:, 1]
        yield [f"{name} = {spike:.6g}", *map("{:.0%}".format, on_it)]
        name, cells = "  otherwise", [c * bool(p < 0.99) for c, p in zip(cells, on_it, strict=True)]
    yield [name, *cells]


def _defining_spikes(model: FittedClustering) -> list[str]:
    """The least step off such a value may take a row to another cluster."""
    found: dict[int, list[str]] = {}
    for j, column in enumerate(model.encoding.columns):
        if column.spike is not None and model.n_clusters > 1:
            for cluster in np.flatnonzero(model.shares(j)[:, 1] > _NEARLY_ALL).tolist():
                found.setdefault(cluster, []).append(f"{model.names[j]} = {column.spike:.6g}")
    return [f"Cluster {k} is defined by {', '.join(found[k])}." for k in sorted(found)]
