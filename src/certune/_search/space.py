"""Hyperparameters by name, and as the one flat vector, alpha, that a search moves."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certune._arrays import Flags, Floats


@dataclass(frozen=True)
class Box:
    """Bounds on each entry of alpha. A search moves in *coordinates*: the logarithms of the entries marked `log`."""

    lower: Floats
    upper: Floats
    log: Flags | bool = True

    def coordinates(self, alpha: Floats) -> Floats:
        coordinates: Floats = np.log(alpha, out=alpha.astype(np.float64), where=self.log)
        return coordinates

    def alpha(self, coordinates: Floats) -> Floats:
        alpha: Floats = np.exp(coordinates, out=coordinates.astype(np.float64), where=self.log)
        return self.clip(alpha)

    def slope(self, alpha: Floats, gradient: Floats) -> Floats:
        """A gradient in alpha as one in the coordinates."""
        return np.where(self.log, alpha * gradient, gradient)

    def clip(self, alpha: Floats) -> Floats:
        return np.clip(alpha, self.lower, self.upper)


class Parameter(ABC):
    """A kind of hyperparameter. It owns some entries of alpha, in whose coordinates a step of 1 is a large one."""

    @property
    @abstractmethod
    def box(self) -> Box: ...

    @abstractmethod
    def value(self, entries: Floats) -> Any: ...

    @abstractmethod
    def entries(self, value: Any) -> Floats:
        """The inverse of `value`. It also takes the value as JSON gives it back."""

    @property
    def range(self) -> tuple[float, float] | None:
        """The ends, if it is one number in a range."""
        return None


@dataclass(frozen=True)
class Number(Parameter):
    low: float
    high: float
    log: bool = True

    @property
    def box(self) -> Box:
        return Box(self.entries(self.low), self.entries(self.high), self.log)

    def value(self, entries: Floats) -> float:
        return float(entries[0])

    def entries(self, value: Any) -> Floats:
        return np.array([value], dtype=np.float64)

    @property
    def range(self) -> tuple[float, float]:
        return self.low, self.high


@dataclass(frozen=True)
class Fixed(Parameter):
    """A value that is not tuned, and so has no entries."""

    fixed: Any

    @property
    def box(self) -> Box:
        return Box(np.empty(0), np.empty(0))

    def value(self, entries: Floats) -> Any:
        return self.fixed

    def entries(self, value: Any) -> Floats:
        return np.empty(0)


@dataclass(frozen=True)
class Space:
    parameters: Mapping[str, Parameter]

    @cached_property
    def box(self) -> Box:
        boxes = [each.box for each in self.parameters.values()]
        return Box(
            np.concatenate([box.lower for box in boxes]),
            np.concatenate([box.upper for box in boxes]),
            np.concatenate([np.broadcast_to(box.log, box.lower.shape) for box in boxes]),
        )

    @cached_property
    def places(self) -> dict[str, slice]:
        """Each parameter's entries of alpha."""
        ends = np.cumsum([0, *(len(each.box.lower) for each in self.parameters.values())]).tolist()
        return {name: slice(*ends[at : at + 2]) for at, name in enumerate(self.parameters)}

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {name: each.range for name, each in self.parameters.items() if each.range}

    def values(self, alpha: Floats) -> dict[str, Any]:
        return {name: each.value(own) for name, each, own in self._split(alpha)}

    def alpha(self, values: Mapping[str, Any]) -> Floats:
        return np.concatenate([each.entries(values[name]) for name, each in self.parameters.items()])

    def edges(self, alpha: Floats) -> dict[str, str]:
        """For each number that is at an end of its range, which one."""
        return {
            name: "upper" if each.value(own) >= each.range[1] else "lower"
            for name, each, own in self._split(alpha)
            if each.range and not each.range[0] < each.value(own) < each.range[1]
        }

    def _split(self, alpha: Floats) -> Iterator[tuple[str, Parameter, Floats]]:
        return ((name, each, alpha[self.places[name]]) for name, each in self.parameters.items())
