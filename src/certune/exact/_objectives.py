"""A problem's objectives as polynomials: first with the data as symbols, then for one instance."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from flint import fmpq

from certune._algebra.conditions import Condition, all_of, atom, polynomials_in
from certune._algebra.numbers import Number, compare
from certune._algebra.polynomials import Monic, Poly, Ring, ring_of, show_integral
from certune._algebra.printing import short_text
from certune._algebra.projection import Projector
from certune._algebra.roots import Root
from certune._algebra.search import satisfiable
from certune._errors import InputError, listed
from certune.exact._cases import Function, Guard, Outline, condition_of
from certune.exact._limits import NAMES, VARIABLES, check_variables
from certune.exact._piecewise import Piecewise, function_of, names_in, syntaxes_of
from certune.exact._reader import Norms, Reader
from certune.exact._real import Rational, brief, read_coordinates, read_rational
from certune.exact._syntax import Syntax, read_names

Range = tuple[fmpq | None, fmpq | None]


class LabelledRow(dict[str, Rational]):
    """Instance data that knows where it came from, for messages."""

    def __init__(self, label: str, values: Mapping[str, Rational]) -> None:
        super().__init__(values)
        self.label = label


def label_of(row: object, otherwise: str = "The instance") -> str:
    return row.label if isinstance(row, LabelledRow) else otherwise


class Layout:
    """The variables in the order of lifting: α, a threshold, two values, θ, the norms, and ε."""

    def __init__(
        self, hyperparameters: Mapping[str, Range], parameters: Mapping[str, Range], norms: int
    ) -> None:
        p, d = len(hyperparameters), len(parameters)
        self.hyperparameters = tuple(hyperparameters)
        self.parameters = tuple(parameters)
        self.alpha = range(p)
        self.threshold, self.least_training, self.least_validation = range(p, p + 3)
        self.theta = range(p + 3, p + 3 + d)
        self.norms = range(p + 3 + d, p + 3 + d + norms)
        self.variables = (*self.alpha, *self.theta, *self.norms)
        self.epsilon = p + 3 + d + norms
        self.names = (
            *hyperparameters,
            *("_threshold", "_least_training", "_least_validation"),
            *parameters,
            *(f"_norm{index + 1}" for index in range(norms)),
            "_epsilon",
        )
        self.ring: Ring = ring_of(self.names)
        self.ranges = dict(
            zip((*self.alpha, *self.theta), (*hyperparameters.values(), *parameters.values()), strict=True)
        )
        self.box = [
            (low, high) for low, high in hyperparameters.values() if low is not None and high is not None
        ]
        self.boxed = all(None not in ends for ends in parameters.values())

    def walls(self, variables: Iterable[int]) -> list[Poly]:
        """The polynomials that are ≥ 0 in the box."""
        return [
            (self.ring.gen(variable) - end) * direction
            for variable in variables
            for end, direction in zip(self.ranges[variable], (1, -1), strict=True)
            if end is not None
        ]

    def inside(self, variables: Iterable[int]) -> Condition:
        return all_of(atom(wall, ">=") for wall in self.walls(variables))

    def moves(self, poly: Monic) -> bool:
        """Whether a polynomial depends on θ or a norm."""
        return poly.level >= self.theta.start


@dataclass(frozen=True)
class Instance:
    """The objectives of one instance, in its layout's ring."""

    layout: Layout
    train: Function
    validation: Function | None
    norms: Mapping[int, tuple[Poly, ...]]

    def lifting(self, polys: Iterable[Poly]) -> Condition:
        """What defines each norm that the polynomials use, as in the proof of Theorem 7.1."""
        degrees = [poly.degrees() for poly in polys]
        parts = []
        for variable, arguments in self.norms.items():
            if any(degree[variable] > 0 for degree in degrees):
                norm = self.layout.ring.gen(variable)
                parts += [atom(norm, ">="), atom(norm**2 - sum(part**2 for part in arguments), "==")]
        return all_of(parts)

    def occurs(self, condition: Condition, projector: Projector) -> bool:
        """Whether the condition holds somewhere in the boxes."""
        whole = all_of([condition, self.lifting(poly.poly for poly in polynomials_in(condition))])
        used = {variable for poly in polynomials_in(whole) for variable in poly.variables}
        return satisfiable(
            all_of([self.layout.inside(sorted(used & set(self.layout.ranges))), whole]), projector
        )


