"""A result on one screen."""

import polars as pl
from msgspec import UNSET
from rich.console import Group, RenderableType
from rich.markup import escape
from rich.padding import Padding
from rich.table import Table

from certune._notices import Notice, Spelling, as_argument, worded
from certune._report import forecasts, predictions, sentences
from certune._report.summary import Summary
from certune._report.text import as_plain_text, plain, table
from certune._store.forecasts import StepErrors
from certune._store.record import Record
from certune._wording import NO_CERTIFICATE, about, counted

_MOST_HYPERPARAMETERS, _MOST_EFFECTS = 24, 8


def screen(record: Record, spell: Spelling, details: bool) -> RenderableType:
    """The user's question comes first. The words of the theory are among the `details`."""
    claims, is_checked = Table.grid(padding=(0, 1)), record.held_out["tuned"].loss is not None
    for claim in (
        *sentences.claims(record),
        *(sentences.further_claims if details else sentences.proved)(record),
    ):
        claims.add_row("-", plain(claim))
    assumed = (sentences.assumptions if details else sentences.scope)(record)
    is_certified = sentences.has_claims(record) if details else record.certificate.risk.status != "not_made"
    ahead = forecasts.of(record)
    blocks: list[list[RenderableType]] = [
        [plain(sentences.headline(record), "bold"), *map(plain, sentences.data_notes(record))],
        [Summary(record.estimates)] if record.estimates else [],
        [_errors(record), plain(" ".join(predictions.checks(record)))] if record.overview else [],
        [_steps(ahead.errors, record.methods, 0.8, False), plain(forecasts.source(record))] if ahead else [],
        [_effects(record)]
        if record.overview and (record.overview.effects or record.overview.curves) and not record.estimates
        else [],
        list(map(plain, sentences.portfolio(record))),
        [_alphas(record)] * (details or not record.settings.by_fit),
        [_losses(record)] if is_checked and (details or not record.settings.by_fit) else [],
        [
            *(plain(line, "bold yellow") for line in sentences.better_baselines(record)),
            *(plain(_noticed(each, spell), "yellow") for each in record.notices),
            *[plain(sentences.clip_note(record))] * details,
        ],
        [plain("Certificate", "bold"), claims, *[plain(assumed)] * is_certified],
    ]
    return Group(
        *(
            Padding(Group(*block), (int(place > 0), 0, 0, 0), expand=False)
            for place, block in enumerate(filter(None, blocks))
        )
    )


def as_text(record: Record, spell: Spelling = as_argument, details: bool = False) -> str:
    return as_plain_text(screen(record, spell, details))


def backtest_text(record: Record, periods: pl.DataFrame, level: float) -> str:
    """A column for each period."""
    names = [" to ".join(dict.fromkeys(ends)) for ends in zip(periods["from"], periods["to"], strict=True)]
    made, losses = (
        table(record.description.loss, *map(escape, (plain(name).plain for name in names))),
        periods.columns[5:],
    )
    labels = {
        "coverage": f"rows in the {100 * level:g}% intervals",
        "width": "their mean width",
        **record.methods,
    }
    for name in losses:
        cells = (f"{each:.1%}" if name == "coverage" else about(each) for each in periods[name])
        made.add_row(plain(labels.get(name, f"your {name}")), *cells)
    made.add_row("instances", *(f"{each:,}" for each in periods["instances"]))
    left_out = int(periods["unscored_rows"].sum())
    notes = [f"Not scored: {counted(left_out, 'row')} of instances that have no earlier ones."] * bool(
        left_out
    )
    title = "Each period was forecast by a model that was tuned and fitted on the rows before it."
    return as_plain_text(Group(title, "", made, "", *notes, NO_CERTIFICATE))


def forecast_backtest_text(record: Record, origins: int, errors: list[StepErrors], level: float) -> str:
    labels = {each.method: record.methods.get(each.method, f"your {each.method}") for each in errors}
    title = (
        f"From each of {counted(origins, 'origin')}, a forecaster was tuned on earlier rows and looked ahead."
    )
    tables = (_steps(errors, labels, level, by_step) for by_step in (False, True))
    return as_plain_text(
        Group(title, "", next(tables), "", next(tables), "", forecasts.MEANINGS, NO_CERTIFICATE)
    )


def _steps(errors: list[StepErrors], labels: dict[str, str], level: float, by_step: bool) -> Table:
    headings, *rows = forecasts.rows(errors, labels, level, by_step)
    made = table(*headings)
    for row in rows:
        made.add_row(*map(plain, row))
    return made


def _noticed(notice: Notice, spell: Spelling) -> str:
    return "Warning: " * (notice.code != "repaired") + worded(notice.words, spell)


def _errors(record: Record) -> Table:
    title, errors = predictions.errors(record)
    made = table(escape(plain(title).plain), " ")
    for name, error in errors:
        made.add_row(plain(f"  {name}"), error)
    return made


def _effects(record: Record) -> Table:
    assert record.overview
    title = escape(plain(f"Main effects on {predictions.scale(record)}").plain)
    made = table(title, "of 1 more", "spread over instances")
    straight = {each.name for each in record.overview.effects}
    for curve in (each for each in record.overview.curves if each.name not in straight):
        name = f"  {curve.name}, on a curve from {about(curve.x[0], 3)} to {about(curve.x[-1], 3)}"
        made.add_row(plain(name), about((curve.y[-1] - curve.y[0]) / (curve.x[-1] - curve.x[0] or 1), 3))
    curved = {f"{each.name} (log)" for each in record.overview.curves if each.name not in straight}
    for each in [each for each in record.overview.effects if each.name not in curved][:_MOST_EFFECTS]:
        made.add_row(plain(f"  {each.name}"), about(each.mean, 3), about(each.spread, 2) * bool(each.spread))
    return made


def _alphas(record: Record) -> Table:
    made = table(record.description.parameter, "value", "")
    names = list(record.alpha)
    if len(names) > _MOST_HYPERPARAMETERS:  # those that made the gain must be among the first
        names = list(dict.fromkeys([*record.tuning.importance, *names]))
    for name in names[:_MOST_HYPERPARAMETERS]:
        made.add_row(
            plain(name), plain(sentences.value(record, name)), plain(sentences.alpha_note(record, name))
        )
    if (rest := len(record.alpha) - _MOST_HYPERPARAMETERS) > 0:
        made.add_row(f"{rest:,} more", "", f"see the record; {len(record.edges):,} in all are on an edge")
    return made


def _losses(record: Record) -> Table:
    held_out = record.held_out
    classifies = held_out["tuned"].accuracy is not UNSET
    middle = ("accuracy", "balanced\naccuracy") if classifies else ()
    made = table(
        f"held-out\n{record.description.loss}",
        "clipped",
        "unclipped",
        *middle,
        "certified\ngain",
        "approximate\ninterval",
    )
    for name, label in record.methods.items():
        if (losses := held_out[name]).loss is None or losses.unclipped_loss is None:
            continue
        rates = [
            "" if rate is UNSET else f"{rate:.1%}"
            for rate in (losses.accuracy, losses.balanced_accuracy)
            if classifies
        ]
        gain = sentences.gain_cells(record.certificate.gain[name]) if name != "tuned" else ()
        made.add_row(plain(label), about(losses.loss), about(losses.unclipped_loss), *rates, *gain)
    return made
