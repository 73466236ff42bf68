"""What needs single rows and not only instances' losses: the intervals, and the report's overview."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from certune._arrays import Ints
from certune._certify.partition import HELD_OUT_SAMPLE, draw_hashes
from certune._data.dataset import Dataset
from certune._data.reading import Reader, RowReader
from certune._data.shards import Shards
from certune._data.table_source import TableSource
from certune._deploy import intervals
from certune._deploy.forecasts import Forecasts
from certune._deploy.overview import overview, without_held_out
from certune._models.learned import Learned
from certune._models.penalised.pooled import ENOUGH_INSTANCES, MOST_CELLS, rows_taken
from certune._models.rows import RowLearned
from certune._store.certificate import Statement
from certune._store.overview import Overview
from certune._store.record import Intervals, Record
from certune._store.settings import Settings

_MOST_CELLS_IN_AN_INSTANCE = 50_000
_DRAWS_FOR_THE_SHAPE, _FEWEST_FOR_THE_SHAPE, _ROWS_FOR_THE_SHAPE = 1000, 100, 50_000
_MARGIN = 1.1


class RowChecks(NamedTuple):
    intervals: Intervals | None = None
    coverage: Statement | None = None
    overview: Overview | None = None


def first_draws(data: Shards, count: int) -> Shards:
    return data.take(data.draws() < count)


def samples(reader: Reader, tuning: Shards, held_out: Shards) -> list[Shards]:
    """The tuning and held-out instances whose rows are looked at, if any. Both sets are in a random order."""
    if not isinstance(reader, RowReader) or reader.settings.kind == "targets":
        return []
    count = intervals.sample_size(tuning, len(reader.request.features))
    enough = max(int(tuning.first(_ROWS_FOR_THE_SHAPE).draws().max()) + 1, _FEWEST_FOR_THE_SHAPE)
    return [first_draws(tuning, min(count, enough, _DRAWS_FOR_THE_SHAPE)), first_draws(held_out, count)]


def looking_ahead(reader: Reader, settings: Settings) -> Reader:
    return (
        replace(reader, ahead=partial(_likely_samples, settings)) if isinstance(reader, RowReader) else reader
    )


def _likely_samples(settings: Settings, data: Dataset, instances: int, rows: int) -> Ints:
    """Every sample is the first draws of its side, by their hashes. A guess that falls short only costs a pass."""
    if not data.counts.any():
        return np.arange(0)
    width, draws = len(data.features.names), instances * (data.draws().max() + 1) / len(data)
    pooled = rows_taken(ENOUGH_INSTANCES * rows // instances, width)
    tuning = max(pooled / rows, max(settings.pilot, _DRAWS_FOR_THE_SHAPE) / draws)
    held_out = max(intervals.sample_size(data, width), HELD_OUT_SAMPLE) / draws
    if (tuning + held_out) * rows * (width + 1) > 2 * MOST_CELLS:  # too much to hold on a guess
        return np.arange(0)
    place, border = draw_hashes(data.draw_keys(), settings.seed) / 2.0**64, 1 - settings.holdout
    return np.flatnonzero(
        (place < _MARGIN * tuning) | ((place >= border) & (place < border + _MARGIN * held_out))
    )


def after_tuning(
    learned: Learned, reader: Reader, tuning: Shards, held_out: Shards, delta: float, threads: int
) -> RowChecks:
    some = samples(reader, tuning, held_out)
    if (
        not (some and isinstance(learned, RowLearned))
        or learned.width * tuning.counts.mean() > _MOST_CELLS_IN_AN_INSTANCE
    ):
        return RowChecks()
    shape, classifies = None, bool(learned.design.classes)
    errors = None if len(held_out) else learned.cross_validated
    forecasts = (
        Forecasts.of(learned.before_validation(), some[0], threads) if errors or not classifies else None
    )
    if forecasts and not classifies:
        shape = intervals.learned(forecasts, intervals.sample_size(tuning, len(learned.design.sources)))
    if not len(held_out):
        return RowChecks(shape, None, without_held_out(forecasts, errors) if forecasts and errors else None)
    return _on_held_out(learned, reader, shape, some[1], delta, threads)


def afresh(
    record: Record, learned: Learned, reader: Reader, data: Shards, delta: float, threads: int
) -> RowChecks:
    """The saved shape, on fresh draws in any order."""
    if not (
        (record.overview or record.intervals)
        and isinstance(learned, RowLearned)
        and reader.settings.kind != "targets"
    ):
        return RowChecks()
    shuffled = data.take(np.argsort(draw_hashes(data.draw_keys(), record.settings.seed), kind="stable"))
    sample = first_draws(shuffled, record.intervals.most_draws if record.intervals else _DRAWS_FOR_THE_SHAPE)
    shape = record.intervals and structs.replace(record.intervals, levels=[], widths=[])
    return _on_held_out(learned, reader, shape, sample, delta, threads)


def _on_held_out(
    learned: RowLearned,
    reader: Reader,
    shape: Intervals | None,
    sample: Shards,
    delta: float,
    threads: int,
) -> RowChecks:
    forecasts = Forecasts.of(early := learned.before_validation(), sample, threads)
    calibration = shape and intervals.calibrated(shape, forecasts, delta)
    if calibration and early is not learned:  # the statement is about the model that is deployed
        calibration = intervals.calibrated(calibration, Forecasts.of(learned, sample, threads), delta)

    def period_names(values: np.ndarray) -> list[str]:
        assert isinstance(reader, RowReader)
        assert isinstance(reader.source, TableSource)
        return reader.source.period_names(values)

    draw = "instance" if sample.units is None else "unit"
    coverage = intervals.coverage_statement(calibration, delta, draw) if calibration else None
    return RowChecks(calibration, coverage, overview(forecasts, calibration, period_names))
