"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gaussmix.fitting.em.loop import Watch

Report = Callable[[int, int | None, str], None]


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Report]:
    """Yields report(done, total or None, detail)."""
    if not shown:
        yield lambda done, total, detail: None
        return
    from rich import progress
    from rich.console import Console

    columns = title, progress.BarColumn(), "{task.description}", progress.TimeElapsedColumn()
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda done, total, detail: bar.update(
            task, completed=done, total=total, description=detail
        )
        bar.update(task, completed=1, total=1)


@contextmanager
def watching_runs(verbose: int, interval: int = 10) -> Iterator[Watch | None]:
    """Yields what a fit should call as it runs. The text changes every `interval` passes."""
    with progress_bar("Fitting", bool(verbose)) as report:
        shown = 0

        def watch(trace: list[float], has_ended: bool) -> None:
            nonlocal shown
            if trace and (abs(len(trace) - shown) >= interval or has_ended):
                shown = len(trace)
                detail = f"iteration {shown}, objective {trace[-1]:,.2f}"
                if verbose > 1 and shown > 1:
                    detail += f", change {trace[-1] - trace[-2]:.2g}"
                report(shown, None, detail)

        yield watch if verbose else None
