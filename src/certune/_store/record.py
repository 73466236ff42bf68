"""The record of one run: all that result.json holds."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from certune._notices import Notice
from certune._store.certificate import Certificate
from certune._store.estimates import Estimates
from certune._store.forecasts import Forecasts
from certune._store.overview import Overview
from certune._store.settings import DataSettings, Pair, SavedSettings

FORMAT = 3

Plain = dict[str, Any]
"""JSON whose meaning only the model's own folder knows. Other packages store it, and never look inside."""


class Description(Struct, frozen=True, kw_only=True):
    """The words for one model, so that the report needs to know none."""

    title: str
    loss: str = "loss"
    parameter: str = "hyperparameter"
    baselines: dict[str, str] = {}
    """Each baseline's label by its name, in the order in which they are shown."""
    shrink_to: str = ""
    fixed: list[str] = []
    linear_scale: list[str] = []
    """The hyperparameters whose range is not searched on a log scale."""
    notes: list[str] = []


class Counts(Struct, frozen=True):
    tuning: int
    held_out: int
    skipped: int
    pilot: int


class Dropped(Struct, frozen=True):
    rows: int
    columns: dict[str, int]


class MeanLosses(Struct, frozen=True):
    """One method's, on some draws. All are None if it was not scored."""

    loss: float | None
    unclipped_loss: float | None
    spread: float | None = None
    clipped_share: float | None = None
    accuracy: float | UnsetType = UNSET
    balanced_accuracy: float | UnsetType = UNSET


class Move(Struct, frozen=True):
    """One step of a search: the loss that it worked on, and the values that it met."""

    instances: int
    clipped: bool
    losses: list[float]


class TuningLosses(MeanLosses, frozen=True):
    moves: list[Move] = []
    importance: dict[str, float] = {}
    """Each change's approximate share of the gain over the default."""


class Edge(Struct, frozen=True):
    side: str
    meaning: str


class Compared(Struct, frozen=True):
    model: str
    shrink_to: str
    loss: float
    chosen: bool


class Profile(Struct, frozen=True):
    alpha: list[float]
    loss: list[float]


class WholeCurve(Struct, frozen=True):
    """The traced mean loss `at` some breaks `x`, and its `low` and `high` between neighbours."""

    x: list[float]
    at: list[float]
    low: list[float]
    high: list[float]
    instances: int


class Errors(Struct, frozen=True, rename={"label": "class"}):
    cost_group: str | None
    label: str
    rows: int
    weight: float
    error_rate: float


class Diagnostics(Struct, frozen=True, omit_defaults=True):
    """What the report shows besides the losses. None of it enters a certificate."""

    profiles: dict[str, Profile]
    profile_instances: int
    selected: dict[str, float] | None = None
    errors: list[Errors] | None = None
    fitted: int | None = None  # the held-out instances behind the last two
    forecasts: Forecasts | None = None
    curve: WholeCurve | None = None


class Intervals(Struct, frozen=True):
    """How a model's own intervals are widened to hold what they claim."""

    most_draws: int  # to calibrate on
    row_share: float  # a validation row's usual share of its instance
    knots: list[float] = []
    shape: list[float] = []
    """The logarithm of a factor on the deviation at each knot, and then an exponent on the deviation."""
    covariates: list[tuple[float, float, float]] = []
    """For each of the first features: the least and the greatest value seen, and its slope in that logarithm."""
    horizon: tuple[float, float, float] | None = None
    """The order's step, the usual logarithm of the steps ahead, and its slope."""
    unseen: float = 1.0
    """A factor on the width, for an instance without rows."""
    levels: list[float] = []
    widths: list[float] = []
    draws: int = 0


class Run(Struct, frozen=True):
    fingerprint: str
    versions: dict[str, str]


class Recertified(Struct, frozen=True):
    data: DataSettings
    fingerprint: str


class LossTable(Struct, frozen=True):
    """The id columns of losses.parquet, and the digest that ties it to the record."""

    instance: list[str]
    unit: list[str]
    digest: str = ""


class Record(Struct, frozen=True, kw_only=True):
    format: int
    model: str
    description: Description
    alpha: dict[str, Any]
    instances: Counts
    held_out: dict[str, MeanLosses]
    certificate: Certificate
    notices: list[Notice]
    warnings: list[str] = []
    """The notices as sentences. `storage.sealed` writes them."""
    dropped: Dropped
    bounds: dict[str, Pair]
    edges: dict[str, Edge]
    tuning: TuningLosses
    compared: list[Compared]
    diagnostics: Diagnostics | None
    overview: Overview | None = None
    intervals: Intervals | None = None
    estimates: Estimates | None = None  # of a formula
    baselines: Plain
    structure: Plain | None
    preprocessing: Plain
    learned: Plain = {}
    """All else that the tuning draws fixed, such as trees."""
    settings: SavedSettings
    run: Run
    losses: LossTable
    models_digest: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
    """In the name of the fitted models' file, so that they never meet a record that they do not belong to."""
    history_digest: Annotated[str, Meta(pattern=r"^([0-9a-f]{16})?\Z")] = ""
    """Likewise for the file of the search's runs, if there is one."""
    recertified: list[Recertified] = []

    @property
    def methods(self) -> dict[str, str]:
        return {"tuned": "tuned", **self.description.baselines}

    @property
    def latest_data(self) -> DataSettings:
        """Of the draws that the held-out statements were made on."""
        return self.recertified[-1].data if self.recertified else self.settings.data
