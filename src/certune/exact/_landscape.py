"""The loss of one instance as a function of the only hyperparameter."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from certune._algebra.budget import Budget, spending
from certune._algebra.describing import interval_text
from certune._algebra.numbers import Number
from certune._algebra.polynomials import multivariate, ring_of, show_fraction, show_integral
from certune._algebra.printing import short_text
from certune.exact._graph import Arc, Graph, Limit
from certune.exact._objectives import read_alpha
from certune.exact._plot import draw_graph, new_axes
from certune.exact._real import Coordinates, Rational, Real, real

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Piece:
    """An interval, or a point if `low == high`, on which the loss is continuous and has one formula.

    `formula` is a rational function of the hyperparameter or else an equation that `loss` solves; at
    a point it is the value. It is None where the loss is undefined. `limits` are what the loss tends to
    at the two ends; a float there is ±inf.
    """

    low: Real
    high: Real
    includes_low: bool
    includes_high: bool
    formula: str | None
    limits: tuple[Real | float | None, Real | float | None]
    has_minimiser: bool


def _public(limit: Limit) -> Real | float | None:
    return real(limit) if isinstance(limit, Number) else limit


def _limit_text(limit: Real | float | None) -> str:
    return short_text(limit._number) if isinstance(limit, Real) else str(limit)


class Landscape:
    """α ↦ loss, exactly. Call it for a value, or print it for its pieces."""

    def __init__(self, graph: Graph, budget: Budget | None) -> None:
        self._graph = graph
        self._budget = budget
        self._name = graph.solver.layout.hyperparameters[0]

    def __call__(self, alpha: Rational | Coordinates) -> Real:
        with spending(self._budget, "evaluating a landscape"):
            return real(self._graph.at(read_alpha(alpha, self._graph.solver.layout)[0]))

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """In increasing order. They partition the hyperparameter's range."""
        arcs, breaks = self._graph.arcs, self._graph.breaks

        def joins(index: int, side: int) -> bool:
            """Whether a break continues the arc on its left (0) or its right (1)."""
            point, arc = breaks[index], index - 1 + side
            return (
                0 <= arc < len(arcs)
                and point.limits[side] is point.value
                and arcs[arc].attained == point.attained
            )

        found = []
        with spending(self._budget, "describing a landscape"):
            for index, point in enumerate(breaks):
                position = real(point.position)
                if not joins(index, 0) and not joins(index, 1):
                    text = None if point.value is None else short_text(point.value)
                    found.append(
                        Piece(
                            position, position, True, True, text, (_public(point.value),) * 2, point.attained
                        )
                    )
                if index < len(arcs):
                    ends = (position, real(breaks[index + 1].position))
                    closed = (joins(index, 1) and not joins(index, 0), joins(index + 1, 0))
                    limits = (_public(point.limits[1]), _public(breaks[index + 1].limits[0]))
                    found.append(
                        Piece(*ends, *closed, self._formula(arcs[index]), limits, arcs[index].attained)
                    )
        return tuple(found)

    def _formula(self, arc: Arc) -> str | None:
        layout = self._graph.solver.layout
        if arc.fraction is not None:
            above, below = (multivariate(part, layout.ring, 0) for part in arc.fraction)
            return show_fraction(above, below)
        if arc.curve is None:
            return None
        names = ("loss" if self._name != "loss" else "value", self._name)
        swapped = ring_of(names).from_dict({(k, j): value for (j, k, *_), value in arc.curve.poly.terms()})
        return f"{show_integral(swapped / swapped.leading_coefficient())} == 0"

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw it with Matplotlib. Hollow markers are limits that the loss does not take."""
        axes = new_axes(self._name) if axes is None else axes
        with spending(self._budget, "plotting a landscape"):
            draw_graph(axes, self._graph)
        return axes

    def __str__(self) -> str:
        rows = []
        with spending(self._budget, "describing a landscape"):
            for piece in self.pieces:
                low, high = short_text(piece.low._number), short_text(piece.high._number)
                where = interval_text(self._name, low, high, (piece.includes_low, piece.includes_high))
                what = piece.formula or "undefined"
                if "==" in what:
                    start, end = (_limit_text(limit) for limit in piece.limits)
                    what = f"from {start} to {end} along {what}"
                note = "" if piece.has_minimiser else "  (training has no minimiser: Assumption 1 fails)"
                rows.append((where, what + note))
        width = max(len(where) for where, _ in rows)
        return "\n".join(f"{where:<{width}}   {what}" for where, what in rows)

    __repr__ = __str__
