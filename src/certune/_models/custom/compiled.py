"""One instance's CVXPY problem, built and compiled once."""

import threading
import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import cvxpy as cp
import numpy as np

from certune._arrays import Floats
from certune._errors import InputError
from certune._models.custom.cone_program import ConeProgram, Data, Solved
from certune._models.custom.cones import is_differentiable
from certune._models.custom.custom import FailedError

_STEP = 1e-6  # relative, of a difference along the solution's tangent
_CVXPY = threading.Lock()  # it numbers objects with one counter, and instances may share variables
_FAULTS = {
    cp.INFEASIBLE: "the problem is infeasible",
    cp.INFEASIBLE_INACCURATE: "the problem seems to be infeasible",
    cp.UNBOUNDED: "the problem is unbounded",
    cp.UNBOUNDED_INACCURATE: "the problem seems to be unbounded",
}


class Compiled:
    """Clarabel solves a cone program directly. What is not one, such as a mixed-integer problem, goes through CVXPY."""

    def __init__(self, build: Callable[[dict[str, Any]], Any], ends: dict[str, tuple[float, float]]) -> None:
        low, high = np.array(list(ends.values()), dtype=float).T
        with _CVXPY:
            self.parameters = {
                name: cp.Parameter(name=name, nonneg=least >= 0, nonpos=least < 0 >= most)
                for name, (least, most) in ends.items()
            }
            self._data: list[tuple[Any, Any]] = []
            self._set(low)
            self.problem, self.validation = _checked(build(dict(self.parameters)))
            self._data = self._other_parameters()
            self._columns: list[tuple[Any, slice]] = []
            try:
                self._cone = self._cone_program(low, high)
            except cp.SolverError as error:
                raise InputError(f"CVXPY cannot compile the problem. {error}") from None

    def _other_parameters(self) -> list[tuple[Any, Any]]:
        """With their values as `build` left them: it may give the same parameter the next instance's data."""
        own = {each.id for each in self.parameters.values()}
        parts = [each for each in (self.problem, self.validation) if each is not None]
        others = {each.id: each for part in parts for each in part.parameters() if each.id not in own}
        if any(isinstance(each, cp.CallbackParam) for each in others.values()):
            raise InputError(
                "a CallbackParam may change between instances. Use a constant or a plain parameter."
            )
        return [(each, deepcopy(each.value)) for each in others.values()]

    @property
    def is_confined(self) -> bool:
        attributes = (value for each in self.problem.variables() for value in each.attributes.values())
        return bool(self.problem.constraints) or any(map(_is_set, attributes))

    @property
    def has_gradients(self) -> bool:
        """A linear program's solution jumps between vertices, and an expression of no known curvature may jump."""
        if self._cone is None or self.validation is None:
            return self._cone is not None
        is_continuous = self.validation.is_convex() or self.validation.is_concave()
        return is_continuous and is_differentiable(self._cone.dims) and not self._cone.is_linear

    def evaluate(self, alpha: Floats, scales: Floats | None) -> tuple[float, Floats | None]:
        """The loss and, given a size for each hyperparameter, its gradient."""
        if self._cone is None:
            return self._through_cvxpy(alpha), None
        solved = self._cone.solve(alpha)
        _require_optimal(solved.status)
        if self.validation is None:
            sign = -1 if isinstance(self.problem.objective, cp.Maximize) else 1
            return sign * solved.value, None if scales is None else sign * self._cone.value_gradient(solved)
        loss = self._validated(alpha, solved.x)
        if scales is None or not is_differentiable(self._cone.dims):
            return loss, None
        return loss, self._gradient(self._cone, alpha, scales, solved, loss)

    def _gradient(
        self, cone: ConeProgram, alpha: Floats, scales: Floats, solved: Solved, loss: float
    ) -> Floats:
        """Differences need no solve, and suit every atom and a validation that has hyperparameters in it."""
        slopes = cone.solution_slopes(solved)
        used = np.r_[(slice(0), *(columns for _, columns in self._columns))]
        speeds = np.abs(slopes[:, used]).max(axis=1, initial=0) / np.abs(solved.x[used]).max(initial=1e-6)
        steps = _STEP / np.maximum(speeds, 1 / scales)
        moved = zip(alpha + np.diag(steps), solved.x + steps[:, None] * slopes, strict=True)
        gradient: Floats = (np.array([self._validated(*each) for each in moved]) - loss) / steps
        return np.nan_to_num(gradient, posinf=0, neginf=0)

    def _validated(self, alpha: Floats, x: Floats) -> float:
        with _CVXPY, np.errstate(all="ignore"):
            self._set(alpha)
            for variable, columns in self._columns:
                variable.save_value(x[columns].reshape(variable.shape, order="F"))
            return float(np.asarray(self.validation.value).item())

    def _through_cvxpy(self, alpha: Floats) -> float:
        try:
            with _CVXPY:
                self._set(alpha)
                data, chain, inverse = self.problem.get_problem_data(None)
            found = chain.solve_via_data(self.problem, data)
        except (cp.SolverError, ValueError) as error:
            raise FailedError(f"CVXPY could not solve the problem: {error}") from error
        with _CVXPY:
            solution = chain.invert(found, inverse)
            _require_optimal(solution.status)
            self._set(alpha)
            self.problem.unpack(solution)
            return float(
                np.asarray((self.problem if self.validation is None else self.validation).value).item()
            )

    def _set(self, alpha: Floats) -> None:
        for parameter, value in zip(self.parameters.values(), alpha, strict=True):
            parameter.save_value(np.asarray(value))
        for parameter, value in self._data:
            parameter.save_value(value)

    def _cone_program(self, low: Floats, high: Floats) -> ConeProgram | None:
        problem = self.problem
        if problem.is_mixed_integer() or any(each.is_complex() for each in problem.variables()):
            problem.get_problem_data(None)
            return None
        # CVXPY replaces a variable that has attributes, so a plain copy shows where its value is.
        wanted = [] if self.validation is None else self.validation.variables()
        plain = [
            cp.Variable(each.shape) if any(map(_is_set, each.attributes.values())) else each
            for each in wanted
        ]
        copies = [copy == each for copy, each in zip(plain, wanted, strict=True) if copy is not each]
        problem = cp.Problem(problem.objective, [*problem.constraints, *copies]) if copies else problem

        def data_at(alpha: Floats) -> Data:
            self._set(alpha)
            data, _, inverse = problem.get_problem_data(cp.CLARABEL)
            return Data.of(data, inverse[-1]["offset"])

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Your problem has too many parameters")
            first = problem.get_problem_data(cp.CLARABEL)[0]
        starts = first[cp.settings.PARAM_PROB].var_id_to_col
        if any(each.id not in starts for each in plain):
            return None
        for each, copy in zip(wanted, plain, strict=True):
            self._columns.append((each, slice(starts[copy.id], starts[copy.id] + each.size)))
        return ConeProgram.probed(data_at, low, high, len(first["c"]), first["dims"])


