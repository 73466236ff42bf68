"""A result as one HTML page that needs no network, or as a notebook's output."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from certune import _wording as wording
from certune._atomic import atomic_path
from certune._flags.wording import as_flag
from certune._notices import Spelling, as_argument, worded
from certune._report import figures, forecasts, outlook, panels, predictions, recipe, sentences
from certune._report.summary import Summary
from certune._report.text import plain
from certune._store import storage
from certune._store.losses import Losses
from certune._store.record import Record


def page(record: Record, losses: Losses) -> str:
    return _rendered("page.html", record, losses, as_flag)


def notebook_view(record: Record, losses: Losses) -> str:
    """A fragment in which the verdict shows and the rest unfolds. Its styles apply to nothing outside it."""
    return _rendered("notebook.html", record, losses, as_argument)


def write_report(record: Record, losses: Losses, destination: Path) -> None:
    """An earlier report stays whole if this fails."""
    with atomic_path(destination) as temporary:
        temporary.write_text(page(record, losses), encoding="utf-8")


def report_file(result: str | Path) -> Path:
    """Where the report of the result saved at this path belongs."""
    record = storage.files(result)[0]
    return record.with_name("report.html") if record.stem == "result" else record.with_suffix(".html")


def _rendered(template: str, record: Record, losses: Losses, spell: Spelling) -> str:
    return (
        _environment()
        .get_template(template)
        .render(
            record=record,
            losses=losses,
            warnings=[worded(each.words, spell) for each in record.notices],
            summary_lines=repr(Summary(record.estimates)).splitlines() if record.estimates else [],
            sentences=sentences,
            panels=panels,
            outlook=outlook,
            recipe=recipe,
            predictions=predictions,
            figures=figures,
            forecasts=forecasts,
        )
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("certune._report"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "about": lambda value, digits=4: "" if value is None else wording.about(value, digits),
        "at_most": wording.at_most,
        "confidence": wording.confidence,
        "counted": wording.counted,
        "grouped": "{:,}".format,
        "percent": "{:.1%}".format,
    }
    return environment


def _visible(value: Any) -> Any:
    """Escaping leaves control characters alone, and one of them can reverse the rest of a sentence."""
    return plain(value).plain if isinstance(value, str) and not isinstance(value, Markup) else value
