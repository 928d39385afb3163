"""From options to a specification, and from that and rows to a fitted value."""

from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.cli.dataset import Dataset
from gaussmix.cli.options import Modelling
from gaussmix.cli.terminal import counted, verbosity
from gaussmix.engines import queries
from gaussmix.engines.choice import engine_on
from gaussmix.fitting.specs.classifier import ClassifierSpec
from gaussmix.fitting.specs.clustering import ClusteringSpec
from gaussmix.fitting.specs.mixture import MixtureSpec
from gaussmix.fitting.specs.parameters import inherited
from gaussmix.fitting.specs.search import SearchSpec
from gaussmix.fitting.specs.variational import VariationalSpec
from gaussmix.fitting.tasks.projection import fit_projection
from gaussmix.model.components.gaussian.families import ALIASES, NAMES
from gaussmix.model.components.kinds import LOW_RANK, layouts_of
from gaussmix.model.composite import FittedClassifier, FittedSearch, FittedTransform
from gaussmix.model.fitted import FittedMixture, Model
from gaussmix.model.tables import FittedTableClassifier, indicator_names

ALL = ["all"]
_MOST_DP_CLUSTERS = 10


def clustering(options: Modelling, merge: bool) -> ClusteringSpec:
    kind, *others = _covariance_types(options) if options.covariance else ALL
    if others:
        raise ValueError("cluster takes one --covariance")
    return ClusteringSpec(
        next(iter(options.sizes), None),
        merge=merge,
        covariance_type="auto" if [kind] == ALL else kind,
        **_shared(options),
    )


def mixture(options: Modelling, method: str, criterion: str) -> Any:
    sizes, kinds, shared = options.sizes, _covariance_types(options), _shared(options)
    if method == "dp":
        size, *other_sizes = sizes or [_MOST_DP_CLUSTERS]
        kind, *other_kinds = kinds if options.covariance or options.rank else ["full"]
        if other_sizes or other_kinds or kind not in ALIASES:
            raise ValueError(
                "--method dp takes one -k, the most clusters to allow, and one --covariance of "
                + ", ".join(ALIASES)
            )
        return VariationalSpec(size, covariance_type=kind, **shared)
    shared |= {"noise": _noise(options), "rank": options.rank or "auto"}
    if len(sizes) == len(kinds) == 1 and kinds != ALL:
        return MixtureSpec(sizes[0], covariance_type=kinds[0], **shared)
    return SearchSpec(sizes or "auto", "all" if kinds == ALL else kinds, criterion, **shared)


def classifier(options: Modelling, unlabelled: str | None) -> ClassifierSpec:
    sizes, kinds = options.sizes, _covariance_types(options)
    if len(kinds) > 1:
        raise ValueError("classify takes one --covariance, or all to search")
    return ClassifierSpec(
        sizes[0] if len(sizes) == 1 else sizes or "auto",
        covariance_type="auto" if kinds == ALL else kinds[0],
        rank=options.rank or "auto",
        unlabelled=unlabelled,
        noise=_noise(options),
        **_shared(options),
    )


def fitted(spec: Any, options: Modelling, rows: Dataset, holdout: float | None) -> Any:
    name, needed = rows.source.name, options.rows_needed
    after = f" after --holdout {holdout:g}" if holdout else ""
    if rows.n_rows < needed:
        asker = f"-k {needed}" if needed in options.sizes else "a fit"
        raise ValueError(
            f"{name} has {counted(rows.n_rows, 'row')} to fit{after}; {asker} needs {needed}"
        )
    columns = tuple(rows.columns)
    try:
        if not (options.scale or options.pca):
            return _fit(spec, rows.store.X, columns, rows)
        engine = engine_on(None, rows.store.X, rows.store.weights, options.weights_are)
        projection, shift, names = fit_projection(engine, columns, options.scale, options.pca)
        inner = _fit(spec, engine.converted(projection.forward), names, rows)
        own = {"scale": options.scale, "pca": options.pca}
        return FittedTransform(inner, projection, shift, columns=columns, options=own)
    except ValueError as error:
        raise ValueError(f"cannot fit {name}{after}: {error}") from error


def score(model: Model, rows: Dataset) -> float:
    device, weights_are = model.options.get("device"), model.unmapped.options["weights_are"]
    return queries.score(model, engine_on(device, rows.store.X, rows.store.weights, weights_are))


def estimator_of(model: Model) -> Any:
    """For the options that need one, and so scikit-learn."""
    from gaussmix.estimators import loading

    return loading.estimator_of(model)


def _fit(spec: Any, values: Any, columns: tuple[str, ...] | None, rows: Dataset) -> Model:
    more: list[Any] = [rows.variables] * isinstance(spec, ClusteringSpec | ClassifierSpec)
    if isinstance(spec, ClassifierSpec):
        classes = sorted(rows.classes)
        more += np.array(classes, object), rows.store.codes(classes)
    engine = engine_on(spec.device, values, rows.store.weights, spec.weights_are)
    found = spec.fit_engine(engine, columns, *more)
    found.warn()
    return _as_saved(found.model, spec, columns)


def _as_saved(model: Any, spec: Any, columns: tuple[str, ...] | None) -> Any:
    """As an estimator's `model_` would be, down to the last digit of a prediction."""

    def part(mixture: FittedMixture) -> FittedMixture:
        own: dict[str, Any] = inherited(spec) | {"covariance_type": mixture.covariance_type}
        return _as_saved(mixture, MixtureSpec(mixture.n_components, **own), columns)

    fields: dict[str, Any] = {}
    match model:
        case FittedMixture(covariance_type=name):
            arrays = layouts_of(name).attributes(model.components, name)
            fields["components"] = layouts_of(name).from_attributes(name, *arrays.values())
        case FittedSearch():
            fields["best"] = part(model.best)
        case FittedClassifier():
            fields["mixtures"] = list(map(part, model.mixtures))
        case FittedTableClassifier():
            fields["inner"] = _as_saved(model.inner, spec, indicator_names(model))
    return replace(model, **fields, columns=columns, options=vars(spec))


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
