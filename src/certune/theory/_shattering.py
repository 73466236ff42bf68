"""Check that a construction shatters its instances (Definition 1), in exact arithmetic."""

import operator
import random
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from itertools import compress

from certune._errors import InputError
from certune.theory._checks import whole_number
from certune.theory._constructions import AnyConstruction, Construction
from certune.theory._degree_construction import DegreeConstruction
from certune.theory._minimum import Grid, Loss
from certune.theory._piecewise import Exact
from certune.theory._ridge_construction import RidgeConstruction
from certune.theory._structures import Piecewise

_ALL_LABELINGS_UP_TO = 16
_MOST_PIECES = 5_000_000
_MOST_LABELS = 50_000_000


@dataclass(frozen=True)
class Miss:
    """A labeling that its witness `alpha` did not produce. `losses` is None if `alpha` left the box."""

    labels: tuple[int, ...]
    alpha: tuple[Exact, ...]
    losses: tuple[Exact, ...] | None


@dataclass(frozen=True)
class Shattering:
    """The outcome of `shatter`. Only an `exhaustive` check proves shattering; a sample is evidence.

    `realised` is the largest (M, T, Δ) counted in any instance, or None for ridge and the group lasso. A
    miss shows that these witnesses fail at this threshold, not that no others succeed.
    """

    instances: int
    labelings: int
    exhaustive: bool
    misses: int
    first_miss: Miss | None
    realised: Piecewise | None
    within_complexity: bool

    @property
    def passed(self) -> bool:
        """Every labeling tried was produced, by objectives no more complex than the construction says."""
        return self.misses == 0 and self.within_complexity


def shatter(construction: AnyConstruction, *, samples: int = 1_000, seed: int = 0) -> Shattering:
    """Compute each loss from the minimum over θ, at the witness of each labeling.

    Up to 16 instances every labeling is tried. Above that, `samples` distinct ones are drawn with `seed`.
    """
    if not isinstance(construction, AnyConstruction):
        raise InputError(
            f"{construction!r} is not a construction. Make one with theory.ridge_construction, "
            "theory.pieces_construction, theory.boundaries_construction or theory.degree_construction."
        )
    samples, seed = whole_number("samples", samples), whole_number("seed", seed, 0)
    size = construction.instances
    if size > _ALL_LABELINGS_UP_TO and size * samples > _MOST_LABELS:
        raise InputError(
            f"{size:,} instances and {samples:,} samples make over {_MOST_LABELS:,} losses. "
            "Ask for fewer samples or a smaller construction."
        )
    labelings = [tuple(code >> i & 1 for i in range(size)) for code in _labelings(size, samples, seed)]
    if isinstance(construction, RidgeConstruction):
        misses, realised, within = _enclosed_misses(construction, labelings), None, True
    else:
        if isinstance(construction, DegreeConstruction):
            realised, misses = construction._realised(), _enclosed_misses(construction, labelings)
        else:
            misses, realised = _piecewise_misses(construction, labelings)
        within = all(map(operator.le, astuple(realised), astuple(construction.structure.training)))
    exhaustive = len(labelings) == 2**size
    return Shattering(
        size, len(labelings), exhaustive, len(misses), next(iter(misses), None), realised, within
    )


def _enclosed_misses(
    construction: RidgeConstruction | DegreeConstruction, labelings: list[tuple[int, ...]]
) -> list[Miss]:
    """Each loss depends on one hyperparameter. An undecided label is a miss."""
    losses, threshold = cache(construction._losses), construction.threshold

    @cache
    def decided(alpha: Exact) -> list[int | None]:
        return [1 if low >= threshold else 0 if high < threshold else None for low, high in losses(alpha)]

    misses = []
    for labels in labelings:
        alpha = tuple(construction.witness(labels))
        if tuple(label for value in alpha for label in decided(value)) != labels:
            misses.append(Miss(labels, alpha, tuple(low for value in alpha for low, _ in losses(value))))
    return misses


def _piecewise_misses(
    construction: Construction, labelings: list[tuple[int, ...]]
) -> tuple[list[Miss], Piecewise]:
    _check_pieces(construction)
    p = construction.structure.hyperparameters
    box = construction.box[:p]
    witnesses = [tuple(construction.witness(labels)) for labels in labelings]
    inside = [
        len(alpha) == p and all(low <= value <= high for value, (low, high) in zip(alpha, box, strict=True))
        for alpha in witnesses
    ]
    columns, realised = _losses(construction, list(compress(witnesses, inside)))
    remaining, misses = [iter(column) for column in columns], []
    for labels, alpha, valid in zip(labelings, witnesses, inside, strict=True):
        losses = tuple(map(next, remaining)) if valid else None
        if losses is None or tuple(loss >= construction.threshold for loss in losses) != labels:
            misses.append(Miss(labels, alpha, losses))
    return misses, realised


def _losses(
    construction: Construction, witnesses: list[tuple[Exact, ...]]
) -> tuple[list[list[Exact]], Piecewise]:
    """Each instance's loss at each witness, and the largest complexity met."""
    grid, columns, counts = None, [], [(0, 1, 0)]
    for objective in construction.objectives:
        if grid is None or grid.boundaries is not objective.boundaries:
            grid = Grid(objective.boundaries, construction.box, construction.structure.hyperparameters)
        loss = Loss(objective, grid)
        counts.append((len(objective.boundaries), grid.cells, loss.degree))
        # Witnesses that agree on every variable of this objective have the same minimum.
        keys = [tuple(map(alpha.__getitem__, loss.variables)) for alpha in witnesses]
        minima = {key: loss(alpha) for key, alpha in dict(zip(keys, witnesses, strict=True)).items()}
        columns.append([minima[key] for key in keys])
    return columns, Piecewise(*map(max, zip(*counts, strict=True)))


def _labelings(size: int, samples: int, seed: int) -> Sequence[int]:
    if size <= _ALL_LABELINGS_UP_TO or samples >= 2**size:
        return range(2**size)
    generator = random.Random(seed)
    drawn: dict[int, None] = {}
    while len(drawn) < samples:
        drawn[generator.getrandbits(size)] = None
    return list(drawn)


def _check_pieces(construction: Construction) -> None:
    size = construction.instances
    pieces = 0
    for objective in construction.objectives:
        try:
            pieces += len(objective.pieces)
        except OverflowError:
            pieces = _MOST_PIECES + 1
        if pieces > _MOST_PIECES:
            raise InputError(
                f"These {size:,} instances list over {_MOST_PIECES:,} pieces, and an exact minimum has to "
                "visit each. Ask for fewer pieces, boundaries or hyperparameters."
            )
