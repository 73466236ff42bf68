"""Statements 1 (risk) and 2 (gain), from the clipped losses of held-out draws."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._confidence import lower_confidence_bound
from certune._wording import at_least, at_most, counted

Statement = dict[str, Any]

FEWEST_DRAWS = 10
ASSUMPTIONS = (
    "The draws are independent, and the next one comes from the same population.",
    "This is the only look at the held-out draws. After retuning, certify on fresh ones.",
)


def statement(bound: float | None, status: str, reason: str, delta: float, draws: int) -> Statement:
    return {"bound": bound, "status": status, "reason": reason, "delta": delta, "draws": draws}


def not_made(reason: str, delta: float, draws: int) -> Statement:
    return statement(None, "not_made", reason, delta, draws)


def draw_means(losses: Floats, draws: Ints, clip: float | None) -> Floats:
    """Each draw's mean over its instances. `draws` numbers them from 0."""
    means = np.bincount(draws, losses) / np.bincount(draws) if len(draws) else np.empty(0)
    return means if clip is None else np.minimum(means, clip)  # a mean of H's may round above H


def too_few(draws: int) -> str | None:
    if draws >= FEWEST_DRAWS:
        return None
    return f"Nothing is certified: it takes at least {FEWEST_DRAWS} held-out draws, not {draws}."


def risk(losses: Floats, clip: float, delta: float) -> Statement:
    draws = len(losses)
    if refusal := too_few(draws):
        return not_made(refusal, delta, draws)
    bound = -lower_confidence_bound(-losses, -clip, delta)
    if bound >= clip:
        return statement(
            clip, "vacuous", f"{counted(draws, 'draw')} cannot show a loss below H.", delta, draws
        )
    reason = f"The expected clipped loss on the next draw is at most {at_most(bound)}."
    return statement(bound, "certified", reason, delta, draws)


def gain(baseline: Floats, losses: Floats, clip: float, delta: float) -> Statement:
    draws = len(losses)
    if refusal := too_few(draws):
        return not_made(refusal, delta, draws)
    bound = lower_confidence_bound(baseline - losses, -clip, delta)
    if bound <= 0:
        reason = f"A gain is not shown: the expected clipped loss may be up to {at_most(-bound)} higher."
        return statement(bound, "vacuous", reason, delta, draws)
    reason = f"The expected clipped loss is lower by at least {at_least(bound)}."
    return statement(bound, "certified", reason, delta, draws)


def paired_interval(differences: Floats, delta: float) -> list[float] | None:
    """Student's two-sided interval. It assumes a normal mean, so it is never a bound."""
    from scipy.special import stdtrit

    if (draws := len(differences)) < 2:
        return None
    half = float(-stdtrit(draws - 1, delta / 2) * differences.std(ddof=1) / math.sqrt(draws))
    return [float(differences.mean()) - half, float(differences.mean()) + half]


def held_out_statements(
    losses: Floats,
    baselines: Mapping[str, Floats | str],
    clip: float,
    delta: float,
    refusal: str | None = None,
) -> dict[str, Any]:
    """The risk, and the gains with δ shared among them. A baseline given as text is the reason for its absence."""
    draws, each = len(losses), delta / max(len(baselines), 1)
    gains = {}
    for name, baseline in baselines.items():
        if isinstance(baseline, str):
            gains[name] = {**not_made(baseline, each, draws), "estimate": None, "approximate_interval": None}
            continue
        gains[name] = {
            **(not_made(refusal, each, draws) if refusal else gain(baseline, losses, clip, each)),
            "estimate": float((baseline - losses).mean()) if draws else None,
            "approximate_interval": paired_interval(baseline - losses, delta),
        }
    return {
        "clip": clip,
        "assumptions": list(ASSUMPTIONS),
        "risk": not_made(refusal, delta, draws) if refusal else risk(losses, clip, delta),
        "gain": gains,
    }
