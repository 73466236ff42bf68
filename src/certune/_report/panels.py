"""The numbers behind each part of the report. A panel is empty when the result has nothing for it."""

import math
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import asdict

from certune._report import figures, sentences
from certune._store.losses import Losses
from certune._store.record import Record
from certune._wording import about, at_least, at_most

Row = dict[str, Any]

MOST_ROWS = 200
_WORST = 10
_FLAT = 0.01  # a rise of the loss below this share counts as none
_HIGHEST_RISE = 0.25


def alphas(record: Record) -> list[Row]:
    rows = []
    for name, value in list(record.alpha.items())[:MOST_ROWS]:
        box = record.bounds.get(name)
        scale = float if name in record.description.linear_scale else math.log
        place = box and _place(*map(scale, (value, *box)))
        note = sentences.alpha_note(record, name)
        rows.append(
            {"name": name, "value": sentences.value(record, name), "box": box, "place": place, "note": note}
        )
    return rows


def profiles(record: Record) -> list[Row]:
    """All on one vertical scale, on which a flat direction looks flat."""
    saved, rises = record.diagnostics.profiles if record.diagnostics else {}, {}
    for name, each in saved.items():
        tuned = each.loss[each.alpha.index(record.alpha[name])]
        rises[name] = (np.array(each.loss) - tuned) / (tuned or max(each.loss) or 1)
    every = np.concatenate([[0.0], *rises.values()])
    top = float(np.clip(1.1 * every.max(), 2 * _FLAT, _HIGHEST_RISE))
    limits = float(every.min()) - 0.06 * top, top
    return [
        {
            "name": name,
            "image": figures.profile(saved[name].alpha, rise, record.alpha[name], limits),
            "shape": _shape(saved[name].alpha, rise, record.alpha[name]),
        }
        for name, rise in rises.items()
    ]


def _shape(values: list[float], rise: Any, tuned: float) -> str:
    at, steep = values.index(tuned), np.flatnonzero(rise > _FLAT)
    if not len(steep):
        return f"No value tried is {_FLAT:.0%} worse."
    first, last = max(steep[steep < at], default=-1) + 1, min(steep[steep > at], default=len(values)) - 1
    most = f"up to {about(100 * rise.max(), 2)}% worse"
    if first == last:
        return f"Every neighbour is over {_FLAT:.0%} worse; {most} in the box."
    return f"Within {_FLAT:.0%} from {about(values[first], 2)} to {about(values[last], 2)}; {most} beyond."


def gains(record: Record) -> list[Row]:
    """Each baseline's estimate, interval and certified gain, with their places on one axis."""
    stated, marks = record.certificate.gain, {}
    for name in record.description.baselines:
        if (gain := stated[name]).estimate is not None:
            low, high = gain.approximate_interval or [gain.estimate] * 2
            marks[name] = {"zero": 0.0, "estimate": gain.estimate, "low": low, "high": high}
            marks[name] |= {} if gain.certified is None else {"bound": gain.certified}
    every = [value for each in marks.values() for value in each.values()]
    return [
        {
            "label": record.description.baselines[name],
            "estimate": each["estimate"],
            "cells": sentences.gain_cells(stated[name]),
            "places": {mark: _place(value, min(every), max(every)) for mark, value in each.items()},
        }
        for name, each in marks.items()
    ]


def spreads(record: Record, losses: Losses) -> list[Row]:
    rows = []
    for name, label in record.description.baselines.items():
        if len(gain := losses.gains(name).drop_nulls().to_numpy()):
            gain = np.where(
                abs(gain) > 1e-12 * abs(record.held_out[name].loss or 0), gain, 0
            )  # not by rounding
            rows.append(
                {
                    "label": label,
                    "image": figures.histogram(gain),
                    "better": float((gain > 0).mean()),
                    "worse": float((gain < 0).mean()),
                    "median": float(np.median(gain)),
                }
            )
    return rows


