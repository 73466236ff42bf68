"""Other tools' files of parameters: SMAC's and ParamILS's .pcs, and irace's."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from certune._errors import InputError
from certune._search.parameters import Choice, Range, Values
from certune._search.rules import Rule, Tree, among

_QUOTED = r""""[^"]*"|'[^']*'"""
_IRACE = re.compile(
    rf"([\w.]+)\s+({_QUOTED})\s*([cori])(\s*,\s*log)?\s*\(((?:{_QUOTED}|[^)])*)\)\s*(?:\|(.+))?"
)


class Parameters(NamedTuple):
    space: dict[str, Range | Choice]
    default: Values
    forbidden: list[Rule]
    switches: dict[str, str]
    """irace's text before each value."""


def read_space(file: Path) -> Parameters:
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(
            f"Cannot read the space {file}: {error.strerror}. Name a .pcs or irace file."
        ) from None
    uncommented = (re.sub(rf"({_QUOTED})|#.*", r"\1", line).strip() for line in text.splitlines())
    lines = {number: line for number, line in enumerate(uncommented, 1) if line}
    is_irace = any(re.match(r"""[\w.]+\s+["']""", line) for line in lines.values())
    try:
        return (_irace if is_irace and file.suffix != ".pcs" else _pcs)(lines)
    except InputError as error:
        raise InputError(f"In {file}: {error}") from None


def _irace(lines: dict[int, str]) -> Parameters:
    found, section = Parameters({}, {}, [], {}), ""
    for number, line in lines.items():
        try:
            if line in ("[forbidden]", "[global]"):
                section = line
            elif section == "[forbidden]":
                found.forbidden.append(Rule.of(line))
            elif not section:
                if not (parts := _IRACE.fullmatch(line)) or parts[1] in found.space:
                    raise InputError('Write each parameter once, as in: ants "-a " i (5, 100) | mode == "a".')
                found.space[parts[1]] = _irace_parameter(*parts.groups()[2:])
                found.switches[parts[1]] = parts[2][1:-1]
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    return found


def _irace_parameter(kind: str, log: str | None, values: str, when: str | None) -> Range | Choice:
    words = [each.strip() for each in re.findall(rf"\s*({_QUOTED}|[^,]+)\s*(?:,|$)", values.strip())]
    words = [each[1:-1] if re.fullmatch(_QUOTED, each) else each for each in words]
    when = None if when is None or when.strip() == "TRUE" else when
    if kind in "co":
        return Choice(words, when=when)
    try:
        low, high = map(float, words)
    except ValueError:
        raise InputError(
            "A range needs two numbers. For an end that depends on another parameter, give the widest range, "
            "and exclude the rest under [forbidden]."
        ) from None
    return Range(low, high, log=bool(log), integer=kind == "i", when=when)


def _pcs(lines: dict[int, str]) -> Parameters:
    for number, line in lines.items():  # ConfigSpace would pass over these in silence
        if not re.search(r"[]}|]|^\w+:$", line):
            raise InputError(
                f"line {number} is no parameter. Write, for example: ants integer [5, 100] [10]."
            )
    is_new = any(re.match(r"\S+\s+(real|integer|categorical|ordinal)\b", line) for line in lines.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of its parsers' age
        from ConfigSpace.read_and_write import pcs, pcs_new

        try:
            read = (pcs_new if is_new else pcs).read(list(lines.values()))
        except Exception as error:
            raise InputError(f"ConfigSpace cannot read it ({error!s:.300}). Mend that line.") from None
    rules = {name: Rule(("And", *map(_tree, own))) for name, own in read.parent_conditions_of.items() if own}
    found = Parameters({}, {}, [Rule(_tree(each)) for each in read.forbidden_clauses], {})
    for name in dict.fromkeys(
        word for line in lines.values() if (word := re.split(r"[\s{[|]", line)[0]) in read
    ):
        each = read[name]
        if hasattr(each, "lower"):
            is_whole = isinstance(each.lower, int)
            found.space[name] = Range(
                each.lower, each.upper, log=each.log, integer=is_whole, when=rules.get(name)
            )
        else:
            found.space[name] = Choice(getattr(each, "choices", None) or each.sequence, when=rules.get(name))
        found.default[name] = each.default_value
    if len(found.space) < len(read):
        raise InputError(
            "A name could not be found again. Write it without quotes, at the start of its line."
        )
    return found


def _tree(clause: Any) -> Tree:
    kind = type(clause).__name__
    if hasattr(clause, "components"):
        return ("Or" if kind.startswith("Or") else "And", *map(_tree, clause.components))
    parent = clause.parent if hasattr(clause, "parent") else clause.hyperparameter
    if kind.startswith(("Less", "Greater")):
        is_less = kind.startswith("Less")
        if order := getattr(parent, "sequence", None):
            at = list(order).index(clause.value)
            return (
                "In",
                ("name", parent.name),
                *(("value", each) for each in order[slice(at) if is_less else slice(at + 1, None)]),
            )
        return ("Lt" if is_less else "Gt", ("name", parent.name), ("value", float(clause.value)))
    inside = among(parent.name, clause.values if hasattr(clause, "values") else clause.value)
    return ("Not", inside) if kind.startswith("NotEquals") else inside
