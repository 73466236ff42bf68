"""Plain JSON data that can also be read by attribute."""

import copy
import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

Kind = TypeVar("Kind")


def plain(record: object) -> dict[str, Any]:
    """Through JSON, so that a record is the same before it is saved and after it is loaded."""
    builtins = msgspec.to_builtins(record, enc_hook=lambda from_numpy: from_numpy.tolist())
    fields: dict[str, Any] = json.loads(json.dumps(builtins, allow_nan=False))
    return fields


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
