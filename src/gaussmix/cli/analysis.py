"""What `fit` and `cluster` can add to a model: profiles, stability, a table of fits, cut-offs."""

from functools import partial
from typing import Any

import pandas as pd

import gaussmix
from gaussmix.cli.dataset import Dataset
from gaussmix.cli.options import Analysis
from gaussmix.cli.outputs import wrote
from gaussmix.cli.results import Section
from gaussmix.cli.terminal import counted, verbosity
from gaussmix.fitting.inference.stability import verdict
from gaussmix.io._write import with_added, write_pieces
from gaussmix.model.margin import has_cutoffs
from gaussmix.model.summary import aligned, cutoff_rows, fit_rows, stability_rows


class Findings:
    """Worked out before anything is written. `tables` are keywords of `plot.report`."""

    def __init__(
        self, estimator: Any, train: Dataset, wanted: Analysis, n_replicates: int | None, seed: int
    ) -> None:
        self._wanted, self._decimal_comma = wanted, train.source.first.decimal == ","
        self.tables: dict[str, pd.DataFrame] = {}
        model = estimator.model_
        whole = partial(train.drawable, seed, everything=True)
        if wanted.fit_table:
            _, X, _, weights = whole()
            self.tables["fit_table"] = gaussmix.fit_table(
                model, X, n_replicates or 0, sample_weight=weights, verbose=verbosity()
            )
        if has_cutoffs(model):
            _, X, _, weights = whole() if n_replicates else (None,) * 4
            self.tables["cutoffs"] = estimator.cutoffs(X, n_replicates, sample_weight=weights)
        if wanted.stability:
            _, X, _, weights = train.drawable(seed)
            found = gaussmix.stability(model, X, wanted.stability, sample_weight=weights)
            self.tables["stability"] = found
        if wanted.profiles:
            _, X, _, weights = train.drawable(seed, others=True)
            self._profiles = gaussmix.describe(model, X, sample_weight=weights)

    def sections(self) -> list[Section]:
        sections = []
        for name, table in self.tables.items():
            finite = table.mask(table.isin([float("inf"), -float("inf")]))
            records = finite.astype(object).where(finite.notna(), None).to_dict("records")
            sections.append(Section(_text(name, table), {name: records}))
        return sections

    def write(self) -> None:
        if path := self._wanted.profiles:
            self._write(path, self._profiles)
            wrote(path, f"the profiles of {counted(self._profiles['column'].nunique(), 'column')}")
        if path := self._wanted.fit_table:
            self._write(path, self.tables["fit_table"])
            wrote(path, "the table of fits")

    def _write(self, path: str, table: pd.DataFrame) -> None:
        columns = {
            name: cells.to_numpy(object, na_value=None) if cells.dtype.kind == "O" else cells
            for name, cells in table.items()
        }
        write_pieces(path, [with_added(path, columns, None)[0]], self._decimal_comma)


def _text(name: str, table: pd.DataFrame) -> str:
    if name == "stability":
        return f"{aligned(stability_rows(table.to_dict('records')))}\n{verdict(table)}"
    if name == "fit_table":
        return aligned(fit_rows(table.to_dict("records")))
    # The summary has the cut-offs themselves.
    has_intervals = "lower" in table and len(table)
    return aligned(cutoff_rows(table.to_dict("records"))) if has_intervals else ""
