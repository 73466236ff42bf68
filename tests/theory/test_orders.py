import pytest

from certune import InputError, theory

# Sizes are chosen so that every logarithm is a whole number, and each term can be checked by eye.
F, G = theory.Piecewise(4, 16, 2), theory.Piecewise(7, 2, 1)


def sizes(order):
    return [term.size for term in order.terms]


@pytest.mark.parametrize(
    ("structure", "source", "expected"),
    [
        (theory.Ridge(3, 8), "Corollary E.2", [3 * 64 * 3]),
        (theory.GroupLasso(4, 6), "Theorem 7.1", [4 * 100 * 2]),
        (theory.GroupLasso(1, 12, groups=8), "Theorem 7.1, with G groups", [400 * 3]),
        (theory.CostSensitiveSVM(2, 4, 7, 10), "Corollary E.1", [2 * 17, 2 * 16 * 7, 2 * 16 * 4]),
        (theory.TrainingLoss(3, 4, F), "Theorem 5.1", [3 * 4, 12 * 3, 12]),
        (theory.ValidationLoss(3, 4, F, G), "Theorem 6.1", [3 * 5, 48 * 6]),
        (
            theory.FormulaFamily(5, branches=4, polynomials=8, degree=2, blocks=(2, 3, 4)),
            "Theorem 4.2",
            [5 * 3, 5 * 60 * 4, 5 * 24 * 2],
        ),
        (theory.Algorithm(3, predicates=32, degree=4), "Theorem A.1", [3 * 2, 3 * 5]),
    ],
)
def test_terms(structure, source, expected):
    order = theory.order(structure)
    assert (order.source, sizes(order), order.dominant.size) == (source, expected, max(expected))


def test_lifting_gives_the_formula_of_appendix_e1():
    p, d = 3, 10
    expected = theory.FormulaFamily(p, branches=1, polynomials=4 * p + 2, degree=2, blocks=(d, d + 2 * p))
    assert theory.Lifted(p, d, norms=p).formulas == expected
    assert theory.order(theory.Lifted(p, d, norms=p)).terms == theory.order(expected).terms


@pytest.mark.parametrize(
    "structure",
    [theory.Ridge(1, 1), theory.GroupLasso(1, 1), theory.TrainingLoss(1, 1, theory.Piecewise(0, 1, 0))],
)
def test_upper_orders_do_not_vanish_at_the_smallest_sizes(structure):
    assert min(sizes(theory.order(structure))) >= 1


def test_other_results():
    assert sizes(theory.sample_order(10, epsilon=0.5, delta=0.125)) == [40, 12]
    size, degree = theory.projection_orders(polynomials=8, degree=4, blocks=(2, 3))
    assert (sizes(size), sizes(degree)) == ([12 * 3, 6 * 2], [6 * 2])
    assert sizes(theory.cell_order(polynomials=16, degree=4, variables=2)) == [4, 6]
    assert sizes(theory.cell_order(polynomials=1, degree=4, variables=2)) == [4]


def test_earlier_orders():
    assert "O(p³ d + p² d²)" in map(str, theory.related_orders(theory.GroupLasso(4, 6)))
    lower = theory.related_orders(theory.TrainingLoss(3, 4, F))
    assert {str(order): sizes(order) for order in lower} == {
        "Ω(p log T_f)": [12],
        "Ω(p d log(1 + M_f/d))": [12],
        "Ω(p d log Δ_f)": [12],
    }


@pytest.mark.parametrize(
    "model", [theory.Ridge(2, 4), theory.GroupLasso(2, 4), theory.CostSensitiveSVM(2, 4, 9, 9)]
)
def test_the_papers_lower_orders_are_not_given_to_a_model(model):
    assert {order.symbol for order in theory.related_orders(model)} == {"O"}


def test_the_svm_has_no_construction():
    with pytest.raises(InputError, match="No lower bound"):
        theory.best_construction(theory.CostSensitiveSVM(2, 4, 9, 9))


def test_an_order_is_not_a_number():
    order = theory.order(theory.Ridge(8, 40))
    assert str(order) == "O(p d² log d)"
    for use in (float, int, lambda value: value < 1, lambda value: value + 1):
        with pytest.raises(TypeError):
            use(order)
    with pytest.raises(InputError, match="not a structure"):
        theory.deviation(order, 100)


def test_many_blocks_do_not_overflow():
    family = theory.FormulaFamily(1, branches=1, polynomials=2, degree=2, blocks=(100_000,) * 80)
    assert theory.order(family).dominant.expression == "p A_K log 2M"
