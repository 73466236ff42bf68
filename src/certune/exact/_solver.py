"""The loss of one instance at any α, by whichever route applies there."""

from collections.abc import Sequence

from flint import fmpq

from certune._algebra.numbers import Number
from certune._algebra.points import Point
from certune._algebra.polynomials import Poly
from certune._algebra.printing import short_text
from certune._algebra.projection import Projector
from certune._algebra.roots import Root
from certune._algebra.stacks import Node
from certune._algebra.tracing import Box, Explorer, Trace, explore
from certune._errors import InputError
from certune.exact._general import GeneralRoute
from certune.exact._objectives import Instance
from certune.exact._quadratic import QuadraticRoute
from certune.exact._value import Outcome, Value


class NoMinimiserError(InputError):
    """Training has no minimiser, against the paper's Assumption 1, or the loss is −∞."""


class Solver:
    def __init__(
        self, instance: Instance, projector: Projector, label: str, clip: tuple[fmpq, fmpq] | None = None
    ) -> None:
        self.layout = instance.layout
        self.projector = projector
        self.label = label
        self.lacks_minimiser = False  # at some α tried so far
        self._clip = clip
        self._quadratic = QuadraticRoute(instance, projector)
        self._general = GeneralRoute(instance, projector)
        self.explorer = Explorer(self.solve, len(self.layout.alpha), projector)

    def solve(self, trace: Trace) -> Outcome:
        outcome = self._quadratic.solve(trace) or self._general.solve(trace)
        self.lacks_minimiser |= not outcome.attained
        if outcome.value is not None and self._clip is not None:
            for end, outside in zip(self._clip, (-1, 1), strict=True):
                if outcome.value.compare(constant := self.layout.ring.constant(end)) == outside:
                    return Outcome(Value.of(constant, trace), outcome.attained)
        return outcome

    def at(self, alpha: Sequence[Root]) -> tuple[Number, bool]:
        """The loss, and whether training has a minimiser."""
        point = Point.of(dict(enumerate(alpha)))
        outcome = self.explorer.at(point)
        return self.required(outcome, alpha).number(point), outcome.attained

    def required(self, outcome: Outcome, alpha: Sequence[Root]) -> Value:
        if outcome.value is None:
            names = self.layout.hyperparameters
            where = ", ".join(f"{n} = {short_text(value)}" for n, value in zip(names, alpha, strict=False))
            raise self.undefined(f"at {where}", outcome.attained)
        return outcome.value

    def undefined(self, where: str, attained: bool) -> NoMinimiserError:
        if attained:
            return NoMinimiserError(
                f"{self.label} has a validation objective that is unbounded below on the training minimisers "
                f"{where}. Give every parameter a finite range."
            )
        return NoMinimiserError(
            f"{self.label} has no training minimiser {where}, so Assumption 1 fails and its loss is "
            "undefined. Narrow the hyperparameters' range, bound the parameters, or give each boundary the "
            "lower of the values beside it."
        )

    def test(self, threshold: Poly) -> Explorer[bool]:
        """Whether the loss is at least a constant, or at least the layout's threshold variable."""

        def run(trace: Trace) -> bool:
            alpha = [trace.point.coordinates[variable] for variable in self.layout.alpha]
            return self.required(self.solve(trace), alpha).compare(threshold) >= 0

        return Explorer(run, len(self.layout.alpha) + (not threshold.is_constant()), self.projector)

    def at_least(self, threshold: Poly, box: Box) -> tuple[Node, dict[Node, list[bool]]]:
        box = box if threshold.is_constant() else [*box, (None, None)]
        return explore([self.test(threshold)], self.layout.ring, box, self.projector)
