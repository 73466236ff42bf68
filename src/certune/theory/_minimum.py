"""The exact minimum over θ of a piecewise polynomial whose boundaries form a grid.

Nothing here knows the constructions: the cells come from the boundaries, and the minimum from the pieces of
every cell that meets the box. On an axis with k cuts, the places 0 to 2k are its intervals (even) and its
cuts (odd), in order.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

from certune._errors import InputError
from certune.theory._piecewise import Exact, PiecewisePolynomial, Polynomial

_USE_EXACT = "Use certune.exact for a general objective."
_FEW_PIECES = 4

Cell = tuple[int, ...]
Where = tuple[tuple[int, int], ...]
Function = Callable[[Sequence[Exact]], Exact]


class Grid:
    """The sign cells that boundaries of the form a·z + b realise within a box."""

    def __init__(
        self, boundaries: Sequence[Polynomial], box: Sequence[tuple[Exact, Exact]], hyperparameters: int
    ) -> None:
        self.boundaries, self.hyperparameters = boundaries, hyperparameters
        crossings = [_crossing(boundary) for boundary in boundaries]
        roots = defaultdict(set)
        for variable, root, _ in crossings:
            roots[variable].add(root)
        self._cuts = {variable: sorted(roots[variable]) for variable in sorted(roots)}
        self._walls = [(v, self._place(v, root), slope) for v, root, slope in crossings]
        self._in_box = {
            v: range(self._place(v, box[v][0]), self._place(v, box[v][1]) + 1) for v in self._cuts
        }
        self._located: dict[Where, Cell | None] = {}
        self.alpha_axes = [variable for variable in self._cuts if variable < hyperparameters]
        self.cells = math.prod(map(len, self._in_box.values()))
        self.theta_cells = math.prod(
            len(places) for v, places in self._in_box.items() if v >= hyperparameters
        )

    def alpha_cell(self, alpha: Sequence[Exact]) -> Cell:
        return tuple(self._place(variable, alpha[variable]) for variable in self.alpha_axes)

    def locate(self, where: Where) -> Cell | None:
        """The cell with these signs, α's axes first, or None if no point of the box has them."""
        if where not in self._located:
            self._located[where] = self._intersect(where)
        return self._located[where]

    def _intersect(self, where: Where) -> Cell | None:
        allowed = dict(self._in_box)
        for boundary, sign in where:
            variable, wall, slope = self._walls[boundary]
            side, places = sign * slope, allowed[variable]
            start = places.start if side < 0 else max(places.start, wall + side)
            stop = places.stop if side > 0 else min(places.stop, wall + side + 1)
            allowed[variable] = range(start, stop)
        if not all(allowed.values()):
            return None
        if any(len(places) > 1 for places in allowed.values()):
            raise InputError(f"The signs {where} hold on more than one cell. List all the walls of a piece.")
        return tuple(places.start for places in allowed.values())

    def _place(self, variable: int, value: Exact) -> int:
        cuts = self._cuts[variable]
        below = bisect_left(cuts, value)
        return 2 * below + (below < len(cuts) and cuts[below] == value)


class Loss:
    """α ↦ min over θ of one objective."""

    def __init__(self, objective: PiecewisePolynomial, grid: Grid) -> None:
        self._grid, self._otherwise = grid, objective.otherwise
        by_cell: dict[Cell, Polynomial] = {}
        for where, value in objective.pieces:
            if (cell := grid.locate(where)) is not None:
                if cell in by_cell:
                    raise InputError(f"Two pieces claim the cell with the signs {where}. Keep one.")
                by_cell[cell] = value
        realised = [*by_cell.values(), *([objective.otherwise] if len(by_cell) < grid.cells else [])]
        monomials = {variables for piece in realised for coefficient, variables in piece.terms if coefficient}
        self.degree = max([1 if grid.boundaries else 0, *map(len, monomials)])
        self.variables = sorted({v for variables in monomials for v in variables}.union(grid.alpha_axes))
        if self.variables and self.variables[-1] >= grid.hyperparameters:
            raise InputError(f"A piece depends on θ, and this check needs pieces in α alone. {_USE_EXACT}")
        self._above: dict[Cell, list[Polynomial]] = defaultdict(list)
        for cell, value in by_cell.items():
            self._above[cell[: len(grid.alpha_axes)]].append(value)
        self._least: dict[Cell, Function] = {}

    def __call__(self, alpha: Sequence[Exact]) -> Exact:
        cell = self._grid.alpha_cell(alpha)
        if cell not in self._least:
            pieces = self._above[cell]
            unlisted = [self._otherwise] if len(pieces) < self._grid.theta_cells else []
            self._least[cell] = pointwise_minimum(pieces + unlisted)
        return self._least[cell](alpha)


def pointwise_minimum(pieces: list[Polynomial]) -> Function:
    """The least of these polynomials, as a function that does not have to evaluate them all."""
    if len(pieces) == 1:
        return pieces[0]
    used = {v for piece in pieces for _, variables in piece.terms for v in variables}
    candidates: list[Function] = list(pieces)
    if len(pieces) > _FEW_PIECES and len(used) == 1:
        # Pieces with the same terms above degree 1 differ by lines, and one line is lowest at each point.
        lines = defaultdict(list)
        for piece in pieces:
            lines[tuple(term for term in piece.terms if len(term[1]) > 1)].append(piece)
        candidates = [_lower_envelope(group, min(used)) for group in lines.values()]
    return lambda point: min(candidate(point) for candidate in candidates)


def _lower_envelope(pieces: list[Polynomial], variable: int) -> Function:
    scale = math.lcm(*{coefficient.denominator for piece in pieces for coefficient, _ in piece.terms})
    lines = []
    for piece in pieces:
        line = [0, 0]
        for coefficient, variables in piece.terms:
            if len(variables) < 2:
                line[len(variables)] += coefficient.numerator * (scale // coefficient.denominator)
        lines.append((-line[1], line[0], piece))
    # From left to right, the lowest line has ever smaller slopes.
    hull: list[tuple[int, int, Polynomial]] = []
    for fall, height, piece in sorted(lines, key=lambda line: line[:2]):
        if hull and hull[-1][0] == fall:
            continue
        while len(hull) > 1:
            (fall_0, height_0, _), (fall_1, height_1, _) = hull[-2:]
            if (height_1 - height_0) * (fall - fall_1) < (height - height_1) * (fall_1 - fall_0):
                break
            hull.pop()
        hull.append((fall, height, piece))
    # Neighbours cross at rise / run. Cross-multiplying keeps the search in whole numbers.
    crossings = [(right[1] - left[1], right[0] - left[0]) for left, right in pairwise(hull)]

    def least(point: Sequence[Exact]) -> Exact:
        x = point[variable]
        return hull[bisect_left(crossings, True, key=lambda pair: pair[0] >= x * pair[1])][2](point)

    return least


def _crossing(boundary: Polynomial) -> tuple[int, Fraction, int]:
    """A boundary's variable, its root, and the sign of its slope."""
    sloped = [
        (coefficient, variables) for coefficient, variables in boundary.terms if coefficient and variables
    ]
    if len(sloped) != 1 or len(sloped[0][1]) != 1:
        raise InputError(f"A boundary is not of the form a·z + b, which this check needs. {_USE_EXACT}")
    ((slope, (variable,)),) = sloped
    constant = sum(coefficient for coefficient, variables in boundary.terms if not variables)
    return variable, Fraction(-constant, slope), 1 if slope > 0 else -1
