"""`certune fit`."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import connected, deliver, note, resumable, showing_progress
from certune._cli.signature import with_flags
from certune._flags import table
from certune._flags.flag import Flags, Keywords
from certune._flags.models import HIERARCHICAL

_EXAMPLE = "Example: certune fit sales.csv --instance store --target sales --out model"
_USUAL = {"missing": {"default": "fill"}, "family": {"default": None, "usual": "from the target"}}
_ROLES, _MODEL = (
    Flags(*(replace(flag, **_USUAL.get(flag.name, {})) for flag in flags if flag.name != "cost-group"))  # type: ignore[arg-type]
    for flags in (table.ROLES, HIERARCHICAL)
)


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(fit, config=True))


def _import_lightgbm_alone() -> None:
    """It would also load these for wrappers that the command never uses, which takes half of a small run."""
    hidden = {"sklearn", "pandas", "dask"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail
    try:
        importlib.import_module("lightgbm")
    finally:
        for name in hidden:
            del sys.modules[name]


def fit(
    data: Annotated[list[str], table.DATA],
    roles: Annotated[Keywords, _ROLES],
    arguments: Annotated[Keywords, _MODEL],
    tuning: Annotated[Keywords, table.FITTING],
    threads: Annotated[int | None, table.THREADS],
    scheduler: Annotated[str | None, table.SCHEDULER],
    out: Annotated[Path | None, replace(table.OUT, help="Save the model here, with its result and report.")],
    force: Annotated[bool, table.FORCE],
    as_json: Annotated[bool, table.JSON],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Learn a hierarchical model, certify it, fit every instance and save it. Start here."""
    from certune import Hierarchical, Instances, _progress, tune
    from certune._run import automatic

    with (
        resumable(out, force, as_json) as checkpoint,
        showing_progress(quiet),
        connected(scheduler) as client,
    ):
        _progress.stage("Opening the table")
        instances = Instances.from_files(data, **{"missing": "fill", **roles}, **reading)
        instances = automatic.completed(instances, arguments, tuning)
        if checkpoint and force:
            checkpoint.unlink(missing_ok=True)
        model = Hierarchical(**arguments)
        if model.shared != "linear":
            _import_lightgbm_alone()
        result = tune(model, instances, **tuning, threads=threads, client=client, checkpoint=checkpoint)
        _progress.stage("Fitting every instance")
        fitted = None if out is None else result.fit(instances, threads=threads)
    deliver(result, as_json, out, force, quiet, checkpoint, fitted)
    if not quiet:
        note(
            f"To use it: certune predict {out} --on DATA"
            if out
            else "Nothing was saved: --out keeps the model."
        )
