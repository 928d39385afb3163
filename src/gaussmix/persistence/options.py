"""Constructor arguments as JSON. What JSON has no word for becomes an object with one tag."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
_NOT_SAVED = "n_jobs", "device", "verbose"  # They belong to one run, not to the model.


def written(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _encode(options[name]) for name in sorted(options.keys() - _NOT_SAVED)}


def read(parameters: Mapping[str, Any]) -> dict[str, Any]:
    options = {}
    for name in parameters.keys() - _NOT_SAVED:
        try:
            options[name] = _decode(parameters[name])
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(f"the parameter {name!r} cannot be read ({error})") from error
    return options


def _encode(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return {"generator": value.bit_generator.state}
    if isinstance(value, np.random.RandomState):
        return {"random_state": value.get_state(legacy=False)}
    if isinstance(value, Mapping):  # Keys are class labels, and need not be text.
        return {"pairs": [[key, _encode(item)] for key, item in value.items()]}
    if isinstance(value, np.generic | str):
        return {"float": "nan"} if value != value else value
    if hasattr(value, "__array__"):
        return {"array": np.asarray(value)}
    if isinstance(value, Collection):
        return list(value)
    return value if (value == value) is True else {"float": "nan"}  # pandas' NA is neither.


def _decode(value: Any) -> Any:
    match value:
        case {"generator": state}:
            generator = np.random.Generator(_BIT_GENERATORS[state["bit_generator"]]())
            generator.bit_generator.state = state
            return generator
        case {"random_state": state}:
            random_state = np.random.RandomState(_BIT_GENERATORS[state["bit_generator"]]())
            random_state.set_state(state)
            return random_state
        case {"pairs": pairs}:
            return {key: _decode(item) for key, item in pairs}
        case {"array": values}:
            return np.array(values)
        case {"float": "nan"}:
            return np.nan
    return value
