"""`certune select`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.signature import with_flags
from certune._errors import InputError
from certune._flags import table
from certune._flags.flag import Flag, Flags, Keywords
from certune._flags.forms import Form, Switch
from certune._flags.wording import as_flag

_TABLE = Form("TABLE", Path)
SOURCE = Flag(
    "SCENARIO",
    Form("SCENARIO", Path),
    "An ASlib folder, a table of costs, or a saved selection.",
    required=True,
)
SELECTING = Flags(
    Flag("features", _TABLE, "The instances' features, for a table of costs."),
    Flag("feature-costs", _TABLE, "What each instance's features cost to compute."),
    Flag("instance", Form("COL"), "The ids that pair the tables' rows.", usual="a column that both have"),
    Flag("unit", Form("COL"), "Instances with one value here count as one draw."),
    replace(table.CLIP, help="Clip costs here.", usual="the greatest tuning cost"),
    table.HOLDOUT,
    table.DELTA,
    Flag("cross-validate", Switch(), "Also estimate the gap that is closed, by cross-validation.", False),
    replace(table.SEED, default=0, help="Decides the split and the trees."),
    table.THREADS,
)


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: certune select SAT11-HAND --cross-validate")(with_flags(select))


def select(
    source: Annotated[Path, SOURCE],
    options: Annotated[Keywords, SELECTING],
    on: Annotated[Path | None, Flag("on", _TABLE, "Print a saved selection's choices for these features.")],
    out: Annotated[Path | None, Flag("out", Form("PATH", Path), "Save the selection, or the choices, here.")],
    force: Annotated[bool, table.FORCE],
    as_json: Annotated[bool, table.JSON],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Learn which algorithm to run on each instance, and certify the gain over the best single one."""
    from certune._report.text import plain
    from certune._select import learning, selection
    from certune._store.storage import to_json

    if not selection.is_saved(source) or (source / "description.txt").exists():
        if on is not None:
            raise InputError(
                f"--on needs a saved selection, and {source} is none. Save one with --out first."
            )
        if out is not None:
            selection.writable_file(out, force)
        made = learning.select(source, **options, **reading)
        if out is not None:
            made.save(out, overwrite=force)
    elif options or (on is None and out is not None) or (on is not None and as_json):
        raise InputError(
            f"{source} is a saved selection. Show it, with or without --json, or use it with --on and --out."
        )
    elif on is None:
        made = selection.Selection.read(source)
    else:
        _write_choices(source, on, reading, out, force)
        return
    lines = (plain(line).plain for line in made.lines(as_flag))
    typer.echo(to_json(made.to_dict()) if as_json else "\n".join(lines))


def _write_choices(saved: Path, features: Path, reading: Keywords, out: Path | None, force: bool) -> None:
    import polars as pl

    from certune._data.instances import read_options
    from certune._io import open_table, write_table
    from certune._select.selection import Selection

    made, rows = Selection.read(saved), open_table(features, read_options(reading))
    ids = rows.load(ids=[name for name in made.record.ids if name in rows.columns])
    name = "chosen_algorithm" if "algorithm" in ids.columns else "algorithm"
    write_table(
        pl.DataFrame([*ids, pl.Series(name, made.choose_for(rows, made.features))]), out, overwrite=force
    )
