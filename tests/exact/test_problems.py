from fractions import Fraction

import pytest
from exact.oracle import FORMULAS, equivalent

from certune import InputError, exact, theory

LASSO = exact.Problem(
    train="(x*t - y)**2 + a*abs(t)",
    validation="(u*t - v)**2",
    hyperparameters={"a": (0, 4)},
    parameters={"t": (-2, 2)},
)
ONE = {"x": 1, "y": 1, "u": 2, "v": 1}
FIGURE_2 = exact.Piecewise(["a - t**2"], {(-1,): "a", (0,): "a**2 + t**2", (1,): "t"})
RIDGE = "(t1 - 1)**2 + (t2 - 2)**2 + (t1 + t2 - 2)**2 + {}*t1**2 + {}*t2**2"
RIDGE_SCORE = "5*(2*t1 - 1)**2 + 20*(t2 - 1)**2"


def problem(train, validation=None, *, a=(0, 4), t=(-2, 2), alphas="a", thetas="t"):
    return exact.Problem(
        train=train,
        validation=validation,
        hyperparameters=dict.fromkeys(alphas.split(), a),
        parameters=dict.fromkeys(thetas.split(), t),
    )


def formulas(landscape):
    return [(p.low, p.high, p.includes_low, p.includes_high, p.formula) for p in landscape.pieces]


# Each problem and threshold, whether the known answer is "loss < τ", and where the two are compared.
POSED = {
    "lasso1_val": (problem("(t - 1)**2 + a*abs(t)", "(2*t - 1)**2"), "tau", True, "0 <= a <= 4"),
    "svm2_val": (
        problem("t**2 + a1*max(0, 1 - t) + a2*max(0, 1 + 2*t)", "max(0, 1 - t)", t=(-4, 4), alphas="a1 a2"),
        *("1/2", True, "0 < a1 <= 4 and 0 < a2 <= 4"),
    ),
    "ridge2_p1_val": (problem(RIDGE.format("a", "a"), RIDGE_SCORE, thetas="t1 t2"), 1, True, "0 <= a <= 4"),
    "ridge2_p2_val": (
        problem(RIDGE.format("a1", "a2"), RIDGE_SCORE, alphas="a1 a2", thetas="t1 t2"),
        *(1, True, "0 <= a1 <= 4 and 0 <= a2 <= 4"),
    ),
    "glasso_d1": (problem("(t - 1)**2 + a*norm(t)", "(2*t - 1)**2/8", t=None), "tau", False, "0 < a <= 4"),
    "glasso_d2": (
        problem(
            "(s - 3)**2 + (t - 4)**2 + a*norm(s, t)",
            "(s - 1)**2 + (t - 2)**2",
            a=(0, 20),
            t=None,
            thetas="s t",
        ),
        *(1, False, "0 < a <= 20"),
    ),
    "double_well_tie": (problem("(t**2 - 1)**2 + a*t", "(t - 1)**2", a=(-1, 1)), 1, True, "-1 <= a <= 1"),
    "ridge1_train": (problem("(t - 1)**2 + a*t**2"), "tau", False, "0 <= a <= 4"),
}


@pytest.mark.parametrize("name", POSED)
def test_known_answers_posed_as_problems(name):
    posed, threshold, below, box = POSED[name]
    region, answer = posed.region({}, threshold), FORMULAS[name]["answer"]
    if "root(" in str(region):
        known = exact.decide(exact.Formula(region.variables, [], f"{box} and {'not ' * below}({answer})"))
        assert str(region) == str(known)
    else:
        assert equivalent(f"{box} and ({region})", f"{box} and {'not ' * below}({answer})")


def test_the_lasso_by_hand():
    assert LASSO.data == ("x", "y", "u", "v")
    assert LASSO.loss({"a": Fraction(1, 2)}, ONE) == Fraction(1, 4)
    assert LASSO.loss([exact.Real.roots([-2, 0, 1])[1]], ONE).minimal_polynomial == (1, -6, 1)
    assert formulas(LASSO.landscape(ONE)) == [(0, 2, True, True, "a**2 - 2*a + 1"), (2, 4, False, True, "1")]


