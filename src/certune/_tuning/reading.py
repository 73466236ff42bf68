"""Reading the instances for a run: whole where they are few, and in shards where they are many."""

from certune._data import parquet_shards
from certune._data.instance_set import InstanceSet
from certune._data.instances import Instances
from certune._data.sharded import Runner, scattered
from certune._data.source import Request
from certune._data.table_source import TableSource

_MOST_CELLS_READ_WHOLE = 30_000_000


def roster(data: Instances, request: Request, runner: Runner) -> InstanceSet:
    source = data._source
    if isinstance(source, TableSource) and source.table.is_lazy:
        cells = source.table.height * (len(request.features) + 3)
        if runner.is_remote or cells > _MOST_CELLS_READ_WHOLE:
            return parquet_shards.sharded(source, request, runner)
    whole = source.load(request)
    return scattered(whole, runner) if runner.is_remote else whole
