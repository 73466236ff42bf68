"""Text to a syntax tree. Python's grammar does the parsing; nothing is ever compiled or evaluated."""

import ast
import keyword
import unicodedata
import warnings
from collections.abc import Iterable

from certune._errors import InputError, listed
from certune.exact import _limits
from certune.exact._expression import Expression, symbol
from certune.exact._real import brief

FUNCTIONS = ("abs", "max", "min", "norm")


def _as_text(value: object) -> object:
    return repr(value) if isinstance(value, Expression) else value


def read_names(names: object, what: str) -> tuple[str, ...]:
    """A list of variables, or one string of them."""
    names = _as_text(names)
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    if not isinstance(names, Iterable):
        raise InputError(f'The {what} are {brief(names)}. Give a list of names, such as ["x", "y"].')
    found = tuple(_name(_as_text(name)) for name in names)
    if len(found) > _limits.NAMES:
        raise InputError(f"There are {len(found):,} {what}, and the limit is {_limits.NAMES}. Use fewer.")
    if twice := sorted({name for name in found if found.count(name) > 1}):
        raise InputError(f"The {what} name {listed(twice)} more than once. Give each variable one role.")
    return found


def variables(names: str) -> tuple[Expression, ...]:
    """`x, y = variables("x y")`."""
    return tuple(symbol(name) for name in read_names(names, "variables"))


def _name(name: object) -> str:
    if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
        raise InputError(f"{brief(name)} cannot name a variable. Use a letter, then letters, digits or _.")
    if len(name) > _limits.NAME_LENGTH:
        raise InputError(
            f"The name {brief(name)} is past the limit of {_limits.NAME_LENGTH} letters. Shorten it."
        )
    if keyword.iskeyword(name) or name in FUNCTIONS:
        raise InputError(f"{name!r} is a reserved word. Give the variable another name.")
    if (plain := unicodedata.normalize("NFKC", name)) != name:
        raise InputError(f"Python's grammar reads {name!r} as {plain!r}. Write it that way.")
    return name


class Syntax:
    """A parsed expression or condition."""

    def __init__(self, given: object, what: str) -> None:
        text = _as_text(given)
        if not isinstance(text, str):
            raise InputError(f'{what} is {brief(given)}. Give it as text, such as "x**2 - 1".')
        if len(text) > _limits.CHARACTERS:
            raise InputError(
                f"{what} has {len(text):,} characters, and the limit is {_limits.CHARACTERS:,}. Shorten it."
            )
        self.what = what
        self.text = " ".join(text.split())
        if not self.text:
            raise InputError(f"{what} is empty. Write an expression.")
        if "#" in self.text:
            raise InputError(f"{what} contains '#'. Remove the comment.")
        self.tree = self._parse()
        self._bytes = self.text.encode()
        nodes = list(ast.walk(self.tree))
        calls = [node.func for node in nodes if isinstance(node, ast.Call)]
        self.norms = sum(isinstance(call, ast.Name) and call.id == "norm" for call in calls)
        called = set(calls)
        uses = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        uses.sort(key=lambda node: node.col_offset)
        self.names = read_names(dict.fromkeys(node.id for node in uses), "variables")

    def _parse(self) -> ast.expr:
        try:
            with warnings.catch_warnings():
                # The grammar warns of some misspellings, such as "1if". As errors they get one message.
                warnings.simplefilter("error")
                return ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            near = self.text[max(0, (error.offset or len(self.text)) - 12) :][:24]
            raise InputError(
                f"{self.what} cannot be read near {near!r} ({error.msg[:80]}). "
                "Use Python's syntax, with * for products, ** for powers and == for equality."
            ) from None
        except (RecursionError, MemoryError):
            raise InputError(
                f"{self.what} is nested too deeply, or chains thousands of operators. Group it into parts."
            ) from None
        except ValueError:
            raise InputError(f"{self.what} contains a character that is not text. Remove it.") from None

    def segment(self, node: ast.expr) -> str:
        return self._bytes[node.col_offset : node.end_col_offset].decode()

    def fault(self, node: ast.expr, problem: str) -> InputError:
        return InputError(f"{self.what} has {brief(self.segment(node))}, {problem}")
