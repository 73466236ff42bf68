"""What a summary shows: a linear mixed model's estimates."""

from msgspec import Struct


class Effect(Struct, frozen=True):
    feature: str
    estimate: float
    error: float
    freedom: float  # the degrees of freedom of its interval


class Block(Struct, frozen=True, kw_only=True):
    """Random effects that may be correlated."""

    factor: str
    features: list[str]
    covariance: list[list[float]]
    levels: list[str]
    effects: list[list[float]]  # by level, and then by feature
    errors: list[list[float]]


class Estimates(Struct, frozen=True, kw_only=True):
    formula: str
    family: str
    method: str
    rows: int
    effects: list[Effect]
    blocks: list[Block]
    noise: float | None  # a standard deviation
    log_likelihood: float | None
    notes: list[str]
