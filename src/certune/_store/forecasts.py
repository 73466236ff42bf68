"""How a forecaster did on the last periods of some series. All of it is approximate."""

from msgspec import Struct


class StepErrors(Struct, frozen=True):
    method: str
    step: int  # or 0 for all together
    quantile_loss: float
    scaled_error: float
    wape: float | None
    bias: float | None
    coverage: float


class Fan(Struct, frozen=True):
    """One series' last values, and the deciles that were forecast for the very last."""

    name: str
    origin: str
    loss: float
    values: list[float | None]
    deciles: list[list[float]]


class Forecasts(Struct, frozen=True):
    series: int
    held_out: bool
    period: str  # such as "week"
    errors: list[StepErrors]
    typical: list[Fan]
    worst: list[Fan]
