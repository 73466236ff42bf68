"""A syntax tree to cases and conditions. Only the forms named here have a meaning."""

import ast
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from certune._algebra.budget import tick
from certune._algebra.conditions import Condition, all_of, any_of, atom, junction, negation, polynomials_in
from certune._algebra.polynomials import Monic, Poly, Ring, constant_of, height, names_of
from certune._errors import InputError, unknown_name
from certune.exact import _limits
from certune.exact._cases import Case, Function, Guard, Outline, both, condition_of, outcomes, sides
from certune.exact._real import read_rational
from certune.exact._syntax import FUNCTIONS, Syntax

_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!=", ast.GtE: ">=", ast.Gt: ">"}
_MOST_TERM_PRODUCTS = 5_000_000


class Norms:
    """Each distinct `norm(...)` takes one of the ring's spare variables."""

    def __init__(self, spare: Iterable[int]) -> None:
        self.spare = list(spare)
        self.arguments: dict[int, tuple[Poly, ...]] = {}

    def variable(self, arguments: tuple[Poly, ...]) -> int:
        for variable, known in self.arguments.items():
            if known == arguments:
                return variable
        if len(self.arguments) == len(self.spare):
            raise InputError(
                f"There are more than {len(self.spare)} norms, and each is a variable. Use fewer."
            )
        variable = self.spare[len(self.arguments)]
        self.arguments[variable] = arguments
        return variable


