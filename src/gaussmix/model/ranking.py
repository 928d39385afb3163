"""The table of the models that a search tried."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.model.criteria import REPORTED, Clarity, Criteria
from gaussmix.model.statistics import Array

OK = "ok"  # the status of a sound model in a ranking
_FIGURES = "log_likelihood", "n_parameters", "aic", "bic", "icl"


class Ranking(NamedTuple):
    """Every model that a search tried, best first."""

    criterion: str
    table: Mapping[str, Array]  # the columns of `results_`

    @classmethod
    def of(
        cls,
        criterion: str,
        cells: Sequence[tuple[int, str, Criteria | None, str]],
        clarities: Sequence[Clarity] = (),
    ) -> Self:
        """From each model's size, covariance type, criteria and status."""
        rows = []
        for (size, name, found, status), clarity in zip_longest(cells, clarities):
            *figures, sabic, caic = (
                getattr(found, f, np.nan) for f in (*_FIGURES, "sabic", "caic")
            )
            rows.append((size, name, *figures, status, sabic, caic, *(clarity or Clarity())))
        names = "n_components", "covariance_type", *_FIGURES, "status", "sabic", "caic"
        columns = map(np.array, zip(*rows, strict=True))
        return cls(criterion, dict(zip(names + Clarity._fields, columns, strict=True)))

    @property
    def n_models(self) -> int:
        return len(self.table["status"])

    def sound(self) -> list[dict[str, Any]]:
        """A record for each model that was neither degenerate nor short of rows."""
        columns = (column[self.table["status"] == OK].tolist() for column in self.table.values())
        return [dict(zip(self.table, row, strict=True)) for row in zip(*columns, strict=True)]

    def shifted(self, nats: float) -> "Ranking":
        """As it would be if every log-likelihood were so much higher."""
        shifts = {"log_likelihood": nats} | dict.fromkeys(REPORTED, -2 * nats)
        moved = {name: self.table[name] + shifts[name] for name in shifts.keys() & self.table}
        return self._replace(table={**self.table, **moved})
