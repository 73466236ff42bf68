"""Instances that are any Python objects. They have no rows, and are never split or skipped."""

import pickle
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Flags, Hashes, Ints
from certune._data import hashing
from certune._data.duplicates import are_multiplied
from certune._data.instance_set import InMemory
from certune._data.shards import Runner, Shards, held
from certune._data.splits import Splitter
from certune._errors import InputError, listed
from certune._notices import Notice
from certune._store.settings import DataSettings

_FEW_BYTES = 64
UNPICKLABLE = pickle.PicklingError, TypeError, AttributeError, RecursionError


@dataclass(eq=False)
class Item:
    """One instance."""

    name: str
    value: Any
    cache: dict[str, Any] = field(default_factory=dict)
    """Work on it that no hyperparameter changes. It stays in the process that did it."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return Item, (self.name, self.value)


@dataclass(frozen=True, kw_only=True)
class Unsplit(Splitter):
    @property
    def fewest_rows(self) -> int:
        return 1

    @property
    def rule(self) -> str:
        return "any contents"


@dataclass(frozen=True, kw_only=True)
class Objects(InMemory):
    items: NDArray[np.object_]
    hashes: Hashes  # (instances, 2)

    _BY_INSTANCE: ClassVar[tuple[str, ...]] = (*InMemory._BY_INSTANCE, "items", "hashes")

    @property
    def width(self) -> int:
        return 1

    def sizes(self) -> tuple[Ints, Ints]:
        return self.counts, self.counts

    def fingerprints(self) -> tuple[Hashes, Hashes]:
        return self.hashes[:, 0], self.hashes[:, 1]

    def are_rich(self) -> Flags:
        """Which hold enough that a second one alike is a copy. A few numbers may repeat by chance."""
        return np.array([_is_rich(item.value) for item in self.items])

    def detached(self) -> Self:
        return self

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("counts", "position", "items", "hashes")
        }
        return replace(parts[0], ids=pl.concat([part.ids for part in parts]), **arrays)


def digest(value: Any) -> str:
    """Empty for an object that does not pickle. Those can only be told apart by their ids."""
    import joblib

    with suppress(*UNPICKLABLE):
        return str(joblib.hash(value))
    with suppress(*UNPICKLABLE):  # joblib's hash refuses lambdas and closures
        return str(joblib.hash(_pickled(value)))
    return ""


def _pickled(value: Any) -> bytes:
    from joblib.externals.loky.backend.reduction import dumps

    return bytes(dumps(value))


def _is_rich(value: Any) -> bool:
    with suppress(*UNPICKLABLE):
        return (
            isinstance(value, Path)
            or len(_pickled(value.item() if isinstance(value, np.generic) else value)) > _FEW_BYTES
        )
    return True


def _duplicates(items: Sequence[Item], contents: Sequence[str]) -> list[Notice]:
    first, names = dict[str, str](), [item.name for item in items]
    pairs = [(name, first.setdefault(each, name)) for name, each in zip(names, contents, strict=True) if each]
    if not (twins := [pair for pair in pairs if pair[0] != pair[1]]):
        return []
    later, earlier = twins[0]
    repeats = np.array([count for content, count in Counter(contents).items() if content])
    if not (
        _is_rich(items[names.index(later)].value)
        or (repeats.std() <= 0.1 * repeats.mean() ** 0.5 and are_multiplied(repeats))
    ):
        return []
    message = (
        f"{len(twins):,} of the {len(names):,} instances repeat another, as {later!r} does {earlier!r}. "
        "Each is tuned or certified on once."
    )
    return [Notice.of("duplicate_instances", message, share=len(twins) / len(names), example=later)]


@dataclass(frozen=True)
class ObjectReader:
    data: Any = field(compare=False)
    digest: Callable[[Any], str] = digest

    def __post_init__(self) -> None:
        data = self.data
        is_table = hasattr(data, "columns")
        if isinstance(data, str | bytes | Set) or is_table or not isinstance(data, Iterable):
            raise InputError(
                f"The instances must be a list of objects, or a dict of them by id, not a {type(data).__name__}."
                + " Split the table into one object for each instance." * is_table
            )

    @property
    def settings(self) -> DataSettings:
        return DataSettings(kind="objects", has_ids=isinstance(self.data, Mapping))

    def read(self, runner: Runner) -> Shards:
        pairs = self.data.items() if isinstance(self.data, Mapping) else enumerate(self.data)
        items = [Item(str(name), value) for name, value in pairs]
        if not items:
            raise InputError("There are no instances.")
        names = [item.name for item in items]
        if spent := next((item for item in items if isinstance(item.value, Iterator)), None):
            raise InputError(
                f"The instance {spent.name!r} is an iterator, which one evaluation would use up. Give a list."
            )
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"Two instances have the id {listed(twice[:1])} as text. Give them distinct ids."
            )
        contents = [self.digest(item.value) for item in items]
        if runner.is_remote and "" in contents:
            raise InputError(
                f"The instance {names[contents.index('')]!r} cannot be pickled, so no cluster can have it. Give its "
                "plain data, or a path, and build the rest inside your function."
            )
        texts = (
            [each or name for each, name in zip(contents, names, strict=True)] if any(contents) else contents,
            [f"{content}:{name}" for content, name in zip(contents, names, strict=True)],
        )
        whole = Objects(
            ids=pl.DataFrame({"instance": names}),
            units=None,
            counts=np.ones(len(items), dtype=np.int64),
            position=np.arange(len(items)),
            split=Unsplit(),
            items=np.fromiter(items, dtype=object),
            hashes=np.column_stack([hashing.stable_hashes(pl.Series(each), 0, "objects") for each in texts]),
        )
        return held(whole, runner, _duplicates(items, contents))
