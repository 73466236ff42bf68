"""The uniform bound: the paper's guarantee for every alpha at once, on the tuning draws outside the pilot."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from certune import theory
from certune._arrays import Floats
from certune._certify.statements import not_made
from certune._store.certificate import Excess, Uniform, UniformRisk
from certune._wording import at_most
from certune.theory._bounds import Deviation

Term = Literal["risk", "excess"]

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
    floor: float = 0.0,
    advice: str = "",
) -> Uniform:
    """`losses` are the counted draws' at the tuned alpha, and `eta` bounds how far their mean is above its least.

    The model was picked among `families` on these draws, so each gets that share of δ. `scope` is a sentence
    on what the statements cover, and `advice` one on how to have more draws counted.
    """
    draws = len(losses)
    if structure is None:
        return no_uniform_statements(
            "The model states no structure, so its complexity has no bound.", delta, draws
        )
    if not draws:
        return nothing_counted(delta, advice)
    each = delta / families
    return worded_uniform(
        theory.deviation(structure, draws, delta=each),
        lambda spare, term: theory.instances_needed(structure, spare, delta=each, term=term),
        losses,
        (floor, clip),
        delta,
        eta,
        scope,
        advice,
    )


def worded_uniform(
    deviation: Deviation,
    draws_needed: Callable[[float, Term], int],
    losses: Floats,
    ends: tuple[float, float],
    delta: float,
    eta: float | None,
    scope: str,
    advice: str,
) -> Uniform:
    """`draws_needed` says how many draws bring a term of the deviation to a share. `ends` are the floor and H."""
    draws, mean, clip, width = len(losses), float(losses.mean()), ends[1], ends[1] - ends[0]

    def vacuous(spare: float, term: Term) -> str:
        if spare <= 1e-3:
            return "Vacuous: it allows H or more."
        needed = draws_needed(min(spare, 0.999), term)
        reason = f"Vacuous with {draws:,} tuning draws outside the pilot: it would take about {needed:,}."
        return f"{reason} {advice}".strip()

    bound = math.nextafter(mean + width * (deviation.risk + _ROUNDING), math.inf)
    if bound < clip:
        reason = (
            f"From the tuning draws alone, the expected clipped loss is at most {at_most(bound)}. {scope}"
        )
        risk = UniformRisk(bound, "certified", reason.strip(), delta, draws, mean)
    else:
        risk = UniformRisk(bound, "vacuous", vacuous((clip - mean) / width, "risk"), delta, draws, mean)

    exact = math.nextafter(width * (deviation.excess + _ROUNDING), math.inf)
    excess = partial(Excess, delta=delta, draws=draws, eta=eta, exact_minimiser_bound=exact)
    if eta is None:
        reason = (
            f"The exact minimiser of the tuning loss would be within {at_most(exact)} of the best expected loss. "
            "This alpha has not been proved to be near it."
        )
        return Uniform(risk, excess(None, "not_made", reason if exact < width else vacuous(1, "excess")))
    if (total := math.nextafter(exact + eta, math.inf)) < width:
        reason = f"The expected clipped loss is within {at_most(total)} of the best setting's. {scope}"
        return Uniform(risk, excess(total, "certified", reason.strip()))
    return Uniform(risk, excess(total, "vacuous", vacuous(1 - eta / width, "excess")))


def nothing_counted(delta: float, advice: str) -> Uniform:
    return no_uniform_statements(
        f"No tuning draws outside the pilot can be counted. {advice}".strip(), delta, 0
    )


def no_uniform_statements(reason: str, delta: float, draws: int) -> Uniform:
    return Uniform(not_made(UniformRisk, reason, delta, draws), not_made(Excess, reason, delta, draws))
