"""Empirical risk minimisation over instances, and its certificate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from flint import fmpq

from certune import theory
from certune._algebra.budget import Meter
from certune._algebra.numbers import Number, enclosure, total
from certune._algebra.roots import Root
from certune.exact._certificate import Certificate, Statements
from certune.exact._gap import close_gap
from certune.exact._graph import Graph
from certune.exact._minorants import LineMinorants, Minorants, PlaneMinorants
from certune.exact._real import Real, named, real
from certune.exact._solver import Solver
from certune.exact._sweep import Candidate, lowest

# An infimum that is only a limit is certified at a point this close to it, as a share of the range.
_NEARNESS = fmpq(1, 10**9)


@dataclass(frozen=True)
class Minimum:
    """The least mean loss over the instances.

    If `exact`, `loss` is the infimum and equals `lower`. It is taken at `alpha` if `attained`, and is
    otherwise the limit there from the side that `approach` names.

    If not `exact`, `loss` is the exact mean at `alpha`, no α has a mean below `lower`, `closed` says
    that they are within the gap asked for, and `attained` is None unless they are equal.
    """

    alpha: dict[str, Real]
    loss: Real
    attained: bool | None
    approach: Literal["below", "above"] | None
    lower: Real
    exact: bool
    closed: bool
    certificate: Certificate | None


class Request(NamedTuple):
    """What a certificate needs."""

    loss_range: tuple[fmpq, fmpq]
    delta: float
    held_out: Sequence[Solver]
    baseline: Sequence[Root] | None
    structure: theory.Structure
    assumption: str


def _each(solvers: Sequence[Solver], meter: Meter, kind: str) -> list[Minorants]:
    found: list[Minorants] = []
    for solver in solvers:
        meter.task = f"decomposing {kind} {len(found) + 1:,} of {len(solvers):,}"
        if len(solver.layout.alpha) == 1:
            graph = Graph(solver)
            graph.check_bounded()
            found.append(LineMinorants(graph))
        else:
            found.append(PlaneMinorants(solver))
    return found


def minimize(solvers: Sequence[Solver], gap: fmpq | None, request: Request | None, meter: Meter) -> Minimum:
    layout = solvers[0].layout
    losses = _each(solvers, meter, "instance")
    held_out = [] if request is None else _each(request.held_out, meter, "held-out instance")
    meter.task = "minimising the mean loss"
    if gap is None:
        graphs = [loss.graph for loss in losses if isinstance(loss, LineMinorants)]
        best = lowest(graphs)
        alpha: Sequence[Number] = [best.position]
        loss, lower, side, closed = best.value, best.value, best.side, True
        attained: bool | None = side == 0
        chosen = None if request is None else _certified_point(best, graphs, request)
    else:
        floor = None if request is None else request.loss_range[0]
        found = close_gap(losses, tuple(layout.box), gap, floor, meter)
        alpha = spot = [Root.of(value) for value in found.spot]
        loss, lower, side, closed = found.value, Root.of(found.lower), 0, found.closed
        chosen = (spot, loss)
        attained = True if loss.rational == found.lower else None
    meter.task = "certifying"
    return Minimum(
        alpha=named(layout.hyperparameters, alpha),
        loss=real(loss),
        attained=attained,
        approach=None if side == 0 else "below" if side < 0 else "above",
        lower=real(lower),
        exact=gap is None,
        closed=closed,
        certificate=None
        if request is None or chosen is None
        else _certify(*chosen, lower, solvers, held_out, request, meter),
    )


def _certified_point(best: Candidate, graphs: Sequence[Graph], request: Request) -> tuple[list[Root], Number]:
    """The minimiser, or a rational nearby if it is only a limit or is known only by its enclosures."""
    if isinstance(best.position, Root) and not best.side:
        return [best.position], best.value
    low, high = request.loss_range
    tolerance = _NEARNESS * (high - low)
    precision = 8 + int(tolerance.q.bit_length())
    (first, last), bits = graphs[0].solver.layout.box[0], 0
    while True:
        bits += 4
        below = (enclosure(best.position, bits + 2)[0] * 2**bits).floor()
        at = Root.of(fmpq(below + 2 * best.side, 2**bits))
        if first <= at.low <= last and (best.beside is None or at.compare(best.beside) == -best.side):
            value = total((graph.at(at) for graph in graphs), fmpq(1, len(graphs)))
            if enclosure(value, precision)[1] - enclosure(best.value, precision)[0] <= tolerance:
                return [at], value


def _certify(
    alpha: Sequence[Root],
    loss: Number,
    infimum: Number,
    solvers: Sequence[Solver],
    held_out: Sequence[Minorants],
    request: Request,
    meter: Meter,
) -> Certificate:
    layout = solvers[0].layout
    statements = Statements(*request.loss_range, request.delta)
    uniform = statements.uniform(request.structure, len(solvers), loss, infimum, request.assumption)
    risk = gain = regret = statements.not_made("There are no held-out instances.")
    if held_out:
        losses = [solver.at(alpha)[0] for solver in request.held_out]
        risk, gain = statements.risk(losses), statements.not_made("No baseline was given.")
        if request.baseline is not None:
            gain = statements.gain(losses, [solver.at(request.baseline)[0] for solver in request.held_out])
        regret = statements.regret(losses, held_out, tuple(layout.box), meter)
    low, high = (real(Root.of(end)) for end in request.loss_range)
    return Certificate(named(layout.hyperparameters, alpha), (low, high), risk, gain, regret, uniform)
