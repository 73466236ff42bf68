"""`certune predict`."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import showing_progress
from certune._cli.signature import with_flags
from certune._errors import InputError
from certune._flags import table
from certune._flags.flag import Flag, Keywords
from certune._flags.forms import Form, Switch, Tables

_TABLES, _FILE = Tables("DATA"), Form("FILE", Path)
_EXAMPLE = "Example: certune predict model --on next_week.csv --interval 0.9 --out forecast.csv"


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(predict))


def predict(
    result: Annotated[Path, replace(table.RESULT, help="A saved model, or with --train any result.")],
    train: Annotated[
        list[str] | None,
        Flag("train", _TABLES, "Rows with targets, to fit each instance on.", usual="the saved models"),
    ],
    on: Annotated[list[str] | None, Flag("on", _TABLES, "Rows to predict.")],
    out: Annotated[
        Path | None,
        Flag("out", _FILE, "Write the predictions here: CSV, TSV or Parquet.", usual="standard output"),
    ],
    interval: Annotated[
        float | None, Flag("interval", Form("LEVEL", float), "Add a prediction interval, such as 0.9.")
    ],
    carry: Annotated[
        bool | None,
        Flag(
            "carry",
            Switch(),
            "Write all the input's columns, and not only the ids.",
            usual="unless --train is given",
        ),
    ],
    coefficients: Annotated[
        Path | None, Flag("coefficients", _FILE, "Write each instance's coefficients here.")
    ],
    errors: Annotated[
        bool,
        Flag(
            "errors",
            Switch(),
            "Add their approximate standard errors.",
            False,
            note="--errors has no effect without --coefficients.",
            idle=lambda written: "coefficients" not in written,
        ),
    ],
    training_only: Annotated[
        bool, Flag("training-only", Switch(), "Leave out the rows that validate, as tuning did.", False)
    ],
    gaps: Annotated[Keywords, table.SAVED_GAPS],
    threads: Annotated[int | None, table.THREADS],
    force: Annotated[bool, replace(table.FORCE, help="Replace the files that are written.", note="")],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Predict with a saved model, or fit new instances with a saved result first."""
    from certune._data.instances import Instances, read_options
    from certune._deploy.fitted import Fitted
    from certune._io import check_destination, open_pieces, write_table
    from certune._run.loading import load_fitted, load_result

    if not on and (out is not None or coefficients is None):
        raise InputError("Give the rows to predict with --on, or ask only for --coefficients.")
    if out is not None and coefficients is not None and out.resolve() == coefficients.resolve():
        raise InputError("--out and --coefficients must be different files.")
    saved = load_result(result)
    for destination in filter(None, (out, coefficients)):
        check_destination(destination, overwrite=force)
    with showing_progress(quiet):
        pieces = open_pieces(on, read_options(reading)) if on else iter(())
        rows = next(pieces, None)
        fitted: Fitted | None
        if train:
            options = {**saved.table_options(split=training_only), **gaps, **reading}
            fitted = saved.fit(
                Instances.from_files(train, **options), training_only=training_only, threads=threads
            )
        elif training_only or gaps:
            raise InputError(
                "--training-only, --missing and --max-dropped are about the rows of --train. Give that too."
            )
        else:
            fitted = load_fitted(result, saved)
        if fitted is None:
            raise InputError(
                f"{result} holds no fitted models. Give the rows to fit with --train, or use certune fit."
            )
        if rows is not None:
            carry = not train if carry is None else carry
            predictions = fitted.predictor.tables(rows, pieces, interval, carry, threads)
            numbers = fitted.predictor.numbers(rows)
            first = next(predictions)  # so that most faults in the rows are met before anything is written
    if coefficients is not None:
        write_table(fitted.coefficients(errors), coefficients, overwrite=force)
    del saved, fitted  # so that their memory is free while the file is put together
    if rows is not None:
        with showing_progress(quiet=True):
            write_table(chain([first], predictions), out, overwrite=force, numbers=numbers)
