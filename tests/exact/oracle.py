"""Independent truth for the exact engine: z3, and seeded generators of things to ask it."""

import ast
import json
import math
import operator
from fractions import Fraction
from functools import reduce
from itertools import pairwise, product
from pathlib import Path

import z3
from scipy.optimize import minimize

PROBLEMS = json.loads((Path(__file__).parent / "problems.json").read_text())
FORMULAS = {case["name"]: case for case in PROBLEMS["formulas"]}

OPERATORS = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Eq: operator.eq, ast.NotEq: operator.ne},
    **{ast.GtE: operator.ge, ast.Gt: operator.gt},
}
FUNCTIONS = {
    "abs": lambda x: z3.If(x >= 0, x, -x),
    "max": lambda *xs: reduce(lambda x, y: z3.If(x >= y, x, y), xs),
    "min": lambda *xs: reduce(lambda x, y: z3.If(x <= y, x, y), xs),
}
# z3 counts its own steps, so giving up does not depend on the machine's speed.
EFFORT = 3_000_000


class Undecided(Exception):
    """z3 gave up."""


def term(text, values=None, definitions=None):
    """Python-syntax text as a z3 term. Square roots add their defining constraints to `definitions`."""
    values = values or {}

    def root(square):
        value = z3.FreshReal()
        definitions.extend([value >= 0, value * value == square])
        return value

    def build(node):
        match node:
            case ast.Constant(bool(truth)):
                return z3.BoolVal(truth)
            case ast.Constant(number):
                return z3.RealVal(Fraction(str(number)))
            case ast.Name(name):
                value = values.get(name, z3.Real(name))
                return value if z3.is_expr(value) else z3.RealVal(Fraction(value))
            case ast.BinOp(left, ast.Pow(), ast.Constant(power)):
                return reduce(operator.mul, [build(left)] * power, z3.RealVal(1))
            case ast.BinOp(left, action, right):
                return OPERATORS[type(action)](build(left), build(right))
            case ast.UnaryOp(action, operand):
                return z3.Not(build(operand)) if isinstance(action, ast.Not) else -build(operand)
            case ast.BoolOp(action, parts):
                return (z3.And if isinstance(action, ast.And) else z3.Or)(*map(build, parts))
            case ast.Compare(first, tests, rest):
                pairs = pairwise(map(build, (first, *rest)))
                return z3.And([OPERATORS[type(t)](*pair) for t, pair in zip(tests, pairs, strict=True)])
            case ast.IfExp(test, then, otherwise):
                return z3.If(build(test), build(then), build(otherwise))
            case ast.Call(ast.Name("sqrt"), [square]):
                return root(build(square))
            case ast.Call(ast.Name(name), parts):
                return FUNCTIONS[name](*map(build, parts))
        raise ValueError(ast.dump(node))

    return build(ast.parse(text, mode="eval").body)


def satisfiable(*constraints, quantified=False):
    solver = z3.Then("simplify", "nlqsat").solver() if quantified else z3.Tactic("qfnra-nlsat").solver()
    solver.set("rlimit", EFFORT, "timeout", 20_000)
    solver.add(*constraints)
    if (answer := solver.check()) == z3.unknown:
        raise Undecided
    return answer == z3.sat


def number(value, definitions):
    """A certune Real as a z3 term, by its polynomial and a narrow interval."""
    if value.is_rational:
        return z3.RealVal(value.as_fraction())
    x, (low, high) = z3.FreshReal(), value.enclosure(80)
    polynomial = reduce(lambda total, c: total * x + c, reversed(value.minimal_polynomial), z3.RealVal(0))
    definitions.extend([polynomial == 0, x >= z3.RealVal(low), x <= z3.RealVal(high)])
    return x


def truth(blocks, matrix, point):
    """A quantified formula's truth at a point of Reals or Fractions."""
    definitions = []
    values = {k: v if isinstance(v, int | Fraction) else number(v, definitions) for k, v in point.items()}
    body = term(matrix, values)
    for word, names in reversed(blocks):
        body = (z3.Exists if word == "exists" else z3.ForAll)(list(map(z3.Real, names)), body)
    return satisfiable(body, *definitions, quantified=True)


def equivalent(one, other):
    definitions = []
    return not satisfiable(term(one, {}, definitions) != term(other, {}, definitions), *definitions)


def random_polynomial(rng, names, degree=2, terms=3):
    monomials = [p for p in product(range(degree + 1), repeat=len(names)) if sum(p) <= degree]
    return " + ".join(
        "*".join(
            [
                f"({rng.choice([-2, -1, -1, 1, 1, 2])})",
                *(f"{n}**{k}" for n, k in zip(names, p, strict=True) if k),
            ]
        )
        for p in rng.sample(monomials, min(terms, len(monomials)))
    )


