"""Fitted estimators as versioned JSON. docs/model-files.md describes the format."""

import json
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from gaussmix._files import FileError, StrPath, atomic_write
from gaussmix.estimators.model_files.records import Record, as_json

FORMAT, VERSION = "gaussmix model", 1


class Saveable:
    def save(self, path: StrPath) -> None:
        """Write the fitted model as JSON, without any rows, for `gaussmix.load`."""
        from gaussmix.estimators.model_files import schema  # It imports every estimator.

        check_is_fitted(self)
        text = as_json({"format": FORMAT, "version": VERSION, **schema.describe(self)})
        with atomic_write(path) as file:
            file.write(f"{text}\n".encode())


def load(path: StrPath, *, n_jobs: int | None = None, device: str | None = None) -> Any:
    """The estimator that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    n_jobs, device
        As in `GaussianMixture`. They describe a machine, so the file does not hold them.

    Raises
    ------
    ValueError
        If the file is unreadable, damaged, of another kind, or from a later release.
    """
    from gaussmix.estimators.model_files import schema

    document = _read_document(path)
    try:
        model = schema.restore(Record(document))
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise FileError(f"{path} is a damaged model file: {error}") from error
    _place(model, n_jobs=n_jobs, device=device)
    return model


def _place(model: Any, **machine: Any) -> None:
    """Give these arguments to the model and to every estimator inside it."""
    for name, value in vars(model).items():
        if name in machine:
            setattr(model, name, machine[name])
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, Saveable):
                _place(part, **machine)


def _read_document(path: StrPath) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise FileError(
            f"{path} is not a gaussmix model file, or is damaged: it is not JSON ({error})"
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FileError(f"{path} is JSON, but not a gaussmix model file")
    if not isinstance(version := document.get("version"), int):
        raise FileError(f"{path} is a damaged model file: it has no version")
    if version > VERSION:
        raise FileError(
            f"{path} has version {version} of the model format, and this release reads up to "
            f"version {VERSION}; upgrade gaussmix"
        )
    return document
