"""Piecewise polynomials (Definition 7), given by boundaries and pieces or by an expression."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from certune import theory
from certune._algebra.budget import Budget, spending
from certune._algebra.conditions import atom
from certune._algebra.polynomials import Poly, Ring, ring_of, show, show_integral
from certune._algebra.projection import Projector
from certune._algebra.search import sign_vectors
from certune._errors import InputError
from certune.exact import _limits
from certune.exact._cases import Case, Function, Outline, guard_of
from certune.exact._expression import Text
from certune.exact._reader import Norms, Reader
from certune.exact._real import Rational, brief, read_rational
from certune.exact._syntax import Syntax, read_names

SignVector = tuple[int, ...]
_SIGN_MARKS = {"-": -1, "0": 0, "+": 1}


class Piecewise:
    """A polynomial for each vector of the boundaries' signs.

    Figure 2 is `Piecewise(["a - t**2"], {(-1,): "a", (0,): "a**2 + t**2", (1,): "t"})`. A key may also
    be a string such as "+0-". `otherwise` is the piece for every sign vector that is not listed.
    """

    def __init__(
        self,
        boundaries: Sequence[Text],
        pieces: Mapping[SignVector, Text | Rational] | Mapping[str, Text | Rational],
        *,
        otherwise: Text | Rational | None = None,
    ) -> None:
        if isinstance(boundaries, str) or not isinstance(boundaries, Iterable):
            raise InputError(f'The boundaries are {brief(boundaries)}. Give a list, such as ["a - t**2"].')
        if not isinstance(pieces, Mapping) or not pieces:
            raise InputError('Give the pieces by sign vector, such as {(-1,): "-t", (0,): "0", (1,): "t"}.')
        self._boundaries = [Syntax(text, "A boundary") for text in boundaries]
        if len(pieces) > _limits.CASES or len(self._boundaries) > _limits.NAMES:
            raise InputError(
                f"The limits are {_limits.CASES:,} pieces and {_limits.NAMES} boundaries. Use fewer."
            )
        self._pieces = {
            _sign_vector(key, len(self._boundaries)): _piece(text) for key, text in pieces.items()
        }
        if len(self._pieces) < len(pieces):
            raise InputError("Two pieces have the same sign vector. Keep one.")
        self._otherwise = None if otherwise is None else _piece(otherwise)

    @staticmethod
    def from_expression(expression: Text, *, budget: Budget | None = None) -> "Piecewise":
        """The boundaries and the realised pieces of an expression with abs, max, min and conditionals."""
        syntax = Syntax(expression, "The expression")
        _limits.check_variables(len(syntax.names))
        with spending(budget, "finding the pieces"):
            return piecewise_of(Reader(syntax, ring_of(syntax.names)).function())

    @property
    def boundaries(self) -> tuple[str, ...]:
        return tuple(syntax.text for syntax in self._boundaries)

    @property
    def pieces(self) -> dict[SignVector, str]:
        return {signs: syntax.text for signs, syntax in self._pieces.items()}

    @property
    def otherwise(self) -> str | None:
        return None if self._otherwise is None else self._otherwise.text

    def complexity(self, *, budget: Budget | None = None) -> theory.Piecewise:
        """(M, T, Δ), with every name taken as a variable. T counts the sign vectors that occur."""
        names = names_in(syntaxes_of(self))
        _limits.check_variables(len(names))
        with spending(budget, "counting the pieces"):
            function = function_of(self, ring_of(names), None)
            boundaries = function.boundaries
            realised = sign_vectors(boundaries, Projector())
            variables = range(len(names))
            degree = Outline.of(function, variables).highest_degree(variables)
            return theory.Piecewise(len(boundaries), len(realised), degree)

    def __repr__(self) -> str:
        rest = "" if self._otherwise is None else f", otherwise={self.otherwise!r}"
        return f"Piecewise({list(self.boundaries)!r}, {self.pieces!r}{rest})"


def _piece(given: object) -> Syntax:
    return Syntax(given if isinstance(given, Text) else str(read_rational(given, "A piece")), "A piece")


def _sign_vector(key: object, length: int) -> SignVector:
    entries = [_SIGN_MARKS.get(mark) for mark in key] if isinstance(key, str) else key
    signs = tuple(entries) if isinstance(entries, Iterable) else (entries,)
    if len(signs) != length or any(value not in (-1, 0, 1) for value in signs):
        raise InputError(
            f"A piece has the key {brief(key)}. Give one sign for each of the {length} boundaries, "
            'as in (1, 0, -1) or "+0-".'
        )
    return signs


def syntaxes_of(given: Piecewise | Syntax) -> list[Syntax]:
    if isinstance(given, Syntax):
        return [given]
    return [*given._boundaries, *given._pieces.values(), *filter(None, [given._otherwise])]


def names_in(syntaxes: Iterable[Syntax]) -> tuple[str, ...]:
    return read_names(dict.fromkeys(name for syntax in syntaxes for name in syntax.names), "variables")


def function_of(given: Piecewise | Syntax, ring: Ring, norms: Norms | None) -> Function:
    if isinstance(given, Syntax):
        return Reader(given, ring, norms).function()
    boundaries = [Reader(syntax, ring, norms).polynomial() for syntax in given._boundaries]
    otherwise = None if given._otherwise is None else Reader(given._otherwise, ring, norms).polynomial()
    values: dict[SignVector, Poly | None] = dict.fromkeys(_unlisted(given._pieces), otherwise)
    values |= {signs: Reader(syntax, ring, norms).polynomial() for signs, syntax in given._pieces.items()}
    function = Function([], [], frozenset())
    for signs, value in values.items():
        tests = (atom(poly, frozenset((sign,))) for poly, sign in zip(boundaries, signs, strict=False))
        if (guard := guard_of(tests)) is None:
            continue
        if value is None:
            function.gaps.append(guard)
        else:
            function.cases.append(Case(guard, value))
    return function._replace(tested=frozenset(function.boundaries))


def _unlisted(listed: Iterable[SignVector]) -> Iterator[SignVector]:
    """The shortest beginnings that no listed sign vector has."""
    vectors = list(listed)
    inner = dict.fromkeys(signs[:length] for signs in vectors for length in range(len(signs)))
    known = {*inner, *vectors}
    return ((*start, value) for start in inner for value in (-1, 0, 1) if (*start, value) not in known)


def realised_pieces(function: Function, projector: Projector) -> dict[SignVector, Poly]:
    """The piece on each sign vector that the boundaries take, gaps left out."""
    boundaries = function.boundaries
    found = {}
    for signs in sign_vectors(boundaries, projector):
        at = dict(zip(boundaries, signs, strict=True))
        for guard, value in function.cases:
            if all(at[boundary] in allowed for boundary, allowed in guard.items()):
                found[signs] = value
                break
    return found


def piecewise_of(function: Function) -> Piecewise:
    pieces = {signs: show(value) for signs, value in realised_pieces(function, Projector()).items()}
    return Piecewise([show_integral(boundary.poly) for boundary in function.boundaries], pieces)
