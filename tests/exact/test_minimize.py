import math
import random
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import brentq

import certune as ct
from certune import exact, theory

LASSO = exact.Problem(
    train="(x*t - y)**2 + a*abs(t)",
    validation="(u*t - v)**2",
    hyperparameters={"a": (0.01, 4)},
    parameters={"t": None},
)


def lasso_rows(count, seed):
    rng = random.Random(seed)

    def row():
        t, x, u = rng.gauss(0, 0.8), rng.uniform(0.5, 1.5), rng.uniform(0.5, 1.5)
        return {"x": x, "y": x * t + rng.gauss(0, 0.6), "u": u, "v": u * t + rng.gauss(0, 0.2)}

    return [{name: round(value, 2) for name, value in row().items()} for _ in range(count)]


def lasso_losses(rows, alphas):
    """By soft thresholding: one row for each α."""
    x, y, u, v = (np.array([row[name] for row in rows]) for name in "xyuv")
    t = np.sign(x * y) * np.maximum(np.abs(x * y) - np.asarray(alphas)[:, None] / 2, 0) / x**2
    return (u * t - v) ** 2


def line(train, validation=None, a=(0, 1), t=(0, 0)):
    return exact.Problem(train=train, validation=validation, hyperparameters={"a": a}, parameters={"t": t})


def test_200_lassos_agree_with_the_closed_form_and_the_numerical_tuner():
    rows = lasso_rows(200, seed=0)
    best = LASSO.minimize(rows)
    alpha, loss = float(best.alpha["a"]), float(best.loss)
    assert (best.attained, best.exact, best.certificate) == (True, True, None)
    assert lasso_losses(rows, [alpha]).mean() == pytest.approx(loss, rel=1e-13)
    assert lasso_losses(rows, np.linspace(0.01, 4, 8001)).mean(axis=1).min() >= loss

    x, y, u, v = (np.array([row[name] for row in rows])[:, None] for name in "xyuv")
    data = ct.Instances.from_arrays(x[..., None], y, u[..., None], v)
    objective = ct.Objective(ct.GroupLasso(intercept=False, scale=False), data, threads=1)
    assert objective([alpha]).loss == pytest.approx(loss, rel=1e-9)
    # The tuner's search is local, and the mean of 200 kinked losses has shallow dips.
    assert loss - 1e-9 <= ct.minimize(objective, bounds=(0.01, 4)).loss <= loss * (1 + 1e-3)


def test_a_sum_of_rational_functions():
    ridge = line("(x*t - y)**2 + a*t**2", "(u*t - v)**2", a=(0, 8), t=(-20, 20))
    rows = lasso_rows(12, seed=1)
    x, y, u, v = (np.array([row[name] for row in rows]) for name in "xyuv")
    expected = brentq(
        lambda a: ((u * x * y / (x**2 + a) - v) * u * x * y / (x**2 + a) ** 2).sum(), 0, 8, xtol=1e-14
    )
    assert float(ridge.minimize(rows).alpha["a"]) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_a_sum_of_algebraic_functions(count):
    # The loss is a/4 − √(a + c).
    problem = line("(t**2 - a - c)**2", "a/4 - t", a=(0, 8), t=(0, 9))
    shifts = [Fraction(k + 1, 3) for k in range(count)]
    expected = brentq(lambda a: sum(1 / 4 - 0.5 / math.sqrt(a + c) for c in shifts), 0, 8, xtol=1e-14)
    best = problem.minimize([{"c": c} for c in shifts], loss_range=(-4, 4))
    assert (best.exact, best.attained) == (True, True)
    assert float(best.alpha["a"]) == pytest.approx(expected, rel=1e-12)
    assert float(best.loss) == pytest.approx(
        np.mean([expected / 4 - math.sqrt(expected + c) for c in shifts])
    )
    assert float(best.certificate.alpha["a"]) == pytest.approx(expected, abs=1e-3)
    losses = [problem.loss(best.alpha, {"c": c}) for c in shifts]
    assert np.mean([float(loss) for loss in losses]) == pytest.approx(float(best.loss), rel=1e-14)
    if count == 8:
        assert float(LASSO.loss(best.alpha, {"x": 1, "y": 4, "u": 1, "v": 0})) == pytest.approx(
            (4 - expected / 2) ** 2
        )
    bounded = problem.minimize([{"c": c} for c in shifts], gap=0.02)
    assert bounded.lower <= best.loss <= bounded.loss <= bounded.lower + Fraction(1, 50)