def test_ties_go_to_the_best_minimiser():
    # With x = 0 and no penalty, every t trains equally well.
    assert formulas(LASSO.landscape(ONE | {"x": 0})) == [(0, 0, True, True, "0"), (0, 4, False, True, "1")]
    # The minimisers fill the segment s + t = 1 − a/2 with s, t ≥ 0.
    twins = problem("(s + t - 1)**2 + a*(abs(s) + abs(t))", "(s - 1)**2 + t**2", a=(1, 2), thetas="s t")
    assert formulas(twins.landscape()) == [(1, 2, True, True, "a**2/4")]
    wells = problem("(t**2 - 1)**2 + a*t", "(t - v)**2", a=(-1, 1))
    assert [wells.loss([0], {"v": v}) for v in (1, -1, 0)] == [0, 0, 1]
    assert [piece.limits[0] for piece in wells.landscape({"v": 1}).pieces][1] == 4
    # A circle of minimisers.
    assert problem("(s**2 + t**2 - a)**2", "s + t", thetas="s t").loss([2]) == -2


def test_figure_2_has_no_minimiser_between_0_and_4():
    assert FIGURE_2.complexity() == theory.Piecewise(1, 3, 2)
    training, validated = problem(FIGURE_2, a=(-1, 5)), problem(FIGURE_2, "t", a=(-1, 5))
    with pytest.warns(UserWarning, match="Assumption 1"):
        assert training.loss([2]) == exact.Real.roots([-2, 0, 1])[0]
    for ask in (
        lambda: training.minimize([{}]),
        lambda: training.region({}, 0),
        lambda: training.labelings([{}], 0),
    ):
        with pytest.warns(UserWarning, match="Assumption 1"):
            ask()
    pieces = training.landscape().pieces
    assert [(p.high, p.includes_high, p.has_minimiser) for p in pieces] == [
        (0, True, True),
        (4, True, False),
        (5, True, True),
    ]
    assert validated.loss([5]) == -2
    for ask in (
        lambda: validated.loss([4]),
        lambda: validated.region({}, 0),
        lambda: validated.minimize([{}]),
    ):
        with pytest.raises(exact.NoMinimiserError, match="Assumption 1"):
            ask()


def test_open_ended_parameters():
    assert problem("t**4 - 4*a*t", t=None).loss([1]) == -3
    assert problem("a*t", t=(1, None)).loss([3]) == 3
    with pytest.raises(exact.NoMinimiserError, match="Assumption 1"):
        problem("a*t", t=None).loss([1])
    with pytest.raises(exact.NoMinimiserError, match="unbounded below"):
        problem("a", "t", t=None).loss([1])
    assert problem("(a*t - 1)**2", "t**2", t=None).landscape().pieces[1].limits == (
        float("inf"),
        Fraction(1, 16),
    )
    with pytest.raises(exact.NoMinimiserError, match="falls to"):
        problem("(a*t - 1)**2 if a > 0 else t**2", "-t**2", t=None).minimize([{}])


def test_a_conditional_that_does_not_jump():
    huber = problem(
        "((t - 3)**2 if abs(t - 3) <= 1 else 2*abs(t - 3) - 1) + a*t**2", "t", a=("1/4", 4), t=(-9, 9)
    )
    assert [piece.formula for piece in huber.landscape().pieces] == ["3/(a + 1)", "1/(a)"]


def test_two_groups_and_a_norm_in_validation():
    two = problem(
        "(r - 3)**2 + (s - 4)**2 + (t - 1)**2 + a*norm(r, s) + b*norm(t)",
        "r + s + t",
        t=None,
        alphas="a b",
        thetas="r s t",
    )
    assert [two.loss(alpha) for alpha in ([2, 1], [2, 3])] == [Fraction(61, 10), Fraction(28, 5)]
    assert problem("(s - 1)**2 + (t - a)**2", "norm(s, t)", thetas="s t").loss([1]) ** 2 == 2


