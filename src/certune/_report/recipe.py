"""The command and the Python call that make a result again, rebuilt from its settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from certune._flags.flag import Flags, Keywords, Written
from certune._flags.models import ANY_MODEL, FITTED_MODEL, MODELS
from certune._flags.table import CONFIGURING, DELTA, FITTED_ROLES, FITTING, READING, ROLES, TUNING
from certune._flags.wording import spelt
from certune._store.record import Record
from certune._store.view import plain


def command(record: Record) -> list[str]:
    """The lines of a shell command, or none if no command gives this run."""
    settings, data = record.settings, record.settings.data
    if record.model == "program" and data.kind == "objects":
        flags = _spelt(CONFIGURING.write(_given(record, CONFIGURING)))
        return ["certune configure SPEC FOLDER \\", *(f"  {flag} \\" for flag in flags), "  --out RESULT"]
    if data.kind != "table" or settings.model is None:
        return []
    compared = [(each.model, each.shrink_to) for each in record.compared]
    calls = _calls(record)
    try:
        written = {name: each for flags, keywords in calls for name, each in flags.write(keywords).items()}
        written |= {} if settings.by_fit else ANY_MODEL.write(record.model, settings.model, compared)
        if not all(flags.gives(written, keywords) for flags, keywords in calls):
            return []
        start = f"certune {'fit' if settings.by_fit else 'tune'} DATA \\"
        lines = [start, *(f"  {flag} \\" for flag in _spelt(written)), "  --out RESULT"]
    except ValueError:  # the run used something that only Python can say
        return []
    if record.recertified:
        delta = str(record.certificate.risk.delta)
        lines.append(" ".join(["certune certify RESULT FRESH_DATA", *_spelt({DELTA.name: delta})]))
    return lines


def python_call(record: Record) -> list[str]:
    """The lines of a Python program. Names in capitals stand for what a result does not keep."""
    data = record.settings.data
    lines, delta = ["import certune as ct", ""], record.certificate.risk.delta
    again = [f"result = result.certify(FRESH_DATA, delta={delta!r})"] * bool(record.recertified)
    if record.settings.by_fit:
        options = {
            name: each for flags, given in _calls(record) for name, each in flags.unusual(given).items()
        }
        return [*lines, *_call("result = ct.fit", ["DATA", *_keywords(options)]), *again]
    if data.kind == "table":
        described = _keywords({**ROLES.unusual(_roles(record)), **data.reading})
        lines += _call("data = ct.Instances.from_frame", ["DATA", *described])
    elif data.kind == "objects":
        lines.append("data = INSTANCES")
    else:
        maker = "from_targets" if data.kind == "targets" else "from_arrays"
        lines.append(f"data = DATA  # made by ct.Instances.{maker}, with the same arguments")
    lines += _model_lines(record)
    run = _keywords(TUNING.unusual(_given(record, TUNING) | _given(record, CONFIGURING)))
    run += [f"portfolio={record.settings.portfolio!r}", "features=FEATURES"] * bool(record.settings.portfolio)
    lines += _call("result = ct.tune", ["model", "data", *run])
    return [*lines, *again]


def _roles(record: Record) -> Keywords:
    """Those that the data implied are left for it to imply again, since the choice of a unit costs a part of δ."""
    data = record.settings.data
    of_formula = ("instance", "target", "trials", "derived") if record.estimates else ()
    roles = {name: each for name, each in data.roles.items() if name not in (*data.implied, *of_formula)}
    return roles | ({"missing": None} if record.estimates and roles["missing"] == "drop" else {})


def _calls(record: Record) -> list[tuple[Flags, Keywords]]:
    settings, reading = record.settings, (READING, record.settings.data.reading)
    if not settings.by_fit:
        return [(ROLES, _roles(record)), reading, (TUNING, _given(record, TUNING))]
    model = FITTED_MODEL, settings.model or {}
    return [(FITTED_ROLES, _roles(record)), reading, model, (FITTING, _given(record, FITTING))]


def _given(record: Record, flags: Flags) -> Keywords:
    settings = plain(record.settings)
    return {flag.keyword: settings[flag.keyword] for flag in flags}


def _keywords(options: Mapping[str, Any]) -> list[str]:
    # A saved result may have been edited, and what is copied from the page will be run.
    return [f"{name}={value!r}" for name, value in options.items() if name.isidentifier()]


def _call(start: str, arguments: list[str]) -> list[str]:
    if len(line := f"{start}({', '.join(arguments)})") <= 90:
        return [line]
    return [f"{start}(", *(f"    {argument}," for argument in arguments), ")"]


def _model_lines(record: Record) -> list[str]:
    if (saved := record.settings.model) is None:
        return [f"model = MODEL  # your own, {record.model!r}, and any that it was compared with"]
    row = MODELS[record.model]
    options = row.flags.unusual(saved)
    penalties = [f"{name!r}: {_penalty(each)}" for name, each in options.pop("penalties", {}).items()]
    arguments = _keywords(options) + [f"penalties={{{', '.join(penalties)}}}"] * bool(penalties)
    lines = _call(f"model = ct.{row.in_python}", arguments)
    if len(compared := record.compared) > 1:
        lines.append("model = [  # in this order; a result keeps the arguments of the winner only")
        for place, each in enumerate(compared, 1):
            other = f"MODEL_{place},  # {each.model!r}, shrinking to {each.shrink_to!r}"
            lines.append(f"    {'model,' if each.chosen else other}")
        lines.append("]")
    return lines


def _penalty(saved: Mapping[str, Any]) -> str:
    if saved["matrix"] is None:
        return f"ct.Penalty.difference({saved['columns']!r}, order={saved['order']!r})"
    small = len(saved["matrix"]) * len(saved["matrix"][0]) <= 100
    return f"ct.Penalty({repr(saved['matrix']) if small else 'MATRIX'}, {saved['columns']!r})"


def _spelt(written: Written) -> Iterator[str]:
    for name, held in written.items():
        if isinstance(held, bool):
            yield f"--{name}" if held else f"--no-{name}"
            continue
        for text in held if isinstance(held, list) else [held]:
            if not text.isprintable():
                raise ValueError(
                    "The page shows such characters by their codes, which a shell would not undo."
                )
            yield spelt(f"--{name}", text)
