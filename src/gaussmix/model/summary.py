"""Fitted models as plain text."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.cells import cell_len

from gaussmix.model.clusters import FittedClustering
from gaussmix.model.components.low_rank.mixture import LowRankMixture
from gaussmix.model.composite import FittedClassifier, FittedSearch, FittedTransform
from gaussmix.model.criteria import REPORTED
from gaussmix.model.encoding import IGNORED, KINDS, Column
from gaussmix.model.fitted import FittedMixture, Model
from gaussmix.model.margin import Margin, has_cutoffs
from gaussmix.model.ranking import OK, Ranking
from gaussmix.model.tables import FittedTableClassifier, TableModel

_COMPONENTS_PER_TABLE, _MOST_RANKED, _MOST_PROFILED = 5, 6, 40
_WIDTH = 98
_NEARLY_ALL = 0.9
_MOST_TRAITS, _MARKED = 3, 0.33  # Below that, a Cliff's delta is called small.
_OF_STABILITY = {"jaccard": ".2f", "dissolved": ".0%", "mean_posterior": ".2f"}
_OF_FITS = {
    "log_likelihood": ("log-lik.", ",.1f"),
    "n_parameters": ("par.", ",.0f"),
    **{name: (name.upper(), ",.1f") for name in REPORTED},
    "entropy": ("entropy", ".2f"),
    "smallest_share": ("smallest", ".1%"),
    "least_posterior": ("least post.", ".2f"),
    "p_value": ("p", ".3g"),
}

Record = Mapping[Any, Any]


class Summary(str):
    """Text that shows as it prints, at a prompt or in a notebook too."""

    __slots__ = ()
    __repr__ = str.__str__


class Trait(NamedTuple):
    """How a cluster's rows compare with all the others in one column."""

    contrast: float  # Cliff's delta: the chance that its row is the higher, less the reverse
    words: str
    is_amount: bool = True  # so that it can be high or low


def setting_apart(traits: Sequence[Trait]) -> str:
    """A cluster's line. The column that best tells all the clusters apart comes first."""
    ranked = sorted(traits, key=lambda trait: -round(abs(trait.contrast), 9))
    marked = [
        ("high " if contrast > 0 else "low ") * is_amount + words
        for contrast, words, is_amount in ranked[:_MOST_TRAITS]
        if abs(contrast) >= _MARKED
    ]
    middling = [f"middling {trait.words}" for trait in traits[:1] if trait.is_amount]
    return ", ".join(marked or middling) or "nothing marked"


def cutoff_rows(cutoffs: Sequence[Record]) -> list[list[str]]:
    """A header, and a row for each. Like the next two, it takes the records of a DataFrame."""
    rows = [["clusters", "cut-off", "sensitivity", "specificity"]]
    for each in cutoffs:
        point, *ends = (
            _threshold(each[key]) for key in ("cutoff", "lower", "upper") if key in each
        )
        rates = (f"{each[key]:.1%}" for key in ("sensitivity", "specificity"))
        rows.append([f"{each['below']} | {each['above']}", point, *rates])
        if ends:
            rows[0][4:], rows[-1][4:] = ["95% interval"], [" to ".join(ends)]
    return rows


def stability_rows(clusters: Sequence[Record]) -> list[list[str]]:
    rows = [["cluster", "Jaccard", "dissolved", "mean posterior", "overlaps with", "verdict"]]
    for each in clusters:
        figures = map(_cell, map(each.get, _OF_STABILITY), _OF_STABILITY.values())
        nearest = f"{each['nearest']} ({each['overlap']:.0%})" if each["overlap"] >= 0.005 else ""
        rows.append([str(each["cluster"]), *figures, nearest, each["verdict"]])
    return rows


def fit_rows(fits: Sequence[Record]) -> list[list[str]]:
    shown = {key: look for key, look in _OF_FITS.items() if key in fits[0]}
    rows = [["K", *(heading for heading, _ in shown.values())]]
    for each in fits:
        size = f"{each['n_components']}" + f" ({each['status']})" * (each["status"] != OK)
        rows.append([size, *(_cell(each[key], form) for key, (_, form) in shown.items())])
    return rows


def decimals_for(spread: float, digits: int = 3) -> int:
    """The decimal places that show so many digits of a spread."""
    return max(0, digits - 1 - math.floor(math.log10(spread))) if spread > 0 else digits


def number(value: float, decimals: int) -> str:
    return f"{value:.5g}" if decimals > 8 or abs(value) >= 1e15 else f"{value:z,.{decimals}f}"


