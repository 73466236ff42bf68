"""Descriptions of a loss class: all that a bound or an order needs to know about it.

Every size is an upper limit over the whole population of instances, not the size seen in one.
"""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, fields
from typing import Any, ClassVar

from certune._errors import InputError, unknown_name
from certune.theory._checks import dimension, whole_number

# These can be exponential in the other sizes, so they have no upper limit.
_COUNTS = ("branches", "polynomials", "tests", "predicates", "pieces", "degree")
# In two or more blocks. The bound is above 2 to this power, and would soon pass the largest float.
MOST_QUANTIFIED = 512


@dataclass(frozen=True)
class Piecewise:
    """The complexity (M, T, Δ) of a piecewise polynomial in (α, θ), as in Definition 7.

    `pieces` counts the sign vectors that the boundaries realise, zeros included, so |θ| has 3.
    """

    boundaries: int
    pieces: int
    degree: int

    def __post_init__(self) -> None:
        for name, least in (("boundaries", 0), ("pieces", 1), ("degree", 0)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))


@dataclass(frozen=True)
class Structure:
    """What the structures below have in common. It is not itself one, and not meant to be subclassed."""

    kind: ClassVar[str]
    hyperparameters: int

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int:
                check = whole_number if field.name in _COUNTS else dimension
                object.__setattr__(self, field.name, check(field.name, value))
            elif field.type is Piecewise and not isinstance(value, Piecewise):
                raise InputError(f"{field.name} is {value!r}. Give a Piecewise(boundaries, pieces, degree).")

    @property
    def has_bound(self) -> bool:
        """Whether explicit numbers are proved for this structure. Every structure has an order."""
        return True

    def to_dict(self) -> dict[str, Any]:
        """`kind` and the constructor's fields, ready for JSON."""
        return {"kind": self.kind, **asdict(self)}

    @staticmethod
    def from_dict(record: Mapping[str, Any]) -> "Structure":
        """The inverse of `to_dict`. Unknown keys are ignored."""
        if not isinstance(record, Mapping):
            raise InputError(f"A structure's record is a dict, not {type(record).__name__}.")
        kind = str(record.get("kind"))
        if kind not in KINDS:
            raise unknown_name("structure", kind, KINDS)
        known = {field.name: field.type for field in fields(KINDS[kind])}
        try:
            given: dict[str, Any] = {
                name: Piecewise(**value) if known[name] is Piecewise else value
                for name, value in record.items()
                if name in known
            }
            return KINDS[kind](**given)
        except TypeError as error:
            raise InputError(f"The {kind} structure is incomplete. Give {', '.join(known)}.") from error


@dataclass(frozen=True)
class Ridge(Structure):
    """Multi-penalty ridge with `features` unconstrained coefficients, scored by squared error.

    Its bound is false if the coefficients are confined to a box, as in Corollary E.2: see `BoxedRidge`.
    """

    kind: ClassVar[str] = "ridge"
    features: int


@dataclass(frozen=True)
class BoxedRidge(Structure):
    """Multi-penalty ridge with its coefficients in a box, scored by its optimistic squared error."""

    kind: ClassVar[str] = "boxed-ridge"
    features: int


@dataclass(frozen=True)
class ElasticNet(Structure):
    """The elastic net with unconstrained coefficients, scored by squared error. Both penalties count in p."""

    kind: ClassVar[str] = "elastic-net"
    features: int


@dataclass(frozen=True)
class GroupLasso(Structure):
    """The weighted group lasso with unconstrained coefficients, scored by its optimistic squared error.

    `groups` counts every penalised group, those with a fixed or a shared penalty too. By default there is
    one for each hyperparameter.
    """

    kind: ClassVar[str] = "group-lasso"
    features: int
    groups: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        groups = self.hyperparameters if self.groups is None else self.groups
        object.__setattr__(self, "groups", dimension("groups", groups))


@dataclass(frozen=True)
class CostSensitiveSVM(Structure):
    """The cost-sensitive SVM, scored by hinge loss. An intercept counts as a feature.

    The coefficients are unconstrained. For a box that can bind, add two training rows for each feature.
    """

    kind: ClassVar[str] = "svm"
    features: int
    train_rows: int
    validation_rows: int


@dataclass(frozen=True)
class TrainingLoss(Structure):
    """ℓ = inf f(α, θ) over a box of θ, for a piecewise polynomial f (Theorem 5.1)."""

    kind: ClassVar[str] = "training-loss"
    parameters: int
    training: Piecewise


@dataclass(frozen=True)
class ValidationLoss(Structure):
    """ℓ = inf g(α, θ) over the minimisers of f(α, θ) in a box of θ (Theorem 6.1).

    The bound assumes that f has a minimiser for every instance and every α.
    """

    kind: ClassVar[str] = "validation-loss"
    parameters: int
    training: Piecewise
    validation: Piecewise


