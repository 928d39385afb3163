"""Records: typed fields for values. msgspec checks their types and ranges, and `Shape` their sizes.

A field stands for the attribute of the same name in the value that its record holds. So an
optional field is one line in its record, with a default, and one line in the value.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self, get_args

import msgspec
from msgspec import Meta

from gaussmix.model import fitted
from gaussmix.model.arguments import float_array

Sizes = Mapping[str, tuple[int, ...]]
Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)]

TINY = math.ulp(0)
RECORDS: dict[Any, type["Record"]] = {}  # by name, and by what they hold


class Shape(NamedTuple):
    """Of an array of finite floats. The estimator's record says what each axis stands for."""

    axes: str
    least: float = -math.inf


class Record(msgspec.Struct, kw_only=True):
    """`of` and `value` are given only the fields that the file lays out in a way of its own."""

    holds: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls) -> None:
        RECORDS[cls.__name__] = RECORDS[vars(cls).get("holds")] = cls

    @classmethod
    def of(cls, value: Any, **given: Any) -> Self:
        others = (name for name in cls.__struct_fields__ if name not in given)
        return cls(**given, **{name: record_of(getattr(value, name)) for name in others})

    def value(self, **given: Any) -> Any:
        holds = type(self).holds
        others = (_parameters(holds) & set(self.__struct_fields__)) - set(given)
        return holds(**given, **{name: value_of(getattr(self, name)) for name in others})

    def fields(self) -> dict[str, Any]:
        """Under the names that they have in the file."""
        config, names = self.__struct_config__, self.__struct_encode_fields__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | dict(zip(names, msgspec.structs.astuple(self), strict=True))

    def check_arrays(self, sizes: Sizes, prefix: str = "") -> None:
        shapes = _shapes(type(self))
        for name, item in self.fields().items():
            # A record with a tag is an estimator's, which has sizes of its own.
            if isinstance(item, Record) and not item.__struct_config__.tag_field:
                item.check_arrays(sizes, f"{prefix}{name}.")
            elif name in shapes and item is not None:
                shape = sum((sizes[axis] for axis in shapes[name].axes.split()), ())
                within = (float_array(item, shape, prefix + name) >= shapes[name].least).all()
                require(within, prefix + name, "out of range")


def record_of(value: Any) -> Any:
    if record := RECORDS.get(value.kind if isinstance(value, fitted.Model) else type(value)):
        return record.of(value)
    return [record_of(item) for item in value] if isinstance(value, list | tuple) else value


def value_of(item: Any) -> Any:
    if isinstance(item, Record):
        return item.value()
    return [value_of(each) for each in item] if isinstance(item, list) else item


def require(condition: Any, name: str, fault: str) -> None:
    if not condition:
        raise ValueError(f"the field {name!r} is {fault}")


@functools.cache
def _parameters(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


@functools.cache
def _shapes(record: type[Record]) -> dict[str, Shape]:
    """By the field's name in the file."""
    notes = (
        (each.encode_name, get_args(each.type)[-1:]) for each in msgspec.structs.fields(record)
    )
    return {name: note for name, last in notes for note in last if isinstance(note, Shape)}
