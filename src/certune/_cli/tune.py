"""`certune tune`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from certune._cli import parsing
from certune._cli.config import config_option
from certune._cli.console import (
    Force,
    Json,
    Quiet,
    Scheduler,
    Threads,
    connected,
    note,
    save,
    show_result,
    showing_progress,
)
from certune._cli.reading import with_reading_flags

Many = list[str] | None
_EXAMPLE = "Example: certune tune sales.csv --instance store --target sales --group price=price,discount"


def _flag(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_reading_flags(tune))


def tune(
    *,
    data: Annotated[
        list[str],
        typer.Argument(metavar="DATA", help="Files or folders of one table, or - for standard input."),
    ],
    instance: Annotated[
        list[str], _flag("COL[,COL]", "The columns that say which instance a row belongs to.")
    ],
    target: Annotated[str, _flag("COL", "The column to predict.")],
    model: Annotated[str | None, _flag("NAME", "ridge, group-lasso or svm. [default: ridge]")] = None,
    compare: Annotated[
        bool,
        typer.Option(
            "--compare",
            help="Choose between ridge and the group lasso, and what they shrink to, on the tuning instances.",
        ),
    ] = False,
    group: Annotated[
        Many,
        _flag(
            "NAME=COL,COL*",
            "Columns that share a penalty. Only named columns are then features. [default: a group each]",
        ),
    ] = None,
    difference: Annotated[
        Many, _flag("NAME=COL,COL*", "Ridge: penalise the first differences of these columns' coefficients.")
    ] = None,
    second_difference: Annotated[
        Many, _flag("NAME=COL,COL*", "Ridge: penalise their second differences.")
    ] = None,
    penalty: Annotated[
        Many, _flag("NAME=FILE", "Ridge: a penalty matrix, as a table whose header names its columns.")
    ] = None,
    unpenalized: Annotated[Many, _flag("COL[,COL]", "Features that are fitted without a penalty.")] = None,
    shrink_to: Annotated[
        str | None, _flag("zero|pooled", "What the penalties pull towards. [default: zero]")
    ] = None,
    fixed: Annotated[Many, _flag("NAME=VALUE", "Hold a hyperparameter at this value.")] = None,
    intercept: Annotated[bool, typer.Option(help="Give each instance an intercept.")] = True,
    scale: Annotated[bool, typer.Option(help="Divide features by their pooled standard deviations.")] = True,
    features: Annotated[
        Many, _flag("COL,COL*", "SVM: the features. [default: every column without a role]")
    ] = None,
    positive: Annotated[
        str | None, _flag("LABEL", "SVM: the positive class, as a label or a comparison such as '>=15'.")
    ] = None,
    cost_group: Annotated[
        str | None, _flag("COL", "SVM: the column whose values get a cost each. [default: the class]")
    ] = None,
    lam: Annotated[float | None, _flag("NUMBER", "SVM: the fixed ridge penalty. [default: 1]")] = None,
    validation: Annotated[
        float | None, _flag("SHARE", "The share of each instance's rows that validate. [default: 0.3]")
    ] = None,
    folds: Annotated[int | None, _flag("K", "Cross-validate within each instance instead.")] = None,
    split: Annotated[
        str | None, _flag("COL", "A column that labels each row train or validation instead.")
    ] = None,
    order: Annotated[
        str | None, _flag("COL", "Validate on the last rows by this column, not on random ones.")
    ] = None,
    weight: Annotated[str | None, _flag("COL", "A column of row weights.")] = None,
    unit: Annotated[
        Many, _flag("COL[,COL]", "Instances that are not independent, to be counted as one draw.")
    ] = None,
    missing: Annotated[str, _flag("drop|error", "What to do with rows that have a missing value.")] = "drop",
    max_dropped: Annotated[float, _flag("SHARE", "The largest share of rows that may be dropped.")] = 0.2,
    bounds: Annotated[
        Many, _flag("[NAME=]LOW,HIGH", "The range to search. [default: from the pilot]")
    ] = None,
    clip: Annotated[
        float | None, _flag("H", "Clip losses here. [default: the pilot's 99th percentile]")
    ] = None,
    loss: Annotated[
        str, _flag("absolute|relative", "relative divides a squared error by the instance's variance.")
    ] = "absolute",
    holdout: Annotated[float, _flag("SHARE", "The share of draws that are held out.")] = 0.3,
    delta: Annotated[float, _flag("CHANCE", "The chance that a statement is wrong.")] = 0.05,
    size_limits: Annotated[
        str | None,
        _flag(
            "TRAIN,VALIDATION", "SVM: the most rows that the uniform statement covers. [default: the pilot's]"
        ),
    ] = None,
    seed: Annotated[int, _flag("N", "Decides the split of the rows and of the draws.")] = 0,
    prove: Annotated[
        float | None, _flag("SECONDS", "Prove that no other alpha in the box does much better.")
    ] = None,
    config: config_option = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    out: Annotated[
        Path | None, _flag("DIR", "Save the result here. A run that was killed goes on from here.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
    quiet: Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Tune a model's hyperparameters across instances, and certify them."""
    from certune._cli.models import ModelFlags
    from certune._data.instances import Instances
    from certune._tuning import progress, storage
    from certune._tuning.tune import Interrupted
    from certune._tuning.tune import tune as run

    models = ModelFlags(
        model, compare, group, features, difference, second_difference, penalty,
        unpenalized, fixed, intercept, scale, shrink_to, lam,
    ).models()  # fmt: skip
    box, limits = parsing.bounds(bounds), parsing.size_limits(size_limits)
    checkpoint = None
    if out is not None:
        storage.require_writable(out, force)
        checkpoint = storage.files(out)[0].with_suffix(".checkpoint")
    try:
        with showing_progress(quiet), connected(scheduler) as client:
            progress.stage("Opening the table")
            instances = Instances.from_files(
                data,
                instance=parsing.columns("--instance", instance),
                target=target,
                unit=parsing.columns("--unit", unit) or None,
                weight=weight,
                cost_group=cost_group,
                positive=positive,
                validation=validation,
                folds=folds,
                split=split,
                order=order,
                missing=missing,
                max_dropped=max_dropped,
                seed=seed,
                **reading,
            )
            if checkpoint and force:
                checkpoint.unlink(missing_ok=True)
            result = run(
                models,
                instances,
                bounds=box,
                clip=clip,
                loss=loss,
                holdout=holdout,
                delta=delta,
                seed=seed,
                prove=prove,
                size_limits=limits,
                threads=threads,
                client=client,
                checkpoint=checkpoint,
            )
    except Interrupted as stop:
        if stop.result is not None:
            show_result(stop.result.to_dict(), as_json)
        elif stop.alpha is not None:
            point = ", ".join(f"{name}={value:.4g}" for name, value in stop.alpha.items())
            note(f"The best alpha so far, which has no certificate: {point}")
        if out is not None:
            note("The same command goes on from here" + (", without --force." if force else "."))
        raise
    # The result is shown first, so that a failure to save it loses nothing.
    show_result(result.to_dict(), as_json)
    if out is not None and checkpoint is not None:
        save(result, out, force, quiet)
        checkpoint.unlink(missing_ok=True)
