import random
from fractions import Fraction

import pytest
from exact.fuzz_parser import check, damaged, python_value
from hypothesis import given, settings
from hypothesis import strategies as st

from certune import InputError, exact

QUICK = settings(max_examples=80, derandomize=True, deadline=None, database=None)
NUMBERS = st.sampled_from(["0", "1", "2", "0.1", ".5", "3.", "2e-1", "1_0", "0x3"])
RELATIONS = st.sampled_from(["<", "<=", "==", "!=", ">=", ">"])


def grown(parts):
    def shaped(shape, *inner):
        return st.builds(shape.format, *inner)

    tests = shaped("({}) {} ({})", parts, RELATIONS, parts)
    tests |= shaped("not {} or {}", tests, tests) | shaped("{} {} ({})", tests, RELATIONS, parts)
    return st.one_of(
        *(
            shaped(shape, parts, parts)
            for shape in ("{} + {}", "{} - {}", "({})*{}", "max({}, {})", "min({}, {}, y)")
        ),
        *(shaped(shape, parts) for shape in ("-{}", "({})**2", "abs({})", "({})/0.3", "2**-1*{}")),
        shaped("({} if {} else {})", parts, tests, parts),
    )


EXPRESSIONS = st.recursive(NUMBERS | st.sampled_from(["x", "y"]), grown, max_leaves=7)
HALVES = st.integers(-3, 3).map(lambda k: Fraction(k, 2))


@QUICK
@given(EXPRESSIONS, HALVES, HALVES)
def test_an_expression_means_what_it_means_in_python(text, x, y):
    problem = exact.Problem(train=text, hyperparameters={"a": (0, 0)}, parameters={"x": (x, x)})
    assert problem.loss([0], {"y": y}) == python_value(text, {"x": x, "y": y})


@QUICK
@given(EXPRESSIONS, RELATIONS, EXPRESSIONS, HALVES, HALVES)
def test_a_comparison_means_what_it_means_in_python(left, relation, right, x, y):
    text = f"{left} {relation} {right}"
    sentence = exact.Formula([], [("exists", "x y")], f"x == {x} and y == {y} and {text}")
    assert bool(exact.decide(sentence)) == python_value(text, {"x": x, "y": y})


@QUICK
@given(st.text(max_size=12) | st.text("xt01.+-*/()<=, e", max_size=12))
def test_any_text_is_read_rightly_or_refused_in_one_line(text):
    check(text, random.Random(0))


def test_damaged_text_is_read_rightly_or_refused_in_one_line():
    rng = random.Random(0)
    assert 10 < sum(check(damaged(rng), rng) for _ in range(300)) < 300


def test_decimals_are_exact():
    assert exact.decide(
        exact.Formula([], [], "0.1 + 0.2 == 0.3 and 1.00000000000000000001 > 1 and 1e-400 > 0")
    )


def test_greek_names_line_breaks_and_long_sums():
    assert str(exact.decide(exact.Formula(["α"], [("exists", ["θ"])], "θ**2\n  + 0.5 <= α"))) == "α >= 1/2"
    assert str(exact.decide(exact.Formula("x", [], " + ".join(["x"] * 500) + " > 1"))) == "x > 1/500"


def test_text_is_never_run(tmp_path):
    mark = tmp_path / "mark"
    with pytest.raises(InputError, match="only functions"):
        exact.Formula("x", [], f"open({str(mark)!r}, 'w') > x")
    assert not mark.exists()


REFUSED = [
    ("x^2 > 0", r"Write \*\*"),
    ("2x > 0", r"\* for products"),
    ("x = 1", "== for equality"),
    ("x + 1", "not a condition"),
    ("(x > 0) + 1 > 0", "condition where a number belongs"),
    ("1/x > 0", "divides by a variable"),
    ("x/(1 - 1) > 0", "divides by zero"),
    ("x**0.5 > 0", "not a whole number"),
    ("2**x > 0", "not a whole number"),
    ("sqrt(x) > 0", "only functions"),
    ("x.real > 0", "not arithmetic"),
    ("norm(x, y) > 1", "only a Problem"),
    ("x > 0 # positive", "comment"),
    ("x**1000000000 > 0", "limit of 64"),
    ("9**9**9**9 > x", "limit of 64"),
    ("(x**64)**64 > 0", "degree"),
    ("((9**64)**64)**64 > x", "bits"),
    ("+".join(f"x/{10**900 + k}" for k in range(99)) + " > 0", "bits"),
    ("1e999999999 > x", "digits"),
    ("(x + y + z + w + 1)**64 > 0", "terms"),
    ("+".join(f"abs(x - {k})" for k in range(40)) + " > 0", "cases"),
    ("+".join(f"abs(x - {k})" for k in range(11)) + " + 1" * 900 + " > 0", "steps"),
    ("x" * 6000 + " > 0", "64 letters"),
    ("-" * 100 + "x > 0", "nesting"),
    ("-" * 100_000 + "x > 0", "nested too deeply"),
    ("(" * 5000 + "x" + ")" * 5000 + " > 0", "nested"),
    ("x" + " + x" * 60_000, "characters"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[text[:20] for text, _ in REFUSED])
def test_refusals_name_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        exact.Formula("x y z w", [], text)