def worst(record: Record, losses: Losses) -> Row:
    """The largest unclipped losses: of held-out instances if any were scored, or else of tuning ones."""
    is_held_out = pl.col("role") == "held_out"

    def largest(rows: pl.DataFrame) -> pl.DataFrame:
        scored = rows.filter(pl.col("tuned_unclipped").is_not_null())
        held_out = scored.filter(is_held_out)
        some = held_out if len(held_out) else scored
        return some.sort("tuned_unclipped", descending=True, maintain_order=True).head(_WORST)

    table = largest(pl.concat(map(largest, losses.pieces())))
    methods = [name for name in record.methods if not table[f"{name}_unclipped"].null_count()]
    rows = [
        {
            "name": ", ".join(row[column] for column in record.losses.instance),
            "rows": f"{row['train_rows']:,} + {row['validation_rows']:,}",
            "losses": [row[f"{name}_unclipped"] for name in methods],
        }
        for row in table.iter_rows(named=True)
    ]
    return {
        "kind": "held-out" if len(table.filter(is_held_out)) else "tuning",
        "methods": methods,
        "rows": rows,
    }


def errors(record: Record) -> Row:
    """Each class over all rows, and the same within each cost group if the data has them."""
    cells = (record.diagnostics and record.diagnostics.errors) or []
    classes: dict[str, Row] = {}
    for name in dict.fromkeys(cell.label for cell in cells):
        own = [cell for cell in cells if cell.label == name]
        rate = np.average([cell.error_rate for cell in own], weights=[cell.weight for cell in own])
        classes[name] = {"rows": sum(cell.rows for cell in own), "error_rate": float(rate)}
    groups: dict[str | None, Row] = {}
    for cell in cells if any(cell.cost_group is not None for cell in cells) else ():
        groups.setdefault(cell.cost_group, {})[cell.label] = cell
    return {"classes": classes, "groups": list(groups.items())[:MOST_ROWS]}


def search(record: Record) -> Row | None:
    moves = record.tuning.moves
    losses = np.array([loss for move in moves for loss in move.losses], dtype=float)
    if not len(losses):
        return None
    whole = [move.clipped and move.instances == record.instances.tuning for move in moves]
    on_all = np.repeat(whole, [len(move.losses) for move in moves])
    return {
        "image": figures.progress(losses, on_all),
        "evaluations": len(losses),
        "on_all": int(on_all.sum()),
    }


def statements(record: Record) -> list[Row]:
    """Every statement, made or not. Only a certified one shows its number as a bound."""
    certificate = record.certificate
    held_out = "Needs independent held-out draws, looked at once."
    tuning = "Needs independent tuning draws, and a model and a box chosen without those outside the pilot."
    listed = [
        ("Risk", certificate.risk, False, held_out),
        *(
            (
                f"Gain over {label}",
                certificate.gain[name],
                True,
                f"{held_out} The gains hold together.",
            )
            for name, label in record.description.baselines.items()
        ),
        *(
            (f"Win rate against {label}", rate, True, f"{held_out} The win rates hold together.")
            for name, label in record.description.baselines.items()
            if (rate := certificate.gain[name].win_rate)
        ),
        *([("Tail", certificate.tail, False, held_out)] if certificate.tail else []),
        *([("Coverage", certificate.coverage, True, held_out)] if certificate.coverage else []),
        ("Regret", certificate.regret, False, f"{held_out} It compares with the α in the box only."),
        ("Uniform bound on the risk", certificate.uniform.risk, False, tuning),
        ("Excess risk", certificate.uniform.excess, False, f"{tuning} It also needs a global search."),
    ]
    rows = []
    for title, statement, from_below, needs in listed:
        bound, is_weak = None, sentences.is_weak(statement, certificate)
        if (value := statement.certified) is not None:
            bound = f"at least {at_least(value)}" if from_below else f"at most {at_most(value)}"
        rows.append({**asdict(statement), "title": title, "bound": bound, "needs": needs, "is_weak": is_weak})
    return rows


def _place(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0) if high > low else 0.5