def test_pieces_are_derived_from_expressions():
    assert exact.Piecewise.from_expression("abs(t)").complexity() == theory.Piecewise(1, 3, 1)
    found = exact.Piecewise.from_expression("max(0, 1 - t) + (t**2 if t > 2 else 0)")
    assert found.boundaries == ("t - 1", "t - 2")
    assert found.pieces == {(-1, -1): "-t + 1", (0, -1): "0", (1, -1): "0", (1, 0): "0", (1, 1): "t**2"}


def test_counts_hold_for_every_instance():
    hinges = problem(
        "a*max(0, 1 - x*s - y*t) + max(0, z - s) + abs(s + t) + (s if z > 0 else t)", thetas="s t"
    )
    # Three lines in general position make 7 regions, 9 edges and 3 points.
    assert hinges.structure == theory.TrainingLoss(1, 2, theory.Piecewise(3, 19, 2))
    sizes = [
        len(hinges.pieces(dict(zip("xyz", row, strict=True)))[0].pieces)
        for row in ((0, 0, 0), (1, 1, 0), (1, 2, 3))
    ]
    assert sizes == [9, 15, 19]


def test_guarantees():
    found = LASSO.guarantee
    assert found.structure == theory.ValidationLoss(
        1, 1, theory.Piecewise(1, 3, 2), theory.Piecewise(0, 1, 2)
    )
    assert (found.order.source, found.pdim_bound) == ("Theorem 6.1", theory.pdim_bound(found.structure))
    assert "Assumption 1" in found.note
    unboxed = problem("t**2 + a*t", "t", t=None).guarantee
    assert unboxed.structure == theory.FormulaFamily(1, branches=1, polynomials=2, degree=2, blocks=(1, 1))
    assert (unboxed.pdim_bound, "Assumption 1" in unboxed.note) == (
        theory.pdim_bound(unboxed.structure),
        True,
    )
    assert problem("t + a*norm(t, 1)").structure == theory.FormulaFamily(
        1, branches=1, polynomials=5, degree=2, blocks=(2,)
    )


@pytest.mark.parametrize(
    ("change", "covered"),
    [
        ({}, True),
        ({"t": (-9, 9)}, False),
        ({"a": (0, 4)}, False),
        ({"train": "(x*s + t - y)**2 - s**2 + a*norm(s, t)"}, False),
        ({"train": "x*(s + t - y)**2 + a*norm(s, t)"}, False),
        ({"train": "(x*s + t - y)**2 + a**2*norm(s, t)"}, False),
        ({"train": "(x*s + t - y)**2 + a*norm(s)"}, False),
        ({"validation": "(s**2 - y)**2"}, False),
        ({"validation": "abs(s - y)"}, False),
    ],
)
def test_a_lifted_problem_has_the_group_lassos_bound_only_if_it_is_a_plain_one(change, covered):
    plain = {
        "train": "(x*s + t - y)**2 + a*norm(s, t)",
        "validation": "(s - y)**2/2 + t**2",
        "a": (1, 4),
        "t": None,
    }
    found = problem(**plain | change, thetas="s t").guarantee
    assert (found.structure == theory.GroupLasso(1, 2)) == covered
    assert (found.pdim_bound > 10 * theory.pdim_bound(theory.GroupLasso(1, 2))) == (not covered)


