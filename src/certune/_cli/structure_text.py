"""How `plan`, `bounds` and `shatter` print structures, numbers and tables."""

import textwrap
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context
from itertools import zip_longest
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from certune.theory import Structure

CAVEATS = {
    "validation-loss": "assumes that training has a minimiser for every instance and α",
    "ridge": "assumes unconstrained θ. For θ in a box, as in Corollary E.2, use --model boxed-ridge",
    "boxed-ridge": "is about the optimistic loss, if minimisers are not unique",
    "elastic-net": "assumes unconstrained θ",
    "group-lasso": "assumes unconstrained θ, and is about the optimistic loss if minimisers are not unique",
    "svm": "assumes unconstrained θ. For a box that can bind, add two training rows for each feature",
}


def describe(structure: "Structure") -> str:
    """One line: the kind of structure and its sizes."""
    sizes, parts = structure.to_dict(), []
    if sizes.get("groups") == structure.hyperparameters:
        # The default follows the hyperparameters, so a sweep's title must not show it as fixed.
        del sizes["groups"]
    for name, value in sizes.items():
        if isinstance(value, dict):
            parts.append(f"{name} (M, T, Δ) = ({', '.join(map(count, value.values()))})")
        elif isinstance(value, tuple):
            parts.append(f"{name} ({', '.join(map(count, value))})")
        elif value is True:
            parts.append(name)
        elif name != "kind" and value is not False:
            parts.append(f"{name.replace('_', ' ')} {count(value)}")
    return f"{structure.kind}: {', '.join(parts)}"


def count(value: int) -> str:
    """A whole number in full, or rounded up to four digits if it is too long to read."""
    if value < 10**18:
        return f"{value:,}"
    return f"{Context(prec=4, rounding=ROUND_CEILING).create_decimal(value):e}"


def rounded_up(value: float, digits: int = 3) -> str:
    return f"{Context(prec=digits, rounding=ROUND_CEILING).create_decimal(repr(value)):,f}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, widest: int) -> str:
    """Aligned columns between blank lines. Loading Rich would take a tenth of `plan`'s running time."""
    lines = [
        line
        for row in (headings, *rows)
        for line in zip_longest(*(textwrap.wrap(cell, widest) for cell in row), fillvalue="")
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    texts = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join(["", texts[0], "  ".join("─" * width for width in widths), *texts[1:], ""])
