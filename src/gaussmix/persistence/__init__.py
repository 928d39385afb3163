"""Fitted models as versioned JSON. docs/model-files.md describes the format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gaussmix._files import FileError, StrPath, atomic_write
from gaussmix.model.fitted import Model
from gaussmix.persistence import schema
from gaussmix.persistence.records import Record, record_of

FORMAT = "gaussmix model"
# The first turns a document of version 1 into one of version 2, and so on. An optional field
# needs no new version.
MIGRATIONS: list[Callable[[dict[str, Any]], dict[str, Any]]] = []


def save(model: Model, path: StrPath) -> None:
    """The file appears whole or not at all. Its arrays get the checks that `read` makes."""
    header = {"format": FORMAT, "version": 1 + len(MIGRATIONS)}
    text = _as_json(header | record_of(model).fields())
    with atomic_write(path) as file:
        file.write(f"{text}\n".encode())


def read(path: StrPath) -> Model:
    """Raises `FileError` if the file is unreadable, damaged, foreign or from a later release."""
    document = _document(path)
    version, latest = document.get("version"), 1 + len(MIGRATIONS)
    if not isinstance(version, int) or version < 1:
        raise damaged(path, "it has no version")
    if version > latest:
        raise FileError(
            f"{path} has version {version} of the model format, and this release reads up to "
            f"version {latest}; upgrade gaussmix"
        )
    try:
        for migrate in MIGRATIONS[version - 1 :]:
            document = migrate(document)
        return schema.model_in(document)
    except (msgspec.DecodeError, ValueError, TypeError, LookupError, OverflowError) as error:
        raise damaged(path, error) from error


def damaged(path: StrPath, fault: object) -> FileError:
    return FileError(f"{path} is a damaged model file: {fault}")


def _document(path: StrPath) -> dict[str, Any]:
    try:
        document = msgspec.json.decode(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise FileError(
            f"{path} is not a gaussmix model file, or is damaged: it is not JSON ({error})"
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FileError(f"{path} is JSON, but not a gaussmix model file")
    return document


def _as_json(value: Any, indent: str = "") -> str:
    """Strict JSON, with a field or a whole array to a line. Floats keep every bit."""
    match value:
        case Record():
            return _as_json(value.fields(), indent)
        case dict() if value:
            inner = indent + "  "
            lines = (f"{inner}{_as_json(k)}: {_as_json(v, inner)}" for k, v in value.items())
            return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
        case [Record(), *_]:
            return "[" + ", ".join(_as_json(item, indent) for item in value) + "]"
        case np.ndarray() if value.dtype == np.float64:
            return msgspec.json.encode(value.tolist()).decode()  # NaN becomes null.
    # msgspec would write a date or a decimal among the labels as text, and it would come back so.
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise ValueError(f"A model file cannot hold {value!r}: use numbers or text.")
