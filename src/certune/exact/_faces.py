"""Stationary points of one quadratic piece on the faces of its polyhedron, as functions of α."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import NamedTuple

from certune._algebra.budget import tick
from certune._algebra.polynomials import Poly, solve_linear, substitute_fractions
from certune.exact._objectives import Layout


class Face(NamedTuple):
    """θ = numerators/determinant satisfies the Karush–Kuhn–Tucker conditions where these signs hold."""

    numerators: dict[int, Poly]
    determinant: Poly
    weak: list[tuple[Poly, Poly]]  # fractions that are ≥ 0: the other walls, then the multipliers
    caps: list[tuple[Poly, Poly]]  # and these too, if θ is to be stationary across the kinks as well
    equations: dict[int, Poly]  # for each norm that is not zero, what it must solve
    zero_norms: tuple[int, ...]

    def evaluate(self, poly: Poly) -> tuple[Poly, Poly]:
        if self.zero_norms:
            poly = poly.subs(dict.fromkeys(self.zero_norms, 0))
        return substitute_fractions(poly, self.numerators, self.determinant)


class Program:
    """Minimise a quadratic in θ, plus multiples of norms of affine maps, where some affine walls are ≥ 0."""

    def __init__(
        self,
        layout: Layout,
        objective: Poly,
        walls: Sequence[Poly],
        kinks: Sequence[Poly],
        norms: Mapping[int, tuple[Poly, ...]],
    ) -> None:
        """Beyond its k-th wall h, the whole function is this piece plus `kinks[k]`·|h|, if that is given."""
        self._kinks = kinks
        self.objective = objective
        self.weights = {
            norm: weight for norm in norms if not (weight := objective.derivative(norm)).is_zero()
        }
        self._layout = layout
        self._walls = walls
        self._norms = norms
        self._origin: dict[int | str, int] = dict.fromkeys(layout.theta, 0)
        self._gradient = [objective.derivative(variable) for variable in layout.theta]
        self._faces: dict[tuple[tuple[int, ...], tuple[int, ...]], Face | None] = {}
        self.minors = self._leading_minors()

    def _leading_minors(self) -> list[Poly]:
        """The Hessian is positive definite exactly where all of these are positive."""
        rows = [self._slopes(entry) for entry in self._gradient]
        minors = [self._layout.ring.constant(1)]
        while rows and not minors[-1].is_zero():
            tick()
            (pivot, *top), *rest = rows
            rows = [
                [(pivot * b - row[0] * a) / minors[-1] for a, b in zip(top, row[1:], strict=True)]
                for row in rest
            ]
            minors.append(pivot)
        return minors[1:]

    def _slopes(self, affine: Poly) -> list[Poly]:
        return [affine.derivative(variable) for variable in self._layout.theta]

    def faces(self) -> Iterator[Face]:
        """Those with few active walls first. Each is solved when it is first reached."""
        norms = list(self.weights)
        for count in range(min(len(self._layout.theta), len(self._walls)) + 1):
            for active in combinations(range(len(self._walls)), count):
                for zeros in chain.from_iterable(combinations(norms, k) for k in range(len(norms), -1, -1)):
                    tick(cells=(active, zeros) not in self._faces)
                    if (active, zeros) not in self._faces:
                        self._faces[active, zeros] = self._solve(active, zeros)
                    if (face := self._faces[active, zeros]) is not None:
                        yield face

    def _solve(self, active: tuple[int, ...], zeros: tuple[int, ...]) -> Face | None:
        """∇q + Σ (c/ν) Σ r ∇r = Σ λ ∇h, times the product of the nonzero norms ν, with each h = 0."""
        ring, theta = self._layout.ring, self._layout.theta
        nonzero = [norm for norm in self.weights if norm not in zeros]
        scale = math.prod((ring.gen(norm) for norm in nonzero), start=ring.constant(1))
        gradient = [entry * scale for entry in self._gradient]
        for norm in nonzero:
            weight = self.weights[norm] * scale / ring.gen(norm)
            for part in self._norms[norm]:
                gradient = [g + weight * part * s for g, s in zip(gradient, self._slopes(part), strict=True)]
        held = {norm: [part for part in self._norms[norm] if not part.is_zero()] for norm in zeros}
        constraints = [*(self._walls[index] for index in active), *chain.from_iterable(held.values())]
        normals = [self._slopes(constraint) for constraint in constraints]
        system = [
            [*self._slopes(entry), *(-normal[row] for normal in normals), -entry.subs(self._origin)]
            for row, entry in enumerate(gradient)
        ]
        padding = [ring.constant(0)] * len(constraints)
        system += [[*n, *padding, -h.subs(self._origin)] for h, n in zip(constraints, normals, strict=True)]
        if (solved := solve_linear(system)) is None:
            return None
        unknowns, determinant = solved
        face = Face(dict(zip(theta, unknowns, strict=False)), determinant, [], [], {}, zeros)
        multipliers = iter(unknowns[len(theta) :])
        face.weak.extend(face.evaluate(wall) for index, wall in enumerate(self._walls) if index not in active)
        for index in active:
            face.weak.append((multiplier := next(multipliers), determinant))
            if index < len(self._kinks):
                face.caps.append((self._kinks[index] * scale * determinant - multiplier, determinant))
        for norm, parts in held.items():
            # At zero a norm's subgradients fill the ball whose radius is its weight.
            length = sum(next(multipliers) ** 2 for _ in parts)
            face.weak.append(((self.weights[norm] * scale * determinant) ** 2 - length, ring.constant(1)))
        for norm in nonzero:
            face.equations[norm] = face.evaluate(ring.gen(norm) ** 2 - sum(r**2 for r in self._norms[norm]))[
                0
            ]
        return face
