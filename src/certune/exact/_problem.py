"""A user's bi-level problem, and every question that can be put to it."""

import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from flint import fmpq

from certune import theory
from certune._algebra.budget import Budget, spending
from certune._algebra.polynomials import Poly, ring_of
from certune._algebra.projection import Projector
from certune._algebra.tracing import explore
from certune._errors import InputError
from certune.exact._branches import Branches, branches_of, fresh
from certune.exact._expression import Text
from certune.exact._formula import Region
from certune.exact._graph import Graph
from certune.exact._landscape import Landscape
from certune.exact._minimize import Minimum, Request, minimize
from certune.exact._objectives import Instance, Objectives, label_of, read_alpha, read_range, read_rows
from certune.exact._piecewise import Piecewise, piecewise_of
from certune.exact._plot import draw_mean, new_axes
from certune.exact._real import Coordinates, Rational, Real, brief, named, read_rational, real
from certune.exact._solver import Solver
from certune.exact._structure import structure_of
from certune.exact._syntax import read_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Data: TypeAlias = Mapping[str, Rational]

# At an α of higher degree, such as the best one for many instances, it is quicker to go through the landscape.
_HIGHEST_DEGREE_SOLVED_AT = 16
_DEFAULT_GAP = fmpq(1, 1000)
_ASSUMPTION = "It assumes that every instance has a training minimiser at every α (Assumption 1)."


@dataclass(frozen=True)
class Guarantee:
    """How the pseudo-dimension grows, and a proved bound on it where one is known.

    `note` gives the bound's assumption, or says why there is no bound.
    """

    structure: theory.Structure
    order: theory.Order
    pdim_bound: int | None
    note: str


@dataclass(frozen=True)
class Labelings:
    """Each vector of labels 1[loss ≥ threshold] that some α gives the instances, with one such α."""

    witnesses: dict[tuple[int, ...], dict[str, Real]]
    shattered: bool

    def __len__(self) -> int:
        return len(self.witnesses)


