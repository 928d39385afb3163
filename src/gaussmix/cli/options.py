"""The options, declared once for the commands that share them. Nothing slow is imported here."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import typer

from gaussmix.cli.terminal import plain_messages

_MOST_SIZES = 1000


class Reading(NamedTuple):
    """The keywords of `read_table`."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    header: int | None
    footer: int | None
    sheet: str | None


class Roles(NamedTuple):
    """What each column of the training table is for."""

    columns: list[str] | None
    exclude: list[str] | None
    label: str | None
    weights: str | None


class Modelling(NamedTuple):
    """What `fit` and `classify` both say about the model."""

    sizes: list[int] | None
    covariance: str | None
    scale: str | None
    pca: int | None
    seed: int
    device: str | None


class Outputs(NamedTuple):
    """The files that `fit` and `classify` can both write, by the name of their option."""

    model: str | None
    assign: str | None
    plot: str | None
    report: str | None


def parse_sizes(text: str | None) -> list[int] | None:
    """Such as "3", "1-12" or "2,4-6"."""
    if text is None:
        return None
    sizes: set[int] = set()
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d{1,6})\s*(?:-\s*(\d{1,6})\s*)?", part)
        if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]):
            raise ValueError(f"-k takes a number from 1 up, or a range such as 1-12; not {text!r}")
        sizes.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
    if len(sizes) > _MOST_SIZES:
        raise ValueError(f"-k {text} asks for {len(sizes):,} sizes; search at most {_MOST_SIZES:,}")
    return sorted(sizes)


def option(panel: str, metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **more)


def at_least(least: int) -> Callable[..., int | None]:
    """An option's callback. Typer's own `min` would print the usage and exit with 2."""

    def check(parameter: typer.CallbackParam, value: int | None) -> int | None:
        with plain_messages():
            if value is not None and value < least:
                raise ValueError(f"{parameter.opts[0]} takes a number from {least} up; not {value}")
        return value

    return check


ROWS, MODEL, OUTPUT, READING = "Rows and columns", "Model", "Output", "Reading (found if not given)"

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="CSV or other text, xlsx, Parquet or npy; - for standard input."
    ),
]
LargeData = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="CSV or other text, xlsx, Parquet or npy, of any size; a folder or quoted pattern of "
        "them; - for standard input.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file saved with --model.")]

Columns = Annotated[
    list[str] | None, option(ROWS, "A,B", "Columns to use. By default, all the measurements.")
]
Exclude = Annotated[list[str] | None, option(ROWS, "A,B", "Columns to leave out.")]
Weights = Annotated[str | None, option(ROWS, "COL", "Column of how many times each row counts.")]
Holdout = Annotated[
    float | None, option(ROWS, "SHARE", "Keep this share of the rows, such as 0.4, for testing.")
]

Scale = Annotated[
    Literal["standard", "minmax"] | None, option(MODEL, None, "Scale the columns before fitting.")
]
Pca = Annotated[
    int | None, option(MODEL, "N", "Fit on the first N principal axes.", callback=at_least(1))
]
Seed = Annotated[
    int, option(MODEL, "N", "The same seed gives the same result.", callback=at_least(0))
]
Device = Annotated[Literal["cpu", "cuda"] | None, option(MODEL, None, "cuda computes on the GPU.")]
Scheduler = Annotated[
    str | None, option(MODEL, "ADDRESS", "Work on this Dask cluster, which must see the files.")
]

SaveModel = Annotated[str | None, option(OUTPUT, "FILE", "Save the model, as JSON.")]
Assign = Annotated[str | None, option(OUTPUT, "FILE", "Write every row with its result.")]
Plot = Annotated[str | None, option(OUTPUT, "FILE", "Draw a figure: .png, .svg or .pdf.")]
Report = Annotated[str | None, option(OUTPUT, "FILE", "Write a report: one .html page.")]
Json = Annotated[bool, option(OUTPUT, "", "Print the result as JSON.", "--json")]
Out = Annotated[
    str, option(OUTPUT, "FILE", ".csv, .tsv, .csv.gz, .parquet or .xlsx; - is standard output.")
]

Separator = Annotated[str | None, option(READING, "CHAR", "Between cells: a character, or tab.")]
Decimal = Annotated[str | None, option(READING, "MARK", "The decimal mark: . or ,")]
Encoding = Annotated[str | None, option(READING, "NAME", "Such as utf-8, gbk or cp1252.")]
Header = Annotated[
    int | None,
    option(READING, "LINE", "The line with the column names; 0 for none.", callback=at_least(0)),
]
Footer = Annotated[
    int | None, option(READING, "N", "Rows to drop at the end.", callback=at_least(0))
]
Sheet = Annotated[str | None, option(READING, "NAME", "The worksheet of a workbook.")]
