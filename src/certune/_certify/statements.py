"""The risk and the gains, from the clipped losses of held-out draws."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from certune._arrays import Floats, Ints
from certune._confidence import lower_confidence_bound
from certune._record.certificate import Gain, HeldOutStatements, Statement
from certune._wording import at_least, at_most, counted

Kind = TypeVar("Kind", bound=Statement)

FEWEST_DRAWS = 10
STOPPED = "The run was stopped before this statement was made."
ASSUMPTIONS = (
    "The draws are independent, and the next one comes from the same population.",
    "This is the only look at the held-out draws. After retuning, certify on fresh ones.",
)


def not_made(kind: type[Kind], reason: str, delta: float, draws: int) -> Kind:
    return kind(None, "not_made", reason, delta, draws)


def draw_means(losses: Floats, draws: Ints, clip: float | None) -> Floats:
    """Each draw's mean over its instances. `draws` numbers them from 0."""
    means = np.bincount(draws, losses) / np.bincount(draws) if len(draws) else np.empty(0)
    return means if clip is None else np.minimum(means, clip)  # a mean of H's may round above H


def too_few(draws: int) -> str | None:
    if draws >= FEWEST_DRAWS:
        return None
    return f"Nothing is certified: it takes at least {FEWEST_DRAWS} held-out draws, not {draws}."


def risk(losses: Floats, clip: float, delta: float) -> Statement:
    bound, draws = -lower_confidence_bound(-losses, -clip, delta), len(losses)
    if bound >= clip:
        return Statement(
            clip, "vacuous", f"{counted(draws, 'draw')} cannot show a loss below H.", delta, draws
        )
    reason = f"The expected clipped loss on the next draw is at most {at_most(bound)}."
    return Statement(bound, "certified", reason, delta, draws)


def gain(differences: Floats, width: float, delta: float) -> Gain:
    """`differences` are a baseline's losses less the tuned ones, which all lie in a range of this `width`."""
    bound, draws = lower_confidence_bound(differences, -width, delta), len(differences)
    if bound <= 0:
        reason = f"A gain is not shown: the expected clipped loss may be up to {at_most(-bound)} higher."
        return Gain(bound, "vacuous", reason, delta, draws)
    reason = f"The expected clipped loss is lower by at least {at_least(bound)}."
    return Gain(bound, "certified", reason, delta, draws)


def paired_interval(differences: Floats, delta: float) -> tuple[float, float] | None:
    """Student's two-sided interval. It assumes a normal mean, so it is never a bound."""
    from scipy.special import stdtrit

    if (draws := len(differences)) < 2:
        return None
    half = float(-stdtrit(draws - 1, delta / 2) * differences.std(ddof=1) / math.sqrt(draws))
    return float(differences.mean()) - half, float(differences.mean()) + half


def held_out_statements(
    losses: Floats,
    baselines: Mapping[str, Floats | str],
    clip: float,
    delta: float,
    refusal: str | None = None,
    floor: float = 0.0,
) -> HeldOutStatements:
    """The risk, and the gains with δ shared among them. A baseline given as text is the reason for its absence."""
    draws, each = len(losses), delta / max(len(baselines), 1)
    refusal, gains = refusal or too_few(draws), {}
    for name, baseline in baselines.items():
        if isinstance(baseline, str):
            gains[name] = not_made(Gain, baseline, each, draws)
            continue
        # A mean of losses at the floor may round below it.
        differences = np.maximum(baseline - losses, floor - clip)
        gains[name] = replace(
            not_made(Gain, refusal, each, draws) if refusal else gain(differences, clip - floor, each),
            estimate=float(differences.mean()) if draws else None,
            approximate_interval=paired_interval(differences, delta),
        )
    return HeldOutStatements(
        clip=clip,
        floor=floor,
        assumptions=list(ASSUMPTIONS),
        risk=not_made(Statement, refusal, delta, draws) if refusal else risk(losses, clip, delta),
        gain=gains,
    )
