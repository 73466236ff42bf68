from fractions import Fraction

import pytest

from certune import exact, theory


def as_problem(construction):
    """One problem for all of a construction's instances: the datum `which` picks the objective."""
    p = construction.structure.hyperparameters
    names = [f"z{k}" for k in range(len(construction.box))]

    def polynomial(poly):
        return " + ".join("*".join([f"({c})", *(names[v] for v in variables)]) for c, variables in poly.terms)

    def objective(function):
        text = polynomial(function.otherwise)
        for where, value in function.pieces:
            walls = [
                f"{polynomial(function.boundaries[k])} {'>' if sign > 0 else '<'} 0" for k, sign in where
            ]
            text = f"{polynomial(value)} if {' and '.join(walls)} else {text}"
        return text

    train = " else ".join(f"({objective(f)}) if which == {k}" for k, f in enumerate(construction.objectives))
    ranges = list(zip(names, construction.box, strict=True))
    return exact.Problem(
        train=f"{train} else 0", hyperparameters=dict(ranges[:p]), parameters=dict(ranges[p:])
    )


@pytest.mark.parametrize(
    ("construction", "size"),
    [
        (theory.pieces_construction(1, 1, pieces=7), 2),
        (theory.pieces_construction(1, 2, pieces=15), 3),
        (theory.pieces_construction(2, 1, pieces=7), 4),
        (theory.pieces_construction(3, 1, pieces=4), 3),
        (theory.boundaries_construction(1, 1, boundaries=3), 2),
        (theory.boundaries_construction(1, 2, boundaries=2), 2),
        (theory.boundaries_construction(2, 1, boundaries=1), 2),
    ],
    ids=lambda value: getattr(value, "source", value),
)
def test_lemmas_5_2_and_5_3_shatter(construction, size):
    problem, instances = as_problem(construction), [{"which": k} for k in range(construction.instances)]
    found = problem.labelings(instances, construction.threshold)
    assert (found.shattered, len(found)) == (True, 2**size)
    for labels, alpha in found.witnesses.items():
        assert tuple(problem.loss(alpha, row) >= construction.threshold for row in instances) == labels
    # An instance cannot be labelled differently from its own copy.
    assert len(problem.labelings([instances[0], instances[0]], construction.threshold)) == 2


def test_a_labeling_that_only_an_irrational_point_gives():
    problem = exact.Problem(
        train="s*(a**2 - 2) + t**2", hyperparameters={"a": (0, 2)}, parameters={"t": (-1, 1)}
    )
    found = problem.labelings([{"s": 1}, {"s": -1}], [0, Fraction(0)])
    assert (list(found.witnesses), found.shattered) == ([(0, 1), (1, 0), (1, 1)], False)
    assert found.witnesses[1, 1]["a"] ** 2 == 2


def test_thresholds_that_could_be_misread_are_refused():
    problem = exact.Problem(
        train="(t - y)**2 + a*t*t", hyperparameters={"a": (0, 4)}, parameters={"t": (-2, 2)}
    )
    with pytest.raises(ValueError, match="as a list"):
        problem.labelings([{"y": 1}, {"y": 2}], {0: "1/4", 1: "1/2"})
    with pytest.raises(ValueError, match="'y' is also instance data"):
        problem.region({"y": 1}, "y")
