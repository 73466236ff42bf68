"""Conditions on hyperparameters, as plain trees. Text is parsed and never run."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from certune._errors import InputError

Tree = tuple[Any, ...]
"""("name", text), ("value", anything), or an operation with the trees that it works on."""

_COMPARISONS = {
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt,
    "GtE": operator.ge,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "Div": operator.truediv, "Mod": operator.mod,
    "Pow": operator.pow, "USub": operator.neg, "abs": abs, "min": min, "max": max, "as.numeric": float,
    "as.integer": int,
}  # fmt: skip
_TOKEN = re.compile(
    r"""\s*("[^"]*"|'[^']*'|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[\w.]+|%in%|%%|&&|\|\||[<>=!]=|\S)"""
)
_FROM_R = {
    "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "%in%": "in", "%%": "%", "^": "**", "TRUE": "True",
    "FALSE": "False", "true": "True", "false": "False",
}  # fmt: skip
_KEYWORDS = ("and", "or", "not", "in", "True", "False", "None")


@dataclass(frozen=True)
class Rule:
    """As in R, a comparison with an inactive hyperparameter is neither true nor false, and the rule needs true."""

    tree: Tree

    @classmethod
    def of(cls, given: Any) -> "Rule":
        """From allowed values by name, which must all hold, from an expression, or from a list of alternatives."""
        if isinstance(given, Rule):
            return given
        if isinstance(given, str):
            return cls(_parsed(given))
        if isinstance(given, list | tuple) and given:
            return cls(("Or", *(cls.of(each).tree for each in given)))
        if not (isinstance(given, Mapping) and given):
            raise InputError(f"A condition is like {{'rule': ['anneal']}} or 'depth > 2', not {given!r:.80}.")
        return cls(("And", *(among(name, values) for name, values in given.items())))

    def __call__(self, values: Mapping[str, Any]) -> bool:
        try:
            return bool(_value(self.tree, values))
        except (TypeError, ValueError, ArithmeticError) as error:
            own = {name: values.get(name) for name in self.names}
            raise InputError(
                f"A condition has no value at {own} ({error}). Write it in another way."
            ) from None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(each[1] for each in _parts(self.tree) if each[0] == "name"))

    @property
    def mentions(self) -> list[tuple[str, Any]]:
        """The values that names are tested to equal."""
        return [
            (each[1][1], other[1])
            for each in _parts(self.tree)
            if each[0] in ("In", "Eq", "NotEq") and each[1][0] == "name"
            for other in each[2:]
            if other[0] == "value"
        ]


def among(name: str, values: Any) -> Tree:
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    plain = [each.item() if isinstance(each, np.generic) else each for each in several]
    if not plain:
        raise InputError(f"The condition allows no value of {name!r}. List one or more.")
    return ("In", ("name", name), *(("value", each) for each in plain))


def are_equal(first: Any, second: Any) -> bool:
    return bool(operator.eq(*_alike(first, second)))


def _alike(*pair: Any) -> tuple[Any, ...]:
    """Files of parameters hold every option as text, and compare it with numbers."""
    if isinstance(pair[0], str) != isinstance(pair[1], str):
        with suppress(TypeError, ValueError):
            return tuple(map(float, pair))
        if any(isinstance(each, bool) for each in pair):
            return tuple(str(each).lower() for each in pair)
    return pair


def _parts(tree: Tree) -> list[Tree]:
    return (
        [tree]
        if tree[0] in ("name", "value")
        else [tree, *(part for each in tree[1:] for part in _parts(each))]
    )


class _Unknown:
    def __bool__(self) -> bool:
        return False


_UNKNOWN = _Unknown()


def _value(tree: Tree, values: Mapping[str, Any]) -> Any:
    kind = tree[0]
    if kind in ("name", "value"):
        return values.get(tree[1], _UNKNOWN) if kind == "name" else tree[1]
    found = [_value(each, values) for each in tree[1:]]
    known = [each for each in found if each is not _UNKNOWN]
    if kind in ("And", "Or") and any(bool(each) == (kind == "Or") for each in known):
        return kind == "Or"
    if len(known) < len(found):
        return _UNKNOWN
    if kind in ("And", "Or"):
        return kind == "And"
    if kind == "Not":
        return not found[0]
    if kind == "In":
        return any(are_equal(found[0], each) for each in found[1:])
    return (
        _COMPARISONS[kind](*_alike(*found)) if kind in _COMPARISONS else _FUNCTIONS[kind](*map(float, found))
    )


def _parsed(text: str) -> Tree:
    """R's operators bind as Python's words do, so Python's parser serves for both."""
    names: list[str] = []

    def word(token: str) -> str:
        token = _FROM_R.get(token, token)
        if token in _KEYWORDS or not re.match(r"[^\W\d]|\.\D", token):
            return token
        names.append(token)
        return f"_{len(names) - 1}"

    def name(node: Any) -> str:
        return names[int(node.id[1:])]

    def members(node: Any) -> list[Any]:
        is_vector = isinstance(node, ast.Call) and name(node.func) == "c"
        return list(node.args if is_vector else getattr(node, "elts", [node]))

    def tree(node: Any) -> Tree:
        kind = type(getattr(node, "op", None)).__name__
        match node:
            case ast.Constant(value):
                return ("value", value)
            case ast.Name():
                return ("name", name(node))
            case ast.BoolOp(_, parts):
                return (kind, *map(tree, parts))
            case ast.UnaryOp(ast.Not() | ast.USub(), part):
                return (kind, tree(part))
            case ast.BinOp(left, _, right) if kind in _FUNCTIONS:
                return (kind, tree(left), tree(right))
            case ast.Call(function, parts, []) if name(function) in _FUNCTIONS:
                return (name(function), *map(tree, parts))
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [right]):
                inside = ("In", tree(left), *map(tree, members(right)))
                return inside if isinstance(test, ast.In) else ("Not", inside)
            case ast.Compare(left, [test], [right]) if type(test).__name__ in _COMPARISONS:
                return (type(test).__name__, tree(left), tree(right))
        raise SyntaxError

    try:
        return tree(ast.parse(" ".join(map(word, _TOKEN.findall(text))), mode="eval").body)
    except (SyntaxError, ValueError, AttributeError, RecursionError):
        raise InputError(
            f"Cannot read the condition {text!r:.200}. Use names, numbers, quoted text, arithmetic, comparisons, "
            "%in% c(...), &, | and !."
        ) from None
