"""Numbers as people write them: either decimal mark, thousands, signs, currencies and percentages."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from certune._io.cells import Cells, shown, tidy
from certune._io.missing import missing_among_numbers, missing_codes
from certune._io.options import ReadOptions
from certune._notices import option

_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_INDIAN_GROUPS = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"


def _groups(marks: str) -> str:
    return "|".join(f"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+" for mark in marks + " '")


# An unsigned number, under each decimal mark.
_GRAMMAR = {
    ".": rf"^(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|(?:{_groups(',')}|{_INDIAN_GROUPS})(?:\.[0-9]*)?"
    r"|(?i-u:inf|infinity))$",
    ",": rf"^(?:(?:[0-9]+|[0-9]*,[0-9]+){_EXPONENT}|(?:{_groups('.')})(?:,[0-9]+)?|(?i-u:inf|infinity))$",
}
_OTHER = {".": ",", ",": "."}
_MARK_NAME = {".": "point", ",": "comma"}
POINT_OR_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
# Not NFKC, which would turn 10² into 102.
_LOOK_ALIKES = {
    **dict(zip("０１２３４５６７８９．，＋－％", "0123456789.,+-%", strict=True)),
    **{"−": "-", "–": "-", "’": "'", "∞": "inf"},
}


@dataclass(frozen=True)
class Fault:
    """A cell that keeps a column from being read, and the rest of the sentence that says why."""

    cell: str
    reason: str


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers, as far as that went."""

    values: pl.Series
    """Float64, null where a cell is missing or a word. Infinities are still there."""
    exact: pl.Series
    """The same with no rounding: typed numbers, or text with a point and perhaps an exponent."""
    words: pl.Series | None = None
    """True for each cell that is neither a number nor missing. None if there are none."""
    fault: Fault | None = None


class DecimalEvidence:
    """What the rest of a source says about its decimal mark."""

    def __init__(
        self, separator: str | None, sample: Callable[[], list[pl.Series]], usual: str | None = None
    ) -> None:
        self.semicolons = separator == ";"
        self.usual = usual
        """The mark of the data that this source is a sequel to."""
        self._sample = sample

    @cached_property
    def marks(self) -> Counter[str]:
        """How many columns of numbers show each decimal mark beyond doubt."""
        marks: Counter[str] = Counter()
        for column in self._sample():
            forms = _forms(column.drop_nulls().unique(), ReadOptions())
            if (forms["."] | forms[","] | forms["missing"]).all():
                marks.update(mark for mark in ".," if len(_proofs(forms, mark)))
        return marks


def read_numbers(cells: Cells, evidence: DecimalEvidence, options: ReadOptions) -> Numbers:
    """Read a column of text, numbers or booleans."""
    exact = cells.values.cast(pl.Int8) if cells.values.dtype == pl.Boolean else cells.values
    # A decimal goes through its text, which rounds to the nearest float as a CSV file's would.
    values = (exact.cast(pl.String) if exact.dtype.is_decimal() else exact).cast(pl.Float64, strict=False)
    words = fault = None
    if exact.dtype == pl.String and not _is_plain(cells, values, options):
        exact, words, fault = _respell(cells, evidence, options)
        values = exact.cast(pl.Float64)
    if codes := missing_codes(options):
        values = values.replace(codes, [None] * len(codes))
    if math.isnan(values.sum()):
        values = values.fill_nan(None)
    return Numbers(values, exact, words, fault)


def _is_plain(cells: Cells, values: pl.Series, options: ReadOptions) -> bool:
    """Whether Polars' own reading of the text, `values`, is the only possible one."""
    if values.null_count() > cells.values.null_count():
        unread = cells.values.filter(values.is_null()).unique()
        if not missing_among_numbers(tidy(unread), options).all():
            return False
    if options.decimal == ".":
        return True
    written = cells.written()
    if options.decimal is None and any(map(_proves_point, written.head(50).to_list())):
        return True
    return not written.str.contains(".", literal=True).any()


def _proves_point(cell: str | None) -> bool:
    return cell is not None and "." in cell and cell[-1].isdigit() and not POINT_OR_THOUSANDS.fullmatch(cell)


def _respell(
    cells: Cells, evidence: DecimalEvidence, options: ReadOptions
) -> tuple[pl.Series, pl.Series | None, Fault | None]:
    """Each number in a form that Polars reads, which cells are words, and any fault."""
    forms = _forms(cells.written().drop_nulls().unique(maintain_order=True), options)
    present = forms.filter(~pl.col("missing"))
    found = present.filter(pl.col(".") | pl.col(","))
    words = present.filter(~pl.col(".") & ~pl.col(","))["cell"]
    has_typed = cells.typed is not None and cells.typed.any()
    truth = tidy(words).str.to_lowercase().replace_strict({"true": "1", "false": "0"}, default=None)
    if len(words) and not truth.has_nulls():
        written = cells.values.replace(words, truth).replace(forms.filter("missing")["cell"].to_list(), None)
        if written.drop_nulls().unique().is_in(["0", "1", "0.0", "1.0"]).all():
            return written, None, None

    mark, fault = _decimal_mark(found, evidence, options)
    fault = fault or _mixed_symbols(found, has_typed)
    digits = pl.col("digits").str.replace_all(f"[{_OTHER[mark]} ']", "").str.replace(",", ".", literal=True)
    # A number under the wrong mark has raised a fault, and need only count as a number until that is told.
    plain = pl.concat_str(
        pl.when("negative").then(pl.lit("-")).otherwise(pl.lit("")),
        pl.when(pl.col(mark)).then(digits).otherwise(pl.lit("0")),
        pl.when(pl.col("symbol") == "%").then(pl.lit("e-2")).otherwise(pl.lit("")),
    )
    exact = cells.values.replace_strict(
        found["cell"], found.select(plain).to_series(), default=None, return_dtype=pl.String
    )
    if cells.typed is not None:
        exact = cells.values.zip_with(cells.typed, exact)
    is_word = cells.values.is_in(words.implode()).fill_null(False) & exact.is_null() if len(words) else None
    return exact, is_word, fault


