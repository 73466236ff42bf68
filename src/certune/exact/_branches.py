"""The paper's formulas for "the loss of this instance is at least τ" (Theorems 5.1, 6.1 and 7.1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from certune._algebra.conditions import SYMBOLS, Atom, Condition, all_of, any_of, atom, negation, rewritten
from certune._algebra.polynomials import Poly, ring_of, show_integral
from certune._algebra.projection import Projector
from certune.exact._cases import Case, Function, condition_of
from certune.exact._formula import Formula
from certune.exact._objectives import Instance
from certune.exact._piecewise import realised_pieces


@dataclass(frozen=True)
class Branches:
    """For α in its box, loss ≥ τ exactly if `all` of the formulas hold, or if `none` does.

    With a validation objective this assumes that training has a minimiser.
    """

    theorem: str
    combine: Literal["all", "none"]
    formulas: tuple[Formula, ...]


def fresh(name: str, taken: Iterable[str]) -> str:
    names = set(taken)
    while name in names:
        name += "_"
    return name


def _text(condition: Condition) -> str:
    if isinstance(condition, bool):
        return str(condition)
    if isinstance(condition, Atom):
        return f"{show_integral(condition.poly.poly)} {SYMBOLS[condition.signs]} 0"
    parts = (_text(part) if isinstance(part, Atom) else f"({_text(part)})" for part in condition.parts)
    return (" and " if condition.every else " or ").join(parts)


def _pieces(function: Function, projector: Projector) -> list[Case]:
    """One case for each sign vector, as in Definition 7."""
    boundaries = function.boundaries
    return [
        Case({boundary: frozenset((sign,)) for boundary, sign in zip(boundaries, signs, strict=True)}, value)
        for signs, value in realised_pieces(function, projector).items()
    ]


class _Copies:
    """A ring with θ and its norms twice over: once as the candidate, once as its rival."""

    def __init__(self, instance: Instance, threshold: Poly, threshold_name: str | None) -> None:
        layout = instance.layout
        self.free = [*layout.hyperparameters, *filter(None, [threshold_name])]
        names = [*self.free, *layout.parameters]
        norms = [f"norm{k + 1}" for k in range(len(layout.norms))]
        for wanted in (*norms, *(f"{name}_rival" for name in (*layout.parameters, *norms))):
            names.append(fresh(wanted, names))
        ring = ring_of(names)
        start, d, width = len(self.free), len(layout.theta), len(layout.theta) + len(norms)
        self.theta, self.norms = names[start : start + d], names[start + d : start + width]
        self.rivals = names[start + width :]
        self._images = []
        for copy in (0, 1):
            images = [*ring.gens()[:start], *[ring.constant(0)] * (layout.theta.start - start)]
            images += [*ring.gens()[start + copy * width :][:width], ring.constant(0)]
            self._images.append(images)
        self.threshold = self.poly(threshold)

    def poly(self, poly: Poly, copy: int = 0) -> Poly:
        return poly.compose(*self._images[copy])

    def condition(self, condition: Condition, copy: int = 0) -> Condition:
        return rewritten(condition, lambda test: atom(self.poly(test.poly.poly, copy), test.signs))

    def where(self, case: Case, copy: int = 0) -> Condition:
        return self.condition(condition_of(case.guard), copy)

    def formula(self, blocks: Sequence[tuple[str, Sequence[str]]], condition: Condition) -> Formula:
        return Formula(self.free, blocks, _text(condition))


def branches_of(instance: Instance, threshold: Poly, threshold_name: str | None) -> Branches:
    layout, projector = instance.layout, Projector()
    copies = _Copies(instance, threshold, threshold_name)
    box = layout.inside(layout.theta)
    lifting = instance.lifting(layout.ring.gen(norm) for norm in layout.norms)
    inside, rival_inside = (copies.condition(box, copy) for copy in (0, 1))
    lifted, rival_lifted = (copies.condition(lifting, copy) for copy in (0, 1))
    train = _pieces(instance.train, projector)

    def reaches(case: Case) -> Condition:
        return atom(copies.poly(case.value) - copies.threshold, ">=")

    if instance.validation is None:
        block = [("forall", [*copies.theta, *copies.norms])]
        formulas = (
            copies.formula(block, any_of([negation(all_of([inside, lifted, copies.where(f)])), reaches(f)]))
            for f in train
        )
        return Branches("Theorem 5.1", "all", tuple(formulas))

    def beaten(own: Case) -> Condition:
        """The rival is feasible and trains strictly better than the candidate, which is in this piece."""
        better = (
            all_of([copies.where(f, 1), atom(copies.poly(f.value, 1) - copies.poly(own.value), "<")])
            for f in train
        )
        return all_of([rival_inside, any_of(better)])

    validation = _pieces(instance.validation, projector)
    if layout.norms:
        scores = any_of(all_of([copies.where(g), reaches(g)]) for g in validation)
        loses = all_of([rival_lifted, any_of(all_of([copies.where(f), beaten(f)]) for f in train)])
        matrix = any_of([negation(inside), all_of([lifted, any_of([scores, loses])])])
        blocks = [("forall", copies.theta), ("exists", [*copies.rivals, *copies.norms])]
        return Branches("Theorem 7.1", "all", (copies.formula(blocks, matrix),))
    blocks = [("exists", copies.theta), ("forall", copies.rivals)]
    matrices = (
        all_of([inside, copies.where(f), copies.where(g), negation(reaches(g)), negation(beaten(f))])
        for f in train
        for g in validation
    )
    return Branches("Theorem 6.1", "none", tuple(copies.formula(blocks, matrix) for matrix in matrices))
