"""The command and the Python call that make a result again, rebuilt from its settings."""

import shlex
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from certune._report.sentences import Saved

_CLASSES = {"ridge": "Ridge", "group-lasso": "GroupLasso", "svm": "CostSensitiveSVM"}
_RUN = ("bounds", "clip", "loss", "holdout", "delta", "prove", "size_limits", "seed")
_DIFFERENCES = {1: "difference", 2: "second_difference"}
# What may be left unsaid. The seed is always written.
_USUAL = {
    "validation": 0.3,
    "missing": "drop",
    "max_dropped": 0.2,
    "loss": "absolute",
    "holdout": 0.3,
    "delta": 0.05,
    "intercept": True,
    "scale": True,
    "shrink_to": "zero",
    "lam": 1.0,
    "fixed": {},
    "penalties": {},
    "unpenalized": [],
}


class _NoFlagError(Exception):
    """The run used something that only Python can say."""


def command(record: Saved) -> list[str]:
    """The lines of a shell command, or none if no command gives this run."""
    settings, data = record["settings"], record["settings"]["data"]
    if data["kind"] != "table" or settings["model"] is None or data["roles"]["seed"] != settings["seed"]:
        return []
    roles = {name: value for name, value in data["roles"].items() if name != "seed"}
    try:
        flags = [
            *_flags(_unusual(roles)),
            *(_flag(name, _plain_list(value)) for name, value in data["reading"].items()),
            *_model_flags(record),
            *_flags(_unusual({name: settings[name] for name in _RUN})),
        ]
    except _NoFlagError:
        return []
    lines = ["certune tune DATA \\", *(f"  {flag} \\" for flag in flags), "  --out RESULT"]
    if record.get("recertified"):
        delta = record["certificate"]["risk"]["delta"]
        lines.append(f"certune certify RESULT FRESH_DATA {_flag('delta', str(delta))}")
    return lines


def python_call(record: Saved) -> list[str]:
    """The lines of a Python program. Names in capitals stand for what a result does not keep."""
    settings, data = record["settings"], record["settings"]["data"]
    lines = ["import certune as ct", ""]
    if data["kind"] == "table":
        described = _keywords({**_unusual(data["roles"]), **data["reading"]})
        lines += _call("data = ct.Instances.from_frame", ["DATA", *described])
    else:
        maker = "from_targets" if data["kind"] == "targets" else "from_arrays"
        lines.append(f"data = DATA  # made by ct.Instances.{maker}, with the same arguments")
    lines += _model_lines(record)
    run = _keywords(_unusual({name: settings[name] for name in _RUN}))
    lines += _call("result = ct.tune", ["model", "data", *run])
    if record.get("recertified"):
        lines.append(f"result = result.certify(FRESH_DATA, delta={record['certificate']['risk']['delta']!r})")
    return lines


def _unusual(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != _USUAL.get(name)}


def _candidates(record: Saved) -> list[tuple[str, str]]:
    return [(each["model"], each["shrink_to"]) for each in record.get("compared", ())]


def _keywords(options: Mapping[str, Any]) -> list[str]:
    # A saved result may have been edited, and what is copied from the page will be run.
    return [f"{name}={value!r}" for name, value in options.items() if name.isidentifier()]


def _call(start: str, arguments: list[str]) -> list[str]:
    if len(line := f"{start}({', '.join(arguments)})") <= 90:
        return [line]
    return [f"{start}(", *(f"    {argument}," for argument in arguments), ")"]


def _model_lines(record: Saved) -> list[str]:
    if (saved := record["settings"]["model"]) is None:
        return [f"model = MODEL  # your own, {record['model']!r}, and any that it was compared with"]
    options = _unusual(saved)
    penalties = [f"{name!r}: {_penalty(each)}" for name, each in options.pop("penalties", {}).items()]
    arguments = _keywords(options) + [f"penalties={{{', '.join(penalties)}}}"] * bool(penalties)
    lines = _call(f"model = ct.{_CLASSES[record['model']]}", arguments)
    if len(compared := record.get("compared", ())) > 1:
        lines.append("model = [  # in this order; a result keeps the arguments of the winner only")
        for place, each in enumerate(compared, 1):
            other = f"MODEL_{place},  # {each['model']!r}, shrinking to {each['shrink_to']!r}"
            lines.append(f"    {'model,' if each['chosen'] else other}")
        lines.append("]")
    return lines


def _penalty(saved: Mapping[str, Any]) -> str:
    if saved["matrix"] is None:
        return f"ct.Penalty.difference({saved['columns']!r}, order={saved['order']!r})"
    small = len(saved["matrix"]) * len(saved["matrix"][0]) <= 100
    return f"ct.Penalty({repr(saved['matrix']) if small else 'MATRIX'}, {saved['columns']!r})"


def _model_flags(record: Saved) -> Iterator[str]:
    options, candidates = {"model": record["model"], **record["settings"]["model"]}, _candidates(record)
    if len(candidates) > 1:
        families, centres = (list(dict.fromkeys(column)) for column in zip(*candidates, strict=True))
        if (
            candidates != list(product(families, centres))
            or families not in (["ridge"], ["group-lasso"], ["ridge", "group-lasso"])
            or centres not in (["zero"], ["pooled"], ["zero", "pooled"])
            or options.get("penalties")
        ):
            raise _NoFlagError
        # --compare tries both values of whichever of these two is not given.
        del options["model"], options["shrink_to"]
        yield "--compare"
        for name, values in (("model", families), ("shrink_to", centres)):
            yield from [_flag(name, values[0])] * (len(values) == 1)
    for name, penalty in options.pop("penalties", {}).items():
        if penalty["order"] not in _DIFFERENCES:
            raise _NoFlagError
        yield from _flags({_DIFFERENCES[penalty["order"]]: {name: penalty["columns"]}})
    options["group"] = options.pop("groups", None)
    yield from _flags(_unusual(options))


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is False:
            yield _flag(f"no_{name}")
        elif not isinstance(value, dict):
            yield _flag(name, _between_commas(value))
        else:
            for key, each in value.items():
                # Only the flags that take numbers split at the last "=".
                if not key or key != key.strip() or ("=" in key and name not in ("fixed", "bounds")):
                    raise _NoFlagError
                yield _flag(name, f"{key}={_between_commas(each)}")


def _between_commas(value: Any) -> str:
    if not isinstance(value, list):
        return str(value)
    return ",".join(
        '"' + cell.replace('"', '""') + '"' if set(cell) & set(',"\r\n') else cell for cell in map(str, value)
    )


def _plain_list(value: Any) -> str:
    """The reading flags know no quotation marks."""
    if isinstance(value, list) and any("," in each for each in value):
        raise _NoFlagError
    return ",".join(value) if isinstance(value, list) else str(value)


def _flag(name: str, value: str | None = None) -> str:
    flag = shlex.quote(f"--{name.replace('_', '-')}")
    if value is None:
        return flag
    if not value.isprintable():  # the page shows such characters by their codes, which a shell would not undo
        raise _NoFlagError
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
