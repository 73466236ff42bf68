"""Results on standard output; progress and notes on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from certune._errors import CertuneError, InputError
from certune._flags.flag import Keywords
from certune._flags.wording import as_flag, for_command
from certune._notices import Words

if TYPE_CHECKING:
    from certune._deploy.fitted import Fitted
    from certune._run.result import Result


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A client of the scheduler, or None without one."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install certune with its extra, [dask].") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with client:
        yield client


def note(text: str | Words) -> None:
    from certune._report.text import plain

    typer.echo(plain(for_command(text)).plain, err=True)


@contextmanager
def showing_progress(quiet: bool) -> Iterator[None]:
    """One line that changes on a terminal, and a line for each stage elsewhere."""
    from rich.console import Console

    from certune._report.text import plain

    console, logger = Console(stderr=True), logging.getLogger("certune")
    with ExitStack() as stack:
        status = stack.enter_context(console.status("")) if console.is_terminal and not quiet else None

        class Shown(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                if status and not hasattr(record, "lasting"):
                    status.update(plain(record.getMessage()))
                elif not hasattr(record, "passing"):
                    text = for_command(getattr(record, "words", [record.getMessage()]))
                    console.print(plain(text), soft_wrap=True)

        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler := Shown())
        logger.addHandler(handler)
        logger.setLevel(logging.WARNING if quiet else logging.INFO)
        yield


@contextmanager
def resumable(out: Path | None, force: bool, shown: Keywords) -> Iterator[Path | None]:
    """The checkpoint of a run that will be saved at `out`. After Ctrl-C, show what the run had found."""
    from certune._run.tune import Interrupted
    from certune._store import storage

    if out is not None:
        storage.require_writable(out, force)
    checkpoint = None if out is None else storage.files(out)[0].with_suffix(".checkpoint")
    if checkpoint and force:
        checkpoint.unlink(missing_ok=True)
    try:
        yield checkpoint
    except Interrupted as stop:
        if stop.result is not None:
            show_result(stop.result, shown)
        elif stop.alpha is not None:
            point = ", ".join(f"{name}={value}" for name, value in stop.alpha.items())
            note(f"The best values so far, which have no certificate: {point}")
        if out is not None:
            note("The same command goes on from here" + (", without --force." if force else "."))
        raise


def show_result(result: "Result | Fitted", shown: Keywords) -> None:
    from rich.console import Console

    from certune._report import terminal, text
    from certune._store.storage import to_json

    record, details = result.record, bool(shown.get("details"))
    if shown.get("json"):
        typer.echo(to_json(result.to_dict()))
    elif sys.stdout.isatty():
        Console(width=min(Console().width, text.WIDTH)).print(terminal.screen(record, as_flag, details))
    else:
        typer.echo(terminal.as_text(record, as_flag, details))


def deliver(
    result: "Result | Fitted",
    shown: Keywords,
    out: Path | None,
    force: bool,
    quiet: bool,
    checkpoint: Path | None = None,
) -> None:
    """Show the result and save it with its report. If either fails, the other is still done."""
    try:
        show_result(result, shown)
    finally:
        if out is not None:
            from certune._atomic import UNCHANGED
            from certune._report.html import report_file, write_report

            result.save(out, overwrite=force)
            if checkpoint is not None:
                checkpoint.unlink(missing_ok=True)
            report = report_file(out)
            try:
                with suppress(OSError):
                    report.unlink()  # it is of the earlier result
                write_report(result.stored.record, result.stored.losses, report)
            except CertuneError as error:
                cause = error.message.replace(UNCHANGED, "")
                raise CertuneError(
                    f"The result is saved in {out}, but without its report. {cause} Then run: certune report {out}"
                ) from None
            if not quiet:
                note(f"Saved in {out}. The report is {report}.")
