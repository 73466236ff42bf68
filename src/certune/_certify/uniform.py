"""Statement 4: the paper's guarantee for every alpha at once, on the tuning draws outside the pilot."""

import math
from typing import Literal

from certune import theory
from certune._arrays import Floats
from certune._certify.statements import Statement, not_made, statement
from certune._wording import at_most

_ROUNDING = 1e-9  # a share of H that covers the solvers' tolerances and the mean's rounding


def uniform_statements(
    structure: theory.Structure | None,
    losses: Floats,
    clip: float,
    delta: float,
    *,
    families: int = 1,
    eta: float | None = None,
    scope: str = "",
) -> dict[str, Statement]:
    """`losses` are the counted draws' at the tuned alpha, and `eta` bounds how far their mean is above its least.

    The model was picked among `families` on these draws, so each gets that share of δ. `scope` is a sentence
    on what the statements cover.
    """
    draws = len(losses)
    if structure is None:
        return no_uniform_statements(
            "The model states no structure, so its complexity has no bound.", delta, draws
        )
    if not draws:
        return no_uniform_statements("No tuning draws outside the pilot can be counted.", delta, draws)
    each, mean = delta / families, float(losses.mean())
    deviation = theory.deviation(structure, draws, delta=each)

    def vacuous(bound: float, spare: float, term: Literal["risk", "excess"]) -> Statement:
        reason = "Vacuous: it allows H or more."
        if spare > 1e-3:
            needed = theory.instances_needed(structure, min(spare, 0.999), delta=each, term=term)
            reason = f"Vacuous with {draws:,} tuning draws outside the pilot: it would take about {needed:,}."
        return statement(bound, "vacuous", reason, delta, draws)

    bound = math.nextafter(mean + clip * (deviation.risk + _ROUNDING), math.inf)
    reason = f"From the tuning draws alone, the expected clipped loss is at most {at_most(bound)}. {scope}"
    risk = statement(bound, "certified", reason.strip(), delta, draws)

    exact = math.nextafter(clip * (deviation.excess + _ROUNDING), math.inf)
    if eta is None:
        reason = (
            f"The exact minimiser of the tuning loss would be within {at_most(exact)} of the best expected loss. "
            "This alpha has not been proved to be near it."
        )
        excess = not_made(reason if exact < clip else vacuous(exact, 1, "excess")["reason"], delta, draws)
    elif (total := math.nextafter(exact + eta, math.inf)) < clip:
        reason = f"The expected clipped loss is within {at_most(total)} of the best in the box. {scope}"
        excess = statement(total, "certified", reason.strip(), delta, draws)
    else:
        excess = vacuous(total, 1 - eta / clip, "excess")
    return {
        "risk": {**(risk if bound < clip else vacuous(bound, 1 - mean / clip, "risk")), "loss": mean},
        "excess": {**excess, "eta": eta, "exact_minimiser_bound": exact},
    }


def no_uniform_statements(reason: str, delta: float, draws: int) -> dict[str, Statement]:
    return {"risk": not_made(reason, delta, draws), "excess": not_made(reason, delta, draws)}
