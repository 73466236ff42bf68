"""Run a function on symbols once for each of its branches, and collect what it tests."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

from flint import fmpq_mpoly_ctx

from certune._errors import InputError
from certune.theory._opaque import Refusal
from certune.theory._symbols import Symbol

_MOST_COMPARISONS = 100_000
_NOT_REPEATABLE = "The function did not repeat itself on the same input. Remove its randomness or its state."

# One end of an interval: a number, and −1, 0 or 1 for just below it, at it, or just above it.
_End = tuple[Any, int]


class Explorer:
    """Depth-first search by replay: each run repeats an earlier one up to a test, then answers otherwise."""

    def __init__(self, hyperparameters: int, data: int, max_branches: int) -> None:
        self.degree = 1
        self.branches = 0
        self.predicates: dict[str, None] = {}
        self._hyperparameters, self._data, self._max_branches = hyperparameters, data, max_branches
        self._fault: str | None = None
        self._path: list[tuple[str, bool]] = []
        self._start_run()

    def explore(self, function: Callable[..., Any]) -> None:
        names = [f"alpha[{i}]" for i in range(self._hyperparameters)]
        names += [f"data[{i}]" for i in range(self._data)]
        ring = fmpq_mpoly_ctx.get(names, "deglex")
        inputs = tuple(Symbol(variable, ring.constant(1), self) for variable in ring.gens())
        alpha, data = inputs[: self._hyperparameters], inputs[self._hyperparameters :]
        arguments = (alpha, data) if data else (alpha,)
        while True:
            loss = self._run(function, arguments)
            # Replay exposes a function that changes between runs, but the first branch has no earlier run.
            if self.branches == 0 and self._run(function, arguments) != loss:
                raise InputError(_NOT_REPEATABLE)
            if loss is not None:
                self.predicates[f"{loss} >= tau"] = None
            self.branches += 1
            while self._path and not self._path[-1][1]:
                self._path.pop()
            if not self._path:
                return
            if self.branches >= self._max_branches:
                raise InputError(self._too_many_branches())
            self._path[-1] = (self._path[-1][0], False)

    def record(self, value: Symbol) -> None:
        self.degree = max(self.degree, self._degree_in_alpha(value))

    def nonnegative(self, value: Symbol) -> bool:
        self._comparisons += 1
        if self._comparisons > _MOST_COMPARISONS:
            self.refuse(f"One branch makes over {_MOST_COMPARISONS:,} comparisons. Bound its loops.")
        numerator, denominator = value.numerator, value.denominator
        if numerator.is_constant() and denominator.is_one():
            return bool(numerator.is_zero() or numerator.leading_coefficient() > 0)
        # Write the test as form ≥ level or form ≤ level, so that tests of one form can settle each other.
        scale = numerator.leading_coefficient()
        numerator = numerator / scale
        level = -numerator[(0,) * numerator.context().nvars()] if denominator.is_one() else 0
        form = Symbol(numerator + level, denominator, self).text()
        test = f"{form} {'>=' if scale > 0 else '<='} {level}"
        if self._degree_in_alpha(value):
            self.predicates[test] = None
        if scale > 0:
            return self._reaches(form, (level, 0), (level, -1), test)
        return not self._reaches(form, (level, 1), (level, 0), test)

    def refuse(self, reason: str) -> NoReturn:
        self._fault = self._fault or reason
        raise Refusal

    def _reaches(self, form: str, above: _End, below: _End, test: str) -> bool:
        """Whether `form` is at `above` or higher on this branch. Otherwise it is at `below` or lower."""
        low, high = self._intervals.get(form, (None, None))
        if low is not None and low >= above:
            return True
        if high is not None and high <= below:
            return False
        if self._depth == len(self._path):
            # Every open test on a path leaves another branch behind.
            if self._depth >= self._max_branches:
                self.refuse(self._too_many_branches())
            self._path.append((test, True))
        expected, outcome = self._path[self._depth]
        if expected != test:
            self.refuse(_NOT_REPEATABLE)
        self._depth += 1
        self._intervals[form] = (above, high) if outcome else (low, below)
        return outcome

    def _start_run(self) -> None:
        self._depth = self._comparisons = 0
        self._intervals: dict[str, tuple[_End | None, _End | None]] = {}

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> str | None:
        """The text of the value returned, if it depends on α."""
        self._start_run()
        try:
            result = function(*arguments)
        except Refusal:
            raise InputError(self._fault) from None
        except Exception as error:
            raise InputError(
                self._fault
                or f"On symbolic inputs the function raised {error!r}. It must take "
                f"{'(alpha, data)' if self._data else '(alpha)'}, use only + − × ÷ and comparisons, "
                "and return on every branch."
            ) from error
        if self._fault or self._depth < len(self._path):
            raise InputError(self._fault or _NOT_REPEATABLE)
        if isinstance(result, Symbol):
            return result.text() if self._degree_in_alpha(result) else None
        if not isinstance(result, Real) or (isinstance(result, float) and math.isnan(result)):
            raise InputError(f"On one branch the function returned {result!r}. Return one number, the loss.")
        return None

    def _degree_in_alpha(self, value: Symbol) -> int:
        parts = (value.numerator, value.denominator)
        if not self._data:
            return max(int(part.total_degree()) for part in parts)
        return max(int(sum(powers[: self._hyperparameters])) for part in parts for powers in part.monoms())

    def _too_many_branches(self) -> str:
        return (
            f"The function has more than {self._max_branches:,} branches. "
            "Bound its loops, or raise max_branches."
        )
