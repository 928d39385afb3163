"""What `fit` and `cluster` can add to a model: profiles, stability, a table of fits, cut-offs."""

import math
from functools import partial
from typing import Any

import gaussmix
from gaussmix.cli.dataset import Dataset
from gaussmix.cli.models import estimator_of
from gaussmix.cli.options import Analysis
from gaussmix.cli.outputs import wrote
from gaussmix.cli.results import Section
from gaussmix.cli.terminal import counted, verbosity
from gaussmix.io._write import with_added, write_pieces
from gaussmix.model.fitted import Model
from gaussmix.model.margin import Margin, has_cutoffs
from gaussmix.model.summary import aligned, cutoff_rows, fit_rows, stability_rows


class Findings:
    """Worked out before anything is written. `tables` are DataFrames for `plot.report`."""

    def __init__(
        self, model: Model, train: Dataset, wanted: Analysis, n_replicates: int | None, seed: int
    ) -> None:
        self._wanted, self._decimal_comma = wanted, train.source.first.decimal == ","
        self.tables: dict[str, Any] = {}
        self._cutoffs = Margin.with_cutoffs(model).cutoffs() if has_cutoffs(model) else None
        whole = partial(train.drawable, seed, everything=True)
        if wanted.fit_table:
            X, _, weights = whole()
            self.tables["fit_table"] = gaussmix.fit_table(
                model, X, n_replicates or 0, sample_weight=weights, verbose=verbosity()
            )
        if has_cutoffs(model) and n_replicates:
            X, _, weights = whole()
            found = estimator_of(model).cutoffs(X, n_replicates, sample_weight=weights)
            self.tables["cutoffs"] = found
        if wanted.stability:
            X, _, weights = train.drawable(seed)
            found = gaussmix.stability(model, X, wanted.stability, sample_weight=weights)
            self.tables["stability"] = found
        if wanted.profiles:
            X, _, weights = train.drawable(seed, others=True)
            self._profiles = gaussmix.describe(model, X, sample_weight=weights)

    def sections(self) -> list[Section]:
        records = {name: table.to_dict("records") for name, table in self.tables.items()}
        if self._cutoffs is not None:  # Without intervals, the summary has told of them already.
            records.setdefault("cutoffs", [cutoff._asdict() for cutoff in self._cutoffs])
        fields = {name: list(map(_for_json, rows)) for name, rows in records.items()}
        return [*(Section(_text(*each), {}) for each in self.tables.items()), Section("", fields)]

    def write(self) -> None:
        if path := self._wanted.profiles:
            self._write(path, self._profiles)
            wrote(path, f"the profiles of {counted(self._profiles['column'].nunique(), 'column')}")
        if path := self._wanted.fit_table:
            self._write(path, self.tables["fit_table"])
            wrote(path, "the table of fits")

    def _write(self, path: str, table: Any) -> None:
        columns = {
            name: cells.to_numpy(object, na_value=None) if cells.dtype.kind == "O" else cells
            for name, cells in table.items()
        }
        write_pieces(path, [with_added(path, columns, None)[0]], self._decimal_comma)


def _text(name: str, table: Any) -> str:
    if name == "stability":
        from gaussmix.fitting.inference.stability import verdict

        return f"{aligned(stability_rows(table.to_dict('records')))}\n{verdict(table)}"
    if name == "fit_table":
        return aligned(fit_rows(table.to_dict("records")))
    return aligned(cutoff_rows(table.to_dict("records"))) if len(table) else ""


def _for_json(row: dict[str, Any]) -> dict[str, Any]:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
