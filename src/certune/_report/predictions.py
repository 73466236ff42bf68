"""The predictions in the target's own units: what the screen and the report open with."""

from typing import NamedTuple

from certune._store.overview import Effect, Overview
from certune._store.record import Record
from certune._wording import about, counted


def _target(record: Record) -> str:
    name = record.settings.data.roles.get("target")
    return name if isinstance(name, str) else "the target"


def scale(record: Record) -> str:
    assert record.overview
    return record.overview.scale.replace("{target}", _target(record))


def errors(record: Record) -> tuple[str, list[tuple[str, str]]]:
    """A title, and the model's error before those of plain models."""
    overview = record.overview
    assert overview
    naive = f"each instance's {'commoner class' if overview.classifies else 'own average'}"
    found = [("this model", overview.overall.error), (naive, overview.naive), *overview.plain.items()]
    found += [(f"your {name}", error) for name, error in overview.given.items()]
    kind = "Share of rows in the wrong class of" if overview.classifies else "Root mean square error of"
    return f"{kind} {_target(record)}", [
        (name, f"{error:.1%}" if overview.classifies else about(error, 3)) for name, error in found
    ]


def checks(record: Record) -> list[str]:
    overview = record.overview
    assert overview
    rows = overview.overall.rows
    sentences = [
        f"These are cross-validated estimates, from {counted(rows, 'row')}."
        if overview.cross_validated
        else f"These are estimates, from {counted(rows, 'validation row')} of "
        f"{counted(overview.instances, 'held-out instance')}."
    ]
    if overview.totals:
        predicted, actual = (about(each) for each in overview.totals)
        sentences.append(f"Their predicted total is {predicted}, and the actual one {actual}.")
    if overview.width is not None:
        is_certified = record.certificate.coverage and record.certificate.coverage.certified
        sentences.append(
            f"The {'' if is_certified else 'approximate '}90% intervals are {about(overview.width, 3)} wide "
            f"on average, and held {overview.overall.coverage:.1%} of them."
        )
    return sentences


class Bar(NamedTuple):
    """Places on one axis, from 0 to 1."""

    effect: Effect
    low: float
    middle: float
    high: float
    zero: float


def effects(overview: Overview) -> list[Bar]:
    marks = [
        [each.step * (each.mean + side * each.spread) for side in (-1, 0, 1)] for each in overview.effects
    ]
    least, most = min(0, *(each[0] for each in marks)), max(0, *(each[2] for each in marks))
    return [
        Bar(effect, *((mark - least) / (most - least or 1) for mark in (*own, 0.0)))
        for effect, own in zip(overview.effects, marks, strict=True)
    ]
