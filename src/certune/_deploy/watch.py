"""What one call of `monitor` hands to the next, and what its user is told."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from certune import _options
from certune._atomic import atomic_path
from certune._certify.monitoring import LEVEL, evidence
from certune._errors import InputError, listed
from certune._notices import option
from certune._store.record import Record
from certune._wording import about, counted

_CAUSES = ("the losses have risen", "the predictions are too low", "the predictions are too high")
# Times the clipped loss, so that one slip among the held-out targets does not blind the watch.
_MOST_UNCLIPPED = 3


class Period(msgspec.Struct, frozen=True):
    name: str
    instances: int
    loss: float
    unclipped_loss: float
    # The rest are of the instances that were fitted.
    predicted: float | None = None
    actual: float | None = None
    bias: float = 0.0
    worst: list[str] = []


class Watch(msgspec.Struct, frozen=True, kw_only=True):
    """It is saved as monitor.json."""

    format: int = 3
    bound: float
    """The certificate's, or else the usual loss. It tells whose watch this is."""
    level: float = 0.0
    delta: float
    by: str
    periods: list[Period] = []

    @classmethod
    def start(cls, record: Record, by: str | None, delta: float | None, earlier: "Watch | None") -> "Watch":
        """A new certificate starts a new watch."""
        losses = record.tuning if record.held_out["tuned"].loss is None else record.held_out["tuned"]
        usual = max(min(losses.unclipped_loss or 0, _MOST_UNCLIPPED * (losses.loss or 0)), 1e-300)
        bound, level = record.certificate.risk.certified or usual, LEVEL * usual
        delta = None if delta is None else _options.share("delta", delta)
        earlier = earlier if earlier and earlier.bound == bound else None
        if not (by := by or (earlier and earlier.by) or record.settings.data.roles.get("order")):
            raise InputError(f"Name the column of periods with {option('by')}.")
        if earlier is None:
            return cls(bound=bound, level=level, delta=delta or record.certificate.risk.delta, by=by)
        if (earlier.by.casefold(), earlier.delta) != (by.casefold(), delta or earlier.delta):
            raise InputError(
                f"The earlier periods were watched by {earlier.by!r} with delta {earlier.delta:g}. Keep both, or start "
                f"again with {option('restart', True)}."
            )
        return replace(earlier, level=level)

    def after(self, other: "Watch | None") -> "Watch":
        """With the periods that another job has added to the same watch, so that its alarm stands."""
        if other is None or (other.bound, other.by, other.delta) != (self.bound, self.by, self.delta):
            return self
        names = {each.name for each in other.periods}
        return replace(
            self, periods=[*other.periods, *(each for each in self.periods if each.name not in names)]
        )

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
        self.bound, self.delta, periods = watch.level, watch.delta, watch.periods
        kinds = {"instances": pl.Int64} | dict.fromkeys(
            ("loss", "unclipped_loss", "predicted", "actual"), pl.Float64
        )
        table = pl.DataFrame({name: [getattr(each, name) for each in periods] for name in kinds}, kinds)
        found = evidence(
            table["unclipped_loss"].to_numpy() / watch.level, np.array([each.bias for each in periods])
        )
        alarms = np.maximum.accumulate(found.sum(axis=1) >= 1 / watch.delta)
        names = pl.DataFrame({"period": [each.name for each in periods]}, {"period": pl.String})
        self.periods = names.hstack(table).with_columns(evidence=found.sum(axis=1), alarm=alarms)
        """Each one's mean loss, its totals, and the evidence so far, which raises the alarm at 1/delta."""
        self.alarm, at = bool(alarms.any()), int(alarms.argmax()) if alarms.any() else None
        self.alarm_period = None if at is None else periods[at].name
        self.cause = None if at is None else _CAUSES[found[at].argmax()]
        self.worst = periods[-1 if at is None else at].worst if periods else []
        """The instances with the highest losses in the alarm's period, or else in the latest."""

    def to_dict(self) -> dict[str, object]:
        return {**vars(self), "periods": self.periods.to_dicts()}

    def __repr__(self) -> str:
        if self.periods.is_empty():
            return "No period has been watched yet."
        last = self.periods.row(-1, named=True)
        seen = (
            f"After {counted(len(self.periods), 'period')}, the latest mean loss is {about(last['unclipped_loss'])}, "
            f"where {about(self.bound / LEVEL)} is usual."
        )
        if last["predicted"] is not None:
            seen += (
                f" Its predictions total {about(last['predicted'])}, and its targets {about(last['actual'])}."
            )
        if not self.alarm:
            return f"No alarm: the evidence is {about(last['evidence'], 3)} of the {1 / self.delta:g} needed. {seen}"
        blame = f" The worst instances then were {listed(self.worst)}." * bool(self.worst)
        return f"Alarm since {self.alarm_period}: {self.cause}.{blame} {seen} Tune again on recent data."
