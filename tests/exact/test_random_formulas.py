"""Seeded random formulas against z3. CERTUNE_SEEDS=500 makes a longer run."""

import ast
import os
import random
from fractions import Fraction
from itertools import product

import pytest
from exact.oracle import Undecided, random_formula, random_polynomial, satisfiable, term, truth

from certune import exact

SEEDS = range(int(os.environ.get("CERTUNE_SEEDS", "30")))
GRID = [Fraction(k, 2) for k in range(-4, 5)]


def described(text, point):
    """Evaluate a region's description, whose `root` and `sqrt` z3 does not have."""

    def root(source, name, position):
        # The polynomial's coefficients in `name`, by Newton's interpolation at integers.
        values = [Fraction(eval(source, point | {name: Fraction(k)})) for k in range(40)]
        coefficients, basis = [Fraction(0)] * 40, [Fraction(1)]
        for step in range(40):
            for power, value in enumerate(basis):
                coefficients[power] += values[0] * value
            values = [(values[k + 1] - values[k]) / (step + 1) for k in range(len(values) - 1)]
            basis = [a - step * b for a, b in zip([0, *basis], [*basis, 0], strict=True)]
        roots = exact.Real.roots(coefficients) if any(coefficients) else ()
        return roots[position - 1] if position <= len(roots) else float("nan")

    class Exactly(ast.NodeTransformer):
        def visit_Call(self, node):
            if node.func.id == "root":
                node.args[:2] = [ast.Constant(ast.unparse(part)) for part in node.args[:2]]
            return node

        def visit_Constant(self, node):
            return ast.Call(ast.Name("Fraction"), [node], []) if type(node.value) is int else node

    names = {"Fraction": Fraction, "root": root, "sqrt": lambda n: exact.Real.roots([-n, 0, 1])[1]}
    return eval(ast.unparse(Exactly().visit(ast.parse(text, mode="eval"))), names | point)


def points(rng, free, count):
    return [{name: rng.choice(GRID) for name in free} for _ in range(count)]


@pytest.mark.parametrize("seed", SEEDS)
def test_regions_and_their_descriptions_agree_with_z3(seed):
    rng = random.Random(seed)
    free, blocks, _, matrix = random_formula(rng)
    region = exact.decide(exact.Formula(free, blocks, matrix))
    opposite = [("forall" if word == "exists" else "exists", names) for word, names in blocks]
    complement = exact.decide(exact.Formula(free, opposite, f"not ({matrix})"))
    samples = [cell.sample for found in (region, complement) for cell in found.cells]
    try:
        for point in points(rng, free, 5):
            assert region.contains(point) == described(str(region), point) == truth(blocks, matrix, point)
        for point in rng.sample(samples, min(4, len(samples))):
            assert region.contains(point) == (not complement.contains(point)) == truth(blocks, matrix, point)
    except Undecided:
        pytest.skip("z3 gave up")


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_proposition_4_1_truth_is_constant_on_each_connected_cell_of_q(seed):
    rng = random.Random(1000 + seed)
    free, blocks, polynomials, matrix = random_formula(rng)
    polynomials = polynomials if len(free) + len(blocks) < 4 else polynomials[:2]
    if len(polynomials) == 2:
        matrix = f"{polynomials[0]} {rng.choice(['<', '==', '>='])} 0 {rng.choice(['and', 'or'])} {polynomials[1]} > 0"
    names = [block for _, block in blocks]
    projection = exact.nested_projection(polynomials, free, names)
    cells = exact.sign_cells(projection.polynomials, free)
    assert len(cells) == len(projection.cells)

    def signs(point):
        values = [eval(text, dict(point)) for text in projection.polynomials]
        return tuple((value > 0) - (value < 0) for value in values)

    # Where one cell alone has a sign vector, every point with that vector is in it.
    sole = {cell.signs: cell for cell in cells if sum(other.signs == cell.signs for other in cells) == 1}
    profiles = {signs(cell.sample): cell.profile for cell in projection.cells if cell.dimension == len(free)}
    checked = 0
    try:
        for point in points(rng, free, 30):
            if (cell := sole.get(signs(point))) is not None and checked < 4:
                checked += 1
                assert truth(blocks, matrix, point) == truth(blocks, matrix, cell.sample)
                if cell.dimension == len(free):
                    assert exact.nested_profile(polynomials, point, names) == profiles[cell.signs]
    except Undecided:
        pytest.skip("z3 gave up")
    if not checked:
        pytest.skip("no sampled point is in a cell that its signs identify")


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_sign_conditions_agree_with_z3(seed):
    rng = random.Random(2000 + seed)
    names = ["x", "y", "z"][: rng.choice([2, 3])]
    polynomials = [random_polynomial(rng, names, degree=5 - len(names)) for _ in range(2)]
    terms = [term(text) for text in polynomials]
    expected = {
        signs
        for signs in product((-1, 0, 1), repeat=2)
        if satisfiable(
            *((value == 0, value > 0, value < 0)[sign] for value, sign in zip(terms, signs, strict=True))
        )
    }
    assert exact.sign_cells(polynomials, names).sign_conditions == expected


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_the_number_of_plane_cells_does_not_depend_on_the_coordinates(seed):
    rng = random.Random(3000 + seed)
    polynomials = [random_polynomial(rng, ["x", "y"], degree=degree) for degree in (3, 2)]
    sheared = [text.replace("x", "(x + 3*z)").replace("y", "(z - x)") for text in polynomials]
    views = [(polynomials, ["x", "y"]), (polynomials, ["y", "x"]), (sheared, ["x", "z"])]
    first, *others = (sorted((c.signs, c.dimension) for c in exact.sign_cells(*view)) for view in views)
    assert others == [first, first]


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_three_free_variables_where_polynomials_vanish_on_whole_lines(seed):
    rng, free = random.Random(4000 + seed), ["x", "y", "z"]

    def atom():
        # Every coefficient of u, and of z in those, is zero somewhere.
        terms = rng.sample(["x*u", "y*u", "z*u", "x*z", "y", "x", "y*u**2", "(x*z - y)*u"], 2)
        return f"{terms[0]} {rng.choice(['<', '<=', '==', '!='])} {rng.choice(['', '-'])}{terms[1]}"

    blocks, matrix = (
        [(rng.choice(["exists", "forall"]), ["u"])],
        f"{atom()} {rng.choice(['and', 'or'])} {atom()}",
    )
    region = exact.decide(exact.Formula(free, blocks, matrix))
    for values in rng.sample(list(product([-1, 0, 0, 1, 2], repeat=3)), 12):
        point = dict(zip(free, map(Fraction, values), strict=True))
        assert region.contains(point) == described(str(region), point) == truth(blocks, matrix, point)
