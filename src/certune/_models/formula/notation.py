"""lme4's notation. Python's parser reads it once its operators are respelt, and nothing in it is ever run."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

from certune._data.expressions import FUNCTIONS, Expression, columns_of
from certune._errors import InputError, listed

_TOKEN = re.compile(r"`([^`]+)`|(?<![\w.])((?:[^\W\d]|\.(?!\d))[\w.]*)(\s*\()?|\|\||[:^]")
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}
_LONGEST, _MOST_TERMS = 5000, 2000


class Variable(NamedTuple):
    text: str
    expression: Expression  # of tuples, so that it can be hashed
    is_factor: bool = False
    """Whether it is to be read as levels, whatever its column holds."""


Interaction = tuple[Variable, ...]
"""The intercept is the one of no variables."""


class Random(NamedTuple):
    """Effects that may be correlated, for each level of a factor."""

    factor: tuple[str, ...]
    terms: list[Interaction]


class Formula(NamedTuple):
    response: Expression
    failures: Expression | None
    fixed: list[Interaction]
    random: list[Random]
    offset: Expression | None

    @property
    def variables(self) -> list[Variable]:
        terms = (*self.fixed, *(term for each in self.random for term in each.terms))
        return list(dict.fromkeys(variable for term in terms for variable in term))

    @property
    def columns(self) -> list[str]:
        """Of the right side."""
        factors = (name for each in self.random for name in each.factor)
        return columns_of(("+", self.offset, *(each.expression for each in self.variables), *factors))


def parsed(text: object, resolve: Callable[[str], str]) -> Formula:
    """`resolve` gives a column's own name."""
    if not isinstance(text, str) or text.count("~") != 1:
        raise InputError(f"A formula is text such as 'y ~ x + (1 | group)', not {text!r}.")
    if len(text) > _LONGEST:
        raise InputError(
            f"The formula has {len(text):,} characters, and the limit is {_LONGEST:,}. Use shorter names."
        )
    try:
        return _Parser(resolve).formula(text)
    except (SyntaxError, RecursionError) as error:
        raise InputError(
            f"Cannot read the formula {text!r}: {getattr(error, 'msg', 'it is too deep')}. "
            "Put a name that has spaces or signs between backticks."
        ) from None


