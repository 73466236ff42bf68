"""Expressions built with Python's operators. Each one only spells out its text, so there is one parser."""

from collections.abc import Callable
from typing import Any, TypeAlias

from certune._errors import InputError
from certune.exact._real import read_rational

# How tightly each form binds.
_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _UNARY, _POWER, _ATOM = range(9)


def _spelled(value: object, binding: int) -> str:
    if isinstance(value, Expression):
        return value._text if value._binding >= binding else f"({value._text})"
    number = read_rational(value, "An operand")
    return str(number) if number >= 0 and number.q == 1 else f"({number})"


def _expression(text: str, binding: int) -> "Expression":
    made = Expression.__new__(Expression)
    made._text, made._binding = text, binding
    return made


def symbol(name: str) -> "Expression":
    return _expression(name, _ATOM)


def _infix(mark: str, binding: int, *, reflected: bool = False) -> Callable[[Any, Any], "Expression"]:
    def apply(own: Any, other: Any) -> "Expression":
        left, right = (other, own) if reflected else (own, other)
        groups_left = binding not in (_COMPARISON, _POWER)
        text = f"{_spelled(left, binding + (not groups_left))}{mark}{_spelled(right, binding + 1)}"
        return _expression(text, binding)

    return apply


class Expression:
    """A polynomial or a condition made from `variables`, accepted wherever text is.

    It has + - * / **, `abs` and the comparisons. Conditions combine with &, | and ~.
    """

    __slots__ = ("_binding", "_text")
    _text: str
    _binding: int

    def __init__(self) -> None:
        raise InputError('An Expression is built from variables, as in x, y = variables("x y").')

    def __repr__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        raise InputError("An expression has no truth value. Use &, | and ~, as in (0 < x) & (x < 1).")

    def __neg__(self) -> "Expression":
        return _expression(f"-{_spelled(self, _UNARY)}", _UNARY)

    def __abs__(self) -> "Expression":
        return _expression(f"abs({self})", _ATOM)

    def __invert__(self) -> "Expression":
        return _expression(f"not {_spelled(self, _NOT)}", _NOT)

    __add__, __radd__ = _infix(" + ", _SUM), _infix(" + ", _SUM, reflected=True)
    __sub__, __rsub__ = _infix(" - ", _SUM), _infix(" - ", _SUM, reflected=True)
    __mul__, __rmul__ = _infix("*", _PRODUCT), _infix("*", _PRODUCT, reflected=True)
    __truediv__ = _infix("/", _PRODUCT)
    __pow__ = _infix("**", _POWER)
    __and__, __or__ = _infix(" and ", _AND), _infix(" or ", _OR)
    __lt__, __le__ = _infix(" < ", _COMPARISON), _infix(" <= ", _COMPARISON)
    __gt__, __ge__ = _infix(" > ", _COMPARISON), _infix(" >= ", _COMPARISON)
    __eq__ = _infix(" == ", _COMPARISON)  # type: ignore[assignment]
    __ne__ = _infix(" != ", _COMPARISON)  # type: ignore[assignment]
    __hash__ = object.__hash__


Text: TypeAlias = str | Expression