def test_a_sum_of_algebraic_functions_that_is_constant():
    rows = [{"s": s} for s in (1, 1, -1, -1)]
    best = line("(t**2 - a - 1)**2", "s*t", t=(0, 2)).minimize(rows)
    assert (best.loss, best.attained) == (0, True)


@pytest.mark.parametrize(
    ("train", "alpha", "loss", "approach"),
    [
        ("a if a > 1/3 else 1", Fraction(1, 3), Fraction(1, 3), "above"),
        ("a if a >= 1/3 else 1", Fraction(1, 3), Fraction(1, 3), None),
        ("-a if a < 1 else 0", 1, -1, "below"),
        ("0 if a == 1/7 else 1", Fraction(1, 7), 0, None),
        ("1 if a == 0 else min(a, 1 - a)", 1, 0, None),  # the limit at 0 ties with the value at 1
    ],
)
def test_whether_the_infimum_is_attained(train, alpha, loss, approach):
    problem = line(train)
    best = problem.minimize([{}], loss_range=(-1, 1))
    assert (best.alpha["a"], best.loss, best.attained, best.approach) == (
        alpha,
        loss,
        approach is None,
        approach,
    )
    # A certificate is about a point that exists.
    assert 0 <= problem.loss(best.certificate.alpha) - loss < 1e-8


def test_a_certified_gap_for_two_penalties():
    problem = exact.Problem(
        train="(s - x)**2 + (t - y)**2 + a*s**2 + b*abs(t)",
        validation="(s - 1/2)**2 + (t - 1)**2",
        hyperparameters={"a": (0, 4), "b": (0, 4)},
        parameters={"s": None, "t": None},
    )
    rows = [{"x": 1, "y": 2}, {"x": 2, "y": "4/3"}]
    # Each coordinate is a least-squares problem of its own: 1/(1 + a) = 3/10 and b/2 = 2/3.
    truth = Fraction(1, 40) + Fraction(1, 9)
    best = problem.minimize(rows, gap=1e-6)
    assert (best.exact, best.closed, best.attained) == (False, True, None)
    assert best.lower <= truth <= best.loss <= best.lower + Fraction(1, 10**6)
    assert best.loss == sum(problem.loss(best.alpha, row) for row in rows) / 2


def test_a_gap_finds_a_tie_at_a_round_number():
    problem = exact.Problem(
        train="(3*a - 1)**2*t**2",
        validation="(t - 1)**2 + (b - 1/5)**2",
        hyperparameters={"a": (0, 1), "b": (0, 1)},
        parameters={"t": (-1, 1)},
    )
    best = problem.minimize([{}])
    assert (best.closed, best.alpha["a"]) == (True, Fraction(1, 3))


def test_a_gap_that_cannot_close_says_so():
    best = line("0 if a**2 == 1/2 else 1").minimize([{}], gap=0.1)
    assert (best.lower, best.loss, best.closed) == (0, 1, False)


@pytest.mark.parametrize(
    ("train", "validation", "least"),
    [
        ("(t**2 - a - b - 1)**2", "a - b/4 - t", -1 / 4 - math.sqrt(2)),  # algebraic
        ("(a + b)*t**2 - 2*a*t", "(t - 1/2)**2 + a + 1", 1),  # a pole at the corner
    ],
)
def test_gaps_where_tangent_planes_do_not_apply(train, validation, least):
    problem = exact.Problem(
        train=train,
        validation=validation,
        hyperparameters={"a": (0, 1), "b": (0, 1)},
        parameters={"t": (0, 2)},
    )
    best = problem.minimize([{}], gap=0.1)
    assert best.closed
    assert best.lower <= least <= float(best.loss) + 1e-15 <= best.lower + 0.1 + 1e-15


