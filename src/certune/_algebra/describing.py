"""A short condition that is true on exactly the true leaves of a decomposition.

It is a greedy cover by conjunctions of sign tests. Where signs cannot tell a true cell from a false
one, a test compares a variable with an indexed root instead, and those always can.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby
from operator import and_, or_
from typing import NamedTuple

from certune._algebra.budget import tick
from certune._algebra.conditions import ANY, RELATIONS, SYMBOLS, Signs, mirrored
from certune._algebra.polynomials import (
    Monic,
    coefficients,
    constant_of,
    integer_scale,
    show,
    show_integral,
    sign,
)
from certune._algebra.printing import exact_text
from certune._algebra.stacks import Node

# A polynomial, and 0 for its own sign or k for the sign of its top variable less its k-th root.
Feature = tuple[Monic, int]


class Test(NamedTuple):
    """Sets of leaves are bit masks. A leaf where the feature is unknown neither passes nor fails."""

    feature: Feature
    signs: Signs
    passes: int
    fails: int


def interval_text(name: str, low: str | None, high: str | None, closed: tuple[bool, bool]) -> str:
    left, right = ("<=" if end else "<" for end in closed)
    if low is None:
        return "True" if high is None else f"{name} {right} {high}"
    if high is None:
        return f"{name} {left.replace('<', '>')} {low}"
    return f"{name} == {low}" if low == high and all(closed) else f"{low} {left} {name} {right} {high}"


def describe(top: Node, names: Sequence[str]) -> str:
    leaves = list(top.leaves())
    if len({leaf.truth for leaf in leaves}) == 1:
        return str(leaves[0].truth)
    if len(names) == 1:
        return " or ".join(_intervals(leaves, names[0]))

    tests = _tests(top)
    true = sum(1 << index for index, leaf in enumerate(leaves) if leaf.truth)
    false = (1 << len(leaves)) - 1 - true
    always = [test for test in tests if test.passes & true == true and not test.feature[1]]
    common = _exclude(always, false & reduce(or_, (test.fails for test in always), 0), true)
    false &= ~reduce(or_, (test.fails for test in common), 0)

    terms: list[list[Test]] = []
    uncovered = true
    for index in sorted(range(len(leaves)), key=lambda index: leaves[index].sections):
        if uncovered >> index & 1:
            terms.append(_exclude([test for test in tests if test.passes >> index & 1], false, uncovered))
            uncovered &= ~_passing(terms[-1], true)
    for term in list(terms):
        others = [other for other in terms if other is not term]
        if reduce(or_, (_passing(other, true) for other in others), 0) == true:
            terms = others

    if len(terms) == 1:
        return " and ".join(_conjunction(common + terms[0], names))
    spelled = [_conjunction(term, names) for term in terms]
    either = " or ".join(parts[0] if len(parts) == 1 else f"({' and '.join(parts)})" for parts in spelled)
    return " and ".join([*_conjunction(common, names), f"({either})"]) if common else either


def _intervals(leaves: list[Node], name: str) -> Iterator[str]:
    for truth, group in groupby(leaves, key=lambda leaf: leaf.truth):
        if truth:
            cells = [leaf.path[0] for leaf in group]
            low, high = (
                None if end is None else exact_text(end) for end in (cells[0].ends[0], cells[-1].ends[1])
            )
            yield interval_text(name, low, high, (cells[0].is_section, cells[-1].is_section))


def _tests(top: Node) -> list[Test]:
    masks: dict[Feature, dict[int, int]] = defaultdict(lambda: dict.fromkeys(ANY, 0))

    def mark(node: Node, start: int) -> int:
        end = start + (not node.children)
        for child in node.children:
            end = mark(child, end)
        if node.path:
            tick()
            cell, mask = node.path[-1], (1 << end) - (1 << start)
            for factor, curve in cell.stack.curves.items():
                masks[factor, 0][cell.sign(factor)] |= mask
                # The sign of an affine polynomial already says where its root is.
                zeros = cell.stack.zeros[factor] if factor.poly.total_degree() > 1 else []
                for position, index in enumerate(zeros, start=1):
                    assert curve.residue is not None
                    masks[curve.residue, position][(cell.index > index) - (cell.index < index)] |= mask
        return end

    mark(top, 0)
    return [
        Test(
            feature,
            signs,
            reduce(or_, (masks[feature][value] for value in signs)),
            reduce(or_, (masks[feature][value] for value in ANY - signs)),
        )
        for feature in sorted(masks)
        for signs in RELATIONS.values()
    ]


def _passing(tests: Sequence[Test], among: int) -> int:
    return reduce(and_, (test.passes for test in tests), among)


def _exclude(tests: Sequence[Test], false: int, wanted: int) -> list[Test]:
    """A few tests such that each false leaf fails one, and many wanted leaves pass all."""
    chosen: list[Test] = []
    left = false
    while left:
        tick()
        useful = [test for test in tests if test.fails & left]
        best = max(
            [test for test in useful if not test.feature[1]] or useful,
            key=lambda test: (
                (test.fails & left).bit_count() * (test.passes & wanted).bit_count() ** 2,
                len(test.signs),
            ),
        )
        chosen.append(best)
        left, wanted = left & ~best.fails, wanted & best.passes
    for test in sorted(chosen, key=lambda test: test.feature[::-1], reverse=True):
        others = [other for other in chosen if other is not test]
        if not false & ~reduce(or_, (other.fails for other in others), 0):
            chosen = others
    return chosen


def _conjunction(tests: Sequence[Test], names: Sequence[str]) -> list[str]:
    merged: dict[Feature, Signs] = {}
    for test in sorted(tests, key=lambda test: (test.feature[0].level, test.feature[0], test.feature[1])):
        merged[test.feature] = merged.get(test.feature, ANY) & test.signs
    return [_comparison(feature, signs, names) for feature, signs in merged.items()]


def _comparison(feature: Feature, signs: Signs, names: Sequence[str]) -> str:
    factor, position = feature
    poly, name = factor.poly, names[factor.level]
    everything = [*names, *[""] * (poly.context().nvars() - len(names))]
    if position:
        poly *= sign(coefficients(poly, factor.level)[-1].leading_coefficient())
        return f"{name} {SYMBOLS[signs]} root({show_integral(poly, everything)}, {name}, {position})"
    slope = poly.derivative(factor.level)
    if slope.is_constant():
        signs = signs if constant_of(slope) > 0 else mirrored(signs)
        return f"{name} {SYMBOLS[signs]} {show(poly.context().gen(factor.level) - poly / slope, everything)}"
    poly = poly * integer_scale(poly.coeffs())
    left = poly.context().from_dict({powers: value for powers, value in poly.terms() if value > 0})
    return f"{show(left, everything)} {SYMBOLS[signs]} {show(left - poly, everything)}"
