"""Watching the losses of later periods against a result's bound."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from certune import _options, _progress
from certune._atomic import atomic_path
from certune._certify.monitoring import evidence
from certune._certify.scores import score
from certune._data import frames
from certune._data.shards import held
from certune._data.table_source import TableSource
from certune._deploy.observations import Observations
from certune._errors import InputError, listed
from certune._notices import option
from certune._search.runners import Threads
from certune._store.record import Record
from certune._threads import thread_count
from certune._wording import about, at_most, counted


class Period(msgspec.Struct, frozen=True):
    name: str
    instances: int
    loss: float
    unclipped_loss: float


class Watch(msgspec.Struct, frozen=True, kw_only=True):
    """All that one call hands to the next. It is saved as monitor.json."""

    format: int = 2
    bound: float
    delta: float
    by: str
    periods: list[Period] = []

    @classmethod
    def start(cls, record: Record, by: str | None, delta: float | None, earlier: "Watch | None") -> "Watch":
        """A new certificate starts a new watch."""
        if (bound := record.certificate.risk.certified) is None:
            raise InputError(
                f"There is no bound to watch. {record.certificate.risk.reason} Certify the result on more draws first."
            )
        delta = None if delta is None else _options.share("delta", delta)
        earlier = earlier if earlier and earlier.bound == bound else None
        if not (by := by or (earlier and earlier.by) or record.settings.data.roles.get("order")):
            raise InputError(f"Name the column of periods with {option('by')}.")
        if earlier is None:
            return cls(bound=bound, delta=delta or record.certificate.risk.delta, by=by)
        if (earlier.by.casefold(), earlier.delta) != (by.casefold(), delta or earlier.delta):
            raise InputError(
                f"The earlier periods were watched by {earlier.by!r} with delta {earlier.delta:g}. Keep both, or start "
                f"again with {option('restart', True)}."
            )
        return earlier

    def write(self, file: Path) -> None:
        with atomic_path(file) as temporary:
            temporary.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def read(cls, file: Path) -> "Watch | None":
        try:
            return msgspec.json.decode(file.read_bytes(), type=cls) if file.exists() else None
        except (OSError, msgspec.MsgspecError) as error:
            raise InputError(
                f"Cannot read {file} ({error}). Restore it, or delete it to start the watch again."
            ) from None


class Monitoring:
    """What `Fitted.monitor` returns: the watch so far, earlier calls included."""

    def __init__(self, watch: Watch) -> None:
        self.bound, self.delta = watch.bound, watch.delta
        losses = np.array([each.loss for each in watch.periods])
        found = evidence(losses / watch.bound)
        self.periods = pl.DataFrame(
            {
                "period": pl.Series([each.name for each in watch.periods], dtype=pl.String),
                "instances": pl.Series([each.instances for each in watch.periods], dtype=pl.Int64),
                "loss": losses,
                "unclipped_loss": np.array([each.unclipped_loss for each in watch.periods]),
                "evidence": found,
                "alarm": np.maximum.accumulate(found >= 1 / watch.delta),
            }
        )
        """Each one's mean clipped loss, and the evidence against the bound, which raises the alarm at 1/delta."""
        self.alarm = bool(self.periods["alarm"].any())
        self.alarm_period: str | None = self.periods.filter("alarm")["period"][0] if self.alarm else None

    def to_dict(self) -> dict[str, object]:
        return {**vars(self), "periods": self.periods.to_dicts()}

    def __repr__(self) -> str:
        if self.periods.is_empty():
            return "No period has been watched yet."
        losses, bound = self.periods["loss"].to_numpy(), at_most(self.bound)
        seen = f"The mean clipped loss over {counted(len(losses), 'period')} is {about(losses.mean())}, "
        seen += (
            f"and the latest is {about(losses[-1])} ({about(self.periods['unclipped_loss'][-1])} unclipped)."
        )
        if self.alarm:
            return (
                f"Alarm since {self.alarm_period}: the losses have left the certified bound of {bound}. {seen} "
                f"The chance of ever raising a false alarm is at most {self.delta:g}. Tune again on recent data."
            )
        now = about(self.periods["evidence"][-1], 3)
        return f"No alarm: the evidence against the bound {bound} is {now} of the {1 / self.delta:g} needed. {seen}"


def watched(record: Record, later: Observations, watch: Watch) -> Watch:
    """`later` is split as in tuning."""
    if not isinstance(source := later.source, TableSource):
        raise InputError("monitor needs a table, with a column of periods.")
    moments, clip = source.table.load(order=[watch.by]).to_series(), record.certificate.clip
    if frames.gather(moments, later.data.whole().rows).null_count():
        raise InputError(f"Column {watch.by!r} has missing values. Give every row its period.")
    _, first, period = np.unique(moments.to_numpy(), return_index=True, return_inverse=True)
    names, is_new = frames.gather(source.table.load(ids=[watch.by]).to_series(), first), later.instance < 0
    found = [(period[:0], np.empty(0), np.empty(0))]
    if later.models and not is_new.all():
        known, _, losses = later.known(record)
        rows = known.whole()
        _, one, pair = np.unique(
            rows.instance * len(first) + period[rows.rows], return_index=True, return_inverse=True
        )
        shares = known.shares(rows)
        means = np.bincount(pair, shares * losses) / np.bincount(pair, shares)
        found.append((period[rows.rows[one]], np.minimum(means, clip), means))
    if len(new := later.data.take(is_new & later.data.usable())):
        last = np.maximum.reduceat(period[(rows := new.whole()).rows], rows.starts[:-1])
        own = score(later.learned, held(new, Threads(thread_count(None))), ["tuned"], (), clip)["tuned"]
        found.append((last, own.clipped, own.unclipped))
    if small := int(is_new.sum()) - len(new):
        _progress.warn(f"Left out {counted(small, 'new instance')} too small to split.")
    place, *kinds = map(np.concatenate, zip(*found, strict=True))
    counts, seen = np.bincount(place), {each.name for each in watch.periods}
    sums = np.column_stack([np.bincount(place, each) for each in kinds])
    is_order = watch.by.casefold() == str(record.settings.data.roles.get("order")).casefold()
    if is_order and later.fitted_to and (fitted := names.index_of(later.fitted_to)) is not None:
        # Their losses are too small, and would hold the alarm back.
        _progress.warn(f"Skipped the periods up to {later.fitted_to!r}, on which the models were fitted.")
        counts[: fitted + 1] = 0
    periods = [
        Period(names[at], int(counts[at]), *(sums[at] / counts[at]).tolist())
        for at in np.flatnonzero(counts).tolist()
    ]
    if again := [each.name for each in periods if each.name in seen]:
        _progress.warn(f"Skipped the periods that were watched before: {listed(again)}.")
    return msgspec.structs.replace(
        watch, periods=[*watch.periods, *(each for each in periods if each.name not in seen)]
    )