@dataclass(frozen=True)
class RationalPath(Structure):
    """The solution θ(α) is piecewise rational, and ℓ is a piecewise polynomial `validation` of θ alone.

    There are at most `pieces` formulas for θ, each a vector of polynomials over one denominator that is not
    zero where the formula applies. Whether it applies is decided by which of `tests` polynomials in α are
    ≥ 0. None of these polynomials has a degree above `degree`. Of several that apply, the least ℓ counts.
    """

    kind: ClassVar[str] = "rational-path"
    _: KW_ONLY
    pieces: int
    tests: int
    degree: int
    validation: Piecewise = Piecewise(0, 1, 2)

    @property
    def polynomial_tests(self) -> "PolynomialTests":
        """What decides ℓ ≥ τ, once an even power of each denominator is cleared."""
        g = self.validation
        return PolynomialTests(
            self.hyperparameters,
            tests=self.pieces * (self.tests + 2 * g.boundaries + g.pieces),
            degree=self.degree * max(1, g.degree + g.degree % 2),
        )


@dataclass(frozen=True)
class FormulaFamily(Structure):
    """ℓ ≥ τ is a Boolean function of `branches` quantified formulas in α (Theorem 4.2).

    Each formula has at most `polynomials` polynomials, and quantifier blocks of the sizes in `blocks`.
    With two or more blocks, the explicit bound doubles with each quantified variable.
    """

    kind: ClassVar[str] = "formula-family"
    _: KW_ONLY
    branches: int
    polynomials: int
    degree: int
    blocks: tuple[int, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "blocks", block_sizes(self.blocks))

    @property
    def has_bound(self) -> bool:
        return len(self.blocks) == 1 or sum(self.blocks) <= MOST_QUANTIFIED


@dataclass(frozen=True)
class Lifted(Structure):
    """A validation loss whose objectives are piecewise polynomial in α, θ and `norms` Euclidean norms.

    Each norm becomes a variable, as in the proof of Theorem 7.1. `boxed` says that θ is confined to a box.
    Each norm is of affine functions, or else `training.degree` is at least twice the degree of its arguments.
    """

    kind: ClassVar[str] = "lifted"
    parameters: int
    _: KW_ONLY
    norms: int
    training: Piecewise = Piecewise(0, 1, 2)
    validation: Piecewise = Piecewise(0, 1, 2)
    boxed: bool = False

    @property
    def has_bound(self) -> bool:
        return self.formulas.has_bound

    @property
    def formulas(self) -> FormulaFamily:
        """∀θ ∃(z, ν, ν′): g(θ) ≥ τ, or z trains better than θ."""
        f, g = self.training, self.validation
        # Two polynomials define a norm, once for θ and once for z; any piece at θ meets any piece at z.
        polynomials = 4 * self.norms + 2 * f.boundaries + f.pieces**2 + g.boundaries + g.pieces
        return FormulaFamily(
            self.hyperparameters,
            branches=1,
            polynomials=polynomials + (4 * self.parameters if self.boxed else 0),
            degree=max(2, f.degree, g.degree),
            blocks=(self.parameters, self.parameters + 2 * self.norms),
        )


@dataclass(frozen=True)
class AffineTests(Structure):
    """ℓ ≥ τ is decided by which of `tests` affine functions of α are ≥ 0."""

    kind: ClassVar[str] = "affine-tests"
    _: KW_ONLY
    tests: int


@dataclass(frozen=True)
class PolynomialTests(Structure):
    """ℓ ≥ τ is decided by which of `tests` polynomials in α are ≥ 0. Telling P = 0 from P > 0 takes two."""

    kind: ClassVar[str] = "polynomial-tests"
    _: KW_ONLY
    tests: int
    degree: int


@dataclass(frozen=True)
class Algorithm(Structure):
    """A Goldberg–Jerrum algorithm decides ℓ ≥ τ (Definitions 8 and 9). `trace` measures one."""

    kind: ClassVar[str] = "algorithm"
    _: KW_ONLY
    predicates: int
    degree: int


KINDS: dict[str, type[Structure]] = {
    structure.kind: structure
    for structure in (
        Ridge,
        BoxedRidge,
        ElasticNet,
        GroupLasso,
        CostSensitiveSVM,
        TrainingLoss,
        ValidationLoss,
        RationalPath,
        FormulaFamily,
        Lifted,
        AffineTests,
        PolynomialTests,
        Algorithm,
    )
}


def block_sizes(blocks: object) -> tuple[int, ...]:
    sizes = tuple(blocks) if isinstance(blocks, Iterable) else ()
    if not sizes:
        raise InputError(f"blocks is {blocks!r}. Give the size of each quantifier block, such as (3, 2).")
    return tuple(dimension("A block's size", size) for size in sizes)


def not_a_structure(value: object) -> InputError:
    return InputError(
        f"{value!r} is not a structure. Give one from certune.theory, such as theory.Ridge(8, 40)."
    )
