"""The commands' signatures and help. Each imports its work when run, so that help is quick."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal

import typer

from gaussmix.cli import options as o
from gaussmix.cli import terminal
from gaussmix.cli.options import MODEL, OUTPUT, ROWS, at_least, option
from gaussmix.cli.terminal import counted, listed, plain_messages

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _command(run: Callable[..., None]) -> Callable[..., None]:
    """Register a command. Typer has no groups of options, so it is shown each group's fields."""
    own = signature(run).parameters
    groups = {name: each.annotation for name, each in own.items() if each.annotation in o.GROUPS}
    flat = [
        field.replace(kind=Parameter.KEYWORD_ONLY)
        for name, each in own.items()
        for field in (signature(groups[name]).parameters.values() if name in groups else [each])
    ]

    @wraps(run)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group._make(map(values.pop, group._fields))
        with plain_messages():
            run(**values)

    regrouped.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    regrouped.__annotations__ = {field.name: field.annotation for field in flat}
    return app.command()(regrouped)


def _print_version(wanted: bool) -> None:
    if wanted:
        from gaussmix import __version__

        typer.echo(f"gaussmix {__version__}")
        raise typer.Exit


@app.callback()
def gaussmix(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Find a table's clusters, fit its density or learn its classes, with mixture models.

    \b
    gaussmix cluster data.csv --report report.html --model model.json
    gaussmix predict model.json new.csv --out labelled.csv
    """


@_command
def cluster(
    data: o.Data,
    *,
    k: Annotated[
        int | None,
        option(MODEL, "K", "How many clusters. Default: chosen.", "-k", callback=at_least(1)),
    ] = None,
    no_merge: Annotated[
        bool,
        option(MODEL, "", "One component a cluster: latent classes or profiles.", "--no-merge"),
    ] = False,
    covariance: Annotated[
        str | None, option(MODEL, "TYPE", "One of fit's. Default: chosen.")
    ] = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    label: o.Label = None,
    selection: o.Selection,
    weights_are: o.WeightsAre = "auto",
    kinds: o.Kinds,
    wanted: o.Outputs,
    analysis: o.Analysis,
    grouping: o.Grouping,
    bootstrap: Annotated[
        int | None,
        option(
            MODEL,
            "N",
            "Test each K of --fit-table, and give cut-offs intervals, from N resamples.",
            callback=at_least(2),
        ),
    ] = None,
    reading: o.Reading,
) -> None:
    """Find the clusters in a table: with categories, skew, zeros and blanks, and of any shape.

    \b
    gaussmix cluster customers.csv --assign segments.csv --report report.html
    gaussmix cluster survey.xlsx -k 3 --no-merge --categorical region,grade
    """
    from gaussmix.cli import clustering, models

    modelling = o.Modelling(
        None if k is None else str(k),
        covariance,
        weights_are=weights_are,
        seed=seed,
        device=device,
        scheduler=scheduler,
    )
    spec, rows = models.clustering(modelling, not no_merge), (data, reading, selection, label)
    clustering.analyse(spec, *rows, kinds, modelling, wanted, analysis, grouping, bootstrap)


@_command
def fit(
    data: o.Data,
    *,
    modelling: o.Modelling,
    criterion: Annotated[
        Literal["bic", "aic", "icl"], option(MODEL, None, "What a search goes by.")
    ] = "bic",
    method: Annotated[
        Literal["em", "dp"],
        option(MODEL, None, "dp, a Dirichlet process, uses up to K components (10)."),
    ] = "em",
    bootstrap: Annotated[
        int | None,
        option(
            MODEL,
            "N",
            "Intervals, and a test of one more component, from N resamples.",
            callback=at_least(2),
        ),
    ] = None,
    label: o.Label = None,
    selection: o.Selection,
    wanted: o.Outputs,
    analysis: o.Analysis,
    grouping: o.Grouping,
    reading: o.Reading,
) -> None:
    """Fit a mixture of Gaussian components to a table's numbers. To find groups, see cluster.

    \b
    gaussmix fit people.csv -k 2 --label Sex
    gaussmix fit data.xlsx --assign clusters.xlsx --report report.html
    gaussmix fit data.csv -k 1-12 --scale standard --pca 3 --model model.json
    """
    from gaussmix.cli import clustering, models

    if (bootstrap or analysis.fit_table) and method == "dp":
        raise ValueError(
            f"--{'bootstrap' if bootstrap else 'fit-table'} works with --method em only"
        )
    spec, rows = models.mixture(modelling, method, criterion), (data, reading, selection, label)
    clustering.analyse(spec, *rows, None, modelling, wanted, analysis, grouping, bootstrap)


@_command
def classify(
    train: o.Data,
    *,
    label: Annotated[str, option(ROWS, "COL", "The column of classes: a name, first or last.")],
    validate: Annotated[
        str | None, option(ROWS, "DATA", "Other labelled rows, to measure the accuracy on.")
    ] = None,
    selection: o.Selection,
    kinds: o.Kinds,
    unlabelled: Annotated[
        bool,
        option(ROWS, "", "Learn from the rows with an empty label too.", "--use-unlabelled"),
    ] = False,
    predict: Annotated[str | None, option(OUTPUT, "DATA", "Rows to label. Needs --out.")] = None,
    out: Annotated[
        str | None, option(OUTPUT, "FILE", "Write one label for each of those rows.")
    ] = None,
    modelling: o.Modelling,
    wanted: o.Outputs,
    reading: o.Reading,
) -> None:
    """Learn known classes, as one mixture each.

    \b
    gaussmix classify people.csv --label Sex --holdout 0.4 --plot regions.png
    gaussmix classify train.txt --label last --validate dev.txt
    gaussmix classify train.txt --label last --predict test.txt --out labels.txt
    """
    from gaussmix.cli.classifying import classify

    rows = train, reading, selection, kinds, label
    classify(*rows, modelling, wanted, unlabelled, validate, predict, out)


@_command
def predict(
    model: o.ModelFile,
    data: o.Data,
    *,
    out: o.Out = o.STANDARD,
    columns: Annotated[
        list[str] | None,
        option(ROWS, "A,B", "The model's columns, in its order, if named otherwise here."),
    ] = None,
    probabilities: o.Probabilities = False,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    reading: o.Reading,
) -> None:
    """Label rows with a saved model.

    Writes every row and column, plus cluster (or class), probability, log_density and outlier.

    \b
    gaussmix predict model.json new.csv --out labelled.csv
    """
    from gaussmix.cli.saved import predict

    predict(model, data, reading, columns, out, probabilities, device, scheduler)


@_command
def sample(
    model: o.ModelFile,
    n: Annotated[int, option(OUTPUT, "N", "How many rows.", "-n", callback=at_least(1))] = 100,
    out: o.Out = o.STANDARD,
    seed: o.Seed = 0,
) -> None:
    """Draw new rows from a saved model.

    \b
    gaussmix sample model.json -n 1000 --out synthetic.csv
    """
    from gaussmix.cli.saved import sample

    sample(model, n, out, seed)


@_command
def show(model: o.ModelFile) -> None:
    """Describe a saved model.

    \b
    gaussmix show model.json
    """
    from gaussmix import persistence
    from gaussmix.model.summary import summarise

    saved = persistence.read(model)
    terminal.show(
        [f"{model}: {counted(saved.n_columns, 'column')}: {listed(saved.names)}", summarise(saved)]
    )


@_command
def compile() -> None:
    """Compile everything for this processor now, so that no later run pauses.

    For an image or a server. Set NUMBA_CACHE_DIR if the package's own folder is read-only.
    """
    from gaussmix.cli.compiling import compile_all

    compile_all()
