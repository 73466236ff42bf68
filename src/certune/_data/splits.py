"""Which of an instance's rows train, and which validate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune import _options
from certune._arrays import Flags, Hashes, Ints
from certune._compile import kernel
from certune._data import literal
from certune._data.batch import places
from certune._errors import InputError

Folds = NDArray[np.int16]
"""For each row, the fold in which it validates, or ALWAYS_TRAINS."""

ALWAYS_TRAINS = -1
MOST_FOLDS = 1000
_TRAINING = ("train", "training")
_VALIDATING = ("validation", "validate", "valid", "val", "test")


@dataclass(frozen=True)
class Split:
    kind: str  # "random", "folds", "order" or "given"
    validation: float = 0.3
    folds: int = 1
    seed: int = 0

    @classmethod
    def chosen(
        cls, validation: float | None, folds: int | None, given: bool, ordered: bool, seed: int
    ) -> "Split":
        asked = {"folds": folds is not None, "split": given, "order": ordered}
        if sum(asked.values()) > 1 or (validation is not None and (folds is not None or given)):
            names = [name for name, on in {"validation": validation is not None, **asked}.items() if on]
            raise InputError(f"Rows can be split in one way only, but {' and '.join(names)} were given.")
        count = 1 if folds is None else _options.whole_number("folds", folds, 2)
        if count > MOST_FOLDS:
            raise InputError(f"folds is {count:,}, and the limit is {MOST_FOLDS:,}. Five or ten are usual.")
        return cls(
            "folds" if count > 1 else "given" if given else "order" if ordered else "random",
            0.3 if validation is None else _options.share("validation", validation),
            count,
            _options.whole_number("seed", seed, 0),
        )

    @property
    def rule(self) -> str:
        """The row-count rule that an instance must meet, or be skipped."""
        if self.kind == "given":
            return "at least 1 training row and 1 validation row"
        return f"at least {max(self.folds, 2)} rows"

    def options(self) -> dict[str, Any]:
        """The `validation` and `folds` that choose this split again."""
        return {
            "validation": self.validation if self.kind in ("random", "order") else None,
            "folds": self.folds if self.folds > 1 else None,
        }

    def assign(self, counts: Ints, hashes: Hashes | None) -> Folds:
        """The folds of rows that are grouped by instance, and shuffled by `hashes` if they are given."""
        rank = places(counts)
        if hashes is not None:
            _shuffle(rank, counts, hashes)
        if self.kind == "folds":
            return (rank % self.folds).astype(np.int16)
        validating = np.minimum(np.maximum(np.floor(self.validation * counts + 0.5), 1), counts - 1)
        return from_flags(rank >= np.repeat(counts - validating, counts))


def from_flags(validates: Flags) -> Folds:
    return np.where(validates, np.int16(0), np.int16(ALWAYS_TRAINS))


def from_labels(labels: pl.Series) -> Folds:
    """The folds that a column of train and validation labels gives."""
    name, labels = labels.name, literal.unnamed(labels)
    words = labels.str.strip_chars().str.to_lowercase()
    # True means "validates", which would turn a column such as is_train upside down.
    flags_are_clear = "train" not in name.casefold()
    validates = words.is_in([*_VALIDATING, *(("1", "true") if flags_are_clear else ())])
    trains = words.is_in([*_TRAINING, *(("0", "false") if flags_are_clear else ())])
    if len(strange := labels.filter(~(validates | trains))):
        raise InputError(
            f"The split column {name!r} holds {strange[0]!r}. Label each row 'train' or 'validation'."
        )
    return from_flags(validates.to_numpy())


@kernel
def _shuffle(rank: Ints, counts: Ints, hashes: Hashes) -> None:
    """Fisher–Yates in each instance, on its own SplitMix64 stream: NumPy's streams may change."""
    start = 0
    for instance in range(len(counts)):
        state = hashes[instance]
        for last in range(counts[instance] - 1, 0, -1):
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            other = start + np.int64((bits ^ (bits >> np.uint64(31))) % np.uint64(last + 1))
            rank[start + last], rank[other] = rank[other], rank[start + last]
        start += counts[instance]
