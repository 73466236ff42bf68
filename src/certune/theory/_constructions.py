"""The instances that Lemmas 5.2 and 5.3 shatter.

Both give each hyperparameter B bits. Instance (j, b) has loss ½ where bit b of α_j is set and 0 where it is
clear, so whole-number α produce every labeling at the threshold ¼.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from certune._errors import InputError
from certune.theory._bounds import first_true
from certune.theory._checks import exact_threshold, whole_number
from certune.theory._degree_construction import DegreeConstruction, degree_construction
from certune.theory._piecewise import Exact, OnDemand, Piece, PiecewisePolynomial, Polynomial, spell
from certune.theory._ridge_construction import RidgeConstruction
from certune.theory._structures import GroupLasso, Piecewise, Ridge, Structure, TrainingLoss, ValidationLoss

_THRESHOLD = Fraction(1, 4)
_CACHED_CELLS = 1 << 16


@dataclass(frozen=True)
class Construction:
    """Instances that a class of training losses claims to shatter. `shatter` checks the claim.

    Instance i has the objective `objectives[i]` and the loss min over θ of it. `witness` takes a labeling
    and returns an α that should produce it. `box` has a range for each hyperparameter, then each parameter.
    """

    source: str
    structure: TrainingLoss
    box: Sequence[tuple[Exact, Exact]]
    objectives: Sequence[PiecewisePolynomial]
    threshold: Exact
    witness: Callable[[Sequence[int]], Sequence[Exact]]

    def __post_init__(self) -> None:
        exact_threshold(self.threshold)

    @property
    def instances(self) -> int:
        """How many are shattered: a lower bound on the pseudo-dimension of this class."""
        return len(self.objectives)


def pieces_construction(hyperparameters: int, parameters: int, *, pieces: int) -> Construction:
    """Lemma 5.2: p⌊log₂⌊(T + 1)/2⌋⌋ instances, from T pieces and ⌊(T − 1)/2⌋ boundaries in α."""
    p, d = whole_number("hyperparameters", hyperparameters), whole_number("parameters", parameters)
    pieces = whole_number("pieces", pieces, 3)
    cuts = (pieces - 1) // 2
    bits = (cuts + 1).bit_length() - 1

    @lru_cache(maxsize=1)
    def boundaries(j: int) -> Sequence[Polynomial]:
        return OnDemand(cuts, lambda q: _cut(j, q))

    def objective(instance: int) -> PiecewisePolynomial:
        j, b = divmod(instance, bits)
        values = (_constant(0), _constant(Fraction(1, 2)))
        intervals = OnDemand(cuts + 1, lambda r: Piece(_walls(0, cuts, r), values[r >> b & 1]))
        return PiecewisePolynomial(boundaries(j), intervals, _constant(1))

    return Construction(
        "Lemma 5.2",
        TrainingLoss(p, d, Piecewise(cuts, pieces, 1)),
        OnDemand(p + d, lambda variable: (0, cuts if variable < p else 1)),
        OnDemand(p * bits, objective),
        _THRESHOLD,
        spell(bits),
    )


def boundaries_construction(hyperparameters: int, parameters: int, *, boundaries: int) -> Construction:
    """Lemma 5.3: p⌊log₂ Π(m_i + 1)⌋ instances, from M boundaries dealt evenly to the axes of θ."""
    p, d = whole_number("hyperparameters", hyperparameters), whole_number("parameters", parameters)
    boundaries = whole_number("boundaries", boundaries)
    each, extra = divmod(boundaries, d)
    bits = _grid_cells(boundaries, d, per_cut=1).bit_length() - 1

    def cuts(axis: int) -> int:
        return each + (axis < extra)

    def boundary(position: int) -> Polynomial:
        if position < extra * (each + 1):
            axis, q = divmod(position, each + 1)
        else:
            axis, q = divmod(position - extra, each)
        return _cut(p + axis, q)

    @lru_cache(maxsize=_CACHED_CELLS)
    def walls(cell: int) -> tuple[tuple[int, int], ...]:
        found: list[tuple[int, int]] = []
        for axis in range(min(d, boundaries)):
            cell, interval = divmod(cell, cuts(axis) + 1)
            found += _walls(axis * each + min(axis, extra), cuts(axis), interval)
        return tuple(found)

    shared = OnDemand(boundaries, boundary)

    def objective(instance: int) -> PiecewisePolynomial:
        j, b = divmod(instance, bits)

        def piece(r: int) -> Piece:
            """(α_j − r)² + bit_b(r)/2 on cell r."""
            constant = Fraction(2 * r * r + 1, 2) if r >> b & 1 else r * r
            return Piece(walls(r), Polynomial(((1, (j, j)), (-2 * r, (j,)), (constant, ()))))

        return PiecewisePolynomial(shared, OnDemand(1 << bits, piece), _constant(2))

    return Construction(
        "Lemma 5.3",
        TrainingLoss(p, d, Piecewise(boundaries, _grid_cells(boundaries, d, per_cut=2), 2)),
        OnDemand(
            p + d, lambda variable: (0, (1 << bits) - 1) if variable < p else (-1, cuts(variable - p) + 1)
        ),
        OnDemand(p * bits, objective),
        _THRESHOLD,
        spell(bits),
    )


AnyConstruction = Construction | DegreeConstruction | RidgeConstruction


def best_construction(structure: Structure) -> AnyConstruction | None:
    """The construction with the most instances whose complexity is within `structure`'s, if any fits.

    For ridge and the group lasso, its size is a lower bound for that model with equal groups. Otherwise it
    is one for the worst class of that complexity, not for any particular class.
    """
    match structure:
        case Ridge() | GroupLasso():
            return RidgeConstruction(structure)
        case TrainingLoss(p, d, f):
            boundaries, pieces, degree = f.boundaries, f.pieces, f.degree
        case ValidationLoss(p, d, f, g):
            # With g = f the validation loss is the training loss.
            boundaries, pieces = min(f.boundaries, g.boundaries), min(f.pieces, g.pieces)
            degree = min(f.degree, g.degree)
        case _:
            raise InputError(
                "No lower bound is constructed for this structure. "
                "Give a Ridge, a GroupLasso, a TrainingLoss or a ValidationLoss."
            )
    fitting: list[AnyConstruction] = []
    if boundaries >= 1 and pieces >= 3 and degree >= 1:
        fitting.append(pieces_construction(p, d, pieces=min(pieces, 2 * boundaries + 1)))
    if fitting and degree >= 2:
        most = first_true(lambda m: m > boundaries or _grid_cells(m, d, per_cut=2) > pieces) - 1
        fitting.append(boundaries_construction(p, d, boundaries=most))
    if degree >= 4:
        fitting.append(degree_construction(p, d, degree=degree))
    return max(fitting, key=lambda construction: construction.instances, default=None)


def _grid_cells(boundaries: int, axes: int, per_cut: int) -> int:
    """Π(1 + per_cut·m_i): the open cells for `per_cut` 1, and all sign cells for 2."""
    each, extra = divmod(boundaries, axes)
    return int((1 + per_cut * (each + 1)) ** extra * (1 + per_cut * each) ** (axes - extra))


def _constant(value: Exact) -> Polynomial:
    return Polynomial(((value, ()),))


def _cut(variable: int, q: int) -> Polynomial:
    """z − (q + ½)."""
    return Polynomial(((1, (variable,)), (Fraction(-2 * q - 1, 2), ())))


def _walls(first: int, cuts: int, interval: int) -> tuple[tuple[int, int], ...]:
    """The signs that pick one open interval on an axis, whose cuts are the boundaries from `first` on."""
    below = ((first + interval - 1, 1),) if interval > 0 else ()
    return below + (((first + interval, -1),) if interval < cuts else ())
