"""Reading the instances for a run: whole where they are few, and in shards where they are many."""

from certune._data import shards
from certune._data.instances import Instances
from certune._data.roster import Roster
from certune._data.source import Request
from certune._data.spread import Runner, scattered
from certune._data.table_source import TableSource

_MOST_CELLS_READ_WHOLE = 30_000_000


def roster(data: Instances, request: Request, runner: Runner) -> Roster:
    source = data._source
    if isinstance(source, TableSource) and source.table.is_lazy:
        cells = source.table.height * (len(request.features) + 3)
        if runner.is_remote or cells > _MOST_CELLS_READ_WHOLE:
            return shards.sharded(source, request, runner)
    whole = source.load(request)
    return scattered(whole, runner) if runner.is_remote else whole
