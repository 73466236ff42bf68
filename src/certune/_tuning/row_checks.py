"""What needs single rows and not only instances' losses: the intervals, and the report's overview."""

from typing import NamedTuple

import numpy as np

from certune._data.instance_set import InstanceSet
from certune._data.reading import Reader, RowReader
from certune._data.table_source import TableSource
from certune._linear.fits import RowSolution
from certune._record.certificate import Statement
from certune._record.overview import Overview
from certune._record.record import Intervals, Record
from certune._search.learner import Solution
from certune._tuning import intervals
from certune._tuning.forecasts import Forecasts
from certune._tuning.overview import overview
from certune._tuning.partition import draw_hashes

_MOST_CELLS_IN_AN_INSTANCE = 50_000
_DRAWS_FOR_THE_SHAPE = 1000


class RowChecks(NamedTuple):
    intervals: Intervals | None = None
    coverage: Statement | None = None
    overview: Overview | None = None


def first_draws(data: InstanceSet, count: int) -> InstanceSet:
    return data.take(data.draws() < count)


def samples(reader: Reader, tuning: InstanceSet, held_out: InstanceSet) -> list[InstanceSet]:
    """The tuning and held-out instances whose rows are looked at, if any. Both sets are in a random order."""
    if not isinstance(reader, RowReader) or reader.settings.kind == "targets" or not len(held_out):
        return []
    count = intervals.sample_size(tuning, len(reader.request.features))
    return [first_draws(tuning, min(count, _DRAWS_FOR_THE_SHAPE)), first_draws(held_out, count)]


def after_tuning(
    solution: Solution, reader: Reader, tuning: InstanceSet, held_out: InstanceSet, delta: float, threads: int
) -> RowChecks:
    some = samples(reader, tuning, held_out)
    if (
        not (some and isinstance(solution, RowSolution))
        or solution.width * tuning.counts.mean() > _MOST_CELLS_IN_AN_INSTANCE
    ):
        return RowChecks()
    shape = None
    if not solution.preprocessing.classes:
        count = intervals.sample_size(tuning, len(solution.preprocessing.sources))
        shape = intervals.learned(Forecasts.of(solution, some[0].gather(), threads), count)
    return _on_held_out(solution, reader, shape, some[1], delta, threads)


def afresh(
    record: Record, solution: Solution, reader: Reader, data: InstanceSet, delta: float, threads: int
) -> RowChecks:
    """The saved shape, on fresh draws in any order."""
    if not (record.overview and isinstance(solution, RowSolution) and reader.settings.kind != "targets"):
        return RowChecks()
    shuffled = data.take(np.argsort(draw_hashes(data.draw_keys(), record.settings.seed), kind="stable"))
    sample = first_draws(shuffled, record.intervals.most_draws if record.intervals else _DRAWS_FOR_THE_SHAPE)
    return _on_held_out(solution, reader, record.intervals, sample, delta, threads)


def _on_held_out(
    solution: RowSolution,
    reader: Reader,
    shape: Intervals | None,
    sample: InstanceSet,
    delta: float,
    threads: int,
) -> RowChecks:
    forecasts = Forecasts.of(solution, sample.gather(), threads)
    calibration = shape and intervals.calibrated(shape, forecasts, delta)

    def period_names(values: np.ndarray) -> list[str]:
        assert isinstance(reader, RowReader)
        assert isinstance(reader.source, TableSource)
        return reader.source.period_names(values)

    draw = "instance" if sample.units is None else "unit"
    coverage = intervals.coverage_statement(calibration, delta, draw) if calibration else None
    return RowChecks(calibration, coverage, overview(forecasts, calibration, period_names))
