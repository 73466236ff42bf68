import itertools
import math
import random
from dataclasses import replace
from fractions import Fraction

import pytest
import z3

from certune import InputError, theory
from certune.theory._minimum import Grid, Loss, pointwise_minimum
from certune.theory._piecewise import Piece, Polynomial

BY_PIECES = theory.pieces_construction(2, 1, pieces=10)
BY_BOUNDARIES = theory.boundaries_construction(2, 2, boundaries=3)


def constant(value):
    return Polynomial(((value, ()),))


def halves(low, high):
    """Every cut is at a half, so these points meet every cell."""
    return [Fraction(k, 2) for k in range(2 * low, 2 * high + 1)]


def with_objective(construction, instance, **changes):
    objectives = list(construction.objectives)
    objectives[instance] = replace(objectives[instance], **changes)
    return replace(construction, objectives=objectives)


@pytest.mark.parametrize(("p", "d", "pieces"), [(1, 1, 3), (1, 3, 4), (3, 1, 7), (2, 2, 14), (2, 1, 33)])
def test_lemma_5_2(p, d, pieces):
    found = theory.shatter(theory.pieces_construction(p, d, pieces=pieces))
    intervals = (pieces + 1) // 2
    assert found.passed
    assert found.instances == p * math.floor(math.log2(intervals))
    assert (found.exhaustive, found.labelings) == (True, 2**found.instances)
    assert found.realised == theory.Piecewise(intervals - 1, 2 * intervals - 1, 1)


@pytest.mark.parametrize(
    ("p", "cuts"), [(1, [1]), (3, [1, 1, 0, 0]), (2, [3, 2]), (1, [3, 3, 2]), (4, [5, 4])]
)
def test_lemma_5_3(p, cuts):
    found = theory.shatter(theory.boundaries_construction(p, len(cuts), boundaries=sum(cuts)))
    assert found.passed
    assert found.instances == p * math.floor(math.log2(math.prod(m + 1 for m in cuts)))
    assert (found.exhaustive, found.labelings) == (True, 2**found.instances)
    assert found.realised == theory.Piecewise(sum(cuts), math.prod(2 * m + 1 for m in cuts), 2)


def test_above_sixteen_instances_a_seeded_sample_is_tried():
    construction = theory.boundaries_construction(17, 1, boundaries=1)
    found = theory.shatter(construction, samples=50)
    assert (found.passed, found.exhaustive, found.labelings) == (True, False, 50)
    spoiled = replace(construction, threshold=1)
    first, again, other = (theory.shatter(spoiled, samples=5, seed=seed).first_miss for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "construction", [BY_PIECES, BY_BOUNDARIES, theory.boundaries_construction(1, 2, boundaries=5)]
)
def test_minima_and_counts_match_a_search_over_points(construction):
    p, box = construction.structure.hyperparameters, list(construction.box)
    thetas = list(itertools.product(*(halves(*ends) for ends in box[p:])))
    generator = random.Random(0)
    for objective in construction.objectives:
        grid = Grid(objective.boundaries, box, p)
        loss = Loss(objective, grid)
        for _ in range(4):
            alpha = tuple(Fraction(generator.randint(4 * low, 4 * high), 4) for low, high in box[:p])
            assert loss(alpha) == min(objective(alpha + theta) for theta in thetas)
    alphas = itertools.product(*(halves(*ends) for ends in box[:p]))
    boundaries = list(objective.boundaries)
    values = ([h(alpha + theta) for h in boundaries] for alpha in alphas for theta in thetas)
    assert grid.cells == len({tuple((value > 0) - (value < 0) for value in row) for row in values})


def test_the_envelope_matches_evaluating_every_piece():
    generator = random.Random(0)

    def number():
        return Fraction(generator.randint(-6, 6), generator.randint(1, 3))

    for _ in range(30):
        terms = (((generator.randint(1, 2), (0, 0)), (number(), (0,)), (number(), ())) for _ in range(25))
        pieces = [Polynomial(each) for each in terms]
        least = pointwise_minimum(pieces)
        for point in ([number()] for _ in range(10)):
            assert least(point) == min(piece(point) for piece in pieces)


def flipped_piece():
    pieces = list(BY_PIECES.objectives[0].pieces)
    pieces[1] = Piece(pieces[1].where, constant(0))
    return with_objective(BY_PIECES, 0, pieces=pieces)


def moved_boundary():
    boundaries = list(BY_PIECES.objectives[0].boundaries)
    boundaries[0] = Polynomial(((1, (0,)), (Fraction(-5, 4), ())))
    return with_objective(BY_PIECES, 0, boundaries=boundaries)


