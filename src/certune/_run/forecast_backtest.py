"""A forecaster, tuned anew before each of the last horizons, and what it would have said of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import asdict

from certune import _progress
from certune._data.instances import Instances
from certune._data.source import Request
from certune._data.table_source import TableSource, Window
from certune._deploy.forecasting import laid_out
from certune._design.design import Design
from certune._errors import InputError
from certune._models.series import scoring
from certune._models.series.learned import SeriesLearned, series_reader
from certune._models.series.learner import calendar_of
from certune._models.series.model import Forecaster
from certune._models.series.panel import Panel, periods_of, present_of
from certune._notices import option
from certune._run.result import Result
from certune._run.tune import tune
from certune._store.forecasts import StepErrors
from certune._store.settings import Keywords
from certune._threads import in_parallel, interruptible
from certune._wording import NO_CERTIFICATE, counted


@dataclass(frozen=True, repr=False)
class ForecastBacktest:
    errors: pl.DataFrame
    """A row for each method and step, where step 0 is all together."""
    periods: pl.DataFrame
    """The same for each origin and method, over all steps."""
    forecasts: pl.DataFrame
    """A row for each value that was forecast."""
    results: list[Result]
    """What was tuned before each origin."""
    level: float

    def to_dict(self) -> dict[str, Any]:
        tables = {"errors": self.errors.to_dicts(), "periods": self.periods.to_dicts()}
        return {"level": self.level, **tables, "note": NO_CERTIFICATE}

    def __repr__(self) -> str:
        from certune._report.terminal import forecast_backtest_text

        errors = [StepErrors(*row) for row in self.errors.rows()]
        return forecast_backtest_text(self.results[-1].record, len(self.results), errors, self.level)


def forecast_backtest(
    model: Forecaster,
    source: TableSource,
    scored: TableSource,
    origins: int,
    level: float,
    threads: int,
    options: Keywords,
) -> ForecastBacktest:
    """`scored` is the `source` with the user's own forecasts."""
    horizon, levels = model.horizon, np.append(scoring.DECILES, [(1 - level) / 2, (1 + level) / 2])
    plain = series_reader(Instances(source), horizon, Request((), False))
    calendar = calendar_of(data := plain.source.load(plain.request), source, model.step)
    period, rows = periods_of(data, calendar), data.whole()
    present = present_of(Panel.of(data, calendar, Design(sources=(), terms=()), (), 52, False), calendar)
    if (span := present - int(period.min()) + 1) < (origins + 1) * horizon + 1:
        raise InputError(
            f"The table spans {counted(span, calendar.noun)}, and {counted(origins, 'origin')} need "
            f"{(origins + 1) * horizon + 1:,}. Give fewer with {option('origins')}, or a shorter horizon."
        )
    assert data.order is not None
    results, parts, tables, periods = [], [], [], []
    for origin in range(present - origins * horizon, present, horizon):
        _progress.note(f"Tuning on the rows up to {calendar.name(origin)}.")
        cut, is_later = data.order[rows.rows[period > origin]].min().item(), period > origin
        results.append(
            result := tune(model, Instances(source.within(Window(cut))), threads=threads, **options)
        )
        learned = result.restored()
        assert isinstance(learned, SeriesLearned)
        reader, own = learned.reader(Instances(scored), result.record.settings.data), learned.setup.calendar
        # This origin's calendar may number the periods in another way.
        start = int(own.periods(np.array([float(cut)]))[0] - (period[is_later].min() - origin))
        with interruptible():
            every = reader.source.load(reader.request)
            methods = [*result.record.methods, *scored.baselines]
            found = _at_origin(learned, every, start, methods, levels, threads)
        parts.append(found[:3])
        truth, forecasts, scale = found[:3]
        overall = (each for each in scoring.by_step(truth, forecasts, scale) if not each.step)
        periods += [{"origin": calendar.name(origin)} | asdict(each) for each in overall]
        series, step = np.nonzero(truth == truth)
        tuned = forecasts["tuned"]
        columns = {"actual": truth, "mean": tuned.mean, "median": tuned.quantiles[scoring.MEDIAN]}
        columns |= dict(zip(("lower", "upper"), tuned.quantiles[-2:], strict=True))
        named = [("step", step + 1), *((name, each[series, step]) for name, each in columns.items())]
        named += [(name, forecasts[name].mean[series, step]) for name in methods[1:]]
        order, types = result.record.settings.data.roles["order"], source.types()
        tables.append(laid_out(found[3], series, order, own, start + 1 + step, named, types))
    errors = pl.DataFrame(list(map(asdict, scoring.by_step(*_joined(parts)))), infer_schema_length=None)
    by_origin = pl.DataFrame(periods, infer_schema_length=None).drop("step")
    return ForecastBacktest(errors, by_origin, pl.concat(tables, how="vertical_relaxed"), results, level)


def _at_origin(
    learned: SeriesLearned, data: Any, origin: int, methods: list[str], levels: np.ndarray, threads: int
) -> tuple[np.ndarray, dict[str, scoring.Forecast], np.ndarray, pl.DataFrame]:
    def of_batch(batch: Any) -> tuple[np.ndarray, dict[str, scoring.Forecast], np.ndarray]:
        windows = learned.windows(learned.panel(batch, 2**31), np.full(len(batch), origin))
        return windows.truth, learned.forecasts(batch, windows, methods, levels), learned.scales(windows)

    return *_joined(in_parallel(of_batch, learned.batches(data), threads)), data.ids


def _joined(parts: list[Any]) -> tuple[np.ndarray, dict[str, scoring.Forecast], np.ndarray]:
    truth, forecasts, scale = zip(*parts, strict=True)
    return (
        np.concatenate(truth),
        {
            name: scoring.Forecast(
                *(
                    np.concatenate(each, axis=-2)
                    for each in zip(*(own[name] for own in forecasts), strict=True)
                )
            )
            for name in forecasts[0]
        },
        np.concatenate(scale),
    )
