"""Users' text and tables on a terminal."""

import io
import unicodedata

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

WIDTH = 100


def plain(text: str, style: str = "") -> Text:
    """Users' text, with neither markup nor control characters acted on."""
    return Text(
        "".join(repr(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cf") else each for each in text),
        style,
    )


def table(*headings: str) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for place, heading in enumerate(headings):
        made.add_column(heading, justify="right" if place and heading else "left", overflow="fold")
    return made


def as_plain_text(content: RenderableType) -> str:
    stream = io.StringIO()
    Console(file=stream, width=WIDTH, color_system=None, force_jupyter=False, emoji=False).print(content)
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())
