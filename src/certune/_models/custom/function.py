"""Any Python function of the hyperparameters and an instance."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from certune import theory
from certune._data.objects import Item
from certune._models.custom.custom import Custom, FailedError, Run, code_of, name_of
from certune._models.custom.processes import Processes
from certune._models.custom.worker import summary
from certune._search.parameters import Declared, Values


class Function(Custom):
    """Tune `loss(values, instance)`, where `values` is a dict and an instance is any object.

    Args:
        loss: Lower is better. It must not change the instance.
        space: A `Range` or a `Choice` for each name.
        default: The values that the gain is certified over: by default, the middle of each range and the first
            of each choice.
        loss_range: Every loss lies within it. If it has no upper end, losses are clipped as a model's are.
        failure: The loss that an exception or a NaN counts as. Without it, one stops the run.
        structure: From `certune.theory`, if one describes the loss. It gives the uniform bound.
    """

    kind = "function"

    def __init__(
        self,
        loss: Callable[[Values, Any], float],
        space: Declared,
        *,
        default: Mapping[str, Any] | None = None,
        loss_range: tuple[float, float] = (0, math.inf),
        failure: float | None = None,
        structure: theory.Structure | None = None,
    ) -> None:
        super().__init__(name_of(loss, "loss"), space, default, loss_range, failure, structure)
        self.loss = loss

    @property
    def identity(self) -> Any:
        return code_of(self.loss)

    def evaluate(self, values: Values, item: Item, gradient: bool) -> tuple[Any, None]:
        try:
            return self.loss(values, item.value), None
        except Exception as error:
            raise FailedError(f"{self.name} raised {summary(error)}") from error

    @contextmanager
    def running(self, threads: int, gradient: bool = False) -> Iterator[Run]:
        with closing(Processes(self, self.loss, threads)) as processes:
            yield processes.run
