"""The clusters of a table as it comes. `MixtureClustering` describes the options."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from gaussmix.engines.base import Engine
from gaussmix.fitting.checks import Estimate, Names, check_fittable
from gaussmix.fitting.progress import progress_bar
from gaussmix.fitting.specs import parameters
from gaussmix.fitting.tasks.clusters.fit import Clusterer
from gaussmix.model.arguments import AUTO, BOOLEAN, COVARIANCE_TYPE, NONE, integer
from gaussmix.model.tables import Variables


@dataclass(eq=False, repr=False)
class ClusteringSpec:
    n_clusters: int | None = None
    _: KW_ONLY
    merge: bool = True
    column_kinds: Mapping[Any, str] | str | None = None
    covariance_type: str = "auto"
    random_state: Any = None
    weights_are: Literal["auto", "counts", "relative"] = "auto"
    n_jobs: int | None = None
    device: str | None = None
    verbose: int = 0

    def check_parameters(self) -> None:
        parameters.check_parameters(
            self,
            n_clusters=NONE | integer(1),
            merge=BOOLEAN,
            covariance_type=COVARIANCE_TYPE | AUTO,
        )

    def fit_engine(self, engine: Engine, names: Names, variables: Variables) -> Estimate:
        check_fittable(engine, names, self.n_clusters or 1, may_be_blank=True)
        asked = self.n_clusters, bool(self.merge), variables.kinds, variables.n_words
        rng = parameters.generator(self.random_state)
        with progress_bar("Clustering", bool(self.verbose)) as report:
            model = Clusterer(engine, *asked, self.covariance_type, rng, report).fit()
        return Estimate(replace(model, words=variables.words, left_out=variables.left_out))
