from fractions import Fraction
from random import Random

import pytest
import z3
from exact.oracle import FORMULAS, PROBLEMS, equivalent, truth

from certune import InputError, exact

DECIDED = [name for name, case in FORMULAS.items() if case["qepcad_finishes_in_20_s"]]
DECIDED += ["lasso1_val", "svm2_val", "glasso_d1", "ridge2_p2_kkt"]


@pytest.mark.parametrize("name", DECIDED)
def test_known_answers(name):
    case = FORMULAS[name]
    region = exact.decide(exact.Formula(case["free"], case["blocks"], case["matrix"]))
    if "root(" not in str(region):
        assert equivalent(str(region), case["answer"])
    # Each side's samples, boundary points included, are on the same side of the other.
    for cell in region.cells:
        assert truth([], case["answer"], cell.sample)
    for matrix, inside in ((case["answer"], True), (f"not ({case['answer']})", False)):
        for cell in exact.decide(exact.Formula(case["free"], [], matrix)).cells:
            assert region.contains(cell.sample) == inside


@pytest.mark.parametrize("case", PROBLEMS["cell_counts"], ids=lambda case: case["name"])
def test_known_cell_counts(case):
    cells = exact.sign_cells(case["polynomials"], case["variables"])
    assert (len(cells), len(cells.sign_conditions), cells.exact) == (
        case["cells"],
        case["sign_conditions"],
        True,
    )


@pytest.mark.parametrize(
    ("polynomials", "count"),
    [
        (["x**2 + y**2"], 2),  # a point
        (["y**2 - x**2*(x - 1)"], 4),  # a curve, an isolated point and two regions
        (["y**2 - x**2*(x + 1)"], 4),  # a loop
        (["(x**2 + y**2)**2 - x**2 + y**2"], 4),  # a lemniscate
        (["x**2*y - 1"], 5),  # both branches rise along the asymptote
        (["x*(x*y - 1)"], 7),  # the asymptote is part of the curve
        (["y - x**2", "y"], 9),  # a tangency: four regions, four arcs and a point
        (["x**2 + y**2 - 2", "x**2 + y**2 - 3"], 5),
        (["(x**2 - 2)**2", "0", "-3"], 5),
        ([], 1),
    ],
)
def test_plane_cells_counted_by_hand(polynomials, count):
    assert len(exact.sign_cells(polynomials, ["x", "y"])) == count


def test_above_the_plane_the_count_is_called_an_upper_bound():
    cells = exact.sign_cells(["x**2 + y**2 + z**2 - 1"], ["x", "y", "z"])
    assert (len(cells), cells.exact, cells.sign_conditions) == (25, False, {(-1,), (0,), (1,)})
    assert "upper bound" in str(cells)


def test_example_1():
    e = {a: frozenset((a, b) for b in (-1, 0, 1)) for a in (-1, 0, 1)}
    expected = [{e[1]}, {e[0], e[1]}, {e[-1], e[0], e[1]}]
    polynomials, blocks = ["u**2 - z", "v"], [["u"], ["v"]]
    projection = exact.nested_projection(polynomials, ["z"], blocks)
    assert projection.polynomials == ("z",)
    assert [cell.profile for cell in projection.cells] == expected
    assert [exact.nested_profile(polynomials, {"z": z}, blocks) for z in (-1, 0, "1/3")] == expected
    assert exact.nested_profile(polynomials, {"z": 0}, [["u", "v"]]) == e[0] | e[1]


def test_q_separates_points_that_one_projection_step_does_not():
    case = PROBLEMS["one_projection_step_is_not_enough"]
    points = [dict(zip(case["free"], map(Fraction, point), strict=True)) for point in case["points"]]
    assert [(0, -1) in exact.nested_profile(case["polys"], p, case["blocks"]) for p in points] == [
        False,
        True,
    ]
    q = exact.nested_projection(case["polys"], case["free"], case["blocks"]).polynomials
    first, second = ([(eval(text, dict(p)) > 0) - (eval(text, dict(p)) < 0) for text in q] for p in points)
    assert first != second