def significant(value: float, spread: float) -> str:
    """To the precision that the spread deserves, without zeros at the end."""
    text = number(value, decimals_for(spread, 2)) if spread > 0 else f"{value:z,.6g}"
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def mean_and_sd(mean: float, sd: float, scale: float = 0.0) -> str:
    """Without a spread, the mean is shown to the precision of `scale`."""
    if not sd > 0:
        return significant(mean, scale) + (" ± 0" if sd == 0 else "")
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
        return Summary("\n\n".join([*_clusters(model), *_setting_apart(model)]))
    if isinstance(model, FittedTableClassifier):
        return Summary(f"{column_models(model)}\n\n{summarise(model.inner)}")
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
    if isinstance(mixture.components, LowRankMixture):
        heading += "\nEach spread includes a residual that all the components share."
    used = np.flatnonzero(weights >= 0.99 / mixture.n_rows)
    if 0 < len(used) < count:
        heading += f"\n{count - len(used)} of them hold no rows, and are not shown."
    else:
        used = np.arange(count)
    if mixture.noise_weight:
        heading += f"\n{100 * mixture.noise_weight:.2g}% of the rows are background noise."
    means, variances = model.means_of(mixture), model.variances_of(mixture)
    sds, names, tables = model.spreads_of(mixture), [*model.names, *model.targets], []
    for first in range(0, len(used), _COMPONENTS_PER_TABLE):
        shown = used[first : first + _COMPONENTS_PER_TABLE]
        rows = [["component", *map(str, shown)], ["weight", *(f"{weights[k]:.3f}" for k in shown)]]
        for j, name in enumerate(names):
            figures = zip(means[shown, j], sds[shown, j], variances[shown, j] ** 0.5, strict=True)
            rows.append([name, *itertools.starmap(mean_and_sd, figures)])
        tables.append(aligned(rows))
    tables += [] if model.is_classifier else _setting_apart(model)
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
    if notes := [*notes, *_parting_spikes(model)]:
        yield "\n".join(notes)


def column_models(model: TableModel) -> str:
    """A line for each kind of column."""
    found: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for name, column in zip(model.names, model.encoding.columns, strict=True):
        if name not in model.left_out:
            found[column.kind].append(name + _details(column, model.names))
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


def _details(column: Column, names: Sequence[str]) -> str:
    power, spikes, levels, leader, *_ = column
    if leader is not None:
        return f" (follows {names[leader]})"
    if power is None:
        return f" ({len(levels)} levels)" if levels else " (does not vary)"
    details = ["at " + " and ".join(map("{:.6g}".format, spikes))] * bool(spikes)
    if power.exponent != 1:
        shape = f"power {power.exponent:g}" if power.exponent else "log"
        details.append("reflected " * (power.unit < 0) + shape)
    return f" ({', '.join(details)})" * bool(details)


def _profile(model: FittedClustering, j: int) -> Iterator[list[str]]:
    name, (power, spikes, *_) = model.names[j], model.encoding.columns[j]
    if power is None:
        levels = model.level_names(j)
        yield [name, *(f"{levels[own.argmax()]} {own.max():.0%}" for own in model.shares(j))]
        return
    quartiles = model.quantiles(j, [0.25, 0.5, 0.75])
    cells = [
        "{1} ({0} to {2})".format(*(number(q, decimals_for(own[2] - own[0], 2)) for q in own))
        for own in quartiles
    ]
    if spikes:
        off, *shares = model.shares(j).T
        for spike, on_it in zip(spikes, shares, strict=True):
            yield [f"{name} = {spike:.6g}", *map("{:.0%}".format, on_it)]
        name, cells = "  otherwise", [c * bool(p > 0.01) for c, p in zip(cells, off, strict=True)]
    yield [name, *cells]


def _parting_spikes(model: FittedClustering) -> Iterator[str]:
    """The least step off such a value may take a row to another cluster."""
    for j, column in enumerate(model.encoding.columns):
        for level, spike in enumerate(column.spikes, 1):
            shares = model.shares(j)[:, level]
            on, off = (np.flatnonzero(own).tolist() for own in (shares > _NEARLY_ALL, shares < 0.5))
            if on and off:
                value = f"{model.names[j]} = {spike:.6g}"
                yield f"{value} sets {in_words(on)} apart from {in_words(off)}."


def in_words(clusters: Sequence[int]) -> str:
    return f"cluster{'s' * (len(clusters) > 1)} {', '.join(map(str, clusters))}"


def _setting_apart(model: Model) -> Iterator[str]:
    """A line for each cluster, and any cut-offs."""
    is_clustering = isinstance(model, FittedClustering)
    clusters = range(model.n_groups) if is_clustering else np.flatnonzero(model.mixtures[0].in_use)
    if len(clusters) < 2:
        return
    names = [*model.names, *model.targets]
    traits = {
        j: [Trait(contrast, names[j]) for contrast in margin.contrasts()]
        for j, margin in Margin.of(model).items()
    }
    if isinstance(model, FittedClustering):
        for j in model.encoding.n_levels:
            traits[j] = list(_level_traits(model, j, traits.get(j, [])))
    columns = sorted(traits.values(), key=lambda own: -sum(t.contrast**2 for t in own))
    lines = (f"{k}: {setting_apart([own[i] for own in columns])}" for i, k in enumerate(clusters))
    yield "\n".join(["What sets each apart", *lines])
    if has_cutoffs(model):
        yield aligned(cutoff_rows([c._asdict() for c in Margin.with_cutoffs(model).cutoffs()]))


def _level_traits(model: FittedClustering, j: int, amounts: list[Trait]) -> Iterator[Trait]:
    """The level that each cluster favours most; or a spike, if most of its rows are on it."""
    name, spikes, shares = model.names[j], model.encoding.columns[j].spikes, model.shares(j)
    excesses = (shares - model.weights @ shares) / (1 - model.weights[:, None])
    for k, level in enumerate(excesses.argmax(axis=1)):
        if not spikes:
            yield Trait(excesses[k, level], f"{name}: {model.level_names(j)[level]}", False)
        elif level and shares[k, level] > 0.5:
            yield Trait(amounts[k].contrast, f"{name} = {spikes[level - 1]:.6g}", False)
        else:
            yield amounts[k]


def _threshold(value: float) -> str:
    """Unrounded enough to be applied, wherever the column's origin lies."""
    return f"{value:,.6g}" if math.isfinite(value) else "none"


def _cell(value: Any, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)
