"""Output files that appear whole or not at all, and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]


class FileError(ValueError):
    """A file cannot be read or written; the message is one line, fit to show to a user."""


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Raise `FileError` if `path` is a folder, lacks one, or is any name for one of `inputs`."""
    target = Path(path)
    if target.is_dir():
        raise FileError(f"{path} is a folder; give a file name")
    if not target.resolve().parent.is_dir():
        raise FileError(f"cannot write {path}: there is no folder {target.parent}")
    for source in map(Path, inputs):
        if target.is_file() and source.exists() and target.samefile(source):
            raise FileError(f"{path} would replace the input {source}; choose another name")


@contextmanager
def atomic_write(path: StrPath, inputs: Iterable[StrPath] = ()) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only if the block ends without an error."""
    check_output(path, inputs)
    target = Path(path).resolve()  # a link keeps pointing at the new content
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    is_stream = Path(path).exists() and not Path(path).is_file()  # which cannot be replaced
    try:
        with Path(path).open("wb") if is_stream else draft.open("xb") as file:
            yield file
            if is_stream:
                return
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
