"""A result on one screen."""

import io
import unicodedata

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from certune._report import sentences
from certune._report.sentences import Saved
from certune._wording import about

WIDTH = 100
_MOST_HYPERPARAMETERS = 24


def plain(text: str, style: str = "") -> Text:
    """Users' text, with neither markup nor control characters acted on."""
    return Text(
        "".join(repr(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cf") else each for each in text),
        style,
    )


def screen(record: Saved) -> RenderableType:
    held_out = record["held_out"]["tuned"]["loss"] is not None
    claims = Table.grid(padding=(0, 1))
    for claim in sentences.claims(record):
        claims.add_row("-", plain(claim))
    blocks: list[list[RenderableType]] = [
        [plain(sentences.headline(record), "bold"), *map(plain, sentences.data_notes(record))],
        [_alphas(record)],
        [_losses(record)] if held_out else [],
        [
            *(plain(line, "bold yellow") for line in sentences.better_baselines(record)),
            *(plain(f"Warning: {line}", "yellow") for line in record["warnings"]),
            plain(sentences.clip_note(record)),
        ],
        [
            plain("Certificate", "bold"),
            claims,
            *([plain(sentences.assumptions(record))] * sentences.has_claims(record)),
        ],
    ]
    return Group(
        *(
            Padding(Group(*block), (int(place > 0), 0, 0, 0), expand=False)
            for place, block in enumerate(filter(None, blocks))
        )
    )


def as_text(record: Saved, width: int = WIDTH) -> str:
    stream = io.StringIO()
    Console(file=stream, width=width, color_system=None, force_jupyter=False).print(screen(record))
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="right" if place and heading else "left", overflow="fold")
    return table


def _alphas(record: Saved) -> Table:
    table = _table("cost group" if record["model"] == "svm" else "group", "alpha", "")
    for name, value in list(record["alpha"].items())[:_MOST_HYPERPARAMETERS]:
        table.add_row(plain(name), about(value, 3), plain(sentences.alpha_note(record, name)))
    if (rest := len(record["alpha"]) - _MOST_HYPERPARAMETERS) > 0:
        table.add_row(f"{rest:,} more", "", f"see --json; {len(record['edges']):,} in all are on an edge")
    return table


def _losses(record: Saved) -> Table:
    held_out = record["held_out"]
    classifies = "accuracy" in held_out["tuned"]
    middle = ("accuracy", "balanced\naccuracy") if classifies else ()
    table = _table(
        f"held-out\n{sentences.loss_name(record)}",
        "clipped",
        "unclipped",
        *middle,
        "certified\ngain",
        "approximate\ninterval",
    )
    for name, label in sentences.METHODS.items():
        if (losses := held_out[name])["loss"] is None:
            continue
        rates = [f"{losses[key]:.1%}" for key in ("accuracy", "balanced_accuracy") if classifies]
        gain = sentences.gain_cells(record["certificate"]["gain"][name]) if name != "tuned" else ()
        table.add_row(label, about(losses["loss"]), about(losses["unclipped_loss"]), *rates, *gain)
    return table
