"""Any Python function of the hyperparameters and an instance."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from certune import _options, theory
from certune._errors import InputError
from certune._models.custom.custom import Custom, Job, Run, code_of, name_of
from certune._models.custom.processes import Processes, is_on_a_cluster
from certune._models.custom.space_files import read_space
from certune._models.custom.worker import reseed, summary
from certune._search.domain import Domain
from certune._search.parameters import Declared, Values
from certune._search.trials import Outcome

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


class Function(Custom):
    """Tune `loss(values, instance)`, where `values` is a dict and an instance is any object.

    Args:
        loss: Lower is better. It must not change the instance.
        space: A `Range` or a `Choice` for each name, or the path of a .pcs file or of irace's parameters.
        default: The values that the gain is certified over: by default, the middle of each range and the first
            of each choice.
        loss_range: Every loss lies within it. If it has no upper end, losses are clipped as a model's are.
        failure: The loss that an exception or a NaN counts as. Without it, one stops the run.
        structure: From `certune.theory`, if one describes the loss. It gives the uniform bound.
        forbidden: A function of the values that is true for those that must never be tried.
        random: Whether the loss takes a third argument, a seed.
    """

    kind = "function"

    def __init__(
        self,
        loss: Callable[..., float],
        space: Declared | str | PathLike[str],
        *,
        default: Mapping[str, Any] | None = None,
        loss_range: tuple[float, float] = (0, math.inf),
        failure: float | None = None,
        structure: theory.Structure | None = None,
        forbidden: Callable[[Values], bool] | None = None,
        random: bool = False,
    ) -> None:
        if isinstance(space, str | PathLike):
            read = read_space(Path(space))
            own = [*read.forbidden, *([] if forbidden is None else [forbidden])]
            domain = Domain(read.space, default, own, read.default)
        else:
            domain = Domain(space, default, [] if forbidden is None else [forbidden])
        super().__init__(name_of(loss, "loss"), domain, loss_range, failure, structure)
        self.loss, self.is_random = loss, _options.flag("random", random)
        wanted = ("values", "instance", *["seed"] * self.is_random)
        try:
            # With `failure`, a wrong call would pass for a failed run.
            signature(loss, follow_wrapped=False).bind(*wanted)
        except TypeError:
            raise InputError(
                f"{self.name} must take ({', '.join(wanted)}). It gets a seed if, and only if, random=True."
            ) from None
        except ValueError:  # compiled code may have no signature
            pass

    @property
    def identity(self) -> Any:
        return code_of(self.loss)

    @contextmanager
    def running(self, threads: int, gradient: bool = False) -> Iterator[Run]:
        # A crash can count as a failure only if it happens in a process of its own.
        isolated = self.failure is not None
        if is_on_a_cluster() and not isolated:
            reseed(self.loss)
        with closing(Processes(self, self.loss, threads, _ONE_THREAD, self._here, isolated)) as processes:
            yield processes.run

    def _here(self, job: Job) -> Outcome:
        try:
            loss = self.loss(*self.arguments(job))
        except Exception as error:
            return self.failed(job, f"{self.name} raised {summary(error)}", error)
        return self.outcome(job, loss)