@pytest.mark.parametrize(
    ("posed", "threshold", "theorem", "count", "complexity"),
    [
        (problem(FIGURE_2, a=(-1, 5)), -1, "Theorem 5.1", 3, (1, (1,), 4, 2)),
        (POSED["lasso1_val"][0], "1/4", "Theorem 6.1", 3, (2, (1, 1), 9, 2)),
        (POSED["glasso_d1"][0], "1/32", "Theorem 7.1", 1, (2, (1, 3), 6, 2)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no training minimiser")
def test_the_papers_branches_give_the_same_region(posed, threshold, theorem, count, complexity):
    branches, region = posed.branches({}, threshold), posed.region({}, threshold)
    assert (branches.theorem, len(branches.formulas)) == (theorem, count)
    assert max(formula.complexity for formula in branches.formulas) == complexity
    decided = [exact.decide(formula) for formula in branches.formulas]
    for alpha in ([Fraction(k, 4)] for k in range(17)):
        truths = [alpha in part for part in decided]
        assert (all(truths) if branches.combine == "all" else not any(truths)) == (alpha in region)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: LASSO.loss({"a": 5}, ONE), "outside its range"),
        (lambda: LASSO.loss({"A": 1}, ONE), "Did you mean 'a'"),
        (lambda: LASSO.loss({"a": 1}, {"x": 1}), "no value for 'y', 'u', 'v'"),
        (lambda: LASSO.minimize([ONE, ONE | {"y": float("nan")}]), "Instance 2's 'y' is nan"),
        (lambda: LASSO.minimize([]), "no instances"),
        (lambda: LASSO.minimize(ONE), "Give a list"),
        (lambda: LASSO.minimize([ONE], held_out=[ONE]), "loss_range"),
        (lambda: LASSO.minimize([ONE], loss_range=(1, 1)), "is a point"),
        (lambda: LASSO.minimize([ONE], gap=0), "positive"),
        (lambda: LASSO.labelings([ONE], [1, 2]), "2 thresholds for 1"),
        (lambda: LASSO.region(ONE, "a"), "more than once"),
        (lambda: problem("a*t", a=(4, 0)), "lower end first"),
        (lambda: problem("a*t", a=(0, None)), "finite number"),
        (lambda: problem("a*t", thetas="a"), "more than once"),
        (lambda: problem("a*b*t", alphas="a b").landscape(), "at most 1"),
        (lambda: problem("norm(norm(t), a)"), "norms of their own"),
        (lambda: problem("+".join(f"norm(t, {k})" for k in range(11))).landscape(), "limit is 12"),
        (lambda: problem(exact.Piecewise(["t"], {"+": "t", "-": "-t"})).loss([1]), "No piece covers t == 0"),
        (lambda: exact.Piecewise(["t"], {(1, 1): "t"}), "one sign for each"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_the_plot_marks_a_jump():
    from matplotlib.figure import Figure

    axes = LASSO.landscape(ONE | {"x": 0}).plot(Figure().subplots())
    markers = {
        (*line.get_xydata()[0], line.get_mfc() == "white") for line in axes.lines if line.get_marker() == "o"
    }
    assert markers == {(0, 0, False), (0, 1, True), (4, 1, False)}


def test_one_boundary_of_high_degree_is_not_decomposed_for_a_bound():
    def problem(constant):
        return exact.Problem(
            train=f"abs((r*s*t*u - {constant})**3 + (r + s + t + u)**4 + a*r**2*s - b*t*u**3)",
            hyperparameters={"a": (0, 4), "b": (0, 1)},
            parameters=dict.fromkeys("rstu", (-1, 1)),
        )

    assert str(problem(1).guarantee) == str(problem("x").guarantee)


def lasso_of(size, penalty):
    names = [f"t{k}" for k in range(size)]
    fit = " + ".join(f"x{k}*{name}" for k, name in enumerate(names))
    return exact.Problem(
        train=f"({fit} - y)**2 + {penalty(names)}",
        validation=f"({fit} - v)**2/2",
        hyperparameters={"a": (1, 4), "b": (1, 4)},
        parameters=dict.fromkeys(names, (-2, 2)),
    )


@pytest.mark.parametrize("size", [3, 20])
def test_a_structure_is_counted_with_more_variables_than_can_be_solved(size):
    def elastic(names):
        return f"a*({' + '.join(f'abs({t})' for t in names)}) - -b*({' + '.join(f'{t}**2' for t in names)})"

    expected = theory.ValidationLoss(2, size, theory.Piecewise(size, 3**size, 3), theory.Piecewise(0, 1, 2))
    assert lasso_of(size, elastic).structure == expected
    grouped = lasso_of(size, lambda names: " + ".join(f"a*norm({t}, 1)" for t in names))
    assert (grouped.structure.norms, grouped.guarantee.pdim_bound > 2 ** (4 * size)) == (size, True)
    if size > 12:
        with pytest.raises(InputError, match="limit is 12"):
            grouped.loss({"a": 1, "b": 1}, dict.fromkeys(grouped.data, 1))
