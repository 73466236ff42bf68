"""A piecewise polynomial as a list of cases that partition the space."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from certune._algebra.budget import tick
from certune._algebra.conditions import (
    ANY,
    RELATIONS,
    Atom,
    Condition,
    Signs,
    all_of,
    atom,
    polynomials_in,
    rewritten,
)
from certune._algebra.polynomials import Monic, Poly, degree_in

# The signs allowed to each boundary. No set is {−1, 1}, so an affine guard is convex.
Guard = Mapping[Monic, Signs]


class Case(NamedTuple):
    guard: Guard
    value: Poly


class Function(NamedTuple):
    cases: list[Case]
    gaps: list[Guard]  # where the user gave no piece
    tested: frozenset[Monic]  # the boundaries across which the value may jump

    @property
    def boundaries(self) -> list[Monic]:
        guards = [*(case.guard for case in self.cases), *self.gaps]
        return list(dict.fromkeys(boundary for guard in guards for boundary in guard))

    def mapped(self, change: Callable[[Poly], Poly]) -> "Function":
        """The function after a substitution, in which boundaries may merge or become constant."""
        images = {boundary: change(boundary.poly) for boundary in self.boundaries}

        def moved(guard: Guard) -> Guard | None:
            tick()
            return guard_of(atom(images[boundary], signs) for boundary, signs in guard.items())

        cases = [
            Case(guard, change(case.value)) for case in self.cases if (guard := moved(case.guard)) is not None
        ]
        tested = (images[boundary] for boundary in self.tested if boundary in images)
        return Function(
            cases,
            [guard for gap in self.gaps if (guard := moved(gap)) is not None],
            frozenset(Monic(poly) for poly in tested if not poly.is_constant()),
        )


class Outline(NamedTuple):
    """All that counting needs of a function. `degree` is at least that of every piece."""

    boundaries: list[Monic]
    degree: int

    @classmethod
    def of(cls, function: Function, variables: Sequence[int]) -> "Outline":
        degrees = (degree_in(case.value, variables) for case in function.cases)
        return cls(function.boundaries, max(degrees, default=0))

    def highest_degree(self, variables: Sequence[int]) -> int:
        """Δ, which covers the boundaries too."""
        return max([self.degree, *(degree_in(boundary.poly, variables) for boundary in self.boundaries)])


def guard_of(tests: Iterable[bool | Atom]) -> Guard | None:
    """The conjunction, or None if its signs conflict."""
    guard: dict[Monic, Signs] = {}
    for test in tests:
        if test is False:
            return None
        if isinstance(test, Atom):
            guard[test.poly] = guard.get(test.poly, ANY) & test.signs
            if not guard[test.poly]:
                return None
    return guard


def atoms_of(guard: Guard) -> list[Atom]:
    return [Atom(boundary, signs) for boundary, signs in guard.items()]


def condition_of(guard: Guard) -> Condition:
    return all_of(atoms_of(guard))


def both(first: Guard, second: Guard) -> Guard | None:
    if not first or not second:
        return first or second
    return guard_of([*atoms_of(first), *atoms_of(second)])


def sides(guard: Guard, poly: Poly) -> Iterator[tuple[Guard, bool]]:
    """Split a guard where `poly` changes sign, for a value that is the same either way at zero."""
    if poly.is_constant():
        yield guard, atom(poly, ">=") is True
        return
    # Zero always goes to the monic polynomial's positive side, so repeated splits make no thin cases.
    boundary, rising = Monic(poly), poly.leading_coefficient() > 0
    for relation, upper in ((">=", rising), ("<", not rising)):
        if (part := both(guard, {boundary: RELATIONS[relation]})) is not None:
            yield part, upper


def outcomes(condition: Condition) -> Iterator[tuple[Guard, bool]]:
    """Guards that partition the space, each with the condition's truth on it."""
    pending: list[tuple[Guard, Condition]] = [({}, condition)]
    while pending:
        tick()
        guard, rest = pending.pop()
        if isinstance(rest, bool):
            yield guard, rest
            continue
        boundary = next(polynomials_in(rest))
        runs: list[tuple[Signs, Condition]] = []
        for value in (1, 0, -1):
            left = _given(rest, boundary, value)
            signs = runs.pop()[0] if runs and runs[-1][1] == left else frozenset()
            runs.append((signs | {value}, left))
        pending += [(guard if signs == ANY else {**guard, boundary: signs}, left) for signs, left in runs]


def _given(condition: Condition, boundary: Monic, value: int) -> Condition:
    return rewritten(condition, lambda test: value in test.signs if test.poly == boundary else test)