def _forms(distinct: pl.Series, options: ReadOptions) -> pl.DataFrame:
    """Each cell taken apart. The columns "." and "," say under which decimal marks it is a number."""
    text = tidy(distinct)
    parts = pl.DataFrame(
        {
            "cell": distinct,
            "missing": missing_among_numbers(text, options),
            "rest": text.fill_null("").str.replace_many(_LOOK_ALIKES),
        }
    )
    rest, symbol, digits = pl.col("rest"), pl.col("symbol"), pl.col("digits")
    one_symbol = r"^([(+-]?)\p{Sc} *|([0-9)]) ?[\p{Sc}%]([)-]?)$"
    parts = parts.with_columns(
        symbol=rest.str.extract(r"([\p{Sc}%])").fill_null(""),
        rest=rest.str.replace(one_symbol, "${1}${2}${3}"),
    ).with_columns(
        negative=rest.str.contains(r"^[-(]|-$"),
        digits=rest.str.replace(r"^(?:[+-](.+)|\((.+)\)|(.+)-)$", "${1}${2}${3}"),
    )
    possible = ~pl.col("missing") & ~((symbol == "%") & digits.str.contains("[a-zA-Z]"))
    return parts.with_columns((digits.str.contains(_GRAMMAR[mark]) & possible).alias(mark) for mark in ".,")


def _proofs(forms: pl.DataFrame, mark: str) -> pl.DataFrame:
    """The cells that are numbers under this decimal mark alone."""
    return forms.filter(pl.col(mark) & ~pl.col(_OTHER[mark]))


def _decimal_mark(
    found: pl.DataFrame, evidence: DecimalEvidence, options: ReadOptions
) -> tuple[str, Fault | None]:
    proofs = {mark: _proofs(found, mark) for mark in ".,"}
    mark = options.decimal or max(".,", key=lambda mark: len(proofs[mark]))
    if len(against := proofs[_OTHER[mark]]):
        if options.decimal:
            reason = f"which is not a number under {option('decimal', _MARK_NAME[mark])}. Correct it or the option."
        else:
            reason = (
                f"but {shown(proofs[mark]['cell'][0])} elsewhere shows that its decimal mark is a "
                f"{_MARK_NAME[mark]}. Write all its numbers one way."
            )
        return mark, Fault(against["cell"][0], reason)

    either = found.filter(pl.col(".") & pl.col(",") & pl.col("digits").str.contains("[.,]"))
    if options.decimal or either.is_empty():
        return mark, None
    settled = _settle(found, either, mark, evidence) if len(proofs[mark]) else _infer(found, either, evidence)
    if settled:
        return settled, None
    digits = either["digits"][0]
    return mark, Fault(
        either["cell"][0],
        f"which could be {digits.replace(',', '.')} or {re.sub('[.,]', '', digits)}. "
        f"Give {option('decimal', 'point')} or {option('decimal', 'comma')}.",
    )


def _settle(found: pl.DataFrame, either: pl.DataFrame, mark: str, evidence: DecimalEvidence) -> str | None:
    """The mark that some cells prove, unless one slip such as 2,5 would make thousands of every 1.234."""
    proofs = _proofs(found, mark)
    as_thousands = either["digits"].str.contains(_OTHER[mark], literal=True).sum()
    shows_thousands = proofs["digits"].str.contains(_OTHER[mark], literal=True).any()
    if shows_thousands or as_thousands <= len(proofs):
        return mark
    return (
        mark if evidence.marks[mark] > 1 and len(evidence.marks) == 1 else None
    )  # one of them is this column


def _infer(found: pl.DataFrame, either: pl.DataFrame, evidence: DecimalEvidence) -> str | None:
    """The mark of a column in which every cell with a point or comma can be read both ways."""
    only_points = not either["digits"].str.contains(",", literal=True).any()
    shown_elsewhere = next(iter(evidence.marks)) if len(evidence.marks) == 1 else None
    if evidence.usual and not evidence.marks[_OTHER[evidence.usual]]:
        return evidence.usual
    beside_hundreds = found["digits"].str.contains("^[0-9]{3}$").any()  # 987 beside 1.234 suggests thousands
    if evidence.semicolons and shown_elsewhere == ".":
        # Semicolons go with decimal commas, and those points may be in months or versions such as 2024.01.
        return "." if only_points and not beside_hundreds else None
    if evidence.semicolons or not only_points:
        return shown_elsewhere
    # Otherwise 1.234 is an ordinary number, unless something speaks against it and nothing for it.
    return "." if "." in evidence.marks or not (evidence.marks or beside_hundreds) else None


def _mixed_symbols(found: pl.DataFrame, has_typed: bool) -> Fault | None:
    marked = found.filter(pl.col("symbol") != "")
    if marked.is_empty():
        return None
    first = marked.row(0, named=True)
    if len(others := marked.filter(pl.col("symbol") != first["symbol"])):
        return Fault(others["cell"][0], f"but {shown(first['cell'])} elsewhere. Use one unit throughout.")
    bare = found.filter((pl.col("symbol") == "") & pl.col("digits").str.contains("[1-9]"))
    if first["symbol"] == "%" and (has_typed or len(bare)):
        return Fault(first["cell"], "but other numbers without a percent sign. Write them all one way.")
    return None
