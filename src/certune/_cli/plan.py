"""`certune plan`: the instances that an accuracy needs, or the accuracy that some instances give."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from certune._cli.structure_options import flag, structure_from, with_structure_options
from certune._cli.structure_text import CAVEATS, count, describe, rounded_up, table
from certune._errors import InputError

if TYPE_CHECKING:
    from certune.theory import Structure

_DEFAULT_EPSILON = 0.1


def register(app: typer.Typer) -> None:
    app.command("plan")(plan)


@with_structure_options
def plan(
    options: dict[str, Any],
    result: Annotated[
        Path | None, typer.Argument(help="A saved result, for its structure, H and spread.")
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(help="The accuracy wanted, as a share of H. 0.1 unless --instances is given."),
    ] = None,
    instances: Annotated[int | None, typer.Option(help="The instances at hand, to learn epsilon.")] = None,
    delta: Annotated[float, typer.Option(help="The chance that a guarantee fails.")] = 0.05,
    mean: Annotated[float | None, typer.Option(help="The clipped loss's mean, as a share of H.")] = None,
    spread: Annotated[float | None, typer.Option(help="Its standard deviation, as a share of H.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say how many instances an accuracy needs, or the reverse.

    Give a saved result, or describe the model: certune plan --model ridge --hyperparameters 8 --features 40
    """
    from certune import theory

    structure: Structure | None
    if result is None:
        structure, floor, clip = structure_from(options), 0.0, None
    else:
        given = [
            *options,
            *(name for name, value in (("mean", mean), ("spread", spread)) if value is not None),
        ]
        if given:
            raise InputError(
                f"A saved result sets its own sizes, mean and spread. Drop {', '.join(map(flag, given))}."
            )
        structure, floor, clip, mean, spread = _read(result)
    if epsilon is None and instances is None:
        epsilon = _DEFAULT_EPSILON
    question: dict[str, Any] = {"epsilon": epsilon, "instances": instances, "delta": delta}
    question |= {"mean": mean, "spread": spread}
    answer: dict[str, Any] = {"format": 1, "structure": structure and structure.to_dict(), "clip": clip}
    if structure is not None and structure.has_bound:
        made = theory.plan(structure, **question)
        answer |= asdict(made) | {"status": "vacuous" if made.vacuous else "bound"}
        answer["caveat"] = CAVEATS.get(structure.kind)
        if made.vacuous:
            answer["not_vacuous_from"] = theory.instances_needed(structure, 1 - 1e-15, delta=delta)
    else:
        answer |= {"pdim_bound": None, "instances": None, "epsilon": None, "delta": delta}
        answer |= {"held_out": asdict(theory.forecast(**question)), "status": "not_made"}
    answer["held_out"] |= {"status": "forecast", "mean": mean, "spread": spread}
    if as_json:
        typer.echo(json.dumps(answer, indent=2))
    else:
        _show(answer, structure, floor, by_instances=instances is not None)


def _read(path: Path) -> tuple["Structure | None", float, float, float | None, float | None]:
    """A result's structure, its least loss, H above that, and any held-out mean and spread as shares of H."""
    from certune._store.storage import damaged, read_record
    from certune.theory import Structure

    record = read_record(path)[0]
    floor, tuned, stated = record.certificate.floor, record.held_out.get("tuned"), record.structure
    if (width := record.certificate.clip - floor) <= 0 or tuned is None:
        raise damaged(path, "its clip or its losses are not valid")
    structure = None if stated is None else Structure.from_dict(stated)
    if tuned.loss is None or tuned.spread is None:
        return structure, floor, width, None, None
    # The mean of losses that are all H can round to just above it.
    return structure, floor, width, min((tuned.loss - floor) / width, 1.0), min(tuned.spread / width, 1.0)


def _show(answer: dict[str, Any], structure: "Structure | None", floor: float, by_instances: bool) -> None:
    clip, held_out = answer["clip"], answer["held_out"]

    def accuracy(epsilon: float) -> str:
        # Rounding first keeps 0.1 × 3 from showing as 0.301.
        return f"{rounded_up(epsilon)} H" + (
            f" = {rounded_up(float(f'{epsilon * clip:.15g}'))}" if clip else ""
        )

    if answer["status"] == "not_made":
        why = "this model states no structure" if structure is None else "its formula has too many variables"
        uniform = ["-", "-", f"none: {why}", "-"]
    else:
        standing = "a proved bound"
        if answer["status"] == "vacuous":
            standing = f"vacuous: an ε below H takes {count(answer['not_vacuous_from'])} instances"
        uniform = [
            f"{count(answer['instances'])} for tuning",
            accuracy(answer["epsilon"]),
            standing,
            "The exact minimiser of the tuning loss is within ε of the best α, on any population.",
        ]
    losses = "the least favourable losses"
    if held_out["spread"] is not None:
        losses = f"mean {held_out['mean']:.3g} H and spread {held_out['spread']:.3g} H"
    forecast = [
        f"{'' if by_instances else 'about '}{count(held_out['instances'])} held out",
        f"{'about ' if by_instances else ''}{accuracy(held_out['epsilon'])}",
        f"a forecast, not a bound, for {losses}",
        "The tuned α's true loss is at most ε above its held-out mean. It need not be the best α.",
    ]
    if structure is not None:
        typer.echo(describe(structure))
    if answer["pdim_bound"] is not None:
        typer.echo(f"Pseudo-dimension at most {count(answer['pdim_bound'])}.")
    typer.echo(
        f"Losses are clipped at {f'{floor:g} + ' if floor else ''}H{f' = {floor + clip:.4g}' if clip else ''}. "
        f"Each guarantee fails with probability at most {answer['delta']:g}."
    )
    rows = zip(("instances", "ε", "this is", "it buys"), uniform, forecast, strict=True)
    typer.echo(table(["", "Uniform guarantee", "Hold-out certificate"], rows, widest=33))
    if caveat := answer.get("caveat"):
        typer.echo(f"The uniform guarantee {caveat}.")
