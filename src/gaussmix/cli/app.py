"""The commands' signatures and help. Each imports its work when run, so that help is quick."""

from typing import Annotated, Literal

import typer

from gaussmix.cli import options as o
from gaussmix.cli.options import MODEL, OUTPUT, ROWS, at_least, option
from gaussmix.cli.terminal import plain_messages

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    """Find clusters in a table, or learn its classes, with Gaussian mixtures.

    \b
    gaussmix fit data.csv --report report.html --model model.json
    gaussmix predict model.json new.csv --out labelled.csv
    """


@app.command()
@plain_messages()
def fit(
    data: o.LargeData,
    k: Annotated[
        str | None,
        option(MODEL, "K", "Clusters: a number, or a range to search. Default: 1-9.", "-k"),
    ] = None,
    covariance: Annotated[
        str | None,
        option(
            MODEL,
            "TYPE",
            "full, tied, diag, spherical or a family such as VEV; several, or all, to search. "
            "Default: full for one K, else all.",
        ),
    ] = None,
    criterion: Annotated[
        Literal["bic", "aic", "icl"], option(MODEL, None, "What a search goes by.")
    ] = "bic",
    method: Annotated[
        Literal["em", "dp"],
        option(MODEL, None, "dp, a Dirichlet process, uses up to K clusters (10)."),
    ] = "em",
    label: Annotated[
        str | None, option(ROWS, "COL", "Known classes: not fitted, but compared with.")
    ] = None,
    columns: o.Columns = None,
    exclude: o.Exclude = None,
    weights: o.Weights = None,
    holdout: o.Holdout = None,
    scale: o.Scale = None,
    pca: o.Pca = None,
    bootstrap: Annotated[
        int | None,
        option(
            MODEL,
            "N",
            "Intervals, and a test of one more cluster, from N resamples.",
            callback=at_least(2),
        ),
    ] = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    model: o.SaveModel = None,
    assign: o.Assign = None,
    plot: o.Plot = None,
    report: o.Report = None,
    as_json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    footer: o.Footer = None,
    sheet: o.Sheet = None,
) -> None:
    """Find the clusters in a table.

    \b
    gaussmix fit people.csv -k 2 --label Sex
    gaussmix fit data.xlsx --assign clusters.xlsx --report report.html
    gaussmix fit data.csv -k 1-12 --scale standard --pca 3 --model model.json
    """
    from gaussmix.cli import clustering

    clustering.fit(
        data,
        o.Reading(separator, decimal, encoding, header, footer, sheet),
        o.Roles(columns, exclude, label, weights),
        o.Modelling(o.parse_sizes(k), covariance, scale, pca, seed, device),
        o.Outputs(model, assign, plot, report),
        method=method,
        criterion=criterion,
        holdout=holdout,
        n_replicates=bootstrap,
        as_json=as_json,
        scheduler=scheduler,
    )


@app.command()
@plain_messages()
def classify(
    train: o.Data,
    label: Annotated[str, option(ROWS, "COL", "The column of classes: a name, first or last.")],
    validate: Annotated[
        str | None, option(ROWS, "DATA", "Other labelled rows, to measure the accuracy on.")
    ] = None,
    predict: Annotated[str | None, option(OUTPUT, "DATA", "Rows to label. Needs --out.")] = None,
    out: Annotated[
        str | None, option(OUTPUT, "FILE", "Write one label for each of those rows.")
    ] = None,
    k: Annotated[
        str | None,
        option(MODEL, "K", "Components for each class: a number, or a range. Default: 1-9.", "-k"),
    ] = None,
    covariance: Annotated[
        str | None,
        option(
            MODEL,
            "TYPE",
            "full, tied, diag, spherical, a family such as VEV, or all to choose. "
            "Default: full for one K, else all.",
        ),
    ] = None,
    columns: o.Columns = None,
    exclude: o.Exclude = None,
    weights: o.Weights = None,
    holdout: o.Holdout = None,
    unlabelled: Annotated[
        bool,
        option(ROWS, "", "Learn from the rows with an empty label too.", "--use-unlabelled"),
    ] = False,
    scale: o.Scale = None,
    pca: o.Pca = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    model: o.SaveModel = None,
    assign: o.Assign = None,
    plot: o.Plot = None,
    report: o.Report = None,
    as_json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    footer: o.Footer = None,
    sheet: o.Sheet = None,
) -> None:
    """Learn known classes, as one mixture each.

    \b
    gaussmix classify people.csv --label Sex --holdout 0.4 --plot regions.png
    gaussmix classify train.txt --label last --validate dev.txt
    gaussmix classify train.txt --label last --predict test.txt --out labels.txt
    """
    from gaussmix.cli import classifying

    classifying.classify(
        train,
        o.Reading(separator, decimal, encoding, header, footer, sheet),
        o.Roles(columns, exclude, label, weights),
        o.Modelling(o.parse_sizes(k), covariance, scale, pca, seed, device),
        o.Outputs(model, assign, plot, report),
        holdout=holdout,
        validate=validate,
        predict=predict,
        out=out,
        use_unlabelled=unlabelled,
        as_json=as_json,
    )


@app.command()
@plain_messages()
def predict(
    model: o.ModelFile,
    data: o.LargeData,
    out: o.Out = "-",
    columns: Annotated[
        list[str] | None,
        option(ROWS, "A,B", "The model's columns, in its order, if named otherwise here."),
    ] = None,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    header: o.Header = None,
    footer: o.Footer = None,
    sheet: o.Sheet = None,
) -> None:
    """Label rows with a saved model.

    Writes every row and column, plus cluster (or class), probability, log_density and outlier.

    \b
    gaussmix predict model.json new.csv --out labelled.csv
    """
    from gaussmix.cli import saved

    reading = o.Reading(separator, decimal, encoding, header, footer, sheet)
    saved.predict(model, data, reading, columns, out, device, scheduler)


@app.command()
@plain_messages()
def sample(
    model: o.ModelFile,
    n: Annotated[int, option(OUTPUT, "N", "How many rows.", "-n", callback=at_least(1))] = 100,
    out: o.Out = "-",
    seed: o.Seed = 0,
) -> None:
    """Draw new rows from a saved model.

    \b
    gaussmix sample model.json -n 1000 --out synthetic.csv
    """
    from gaussmix.cli import saved

    saved.sample(model, n, out, seed)


@app.command()
@plain_messages()
def show(model: o.ModelFile) -> None:
    """Describe a saved model.

    \b
    gaussmix show model.json
    """
    from gaussmix.cli import saved

    saved.show(model)
