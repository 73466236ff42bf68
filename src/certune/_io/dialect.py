"""Find a delimited file's separator and header from its first lines."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

from certune._errors import InputError
from certune._io.layout import HEAD_ROWS, TAIL_ROWS, find_footer, find_header
from certune._io.limits import MAX_COLUMNS, check_columns
from certune._io.options import ReadOptions
from certune._notices import option

_SEPARATORS = "\t,;|"
_HEAD_BYTES = 2**18
_FEWEST_LINES = 5
_EXCEL_HINT = re.compile(rb'"?sep=([\t,;|:^~ ])"?[,;\t]*\n', re.I)
_BLANK_LINES = re.compile(rb"\s*\n")


@dataclass(frozen=True)
class Dialect:
    separator: str
    header_line: int
    header_start: int
    """In bytes."""
    skipped_text: bool
    """Whether anything but blank lines stands above the header."""


def find_dialect(content: bytes, name: str, options: ReadOptions) -> Dialect:
    separator, start = options.separator, 0
    if hint := _EXCEL_HINT.match(content):
        separator, start = separator or hint[1].decode(), hint.end()
    if options.header_line:
        start = _skip_lines(content, 0, options.header_line - 1)
        if not content[start : _skip_lines(content, start, 1)].strip():
            raise InputError(f"Line {options.header_line} of {name} is empty. Check {option('header_line')}.")
    elif blank := _BLANK_LINES.match(content, start):
        start = blank.end()
    head = _head(content, start, name)
    separator = separator or _find_separator(head, name)
    rows = _rows(head, separator)
    if not rows:
        raise InputError(f"{name} is empty. It needs a line of column names, then the rows.")
    at = 0 if options.header_line else _header_position(list(rows.values()))
    if not options.header_line:
        start = _skip_lines(content, start, list(rows)[at])
    return Dialect(separator, content.count(b"\n", 0, start) + 1, start, skipped_text=at > 0)


def find_notes(text: bytes, separator: str) -> int | None:
    """Where the notes below a table start, in text that starts with its header."""
    body, start = _skip_lines(text, 0, 1), len(text)
    for _ in range(TAIL_ROWS):
        if start > body and len(text) - start < _HEAD_BYTES:
            start = text.rfind(b"\n", 0, start - 1) + 1
    lines = [text[:body], *text[start:].splitlines()]
    header, *rows = (_rows(line.decode(), separator).get(0, []) for line in lines)
    if (at := find_footer(rows, sum(map(bool, header)))) is None:
        return None
    start = _skip_lines(text, start, at)
    return None if text.count(b'"', 0, start) % 2 else start  # or else it is inside a cell


def _skip_lines(content: bytes, start: int, count: int) -> int:
    for _ in range(count):
        start = content.find(b"\n", start) + 1
        if start == 0:
            return len(content)
    return start


def _head(content: bytes, start: int, name: str) -> str:
    end = start
    for count in range(HEAD_ROWS):
        if end == len(content) or (count >= _FEWEST_LINES and end - start > _HEAD_BYTES):
            break
        line_start, end = end, _skip_lines(content, end, 1)
        if end - line_start > MAX_COLUMNS and content.find(b'"', line_start, end) < 0:
            check_columns(max(content.count(mark, line_start, end) for mark in b"\t,;|") + 1, name)
    return content[start : min(end, start + 256 * _HEAD_BYTES)].decode(errors="ignore")


def _rows(head: str, separator: str) -> dict[int, list[str]]:
    """The rows that are not blank, by the number of lines above each."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows, above = {}, 0
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                rows[above] = cells
            above = reader.line_num
    except csv.Error:  # a cell longer than the csv module takes; the full parse deals with it
        return rows or {0: ["?"]}
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width above one, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _find_separator(head: str, name: str) -> str:
    """The separator that cuts the most rows to one width. Decimal commas do that to all but the header."""
    scores = {}
    for separator in _SEPARATORS:
        if separator in head:
            rows = list(_rows(head, separator).values())
            count, width = _usual_width(rows)
            if count and (2 * count > len(rows) or len(rows[0]) > 1 or len(rows[-1]) == width):
                between_quotes = bool(re.match(f'"[^"\\n]*"[{separator}]"', head))
                # Quotes left inside cells show that the cuts fell in the wrong places.
                cut_quotes = any(
                    cell.count('"') % 2 and '"' in (cell[0], cell[-1]) for cell in rows[-1] if cell
                )
                scores[separator] = (between_quotes, count, not cut_quotes, separator == "\t", width)
    if not scores:
        rows = list(_rows(re.sub(r"(?m) +$", "", head), " ").values())
        count, width = _usual_width(rows)
        return " " if count >= max(len(rows) - 1, 2) and len(rows[0]) >= max(width - 1, 2) else ","
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(
            f"The cells of {name} could be separated by {best[0]!r} or {best[1]!r}. Give {option('separator')}."
        )
    return best[0]


def _header_position(rows: list[list[str]]) -> int:
    # Nothing below the first row of the usual width can be a header on account of being wider.
    usual = _usual_width(rows)[1]
    first = next((at for at, row in enumerate(rows) if len(row) == usual), len(rows))
    return find_header([row if at <= first else row[:usual] for at, row in enumerate(rows)])
