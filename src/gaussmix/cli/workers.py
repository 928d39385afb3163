"""Work on the parts of a table: in this process, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from gaussmix.cli.options import STANDARD
from gaussmix.engines.threads import serially

Result = TypeVar("Result")
_SECONDS_TO_CONNECT = 10


@contextmanager
def connected(scheduler: str | None, inputs: Iterable[str | None]) -> Iterator[Any]:
    """A Dask client for work on these inputs, or None without a scheduler."""
    if scheduler is None:
        yield None
        return
    if any(name == STANDARD or Path(name).is_fifo() for name in inputs if name):
        raise ValueError("--scheduler needs files, which the workers read for themselves")
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask. Install the extra gaussmix[dask].") from None
    try:
        # A default client that fails to connect would stay the default.
        client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    # The workers hold the rows already, so the engine need not keep them as well.
    with client, dask.config.set({"scheduler": client, "gaussmix.keep": 0}):
        yield client


def mapped(client: Any, work: Callable[..., Result], *items: Iterable[Any]) -> Iterator[Result]:
    """As `map`. Only a few results are under way at a time, so they need not all fit in memory."""
    if client is None:
        yield from map(work, *items)
        return
    ahead, waiting = 2 * sum(client.nthreads().values()), []
    shared = client.submit(itemgetter(0), [work], pure=False)
    for arguments in zip(*items, strict=True):
        waiting.append(client.submit(_call, shared, *arguments, pure=False))
        if len(waiting) > ahead:
            yield waiting.pop(0).result()
    while waiting:
        yield waiting.pop(0).result()


def _call(work: Callable[..., Result], *arguments: Any) -> Result:
    with serially():
        return work(*arguments)
