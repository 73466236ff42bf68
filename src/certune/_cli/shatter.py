"""`certune shatter`: build a lower-bound construction and check it exactly."""

import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from certune._cli.structure_text import count
from certune._errors import InputError

if TYPE_CHECKING:
    from certune.theory import Piecewise
    from certune.theory._constructions import AnyConstruction
    from certune.theory._shattering import Shattering


def register(app: typer.Typer) -> None:
    app.command("shatter")(shatter)


def shatter(
    hyperparameters: Annotated[int, typer.Option(help="p, the number of hyperparameters.")] = 1,
    parameters: Annotated[int, typer.Option("--parameters", "--features", help="d, the dimension of θ.")] = 1,
    model: Annotated[str | None, typer.Option(help="ridge or group-lasso: build its instances.")] = None,
    pieces: Annotated[int | None, typer.Option(help="T: build the instances of Lemma 5.2.")] = None,
    boundaries: Annotated[int | None, typer.Option(help="M: build the instances of Lemma 5.3.")] = None,
    degree: Annotated[int | None, typer.Option(help="Δ: build polynomials without boundaries.")] = None,
    threshold: Annotated[
        str | None, typer.Option(help="Try this threshold in place of the construction's.")
    ] = None,
    samples: Annotated[int, typer.Option(help="Labelings to draw above 16 instances.")] = 1000,
    seed: Annotated[int, typer.Option(help="The seed of that sample.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Build a lower-bound construction and check that it shatters.

    Each loss is an exact minimum over θ. The exit status is 1 if the check fails. For example:
    certune shatter --hyperparameters 2 --parameters 2 --boundaries 6
    """
    from certune import theory

    construction: AnyConstruction
    if [pieces, boundaries, degree, model].count(None) != 3:
        raise InputError(
            "Give either --pieces, for Lemma 5.2, or --boundaries, for Lemma 5.3, or --degree, or "
            "--model ridge or group-lasso."
        )
    if pieces is not None:
        construction = theory.pieces_construction(hyperparameters, parameters, pieces=pieces)
    elif boundaries is not None:
        construction = theory.boundaries_construction(hyperparameters, parameters, boundaries=boundaries)
    elif degree is not None:
        construction = theory.degree_construction(hyperparameters, parameters, degree=degree)
    elif model in ("ridge", "group-lasso"):
        construction = theory.ridge_construction(hyperparameters, parameters, group_lasso=model != "ridge")
    else:
        raise InputError(f"There is no construction for the model {model!r}. Give ridge or group-lasso.")
    if threshold is not None:
        from certune.exact._real import as_fraction, read_rational

        construction = replace(construction, threshold=as_fraction(read_rational(threshold, "--threshold")))
    outcome = theory.shatter(construction, samples=samples, seed=seed)
    if as_json:
        record: dict[str, Any] = {"format": 1, "source": construction.source}
        record["structure"] = construction.structure.to_dict()
        record |= {"threshold": str(construction.threshold), "passed": outcome.passed, **asdict(outcome)}
        if miss := outcome.first_miss:
            # Exact numbers are written as text, such as "1/2".
            losses = miss.losses and list(map(str, miss.losses))
            record["first_miss"] |= {"alpha": list(map(str, miss.alpha)), "losses": losses}
        typer.echo(json.dumps(record, indent=2))
    else:
        typer.echo("\n".join(_lines(construction, outcome, seed)))
    if not outcome.passed:
        raise typer.Exit(1)


def _lines(construction: "AnyConstruction", outcome: "Shattering", seed: int) -> list[str]:
    from certune.theory._ridge_construction import RidgeConstruction

    def complexity(of: "Piecewise") -> str:
        return f"({count(of.boundaries)}, {count(of.pieces)}, {of.degree})"

    structure, size = construction.structure, outcome.instances
    tried = f"all {outcome.labelings:,} labelings"
    if not outcome.exhaustive:
        tried = f"a sample of {outcome.labelings:,} of the 2^{size} labelings (seed {seed})"
    if not isinstance(construction, RidgeConstruction):
        assert outcome.realised is not None
        features, stated = construction.structure.parameters, construction.structure.training
        shape = f"Realised (M, T, Δ) = {complexity(outcome.realised)}; stated {complexity(stated)}."
        method, subject = "an exact minimum over θ", "the worst class of this complexity"
    else:
        features = construction.structure.features
        shape = f"Groups used: {construction.groups:,}. Features in each: {2**construction.bits - 1}."
        method, subject = "in rational arithmetic", f"{structure.kind} with equal groups"
    lines = [
        f"{construction.source} with p = {structure.hyperparameters:,}, d = {features:,}: "
        f"N = {size:,}, threshold {construction.threshold}.",
        shape,
        f"Tried {tried}, each loss {method}.",
    ]
    if miss := outcome.first_miss:
        losses = (
            "it is outside the box" if miss.losses is None else f"losses {', '.join(map(str, miss.losses))}"
        )
        labels, alpha = "".join(map(str, miss.labels)), ", ".join(map(str, miss.alpha))
        lines += [
            f"Failed: {outcome.misses:,} were not produced. Other witnesses or thresholds may still shatter.",
            f"The first is {labels}, at α = ({alpha}): {losses}.",
        ]
    elif not outcome.within_complexity:
        lines.append("Failed: the objectives are more complex than stated.")
    elif outcome.exhaustive:
        lines.append(f"Shattered: {subject} has pseudo-dimension at least {size:,}.")
    else:
        lines.append("Every sampled labeling was produced. A sample is evidence of shattering, not a proof.")
    return lines