class Reader:
    def __init__(self, syntax: Syntax, ring: Ring, norms: Norms | None = None) -> None:
        self._syntax = syntax
        self._ring = ring
        self._norms = norms
        self._variables = dict(zip(names_of(ring), ring.gens(), strict=True))
        self._tested: set[Monic] = set()
        self._atoms = self._steps = 0
        for name in syntax.names:
            if name not in self._variables:
                known = [known for known in self._variables if not known.startswith("_")]
                if not known:
                    raise InputError(f"There is no variable {name!r}. Declare it.")
                raise unknown_name("variable", name, known)

    def function(self) -> Function:
        return Function(self._value(self._syntax.tree, 0), [], frozenset(self._tested))

    def polynomial(self) -> Poly:
        return self._plain(self._syntax.tree, 0, "which must be a polynomial, without cases.")

    def condition(self) -> Condition:
        return self._condition(self._syntax.tree, 0)

    def summands(self) -> list[Poly]:
        """The outermost terms of a function that has one case."""
        node, found = self._syntax.tree, []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            found.append(node.right)
            node = node.left
        return [case.value for term in (node, *found) for case in self._value(term, 1)]

    def outline(self, variables: Sequence[int]) -> Outline:
        """Sums and products are not expanded, so twenty absolute values do not make 2^20 cases."""
        return self._outline(self._syntax.tree, variables, 0)

    def _outline(self, node: ast.expr, variables: Sequence[int], depth: int) -> Outline:
        depth, steps = self._deeper(depth), []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div):
            steps.append(node)
            node = node.left
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd | ast.USub):
            found = self._outline(node.operand, variables, depth)
        else:
            found = Outline.of(Function(self._value(node, depth), [], frozenset()), variables)
        for step in reversed(steps):
            if isinstance(step.op, ast.Div):
                self._reciprocal(self._value(step.right, depth), step)  # only to refuse a variable or zero
            other = self._outline(step.right, variables, depth)
            degrees = found.degree, other.degree
            degree = sum(degrees) if isinstance(step.op, ast.Mult) else max(degrees)
            found = Outline(list(dict.fromkeys(found.boundaries + other.boundaries)), degree)
        return found

    def _too_much(self, what: str, limit: int) -> InputError:
        return InputError(f"{self._syntax.what} is past the limit of {limit:,} on {what}. Simplify it.")

    def _spend(self, steps: int) -> None:
        """Each limit can be respected by an expression that still takes minutes to expand."""
        self._steps += steps
        if self._steps > _limits.STEPS:
            raise self._too_much("the steps of its expansion", _limits.STEPS)

    def _both(self, first: Guard, second: Guard) -> Guard | None:
        self._spend(2 + len(first) + len(second))
        return both(first, second)

    def _deeper(self, depth: int) -> int:
        if depth >= _limits.NESTING:
            raise self._too_much("nesting", _limits.NESTING)
        return depth + 1

    def _condition(self, node: ast.expr, depth: int) -> Condition:
        depth = self._deeper(depth)
        match node:
            case ast.Constant(bool(truth)):
                return truth
            case ast.BoolOp(connective, parts):
                return junction(isinstance(connective, ast.And), [self._condition(p, depth) for p in parts])
            case ast.UnaryOp(ast.Not(), operand):
                return negation(self._condition(operand, depth))
            case ast.Compare(first, tests, rest) if all(type(test) in _RELATIONS for test in tests):
                values = pairwise([self._value(part, depth) for part in (first, *rest)])
                return all_of(
                    [self._compare(*pair, _RELATIONS[type(t)]) for t, pair in zip(tests, values, strict=True)]
                )
        raise self._syntax.fault(
            node, "which is not a condition. Use < <= == != >= >, joined by and, or and not."
        )

    def _compare(self, left: list[Case], right: list[Case], relation: str) -> Condition:
        cases = self._combine(left, right, operator.sub)
        self._atoms += sum(len(case.guard) + len(case.value) for case in cases)
        if self._atoms > _limits.TERMS:
            raise self._too_much("expanded terms", _limits.TERMS)
        return any_of(all_of([condition_of(case.guard), atom(case.value, relation)]) for case in cases)

    def _value(self, node: ast.expr, depth: int) -> list[Case]:
        depth = self._deeper(depth)
        match node:
            case ast.Constant(value) if type(value) in (int, float):
                # A float literal is read from its digits, never from the float that Python made of them.
                exact = value if type(value) is int else self._syntax.segment(node).replace("_", "")
                return [Case({}, self._ring.constant(read_rational(exact, "A number in the text")))]
            case ast.Name(name):
                return [Case({}, self._variables[name])]
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._value(operand, depth)
            case ast.UnaryOp(ast.USub(), operand):
                return [Case(guard, -value) for guard, value in self._value(operand, depth)]
            case ast.BinOp():
                return self._chain(node, depth)
            case ast.IfExp(test, then, otherwise):
                condition = self._condition(test, depth)
                self._tested.update(polynomials_in(condition))
                branches = {True: self._value(then, depth), False: self._value(otherwise, depth)}
                return self._collect(
                    Case(joint, case.value)
                    for guard, truth in outcomes(condition)
                    for case in branches[truth]
                    if (joint := self._both(guard, case.guard)) is not None
                )
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
                return self._call(node, name, arguments, depth)
            case ast.Call():
                raise self._syntax.fault(
                    node, "but the only functions are abs, max, min and norm. Write products with *."
                )
            case ast.Compare() | ast.BoolOp():
                raise self._syntax.fault(
                    node, "a condition where a number belongs. Use A if CONDITION else B."
                )
        raise self._syntax.fault(node, "which is not arithmetic. Use numbers, variables and + - * / **.")

    def _chain(self, last: ast.BinOp, depth: int) -> list[Case]:
        """a + b + c + … leans left in the tree; a loop keeps a long sum from counting as deep nesting."""
        steps = [last]
        while isinstance(steps[-1].left, ast.BinOp):
            steps.append(steps[-1].left)
        cases = self._value(steps[-1].left, depth)
        for step in reversed(steps):
            if isinstance(step.op, ast.Add | ast.Sub):
                action = operator.add if isinstance(step.op, ast.Add) else operator.sub
                cases = self._combine(cases, self._value(step.right, depth), action)
                # Fractions swell as they are added, and every case has the same terms added to it.
                self._spend(len(cases[0].value) // 4)
                if height(cases[0].value) > _limits.COEFFICIENT_BITS:
                    raise self._too_much("the bits of a coefficient", _limits.COEFFICIENT_BITS)
            elif isinstance(step.op, ast.Mult):
                cases = self._combine(cases, self._value(step.right, depth), self._multiply)
            elif isinstance(step.op, ast.Div):
                cases = self._combine(
                    cases, self._reciprocal(self._value(step.right, depth), step), self._multiply
                )
            elif isinstance(step.op, ast.Pow):
                cases = self._power(cases, step, depth)
            elif isinstance(step.op, ast.BitXor):
                raise self._syntax.fault(step, "but ^ is not a power in Python. Write **.")
            else:
                raise self._syntax.fault(step, "but the only operators are + - * / **.")
        return cases

    def _reciprocal(self, cases: list[Case], node: ast.expr) -> list[Case]:
        if not all(value.is_constant() for _, value in cases):
            raise self._syntax.fault(node, "which divides by a variable. Multiply through instead.")
        if any(value.is_zero() for _, value in cases):
            raise self._syntax.fault(node, "which divides by zero.")
        return [Case(guard, self._ring.constant(1 / constant_of(value))) for guard, value in cases]

    def _power(self, cases: list[Case], node: ast.BinOp, depth: int) -> list[Case]:
        given = self._plain(node.right, depth, "an exponent that is not a whole number.")
        exponent = constant_of(given)
        if not given.is_constant() or exponent.q != 1:
            raise self._syntax.fault(
                node, "whose exponent is not a whole number. For a Euclidean norm write norm(x, y)."
            )
        if abs(exponent) > _limits.DEGREE:
            raise self._syntax.fault(
                node, f"whose exponent is above the limit of {_limits.DEGREE}. Lower it."
            )
        base = self._reciprocal(cases, node) if exponent < 0 else cases
        powers = [Case(guard, self._ring.constant(1)) for guard, _ in base]
        for _ in range(abs(int(exponent.p))):
            powers = self._collect(
                Case(guard, self._multiply(power, case.value))
                for (guard, power), case in zip(powers, base, strict=True)
            )
        return powers

    def _multiply(self, left: Poly, right: Poly) -> Poly:
        if left.total_degree() + right.total_degree() > _limits.DEGREE:
            raise self._too_much("the degree", _limits.DEGREE)
        bits = height(left) + height(right)
        if bits > _limits.COEFFICIENT_BITS:
            raise self._too_much("the bits of a coefficient", _limits.COEFFICIENT_BITS)
        if len(left) * len(right) * (1 + bits // 64) > _MOST_TERM_PRODUCTS:
            raise self._too_much("expanded terms", _limits.TERMS)
        self._spend(len(left) + len(right) + len(left) * len(right) * (1 + bits // 64) // 32)
        return left * right

    def _plain(self, node: ast.expr, depth: int, otherwise: str) -> Poly:
        cases = self._value(node, depth)
        if len(cases) > 1:
            raise self._syntax.fault(node, otherwise)
        return cases[0].value

    def _call(self, node: ast.expr, name: str, arguments: Sequence[ast.expr], depth: int) -> list[Case]:
        if name == "norm":
            return self._norm(node, arguments, depth)
        if len(arguments) != 1 if name == "abs" else len(arguments) < 2:
            raise self._syntax.fault(node, "but abs takes one argument, and max and min two or more.")
        cases = self._value(arguments[0], depth)
        if name == "abs":
            return self._collect(
                Case(part, value if upper else -value)
                for guard, value in cases
                for part, upper in sides(guard, value)
            )
        for argument in arguments[1:]:
            cases = self._collect(self._extremes(cases, self._value(argument, depth), name == "max"))
        return cases

    def _extremes(self, left: list[Case], right: list[Case], largest: bool) -> Iterator[Case]:
        for one in left:
            for other in right:
                if (guard := self._both(one.guard, other.guard)) is not None:
                    for part, upper in sides(guard, one.value - other.value):
                        yield Case(part, one.value if upper is largest else other.value)

    def _norm(self, node: ast.expr, arguments: Sequence[ast.expr], depth: int) -> list[Case]:
        if self._norms is None:
            raise self._syntax.fault(
                node, "but only a Problem lifts norms. Add a variable n with n >= 0 and n**2 == x**2 + y**2."
            )
        remedy = "but norm takes one or more polynomials, without cases or norms of their own."
        parts = tuple(self._plain(argument, depth, remedy) for argument in arguments)
        if not parts or any(part.degrees()[index] > 0 for part in parts for index in self._norms.spare):
            raise self._syntax.fault(node, remedy)
        for part in parts:
            self._multiply(part, part)  # the lifting squares it, so the limits apply to that
        return [Case({}, self._ring.gen(self._norms.variable(parts)))]

    def _combine(
        self, left: list[Case], right: list[Case], action: Callable[[Poly, Poly], Poly]
    ) -> list[Case]:
        return self._collect(
            Case(guard, action(one.value, other.value))
            for one in left
            for other in right
            if (guard := self._both(one.guard, other.guard)) is not None
        )

    def _collect(self, cases: Iterable[Case]) -> list[Case]:
        kept, terms = [], 0
        for case in cases:
            tick()
            self._spend(2 + len(case.value) // 16)
            kept.append(case)
            terms += len(case.value)
            if len(kept) > _limits.CASES:
                raise self._too_much("cases", _limits.CASES)
            if terms > _limits.TERMS:
                raise self._too_much("expanded terms", _limits.TERMS)
        return kept


def read_polynomials(texts: object, ring: Ring) -> list[Poly]:
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise InputError('Give the polynomials as a list, such as ["x*y - 1"].')
    return [Reader(Syntax(text, "A polynomial"), ring).polynomial() for text in texts]
