"""Plain JSON data that can also be read by attribute."""

import copy
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

Kind = TypeVar("Kind")


def plain(record: object) -> dict[str, Any]:
    """As JSON gives it back, so that a record is the same before it is saved and after it is loaded."""
    fields: dict[str, Any] = _as_read(
        msgspec.to_builtins(record, enc_hook=lambda from_numpy: from_numpy.tolist())
    )
    return fields


def _as_read(value: Any) -> Any:
    """Writing a large model's numbers out, only to read them again, would take a tenth of its fit."""
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else json.dumps(key): _as_read(each) for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        kinds = set(map(type, value))
        is_done = kinds <= {str, int} or (kinds == {float} and all(map(math.isfinite, value)))
        return list(value if is_done else map(_as_read, value))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"JSON cannot hold the number {value}")
    return value


def restored(fields: object, kind: type[Kind]) -> Kind:
    """The inverse of `plain`, for a class that holds arrays of numbers. A misfit raises a ValueError."""
    import numpy as np

    def array(_: type, values: Any) -> Any:
        if not np.isfinite(found := np.array(values, dtype=np.float64)).all():
            raise ValueError("an array holds what is no number")
        return found

    return msgspec.convert(fields, kind, dec_hook=array)


class View(Mapping[str, Any]):
    """A read-only view in which `record.risk.bound` is `record["risk"]["bound"]`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        value = self._fields[name]
        return View(value) if isinstance(value, dict) else copy.deepcopy(value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return repr(self._fields)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._fields)
