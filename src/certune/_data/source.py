"""What every kind of input offers: its columns first, then a dataset of those that a model wants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from certune._data.classes import Classes
from certune._data.dataset import Dataset
from certune._data.schema import Schema
from certune._data.shards import Period
from certune._notices import Notice
from certune._store.settings import DataSettings


class Range(NamedTuple):
    """Of one column of numbers, without its outlying values."""

    low: float
    high: float
    small: float  # a tenth of the values that are not 0 are of a smaller size
    missing: float  # a share


Ranges = Mapping[str, Range]


@dataclass(frozen=True)
class Request:
    features: Sequence[str]
    classify: bool
    # Set when a saved result reads new data, which must be read as the old was.
    text: Sequence[str] | None = None
    classes: Classes | None = None
    fills: bool = False
    """Whether the saved result has values to fill gaps with."""
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ranges: Ranges = field(default_factory=dict)
    """With `levels`, what it has seen. New rows that are unlike these get a warning."""
    distinct_rows: bool = False
    """Whether a row that is a copy of another in its instance is left out."""
    blank_targets: bool = False
    """Whether a row without a target is kept, with NaN. It never validates."""
    is_split: bool = True
    """False if all rows are fitted, so that it does not matter which would validate."""
    period: str | None = None
    """The result's order column, which gives the rows their `times` if the table has it."""

    @property
    def is_saved(self) -> bool:
        return self.text is not None


class Source(Protocol):
    def schema(self) -> Schema: ...

    def count(self) -> int:
        """The number of instances."""

    def classifier_role(self) -> str | None:
        """What was given that only a classifier can use, as the start of a sentence."""

    def load(self, request: Request) -> Dataset: ...

    def notices(self, data: Dataset) -> list[Notice]:
        """On the outliers and duplicate rows of what `load` gave."""

    def latest(self, data: Dataset, column: str | None) -> Period | None:
        """The last period of what `load` gave, if it has that column."""

    def following(self, before: DataSettings) -> "Source":
        """This source, read as an earlier one was wherever its own options leave a choice."""

    def settings(self) -> DataSettings: ...


def classifier_role(cost_group: object, positive: object) -> str | None:
    return (
        "Cost groups are"
        if cost_group is not None
        else "A positive class is"
        if positive is not None
        else None
    )
