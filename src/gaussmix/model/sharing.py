"""How an M-step shares out its components, though it knows nothing of the engine's threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_map: ContextVar[Callable[..., Any]] = ContextVar("map", default=map)


def shared(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return list(_map.get()(work, items))


@contextmanager
def through(parallel_map: Callable[..., Any]) -> Iterator[None]:
    token = _map.set(parallel_map)
    try:
        yield
    finally:
        _map.reset(token)
