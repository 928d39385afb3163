"""Machine code on disk. Whatever goes wrong with it costs a compilation, and nothing else."""

import contextlib
import functools
import hashlib
import pickle
import re
from collections.abc import Callable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The engines' interface has no compiled code, but holds constants that kernels freeze.
_SIGNS_OF_COMPILED_CODE = re.compile(
    rb"\n *(@(addressed|compiled|helper|leaf|method|reduction)|(import|from) numba|class Output\()"
)


class Cache(FunctionCache):
    """Numba's choice of folder and its keys, with our own files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba's stamp covers the function's own file, but not those of the functions it calls.
        sources = self._impl.locator.get_source_stamp(), _digest_of_compiled_sources()
        stamp = sources, numba.__version__, llvmlite.__version__
        self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it needs to compile, which takes longer than a fit."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        return contextlib.suppress(OSError)


class _Entries:
    """A file for each signature, named after its key, so there is no index to fight over.

    Each begins with a checksum, since LLVM aborts the process on damaged code. That also
    disposes of a file that is half written, or written by two processes at once.
    """

    def __init__(self, folder: Path, name: str, stamp: object) -> None:
        self.folder, self.name, self.stamp = folder, name, stamp

    def load(self, key: object) -> Any:
        content = self._path(key).read_bytes()
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(payload).digest():
            return None
        saved_for, code = pickle.loads(payload)
        return code if saved_for == (self.stamp, key) else None  # Two types may print alike.

    def save(self, key: object, code: Any) -> None:
        payload = dumps(((self.stamp, key), code))
        self._path(key).write_bytes(hashlib.sha256(payload).digest() + payload)

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((self.stamp, key)).encode()).hexdigest()
        return self.folder / f"{self.name}.{digest[:16]}.nbc"


@functools.cache
def _digest_of_compiled_sources() -> str:
    digest = hashlib.sha256()
    for source in _sources(files("gaussmix")):
        if _SIGNS_OF_COMPILED_CODE.search(source):
            digest.update(source)
    return digest.hexdigest()


def _sources(folder: Traversable) -> Iterator[bytes]:
    """The folder may be inside a zip file."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)
