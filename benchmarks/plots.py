"""Each plot on a million rows, from the call to a finished PNG; and a search with its report."""

import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import gaussmix
from gaussmix import plot
from tests.generators import clusters

ROWS, COLUMNS, COMPONENTS = 1_000_000, 8, 5


def show_time(name: str, job: Callable[[], object]) -> None:
    start = time.perf_counter()
    job()
    print(f"{name:34}{time.perf_counter() - start:6.2f} s")


def to_png(draw: Callable[..., Any], *arguments: Any) -> None:
    figure = Figure((7.2, 5), layout="constrained")
    draw(*arguments, ax=figure.add_subplot(projection="3d" if draw is plot.scatter3d else None))
    figure.savefig(io.BytesIO(), format="png")


def main() -> None:
    X, y = clusters(0, ROWS, COLUMNS, COMPONENTS)
    few = X[:10_000]
    model = gaussmix.GaussianMixture(COMPONENTS, random_state=0).fit(few)
    regressor = gaussmix.GaussianMixtureRegressor(COMPONENTS).fit(few[:, 1:], few[:, 0])
    kinds = "spherical", "diag", "tied", "full"
    models = [gaussmix.GaussianMixture(COMPONENTS, covariance_type=k).fit(few) for k in kinds]
    to_png(plot.regression, regressor, few[:, 1:], few[:, 0])  # loads the kernels and the fonts

    print(f"{ROWS:,} labelled rows × {COLUMNS} columns, {COMPONENTS} components")
    names = "clusters", "histogram", "scatter3d", "pairs", "decision_regions", "density"
    for name in names:
        show_time(name, partial(to_png, getattr(plot, name), model, X, y))
    show_time("regression", partial(to_png, plot.regression, regressor, X[:, 1:], X[:, 0]))
    show_time("covariance_types, four models", partial(to_png, plot.covariance_types, models, X, y))
    show_time("overview", lambda: plot.overview(model, X, y).savefig(io.BytesIO(), format="png"))
    with tempfile.TemporaryDirectory() as folder:
        page, small = Path(folder, "report.html"), X[:200]
        show_time("report", lambda: plot.report(model, X, page, y=y))
        search = gaussmix.GaussianMixtureSearch(random_state=0)
        print(f"\n{len(small)} rows × {COLUMNS} columns")
        show_time("search and report", lambda: plot.report(search.fit(small), small, page))


if __name__ == "__main__":
    main()
