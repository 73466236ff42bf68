"""`exact.pieces` against closed forms, z3 and fine grids."""

import bisect
import contextlib
import copy
import functools
import heapq
import itertools
import math
import operator
import pickle
import random
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import z3
from scipy.special import lambertw

from certune import InputError, exact

EXAMPLES = Path(__file__).parents[2] / "examples"
LOG2_3 = math.log2(3)


def assert_on_a_grid(found, function, points=400):
    for x in np.random.default_rng(0).uniform(found.edges[0], found.edges[-1], points).tolist():
        assert found(x) == pytest.approx(float(function(x)), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize(
    ("function", "low", "high", "breaks", "values", "at_edges"),
    [
        (lambda x: 7, 0, 1, [], [7], [7, 7]),
        (lambda x: x * x > 2, -3, 3, [-(2**0.5), 2**0.5], [1, 0, 1], [1, 0, 0, 1]),
        (lambda x: x * x == 2, 0, 3, [2**0.5], [0, 0], [0, 1, 0]),
        (lambda x: 3 * x != 1, 0, 1, [1 / 3], [1, 1], [1, 0, 1]),
        (lambda x: (x > 0) + (x >= 1), 0, 1, [], [1], [0, 2]),
        (lambda x: x + 1 > x, -5, 5, [], [1], [1, 1]),
        (lambda x: (1 / x > 2) if x else 7, -1, 1, [0, 0.5], [0, 1, 0], [0, 7, 0, 0]),
        (lambda x: 1 / (x + 1) + 1 / (x + 2) > 1, 0, 3, [(5**0.5 - 1) / 2], [1, 0], [1, 0, 0]),
        (lambda x: x / (x + 1) + 1 / (x + 1) > 1.5 - x / x, 1, 3, [], [1], [1, 1]),
        (lambda x: x**-2 >= 2, -2, -0.1, [-(0.5**0.5)], [0, 1], [0, 1, 1]),
        (lambda x: x**0.37 > 0.5, 0, 3, [0.5 ** (1 / 0.37)], [0, 1], [0, 0, 1]),
        (lambda x: np.sqrt(x) > x, 0, 3, [1], [1, 0], [0, 0, 0]),
        (lambda x: np.sqrt(abs(2 - x * x)) > 0.5, 0, 3, [1.75**0.5, 1.5], [1, 0, 1], [1, 0, 0, 1]),
        (lambda x: np.sqrt(x) > np.exp(x) - 1 - x, 0, 1, [], [1], [0, 1]),
        (lambda x: 8**x == 2, 0, 1, [1 / 3], [0, 0], [0, 1, 0]),
        (lambda x: 0**x, 0, 1, [], [0], [1, 0]),
        (lambda x: 3**x + 4**x >= 5**x, -300, 300, [2], [1, 0], [1, 1, 0]),
        (lambda x: 4**x + 6**x > 9**x, 0, 9, [math.log((1 + 5**0.5) / 2, 1.5)], [1, 0], [1, 0, 0]),
        (lambda x: np.exp(x) > 1 + x, -1, 2, [0], [1, 1], [1, 0, 1]),
        (lambda x: (2**x - 3) ** 2 > 0, 0, 3, [LOG2_3], [1, 1], [1, 0, 1]),
        (lambda x: (4**x > 9) + 2 * (2**x >= 3), 0, 3, [LOG2_3], [0, 3], [0, 2, 3]),
        (lambda x: (2 ** (x * x) > 4) + 2 * (x * x >= 2), 0, 3, [2**0.5], [0, 3], [0, 2, 3]),
        (lambda x: (6**x + 2**x > 3 * 3**x + 3) + 2 * (2**x >= 3), 0, 3, [LOG2_3], [0, 3], [0, 2, 3]),
        (lambda x: x * np.exp(x) > 1, 0, 3, [lambertw(1).real], [0, 1], [0, 0, 1]),
        (lambda x: x**x > 2, 0.1, 3, [math.log(2) / lambertw(math.log(2)).real], [0, 1], [0, 0, 1]),
        (lambda x: np.exp(-1 / x) > 2 * np.exp(-2 / x), 0.01, 9, [1 / math.log(2)], [1, 0], [1, 0, 0]),
        (lambda x: (3**x + 4**x) ** (1 / x) > 5, 0.5, 9, [2], [1, 0], [1, 0, 0]),
        (lambda x: x > 1 and np.log(x - 0.5) > 1, 0, 9, [math.e + 0.5], [0, 1], [0, 0, 1]),
        (lambda x: np.log2(x) >= 3, 1, 30, [8], [0, 1], [0, 1, 1]),
        (lambda x: min(x + math.inf, 2) + (x < math.inf) + (x * -math.inf < 0), 1, 2, [], [4], [4, 4]),
    ],
)
def test_closed_forms(function, low, high, breaks, values, at_edges):
    found = exact.pieces(function, low, high)
    assert found.breaks == pytest.approx(breaks, rel=1e-14)
    assert (list(found.values), list(found.at_edges)) == (values, at_edges)


def test_breaks_between_two_floats_stay_apart():
    found = exact.pieces(lambda x: (3 * x > 1) + (3 * x > 1 + Fraction(1, 10**30)), 0, 1)
    assert (found.breaks, found.values, found.at_edges) == ((1 / 3, 1 / 3), (0, 1, 2), (0, 0, 1, 2))


def test_pieces_that_vary_are_formulas():
    found = exact.pieces(lambda x: min((x - 1) ** 2, np.exp(x - 2) * 0 + 0.25), 0, 3)
    assert (found.breaks, found.values[0], str(found.values[1])) == ((0.5, 1.5), 0.25, "x**2 - 2*x + 1")
    assert (found.values[1](0.75), found(0.75), found(3)) == (0.0625, 0.0625, 0.25)
    with pytest.raises(InputError, match="cover 0 to 3"):
        found(4)


def test_pieces_survive_pickling():
    found = pickle.loads(pickle.dumps(exact.pieces(lambda x: 2**x if 2**x > 3 else x * x > 2, 0, 3)))
    assert (found.breaks, found(1.5), found(2)) == ((2**0.5, LOG2_3), 1, 4)


def by_heap(scores):
    heap = [(score, at) for at, score in enumerate(scores)]
    heapq.heapify(heap)
    return [heapq.heappop(heap)[1] for _ in scores]


def by_insertion(scores):
    order = []
    for at in range(len(scores)):
        bisect.insort(order, at, key=scores.__getitem__)
    return order


@pytest.mark.parametrize(
    "ordered",
    [
        lambda scores: sorted(range(len(scores)), key=scores.__getitem__),
        lambda scores: np.argsort(copy.deepcopy(scores), kind="stable").tolist(),
        by_heap,
        by_insertion,
    ],
)
def test_an_order_changes_where_two_items_cross(ordered):
    """Small whole numbers make many pairs cross at once, such as at log 3/log 2 and at log 9/log 4."""
    values, weights = np.array([1, 3, 9, 2, 4, 27, 5, 3]), np.array([1, 2, 4, 2, 4, 8, 3, 2])
    rank = {order: at for at, order in enumerate(itertools.permutations(range(8)))}

    def function(rho):
        return rank[tuple(ordered(values / weights**rho))]

    pairs = itertools.combinations(zip(values, weights, strict=True), 2)
    crossings = {round(math.log(v / u) / math.log(w / x), 11) for (v, w), (u, x) in pairs if w != x}
    found = exact.pieces(function, -0.1, 3.1)
    assert found.breaks == pytest.approx(sorted(each for each in crossings if -0.1 < each < 3.1), abs=1e-10)
    assert_on_a_grid(found, function)
    tied = np.round(values / weights**LOG2_3, 9)
    assert found.at_edges[found.edges.index(pytest.approx(LOG2_3))] == rank[tuple(ordered(tied))]


@pytest.mark.parametrize(
    ("name", "parameter"), [("knapsack", "rho"), ("independent_set", "rho"), ("linkage", "complete")]
)
def test_the_examples_on_a_grid(name, parameter):
    example = runpy.run_path(EXAMPLES / f"{name}.py")
    span, breaks = example["SPACE"][parameter], 0
    for instance in example["instances"](3, seed=5):

        def function(x, instance=instance):
            return example["loss"](example["DEFAULT"] | {parameter: x}, instance)

        found = exact.pieces(function, span.low, span.high)
        assert_on_a_grid(found, function, 300)
        for at, x in enumerate(found.breaks):
            assert (function(x - 1e-10), function(x + 1e-10)) == found.values[at : at + 2]
        breaks += len(found.breaks)
    assert breaks > 3


@pytest.mark.parametrize("seed", range(10))
def test_z3_finds_no_point_that_the_pieces_miss(seed):
    rng = random.Random(seed)
    relations = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge]
    tests = [(rng.choice(relations), [rng.randint(-2, 2) for _ in range(4)]) for _ in range(4)]

    def outcomes(x):
        return [holds(((a * x + b) * x + c) * x + d, 0) for holds, (a, b, c, d) in tests]

    found, x = (
        exact.pieces(lambda x: sum(2**k * each for k, each in enumerate(outcomes(x))), -3, 3),
        z3.Real("x"),
    )
    code = z3.Sum([z3.If(each, 2**k, 0) for k, each in enumerate(outcomes(x))])

    def codes(low, high):
        solver, seen = z3.Solver(), set()
        solver.add(x >= max(Fraction(low), -3), x <= min(Fraction(high), 3))
        while solver.check() == z3.sat:
            seen.add(value := solver.model().eval(code).as_long())
            solver.add(code != value)
        return seen

    for at, (left, right) in enumerate(itertools.pairwise(found.edges)):
        assert codes(left + 1e-12, right - 1e-12) == {found.values[at]}
    for at, edge in enumerate(found.edges):
        assert codes(edge - 1e-12, edge + 1e-12) == {
            found.at_edges[at],
            *found.values[max(at - 1, 0) : at + 1],
        }


