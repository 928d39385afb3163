"""The options, in groups that the commands share. Nothing slow is imported here."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import typer

from gaussmix.cli.terminal import plain_messages

STANDARD = "-"  # input or output
ROWS, MODEL, OUTPUT, READING = "Rows and columns", "Model", "Output", "Reading (found if not given)"
_MOST_SIZES = 1000


def option(panel: str, metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **more)


def _allowing(accepts: Callable[[Any], bool], wanted: str) -> Callable[..., Any]:
    """An option's callback. Typer's own `min` would print the usage and exit with 2."""

    def check(parameter: typer.CallbackParam, value: Any) -> Any:
        with plain_messages():
            if value is not None and not accepts(value):
                raise ValueError(f"{parameter.opts[0]} takes {wanted}; not {value}")
        return value

    return check


def at_least(least: int) -> Callable[..., Any]:
    return _allowing(lambda value: value >= least, f"a number from {least} up")


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="CSV or other text, xlsx, Parquet, Feather, npy, JSON, ARFF or Stata; a folder or "
        "quoted pattern of them; - for standard input.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file saved with --model.")]
Seed = Annotated[
    int, option(MODEL, "N", "The same seed gives the same result.", callback=at_least(0))
]
Device = Annotated[Literal["cpu", "cuda"] | None, option(MODEL, None, "cuda computes on the GPU.")]
Scheduler = Annotated[
    str | None, option(MODEL, "ADDRESS", "Work on this Dask cluster, which must see the files.")
]
WeightsAre = Annotated[
    Literal["auto", "counts", "relative"],
    option(ROWS, None, "How to read --weights. auto takes whole numbers for counts."),
]
Label = Annotated[str | None, option(ROWS, "COL", "Known classes: not fitted, but compared with.")]
Out = Annotated[
    str, option(OUTPUT, "FILE", ".csv, .tsv, .csv.gz, .parquet or .xlsx; - is standard output.")
]
Probabilities = Annotated[
    bool, option(OUTPUT, "", "Give each row every cluster's probability.", "--probabilities")
]


class Reading(NamedTuple):
    """The keywords of `read_table`."""

    separator: Annotated[
        str | None, option(READING, "CHAR", "Between cells: a character, or tab.")
    ] = None
    decimal: Annotated[str | None, option(READING, "MARK", "The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, option(READING, "NAME", "Such as utf-8, gbk or cp1252.")] = None
    header: Annotated[
        int | None,
        option(READING, "LINE", "The line of column names; 0 for none.", callback=at_least(0)),
    ] = None
    footer: Annotated[
        int | None, option(READING, "N", "Rows to drop at the end.", callback=at_least(0))
    ] = None
    sheet: Annotated[str | None, option(READING, "NAME", "The worksheet of a workbook.")] = None


class Selection(NamedTuple):
    """What of a table a model learns from."""

    columns: Annotated[
        list[str] | None, option(ROWS, "A,B", "Columns to use. By default, all the measurements.")
    ] = None
    exclude: Annotated[list[str] | None, option(ROWS, "A,B", "Columns to leave out.")] = None
    weights: Annotated[
        str | None, option(ROWS, "COL", "Column of each row's count or relative weight.")
    ] = None
    holdout: Annotated[
        float | None,
        option(
            ROWS,
            "SHARE",
            "Keep this share of the rows, such as 0.4, for testing.",
            callback=_allowing(lambda share: 0 < share < 1, "a share between 0 and 1, such as 0.4"),
        ),
    ] = None


class Kinds(NamedTuple):
    """Columns whose models are not left to be chosen."""

    categorical: Annotated[
        list[str] | None, option(ROWS, "A,B", "Columns to model as categories.")
    ] = None
    numeric: Annotated[
        list[str] | None, option(ROWS, "A,B", "Columns to model as plain numbers; * for all.")
    ] = None
    skewed: Annotated[list[str] | None, option(ROWS, "A,B", "Columns to transform.")] = None
    inflated: Annotated[
        list[str] | None,
        option(ROWS, "A,B", "Columns whose commonest value has a probability of its own."),
    ] = None


class Modelling(NamedTuple):
    k: Annotated[
        str | None,
        option(MODEL, "K", "Components: a number, or a range to search. Default: from 1 up.", "-k"),
    ] = None
    covariance: Annotated[
        str | None,
        option(
            MODEL,
            "TYPE",
            "full, tied, diag, spherical, lowrank or a family such as VEV; all, or for fit "
            "several, to search. Default: full for one K, else all.",
        ),
    ] = None
    rank: Annotated[
        int | None,
        option(
            MODEL,
            "N",
            "Directions of each lowrank component. Default: chosen.",
            callback=at_least(1),
        ),
    ] = None
    weights_are: WeightsAre = "auto"
    no_noise: Annotated[
        bool, option(MODEL, "", "Never add a background component for far rows.", "--no-noise")
    ] = False
    scale: Annotated[
        Literal["standard", "minmax"] | None, option(MODEL, None, "Scale the columns first.")
    ] = None
    pca: Annotated[
        int | None, option(MODEL, "N", "Fit on the first N principal axes.", callback=at_least(1))
    ] = None
    seed: Seed = 0
    device: Device = None
    scheduler: Scheduler = None

    @property
    def rows_needed(self) -> int:
        return max(2, min(self.sizes, default=2))

    @property
    def sizes(self) -> list[int]:
        """Those of -k, such as "3", "1-12" or "2,4-6"; empty if it is not given."""
        sizes: set[int] = set()
        for part in [] if self.k is None else self.k.split(","):
            ends = re.fullmatch(r"\s*(\d{1,6})\s*(?:-\s*(\d{1,6})\s*)?", part)
            if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]):
                raise ValueError(
                    f"-k takes a number from 1 up, or a range such as 1-12; not {self.k!r}"
                )
            sizes.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        if len(sizes) > _MOST_SIZES:
            raise ValueError(
                f"-k {self.k} asks for {len(sizes):,} sizes; search at most {_MOST_SIZES:,}"
            )
        return sorted(sizes)


class Outputs(NamedTuple):
    model: Annotated[str | None, option(OUTPUT, "FILE", "Save the model, as JSON.")] = None
    assign: Annotated[str | None, option(OUTPUT, "FILE", "Write every row with its result.")] = None
    probabilities: Probabilities = False
    plot: Annotated[str | None, option(OUTPUT, "FILE", "Draw a figure: .png, .svg or .pdf.")] = None
    report: Annotated[str | None, option(OUTPUT, "FILE", "Write a report: one .html page.")] = None
    json: Annotated[bool, option(OUTPUT, "", "Print the result as JSON.", "--json")] = False

    @property
    def paths(self) -> dict[str, str | None]:
        """Where each option writes."""
        if self.probabilities and not self.assign:
            raise ValueError("--probabilities adds columns to --assign FILE, so give that too")
        return self._asdict() | {"json": STANDARD if self.json else None, "probabilities": None}


class Analysis(NamedTuple):
    profiles: Annotated[
        str | None, option(OUTPUT, "FILE", "Write each cluster's profile in every column.")
    ] = None
    fit_table: Annotated[
        str | None, option(OUTPUT, "FILE", "Write the criteria, entropy and so on for each K.")
    ] = None
    stability: Annotated[
        int | None,
        option(
            MODEL, "N", "See whether each cluster comes back in N refits.", callback=at_least(2)
        ),
    ] = None

    @property
    def paths(self) -> dict[str, str | None]:
        return {"profiles": self.profiles, "fit-table": self.fit_table}


class Grouping(NamedTuple):
    by: Annotated[
        str | None, option(ROWS, "COL", "Fit each group apart, and write one row about each.")
    ] = None
    out: Annotated[
        str | None, option(OUTPUT, "FILE", "Where --by writes. Default: standard output.")
    ] = None

    @property
    def is_wanted(self) -> bool:
        if self.out and self.by is None:
            raise ValueError("--out takes the summary of --by; for each row's result, use --assign")
        return self.by is not None


GROUPS = (Grouping, Reading, Selection, Kinds, Modelling, Outputs, Analysis)
