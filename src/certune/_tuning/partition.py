"""The split of the draws into pilot, tuning and held-out. Only the seed and the ids decide it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from certune._arrays import Flags, Hashes
from certune._data import hashing
from certune._data.instance_set import InstanceSet
from certune._errors import InputError
from certune._record.record import Counts
from certune._record.settings import Settings

HELD_OUT_SAMPLE = 1000


def draw_hashes(keys: pl.Series, seed: int) -> Hashes:
    return hashing.stable_hashes(keys, seed, "draws")


def is_tuning(hashes: Hashes, holdout: float) -> Flags:
    """A draw's side depends on its own id, so adding data moves none. The first always tunes."""
    tunes: Flags = (hashes < (1 - holdout) * 2.0**64) | (hashes == hashes.min())
    return tunes


@dataclass(frozen=True)
class Partition:
    """Each set is in the order of the hash, so any first part of it is a random sample."""

    tuning: InstanceSet
    held_out: InstanceSet
    skipped: InstanceSet
    pilot_size: int  # the pilot is this many of the first tuning instances
    fingerprint: str  # of all three sets

    @property
    def counts(self) -> Counts:
        return Counts(len(self.tuning), len(self.held_out), len(self.skipped), self.pilot_size)

    @property
    def some_held_out(self) -> InstanceSet:
        """A random sample, for what is shown and not certified."""
        return self.held_out.take(slice(HELD_OUT_SAMPLE))

    @classmethod
    def of(cls, everything: InstanceSet, settings: Settings, has_pilot: bool = True) -> "Partition":
        holdout, seed = settings.holdout, settings.seed
        if len(everything) == 1:
            raise InputError(
                "The data has one instance only, and tuning is across many. Give more, or check the instance columns."
            )
        data = everything.require_usable()
        hashes = draw_hashes(data.draw_keys(), seed)
        within = (draw_hashes(hashing.keys(data.ids), seed),) if data.units is not None else ()
        order = np.lexsort((*within, hashes))
        hashes = hashes[order]
        tunes = is_tuning(hashes, holdout)
        rank = np.cumsum(np.append(True, hashes[1:] != hashes[:-1]))
        return cls(
            data.take(order[tunes]),
            data.take(order[~tunes]),
            everything.take(~everything.usable()),
            int(np.count_nonzero(tunes & (rank <= settings.pilot))) * has_pilot,
            everything.fingerprint(),
        )
