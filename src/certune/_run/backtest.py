"""Tuning and fitting again at several moments of the past, to see how the following period went."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from certune import _options, _progress
from certune._certify.scores import score
from certune._certify.statements import draw_means
from certune._data.dataset import Dataset
from certune._data.instances import Instances, require_instances
from certune._data.schema import Columns, as_list
from certune._data.shards import held
from certune._data.table_source import TableSource, Window
from certune._deploy import intervals
from certune._deploy.forecasts import Forecasts
from certune._errors import InputError
from certune._models.series.model import Forecaster
from certune._notices import option
from certune._run.implied import with_implied_roles
from certune._run.result import Result
from certune._run.tune import tune
from certune._search.runners import Threads
from certune._threads import interruptible, thread_count
from certune._wording import NO_CERTIFICATE, counted

if TYPE_CHECKING:
    from certune._run.forecast_backtest import ForecastBacktest


_SHARE = 0.3


@dataclass(frozen=True, repr=False)
class Backtest:
    periods: pl.DataFrame
    """A row for each origin: its period, the mean unclipped losses, and the intervals' coverage and width."""
    results: list[Result]
    """What was tuned before each origin."""
    level: float

    def to_dict(self) -> dict[str, Any]:
        return {"level": self.level, "periods": self.periods.to_dicts(), "note": NO_CERTIFICATE}

    def __repr__(self) -> str:
        from certune._report.terminal import backtest_text

        return backtest_text(self.results[-1].record, self.periods, self.level)


def backtest(
    model: Any,
    data: Instances,
    *,
    origins: int = 4,
    share: float = _SHARE,
    level: float = 0.9,
    baselines: Columns | None = None,
    threads: int | None = None,
    **options: Any,
) -> "Backtest | ForecastBacktest":
    """Tune and fit on the rows before each origin, and score those up to the next. It certifies nothing.

    Args:
        model: A `Forecaster` forecasts a horizon from each origin. Any other predicts each row from its features.
        data: A table's instances, with an `order`. An origin is the same moment for all of them.
        origins: How many periods to score.
        share: About what share of the rows, the latest, these periods hold together. A forecaster has none.
        level: Of the prediction intervals.
        options: As for `tune`.
    """
    source = require_instances(
        with_implied_roles(data, True) if isinstance(model, Forecaster) else data
    ).source
    if not isinstance(source, TableSource) or source.roles.order is None:
        raise InputError(
            f"A backtest needs the rows' order in time. Name a column of dates or numbers as {option('order')}."
        )
    origins, share = _options.whole_number("origins", origins, 1), _options.share("share", share)
    level, threads = _options.share("level", level), thread_count(threads)
    scored = source.with_baselines([str(each) for each in as_list(baselines)])
    excluded = [*as_list(source.roles.exclude), *scored.baselines]
    source = source.with_roles(replace(source.roles, exclude=excluded or None))
    if isinstance(model, Forecaster):
        from certune._run.forecast_backtest import forecast_backtest

        if share != _SHARE:
            raise InputError(f"Each origin of a forecast scores one horizon. Leave out {option('share')}.")
        return forecast_backtest(model, source, scored, origins, level, threads, options)
    if "horizon" in options:
        raise InputError("For a horizon, give the model as certune.Forecaster(horizon).")
    cuts, results, rows = _cuts(source, origins, share), [], []
    for start, end in zip(cuts, [*cuts[1:], None], strict=True):
        name = source.period_names([start])[0]
        _progress.note(f"Tuning on the rows before {name}.")
        results.append(
            result := tune(model, Instances(source.within(Window(start))), threads=threads, **options)
        )
        with interruptible():
            window = scored.within(Window(end, start)).load(result.of_rows().design.request())
            rows.append(_scored(result, scored, window, level, threads))
    return Backtest(pl.DataFrame(rows), results, level)


def _cuts(source: TableSource, origins: int, share: float) -> list[Any]:
    """The first moment of each period. The periods have about equal numbers of moments."""
    times = source.times().drop_nulls().to_numpy()
    moments = np.unique(times)
    if len(moments) < origins + 2:
        raise InputError(
            f"The order has {counted(len(moments), 'distinct value')}, and {counted(origins, 'origin')} need "
            f"{origins + 2}. Use fewer origins."
        )
    first = np.clip(
        np.searchsorted(moments, np.quantile(times, 1 - share, method="higher")), 2, len(moments) - origins
    )
    return [each[0].item() for each in np.array_split(moments[first:], origins)]


def _scored(
    result: Result, source: TableSource, window: Dataset, level: float, threads: int
) -> dict[str, Any]:
    learned, record, later = result.of_rows(), result.record, window.sizes()[1]
    times = window.order[window.problems()[1].rows] if window.order is not None else np.empty(0)
    if not (usable := window.usable()).any():
        raise InputError(
            "No instance has rows both before and after an origin, so there is nothing to forecast. If each instance "
            "lies in one period, use certify or monitor on the later ones."
        )
    data, methods = window.take(usable), [name for name in record.methods if name not in learned.withheld]
    shard = held(data, Threads(threads))
    scores = score(learned, shard, [*methods, *source.baselines], source.baselines, record.certificate.clip)
    row: dict[str, Any] = dict(
        zip(("from", "to"), source.period_names([times.min(), times.max()]), strict=True)
    )
    row |= {
        "instances": len(data),
        "rows": int(later[usable].sum()),
        "unscored_rows": int(later[~usable].sum()),
    }
    for name in scores.keys() & {*row, "coverage", "width"}:
        raise InputError(
            f"A backtest uses the name {name!r} itself, so a baseline cannot. Rename the column."
        )
    row |= {
        name: float(draw_means(each.unclipped, data.draws(), None).mean()) for name, each in scores.items()
    }
    if (forecasts := Forecasts.of(learned, shard, threads)).predictive:
        low, high = intervals.limits(forecasts.predictive, record.intervals, level).T
        inside = (low <= forecasts.target) & (forecasts.target <= high)
        row |= {
            "coverage": float(forecasts.by_draw(inside).mean()),
            "width": float(forecasts.by_draw(high - low).mean()),
        }
    return row
