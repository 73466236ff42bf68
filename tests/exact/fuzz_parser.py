"""Feed the parser damaged text for a while: python tests/exact/fuzz_parser.py [SECONDS] [SEED].

It reports any error but a one-line InputError, any reading that disagrees with Python's, and slow inputs.
"""

import ast
import random
import re
import sys
import time
import warnings
from fractions import Fraction

from certune import InputError, exact

STARTS = [
    "(x*t - y)**2 + a*abs(t)",
    "max(0, 1 - x*t, a) + min(t, 0.25)/3",
    "t**2 if abs(t) <= 1e-1 and not a > x else 2*abs(t) - 1_0",
    "-1 < t**3 - a <= y or x != +2",
    "a*norm(t, x - 1) + (t - 1)**2",
]
WORDS = """
    x y t a 0 1 9 . , e E _ j + - * / ** // % ^ & | ~ @ < > = == != <= ( ) [ ] { } : ; ! ? ' " \\ # $ `
    abs( max( min( norm( **64 **-1 **0 1e999 1e-400 0x1F 0b1 0o7 00 1_ True None ... := f' b' *t
"""
KEYWORDS = [
    " if ",
    " else ",
    " and ",
    " or ",
    " not ",
    " in ",
    " is ",
    " for ",
    "lambda ",
    "await ",
    "yield ",
]
TOKENS = [*WORDS.split(), *KEYWORDS, *"\n\t\r\0\x0c\ud800\u00a0\ufeffα²−×≤٣ｘµ𝑥"]
SLOW = 4.0  # seconds for both readings; the longest texts allowed take about half of this


def damaged(rng):
    text = rng.choice(STARTS)
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        at, length, choice = rng.randrange(len(text) + 1), rng.randrange(4), rng.random()
        if choice < 0.6:
            text = text[:at] + rng.choice(TOKENS) + text[at + length // 2 :]
        elif choice < 0.7:
            text = text[:at] + text[at + length :]
        elif choice < 0.85:
            text = rng.choice(["({})**3", "abs({} - 1)", "({0})*({0})", "1 if {} else t"]).format(text)
        else:
            text = text[:at] + text[at : at + 2 * length] * rng.choice([2, 9, 70, 3000]) + text[at:]
    return text


def python_value(text, point):
    """Python's own reading, with every literal a Fraction."""
    text = " ".join(text.split())

    class Exactly(ast.NodeTransformer):
        def visit_Constant(self, node):
            digits = ast.get_source_segment(text, node) if isinstance(node.value, float) else int(node.value)
            return ast.Call(ast.Name("Fraction"), [ast.Constant(digits)], [])

    return eval(ast.unparse(Exactly().visit(ast.parse(text, mode="eval"))), {"Fraction": Fraction, **point})


def check(text, rng):
    """Raise if the parser mishandles the text. Returns how many readings it accepted."""
    point = {name: Fraction(rng.randint(-4, 4), 2) for name in "xyta"}
    plain = (
        len(text) < 150
        and "norm" not in text
        and not re.search(r"e[+-]?\d\d|\*\*\s*\d\w", text, re.IGNORECASE)
    )
    fixed = {name: (point[name],) * 2 for name in "at"}

    def as_objective():
        problem = exact.Problem(train=text, hyperparameters={"a": fixed["a"]}, parameters={"t": fixed["t"]})
        if plain and set(problem.data) <= set(point):
            return lambda: problem.loss([point["a"]], point) == python_value(text, point)
        return None

    def as_formula():
        exact.Formula(list(point), [], text)
        pinned = " and ".join(f"{name} == {value}" for name, value in point.items())
        if plain:
            sentence = exact.Formula([], [("exists", list(point))], f"{pinned} and ({text})")
            return lambda: bool(exact.decide(sentence)) == bool(python_value(text, point))
        return None

    accepted = 0
    for read in (as_objective, as_formula):
        try:
            agrees = read()
        except InputError as error:
            message = str(error)
            message.encode()
            if "\n" in message or len(message) > 400:
                raise AssertionError(f"The message is not one short line: {message[:200]}") from None
        else:
            accepted += 1
            assert agrees is None or agrees()
    return accepted


def main(seconds=120.0, seed=0):
    warnings.simplefilter("error")
    rng, started = random.Random(seed), time.process_time()
    tried = accepted = findings = 0
    while time.process_time() - started < seconds:
        text, before, tried = damaged(rng), time.process_time(), tried + 1
        try:
            accepted += check(text, rng)
            assert time.process_time() - before < SLOW, "slow"
        except Exception as error:
            findings += 1
            print(
                f"{type(error).__name__}: {ascii(str(error))[:100]}  <-  {len(text)} {ascii(text)[:200]}",
                flush=True,
            )
    print(f"{tried:,} texts, {accepted:,} readings accepted, {findings} findings")
    sys.exit(findings > 0)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
