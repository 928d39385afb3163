"""From options to a fitted estimator."""

from typing import Any

import gaussmix
from gaussmix.cli.dataset import Dataset
from gaussmix.cli.options import Modelling
from gaussmix.cli.terminal import counted, verbosity
from gaussmix.engines import queries
from gaussmix.estimators.validation.inputs import open_engine
from gaussmix.estimators.validation.tables import Coded
from gaussmix.model.components.gaussian.families import ALIASES, NAMES
from gaussmix.model.components.kinds import LOW_RANK

ALL = ["all"]
_MOST_DP_CLUSTERS = 10


def clustering(options: Modelling, merge: bool) -> Any:
    kind, *others = _covariance_types(options) if options.covariance else ALL
    if others:
        raise ValueError("cluster takes one --covariance")
    return gaussmix.MixtureClustering(
        next(iter(options.sizes), None),
        merge=merge,
        covariance_type="auto" if [kind] == ALL else kind,
        **_shared(options),
    )


def clusterer(options: Modelling, method: str, criterion: str) -> Any:
    sizes, kinds, shared = options.sizes, _covariance_types(options), _shared(options)
    if method == "dp":
        size, *other_sizes = sizes or [_MOST_DP_CLUSTERS]
        kind, *other_kinds = kinds if options.covariance or options.rank else ["full"]
        if other_sizes or other_kinds or kind not in ALIASES:
            raise ValueError(
                "--method dp takes one -k, the most clusters to allow, and one --covariance of "
                + ", ".join(ALIASES)
            )
        return gaussmix.BayesianGaussianMixture(size, covariance_type=kind, **shared)
    shared |= {"noise": _noise(options), "rank": options.rank or "auto"}
    if len(sizes) == len(kinds) == 1 and kinds != ALL:
        return gaussmix.GaussianMixture(sizes[0], covariance_type=kinds[0], **shared)
    search = gaussmix.GaussianMixtureSearch(criterion=criterion, **shared)
    search.set_params(covariance_types="all" if kinds == ALL else kinds)
    return search.set_params(n_components=sizes) if sizes else search


def classifier(options: Modelling, unlabelled: str | None) -> Any:
    sizes, kinds = options.sizes, _covariance_types(options)
    if len(kinds) > 1:
        raise ValueError("classify takes one --covariance, or all to search")
    return gaussmix.GaussianMixtureClassifier(
        sizes[0] if len(sizes) == 1 else sizes or "auto",
        covariance_type="auto" if kinds == ALL else kinds[0],
        rank=options.rank or "auto",
        unlabelled=unlabelled,
        noise=_noise(options),
        **_shared(options),
    )


def transformed(estimator: Any, options: Modelling) -> Any:
    if not (options.scale or options.pca):
        return estimator
    return gaussmix.TransformedMixture(estimator, scale=options.scale, pca=options.pca)


def fitted(
    estimator: Any, options: Modelling, rows: Dataset, holdout: float | None, labels: Any = None
) -> Any:
    name, needed = rows.source.name, max(2, min(options.sizes, default=2))
    after = f" after --holdout {holdout:g}" if holdout else ""
    if rows.n_rows < needed:
        asker = f"-k {needed}" if needed in options.sizes else "a fit"
        raise ValueError(
            f"{name} has {counted(rows.n_rows, 'row')} to fit{after}; {asker} needs {needed}"
        )
    estimator = transformed(estimator, options)
    try:
        if rows.variables:
            coded = Coded(rows.store.X, rows.variables)
            return estimator.fit_coded(coded, labels, rows.store.weights)
        return estimator.fit(rows.store.X, labels, sample_weight=rows.store.weights)
    except ValueError as error:
        raise ValueError(f"cannot fit {name}{after}: {error}") from error


def score(estimator: Any, rows: Dataset) -> float:
    """The store's text is coded already."""
    engine = open_engine(estimator, rows.store.X, rows.store.weights, reset=False)
    return queries.score(estimator.model_, engine)


def _noise(options: Modelling) -> Any:
    return False if options.no_noise else "auto"


def _shared(options: Modelling) -> dict[str, Any]:
    return {
        "weights_are": options.weights_are,
        "random_state": options.seed,
        "device": options.device,
        "verbose": verbosity(),
    }


def _covariance_types(options: Modelling) -> list[str]:
    if options.covariance is None and options.rank:
        return [LOW_RANK]
    if options.covariance is None:
        return ["full"] if len(options.sizes) == 1 else ALL
    known = {name.casefold(): name for name in (*ALIASES, LOW_RANK, *NAMES, *ALL)}
    given = [name.strip().casefold() for name in options.covariance.split(",")]
    if not known.keys() >= set(given):
        raise ValueError(
            f"--covariance takes {', '.join(known.values())}; not {options.covariance!r}"
        )
    if options.rank and not {LOW_RANK, "all"} & set(given):
        raise ValueError("--rank needs --covariance lowrank")
    return ALL if "all" in given else [known[name] for name in given]
