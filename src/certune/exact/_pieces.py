"""A Python function of one number, as its exact pieces."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from flint import arb, ctx

from certune._algebra.budget import Budget, BudgetError, spending, tick
from certune._algebra.exponentials import PRECISION, Sum, UndecidedError, rational
from certune._algebra.zeros import Zero
from certune._errors import InputError
from certune.exact._traced import Sweep, Traced
from certune.theory._opaque import Refusal

ROUNDING = 1e-9  # the share of a number that floating point may be off by
_SPOT_CHECKS = 16
_GOLDEN = (math.sqrt(5) - 1) / 2  # far from every simple fraction, where rounding could make a tie


class UntraceableError(InputError):
    """A function does something that the trace cannot follow, so nothing is known about its pieces."""


@dataclass(frozen=True, repr=False)
class Varying:
    """A piece that is not constant. It prints as a formula in x, and can be called."""

    form: Sum

    def __call__(self, x: float | Zero) -> float:
        with ctx.workprec(PRECISION):
            return float(self.form.ball(arb(x.number.low if isinstance(x, Zero) else rational(x))))

    def __repr__(self) -> str:
        return str(self.form)


Value = float | Varying


@dataclass(frozen=True)
class Pieces:
    """`values[i]` holds strictly between `edges[i]` and `edges[i + 1]`, and `at_edges[i]` at `edges[i]` itself."""

    exact_edges: tuple[Zero, ...] = field(repr=False)
    values: tuple[Value, ...]
    at_edges: tuple[float, ...]

    @property
    def edges(self) -> tuple[float, ...]:
        """The range's ends with the breaks between them, each as the nearest float."""
        return tuple(edge.nearest for edge in self.exact_edges)

    @property
    def breaks(self) -> tuple[float, ...]:
        """Where the function changes, if only at that very point."""
        return self.edges[1:-1]

    def __call__(self, x: float) -> float:
        low, high = self.exact_edges[0].nearest, self.exact_edges[-1].nearest
        if not isinstance(x, Real) or not low <= x <= high:
            raise InputError(f"These pieces cover {low:g} to {high:g}, and not {x!r}.")
        at = bisect_left(self.exact_edges, point := Zero.of(float(x)))
        if not self.exact_edges[at].compare(point):
            return self.at_edges[at]
        return value_at(self.values[at - 1], point)

    def __repr__(self) -> str:
        return f"Pieces(edges={self.edges}, values={self.values}, at_edges={self.at_edges})"


def value_at(value: Value, x: float | Zero) -> float:
    return value(x) if isinstance(value, Varying) else value


def pieces(
    function: Callable[[Any], Any], low: float, high: float, *, budget: Budget | None = None
) -> Pieces:
    """Find every piece of `function(x)` from `low` to `high`, both included.

    The function runs on a traced x, whose comparisons say how far the run stays the same. It may use arithmetic,
    `**`, comparisons, `np.exp`, `np.log` and `np.sqrt`, and so `sorted`, `min`, `max`, `heapq` and NumPy's object
    arrays. One that needs x as a float is refused.
    """
    if not callable(function):
        raise InputError(f"pieces needs a function of one number, not {function!r:.80}.")
    if not all(isinstance(end, Real) for end in (low, high)) or not -math.inf < low < high < math.inf:
        raise InputError(f"The range needs two finite numbers, the lower one first, not {(low, high)!r}.")
    with spending(budget, "tracing the function"):
        try:
            return _swept(function, Zero.of(float(low)), Zero.of(float(high)))
        except UndecidedError as error:
            raise UntraceableError(f"The function cannot be traced exactly: {error}. Simplify it.") from None


def _swept(function: Callable[[Any], Any], low: Zero, high: Zero) -> Pieces:
    sweep, span = Sweep(low, high), high.nearest - low.nearest
    spots = [low.nearest + span * (k + _GOLDEN) / _SPOT_CHECKS for k in range(_SPOT_CHECKS)]
    edges, at_edges = [low], [_on_float(function, low.nearest)]
    values: list[Value] = []
    while (start := edges[-1]) is not high:
        tick(1)
        value = _on_trace(function, sweep, start, False)
        end = sweep.end()
        left, right = start.nearest, end.nearest
        margin = ROUNDING * max(abs(left), abs(right), span * ROUNDING)
        for x in (left + (right - left) * _GOLDEN, *spots):
            if left + margin < x < right - margin:
                _require_same(value, function, x)
        if values and _is_seamless(values[-1], at_edges[-1], value, start):
            del edges[-1], at_edges[-1], values[-1]
        edges.append(end)
        values.append(value)
        # Where a user can ask for the break itself, what counts is what the function then does.
        at = _on_float(function, right) if end.is_float else _on_trace(function, sweep, end, True)
        at_edges.append(value_at(at, end))
    return Pieces(tuple(edges), tuple(values), tuple(at_edges))


def _is_seamless(left: Value, at: float, right: Value, edge: Zero) -> bool:
    if left != right:
        return False
    return math.isclose(at, left(edge), rel_tol=1e-13) if isinstance(left, Varying) else at == left


def _require_same(value: Value, function: Callable[[Any], Any], x: float) -> None:
    traced, plain = value_at(value, x), _on_float(function, x)
    size = 0.0
    if isinstance(value, Varying):  # terms that cancel leave their rounding behind
        size = sum(abs(Varying(Sum({m: c}))(x)) for m, c in value.form.terms.items())
    if not math.isclose(traced, plain, rel_tol=ROUNDING, abs_tol=ROUNDING * size):
        raise UntraceableError(
            f"At {x!r} the function returns {plain!r}, but {traced!r} when it is traced. It must repeat itself, and "
            "must not look at a value's type or leave ties to rounding. Give np.argsort kind='stable'."
        )


def _on_float(function: Callable[[Any], Any], x: float) -> float:
    try:
        result = function(x)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"At {x!r} the function raised {error!r}. Mend that, or narrow the range."
        ) from error
    return _plain(_unwrapped(result), f"At {x!r}")


def _on_trace(function: Callable[[Any], Any], sweep: Sweep, start: Zero, is_point: bool) -> Value:
    result, failure, sweep.is_running = None, None, True
    try:
        result = _unwrapped(function(sweep.begin(start, is_point)))
    except (Refusal, Exception) as error:
        failure = error
    finally:
        sweep.is_running = False
    if failure is None and sweep.fault is None and isinstance(result, Traced):
        return Varying(result.form) if result.form.varies else Varying(result.form)(0.0)
    where = f"{'At' if is_point else 'Just above'} {start.nearest!r}"
    if failure is None and sweep.fault is None:
        return _plain(result, where)
    if failure is not None and isinstance(failure.__cause__, BudgetError):
        raise failure.__cause__
    reason = sweep.fault or (
        f"On a traced number the function raised {failure!r}. If it works on floats, keep what depends on the "
        "hyperparameter in Python's numbers and in arrays of dtype=object, and out of compiled libraries."
    )
    raise UntraceableError(f"{where}: {reason}") from (failure if isinstance(failure, Exception) else None)


def _unwrapped(result: Any) -> Any:
    return result.item() if isinstance(result, np.ndarray | np.generic) and result.size == 1 else result


def _plain(result: Any, where: str) -> float:
    if not isinstance(result, Real) or math.isnan(result):
        raise InputError(f"{where} the function returned {result!r:.80}. Return one number.")
    return float(result)
