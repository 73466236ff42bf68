"""The regret and the uniform bound, where every setting's losses are known. docs/proofs/pieces.md proves both."""

import heapq
import math
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from certune._certify.proof import Proof
from certune._certify.regret import confidence_bounds, worded_regret
from certune._certify.statements import not_made, too_few
from certune._certify.uniform import no_uniform_statements, nothing_counted, worded_uniform
from certune._models.learner import Covered
from certune._store.certificate import Regret, Uniform
from certune.exact._curve import Curve
from certune.exact._steps import Table
from certune.theory._bounds import Deviation

_PARTS = 8
_GAP = 1e-4  # a share of the regret's bound, within which its search is finished
_ROUNDED = "At this value, rounding settles a tie otherwise than exact arithmetic, which this bound is about."


def exact_proof(covered: Covered | str, delta: float, families: int, advice: str) -> Proof:
    """Text is the reason why there is none. The model was picked among `families` on the counted draws."""
    if isinstance(covered, str):
        return Proof(None, not_made(Regret, covered, delta, 0), no_uniform_statements(covered, delta, 0))
    uniform = exact_uniform(covered.counted, covered.tuned, delta / families, advice)
    return Proof(uniform.excess.eta, exact_regret(covered.held_out, covered.tuned, delta), uniform)


def exact_regret(held_out: Curve | Table, setting: Any, delta: float) -> Regret:
    """`setting` is a curve's float or a table's row, and was chosen without these draws."""
    if refusal := too_few(held_out.draws):
        return not_made(Regret, refusal, delta, held_out.draws)
    width = held_out.clip - held_out.floor
    losses = (held_out.losses(setting) - held_out.floor) / width
    # The confidence bound rises with each loss, so the draws' least losses on some cells bound it on each.
    queue, boxes, reached = [(-math.inf, 0, held_out.cells)], 0, math.inf
    while queue[0][0] < reached - _GAP * abs(min(reached, 0)):
        _, start, stop = heapq.heappop(queue)
        parts = list(pairwise(np.unique(np.linspace(start, stop, _PARTS + 1).round().astype(int)).tolist()))
        lowest = np.array([held_out.lowest(*part) for part in parts])
        bounds = confidence_bounds(lowest[:, :, None], losses, 1.0, delta).tolist()
        for bound, (first, last) in zip(bounds, parts, strict=True):
            heapq.heappush(queue, (bound, first, last))
            reached = min(reached, bound) if last - first == 1 else reached
        boxes += len(parts)
    bound, attainable = (max(-each, 0.0) * width for each in (queue[0][0] - 1e-12, reached))
    made = worded_regret(
        bound, width, delta, held_out.draws, "range" if isinstance(held_out, Curve) else "space"
    )
    return replace(made, attainable=attainable, closed=True, weak=False, boxes=boxes)


def exact_uniform(counted: Curve | Table, setting: Any, delta: float, advice: str = "") -> Uniform:
    """`setting` may have been chosen on these draws. The space, the floor and H may not."""
    if not counted.draws:
        return nothing_counted(delta, advice)
    if isinstance(counted, Curve) and not counted.agrees(setting):
        return no_uniform_statements(_ROUNDED, delta, counted.draws)
    losses = counted.losses(setting)
    deviation = _of_pieces(counted, delta) if isinstance(counted, Curve) else _of_settings(counted, delta)
    return worded_uniform(
        deviation,
        lambda spare, term: math.ceil(counted.draws * (getattr(deviation, term) / spare) ** 2),
        losses,
        (counted.floor, counted.clip),
        delta,
        max(float(losses.mean()) - counted.least(), 0.0),
        "",
        advice,
    )


def _of_settings(table: Table, delta: float) -> Deviation:
    """Hoeffding's inequality, for each setting and for each setting's difference from the best."""
    risk, others = (math.log(max(count, 1) / delta) for count in (table.cells, table.cells - 1))
    return Deviation(math.sqrt(risk / (2 * table.draws)), math.sqrt(2 * others / table.draws))


def _of_pieces(curve: Curve, delta: float) -> Deviation:
    """Massart's lemma on the vectors of losses that the cells give, around the better of two centres."""
    draws, middles = curve.draws, (curve.lower + curve.upper) / 2
    starts = np.flatnonzero(curve.first == 0)
    lengths = np.diff(curve.owner * curve.cells + curve.first, append=draws * curve.cells)
    centres = (
        (np.minimum.reduceat(middles, starts) + np.maximum.reduceat(middles, starts)) / 2,
        np.add.reduceat(middles * lengths, starts) / curve.cells,
    )
    spread = min(curve.means((middles - centre[curve.owner]) ** 2).max() for centre in centres)
    vectors = len(np.unique(curve.first))
    rademacher = math.sqrt(2 * (spread + curve.rounding) * math.log(vectors) / draws)
    rademacher += float(curve.means(curve.upper - middles).max()) + curve.rounding
    confidence = math.sqrt(-math.log(delta) / (2 * draws))
    return Deviation(2 * rademacher + 2 * confidence, 2 * rademacher + 3 * confidence)
