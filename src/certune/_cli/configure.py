"""`certune configure`."""

import glob
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.config import read_toml
from certune._cli.console import connected, deliver, note, resumable, showing_progress
from certune._cli.signature import with_flags
from certune._errors import InputError
from certune._flags import table
from certune._flags.flag import Flag, Keywords
from certune._flags.forms import Form

_EXAMPLE = "Example: certune configure solver.toml problems --evaluations 5000 --out result"
_SPECIFICATION = Flag(
    "SPEC", Form("SPEC", Path), "A TOML file with the command and its options.", required=True
)
_FOLDER = Flag("FOLDER", Form("FOLDER", Path), "A folder with a file for each instance.", required=True)
_CERTIFY = Flag("certify", Form("RESULT", Path), "Do not tune: certify this saved result on fresh instances.")


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(configure))


def configure(
    spec: Annotated[Path, _SPECIFICATION],
    folder: Annotated[Path, _FOLDER],
    tuning: Annotated[Keywords, table.CONFIGURING],
    certify: Annotated[Path | None, _CERTIFY],
    threads: Annotated[int | None, table.THREADS],
    scheduler: Annotated[str | None, table.SCHEDULER],
    out: Annotated[Path | None, table.OUT],
    force: Annotated[bool, table.FORCE],
    shown: Annotated[Keywords, table.SHOWING],
    quiet: Annotated[bool, table.QUIET],
) -> None:
    """Tune an outside program's options across instance files, and certify them."""
    from certune._models.custom.program import Program
    from certune._models.custom.specification import Specification
    from certune._report.html import report_file
    from certune._report.text import plain
    from certune._run.loading import load_result
    from certune._run.tune import tune
    from certune._store import storage

    if certify is not None and (unused := sorted(tuning.keys() - {"delta"})):
        raise InputError(f"--certify does not tune, so leave out --{unused[0]}.")
    settings = read_toml(spec)
    try:
        specification = Specification.of(settings)
        program = Program(specification, spec.parent)
    except InputError as error:
        raise InputError(f"In {spec}: {error.message}") from None
    with (
        resumable(out, force, shown) as checkpoint,
        showing_progress(quiet),
        connected(scheduler) as client,
    ):
        own = [spec, *(spec.parent / word for word in specification.command if "{" not in word)]
        own += [spec.parent / specification.space] if isinstance(specification.space, str) else []
        earlier = [each for each in tuning.get("start", ()) if isinstance(each, str)]
        for result in filter(None, (out, certify, *earlier)):
            history = storage.beside(result, "history-")
            own += [
                *history.parent.glob(f"{glob.escape(history.name)}*.parquet"),
                *storage.files(result),
                report_file(result),
                storage.files(result)[0].with_suffix(".checkpoint"),
            ]
        instances = specification.instances(folder, own)
        if (
            len(kinds := sorted({file.suffix for file in instances.values()})) > 1
            and specification.files == "*"
        ):
            note(
                f"The instances are of several kinds ({', '.join(kinds)}). To pick one, set files in {spec}."
            )
        if certify is not None:
            made = load_result(certify, program).certify(instances, **tuning, threads=threads, client=client)
        else:
            made = tune(program, instances, **tuning, threads=threads, client=client, checkpoint=checkpoint)
    deliver(made, shown, out, force, quiet, checkpoint)
    # The record holds no command, which may have paths in it. JSON must be alone on the standard output.
    for line in (
        "",
        f"To run it with these values, in {spec.parent.resolve()}:",
        program.command_line(made.alpha),
    ):
        typer.echo(plain(line).plain, err=bool(shown.get("json")))