def random_formula(rng, depth):
    if not depth:
        c = rng.choice([1, 2, 3, 0.5, round(rng.uniform(0.2, 3), 2)])
        return rng.choice(
            ["x", f"{c}", f"{c}**x", f"x**{c}", f"np.exp(-{c}*x)", f"np.log(x + {c})", f"(x - {c})"]
        )
    a, b = (random_formula(rng, depth - 1) for _ in range(2))
    shapes = ["({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "min({}, {})", "max({}, {})"]
    return rng.choice(shapes).format(a, b)


@pytest.mark.parametrize("seed", range(30))
def test_random_formulas_on_a_grid(seed):
    rng = random.Random(seed)
    function = eval(f"lambda x: ({random_formula(rng, 2)}) * (1 if {random_formula(rng, 2)} > 0.7 else -2)")
    assert_on_a_grid(exact.pieces(function, 0.125, 3), function, 100)


def swallowing(x):
    with contextlib.suppress(BaseException):
        return float(x) > 2
    return False


def through_floats(x):
    scores = np.zeros(2)
    scores[0] = x
    return scores[0] > 0.5


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: float(x) > 0.5, "needs a float"),
        (lambda x: math.exp(x) > 2, "np.exp"),
        (lambda x: np.array([x], dtype=float)[0] > 0.5, "needs a float"),
        (lambda x: np.interp(x, [0, 1], [0, 1]), "needs a float|raised TypeError"),
        (lambda x: float(x) > 0.99 if x > 0.9 else 0, "Just above 0.9: .*needs a float"),
        (swallowing, "needs a float"),
        (through_floats, "needs a float"),
        (lambda x: int(3 * x), "rounds"),
        (lambda x: x % 0.5, "uses // or %"),
        (functools.cache(lambda x: x > 0.5), "a cache"),
        (lambda x: pickle.loads(pickle.dumps(x)) > 0.5, "pickles"),
        (lambda x: np.sin(x) > 0.5, "raised TypeError"),
        (lambda x: isinstance(x, float) and x > 0.9, "when it is traced"),
        (lambda x: f"{x:.6f}" == "0.500000", "into text"),
        (lambda x, calls=itertools.count(): next(calls), "must repeat itself"),  # noqa: B008
        (lambda x: 1 / (3 * x - 1) > 0, "divides by zero"),
        (lambda x: abs((x - 0.5) ** 0.5), "root of a negative"),
        (lambda x: np.sqrt(4 * x + 4) > 2 * np.sqrt(x + 1), "cannot be traced exactly"),
        (lambda x: exact.pieces(lambda y: y > x, 0, 1).values[0], "two traced numbers"),
        (lambda x: 1 / x, "At 0.0 the function raised ZeroDivisionError"),
        (lambda x: None, "Return one number"),
        (lambda x: math.nan if x > 0.5 else 0, "returned nan"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(InputError, match=message):
        exact.pieces(function, 0, 1)


@pytest.mark.parametrize("ends", [(1, 1), (2, 1), (0, math.inf), ("0", 1), (math.nan, 1)])
def test_a_bad_range_is_refused(ends):
    with pytest.raises(InputError, match="two finite numbers"):
        exact.pieces(abs, *ends)


def test_the_budget_stops_endless_pieces():
    def halvings(x):
        return next(k for k in itertools.count() if x == 1 or (1 - x) * 2**k > 1)

    with pytest.raises(exact.BudgetError, match="30 cells"):
        exact.pieces(halvings, 0, 1, budget=exact.Budget(cells=30))