def test_polynomials_that_vanish_on_a_whole_fibre():
    region = exact.decide(exact.Formula("a b c", [("exists", "x")], "a*x**2 + b*x + c == 0"))
    assert equivalent(str(region), "(a != 0 and b**2 >= 4*a*c) or (a == 0 and (b != 0 or c == 0))")
    region = exact.decide(exact.Formula("x y z", [("exists", "w")], "(x*z - y)*w == 1 and w > 0"))
    assert equivalent(str(region), "x*z > y")


def test_sentences_and_three_alternations():
    limit = [("forall", "e"), ("exists", "d"), ("forall", "x")]
    assert exact.decide(
        exact.Formula([], limit, "e <= 0 or (d > 0 and (abs(x - 1) >= d or abs(x**2 - 1) < e))")
    )
    step = "e <= 0 or (d > 0 and (abs(x - c) >= d or abs((1 if x > 2 else 0) - (1 if c > 2 else 0)) < e))"
    assert str(exact.decide(exact.Formula("c", limit, step))) == "c < 2 or c > 2"
    assert not exact.decide(exact.Formula([], [("exists", "x")], "x**2 < 0"))


def test_membership_at_irrational_points():
    region = exact.decide(exact.Formula(["x", "y"], [], "x**2 + y**2 == 5"))
    two, three = exact.Real.roots([-2, 0, 1])[1], exact.Real.roots([-3, 0, 1])[0]
    assert (two, three) in region
    assert {"x": two, "y": float(three)} not in region


def test_complexity():
    formula = exact.Formula(
        "z", [("exists", "u"), ("exists", "w"), ("forall", "v")], "u**2*w <= z or v > 0 or 2*v < 0"
    )
    assert formula.complexity == (2, (2, 1), 2, 3)


def test_objects_spell_the_same_formula():
    z, u = exact.variables("z u")
    matrix = ~((u - Fraction(1, 2)) ** 2 / 3 > 1 - (z - 2)) & ((-(u**2) < -z) | (abs(u) == 0.5 * z))
    text = "(u - 1/2)**2/3 <= 3 - z and (u**2 > z or abs(u) == z/2)"
    assert equivalent(str(matrix), text)
    assert str(exact.decide(exact.Formula([z], [("exists", [u])], matrix))) == str(
        exact.decide(exact.Formula("z", [("exists", "u")], text))
    )
    with pytest.raises(InputError, match="no truth value"):
        assert 0 < z < 1


@pytest.mark.parametrize(
    ("budget", "cause"),
    [({"seconds": 1e-9}, "time budget"), ({"cells": 10}, "10 cells"), ({"bits": 3}, "bits")],
)
def test_each_budget_stops_the_work(budget, cause):
    case = FORMULAS["glasso_d2"]
    with pytest.raises(exact.BudgetError, match=cause):
        exact.decide(
            exact.Formula(case["free"], case["blocks"], case["matrix"]), budget=exact.Budget(**budget)
        )


