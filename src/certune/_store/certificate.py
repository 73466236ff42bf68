"""The statements of a certificate."""

from typing import Literal

from msgspec import Struct

Status = Literal["certified", "vacuous", "not_made"]


class Statement(Struct, frozen=True):
    bound: float | None
    status: Status
    reason: str
    delta: float
    draws: int

    @property
    def certified(self) -> float | None:
        """The bound, if it says anything."""
        return self.bound if self.status == "certified" else None


class Gain(Statement, frozen=True):
    estimate: float | None = None
    approximate_interval: tuple[float, float] | None = None
    win_rate: Statement | None = None
    """From below, on the share of draws whose unclipped loss is less than the baseline's."""


class Tail(Statement, frozen=True):
    """At least this `share` of the draws have an unclipped loss of at most the bound."""

    share: float = 0.9


class GapSearch(Struct, frozen=True):
    closed: bool
    boxes: int
    weakness: str | None


class Regret(Statement, frozen=True, omit_defaults=True):
    attainable: float | None = None
    closed: bool | None = None
    weak: bool | None = None
    boxes: int | None = None
    eta_search: GapSearch | None = None


class UniformRisk(Statement, frozen=True):
    loss: float | None = None


class Excess(Statement, frozen=True):
    eta: float | None = None
    exact_minimiser_bound: float | None = None


class Uniform(Struct, frozen=True):
    risk: UniformRisk
    excess: Excess


class HeldOutStatements(Struct, frozen=True, kw_only=True):
    """What held-out losses alone can show. They lie between `floor` and `clip`."""

    clip: float
    floor: float = 0.0
    assumptions: list[str]
    risk: Statement
    gain: dict[str, Gain]
    tail: Tail | None = None


class Certificate(HeldOutStatements, frozen=True, kw_only=True):
    draw: str
    population: str
    regret: Regret
    uniform: Uniform
    coverage: Statement | None = None
    """Of the 90% prediction intervals, where the model has them."""
    look: int = 1
    """How many sets of held-out draws the result has been certified on."""
