"""The threads of BLAS and LAPACK, which would fight ours and change the bits with their number."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_pools = functools.cache(ThreadpoolController)
_lock, _limiter = threading.RLock(), ExitStack()
_holders: list[list[int]] = []  # the limits as the first holder found them, once for each


def thread_limits() -> list[int]:
    """Those that the user has set for native libraries."""
    with _lock:
        pools = _pools().lib_controllers
        return _holders[0] if _holders else [count for p in pools if (count := p.num_threads)]


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last caller to leave restores it."""
    with _lock:
        _holders.append(thread_limits())
        if len(_holders) == 1:
            _limiter.enter_context(_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limiter.close()
