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


def summary(record: Record) -> list[str]:
    if (overview := record.overview) is None:
        return []
    own = overview.overall.error

    def amount(error: float) -> str:
        return f"{error:.1%}" if overview.classifies else about(error, 3)

    def against(other: str, error: float) -> str:
        change = own / error - 1 if error else 0
        verdict = f", so the model's error is {abs(change):.0%} {'higher' if change > 0 else 'lower'}"
        verb = "is wrong on" if overview.classifies else "is off by"
        return f"{other} {verb} {amount(error)}{verdict * (abs(change) >= 0.005)}."

    if overview.classifies:
        first = f"The likelier class of {_target(record)} is wrong on {amount(own)} of the rows."
        naive = "Guessing each instance's commoner class"
    else:
        first = f"Predictions of {_target(record)} are typically off by {amount(own)}."
        naive = "Guessing each instance's own average"
    sentences = [first, against(naive, overview.naive)]
    sentences += [against(f"Your {name}", error) for name, error in overview.given.items()]
    if overview.width is not None:
        is_certified = record.certificate.coverage and record.certificate.coverage.certified
        sentences.append(
            f"The {'' if is_certified else 'approximate '}90% intervals are {about(overview.width, 3)} wide "
            f"on average, and held {overview.overall.coverage:.1%} of the rows."
        )
    return sentences


def method(overview: Overview) -> str:
    typical = "" if overview.classifies else " A typical error is the root of the mean square."
    return (
        f"These are estimates, from {counted(overview.overall.rows, 'validation row')} of "
        f"{counted(overview.instances, 'held-out instance')}.{typical}"
    )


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