def test_progress_goes_to_a_callback_or_standard_error(monkeypatch, capsys):
    monkeypatch.setattr("certune._algebra.budget._SECONDS_BETWEEN_REPORTS", -1)
    lines = []
    for progress in (lines.append, False):
        exact.sign_cells(["x"], ["x"], budget=exact.Budget(progress=progress))
    assert "finding sign cells" in lines[0]
    assert capsys.readouterr() == ("", "")
    exact.sign_cells(["x"], ["x"])
    assert "finding sign cells" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: exact.Formula(["x"], [("exist", ["u"])], "u > x"), "Did you mean 'exists'"),
        (lambda: exact.Formula(["x"], [("exists", ["x"])], "x > 0"), "more than once"),
        (lambda: exact.Formula(["x"], ("exists", ["u"]), "u > x"), "list of pairs"),
        (lambda: exact.Formula(["tau"], [], "tao > 0"), "Did you mean 'tau'"),
        (lambda: exact.decide(exact.Formula([f"x{k}" for k in range(13)], [], "x0 > 0")), "limit is 12"),
        (lambda: exact.decide(exact.Formula("x y", [], "x > y")).contains({"x": 1}), "no value for 'y'"),
        (lambda: exact.sign_cells("x", ["x"]), "as a list"),
        (lambda: exact.sign_cells(["abs(x)"], ["x"]), "must be a polynomial"),
        (lambda: exact.sign_cells(["x"], ["x"], budget=5), "must be a Budget"),
        (lambda: exact.Budget(seconds=0), "positive"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("text", "region", "dimensions"),
    [
        ("z > 1 or not exists(u, u**2 <= z)", "z < 0 or z > 1", (1,)),
        ("exists(u, u**2 == z) and exists(u, u**2 == 1 - z)", "0 <= z <= 1", (2,)),
        ("exists(u, u**2 == z - 1) or exists(u, u**2 == -z)", "z <= 0 or z >= 1", (1,)),
        ("not (forall(u, u**2 > z - 1) and forall(u, u**2 > -z))", "z <= 0 or z >= 1", (1,)),
        (
            "forall(u, u > 0) or forall(u, u <= 0) or z == 0.10000000000000000001",
            f"{10**20}*z == {10**19 + 1}",
            (2,),
        ),
        ("z < 2 and exists(z, z > 3)", "z < 2", (1,)),
        (
            "forall(u, exists([v, w], v*z + w**2 == u)) and exists(u, u**2 < 1 - z)",
            "z < 1 and z != 0",
            (1, 3),
        ),
        ("1 + (z if exists(u, u**2 == z) else -2*z) < 2", "-1/2 < z < 1", (1, 1)),
    ],
)
def test_quantifiers_may_be_nested_anywhere(text, region, dimensions):
    formula = exact.Formula(["z"], [], text)
    assert formula.complexity.dimensions == dimensions
    assert str(exact.decide(formula)) == str(exact.decide(exact.Formula(["z"], [], region)))


def nested(random, names, depth):
    """A random condition, as text and for z3. Few names, so that they clash."""
    kind = random.choice(["not", "and", "or", "exists", "forall", "exists", "forall"]) if depth else None
    if kind is None:
        x, y, shift = random.choice(names), random.choice(names), random.randint(-1, 1)
        return f"{x} + {shift} < 2*{y}", z3.Real(x) + shift < 2 * z3.Real(y)
    if kind in ("exists", "forall"):
        name = random.choice("uz")
        text, truth = nested(random, [*names, name], depth - 1)
        return f"{kind}({name}, {text})", (z3.Exists if kind == "exists" else z3.ForAll)(z3.Real(name), truth)
    text, truth = nested(random, names, depth - 1)
    if kind == "not":
        return f"not ({text})", z3.Not(truth)
    other, also = nested(random, names, depth - 1)
    return f"({text}) {kind} ({other})", (z3.And if kind == "and" else z3.Or)(truth, also)


def test_nested_quantifiers_agree_with_z3():
    for seed in range(150):
        text, truth = nested(Random(seed), ["z"], 4)
        region, eliminated = exact.decide(exact.Formula(["z"], [], text)), z3.Tactic("qe")(truth).as_expr()
        for z in (-2, 0, 2):
            at = z3.simplify(z3.substitute(eliminated, (z3.Real("z"), z3.RealVal(z))))
            assert region.contains({"z": z}) == bool(at), text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exists(u > 0)", "takes variables and a condition"),
        ("forall((u, 2), u > 0)", "takes variables and a condition"),
        ("exists(u, u > 0) and u > z", "no variable 'u'"),
        ("1 + exists(u, u > 0) > z", "where a number belongs"),
        ("exists(u, u + z)", "not a condition"),
    ],
)
def test_a_misplaced_quantifier_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        exact.Formula(["z"], [], text)