def random_formula(rng):
    """(free, blocks, polynomials, matrix). Small coefficients make ties and degeneracies common."""
    free = ["x", "y"][: rng.choice([1, 1, 2])]
    bound = ["u", "v"][: rng.choice([1, 2])]
    blocks = [(rng.choice(["exists", "forall"]), [name]) for name in bound]
    polynomials = [random_polynomial(rng, free + bound) for _ in range(rng.choice([2, 3]))]
    atoms = [f"{p} {rng.choice(['<', '<=', '==', '!=', '>=', '>'])} 0" for p in polynomials]
    matrix = reduce(lambda left, right: f"({left}) {rng.choice(['and', 'or'])} ({right})", atoms)
    return free, blocks, polynomials, matrix


def random_problem(rng, family, hyperparameters=("a",)):
    """Keywords for a Problem, from one of five families that between them take every route."""
    thetas = (
        ["s", "t"] if family == "norm" or (family in ("convex", "flat") and rng.random() < 0.5) else ["t"]
    )

    def affine(names=thetas):
        return " + ".join([*(f"({rng.randint(-2, 2)})*{name}" for name in names), f"({rng.randint(-2, 2)})"])

    def alpha():
        return rng.choice(hyperparameters)

    def kink():
        return rng.choice(
            [f"abs({affine()})", f"max(0, {affine()})", f"max({affine()}, {affine([*thetas, alpha()])})"]
        )

    squares = " + ".join(f"({name} - ({rng.randint(-3, 3)}))**2" for name in thetas)
    validation = rng.choice([f"({affine()})**2", f"{kink()} + {affine()}", f"({affine()})*t + {alpha()}"])
    if family == "convex":
        train = f"{squares} + ({affine()})**2 + {alpha()}*{kink()} + {alpha()}*t**2"
    elif family == "flat":
        train = (
            rng.choice([f"{kink()}", f"({affine()})**2", f"({affine()})*({affine()})"])
            + f" + {alpha()}*{kink()}"
        )
    elif family == "norm":
        train = f"{squares} + ({rng.randint(0, 1)}*s + t)**2 + 3*{alpha()}*norm(s, t)"
    elif family == "quartic":
        train = f"t**4 + ({affine([alpha()])})*t**2 + ({affine([alpha()])})*t"
    else:
        test = (
            f"{rng.choice(['t', 't**2', affine()])} {rng.choice(['<', '<=', '>', '=='])} {affine([alpha()])}"
        )
        train = f"({affine()})**2 if {test} else ({affine([*thetas, alpha()])})"
        validation = rng.choice([validation, f"t if t > {alpha()} else 1 - t"])
    return {
        "train": train,
        "validation": rng.choice([validation, validation, validation, None]),
        "hyperparameters": dict.fromkeys(hyperparameters, (0 if family in ("convex", "norm") else -1, 2)),
        "parameters": dict.fromkeys(thetas, (-2, 2)),
    }


def is_infimum(value, objective, constraints):
    """Whether a Real is the objective's infimum, to within 2^−40 from above; and whether it is attained."""
    constraints = list(constraints)
    exact = number(value, constraints)
    close = z3.RealVal(value.enclosure(41)[1] + Fraction(1, 2**41))
    attained = satisfiable(objective == exact, *constraints)
    right = not satisfiable(objective < exact, *constraints) and (
        attained or satisfiable(objective <= close, *constraints)
    )
    return right, attained


def check_loss(keywords, alpha, training, loss):
    """Assert that `training` is inf f and that `loss` is the loss, or None exactly if there is no minimiser."""
    constraints = []
    values = {name: number(value, constraints) for name, value in alpha.items()}
    for name, (low, high) in keywords["parameters"].items():
        constraints += [z3.Real(name) >= low, z3.Real(name) <= high]
    train = term(keywords["train"], values, constraints)
    right, attained = is_infimum(training, train, constraints)
    assert right
    if keywords["validation"] is None:
        assert loss == training
    elif not attained:
        assert loss is None
    else:
        constraints.append(train == number(training, constraints))
        assert is_infimum(loss, term(keywords["validation"], values, constraints), constraints)[0]
    return attained


def check_convex_loss(keywords, alpha, training, loss):
    """The same for one norm, which is beyond z3: a smooth solve, or else the kink at zero."""

    def objective(text):
        values = {name: float(value) for name, value in alpha.items()} | {"norm": math.hypot}
        return lambda theta: eval(text, values | dict(zip(keywords["parameters"], theta, strict=True)))

    train, box = objective(keywords["train"]), list(keywords["parameters"].values())
    starts = ([1, 1], [-1, 1], [1, -1], [-1, -1])
    ends = [minimize(train, x, bounds=box, jac="3-point", tol=1e-14).x for x in starts]
    theta = min([[0, 0], *ends], key=train)
    assert abs(train(theta) - float(training)) < 1e-8
    assert abs(objective(keywords["validation"] or keywords["train"])(theta) - float(loss)) < 1e-4
    return True
