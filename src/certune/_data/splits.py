"""Which of an instance's rows train, and which validate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune import _options
from certune._arrays import Flags, Hashes, Ints
from certune._compile import kernel
from certune._data import frames
from certune._data.batch import places, starts_of
from certune._errors import InputError

Blocks = NDArray[np.int16]
"""For each row, the fold in which it validates, or ALWAYS_TRAINS."""

ALWAYS_TRAINS = -1
MOST_FOLDS = 1000
_TRAINING = ("train", "training")
_VALIDATING = ("validation", "validate", "valid", "val", "test")


@dataclass(frozen=True, kw_only=True)
class Splitter:
    """It deals each instance's rows into blocks. Fold k validates on block k, and trains on those that `trains` names.

    This one takes a single fold from labels that the user gives.
    """

    folds: int = 1
    seed: int = 0
    is_ordered: bool = False

    is_given: ClassVar[bool] = True

    @property
    def fewest_rows(self) -> int:
        return max(self.folds, 2)

    @property
    def rule(self) -> str:
        """The row-count rule that an instance must meet, or be skipped."""
        if self.is_given:
            return "at least 1 training row and 1 validation row"
        return f"at least {self.fewest_rows} rows"

    def options(self) -> dict[str, Any]:
        """The `validation` and `folds` that choose this splitter again."""
        return {"validation": None, "folds": self.folds if self.folds > 1 else None}

    def blocks(self, rank: Ints, counts: Ints) -> Blocks:
        """From each row's place within its instance, and the instances' sizes."""
        raise NotImplementedError

    def trains(self, block: Blocks, fold: Ints | int) -> Flags:
        """Earlier blocks alone, unless a splitter knows that the rows have no order."""
        return block < fold

    def sizes(self, block: Blocks, starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
        """Each instance's most training rows and most validation rows in any fold."""

        def count(chosen: Flags) -> Ints:
            running = starts_of(chosen)
            found: Ints = running[starts + counts] - running[starts]
            return found

        validating = np.max([count(block == fold) for fold in range(self.folds)], axis=0)
        return counts - count(block == self.folds - 1), validating

    def assign(self, counts: Ints, hashes: Hashes | None) -> Blocks:
        """The blocks of rows that are grouped by instance, and shuffled by `hashes` if they are given."""
        rank = places(counts)
        if hashes is not None:
            _shuffle(rank, counts, hashes)
        return self.blocks(rank, counts)


@dataclass(frozen=True, kw_only=True)
class LastRows(Splitter):
    """A share of the rows validates: the last ones, in the data's order or in a random one.

    With several folds that share is cut at rolling origins, and each fold trains on all that came before.
    """

    validation: float = 0.3

    is_given: ClassVar[bool] = False

    @property
    def fewest_rows(self) -> int:
        return self.folds + 1

    def options(self) -> dict[str, Any]:
        return {**super().options(), "validation": self.validation}

    def blocks(self, rank: Ints, counts: Ints) -> Blocks:
        validating = self._validating(counts)
        late = rank - np.repeat(counts - validating, counts)
        if self.folds == 1:
            return from_flags(late >= 0)
        block = late * self.folds // np.repeat(np.maximum(validating, 1), counts)
        return np.where(late >= 0, block, ALWAYS_TRAINS).astype(np.int16)

    def sizes(self, block: Blocks, starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
        validating = self._validating(counts)
        return counts - validating // self.folds, -(-validating // self.folds)

    def _validating(self, counts: Ints) -> Ints:
        wanted = np.maximum(np.floor(self.validation * counts + 0.5).astype(np.int64), self.folds)
        validating: Ints = np.minimum(wanted, np.maximum(counts - 1, 0))
        return validating


@dataclass(frozen=True, kw_only=True)
class LastPeriods(Splitter):
    """The last values validate: a horizon of them, or half of a shorter series."""

    horizon: int

    is_given: ClassVar[bool] = False

    @property
    def rule(self) -> str:
        return "at least 2 values"

    def blocks(self, rank: Ints, counts: Ints) -> Blocks:
        return from_flags(rank >= np.repeat(counts - np.minimum(counts // 2, self.horizon), counts))


@dataclass(frozen=True, kw_only=True)
class KFold(Splitter):
    is_given: ClassVar[bool] = False

    def blocks(self, rank: Ints, counts: Ints) -> Blocks:
        return (rank % self.folds).astype(np.int16)

    def trains(self, block: Blocks, fold: Ints | int) -> Flags:
        trains: Flags = block != fold
        return trains

    def sizes(self, block: Blocks, starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
        return counts - counts // self.folds, -(-counts // self.folds)


def splitter(validation: float | None, folds: int | None, given: bool, ordered: bool, seed: int) -> Splitter:
    """The splitter that a user's options ask for."""
    asked = {
        "validation": validation is not None,
        "folds": folds is not None,
        "split": given,
        "order": ordered,
    }
    if sum(asked.values()) > 1 and (given or not ordered):
        names = [name for name, on in asked.items() if on]
        raise InputError(f"Rows can be split in one way only, but {' and '.join(names)} were given.")
    count = 1 if folds is None else _options.whole_number("folds", folds, 2)
    if count > MOST_FOLDS:
        raise InputError(f"folds is {count:,}, and the limit is {MOST_FOLDS:,}. Five or ten are usual.")
    seed = _options.whole_number("seed", seed, 0)
    if given:
        return Splitter(seed=seed)
    if count > 1 and not ordered:
        return KFold(folds=count, seed=seed)
    share = 0.3 if validation is None else _options.share("validation", validation)
    return LastRows(folds=count, seed=seed, validation=share, is_ordered=ordered)


def from_flags(validates: Flags) -> Blocks:
    return validates.astype(np.int16) + np.int16(ALWAYS_TRAINS)


def from_labels(labels: pl.Series) -> Blocks:
    """The blocks that a column of train and validation labels gives."""
    name, labels = labels.name, frames.unnamed(labels)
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
