"""A problem's structure for `certune.theory`, with counts that hold for every instance.

The data stay symbols here: one instance may have fewer boundaries, pieces or degrees than the next.
"""

import math
from collections.abc import Sequence

from certune import theory
from certune._algebra.polynomials import Monic, Poly, degree_in, variables_of
from certune._algebra.projection import Projector
from certune._algebra.search import sign_vectors
from certune.exact._cases import Outline
from certune.exact._limits import VARIABLES
from certune.exact._objectives import Objectives
from certune.exact._reader import Reader
from certune.exact._syntax import Syntax

# Boundaries without data are decomposed to count their pieces, if that is quick.
_MOST_COUNTED = {"affine": (12, 4), "curved": (6, 2)}  # boundaries, variables


def structure_of(objectives: Objectives) -> theory.Structure:
    layout = objectives.layout
    p, d, norms = len(layout.alpha), len(layout.theta), len(layout.norms)
    variables, (train, *validation) = layout.variables, objectives.outlines
    lifting = max(
        (
            max(2, 2 * degree_in(part, variables))
            for parts in objectives.norms.arguments.values()
            for part in parts
        ),
        default=0,
    )
    f = _complexity(train, variables, lifting)
    if not validation:
        if layout.boxed and not norms:
            return theory.TrainingLoss(p, d, f)
        # ℓ ≥ τ is still one block, ∀(θ, ν), for each piece.
        polynomials = f.boundaries + len(layout.walls(layout.theta)) + 2 * norms + 1
        return theory.FormulaFamily(
            p, branches=f.pieces, polynomials=polynomials, degree=max(1, f.degree), blocks=(d + norms,)
        )
    g = _complexity(validation[0], variables, 0)
    if norms:
        if _is_group_lasso(objectives):
            return theory.GroupLasso(p, d, norms)
        return theory.Lifted(
            p, d, norms=norms, training=f, validation=g, boxed=bool(layout.walls(layout.theta))
        )
    if layout.boxed:
        return theory.ValidationLoss(p, d, f, g)
    # The sharper bound needs a box of θ. Without one, Theorem 6.1's two blocks are counted.
    return theory.FormulaFamily(
        p,
        branches=f.pieces * g.pieces,
        polynomials=2 * f.boundaries + g.boundaries + f.pieces + 2 * len(layout.walls(layout.theta)) + 1,
        degree=max(1, f.degree, g.degree),
        blocks=(d, d),
    )


def _complexity(function: Outline, variables: Sequence[int], least_degree: int) -> theory.Piecewise:
    """A boundary in the data alone has one sign for each instance, so it does not count."""
    boundaries = [boundary for boundary in function.boundaries if set(boundary.variables) & set(variables)]
    # Groups of boundaries that share no variable take their signs independently.
    groups: list[tuple[set[int], list[Monic]]] = []
    for boundary in boundaries:
        used, members = set(boundary.variables) & set(variables), [boundary]
        for group in [group for group in groups if group[0] & used]:
            groups.remove(group)
            used, members = used | group[0], group[1] + members
        groups.append((used, members))
    pieces = math.prod(_most_sign_vectors(members, sorted(used)) for used, members in groups)
    return theory.Piecewise(len(boundaries), pieces, max(function.highest_degree(variables), least_degree))


def _most_sign_vectors(boundaries: Sequence[Monic], variables: Sequence[int]) -> int:
    count, dimension = len(boundaries), len(variables)
    degrees = [degree_in(boundary.poly, variables) for boundary in boundaries]
    most, widest = _MOST_COUNTED["affine" if max(degrees) == 1 else "curved"]
    has_data = any(set(boundary.variables) - set(variables) for boundary in boundaries)
    one_quadric = count == 1 and degrees[0] <= 2 and dimension <= VARIABLES
    if not has_data and (dimension == 1 or one_quadric or (count <= most and dimension <= widest)):
        return len(sign_vectors(boundaries, Projector()))
    if max(degrees) == 1:
        # The faces of an arrangement of hyperplanes in general position.
        bound = sum(math.comb(count, k) << k for k in range(dimension + 1))
    elif dimension == 1:
        bound = 2 * sum(degrees) + 1
    else:
        bound = theory.cell_bound(polynomials=count, degree=max(degrees), variables=dimension)
    return min(bound, int(3**count))


def _is_group_lasso(objectives: Objectives) -> bool:
    """Whether the problem is written as Σ squares + Σ α_i ‖θ_i‖ over all of R^d, scored by Σ squares.

    The groups must partition θ and α must be positive, as the group lasso's own bound requires.
    """
    layout, ring = objectives.layout, objectives.ring
    if layout.walls(layout.theta) or any(low <= 0 for low, _ in layout.box):
        return False
    members = [part for parts in objectives.norms.arguments.values() for part in parts]
    if sorted(map(str, members)) != sorted(str(ring.gen(variable)) for variable in layout.theta):
        return False
    syntaxes = [given for given in objectives.written if isinstance(given, Syntax)]
    if len(syntaxes) < 2 or any(outline.boundaries for outline in objectives.outlines):
        return False

    def is_square(term: Poly) -> bool:
        if term.is_zero() or set(variables_of(term)) & {*layout.alpha, *layout.norms}:
            return False
        scale, factors = term.factor_squarefree()
        return (
            scale > 0 and degree_in(term, layout.theta) <= 2 and all(power % 2 == 0 for _, power in factors)
        )

    train, validation = (Reader(syntax, ring, objectives.norms).summands() for syntax in syntaxes)
    penalties = [term for term in train if not is_square(term)]
    return (
        all(map(is_square, validation))
        and len(penalties) == len(layout.norms)
        and all(
            any(ring.gen(alpha) * ring.gen(norm) in penalties for alpha in layout.alpha)
            for norm in layout.norms
        )
    )
