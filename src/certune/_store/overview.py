"""What the predictions look like on a sample of held-out instances. All of it is approximate."""

from msgspec import Struct


class Slice(Struct, frozen=True):
    """Some validation rows."""

    label: str
    rows: int
    predicted: float
    actual: float
    error: float
    coverage: float | None  # of the 90% intervals


class Effect(Struct, frozen=True):
    """One feature's coefficients, over instances."""

    name: str
    mean: float
    spread: float
    step: float  # a usual change in the feature


class Curve(Struct, frozen=True):
    """The mean score as one feature moves."""

    name: str
    x: list[float]
    y: list[float]


class Outlier(Struct, frozen=True):
    instance: str
    feature: str
    value: float
    error: float
    usual: float


class CrossValidated(Struct, frozen=True):
    """The errors of an overview, from rows that nothing was fitted on."""

    instances: int
    overall: Slice
    naive: float
    plain: dict[str, float]
    totals: tuple[float, float]


class Overview(Struct, frozen=True, kw_only=True):
    instances: int
    classifies: bool
    """If so an error is the share of rows in the wrong class, and otherwise a root mean square."""
    scale: str  # what an effect adds to
    overall: Slice
    naive: float
    given: dict[str, float]
    width: float | None
    calibration: list[Slice]
    slices: dict[str, list[Slice]]
    effects: list[Effect]
    curves: list[Curve]
    outliers: list[Outlier] | None
    """None if the model has no standard errors."""
    plain: dict[str, float] = {}
    """The errors of other plain models than the `naive` one, by the words for each."""
    totals: tuple[float, float] | None = None  # predicted and actual
    cross_validated: bool = False
    """If so nothing was held out, and all this is of the tuning instances."""