class Problem:
    """loss(α) = the infimum of `validation` over the minimisers θ of `train`; without one, inf `train`.

    `hyperparameters` and `parameters` give each name a closed range, and a parameter's may be open-ended
    (None). Every other name in an objective is instance data.
    """

    def __init__(
        self,
        *,
        train: Text | Piecewise,
        validation: Text | Piecewise | None = None,
        hyperparameters: Mapping[str, tuple[Rational, Rational]],
        parameters: Mapping[str, tuple[Rational | None, Rational | None] | None],
    ) -> None:
        with spending(None, "reading a problem"):
            self._objectives = Objectives(train, validation, hyperparameters, parameters)
        self._layout = self._objectives.layout

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        return self._layout.hyperparameters

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._layout.parameters

    @property
    def data(self) -> tuple[str, ...]:
        """The names that each instance must give a value."""
        return self._objectives.data

    def __repr__(self) -> str:
        return (
            f"Problem(hyperparameters={self.hyperparameters}, parameters={self.parameters}, data={self.data})"
        )

    @cached_property
    def structure(self) -> theory.Structure:
        """The counts that hold for every instance."""
        with spending(None, "counting the pieces"):
            return structure_of(self._objectives)

    @cached_property
    def guarantee(self) -> Guarantee:
        structure = self.structure
        if not structure.has_bound:
            note = "No explicit bound is computed: the formula has too many quantified variables."
            return Guarantee(structure, theory.order(structure), None, note)
        return Guarantee(structure, theory.order(structure), theory.pdim_bound(structure), self._assumption)

    @property
    def _assumption(self) -> str:
        structure = self.structure
        has_two_blocks = isinstance(structure, theory.FormulaFamily) and len(structure.blocks) > 1
        return (
            _ASSUMPTION
            if has_two_blocks or isinstance(structure, theory.ValidationLoss | theory.Lifted)
            else ""
        )

    def _instance(self, row: object, projector: Projector, label: str | None = None) -> Instance:
        return self._objectives.instance(self._objectives.read_data(row, label or label_of(row)), projector)

    def _solver(self, row: object) -> Solver:
        projector = Projector()
        return Solver(self._instance(row, projector), projector, label_of(row))

    def _solvers(
        self, rows: Iterable[object], kind: str, projector: Projector, clip: tuple[fmpq, fmpq] | None = None
    ) -> list[Solver]:
        labelled = [(row, label_of(row, f"{kind} {number:,}")) for number, row in enumerate(rows, start=1)]
        return [
            Solver(self._instance(row, projector, label), projector, label, clip) for row, label in labelled
        ]

    def _threshold(self, threshold: object) -> tuple[Poly, str | None]:
        """A constant, or the threshold variable and the user's name for it."""
        if (
            isinstance(threshold, str)
            and threshold.isidentifier()
            and threshold.lower() not in ("inf", "nan")
        ):
            if threshold in self.data:
                raise InputError(
                    f"The threshold {threshold!r} is also instance data. Give its value, or a new name."
                )
            read_names([*self.hyperparameters, *self.parameters, threshold], "variables and the threshold")
            return self._layout.ring.gen(self._layout.threshold), threshold
        return self._layout.ring.constant(read_rational(threshold, "The threshold")), None

    def _allow(self, most: int, what: str) -> None:
        if len(self.hyperparameters) > most:
            raise InputError(
                f"{what} takes at most {most} hyperparameter{'s' * (most > 1)}, and there are "
                f"{len(self.hyperparameters)}. Make the others instance data."
            )

    def pieces(
        self, instance: Data | None = None, *, budget: Budget | None = None
    ) -> tuple[Piecewise, Piecewise | None]:
        """One instance's training and validation objectives, as boundaries and realised pieces.

        Norms appear as the variables norm1, norm2 and so on, in the order written.
        """
        names = [name[1:] if name.startswith("_") else name for name in self._layout.names]
        for index, name in enumerate(self._layout.names):
            if name.startswith("_"):
                names[index] = fresh(names[index], (*self.hyperparameters, *self.parameters))
        renamed = ring_of(names).gens()
        with spending(budget, "finding the pieces"):
            one = self._instance(instance, Projector())
            train, validation = (
                None
                if function is None
                else piecewise_of(function.mapped(lambda poly: poly.compose(*renamed)))
                for function in (one.train, one.validation)
            )
        assert train is not None
        return train, validation

    def branches(
        self, instance: Data | None, threshold: Rational, *, budget: Budget | None = None
    ) -> Branches:
        """The paper's formulas for loss ≥ `threshold`, which is a number or the name of a free variable."""
        with spending(budget, "building the branch formulas"):
            return branches_of(self._instance(instance, Projector()), *self._threshold(threshold))

    def loss(self, alpha: Coordinates, instance: Data | None = None, *, budget: Budget | None = None) -> Real:
        """The loss at one α. Among tied minimisers, the best for validation counts.

        Where training has no minimiser, a validation loss raises NoMinimiserError, and a training loss
        is the infimum, with a warning.
        """
        with spending(budget, "finding a loss"):
            given, projector = read_alpha(alpha, self._layout), Projector()
            if len(given) == 1 and given[0].degree > _HIGHEST_DEGREE_SOLVED_AT:
                graph = Graph(self._solver(instance))
                number, attained = graph.at(given[0]), graph.has_minimiser(given[0])
            else:
                point = [value.resolved() for value in given]
                values = self._objectives.read_data(instance, label_of(instance))
                values |= {
                    index: value.low for index, value in enumerate(point) if value.rational is not None
                }
                solver = Solver(self._objectives.instance(values, projector), projector, label_of(instance))
                number, attained = solver.at(point)
        if not attained:
            _warn_of_infimum(label_of(instance), "at this α")
        return real(number)

    def landscape(self, instance: Data | None = None, *, budget: Budget | None = None) -> Landscape:
        """α ↦ loss over the whole range of the only hyperparameter."""
        self._allow(1, "A landscape")
        with spending(budget, "finding a landscape"):
            return Landscape(Graph(self._solver(instance)), budget)

    def region(self, instance: Data | None, threshold: Rational, *, budget: Budget | None = None) -> Region:
        """The α in the box whose loss is at least `threshold`: a number, or a name for a variable."""
        self._allow(2, "A region")
        level, name = self._threshold(threshold)
        with spending(budget, "finding a region"):
            solver = self._solver(instance)
            if name is not None and len(self.hyperparameters) == 1:
                top = Graph(solver).hypograph()
            else:
                top, answers = solver.at_least(level, self._layout.box)
                for node, (answer,) in answers.items():
                    node.truth = answer
        if solver.lacks_minimiser:
            _warn_of_infimum(solver.label)
        return Region((*self.hyperparameters, *filter(None, [name])), top, budget)

    def labelings(
        self,
        instances: Iterable[Data],
        thresholds: Rational | Sequence[Rational],
        *,
        budget: Budget | None = None,
    ) -> Labelings:
        """The labelings that α can give these instances at these thresholds, or at one for all.

        Failing to shatter at one choice of thresholds does not rule out another.
        """
        rows = read_rows(instances, "instances")
        if isinstance(thresholds, Mapping | Set):
            raise InputError("Give the thresholds as a list, in the order of the instances.")
        given = (
            list(thresholds)
            if isinstance(thresholds, Iterable) and not isinstance(thresholds, str)
            else [thresholds] * len(rows)
        )
        if len(given) != len(rows):
            raise InputError(f"There are {len(given)} thresholds for {len(rows)} instances. Give one each.")
        levels = [self._layout.ring.constant(read_rational(value, "A threshold")) for value in given]
        with spending(budget, "finding the labelings"):
            projector = Projector()
            solvers = self._solvers(rows, "Instance", projector)
            tests = [solver.test(level) for solver, level in zip(solvers, levels, strict=True)]
            _, answers = explore(tests, self._layout.ring, self._layout.box, projector)
            witnesses: dict[tuple[int, ...], dict[str, Real]] = {}
            # Open cells come first, so a witness is rational whenever one of them has its labeling.
            for node, labels in answers.items():
                witnesses.setdefault(tuple(map(int, labels)), named(self.hyperparameters, node.sample))
        if label := _first_without_minimiser(solvers):
            _warn_of_infimum(label)
        return Labelings(dict(sorted(witnesses.items())), len(witnesses) == 2 ** len(rows))

    def minimize(
        self,
        instances: Iterable[Data],
        *,
        gap: Rational | None = None,
        loss_range: tuple[Rational, Rational] | None = None,
        held_out: Iterable[Data] | None = None,
        baseline: Coordinates | None = None,
        delta: float = 0.05,
        budget: Budget | None = None,
    ) -> Minimum:
        """The α with the least mean loss: exactly for one hyperparameter, within a certified `gap` for two.

        `gap` is in the loss's units; it defaults to 0.001 for two hyperparameters and may be given for one.
        `loss_range` clips every loss and adds a certificate; it must be chosen without these instances.
        The certificate's risk and regret need `held_out` instances, and its gain a `baseline` α too.
        """
        self._allow(2, "Minimising")
        rows = read_rows(instances, "instances")
        width = _read_gap(gap, len(self.hyperparameters))
        if loss_range is None and (held_out is not None or baseline is not None):
            raise InputError("`held_out` and `baseline` are for the certificate. Give `loss_range` too.")
        if baseline is not None and held_out is None:
            raise InputError("A gain over `baseline` is measured on held-out instances. Give `held_out` too.")
        if isinstance(delta, bool) or not isinstance(delta, int | float) or not 0 < delta < 1:
            raise InputError(f"delta is {brief(delta)}. Give a probability between 0 and 1, such as 0.05.")
        clip = None if loss_range is None else _read_loss_range(loss_range)
        with spending(budget, "reading the instances") as meter:
            projector = Projector()
            solvers = self._solvers(rows, "Instance", projector, clip)
            request = None
            if clip is not None:
                others = [] if held_out is None else read_rows(held_out, "held-out instances")
                request = Request(
                    clip,
                    delta,
                    self._solvers(others, "Held-out instance", projector, clip),
                    None
                    if baseline is None
                    else [value.resolved() for value in read_alpha(baseline, self._layout)],
                    self.structure,
                    self._assumption,
                )
            best = minimize(solvers, width, request, meter)
        if label := _first_without_minimiser([*solvers, *(request.held_out if request else ())]):
            _warn_of_infimum(label)
        return best

    def plot(
        self,
        instances: Iterable[Data],
        *,
        minimum: Minimum | None = None,
        axes: "Axes | None" = None,
        budget: Budget | None = None,
    ) -> "Axes":
        """Draw the instances' landscapes and their mean. `minimum` is marked, and its clipping applied."""
        self._allow(1, "A plot")
        rows, clip, best = read_rows(instances, "instances"), None, None
        if minimum is not None:
            best = float(minimum.alpha[self.hyperparameters[0]]), float(minimum.loss)
            clip = None if minimum.certificate is None else _read_loss_range(minimum.certificate.loss_range)
        with spending(budget, "plotting"):
            graphs = [Graph(solver) for solver in self._solvers(rows, "Instance", Projector(), clip)]
            axes = new_axes(self.hyperparameters[0]) if axes is None else axes
            draw_mean(axes, graphs, best)
        return axes


def _first_without_minimiser(solvers: Iterable[Solver]) -> str | None:
    return next((solver.label for solver in solvers if solver.lacks_minimiser), None)


def _warn_of_infimum(label: str, where: str = "at some α") -> None:
    warnings.warn(
        f"{label} has no training minimiser {where}, so Assumption 1 fails. Its loss there is the infimum.",
        stacklevel=3,
    )


def _read_gap(gap: object, hyperparameters: int) -> fmpq | None:
    if gap is None:
        return None if hyperparameters == 1 else _DEFAULT_GAP
    if (width := read_rational(gap, "The gap")) <= 0:
        raise InputError(f"The gap is {width}. Give a positive one, such as 0.001.")
    return width


def _read_loss_range(given: object) -> tuple[fmpq, fmpq]:
    low, high = read_range(given, "The loss range", finite=True)
    if low is None or high is None or not fmpq(1, 10**100) < high - low or max(-low, high) > 10**100:
        raise InputError("The loss range is a point or beyond 1e±100. Give a wider one, or rescale the loss.")
    return low, high
