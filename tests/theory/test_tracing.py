import contextlib
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from certune import InputError, theory


def elastic_net(alpha, data):
    x, y, u, v = data
    if x * y > alpha[0] / 2:
        theta = (x * y - alpha[0] / 2) / (x * x + alpha[1])
    elif x * y < -alpha[0] / 2:
        theta = (x * y + alpha[0] / 2) / (x * x + alpha[1])
    else:
        theta = 0
    return (u * theta - v) ** 2


def test_elastic_net():
    found = theory.trace(elastic_net, hyperparameters=2, data=4)
    # Two tests, and two losses that depend on α. The third loss, v², does not.
    assert (found.degree, len(found.predicates), found.branches) == (2, 4, 3)
    assert found.structure == theory.Algorithm(2, predicates=4, degree=2)
    count = lambda n: 2 * (2 * math.e * n * 4 * 4 / 2) ** 2  # noqa: E731
    assert count(found.pdim_bound + 1) < 2 ** (found.pdim_bound + 1)
    assert count(found.pdim_bound) >= 2**found.pdim_bound


def test_the_reported_predicates_decide_the_label():
    found = theory.trace(elastic_net, hyperparameters=2, data=4)
    tests = [compile(text.replace("^", "**"), "predicate", "eval") for text in found.predicates]
    random = np.random.default_rng(0)
    both_labels = 0
    for data in random.normal(size=(20, 4)).tolist():
        alphas = random.uniform(0, 2, size=(100, 2)).tolist()
        tau = 1.0001 * float(np.median([elastic_net(alpha, data) for alpha in alphas]))
        labels = {}
        for alpha in alphas:
            signs = tuple(eval(test, {"alpha": alpha, "data": data, "tau": tau}) for test in tests)
            label = elastic_net(alpha, data) >= tau
            assert labels.setdefault(signs, label) == label
        both_labels += len(set(labels.values())) == 2
    assert both_labels >= 10


def running_minimum(alpha):
    best = math.inf
    for value in alpha:
        if value < best:
            best = value
    return best


@pytest.mark.parametrize(
    ("function", "p", "degree", "predicates", "branches"),
    [
        (lambda a: 3, 1, 1, 0, 1),
        (lambda a: a[0] ** 5 >= 2, 1, 5, 1, 2),
        (lambda a: a[0] ** -2.0 + Fraction(1, 3), 1, 2, 1, 1),
        (lambda a: 1 / a[0] + 1 / a[1] + 1 / a[2], 3, 3, 1, 1),
        (lambda a: a[0] / a[1] * a[1] / a[0], 2, 1, 0, 1),
        (lambda a: a[0] == 1, 1, 1, 2, 3),
        (lambda a: a[0] != 1, 1, 1, 2, 3),
        (lambda a: 1 if a[0] else 0, 1, 1, 2, 3),
        (lambda a: (a[0] >= 1) + (2 * a[0] >= 2) + (-a[0] > -1), 1, 1, 1, 2),
        (lambda a: sum(a[0] > k for k in range(20)), 1, 1, 20, 21),
        (lambda a: abs(a[0] - a[1]), 2, 1, 3, 2),
        (running_minimum, 3, 1, 6, 4),
        (lambda a: np.array([0.5, 2.0]) @ np.array(a) * np.float64(3) - np.int64(1), 2, 1, 1, 1),
    ],
)
def test_counts(function, p, degree, predicates, branches):
    found = theory.trace(function, hyperparameters=p)
    assert (found.degree, len(found.predicates), found.branches) == (degree, predicates, branches)


def test_every_outcome_of_real_inputs_is_explored():
    def outcome(a):
        return (a[0] < 1, a[0] <= 1, 2 - a[0] > 0, a[0] == 2, 3 * a[0] >= 6, a[0] != 1, -a[0] >= 0)

    traced = set()
    theory.trace(lambda a: traced.add(outcome(a)) or 0, hyperparameters=1)
    assert traced == {outcome([Fraction(k, 2)]) for k in range(-2, 7)}


def test_tests_of_the_data_alone_branch_but_cost_nothing():
    found = theory.trace(lambda a, x: a[0] * x[0] ** 9 if x[0] > x[1] else a[0], hyperparameters=1, data=2)
    assert (found.degree, len(found.predicates), found.branches) == (1, 2, 2)


def swallowing(alpha):
    with contextlib.suppress(BaseException):
        return math.exp(alpha[0])
    return 0


def endless(alpha):
    x = alpha[0]
    while x > 0:
        x -= 1
    return x


def changing():
    calls = itertools.count()
    return lambda alpha: alpha[0] * next(calls)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: math.sqrt(a[0]), "needs a float"),
        (lambda a: np.exp(a[0]), "exact.pieces"),
        (lambda a: np.sin(a[0]), "raised TypeError"),
        (lambda a: a[0] ** 0.5, "not a whole number"),
        (lambda a: a[0] ** a[0], "not a whole number"),
        (lambda a: 3 / 2 ** a[0], "variable exponent.*exact.pieces"),
        (lambda a: round(a[0]), "rounds"),
        (lambda a: a[0] % 2, "uses // or %"),
        (lambda a: a[0] in {1, 2}, "as a key"),
        (lambda a: a[0] + math.inf, "finite numbers"),
        (lambda a: 1 / (a[0] - a[0]), "always zero"),
        (lambda a: a[0] if a[0] > 0 else None, "returned None"),
        (lambda a: a[5], "IndexError"),
        (lambda a, x: a[0], r"must take \(alpha\)"),
        (lambda a: (a[0] + 1) ** 5_000, "too large to trace"),
        (swallowing, "needs a float"),
        (endless, "more than 1,000 branches"),
        (changing(), "did not repeat"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(InputError, match=message):
        theory.trace(function, hyperparameters=1)


def test_the_limit_on_branches_is_exact():
    def signs(alpha):
        return sum(value >= 0 for value in alpha)

    assert theory.trace(signs, hyperparameters=4, max_branches=16).branches == 16
    with pytest.raises(InputError, match="more than 15 branches"):
        theory.trace(signs, hyperparameters=4, max_branches=15)
