"""JSON objects: written one field to a line, and read with every field checked."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix.estimators.validation.parameters import float_array, proportions
from gaussmix.model.statistics import Array


def as_json(value: Any, indent: str = "") -> str:
    """Strict JSON, with each array on one line. Floats keep every bit."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        fields = (f"{inner}{as_json(key)}: {as_json(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[" + ", ".join(as_json(item, indent) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise ValueError(f"A model file cannot hold {value!r}: use numbers or text.")


@dataclass(frozen=True)
class Record:
    """An object in a model file. Errors name a faulty field by its path."""

    fields: dict[str, Any]
    prefix: str = ""

    def has(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def get(self, name: str, kind: Any) -> Any:
        if not isinstance(self.fields.get(name), kind):
            raise self.fault(name, "of the wrong type" if self.has(name) else "missing")
        return self.fields[name]

    def fault(self, name: str, what: str) -> ValueError:
        return ValueError(f"the field {self.prefix + name!r} is {what}")

    def count(self, name: str) -> int:
        if self.get(name, int) < 0:
            raise self.fault(name, "negative")
        return self.fields[name]

    def number(self, name: str, least: float = -math.inf) -> float:
        return float(self.array(name, (), least))

    def array(self, name: str, shape: tuple[int, ...] | None, least: float = -math.inf) -> Array:
        """Finite floats. A shape of None is a vector of any length."""
        shape = (len(self.get(name, list)),) if shape is None else shape
        values = float_array(self.get(name, list | float | int), shape, self.prefix + name)
        if (values < least).any():
            raise self.fault(name, "out of range")
        return values

    def positive(self, name: str, shape: tuple[int, ...]) -> Array:
        return self.array(name, shape, math.ulp(0))

    def proportions(self, name: str) -> Array:
        values = self.array(name, None)
        if not len(values):
            raise self.fault(name, "empty")
        return proportions(values, len(values), self.prefix + name)

    def record(self, name: str) -> "Record":
        return Record(self.get(name, dict), f"{self.prefix}{name}.")

    def records(self, name: str) -> list["Record"]:
        items = {f"{name}[{i}]": item for i, item in enumerate(self.get(name, list))}
        return [Record(items, self.prefix).record(key) for key in items]
