"""Reading the instances for a run: whole where they are few, and in shards where they are many."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from certune._data import parquet_shards
from certune._data.duplicates import COPIED_ROWS, duplicate_instances
from certune._data.instance_set import InstanceSet
from certune._data.ranges import shortened
from certune._data.sharded import Runner, scattered
from certune._data.source import Request, Source
from certune._data.table_source import TableSource
from certune._forks import require_live_threads
from certune._store.settings import DataSettings

_MOST_CELLS_READ_WHOLE = 48_000_000


class Reader(Protocol):
    """A user's instances, not yet read. Two readers are equal if they would give the same."""

    @property
    def settings(self) -> DataSettings: ...

    def read(self, runner: Runner) -> InstanceSet: ...


@dataclass(frozen=True)
class RowReader:
    source: Source
    request: Request
    ahead: parquet_shards.Ahead | None = field(default=None, compare=False)

    @property
    def settings(self) -> DataSettings:
        return self.source.settings()

    def read(self, runner: Runner) -> InstanceSet:
        require_live_threads()
        data, doubts = self._read(runner)
        copies = filter(None, [duplicate_instances(data), doubts.pop(COPIED_ROWS, None)])
        return replace(data, warnings=(*copies, *shortened(list(doubts.values()))))

    def _read(self, runner: Runner) -> tuple[InstanceSet, dict[str, str]]:
        source = self.source
        if isinstance(source, TableSource) and source.table.is_lazy and source.window.end is None:
            cells = source.table.height * (len(self.request.features) + 3)
            if source.table.is_reachable if runner.is_remote else cells > _MOST_CELLS_READ_WHOLE:
                return parquet_shards.sharded(source, self.request, runner, self.ahead)
        whole = source.load(self.request)
        whole = replace(whole, hashes=np.column_stack(whole.fingerprints()))
        return scattered(whole, runner) if runner.is_remote else whole, source.doubts(whole)