def test_the_uniform_statement_for_a_negative_loss():
    problem = line("t**2 - 2*y*t + a*t**2", t=(-1, 1))
    rows = [{"y": Fraction(k % 10, 10)} for k in range(150)]
    best = problem.minimize(rows, loss_range=(-1, 0), delta=0.1)
    uniform = best.certificate.uniform
    complexity = math.sqrt(2 * theory.log_growth(problem.structure, 150) / 150)
    assert best.loss == Fraction(-57, 200)
    assert uniform.risk.bound == pytest.approx(-0.285 + complexity + math.sqrt(math.log(10) / 300))
    assert uniform.excess.bound == pytest.approx(complexity + math.sqrt(2 * math.log(10) / 150))
    assert (uniform.risk.status, uniform.excess.status, uniform.risk.draws) == ("vacuous", "certified", 150)
    assert best.certificate.risk.status == "not_made"


def test_two_quantifier_blocks_get_a_uniform_statement_that_says_nothing_on_three_instances():
    found = LASSO.minimize(lasso_rows(3, 0), loss_range=(0, 1), held_out=lasso_rows(9, 1)).certificate
    assert (found.uniform.risk.status, found.risk.status) == ("vacuous", "certified")
    assert found.uniform.risk.bound >= 1


def test_losses_are_clipped_before_the_mean():
    problem, rows = line("w*(a - c)**2"), [{"w": 100, "c": 0}, {"w": 1, "c": 1}, {"w": 1, "c": 1}]
    assert problem.minimize(rows).alpha["a"] == Fraction(1, 51)
    best = problem.minimize(rows, loss_range=(0, 1))
    assert (best.alpha["a"], best.loss) == (1, Fraction(1, 3))


def test_held_out_statements_match_the_bound_on_a_fine_grid():
    from certune._confidence import lower_confidence_bound

    tuning, held_out = lasso_rows(4, 5), lasso_rows(40, 6)
    best = LASSO.minimize(tuning, loss_range=(0, 2), held_out=held_out, baseline={"a": 4})
    tuned, baseline = np.minimum(lasso_losses(held_out, [float(best.alpha["a"]), 4]), 2)
    found = best.certificate
    assert found.risk.bound == pytest.approx(-lower_confidence_bound(-tuned, -2, 0.05))
    assert found.gain.bound == pytest.approx(lower_confidence_bound(baseline - tuned, -2, 0.05))
    grid = np.minimum(lasso_losses(held_out, np.linspace(0.01, 4, 200)), 2)
    regret = max(-lower_confidence_bound(losses - tuned, -2, 0.05) for losses in grid)
    assert regret <= found.regret.bound <= regret + 0.01


def test_statements_hold_on_a_known_population():
    # c is 0 or 1 with equal chance, so L(a) = (a − 1/2)² + 1/4 − 1.
    problem, rng, failures = line("(a - c)**2 - 1"), random.Random(0), np.zeros(3)
    for _ in range(10):
        rows = [{"c": rng.randint(0, 1)} for _ in range(23)]
        found = problem.minimize(
            rows[:3], loss_range=(-1, 0), held_out=rows[3:], baseline=[0], delta=0.1
        ).certificate
        regret = (float(found.alpha["a"]) - 0.5) ** 2
        failures += [
            found.risk.bound < regret - 0.75,
            found.gain.bound > 0.25 - regret,
            found.regret.bound < regret,
        ]
    assert failures.max() <= 1


def test_a_gain_that_is_not_shown_is_vacuous():
    bowl = exact.Problem(train="(a - x)**2 + t**2", hyperparameters={"a": (0, 1)}, parameters={"t": (0, 1)})

    def gain(baseline):
        found = bowl.minimize(
            [{"x": 0}], loss_range=(0, 1), held_out=[{"x": 0}] * 30, baseline={"a": baseline}
        )
        return found.certificate.gain.status, found.certificate.gain.bound > 0

    assert (gain(1), gain("1/10")) == (("certified", True), ("vacuous", False))
