"""Any CVXPY problem whose hyperparameters are CVXPY parameters."""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from certune import theory
from certune._data.objects import Item
from certune._errors import CertuneError, ConvergenceError, InputError, listed
from certune._models.custom.custom import Custom, FailedError, Job, Run, code_of, name_of
from certune._search.domain import Domain
from certune._search.parameters import Choice, Declared, Range, is_number
from certune._search.trials import Outcome
from certune._threads import in_parallel

if TYPE_CHECKING:
    from certune._models.custom.compiled import Compiled


class Convex(Custom):
    """Tune the CVXPY problems that `build(parameters, instance)` makes, once for each instance.

    `parameters` has a scalar `cvxpy.Parameter` for each name in `space`. `build` returns the problem, which must
    be DPP, and a validation expression, whose value at the solution is the loss. With None for that, the loss
    is the optimal value. The other arguments are those of `Function`; a failure is a solve that is not optimal.
    """

    kind, _error = "convex program", ConvergenceError
    _rounding = 1e-6

    def __init__(
        self,
        build: Callable[[dict[str, Any], Any], tuple[Any, Any]],
        space: Declared,
        *,
        default: Mapping[str, Any] | None = None,
        loss_range: tuple[float, float] = (0, math.inf),
        failure: float | None = None,
        structure: theory.Structure | None = None,
    ) -> None:
        if find_spec("cvxpy") is None:
            raise InputError("Convex needs CVXPY. Install certune with its extra, [cvxpy].")
        super().__init__(name_of(build, "build"), Domain(space, default), loss_range, failure, structure)
        self.build, self._key = build, uuid.uuid4().hex
        self._ends = {name: _ends(name, each) for name, each in self.space.items()}

    @property
    def identity(self) -> Any:
        return code_of(self.build)

    def inspect(self, item: Item) -> tuple[bool, list[str]]:
        compiled, warnings = self._compiled(item), []
        parts = [each for each in (compiled.problem, compiled.validation) if each is not None]
        used = {parameter.id for part in parts for parameter in part.parameters()}
        if idle := [name for name, each in compiled.parameters.items() if each.id not in used]:
            if len(idle) == len(self.space):
                raise InputError(
                    f"{self.name} uses none of the parameters. Use them as they are, not their .value."
                )
            warnings.append(f"The problem of the instance {item.name!r} does not use {listed(idle)}.")
        if compiled.validation is None and compiled.problem.objective.NAME == "maximize":
            warnings.append(
                "The loss is the problem's maximum, and tuning made it small. To make it large, minimise the "
                "objective's negative."
            )
        is_real = all(isinstance(each, Range) and not each.integer for each in self.space.values())
        return is_real and compiled.has_gradients, warnings

    @contextmanager
    def running(self, threads: int, gradient: bool = False) -> Iterator[Run]:
        yield lambda jobs: in_parallel(lambda job: self._solved(job, gradient), jobs, threads)

    def _solved(self, job: Job, gradient: bool) -> Outcome:
        alpha, scales = np.array([job.values[name] for name in self.space], dtype=float), None
        if gradient:
            ranges = [each for each in self.space.values() if isinstance(each, Range)]
            scales = np.where([each.log for each in ranges], alpha, [each.high - each.low for each in ranges])
        try:
            loss, slopes = self._compiled(job.item).evaluate(alpha, scales)
        except FailedError as error:
            return self.failed(job, str(error), error.__cause__)
        return self.outcome(job, loss, None if slopes is None else slopes.tolist())

    def _compiled(self, item: Item) -> "Compiled":
        from certune._models.custom.compiled import Compiled

        def build(parameters: dict[str, Any]) -> Any:
            try:
                return self.build(parameters, item.value)
            except Exception as error:
                raise CertuneError(
                    f"On the instance {item.name!r}, {self.name} raised {type(error).__name__}: {error}"
                ) from error

        with item.lock:
            if self._key not in item.cache:
                try:
                    item.cache[self._key] = self._fitting_the_structure(Compiled(build, self._ends))
                except InputError as error:
                    raise InputError(f"On the instance {item.name!r}, {error}") from None
        compiled: Compiled = item.cache[self._key]
        return compiled

    def _fitting_the_structure(self, compiled: "Compiled") -> "Compiled":
        if (
            isinstance(self.structure, theory.Ridge | theory.GroupLasso | theory.ElasticNet)
            and compiled.is_confined
        ):
            raise InputError(
                f"the problem has constraints, under which the bound of theory.{type(self.structure).__name__} is "
                "false. For ridge in a box, give theory.BoxedRidge."
            )
        return compiled


def _ends(name: str, parameter: Range | Choice) -> tuple[float, float]:
    if parameter.when:
        raise InputError(
            f"A CVXPY parameter always has a value, so {name!r} cannot have `when`. Use ct.Function."
        )
    if isinstance(parameter, Range):
        return parameter.range
    numbers: list[Any] = list(parameter.options)
    if not all(map(is_number, numbers)):
        raise InputError(
            f"A CVXPY parameter is a number, and {name!r} has other options. Use ct.Function for those."
        )
    return min(numbers), max(numbers)
