"""A forecaster's stored series against the values that came after them."""

import numpy as np
import polars as pl
from msgspec.structs import astuple

from certune import _progress
from certune._arrays import Floats, Ints
from certune._certify.statements import draw_means
from certune._data import hashing
from certune._data.dataset import Dataset
from certune._deploy.monitor import with_periods
from certune._deploy.series import Series, Wanted
from certune._deploy.watch import Watch
from certune._errors import InputError
from certune._models.series.panel import NEVER, coded, periods_of
from certune._models.series.scoring import DECILES, pinball
from certune._notices import option
from certune._store.record import Record
from certune._threads import thread_count
from certune._wording import counted


def _by_row(series: Series, data: Dataset, place: Ints) -> pl.DataFrame:
    """The scaled loss of each later value. `place` is that of each of the data's series, or −1."""
    learned, panel, (rows, own, _) = series.learned, series.panel, data.whole()
    period, owner, origins = periods_of(data, learned.setup.calendar), place[own], series.origins(panel)
    actual, known = data.target[rows], coded(learned.design, data.features, rows)
    is_new = (owner < 0) | (panel.end[owner] == NEVER)
    is_early = ~is_new & (period <= origins[owner])
    for left_out, why in (
        (is_new, "of series that had none before"),
        (is_early, "that the model has taken in"),
    ):
        if left_out.any():
            _progress.warn(f"Left out {counted(int(left_out.sum()), 'row')} {why}.")
    kept = ~(is_new | is_early)
    owner, period, actual, known = owner[kept], period[kept], actual[kept], known[kept]
    if learned.setup.zeros:  # every series has a value in every period, and its own row comes first
        every = np.meshgrid(np.flatnonzero(panel.end > NEVER), np.unique(period))
        owner, period = np.append(owner, every[0]), np.append(period, every[1])
        actual, known = (
            np.append(actual, 0 * every[0]),
            np.pad(known, ((0, every[0].size), (0, 0)), constant_values=np.nan),
        )
    kept = np.unique(np.column_stack([owner, period]), axis=0, return_index=True)[1]
    if not len(kept := kept[~np.isnan(actual[kept])]):
        return pl.DataFrame()
    owner, period, actual = owner[kept], period[kept], actual[kept]
    made = series.forecast(
        Wanted(panel, owner, period, known[kept]), np.append(DECILES, [0.05, 0.95]), thread_count(None)
    )
    distinct, number = np.unique(owner, return_inverse=True)
    batches = np.array_split(distinct, -(-len(distinct) // learned.batch_size(learned.window)))
    scale = np.concatenate(
        [learned.scales(learned.windows(panel.take(each), origins[each])) for each in batches]
    )[number]
    return pl.DataFrame(
        {
            "instance": owner,
            "period": period,
            "step": made.step,
            "loss": pinball(actual[:, None], made.quantiles[:-2, :, None])[:, 0] / scale,
            "predicted": made.mean,
            "actual": actual,
            "error": (actual - made.mean) / scale,
            "inside": (made.quantiles[-2] <= actual) & (actual <= made.quantiles[-1]),
        }
    )


def scored(record: Record, series: Series, data: Dataset, place: Ints) -> dict[str, float | None]:
    if (table := _by_row(series, data, place)).is_empty():
        raise InputError("None of these rows is a later value of a series that was fitted. Give later ones.")
    owner = np.unique(table["instance"].to_numpy(), return_inverse=True)[1]
    losses, inside = (
        draw_means(table[name].cast(pl.Float64).to_numpy(), owner, None) for name in ("loss", "inside")
    )
    return {
        "loss": float(losses.mean()),
        "clipped_loss": float(np.minimum(losses, record.certificate.clip).mean()),
        "coverage": float(inside.mean()),
        "instances": len(losses),
        "rows": len(table),
    }


def watched(record: Record, series: Series, data: Dataset, place: Ints, watch: Watch) -> Watch:
    if watch.by.casefold() != record.settings.data.roles["order"].casefold():
        raise InputError(f"A forecast is watched by its own periods. Leave out {option('by')}.")
    if (table := _by_row(series, data, place)).is_empty():
        return watch
    usual = pl.Series(_usual(record, table["step"].to_numpy()))
    table = table.with_columns(pl.col("loss") / usual, square=pl.col("error") ** 2)
    names = {each: series.learned.setup.calendar.name(each) for each in table["period"].unique()}
    return with_periods(
        watch, table, names, lambda some: hashing.names(series.ids[some]), record.certificate.clip
    )


def _usual(record: Record, steps: Ints) -> Floats:
    """Each step's loss over the mean of all: a line in its root, and a random walk's beyond the horizon."""
    assert record.diagnostics
    assert record.diagnostics.forecasts
    (_, overall), *others = (
        astuple(each)[1:3] for each in record.diagnostics.forecasts.errors if each.method == "tuned"
    )
    known, losses = np.transpose(others)
    slope = max(np.polyfit(np.sqrt(known), losses, 1)[0] / overall, 0) if len(known) > 1 and overall else 0
    inside = np.minimum(steps, known.max())
    return np.asarray(
        np.maximum(1 + slope * (np.sqrt(inside) - np.sqrt(known).mean()), 0.2) * np.sqrt(steps / inside)
    )
