"""Boolean combinations of polynomial signs, with negations pushed into the atoms."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from certune._algebra.polynomials import Monic, Poly, constant_of, sign

Signs = frozenset[int]
ANY: Signs = frozenset((-1, 0, 1))
RELATIONS: dict[str, Signs] = {
    "<": frozenset((-1,)),
    "<=": frozenset((-1, 0)),
    "==": frozenset((0,)),
    "!=": frozenset((-1, 1)),
    ">=": frozenset((0, 1)),
    ">": frozenset((1,)),
}
SYMBOLS = {signs: symbol for symbol, signs in RELATIONS.items()}


class Atom(NamedTuple):
    poly: Monic
    signs: Signs


class Junction(NamedTuple):
    every: bool  # "and" if true, "or" if false
    parts: tuple["Condition", ...]


Condition: TypeAlias = bool | Atom | Junction


def mirrored(signs: Signs) -> Signs:
    return frozenset(-value for value in signs)


def atom(poly: Poly, relation: str | Signs) -> bool | Atom:
    """`poly` compared with zero."""
    signs = RELATIONS[relation] if isinstance(relation, str) else relation
    if poly.is_constant():
        return sign(constant_of(poly)) in signs
    return Atom(Monic(poly), signs if poly.leading_coefficient() > 0 else mirrored(signs))


def junction(every: bool, parts: Iterable[Condition]) -> Condition:
    kept: list[Condition] = []
    for part in parts:
        if isinstance(part, bool):
            if part is not every:
                return part
        elif isinstance(part, Junction) and part.every is every:
            kept += part.parts
        else:
            kept.append(part)
    if len(kept) > 1:
        return Junction(every, tuple(kept))
    return kept[0] if kept else every


def all_of(parts: Iterable[Condition]) -> Condition:
    return junction(True, parts)


def any_of(parts: Iterable[Condition]) -> Condition:
    return junction(False, parts)


def negation(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return not condition
    if isinstance(condition, Atom):
        return Atom(condition.poly, ANY - condition.signs)
    return Junction(not condition.every, tuple(negation(part) for part in condition.parts))


def polynomials_in(condition: Condition) -> Iterator[Monic]:
    if isinstance(condition, Atom):
        yield condition.poly
    elif isinstance(condition, Junction):
        for part in condition.parts:
            yield from polynomials_in(part)


def rewritten(condition: Condition, replace: Callable[[Atom], Condition]) -> Condition:
    if isinstance(condition, bool):
        return condition
    if isinstance(condition, Atom):
        return replace(condition)
    return junction(condition.every, (rewritten(part, replace) for part in condition.parts))


def settled(condition: Condition, level: int, sign_of: Callable[[Monic], int]) -> Condition:
    """What remains to be decided once the signs of the factors up to `level` are known."""

    def settle(test: Atom) -> Condition:
        product = 1
        for factor, power in test.poly.factors:
            if factor.level <= level:
                product *= sign_of(factor) ** power
                if not product:
                    return 0 in test.signs
        return product in test.signs if test.poly.level <= level else test

    return rewritten(condition, settle)
