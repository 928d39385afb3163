"""The best of a grid of mixtures. `GaussianMixtureSearch` describes the options."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from gaussmix.engines.base import Engine
from gaussmix.fitting.checks import (
    Estimate,
    Names,
    SearchLimitWarning,
    check_fittable,
    degeneracies,
)
from gaussmix.fitting.profile import DataProfile
from gaussmix.fitting.selection.choice import largest_shape, search
from gaussmix.fitting.specs import parameters
from gaussmix.model.arguments import AUTO, COVARIANCE_TYPE, integer, listed, one_of, one_or_several
from gaussmix.model.components.kinds import LOW_RANK, types_to_search
from gaussmix.model.criteria import CRITERIA
from gaussmix.model.summary import limit_note


@dataclass(eq=False, repr=False)
class SearchSpec:
    n_components: int | Iterable[int] | Literal["auto"] = "auto"
    covariance_types: str | Iterable[str] = "all"
    criterion: str = "bic"
    _: KW_ONLY
    rank: int | Literal["auto"] = "auto"
    tol: float | None = None
    reg_covar: float | Literal["auto"] = "auto"
    max_iter: int = 1000
    noise: bool | Literal["auto"] = "auto"
    random_state: Any = None
    verbose: int = 0
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None

    def check_parameters(self) -> None:
        parameters.check_parameters(
            self,
            n_components=one_or_several(integer(1)) | AUTO,
            covariance_types=one_of("all") | one_or_several(COVARIANCE_TYPE),
            criterion=one_of(*CRITERIA),
            max_iter=integer(1),
        )

    def fit_engine(self, engine: Engine, names: Names) -> Estimate:
        is_open, types = AUTO.accepts(self.n_components), listed(self.covariance_types)
        sizes = None if is_open else sorted(set(map(int, listed(self.n_components))))
        types = types_to_search(engine.n_columns) if types == ["all"] else types
        types = list(dict.fromkeys(map(str, types)))
        least = sizes[0] if sizes else 1, LOW_RANK if LOW_RANK in types else "diag"
        check_fittable(engine, names, *least, self.rank)
        rng, settings = parameters.generator(self.random_state), parameters.settings_of(self)
        profile = DataProfile(engine, largest_shape(engine, sizes, types), rng)
        job = profile, sizes, types, self.criterion, settings, rng, self.verbose
        # Named sizes of one family are a table of fits, whose losers will be read too.
        is_table = not is_open and len(types) == 1
        model = search(*job, reported=True, thorough=is_table and not profile.is_sampled)
        remarks = []
        if self.reg_covar == "auto":
            remarks = degeneracies(profile, names, 1, model.best.component_kind.has_correlations)
        if model.is_at_limit:
            remarks.append(SearchLimitWarning(limit_note(model.best.n_components)))
        return Estimate(model, remarks)