class _Parser:
    def __init__(self, resolve: Callable[[str], str]) -> None:
        self._resolve, self._names = resolve, list[str]()
        self._random: list[Random] = []
        self._offsets: list[Expression] = []

    def formula(self, text: str) -> Formula:
        left, right = (
            ast.parse(" ".join(_TOKEN.sub(self._respelt, each).split()), mode="eval").body
            for each in text.split("~")
        )
        sides = left.args if self._called(left) == "cbind" and isinstance(left, ast.Call) else [left]
        response, *failures = map(self._expression, sides or [left])
        fixed, offset = (
            self._model(right),
            reduce(lambda a, b: ("+", a, b), self._offsets) if self._offsets else None,
        )
        if len(failures) > 1 or not columns_of(response):
            raise SyntaxError(
                "its left side must be a column, a function of one, or cbind(successes, failures)"
            )
        if not self._random:
            raise InputError(f"The formula {text!r} has no random effect. Add one, such as (1 | group).")
        return Formula(response, failures[0] if failures else None, fixed, self._random, offset)

    def _respelt(self, token: re.Match[str]) -> str:
        """Both : and ^ bind more tightly than *, as ** does. A name becomes its number, so that any will do."""
        if not (name := token[1] or token[2]):
            return " or " if token[0] == "||" else "**"
        self._names.append(name)
        return f"v{len(self._names) - 1}{token[3] or ''}"

    def _name(self, node: ast.AST) -> str:
        return self._names[int(node.id[1:])] if isinstance(node, ast.Name) else ""

    def _called(self, node: ast.AST) -> str:
        return self._name(node.func) if isinstance(node, ast.Call) and not node.keywords else ""

    def _text(self, node: ast.AST) -> str:
        return re.sub(
            r"v(\d+)", lambda found: self._names[int(found[1])], ast.unparse(node).replace(" ** ", "^")
        )

    def _model(self, node: ast.expr) -> list[Interaction]:
        """With an intercept unless it is taken away, and in R's order: by the number of variables."""
        terms: dict[frozenset[Variable], Interaction] = {frozenset(): ()}
        for is_added, part in _summands(node, True):
            if isinstance(part, ast.Constant) and part.value == 0:
                is_added, part = not is_added, ast.Constant(1)
            for term in self._terms(part):
                terms.setdefault(frozenset(term), term) if is_added else terms.pop(frozenset(term), None)
        order = list(dict.fromkeys(variable for term in terms.values() for variable in term))
        return sorted((tuple(sorted(term, key=order.index)) for term in terms.values()), key=len)

    def _terms(self, node: ast.expr) -> list[Interaction]:
        match node:
            case ast.Constant(1):
                return [()]
            case ast.BinOp(left, ast.BitOr(), right) | ast.BoolOp(ast.Or(), [left, right]):
                terms = self._model(left)
                blocks = [terms] if isinstance(node, ast.BinOp) else [[each] for each in terms]
                self._random += [
                    Random(factor, each) for factor in self._factors(right) for each in blocks if each
                ]
                return []
            case ast.BinOp(_, ast.Add() | ast.Sub(), _):
                return [term for term in self._model(node) if term]
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if 0 < power < 10:
                return reduce(lambda terms, own: [*terms, *_crossed(terms, own)], [self._terms(left)] * power)
            case ast.BinOp(left, ast.Pow(), right):
                return _crossed(self._terms(left), self._terms(right))
            case ast.BinOp(left, ast.Mult(), right):
                first, second = self._terms(left), self._terms(right)
                return [*first, *second, *_crossed(first, second)]
            case ast.BinOp(left, ast.Div(), right):
                first = self._terms(left)
                return [*first, *_crossed([sum(first, ())], self._terms(right))]
            case ast.Call(args=[inner]) if self._called(node) == "offset":
                self._offsets.append(self._expression(inner))
                return []
            case ast.Call(args=[ast.Name() as inner]) if self._called(node) in ("factor", "as.factor", "C"):
                return [(Variable(name := self._expression(inner), name, True),)]
            case ast.Name() | ast.Call():
                expression = self._expression(node)
                if columns_of(expression):
                    return [
                        (
                            Variable(
                                expression if isinstance(expression, str) else self._text(node), expression
                            ),
                        )
                    ]
        raise SyntaxError(f"{self._text(node)} is not a term")

    def _factors(self, node: ast.expr) -> list[tuple[str, ...]]:
        factors = [tuple(each.expression for each in term) for term in self._terms(node)]
        if not factors or not all(each and all(isinstance(name, str) for name in each) for each in factors):
            raise SyntaxError(f"a factor must be columns, and not {self._text(node)}")
        return factors

    def _expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name():
                return self._resolve(self._name(node))
            case ast.Constant(int() | float() as number):
                return number
            case ast.UnaryOp(ast.USub(), inner):
                return "-", 0, self._expression(inner)
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return _SIGNS[type(sign)], self._expression(left), self._expression(right)
            case ast.Compare(left, [relation], [right]) if type(relation) in _COMPARISONS:
                return _COMPARISONS[type(relation)], self._expression(left), self._expression(right)
            case ast.Call(args=[inner]) if self._called(node) == "I":
                return self._expression(inner)
            case ast.Call(args=[inner]) if self._called(node) in filter(str.isalnum, FUNCTIONS):
                return self._called(node), self._expression(inner)
        known = listed(["I", "factor", "offset", *filter(str.isalnum, FUNCTIONS)], most=20)
        raise InputError(
            f"A formula cannot compute {self._text(node)}. Its functions take one argument, and are {known}. "
            "Write a polynomial as x + I(x^2), and make anything else a column."
        )


def _summands(node: ast.expr, is_added: bool) -> Iterator[tuple[bool, ast.expr]]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield from _summands(node.left, is_added)
        yield is_added == isinstance(node.op, ast.Add), node.right
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        yield not is_added, node.operand
    else:
        yield is_added, node


def _crossed(first: list[Interaction], second: list[Interaction]) -> list[Interaction]:
    if len(first) * len(second) > _MOST_TERMS:
        raise InputError(
            f"The formula has over {_MOST_TERMS:,} terms, which is the limit. Use fewer interactions."
        )
    crossed = (tuple(dict.fromkeys((*one, *other))) for one in first for other in second)
    return list({frozenset(each): each for each in crossed}.values())
