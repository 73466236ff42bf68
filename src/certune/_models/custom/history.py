"""Every run of a user's own objective. The search's are saved apart, and the held-out ones are among the losses."""

import io
import json
from typing import Any

import polars as pl

from certune._models.custom.custom import run_seed
from certune._search.trials import Trials
from certune._store.record import Record

_OWN = ("setting", "instance", "role", "seed", "loss", "status")


def of_search(trials: Trials, names: pl.Series) -> bytes:
    """As a Parquet file, with each setting as JSON."""
    kinds = {"setting": pl.Int64, "case": pl.Int64, "loss": pl.Float64, "status": pl.String}
    runs = pl.DataFrame(trials.runs, kinds, orient="row")
    settings = pl.Series([json.dumps(each.values) for each in trials.candidates.values()])
    table = runs.select(
        "loss",
        "status",
        setting=settings.gather(runs["setting"]),
        instance=names.gather(runs["case"] % len(names)),
        repeat=pl.col("case") // len(names),
    )
    table.rechunk().write_parquet(file := io.BytesIO(), row_group_size=2**18)
    return file.getvalue()


def whole(searched: bytes, record: Record, losses: pl.DataFrame) -> pl.DataFrame:
    """A row for each run, with a column for each hyperparameter."""
    failure, is_tuning = record.learned["failure"], pl.col("role").is_in(["pilot", "tuning"])
    known = losses.filter(is_tuning).select("instance", "fingerprint")
    parts = [
        pl.read_parquet(searched)
        .join(known, "instance", "left", maintain_order="left")
        .with_columns(role=pl.lit("tuning"))
    ]
    single = "best_single" if record.settings.portfolio else "tuned"
    settings = {"default": record.baselines["default"]}
    settings |= {single: record.alpha} if record.alpha != settings["default"] else {}
    if len(record.learned.get("portfolio", {}).get("settings", ())) > 1:
        settings["tuned"] = {}  # the selector's choices are not kept
    for name in settings:
        loss = pl.col(f"{name}_unclipped")
        scored = losses.filter(pl.col("role").is_in(["held_out", "spent"]) & loss.is_not_null())
        status = pl.when(loss.eq_missing(failure)).then(pl.lit("failed")).otherwise(pl.lit("ok"))
        own: dict[str, Any] = {
            "loss": loss,
            "status": status,
            "setting": pl.lit(json.dumps(settings[name])),
            "repeat": 0,
        }
        parts.append(scored.select("instance", "fingerprint", "role", **own))
    runs = pl.concat(parts, how="diagonal_relaxed")
    texts = runs["setting"].unique(maintain_order=True).to_list()
    numbers = runs["setting"].replace_strict(texts, range(len(texts)), return_dtype=pl.Int64)
    columns = [numbers, *runs.select("instance", "role", "loss", "status")]
    if record.learned.get("random"):
        cases = runs.select("instance", "fingerprint", "repeat").iter_rows()
        columns.insert(3, pl.Series("seed", [run_seed(record.settings.seed, *each) for each in cases]))
    values, space = list(map(json.loads, texts)), record.learned["space"]
    for name, declared in space.items():
        label = name
        while label in _OWN or (label != name and label in space):
            label += "_value"
        columns.append(_column(label, declared, values, name).gather(numbers))
    return pl.DataFrame(columns)


def _column(label: str, declared: dict[str, Any], settings: list[dict[str, Any]], name: str) -> pl.Series:
    """Options of several kinds, or with None among them, become text: a null stands for an inactive value."""
    kinds = set(map(type, declared.get("options") or [declared["low"]]))
    kind: Any = float if kinds == {int, float} else kinds.pop() if kinds in ({int}, {float}, {bool}) else str
    return pl.Series(label, [kind(each[name]) if name in each else None for each in settings], dtype=kind)