class Objectives:
    """What the user wrote. Names that are neither hyperparameters nor parameters are instance data."""

    def __init__(
        self, train: object, validation: object, hyperparameters: object, parameters: object
    ) -> None:
        alphas = _read_ranges(hyperparameters, "hyperparameter", finite=True)
        thetas = _read_ranges(parameters, "parameter", finite=False)
        read_names([*alphas, *thetas], "hyperparameters and parameters")
        self.written = [
            given if isinstance(given, Piecewise) else Syntax(given, f"The {role} objective")
            for role, given in (("training", train), ("validation", validation))
            if role == "training" or given is not None
        ]
        syntaxes = [syntax for given in self.written for syntax in syntaxes_of(given)]
        used = names_in(syntaxes)
        self.data = tuple(name for name in used if name not in alphas and name not in thetas)
        # The same norm may be written many times, so the first reading only counts them.
        if norms := min(sum(syntax.norms for syntax in syntaxes), NAMES):
            self._read(Layout(alphas, thetas, norms), expand=False)
            norms = len(self.norms.arguments)
        layout = Layout(alphas, thetas, norms)
        self._read(layout, expand=len(layout.variables) <= VARIABLES)

    def _read(self, layout: Layout, *, expand: bool) -> None:
        """Without `expand` the objectives can be counted, but no instance can be solved."""
        self.layout = layout
        self.ring = ring_of((*layout.names, *self.data))
        self.norms = Norms(layout.norms)
        self._functions: list[Function] = []
        self.outlines: list[Outline] = []
        for given in self.written:
            if expand or isinstance(given, Piecewise):
                self._functions.append(function_of(given, self.ring, self.norms))
                self.outlines.append(Outline.of(self._functions[-1], layout.variables))
            else:
                self.outlines.append(Reader(given, self.ring, self.norms).outline(layout.variables))

    def read_data(self, row: object, label: str) -> dict[int, fmpq]:
        """Other keys, such as an id, are ignored."""
        if row is None:
            row = {}
        if not isinstance(row, Mapping):
            raise InputError(f'{label} is {brief(row)}. Give its data by name, as in {{"x": 1}}.')
        if missing := [name for name in self.data if name not in row]:
            raise InputError(
                f"{label} has no value for {listed(missing)}. Give one: every name that is not a "
                "hyperparameter or a parameter is instance data."
            )
        start = len(self.layout.names)
        return {
            start + k: read_rational(row[name], f"{label}'s {name!r}") for k, name in enumerate(self.data)
        }

    def instance(self, values: Mapping[int, fmpq], projector: Projector) -> Instance:
        """Put numbers in place of the data, and of any hyperparameters among `values`."""
        check_variables(len(self.layout.variables))
        known: dict[int | str, fmpq] = dict(values.items())

        def fix(poly: Poly) -> Poly:
            return (poly.subs(known) if known else poly).project_to_context(self.layout.ring)

        train, *rest = (function.mapped(fix) for function in self._functions)
        instance = Instance(
            self.layout,
            train,
            rest[0] if rest else None,
            {variable: tuple(map(fix, parts)) for variable, parts in self.norms.arguments.items()},
        )
        for function in filter(None, (instance.train, instance.validation)):
            for gap in function.gaps:
                if instance.occurs(condition_of(gap), projector):
                    raise InputError(
                        f"No piece covers {_guard_text(gap)}. Add that piece, or give `otherwise`."
                    )
        return instance


def _guard_text(guard: Guard) -> str:
    marks = {-1: "<", 0: "==", 1: ">"}
    return (
        " and ".join(f"{show_integral(h.poly)} {marks[min(signs)]} 0" for h, signs in guard.items()) or "it"
    )


def _read_ranges(given: object, kind: str, *, finite: bool) -> dict[str, Range]:
    if not isinstance(given, Mapping) or not given:
        raise InputError(f'The {kind}s are {brief(given)}. Give each a range, as in {{"a": (0, 4)}}.')
    names = read_names(given, f"{kind}s")
    return {
        name: read_range(ends, f"The range of {name!r}", finite=finite)
        for name, ends in zip(names, given.values(), strict=True)
    }


def read_range(ends: object, what: str, *, finite: bool) -> Range:
    if ends is None and not finite:
        return None, None
    if isinstance(ends, str) or not isinstance(ends, Sequence) or len(ends) != 2:
        raise InputError(f"{what} is {brief(ends)}. Give its two ends, as in (0, 4).")
    low, high = (
        None
        if not finite and (end is None or end == infinity)
        else read_rational(end, f"An end of {what[0].lower()}{what[1:]}")
        for end, infinity in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low is not None and high is not None and low > high:
        raise InputError(f"{what} runs from {low} down to {high}. Put the lower end first.")
    return low, high


def read_rows(instances: object, what: str) -> list[Mapping[str, Rational]]:
    if isinstance(instances, Mapping | str) or not isinstance(instances, Iterable):
        raise InputError(f'The {what} are {brief(instances)}. Give a list, such as [{{"x": 1}}, {{"x": 2}}].')
    if not (rows := list(instances)):
        raise InputError(f"There are no {what}. Give at least one.")
    return rows


def read_alpha(alpha: object, layout: Layout) -> list[Number]:
    values = read_coordinates(alpha, layout.hyperparameters, "hyperparameter")
    for name, value, (low, high) in zip(layout.hyperparameters, values, layout.box, strict=True):
        if compare(value, Root.of(low)) < 0 or compare(value, Root.of(high)) > 0:
            raise InputError(
                f"{name} = {short_text(value)} is outside its range. Give a value from {low} to {high}."
            )
    return values
