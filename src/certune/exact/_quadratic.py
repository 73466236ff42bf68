"""The fast route: continuous pieces that are quadratic in θ, between boundaries that are affine in θ.

θ is eliminated by linear algebra, so only α is ever decomposed. docs/proofs/exact.md has the argument.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from certune._algebra.conditions import Atom, Condition, all_of, atom
from certune._algebra.polynomials import Monic, Poly, coefficients, degree_in
from certune._algebra.projection import Projector
from certune._algebra.search import witness
from certune._algebra.tracing import Trace
from certune.exact._cases import Case, Function, Guard, atoms_of, both
from certune.exact._faces import Face, Program
from certune.exact._objectives import Instance
from certune.exact._value import Outcome, Value


class _Part(NamedTuple):
    applies: Condition  # in α alone
    program: Program


class _Candidate(NamedTuple):
    program: Program
    face: Face
    training: Value


def _candidate(program: Program, face: Face, trace: Trace) -> _Candidate:
    return _Candidate(program, face, Value(*face.evaluate(program.objective), trace))


class QuadraticRoute:
    def __init__(self, instance: Instance, projector: Projector) -> None:
        self._instance = instance
        self._layout = instance.layout
        self._projector = projector

    def solve(self, trace: Trace) -> Outcome | None:
        """None if this route does not apply at this α."""
        if self._parts is None:
            return None
        programs = [part.program for part in self._parts if trace.holds(part.applies)]
        validation = self._instance.validation
        if (only := self._convex(programs, trace)) is not None:
            best: list[_Candidate] | None = [only]
        elif any(program.weights for program in programs):
            return None
        elif validation is None or all(self._is_definite(program, trace) for program in programs):
            best = self._minimisers(programs, trace)
        else:
            return self._break_ties(trace)
        if not best:
            return None
        if validation is None:
            return Outcome(best[0].training)
        if self._uses_norms(validation):
            return None
        values = [self._evaluate(validation, face, training.trace) for _, face, training in best]
        least = values[0]
        for value in values[1:]:
            least = value if value.compare_with(least) < 0 else least
        return Outcome(least)

    # Which functions qualify.

    def _closed(self, guard: Guard) -> tuple[list[Atom], list[Poly]]:
        """The tests on α alone, and the walls of the guard's closure in θ."""
        tests = atoms_of(guard)
        moving = [test for test in tests if self._layout.moves(test.poly)]
        walls = [test.poly.poly * side for test in moving for side in (1, -1) if -side not in test.signs]
        return [test for test in tests if not self._layout.moves(test.poly)], walls

    def _closure(self, guard: Guard) -> Condition:
        tests, walls = self._closed(guard)
        return all_of([*tests, *(atom(wall, ">=") for wall in walls)])

    def _uses_norms(self, function: Function) -> bool:
        polys = [*(poly.poly for poly in function.boundaries), *(case.value for case in function.cases)]
        return any(degree_in(poly, self._layout.norms) for poly in polys)

    def _qualifies(self, function: Function) -> bool:
        theta, norms = self._layout.theta, self._layout.norms
        if any(degree_in(h.poly, theta) > 1 or degree_in(h.poly, norms) for h in function.boundaries):
            return False
        for _, value in function.cases:
            weights = {norm: weight for norm in norms if not (weight := value.derivative(norm)).is_zero()}
            if degree_in(value, theta) > 2 or any(degree_in(w, (*theta, *norms)) for w in weights.values()):
                return False
            if any(degree_in(part, theta) > 1 for norm in weights for part in self._instance.norms[norm]):
                return False
        if not any(self._layout.moves(boundary) for boundary in function.tested):
            return True
        # A conditional may or may not jump. It does not if the pieces agree wherever their closures meet.
        if self._uses_norms(function) or any(self._meets(self._closure(gap)) for gap in function.gaps):
            return False
        for one, other in combinations(function.cases, 2):
            shared = all_of([self._closure(one.guard), self._closure(other.guard)])
            if self._meets(shared) and self._meets(all_of([shared, atom(one.value - other.value, "!=")])):
                return False
        return True

    def _meets(self, condition: Condition) -> bool:
        return self._instance.occurs(condition, self._projector)

    def _programs(self, cases: Iterable[Case], kinks: Mapping[Monic, Poly] | None = None) -> list[_Part]:
        parts = []
        for guard, value in cases:
            # The closures of the other cases cover one that lies inside a boundary.
            thin = any(signs == {0} and self._layout.moves(boundary) for boundary, signs in guard.items())
            if not thin and self._meets(self._closure(guard)):
                tests, walls = self._closed(guard)
                slopes = [] if kinks is None else [kinks[boundary] for boundary in guard]
                walls += self._layout.walls(self._layout.theta)
                parts.append(
                    _Part(all_of(tests), Program(self._layout, value, walls, slopes, self._instance.norms))
                )
        return parts

    @cached_property
    def _kinks(self) -> dict[Monic, Poly] | None:
        """The c_h(α) if f is one piece plus Σ c_h·max(0, h), as sums of hinges and absolute values are."""
        train = self._instance.train
        boundaries = train.boundaries
        if train.gaps or not all(map(self._layout.moves, boundaries)):
            return None
        if any(len(guard) < len(boundaries) or {0} in guard.values() for guard, _ in train.cases):
            return None
        values = {
            frozenset(h for h, signs in guard.items() if 1 in signs): value for guard, value in train.cases
        }
        if len(values) < 2 ** len(boundaries):
            return None
        lowest = values[frozenset()]
        kinks = {h: (values[frozenset((h,))] - lowest) // h.poly for h in boundaries}
        if any(degree_in(c, (*self._layout.theta, *self._layout.norms)) for c in kinks.values()):
            return None
        additive = all(
            value == lowest + sum(kinks[h] * h.poly for h in above) for above, value in values.items()
        )
        return kinks if additive else None

    @cached_property
    def _parts(self) -> list[_Part] | None:
        train = self._instance.train
        return self._programs(train.cases, self._kinks) if self._qualifies(train) else None

    @cached_property
    def _perturbed_parts(self) -> list[_Part] | None:
        """The pieces of f + ε·g."""
        validation = self._instance.validation
        if validation is None or self._uses_norms(validation) or not self._qualifies(validation):
            return None
        epsilon = self._layout.ring.gen(self._layout.epsilon)
        return self._programs(
            Case(guard, f.value + epsilon * g.value)
            for f in self._instance.train.cases
            for g in validation.cases
            if (guard := both(f.guard, g.guard)) is not None
        )

    # Signs, with ε positive and infinitely small.

    def _orders(self, poly: Poly) -> list[Poly]:
        epsilon = self._layout.epsilon
        return coefficients(poly, epsilon) if poly.degrees()[epsilon] > 0 else [poly]

    def _sign(self, poly: Poly, trace: Trace) -> int:
        return next(filter(None, map(trace.sign, self._orders(poly))), 0)

    def _peek(self, poly: Poly, trace: Trace) -> int:
        """A sign that only guides the search, so that the answer does not rest on it."""
        return next(filter(None, map(trace.point.sign_of, self._orders(poly))), 0)

    def _is_definite(self, program: Program, trace: Trace) -> bool:
        return all(self._sign(minor, trace) > 0 for minor in program.minors)

    def _obstacle(self, face: Face, trace: Trace) -> Sequence[Poly]:
        """Polynomials whose signs show that a face has no stationary point; none if it has one."""
        if not self._peek(face.determinant, trace):
            return [face.determinant]
        failed = [pair for pair in face.weak if self._peek(pair[0], trace) * self._peek(pair[1], trace) < 0]
        return min(failed, key=lambda pair: pair[0].total_degree(), default=())

    def _confirm(self, face: Face, trace: Trace) -> None:
        for poly in (face.determinant, *(poly for pair in face.weak for poly in pair)):
            self._sign(poly, trace)

    # Minimising.

    def _stationary(self, program: Program, trace: Trace) -> list[Face] | None:
        """Faces among which is a minimiser of the program, if it is feasible."""
        if self._is_definite(program, trace):
            for face in program.faces():
                if not self._obstacle(face, trace):
                    self._confirm(face, trace)
                    return [face]
        elif not self._layout.boxed:
            return None
        found = []
        for face in program.faces():
            obstacle = self._obstacle(face, trace)
            for poly in obstacle:
                self._sign(poly, trace)
            if not obstacle:
                self._confirm(face, trace)
                found.append(face)
        return found

    def _minimisers(self, programs: Iterable[Program], trace: Trace) -> list[_Candidate] | None:
        candidates = []
        for program in programs:
            if (faces := self._stationary(program, trace)) is None:
                return None
            candidates += [_candidate(program, face, trace) for face in faces]
        if not candidates:
            return None

        def difference(one: Value, other: Value) -> tuple[Poly, ...]:
            return one.above * other.below - other.above * one.below, one.below, other.below

        least = candidates[0].training
        for *_, value in candidates[1:]:
            first, *rest = (self._peek(poly, trace) for poly in difference(value, least))
            least = value if first * rest[0] * rest[1] < 0 else least
        # Only the comparisons with the winner are relied on.
        orders = [
            [self._sign(poly, trace) for poly in difference(found.training, least)] for found in candidates
        ]
        return [found for found, order in zip(candidates, orders, strict=True) if not order[0]]

    def _break_ties(self, trace: Trace) -> Outcome | None:
        """Minimisers may fill a polytope. As ε → 0, those of f + ε·g tend to the best of them for g."""
        if self._perturbed_parts is None or not self._layout.boxed:
            return None
        programs = [part.program for part in self._perturbed_parts if trace.holds(part.applies)]
        if not (best := self._minimisers(programs, trace)):
            return None
        program, face, _ = best[0]
        above, below = map(self._orders, face.evaluate(program.objective.derivative(self._layout.epsilon)))
        order = next(order for order, poly in enumerate(below) if trace.sign(poly))
        return Outcome(Value(above[order] if order < len(above) else below[0] * 0, below[order], trace))

    def _convex(self, programs: Sequence[Program], trace: Trace) -> _Candidate | None:
        """A strictly convex f has one minimiser, so the first stationary point found is it.

        Nothing about the other pieces is then relied on, which keeps the decomposition of α small.
        """
        if self._kinks is None and len(programs) > 1:
            return None
        weights = [*(self._kinks or {}).values(), *programs[0].weights.values()]
        if any(self._peek(weight, trace) < 0 for weight in weights) or not self._is_definite(
            programs[0], trace
        ):
            return None
        for program in programs:
            for face in program.faces():
                across = face._replace(weak=face.weak + face.caps)
                if (above := self._solve_norms(across, trace)) is not None:
                    self._confirm(across, above)
                    for weight in weights:
                        trace.sign(weight)
                    return _candidate(program, face, above)
        return None

    def _solve_norms(self, face: Face, trace: Trace) -> Trace | None:
        """The trace at the face's stationary point, if it has one."""
        if not face.equations:
            return None if self._obstacle(face, trace) else trace
        positive = (atom(self._layout.ring.gen(norm), ">") for norm in face.equations)
        stationary = all_of([*positive, *(atom(equation, "==") for equation in face.equations.values())])
        # The walls are tested afterwards: putting them into the search would only enlarge its projection.
        regular = all_of([stationary, atom(face.determinant, "!=")])
        sections = witness(regular, list(face.equations), trace.point, self._projector)
        if sections is None or not all(cell.is_section for cell in sections):
            return None
        if self._obstacle(face, Trace(sections[-1].point)):
            return None
        for cell in sections:
            trace = trace.onto(cell)
        return trace if trace.holds(stationary) else None

    def _evaluate(self, function: Function, face: Face, trace: Trace) -> Value:
        for guard, value in function.cases:
            tests = [(face.evaluate(boundary.poly), signs) for boundary, signs in guard.items()]
            if all(self._peek(a, trace) * self._peek(b, trace) in signs for (a, b), signs in tests):
                for (above, below), _ in tests:
                    trace.sign(above * below)
                return Value(*face.evaluate(value), trace)
        raise AssertionError("The cases of a function cover the box.")
