"""Format 1 as the first release wrote it. Users hold such files, so nothing here may change."""

import hashlib
from typing import TYPE_CHECKING, Any

from certune._store.record import Description, Record

if TYPE_CHECKING:  # `certune plan` reads a record, and must not wait for Polars
    from certune._store.losses import Losses

BASELINES = {
    "shared": "one shared value",
    "per_instance": "each instance tuning itself",
    "pooled": "one pooled model",
}
_WORDS = {
    "ridge": ("Ridge", "mean squared error", "group"),
    "group-lasso": ("Group lasso", "mean squared error", "group"),
    "svm": ("Cost-sensitive SVM", "mean hinge", "cost group"),
}


def description(saved: dict[str, Any]) -> Description:
    """For a file that has none."""
    title, loss, parameter = _WORDS.get(saved["model"], (saved["model"], "loss", "group"))
    settings, levels = saved["settings"], saved["preprocessing"]["levels"]
    pooled, notes = saved["baselines"]["pooled"], []
    if pooled:
        width = sum(len(levels.get(source, [source])) for source in saved["preprocessing"]["sources"])
        notes = pooled_limits(pooled["columns"], width, pooled["instances"], saved["instances"]["tuning"])
    shrink_to = "zero" if saved["preprocessing"]["centre"] is None else "pooled"
    return Description(
        title=title + " around the pooled fit" * (shrink_to == "pooled"),
        loss="relative squared error" if settings["loss"] == "relative" else loss,
        parameter=parameter,
        baselines=BASELINES,
        shrink_to=shrink_to,
        fixed=[name for name in saved["alpha"] if name not in saved["bounds"]],
        notes=notes,
    )


def pooled_limits(columns: int, width: int, instances: int, tuning: int) -> list[str]:
    """A note if the pooled baseline had less than all the data."""
    used = ((columns, width, "features"), (instances, tuning, "tuning instances"))
    limits = [f"{some:,} of the {every:,} {what}" for some, every, what in used if some < every]
    return [f"The pooled model was limited to {' and '.join(limits)}."] if limits else []


def digest(record: Record, table: "Losses") -> str:
    import numpy as np

    vectors = [record.preprocessing[name] or () for name in ("shift", "scale", "centre")]
    numbers = [
        record.certificate.clip,
        *record.alpha.values(),
        *(each for vector in vectors for each in vector),
    ]
    return table_digest(np.array(numbers, dtype="<f8").tobytes(), table, ["tuned", *BASELINES])


def table_digest(first: bytes, table: "Losses", methods: list[str]) -> str:
    import polars as pl

    running = hashlib.sha256(first)
    losses = [f"{name}{suffix}" for name in methods for suffix in ("", "_unclipped")]
    for names, kind in ((["train_rows", "validation_rows"], "<i8"), (losses, "<f8")):
        for piece in table.pieces(names):
            columns = pl.DataFrame([each.alias(str(at)) for at, each in enumerate(piece)])
            running.update(columns.fill_null(-1).to_numpy().astype(kind).tobytes())
    for at, name in enumerate(each.name for each in table.rows(0, 0) if each.dtype == pl.String):
        running.update(b"\x1e" * (at > 0))
        # Polars 1.36 can panic in str.join. A series loses its name, which might pass for a pattern.
        texts = (piece.to_series().alias("").drop_nulls().to_list() for piece in table.pieces([name]))
        for place, some in enumerate(filter(None, texts)):
            running.update(("\x1f" * (place > 0) + "\x1f".join(some)).encode())
    return running.hexdigest()[:32]
