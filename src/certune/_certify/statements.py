"""The risk, the gains, the win rates and the tail, from the losses of held-out draws."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from certune._arrays import Floats, Ints
from certune._confidence import FEWEST_DRAWS, lower_confidence_bound
from certune._notices import Notice
from certune._store.certificate import Gain, HeldOutStatements, Statement, Tail
from certune._wording import at_least, at_most, counted

Kind = TypeVar("Kind", bound=Statement)

STOPPED = "The run was stopped before this statement was made."
_FATAL = ("clusters", "crowded", "dependent_targets", "duplicate_rows", "reused_draws")
ASSUMPTIONS = (
    "The draws are independent, and the next one comes from the same population.",
    "This is the only look at the held-out draws. After retuning, certify on fresh ones.",
)


class DrawLosses(NamedTuple):
    """One method's, by draw."""

    clipped: Floats
    unclipped: Floats


def not_made(kind: type[Kind], reason: str, delta: float, draws: int) -> Kind:
    return kind(None, "not_made", reason, delta, draws)


def draw_means(losses: Floats, draws: Ints, clip: float | None) -> Floats:
    """Each draw's mean over its instances. `draws` numbers them from 0."""
    means = np.bincount(draws, losses).astype(np.float64, copy=False)
    if len(means) < len(draws):
        means /= np.bincount(draws)
    return means if clip is None else np.minimum(means, clip, out=means)  # a mean of H's may round above H


def heavy_clipping(share: float | None) -> list[Notice]:
    message = (
        f"{share or 0:.0%} of the held-out instances are clipped, so the certificate says little about the "
        "unclipped loss."
    )
    return [Notice.of("clipping", message, share=share)] if (share or 0) > 0.1 else []


def withheld(notices: Iterable[Notice]) -> str | None:
    """Why no statement may be made, if one of the notices breaks what they all assume."""
    return next((f"Nothing is certified. {each}" for each in notices if each.code in _FATAL), None)


def too_few(draws: int) -> str | None:
    if draws >= FEWEST_DRAWS:
        return None
    return (
        f"Nothing is certified: it takes {FEWEST_DRAWS} independent held-out instances or units, not {draws}."
    )


def risk(losses: Floats, clip: float, delta: float, expected: float | None = None) -> Statement:
    bound, draws = -lower_confidence_bound(-losses, -clip, delta, expected), len(losses)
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


def win_rate(tuned: Floats, baseline: Floats, delta: float) -> Statement:
    """Clopper and Pearson's bound. A win by rounding is not counted, which only lowers it."""
    from scipy.special import betaincinv

    draws, wins = len(tuned), int(np.count_nonzero(baseline - tuned > 1e-9 * np.abs(tuned)))
    if not wins:
        return Statement(0.0, "vacuous", "The tuned model did better on no draw.", delta, draws)
    bound = float(betaincinv(wins, draws - wins + 1, delta)) * (1 - 1e-9)
    reason = f"The unclipped loss is lower on at least {at_least(100 * bound, 3)}% of draws."
    return Statement(bound, "certified", reason, delta, draws)


def tail(losses: Floats, delta: float, share: float = 0.9) -> Tail:
    from scipy.special import betainc

    draws = len(losses)
    # The k-th smallest fails only if more than k − 1 draws fall below the quantile.
    safe = bisect_left(
        range(draws), True, key=lambda k: betainc(k + 1, draws - k, share) <= delta * (1 - 1e-9)
    )
    if safe == draws:
        needed = math.ceil(math.log(delta) / math.log(share))
        return Tail(None, "not_made", f"It takes at least {needed} held-out draws.", delta, draws, share)
    bound = float(np.partition(losses, safe)[safe])
    reason = f"At least {share:.0%} of draws have an unclipped loss of at most {at_most(bound)}."
    return Tail(bound, "certified", reason, delta, draws, share)


def paired_interval(differences: Floats, delta: float) -> tuple[float, float] | None:
    """Student's two-sided interval. It assumes a normal mean, so it is never a bound."""
    from scipy.special import stdtrit

    if (draws := len(differences)) < 2:
        return None
    half = float(-stdtrit(draws - 1, delta / 2) * differences.std(ddof=1) / math.sqrt(draws))
    return float(differences.mean()) - half, float(differences.mean()) + half


def held_out_statements(
    losses: DrawLosses,
    baselines: Mapping[str, DrawLosses | str],
    clip: float,
    delta: float,
    refusal: str | None = None,
    floor: float = 0.0,
    expected: float | None = None,
) -> HeldOutStatements:
    """The gains share one δ, and the win rates another. A baseline given as text is the reason for its absence.

    `expected` is (H − mean) / spread of the tuning draws' losses, which sizes the risk's bets.
    """
    draws, each = len(losses.clipped), delta / max(len(baselines), 1)
    refusal, gains = refusal or too_few(draws), {}
    for name, baseline in baselines.items():
        if isinstance(baseline, str):
            gains[name] = not_made(Gain, baseline, each, draws)
            continue
        # A mean of losses at the floor may round below it.
        differences = np.maximum(baseline.clipped - losses.clipped, floor - clip)
        made = not_made(Gain, refusal, each, draws) if refusal else gain(differences, clip - floor, each)
        if made.certified and baseline.unclipped.mean() < losses.unclipped.mean():
            made = not_made(
                Gain,
                "No gain is certified: only clipping shows one. Unclipped, the loss is higher.",
                each,
                draws,
            )
        gains[name] = replace(
            made,
            estimate=float(differences.mean()) if draws else None,
            approximate_interval=paired_interval(differences, delta),
            win_rate=None if refusal else win_rate(losses.unclipped, baseline.unclipped, each),
        )
    return HeldOutStatements(
        clip=clip,
        floor=floor,
        assumptions=list(ASSUMPTIONS),
        risk=not_made(Statement, refusal, delta, draws)
        if refusal
        else risk(losses.clipped, clip, delta, expected),
        gain=gains,
        tail=not_made(Tail, refusal, delta, draws) if refusal else tail(losses.unclipped, delta),
    )
