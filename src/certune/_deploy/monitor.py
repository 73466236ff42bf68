"""Adding later periods to a watch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from certune import _progress
from certune._arrays import Ints
from certune._certify.scores import score
from certune._data import frames, hashing
from certune._data.shards import held
from certune._data.table_source import TableSource
from certune._deploy.observations import Observations
from certune._deploy.recorded import Recorded
from certune._deploy.watch import Period, Watch
from certune._errors import InputError, listed
from certune._search.runners import Threads
from certune._threads import thread_count
from certune._wording import counted

_BLAMED = 5


def watched(result: Recorded, later: Observations, watch: Watch) -> Watch:
    """`later` is split as in tuning."""
    if not isinstance(source := later.source, TableSource):
        raise InputError("monitor needs a table, with a column of periods.")
    if later.models is None:
        _require_new(result, later)
    moments, used = source.table.load(order=[watch.by]).to_series(), later.data.whole().rows
    if frames.gather(moments, used).null_count():
        raise InputError(f"Column {watch.by!r} has missing values. Give every row its period.")
    _, first, period = np.unique(moments.to_numpy(), return_index=True, return_inverse=True)
    names = frames.gather(source.table.load(ids=[watch.by]).to_series(), first)
    table = _by_instance(result, later, period)
    # Their losses are too small, and would hold the alarm back.
    if len(fitted := np.unique(period[later.early_rows(later.data.take(later.instance >= 0))])):
        _progress.warn(
            f"Skipped the periods up to {names[int(fitted[-1])]!r}, on which the models were fitted."
        )
        table = table.filter(~pl.col("period").is_in(fitted.tolist()))
    return with_periods(watch, table, names, later.data.names, result.record.certificate.clip)


def with_periods(
    watch: Watch, table: pl.DataFrame, names: Any, named: Callable[[Ints], list[str]], clip: float
) -> Watch:
    """`table` has a row for each instance in each period. The periods have `names`, and the instances are `named`."""
    periods, seen = [], {each.name for each in watch.periods}
    for own in table.sort("period").partition_by("period"):
        losses, known = own["loss"].to_numpy(), own.drop_nulls()
        totals = (float(known[name].sum()) if len(known) else None for name in ("predicted", "actual"))
        bias = float(known["error"].sum()) / (np.sqrt(float(known["square"].sum()) * len(known)) or 1)
        worst = named(own.top_k(_BLAMED, by="loss").sort("loss", descending=True)["instance"].to_numpy())
        means = float(np.minimum(losses, clip).mean()), float(losses.mean())
        periods.append(
            Period(names[own["period"][0]], len(own), *means, next(totals), next(totals), float(bias), worst)
        )
    if again := [each.name for each in periods if each.name in seen]:
        _progress.warn(f"Skipped the periods that were watched before: {listed(again)}.")
    return replace(watch, periods=[*watch.periods, *(each for each in periods if each.name not in seen)])


def _require_new(result: Recorded, later: Observations) -> None:
    """An instance that is fitted afresh on the rows that are watched hides any change in them."""
    seen, ids = frames.select(result.losses, result.record.losses.instance), later.data.ids
    if seen.width == ids.width and (again := hashing.keys(ids).is_in(hashing.keys(seen).implode())).any():
        name = listed(later.data.names(np.array([again.arg_max()])))
        raise InputError(
            f"These rows are of instances that the result knows, such as {name}, and its fitted models are not beside "
            "it. Restore their file, models-*.npz, or fit and save them."
        )


def _by_instance(result: Recorded, later: Observations, period: np.ndarray) -> pl.DataFrame:
    """A row for each instance in each period. One that was not fitted is split as in tuning, in its last period."""
    is_new, parts = later.instance < 0, []
    if not is_new.all():
        known, _, losses, means = later.known(result.record)
        rows = known.whole()
        actual = (known.targets(rows) + 1) / 2 if known.classes else known.targets(rows)
        weight, error = pl.col("weight"), pl.col("actual") - pl.col("predicted")
        averaged = {"loss": pl.col("loss"), "error": error, "square": error**2}
        by_row = {
            "instance": np.flatnonzero(~is_new)[rows.instance],
            "period": period[rows.rows],
            "loss": losses,
        }
        parts.append(
            pl.DataFrame(by_row | {"weight": known.weights(rows), "predicted": means, "actual": actual})
            .group_by("instance", "period", maintain_order=True)
            .agg(
                (pl.col("predicted", "actual") * weight).sum(),
                **{name: (each * weight).sum() / weight.sum() for name, each in averaged.items()},
            )
        )
    chosen = np.flatnonzero(is_new & later.data.usable())
    if small := int(is_new.sum()) - len(chosen):
        _progress.warn(f"Left out {counted(small, 'new instance')} too small to split.")
    last, losses = np.empty(0, dtype=np.int64), np.empty(0)
    if len(new := later.data.take(chosen)):
        last = np.maximum.reduceat(period[(rows := new.whole()).rows], rows.starts[:-1])
        losses = score(later.learned, held(new, Threads(thread_count(None))), ["tuned"], (), np.inf)[
            "tuned"
        ].unclipped
    unknown = dict.fromkeys(("predicted", "actual", "error", "square"), pl.lit(None, pl.Float64))
    parts.append(pl.DataFrame({"instance": chosen, "period": last, "loss": losses}).with_columns(**unknown))
    return pl.concat(parts, how="diagonal")
