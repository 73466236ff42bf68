"""What the group lasso's and the SVM's minorants share: solve at a box's corners, and interpolate.

Interpolated dual solutions stay feasible, so the duality gap bounds the distance from the interpolated
primal solution to every true one. docs/proofs/global-search.md has the proofs.
"""

import threading
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from typing import Self

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import routine
from certune._search.minorant import Survey, Surveyor, blank_survey, corners, log_middle

KEPT_BYTES = 2**28  # of solutions at corners, which neighbouring boxes share, in one search
_MOST_AXES = 8  # a box costs 4^k products for each problem


class Interpolating(Surveyor):
    def __init__(self, problems: int, solution_size: int) -> None:
        self._count, self._solution_size = problems, solution_size
        self.most_axes = min(_MOST_AXES, max(KEPT_BYTES // (8 * solution_size), 1).bit_length() - 1)
        self._kept: OrderedDict[bytes, Floats] = OrderedDict()
        self._room, self._lock = KEPT_BYTES // (8 * solution_size), threading.Lock()

    @abstractmethod
    def _solve(self, alpha: Floats) -> Floats:
        """Every problem's solution in one vector. It starts cold, so that it depends on alpha alone."""

    @abstractmethod
    def _fill(self, alphas: Floats, solutions: Floats, values: Floats, losses: Floats, blame: Floats) -> None:
        """One box's part of a survey, from its corners and the solutions there."""

    def meet(self, peers: Sequence[Self]) -> None:
        if self is peers[0]:
            room = KEPT_BYTES // sum(8 * peer._solution_size + 256 for peer in peers)
            for peer in peers:
                peer._room = room

    def survey(self, lower: Floats, upper: Floats, axes: Ints) -> Survey:
        survey = blank_survey(corners(lower, upper, axes), log_middle(lower, upper), self._count, axes)
        for box, alphas in enumerate(survey.points if len(axes) <= self.most_axes else ()):
            solutions = np.array([self._solution(alpha) for alpha in alphas])
            self._fill(alphas, solutions, survey.values[box], survey.losses[box], survey.blame[box])
        return survey

    def _solution(self, alpha: Floats) -> Floats:
        key = alpha.tobytes()
        with self._lock:
            solution = self._kept.pop(key, None)
        if solution is None:
            solution = self._solve(alpha)
        with self._lock:
            self._kept[key] = solution
            if len(self._kept) > self._room:
                self._kept.popitem(last=False)
        return solution


@routine
def largest_gap(pairs: Floats, spare: Floats, edges: Floats) -> float:
    """A bound on Σ λ_v λ_w pairs[v, w] over all multilinear weights λ. `edges` gets each axis's own part.

    Pairs that differ in the same set of axes and agree on the same ends of the others have one weight.
    """
    count = len(pairs)
    worst, sums = spare[0], spare[1]
    for differing in range(count):
        for v in range(count):
            sums[v] = 0.0
        for v in range(count):
            sums[v & ~differing] += pairs[v, v ^ differing]
        worst[differing] = 0.0
        for v in range(count):
            worst[differing] = max(worst[differing], sums[v])
        for a in range(len(edges)):
            if differing >> a & 1:
                worst[differing] /= 2
    # Two independent corners differ in an axis with a chance from 0 to ½, and the extremes are the worst.
    for a in range(len(edges)):
        edges[a] = worst[1 << a]
    for a in range(len(edges)):
        for v in range(count):
            if v >> a & 1:
                worst[v] = (worst[v] + worst[v ^ (1 << a)]) / 2
    largest = 0.0
    for v in range(count):
        largest = max(largest, worst[v])
    return largest


@routine
def share_blame(solutions: Floats, tangent_slack: float, gap_slack: float, blame: Floats) -> None:
    """Share the gap's slack by the `edges` that `blame` holds, and the tangent's by how far each axis moves."""
    moves = np.zeros(len(blame))
    all_moves = all_edges = 1e-300
    for a in range(len(blame)):
        for v in range(len(solutions)):
            if v >> a & 1:
                for j in range(solutions.shape[1]):
                    moves[a] += (solutions[v, j] - solutions[v ^ (1 << a), j]) ** 2
        all_moves, all_edges = all_moves + moves[a], all_edges + blame[a]
    for a in range(len(blame)):
        blame[a] = gap_slack * (blame[a] / all_edges) + max(tangent_slack, 0.0) * (moves[a] / all_moves)