SPOILED = {
    "a piece has the wrong bit": (flipped_piece, 4),
    "a boundary has moved": (moved_boundary, 4),
    # The next two leave the proof's closed form as it was: only a true minimum over θ notices.
    "the unlisted cells are lowest": (lambda: with_objective(BY_BOUNDARIES, 0, otherwise=constant(0)), 8),
    "the box of θ misses a cell": (lambda: replace(BY_BOUNDARIES, box=[(0, 3), (0, 3), (1, 3), (-1, 2)]), 15),
    "the box of α misses a witness": (lambda: replace(BY_PIECES, box=[(0, 2), (0, 4), (0, 1)]), 4),
    "the threshold is too high": (lambda: replace(BY_BOUNDARIES, threshold=Fraction(3, 4)), 15),
    "two instances are the same": (
        lambda: with_objective(BY_PIECES, 1, pieces=BY_PIECES.objectives[0].pieces),
        8,
    ),
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_spoiled_construction_fails(name):
    make, most_misses = SPOILED[name]
    found = theory.shatter(make())
    assert not found.passed
    assert 0 < found.misses <= most_misses
    assert found.first_miss is not None


def test_a_construction_more_complex_than_it_says_fails():
    modest = theory.TrainingLoss(2, 2, theory.Piecewise(3, 14, 2))
    found = theory.shatter(replace(BY_BOUNDARIES, structure=modest))
    assert (found.misses, found.realised.pieces, found.passed) == (0, 15, False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"otherwise": Polynomial(((1, (2,)),))}, "depends on θ"),
        ({"boundaries": [Polynomial(((1, (2, 3)),))]}, "not of the form"),
        ({"pieces": [Piece(((0, 1),), constant(0))]}, "more than one cell"),
        ({"pieces": [BY_BOUNDARIES.objectives[0].pieces[0]] * 2}, "Two pieces"),
    ],
)
def test_objectives_outside_the_check_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        theory.shatter(with_objective(BY_BOUNDARIES, 0, **changes))


def test_any_size_is_built_but_a_huge_one_is_not_checked():
    construction = theory.boundaries_construction(1_000, 100, boundaries=300)
    assert construction.instances == 1_000 * 200
    # At the lowest corner of θ the piece is α_j², for j the instance's hyperparameter.
    assert construction.objectives[-1]([0] * 999 + [7] + [0] * 100) == 49
    with pytest.raises(InputError, match="losses"):
        theory.shatter(construction)
    with pytest.raises(InputError, match="pieces"):
        theory.shatter(construction, samples=1)


@pytest.mark.parametrize("degree", [1, 2])
def test_the_best_construction_fits_and_stays_below_the_upper_bound(degree):
    for d, boundaries, pieces in itertools.product((1, 3), (1, 2, 6), (3, 8, 30, 200)):
        limit = theory.Piecewise(boundaries, pieces, degree)
        for structure in (theory.TrainingLoss(1, d, limit), theory.ValidationLoss(1, d, limit, limit)):
            found = theory.shatter(theory.best_construction(structure))
            assert found.passed
            assert found.realised.boundaries <= boundaries
            assert found.realised.pieces <= pieces
            assert found.realised.degree <= degree
            assert found.instances <= theory.pdim_bound(structure)


def test_the_best_construction_is_the_larger_one():
    def best(*complexity):
        construction = theory.best_construction(theory.TrainingLoss(2, 4, theory.Piecewise(*complexity)))
        return construction and (construction.source, construction.instances)

    assert best(4, 81, 2) == ("Lemma 5.3", 8)
    assert best(4, 80, 2) == ("Lemma 5.3", 6)
    assert best(40, 81, 2) == best(40, 81, 1) == ("Lemma 5.2", 10)
    assert best(0, 1, 3) is None
    assert best(4, 81, 16) == best(0, 1, 31) == (theory.degree_construction(2, 4, degree=16).source, 24)


@pytest.mark.parametrize(
    ("p", "d", "degree", "size"), [(1, 1, 4, 1), (3, 3, 7, 9), (2, 2, 8, 8), (1, 1, 40, 4)]
)
def test_one_polynomial_shatters_by_its_degree(p, d, degree, size):
    construction = theory.degree_construction(p, d, degree=degree)
    found = theory.shatter(construction)
    assert (found.passed, found.exhaustive, found.instances) == (True, True, size)
    assert (found.realised.boundaries, found.realised.pieces, found.realised.degree <= degree) == (0, 1, True)
    assert size <= theory.pdim_bound(construction.structure)
    assert not theory.shatter(replace(construction, threshold=2)).passed


def test_z3_finds_the_same_minima_of_the_degree_construction():
    construction, t = theory.degree_construction(1, 1, degree=8), z3.Real("t")
    nodes = [Fraction(k, 3) for k in range(9)]
    for alpha, instance in itertools.product(range(4), range(2)):
        # Nine values fix a polynomial of degree 8, and a tenth shows that the objective is one.
        def f(x, alpha=alpha, instance=instance, number=Fraction):
            return sum(
                number(construction.objective(instance, [alpha], [node]))
                * math.prod(
                    (x - number(other)) * number(1 / (node - other)) for other in nodes if other != node
                )
                for node in nodes
            )

        assert f(Fraction(20, 7)) == construction.objective(instance, [alpha], [Fraction(20, 7)])
        solver = z3.Solver()
        solver.add(t >= 0, t <= 3, 4 * f(t, number=z3.RealVal) < 1)
        assert solver.check() == (z3.unsat if alpha >> instance & 1 else z3.sat)


def test_a_threshold_or_point_of_the_wrong_kind_is_refused(run):
    with pytest.raises(InputError, match="int or a Fraction"):
        replace(BY_PIECES, threshold="1/4")
    with pytest.raises(InputError, match="too short"):
        BY_PIECES.objectives[-1]([1])
    outcome = run("shatter", "--pieces", 7, "--threshold", "1e999999999")
    assert (outcome.status, "digits" in outcome.err) == (2, True)
