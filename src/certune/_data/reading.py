"""Reading the instances for a run: as one shard where they are few, and as several where they are many."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from msgspec import structs

from certune._data import parquet_shards
from certune._data.duplicates import duplicate_instances
from certune._data.ranges import shortened
from certune._data.shards import Runner, Shards, held
from certune._data.source import Request, Source
from certune._data.table_source import TableSource
from certune._forks import require_live_threads
from certune._store.settings import DataSettings

_MOST_CELLS_READ_WHOLE = 48_000_000


class Reader(Protocol):
    """A user's instances, not yet read. Two readers are equal if they would give the same."""

    @property
    def settings(self) -> DataSettings: ...

    def read(self, runner: Runner) -> Shards: ...


@dataclass(frozen=True)
class RowReader:
    source: Source
    request: Request
    keeps_copies: bool = field(default=False, kw_only=True)
    """Whether rows that are copies of others count as often as they come."""
    ahead: parquet_shards.Ahead | None = field(default=None, compare=False)

    @property
    def settings(self) -> DataSettings:
        return self.source.settings()

    def read(self, runner: Runner, *, whole: bool = False) -> Shards:
        """With `whole`, a table of any size is one shard, whose rows are numbered as the table's."""
        require_live_threads()
        data = self._read(self.request, runner, whole)
        rows = [each for each in data.notices if each.code == "duplicate_rows"]
        if rows and self.settings.kind != "targets" and not self.keeps_copies:
            data = self._read(replace(self.request, distinct_rows=True), runner, whole)
            others = [each for each in data.notices if each.code != "duplicate_rows"]
            data = replace(
                data,
                notices=[
                    structs.replace(
                        rows[0], code="repaired", words=(*rows[0].words[:-1], "Each counts once.")
                    ),
                    *others,
                ],
            )
        return replace(data, notices=shortened([*duplicate_instances(data), *data.notices]))

    def _read(self, request: Request, runner: Runner, whole: bool) -> Shards:
        source = self.source
        if isinstance(source, TableSource) and not whole and self._is_read_in_parts(source, runner):
            return parquet_shards.sharded(source, request, runner, self.ahead)
        rows = source.load(request)
        return held(rows, runner, source.notices(rows), source.latest(rows, request.period))

    def _is_read_in_parts(self, source: TableSource, runner: Runner) -> bool:
        table = source.table
        if not table.is_lazy or source.window.end is not None:
            return False
        cells = table.height * (len(self.request.features) + 3)
        return table.is_reachable if runner.is_remote else cells > _MOST_CELLS_READ_WHOLE
