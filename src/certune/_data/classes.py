"""Turning a target into the two classes of a classifier."""

import operator
import re
from dataclasses import dataclass

import numpy as np

from certune._arrays import Floats
from certune._data.labels import Labels, as_number, label_text, natural_order
from certune._errors import InputError, listed, unknown_name
from certune._notices import option

_COMPARISONS = {
    ">=": (operator.ge, "<"),
    "<=": (operator.le, ">"),
    "==": (operator.eq, "!="),
    "!=": (operator.ne, "=="),
    ">": (operator.gt, "<="),
    "<": (operator.lt, ">="),
}


def comparison(positive: object) -> tuple[str, str] | None:
    """The operator and number of a rule such as ">=15", or None for a label."""
    found = re.fullmatch(r"\s*([<>=!]=|[<>])\s*(\S+)\s*", positive) if isinstance(positive, str) else None
    return (found[1], found[2]) if found and as_number(found[2]) is not None else None


def _is_number(label: str) -> bool:
    return as_number(label) is not None


def _same(first: str, second: str) -> bool:
    first, second = ({"true": "1", "false": "0"}.get(each.lower(), each) for each in (first, second))
    if first == second:
        return True
    return as_number(first) is not None and as_number(first) == as_number(second)


@dataclass(frozen=True)
class Classes:
    negative: str
    positive: str
    rule: str
    """One of "comparison", "pair" (these two labels), "rest" (one label against all others) or "share"."""

    @classmethod
    def of_comparison(cls, sign: str, number: str) -> "Classes":
        return cls(_COMPARISONS[sign][1] + number, sign + number, "comparison")

    @classmethod
    def of_labels(cls, labels: list[str], positive: object) -> "Classes":
        distinct = natural_order(labels)
        if positive is None:
            if len(distinct) == 2:
                return cls(distinct[0], distinct[1], "pair")
            numbers = [as_number(label) for label in distinct]
            if len(distinct) > 2 and all(each is not None and 0 <= each <= 1 for each in numbers):
                return SHARES
            if len(distinct) == 1 and as_number(distinct[0]) in (-1, 1):
                return cls("-1", "1", "pair")
            raise InputError(
                f"A classifier needs two classes, and the target has {len(distinct):,}: {listed(distinct)}. "
                f"Name the positive class with {option('positive')}: a label, or a comparison such as '>=15'."
            )
        wanted = label_text(positive)
        others = [label for label in distinct if not _same(label, wanted)]
        if len(others) == len(distinct):
            if wanted.lstrip().startswith(("<", ">", "=", "!")) and all(map(_is_number, distinct)):
                raise InputError(
                    f"The positive class {wanted!r} is not a comparison: write one of {', '.join(_COMPARISONS)} "
                    "and then a number."
                )
            raise unknown_name("class", wanted, distinct)
        return cls(others[0], wanted, "pair") if len(others) == 1 else cls(f"not {wanted}", wanted, "rest")

    def is_positive(self, positive: str) -> bool:
        """Whether this is another way to write the positive class."""
        own, other = comparison(self.positive), comparison(positive)
        if own and other:
            return own[0] == other[0] and _same(own[1], other[1])
        return _same(self.positive, positive)

    def signs(self, target: Floats | Labels) -> Floats:
        """+1 for the positive class, and −1 for the other. A share lies between."""
        if self.rule == "share":
            if isinstance(target, Labels):
                target = np.array([*(as_number(level) for level in target.levels), np.nan], dtype=float)[
                    target.codes
                ]
            if ((target < 0) | (target > 1)).any():
                raise InputError(
                    f"The target holds {target[(target < 0) | (target > 1)][0]:g}, and a share lies from 0 to 1."
                )
            return 2 * target - 1
        if not isinstance(target, Labels):
            rule = comparison(self.positive)
            assert rule is not None
            return np.where(_COMPARISONS[rule[0]][0](target, float(rule[1])), 1.0, -1.0)
        for level in target.levels if self.rule == "pair" else ():
            if not _same(level, self.positive) and not _same(level, self.negative):
                raise InputError(
                    f"The target holds {level!r}, but the classes are {self.negative!r} and {self.positive!r}."
                )
        signs = [1.0 if _same(level, self.positive) else -1.0 for level in target.levels]
        return np.array([*signs, np.nan])[target.codes]


SHARES = Classes("0", "1", "share")
