"""`certune exact`: a problem from a TOML file, solved exactly on a table of instances."""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from certune._cli.signature import with_flags
from certune._errors import InputError
from certune._flags.flag import Keywords
from certune._flags.table import READING

if TYPE_CHECKING:
    from certune._cli.exact_input import Instances
    from certune._cli.exact_output import Report
    from certune.exact import Problem
    from certune.exact._minimize import Minimum

_DEFAULT_HOLDOUT = 0.3
_PICTURES = (".png", ".svg", ".pdf")


def register(app: typer.Typer) -> None:
    app.command("exact")(exact)


def _option(metavar: str, meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning, show_default=False)


@with_flags
def exact(
    file: Annotated[
        Path, typer.Argument(metavar="PROBLEM", help="A TOML file; see docs/reference/exact.md.")
    ],
    *,
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A table with one instance in each row.")
    ] = None,
    values: Annotated[str | None, _option("x=1,y=2", "One instance, in place of a table.", "--set")] = None,
    row: Annotated[list[int] | None, _option("N", "Use only this row, from 1. May be repeated.")] = None,
    missing: Annotated[str, _option("error|drop", "What to do with incomplete rows [error].")] = "error",
    at: Annotated[str | None, _option("a=1/2", "Show each instance's loss at this α.")] = None,
    landscape: Annotated[bool, typer.Option("--landscape", help="Show each loss, piece by piece.")] = False,
    at_least: Annotated[
        str | None, _option("TAU", "Show where each loss is at least this number, or a variable so named.")
    ] = None,
    pieces: Annotated[bool, typer.Option("--pieces", help="Show the boundaries and the pieces.")] = False,
    branches: Annotated[str | None, _option("TAU", "Show the paper's formulas for loss ≥ TAU.")] = None,
    labelings: Annotated[
        str | None, _option("TAU|COL", "Show the labelings at one threshold, or at those in a column.")
    ] = None,
    gap: Annotated[
        str | None, _option("GAP", "Minimise to within this certified gap [two hyperparameters: 0.001].")
    ] = None,
    loss_range: Annotated[
        str | None, _option("LOW,HIGH", "Clip to this range, chosen without the data, and certify.")
    ] = None,
    holdout: Annotated[float | None, _option("SHARE", "Held out for the certificate [0.3].")] = None,
    baseline: Annotated[str | None, _option("a=1", "Certify the gain over this α.")] = None,
    delta: Annotated[float, typer.Option(help="The chance that each statement may fail.")] = 0.05,
    seed: Annotated[int, typer.Option(help="Decides which rows are held out.")] = 0,
    plot: Annotated[Path | None, _option("FILE", "Draw the landscapes to a .png, .svg or .pdf.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing plot.")] = False,
    seconds: Annotated[float, typer.Option(help="The time budget of the whole command.")] = 60,
    cells: Annotated[int, typer.Option(help="The most cells to build.")] = 1_000_000,
    bits: Annotated[int, typer.Option(help="The largest polynomial, in bits.")] = 10_000_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    reading: Annotated[Keywords, READING],
) -> None:
    """Tune a small piecewise-polynomial objective of your own, exactly.

    Shows the problem's structure and guarantee. Given instances, it finds the best hyperparameter, unless
    you ask something else. For example: certune exact examples/exact/lasso.toml examples/exact/lasso.csv
    """
    from certune._algebra.budget import spending
    from certune._cli import exact_input as given
    from certune._cli import exact_output as output
    from certune.exact import Budget

    budget = Budget(seconds=seconds, cells=cells, bits=bits)
    problem, stated_range = given.read_problem(file)
    asked = landscape or pieces or any(flag is not None for flag in (at, at_least, branches, labelings))
    tuning = {"--gap": gap, "--loss-range": loss_range, "--holdout": holdout, "--baseline": baseline}
    tuning_flags = [flag for flag, value in tuning.items() if value is not None]
    if asked and tuning_flags:
        raise InputError(f"{tuning_flags[0]} is for minimising. Ask the other question in a separate run.")
    if plot is not None:
        _check_plot(plot, problem, force)
    instances = given.read_instances(problem, data, values, row or [], missing, labelings, reading)
    if instances is None and (asked or tuning_flags or plot is not None):
        example = ",".join(f"{name}=1" for name in problem.data[:3])
        raise InputError(f"The problem needs instances. Give a table, or one as in --set {example}.")

    report = output.Report(as_json)
    with spending(budget, "working"), warnings.catch_warnings():
        warnings.filterwarnings("always", ".*no training minimiser")
        warnings.showwarning = report.warn  # type: ignore[assignment]
        report.guarantee(problem)
        minimum = None
        if instances is not None and asked:
            _answer(problem, instances, report, at, landscape, at_least, pieces, branches)
            if labelings is not None:
                report.labelings(problem.labelings(instances.rows, instances.thresholds or labelings))
        elif instances is not None and (len(problem.hyperparameters) <= 2 or data or values or tuning_flags):
            clip = stated_range if loss_range is None else given.pair(loss_range)
            if clip is None and (holdout is not None or baseline is not None):
                raise InputError(
                    "--holdout and --baseline are for the certificate. Add --loss-range LOW,HIGH."
                )
            share = 0.0 if clip is None else _DEFAULT_HOLDOUT if holdout is None else holdout
            instances, held_out = instances.split(share, seed)
            if baseline is not None and not held_out:
                raise InputError(
                    "No row is held out, so there is no gain to measure. Give more rows or --holdout."
                )
            minimum = problem.minimize(
                instances.rows,
                gap=gap,
                loss_range=clip,
                held_out=held_out or None,
                baseline=None if baseline is None else given.assignments(baseline, "--baseline"),
                delta=delta,
            )
            report.minimum(minimum, len(instances.rows), len(held_out))
        if as_json:
            typer.echo(json.dumps(report.record, indent=2, ensure_ascii=False))
        if plot is not None and instances is not None:
            _draw(plot, problem, instances, minimum)


def _answer(
    problem: "Problem",
    instances: "Instances",
    report: "Report",
    at: str | None,
    landscape: bool,
    at_least: str | None,
    pieces: bool,
    branches: str | None,
) -> None:
    """The questions about one instance, for each of them."""
    from certune._cli.exact_input import assignments

    alpha = None if at is None else assignments(at, "--at")
    for row in instances.rows:
        if pieces:
            report.pieces(row.label, *problem.pieces(row))
        if branches is not None:
            report.branches(row.label, branches, problem.branches(row, branches))
        if alpha is not None:
            report.loss(row.label, problem.loss(alpha, row))
        if landscape:
            report.landscape(row.label, problem.landscape(row))
        if at_least is not None:
            report.region(row.label, at_least, problem.region(row, at_least))


def _check_plot(path: Path, problem: "Problem", force: bool) -> None:
    from certune._atomic import check_writable

    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"Cannot draw to {path}. End its name in .png, .svg or .pdf.")
    if len(problem.hyperparameters) > 1:
        raise InputError("A plot takes one hyperparameter. For two, --at-least shows a region.")
    check_writable(path)
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Give --force to replace it.")


def _draw(path: Path, problem: "Problem", instances: "Instances", minimum: "Minimum | None") -> None:
    from certune._atomic import atomic_path
    from certune.exact._plot import new_axes

    axes = problem.plot(
        instances.rows, minimum=minimum, axes=new_axes(problem.hyperparameters[0], detached=True)
    )
    figure = axes.figure.figure
    assert figure is not None
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=130)
    typer.echo(f"Wrote {path}.", err=True)