def _is_set(attribute: object) -> bool:
    return attribute is not None and attribute is not False


def _require_optimal(status: str) -> None:
    if status != cp.OPTIMAL:
        raise FailedError(_FAULTS.get(status, f"the solve is inaccurate (CVXPY's status is {status})"))


def _checked(built: object) -> tuple[Any, Any]:
    if not (isinstance(built, tuple | list) and len(built) == 2 and isinstance(built[0], cp.Problem)):
        raise InputError(
            f"build returned a {type(built).__name__}. Return a cvxpy.Problem and a validation expression, "
            "or (problem, None) for the optimal value."
        )
    problem, validation = built
    if not problem.variables():
        raise InputError("the problem has no variables.")
    if not problem.is_dcp():
        raise InputError(
            "the problem is not convex by CVXPY's rules (DCP), and so not DPP. A hyperparameter that multiplies "
            "a convex term needs a range that starts at 0 or above."
        )
    if not problem.is_dpp():
        raise InputError(
            "the problem is not DPP, so it cannot be compiled once. Do not multiply hyperparameters together or "
            "divide by one: tune the product or the inverse instead. Or solve it inside a ct.Function."
        )
    if validation is not None:
        if not isinstance(validation, cp.Expression) or validation.size != 1 or validation.is_complex():
            raise InputError(
                f"the validation must be one real CVXPY expression or None, not {validation!r:.80}."
            )
        if {each.id for each in validation.variables()} - {each.id for each in problem.variables()}:
            raise InputError(
                "the validation has a variable that the problem has not, so no solve gives it a value."
            )
    if any(each.value is None for part in built if part is not None for each in part.parameters()):
        raise InputError("there is a parameter without a value. Use those that build is given.")
    return problem, validation
