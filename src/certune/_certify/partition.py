"""The split of the draws into pilot, tuning and held-out. Only the seed and the ids decide it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from certune._arrays import Flags, Hashes
from certune._data import hashing
from certune._data.duplicates import distinct_instances
from certune._data.instance_set import InstanceSet
from certune._data.shards import Shards
from certune._data.splits import LastPeriods
from certune._errors import InputError
from certune._store.record import Counts
from certune._store.settings import Settings

HELD_OUT_SAMPLE = 1000
_PIECE = 2**16


def draw_hashes(keys: pl.Series, seed: int) -> Hashes:
    return hashing.stable_hashes(keys, seed, "draws")


def is_tuning(hashes: Hashes, holdout: float) -> Flags:
    """A draw's side depends on its own id, so adding data moves none. The first always tunes."""
    tunes: Flags = (hashes < (1 - holdout) * 2.0**64) | (hashes == hashes.min())
    return tunes


@dataclass(frozen=True)
class Partition:
    """Each side is in the order of the hash, so any first part of it is a random sample."""

    everything: Shards  # in the source's order, with those that are skipped
    tuning: Shards
    held_out: Shards
    pilot_size: int  # the pilot is this many of the first tuning instances
    fingerprint: str

    @property
    def counts(self) -> Counts:
        tuning, held_out = len(self.tuning), len(self.held_out)
        return Counts(tuning, held_out, len(self.everything) - tuning - held_out, self.pilot_size)

    @property
    def some_held_out(self) -> Shards:
        """A random sample, for what is shown and not certified."""
        return self.held_out.take(slice(HELD_OUT_SAMPLE))

    @classmethod
    def of(cls, everything: Shards, settings: Settings, has_pilot: bool = True) -> "Partition":
        holdout, seed = settings.holdout, settings.seed
        if len(everything) == 1 and not isinstance(
            everything.split, LastPeriods
        ):  # one series has many origins
            raise InputError(
                "The data has one instance only, and tuning is across many. Give more, or check the instance columns."
            )
        data = distinct_instances(everything.require_usable())
        hashes = _in_pieces(data, seed, InstanceSet.draw_keys)
        if data.units is None:
            order = np.argsort(hashes, kind="stable")
        else:
            order = np.lexsort((_in_pieces(data, seed, lambda some: hashing.keys(some.ids)), hashes))
        hashes.sort()
        tuning = np.count_nonzero(is_tuning(hashes, holdout))
        is_last = np.append(hashes[1:tuning] != hashes[: tuning - 1], True)  # of its draw
        pilot = int(np.flatnonzero(is_last)[: settings.pilot][-1] + 1) * has_pilot
        del hashes
        tunes, held_out = data.take(order[:tuning]), data.take(order[tuning:])
        return cls(everything, tunes, held_out, pilot, everything.fingerprint())


def _in_pieces(data: InstanceSet, seed: int, keys: Callable[[InstanceSet], pl.Series]) -> Hashes:
    """The keys of all at once would take more memory than all else that is known of them."""
    hashes = np.empty(len(data), dtype=np.uint64)
    for start in range(0, len(data), _PIECE):
        hashes[start : start + _PIECE] = draw_hashes(keys(data.take(slice(start, start + _PIECE))), seed)
    return hashes
